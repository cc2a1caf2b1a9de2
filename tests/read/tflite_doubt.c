/* Table entries that two C libraries may round differently. */
#include "ir/evaluate.h"
#include "ir/ranges.h"
#include "read/model.h"

#include <criterion/criterion.h>
#include <string.h>

static const struct qv_read_options reference = {
    .runtime_given = true, .runtime = QV_TFLITE_REFERENCE, .input_range = {-INFINITY, INFINITY}};

/* A fixture of one operator, with another scale on its input. */
static struct qv_model rescaled(const char *path, float scale)
{
    struct qv_bytes bytes;
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error) &&
              qv_model_parse(bytes, &reference, &model, &error));
    float old = (float)model.graph->input.scale;
    qv_model_release(&model);
    void *place = memmem(bytes.data, bytes.size, &old, sizeof old);
    cr_assert_not_null(place);
    memcpy(place, &scale, sizeof scale);
    cr_assert(qv_model_parse(bytes, &reference, &model, &error), "%s", error.message);
    qv_file_release(&bytes);
    return model;
}

/* One step above the input's zero lands on the tie between `below` and the next result. */
static void check_doubt(const char *path, double scale, double below)
{
    struct qv_model model = rescaled(path, (float)scale);
    const struct qv_graph *graph = model.graph;
    struct qv_arena arena = {0};
    struct qv_ranges ranges;
    double **values = qv_values_new(graph, &arena);
    cr_assert(qv_ranges_init(&ranges, graph, &arena));
    for (size_t i = 0; i < graph->nodes[0].size; i++)
        values[0][i] = graph->input.zero + (double)(i % 3);
    qv_ranges_reset(&ranges, graph, values[0], values[0]);
    cr_assert(qv_ranges_propagate(&ranges, graph, 1));
    qv_evaluate(graph, values);
    for (size_t i = 0; i < 3; i++) {
        struct qv_range range = qv_ranges_at(&ranges, qv_graph_last(graph), i);
        double value = values[qv_graph_last(graph)][i];
        cr_expect(value == range.lower || value == range.upper);
        cr_expect(i == 1 ? range.lower == below && range.upper == below + 1
                         : range.lower == range.upper,
                  "%s: element %zu has %g:%g", path, i, range.lower, range.upper);
    }
    qv_arena_release(&arena);
    qv_model_release(&model);
}

Test(tflite_doubt, an_entry_on_a_rounding_boundary_takes_both_values)
{
    check_doubt(SOURCE_DIR "/tests/data/tflite/tanh_int8.tflite", atanh(64.5 / 128), 64);
    check_doubt(SOURCE_DIR "/tests/data/tflite/logistic_uint8.tflite", log(160.5 / 95.5), 160);
}
