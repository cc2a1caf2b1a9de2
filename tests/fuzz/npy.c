/* Sources: src/base/{error,file,type}.c src/read/{array,npy}.c
 * Seeds: tests/data/samples/?*.npy
 */
#include "read/npy.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_bytes bytes = fuzz_bytes(data, size);
    struct qv_error error = {0};
    struct qv_array array;
    if (fuzz_outcome(qv_npy_decode(&bytes, &array, &error), &error) && qv_array_bytes(&array))
        qv_array_at(&array, qv_shape_size(&array.shape) - 1);
    qv_array_release(&array);
    return 0;
}
