/* Sources: src/base/?*.c src/read/{array,flatbuffer}.c src/read/tflite.c src/read/tflite/?*.c
 * Sources: src/ir/?*.c
 * Seeds: tests/data/tflite/?*.tflite
 */
#include "read/tflite.h"
#include "fuzz.h"
#include "ir/evaluate.h"

/* A graph that was accepted must run, and keep within the ranges that it claims. */
static void evaluate(const struct qv_graph *graph)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    const struct qv_node *last = &graph->nodes[qv_graph_last(graph)];
    double *output = QV_NEW(&arena, double, last->size);
    struct qv_range range = qv_range_meet(graph->nodes[0].range, (struct qv_range){-1e5, 1e5});
    for (size_t i = 0; i < graph->nodes[0].size; i++)
        values[0][i] = i % 3 ? range.lower : range.upper;
    bool overflows = qv_evaluate(graph, values) != QV_NO_NODE;
    for (size_t n = 0; !overflows && n < graph->count; n++)
        for (size_t i = 0; i < graph->nodes[n].size; i++)
            fuzz_require(values[n][i] >= graph->nodes[n].range.lower &&
                         values[n][i] <= graph->nodes[n].range.upper);
    qv_head_apply(&graph->head, values[qv_graph_last(graph)], last->size, output);
    qv_arena_release(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct qv_bytes bytes = {data, size};
    if (!qv_tflite_matches(bytes))
        return 0;
    struct qv_read_options options = {.runtime_given = true,
                                      .runtime =
                                          (enum qv_runtime)(data[size - 1] % QV_RUNTIME_COUNT),
                                      .integer_inputs = size % 2,
                                      .input_range = QV_EVERYTHING};
    struct qv_model model = {0};
    struct qv_error error = {0};
    if (fuzz_outcome(qv_tflite_read(bytes, &options, &model, &error), &error) &&
        model.graph->products < 1e6 && model.graph->elements < 100000)
        evaluate(model.graph);
    qv_graph_free(model.graph);
    return 0;
}
