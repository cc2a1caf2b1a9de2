/* IDX, .npz and PNG.
 *
 * Sources: src/base/{arena,error,file,type}.c
 * Sources: src/read/{array,csv*,decimal,idx,npy,pile,png,samples*,store}.c
 * Seeds: tests/data/samples/?*.{idx,npz,png}
 */
#include "samples.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_samples(data, size, NULL, 12);
    fuzz_samples(data, size, "x_test", 12);
    fuzz_samples(data, size, NULL, 36);
    return 0;
}
