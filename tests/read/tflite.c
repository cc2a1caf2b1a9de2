/* Expected outputs are those of the real runtimes; scripts/fixtures/tflite_fixtures.py made them.
 */
#include "ir/evaluate.h"
#include "read/npy.h"
#include "support/corpus.h"
#include "support/graphs.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define DATA SOURCE_DIR "/tests/data/tflite/"

/* The rows of an array, from one column on. */
struct columns {
    const struct qv_array *array;
    size_t first;
};

static double at(struct columns columns, size_t row, size_t column)
{
    size_t width = qv_shape_size(&columns.array->shape) / columns.array->shape.axis[0];
    return qv_array_at(columns.array, row * width + columns.first + column);
}

static struct qv_model read_as(const char *path, enum qv_runtime runtime)
{
    struct qv_read_options options = {.runtime_given = true, .runtime = runtime};
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_model_read(path, &options, &model, &error), "%s", error.message);
    return model;
}

static struct qv_array read_beside(const char *model, const char *suffix)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", (int)(strlen(model) - strlen(".tflite")), model, suffix);
    struct qv_array array;
    struct qv_error error = {0};
    cr_assert(qv_npy_read(path, &array, &error), "%s", error.message);
    return array;
}

/* The rows in which some output is further than `tolerance` from the expected one. */
static size_t count_wrong(const struct qv_graph *graph, struct columns x, struct columns y,
                          size_t rows, double tolerance)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    double *output = QV_NEW(&arena, double, size);
    size_t wrong = 0;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < graph->nodes[0].size; i++)
            values[0][i] = at(x, row, i);
        bool right = qv_evaluate(graph, values) == QV_NO_NODE;
        qv_head_apply(&graph->head, values[qv_graph_last(graph)], size, output);
        for (size_t j = 0; j < size; j++)
            right &= fabs(output[j] - at(y, row, j)) <= tolerance;
        wrong += !right;
    }
    qv_arena_release(&arena);
    return wrong;
}

static size_t each_path(const char *pattern, bool (*visit)(const char *path))
{
    glob_t found;
    cr_assert_eq(glob(pattern, GLOB_BRACE, NULL, &found), 0, "%s", pattern);
    size_t count = 0;
    for (size_t k = 0; k < found.gl_pathc; k++)
        count += visit(found.gl_pathv[k]);
    globfree(&found);
    return count;
}

static bool check_fixture(const char *path)
{
    static const enum qv_runtime runtimes[] = {QV_TFLITE_REFERENCE, QV_TFLITE_MICRO,
                                               QV_TFLITE_MICRO_F64};
    struct qv_array rows = read_beside(path, ".npy");
    /* Only a float mean, which the device divides and the graph multiplies, is not bit for bit. */
    const char *name = strrchr(path, '/');
    bool mean = strstr(name, "pools_float") || strstr(name, "totals_float");
    for (size_t k = 0, used = 0; used < rows.shape.axis[1]; k++) {
        struct qv_model model = read_as(path, runtimes[k]);
        const struct qv_graph *graph = model.graph;
        used += k ? 0 : graph->nodes[0].size;
        size_t wrong = count_wrong(graph, (struct columns){&rows, 0}, (struct columns){&rows, used},
                                   rows.shape.axis[0], mean ? 1e-6 : 0);
        cr_expect_eq(wrong, 0, "%s under %s", path, qv_runtime_name(runtimes[k]));
        cr_expect_eq(model.note_count, 0, "%s", path);
        used += graph->nodes[qv_graph_last(graph)].size;
        qv_model_release(&model);
    }
    qv_array_release(&rows);
    return true;
}

Test(tflite, every_operator_matches_each_runtime)
{
    cr_assert_eq(each_path(DATA "*_{int,uint,float}{8,16,32}.tflite", check_fixture), 63);
}

static bool check_corpus_model(const char *path)
{
    if (strstr(path, "_lstm_") || strstr(path, "_hybrid"))
        return false;
    struct qv_model model = model_from_file(path);
    struct qv_array x = read_beside(path, ".x.npy");
    struct qv_array y = read_beside(path, ".y.npy");
    /* The largest models get a few rows, to keep the test short. */
    size_t rows = (size_t)qv_min((double)x.shape.axis[0], 1e8 / model.graph->products);
    size_t wrong = count_wrong(model.graph, (struct columns){&x, 0}, (struct columns){&y, 0}, rows,
                               model.graph->integer ? 0 : 1e-5);
    cr_expect(rows >= 3 || rows == x.shape.axis[0], "%s", path);
    cr_expect_eq(wrong, 0, "%s", path);
    qv_array_release(&x);
    qv_array_release(&y);
    qv_model_release(&model);
    return true;
}

