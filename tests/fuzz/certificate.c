/* Sources: src/base/{arena,error,matrix*,type}.c src/ir/?*.c src/read/{decimal,qnn*}.c
 * Sources: src/check/{[a-l]*,meet,monotone,neuron,[p-z]*}.c
 * Seeds: tests/data/certificates/?*.qvc
 *
 * Every certificate is checked against one small model, whatever hash it names. What is accepted
 * must be true: the region is small enough to enumerate.
 */
#include "check/claim.h"
#include "check/describe.h"
#include "fuzz.h"
#include "ir/evaluate.h"
#include "read/qnn.h"

enum { INPUTS = 4, OUTPUTS = 3, MOST_BYTES = 1 << 16 };

static const struct qv_graph *network(void)
{
    static struct qv_model model;
    static char text[MOST_BYTES];
    if (!model.graph) {
        FILE *file = fopen("tests/data/certificates/pooled.qnn", "r");
        fuzz_require(file);
        struct qv_bytes bytes = {(uint8_t *)text, fread(text, 1, sizeof text - 1, file)};
        fclose(file);
        struct qv_read_options options = {.input_range = QV_EVERYTHING};
        fuzz_require(qv_qnn_read(bytes, &options, &model, &(struct qv_error){0}));
    }
    return model.graph;
}

static bool breaks(const struct qv_claim_part *part, double *const *values)
{
    const struct qv_graph *graph = network();
    fuzz_require(qv_evaluate(graph, values) == QV_NO_NODE);
    return qv_property_judge(&part->property, values[0], values[qv_graph_last(graph)], OUTPUTS)
        .broken;
}

/* The evaluator adds a comparison in doubles, which must not overflow. */
static bool is_moderate(const struct qv_property *property)
{
    for (size_t v = 0; v < property->violation_count; v++)
        for (size_t c = 0; c < property->violations[v].count; c++) {
            const struct qv_comparison *comparison = &property->violations[v].comparisons[c];
            for (size_t k = 0; k < comparison->count; k++)
                if (fabs(comparison->summands[k].weight) > 0x1p900)
                    return false;
        }
    return true;
}

static void require_truth(const struct qv_claim_part *part, struct qv_arena *arena)
{
    double **values = qv_values_new(network(), arena);
    double *input = memcpy(values[0], part->witness ? part->witness : part->region.lower,
                           INPUTS * sizeof *input);
    for (size_t i = 0; i < INPUTS;) {
        fuzz_require(breaks(part, values) == (part->witness != NULL));
        for (i = 0; i < INPUTS && (part->witness || ++input[i] > part->region.upper[i]); i++)
            input[i] = part->region.lower[i];
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_claim claim;
    struct qv_error error = {0};
    bool accepted =
        fuzz_outcome(qv_claim_parse((struct qv_bytes){data, size}, &claim, &error), &error);
    for (size_t p = 0; accepted && p < claim.part_count; p++) {
        accepted = fuzz_outcome(qv_claim_check_part(network(), &claim.parts[p], &error), &error);
        if (accepted && is_moderate(&claim.parts[p].property))
            require_truth(&claim.parts[p], &claim.arena);
    }
    FILE *nowhere = accepted ? fopen("/dev/null", "w") : NULL;
    if (nowhere) {
        qv_claim_describe(nowhere, &claim, true);
        fclose(nowhere);
    }
    qv_arena_release(&claim.arena);
    return 0;
}
