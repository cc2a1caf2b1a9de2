/* Sources: src/base/{arena,error}.c src/read/{assertion,decimal,formula,linear}.c
 * Seeds: tests/data/assertions/?*.txt
 */
#include "read/assertion.h"
#include "fuzz.h"

static void check_comparison(const struct qv_comparison *comparison)
{
    fuzz_require(comparison->count > 0 && isfinite(comparison->constant));
    for (size_t k = 0; k < comparison->count; k++)
        fuzz_require(comparison->summands[k].index < 2 && isnormal(comparison->summands[k].weight));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_property property = {0};
    fuzz_outcome(qv_assertions_parse(&(const char *){text}, 1, 2, 2, &arena, &property, &error),
                 &error);
    for (size_t v = 0; v < property.violation_count; v++)
        for (size_t c = 0; c < property.violations[v].count; c++)
            check_comparison(&property.violations[v].comparisons[c]);
    qv_arena_release(&arena);
    free(text);
    return 0;
}
