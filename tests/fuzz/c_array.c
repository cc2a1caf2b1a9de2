/* Sources: src/base/{error,file}.c src/read/c_array.c
 * Seeds: tests/data/tflite/?*.txt
 */
#include "read/c_array.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_bytes text = {data, size};
    struct qv_bytes bytes;
    struct qv_error error = {0};
    if (fuzz_outcome(qv_c_array_read(text, &bytes, &error), &error))
        fuzz_require(qv_c_array_matches(text) && bytes.size >= 8 &&
                     memcmp(bytes.data + 4, "TFL3", 4) == 0);
    qv_file_release(&bytes);
    return 0;
}
