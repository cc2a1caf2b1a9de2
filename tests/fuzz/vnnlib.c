/* Sources: src/base/{arena,error,file,type}.c src/read/{decimal,formula,linear,vnnlib*}.c
 * Seeds: tests/data/vnnlib/?*.vnnlib
 */
#include "read/vnnlib.h"
#include "fuzz.h"

static void check_part(const struct qv_vnnlib_part *part)
{
    fuzz_require(part->property.violation_count > 0);
    for (size_t i = 0; i < 2; i++)
        fuzz_require(isfinite(part->region.lower[i]) && isfinite(part->region.upper[i]) &&
                     part->region.lower[i] <= part->witness.lower[i] &&
                     part->witness.lower[i] <= part->witness.upper[i] &&
                     part->witness.upper[i] <= part->region.upper[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const enum qv_type types[] = {QV_FLOAT32, QV_INT8, QV_FLOAT64};
    struct qv_vnnlib_model model = {2, 2, types[size % 3], QV_EVERYTHING, 0, 0};
    struct qv_bytes bytes = fuzz_bytes(data, size);
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    if (fuzz_outcome(qv_vnnlib_parse(bytes, &model, &vnnlib, &error), &error))
        fuzz_require(vnnlib.part_count > 0);
    for (size_t p = 0; p < vnnlib.part_count; p++)
        check_part(&vnnlib.parts[p]);
    qv_vnnlib_release(&vnnlib);
    qv_file_release(&bytes);
    return 0;
}