Test(tflite, the_corpus_matches_the_reference_kernels, .init = need_corpus)
{
    cr_assert_eq(each_path(CORPUS "/tflite/{,ops/}*.tflite", check_corpus_model), 45);
}

/* CMSIS-NN built with single rounding changed this many of these rows. */
Test(tflite, single_rounding_changes_what_it_changes_on_cmsis_nn, .init = need_corpus)
{
    const char *path = CORPUS "/tflite/kws_ref_model.tflite";
    struct qv_array x = read_beside(path, ".x.npy");
    struct qv_array y = read_beside(path, ".y.npy");
    for (enum qv_runtime runtime = QV_CMSIS_NN; runtime <= QV_CMSIS_NN_SINGLE; runtime++) {
        struct qv_model model = read_as(path, runtime);
        size_t wrong =
            count_wrong(model.graph, (struct columns){&x, 0}, (struct columns){&y, 0}, 50, 0);
        cr_expect_eq(wrong, runtime == QV_CMSIS_NN ? 0 : 37, "%zu rows", wrong);
        qv_model_release(&model);
    }
    qv_array_release(&x);
    qv_array_release(&y);
}

static bool check_overflow(const char *path)
{
    struct qv_model model = model_from_file(path);
    struct qv_arena arena = {0};
    double **values = qv_values_new(model.graph, &arena);
    cr_expect(model.graph->can_overflow);
    for (int x = 99; x <= 100; x++) {
        values[0][0] = x;
        cr_expect_eq(qv_evaluate(model.graph, values) != QV_NO_NODE, x == 100, "%s at %d", path, x);
    }
    qv_arena_release(&arena);
    qv_model_release(&model);
    return true;
}

Test(tflite, overflow_starts_where_32_bits_end)
{
    cr_assert_eq(each_path(DATA "overflow_*.tflite", check_overflow), 2);
}

Test(tflite, padding_and_reshapes_add_no_node)
{
    struct qv_model model = model_from_file(DATA "convolutions_int8.tflite");
    const struct qv_graph *graph = model.graph;
    cr_assert_eq(graph->count, 7);
    for (size_t n = 1; n < graph->count; n += 2)
        cr_expect(graph->nodes[n].affine.terms->trained &&
                  !graph->nodes[n].affine.terms->row_start);
    qv_model_release(&model);
}

Test(tflite, ports_describe_the_tensors)
{
    struct qv_model model = model_from_file(DATA "keras_image_uint8.tflite");
    const struct qv_port *input = &model.graph->input;
    const struct qv_port *output = &model.graph->output;
    cr_expect_str_eq(model.format, "tflite");
    cr_expect_eq(model.graph->runtime, QV_TFLITE_MICRO);
    cr_expect(input->type == QV_UINT8 && input->batched && input->layout == QV_LAYOUT_HWC);
    cr_expect(input->shape.rank == 3 && input->shape.axis[0] == 8 && input->shape.axis[2] == 2);
    cr_expect(output->type == QV_UINT8 && output->scale == 1.0 / 256 && output->zero == 0);
    qv_model_release(&model);

    model = model_from_file(DATA "float_ports_int8.tflite");
    cr_expect(model.graph->input.type == QV_FLOAT32 && model.graph->integer);
    cr_expect_eq(model.graph->input.scale, model.graph->nodes[1].map.tables->rule.scale);
    cr_expect(model.graph->output.scale == 1.0 / 256 && model.graph->output.zero == -128);
    qv_model_release(&model);
}

Test(tflite, a_note_names_what_micro_cannot_run)
{
    struct qv_model model = model_from_file(DATA "layers_uint8.tflite");
    cr_assert_eq(model.note_count, 1);
    cr_expect(strstr(model.notes[0], "uint8 layers"));
    qv_model_release(&model);
}

static void check_trip(const char *path, struct qv_model *model)
{
    (void)path;
    check_round_trip(model);
}

Test(tflite, heads_and_tables_survive_a_qnn_file)
{
    cr_assert_eq(each_model(DATA "{softmax_*,sums_int8,moves_int8}.tflite", check_trip), 6);
    struct qv_model model = read_as(DATA "softmax_int16.tflite", QV_TFLITE_REFERENCE);
    check_round_trip(&model);
    qv_model_release(&model);
}
