#include "read/onnx_check.h"

#include "ir/evaluate.h"
#include "ir/ranges.h"
#include "read/npy.h"

#include <criterion/criterion.h>
#include <string.h>

struct qv_model read_onnx(const char *path, struct qv_read_options options)
{
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_model_read(path, &options, &model, &error), "%s", error.message);
    cr_assert_str_eq(model.format, "onnx");
    return model;
}

void expect_nodes(const struct qv_graph *graph, const char *letters, const char *path)
{
    char found[64] = "";
    cr_assert_lt(graph->count, sizeof found);
    for (size_t n = 0; n < graph->count; n++)
        found[n] = (graph->nodes[n].integer ? "IAMX" : "iamx")[graph->nodes[n].kind];
    cr_expect_str_eq(found, letters, "%s has the nodes %s, not %s", path, found, letters);
}

static struct qv_array read_array(const char *path)
{
    struct qv_array array;
    struct qv_error error = {0};
    cr_assert(qv_npy_read(path, &array, &error), "%s", error.message);
    return array;
}

static size_t class_of(const double *scores, size_t count)
{
    size_t best = 0;
    for (size_t j = 1; j < count; j++)
        best = scores[j] > scores[best] ? j : best;
    return best;
}

static bool encloses(const struct qv_graph *graph, const double *input, const double *output)
{
    struct qv_arena arena = {0};
    struct qv_ranges ranges;
    qv_id last = qv_graph_last(graph);
    size_t size = graph->nodes[last].size;
    cr_assert(qv_ranges_init(&ranges, graph, &arena));
    qv_ranges_reset(&ranges, graph, input, input);
    bool inside = qv_ranges_propagate(&ranges, graph, 1);
    double *lower = qv_arena_copy(&arena, ranges.lower[last], size, sizeof *lower);
    double *upper = qv_arena_copy(&arena, ranges.upper[last], size, sizeof *upper);
    if (graph->head.softmax != QV_SOFTMAX_NONE)
        qv_head_enclose(&graph->head, ranges.lower[last], ranges.upper[last], size, lower, upper);
    for (size_t j = 0; j < size; j++)
        inside &= output[j] >= lower[j] && output[j] <= upper[j];
    qv_arena_release(&arena);
    return inside;
}

void expect_outputs(const struct qv_graph *graph, const char *x_path, const char *y_path,
                    size_t rows, double tolerance)
{
    struct qv_array x = read_array(x_path);
    struct qv_array y = read_array(y_path);
    struct qv_arena arena = {0};
    size_t inputs = graph->nodes[0].size;
    size_t outputs = graph->nodes[qv_graph_last(graph)].size;
    cr_assert_eq(qv_shape_size(&x.shape), x.shape.axis[0] * inputs, "%s", x_path);
    cr_assert_eq(qv_shape_size(&y.shape), x.shape.axis[0] * outputs, "%s", y_path);
    double **values = qv_values_new(graph, &arena);
    double *ours = QV_NEW(&arena, double, outputs);
    double *theirs = QV_NEW(&arena, double, outputs);
    for (size_t row = 0; row < (rows ? rows : x.shape.axis[0]); row++) {
        for (size_t i = 0; i < inputs; i++)
            values[0][i] = qv_array_at(&x, row * inputs + i);
        qv_evaluate(graph, values);
        qv_head_apply(&graph->head, values[qv_graph_last(graph)], outputs, ours);
        for (size_t j = 0; j < outputs; j++) {
            theirs[j] = qv_array_at(&y, row * outputs + j);
            if (!(fabs(ours[j] - theirs[j]) <= tolerance * (1 + fabs(theirs[j]))))
                cr_assert_fail("%s[%zu][%zu] is %.9g, not %.9g", y_path, row, j, theirs[j],
                               ours[j]);
        }
        if (tolerance == 0)
            continue;
        cr_assert(tolerance > 1e-3 || class_of(ours, outputs) == class_of(theirs, outputs),
                  "%s: the class of row %zu", y_path, row);
        cr_assert(!qv_graph_float32(graph) || encloses(graph, values[0], theirs),
                  "%s: the ranges miss row %zu", y_path, row);
    }
    qv_arena_release(&arena);
    qv_array_release(&x);
    qv_array_release(&y);
}
