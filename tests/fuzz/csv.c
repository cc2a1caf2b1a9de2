/* Sources: src/base/{arena,error,file,type}.c
 * Sources: src/read/{array,csv*,decimal,idx,npy,pile,png,samples*,store}.c
 * Seeds: tests/data/samples/?*.csv
 */
#include "read/samples_forms.h"
#include "samples.h"

static void fuzz_labels(const uint8_t *data, size_t size, const char **names)
{
    struct qv_bytes bytes = fuzz_bytes(data, size);
    struct qv_error error = {0};
    struct qv_array array;
    struct qv_labels labels = {0};
    fuzz_outcome(qv_csv_labels(bytes, NULL, 2, names, &array, &error) &&
                     qv_labels_from_array(&array, 2, &labels, &error),
                 &error);
    qv_labels_release(&labels);
    qv_array_release(&array);
    qv_file_release(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_samples(data, size, NULL, 12);
    fuzz_samples(data, size, size % 4 ? NULL : "last", 1 + size % 3);
    fuzz_labels(data, size, size % 2 ? (const char *[]){"a.png", "b"} : NULL);
    return 0;
}
