/* Sources: src/base/{arena,error,matrix*,type}.c src/ir/?*.c src/read/onnx.c src/read/onnx/?*.c
 * Sources: build/onnx.pb-c.c
 * Seeds: tests/data/onnx/?*.onnx tests/data/onnx/refused/?*.onnx
 */
#include "read/onnx.h"
#include "fuzz.h"
#include "ir/evaluate.h"

enum { MOST_ELEMENTS = 1 << 12, MOST_PRODUCTS = 1 << 18 };

/* What was read can be evaluated, and stays within the ranges that the graph claims. */
static void check_evaluation(const struct qv_graph *graph)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    const struct qv_node *input = &graph->nodes[0];
    for (size_t i = 0; i < input->size; i++)
        values[0][i] = qv_clamp((double)(i * 5 % 11) - 3, input->range.lower, input->range.upper);
    bool overflows = qv_evaluate(graph, values) != QV_NO_NODE;
    for (size_t n = 0; !overflows && n < graph->count; n++)
        for (size_t i = 0; i < graph->nodes[n].size; i++)
            fuzz_require(values[n][i] >= graph->nodes[n].range.lower &&
                         values[n][i] <= graph->nodes[n].range.upper);
    qv_arena_release(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_read_options options = {
        .runtime_given = size % 5 == 0,
        .runtime = QV_REAL,
        .integer_inputs = size % 3 != 0,
        .input_range = size % 3 == 1 ? (struct qv_range){0, 15} : QV_EVERYTHING,
    };
    struct qv_model model = {0};
    struct qv_error error = {0};
    if (fuzz_outcome(qv_onnx_read((struct qv_bytes){data, size}, &options, &model, &error),
                     &error) &&
        model.graph->elements <= MOST_ELEMENTS && model.graph->products <= MOST_PRODUCTS)
        check_evaluation(model.graph);
    qv_graph_free(model.graph);
    return 0;
}
