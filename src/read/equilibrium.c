#include "read/equilibrium.h"

#include "read/samples_forms.h"

enum { FEEDBACK, INJECTION, INJECTION_BIAS, READOUT, READOUT_BIAS, ARRAYS };
static const char *const names[ARRAYS] = {"W", "U", "bias_u", "C", "bias_c"};

static bool wrong_shape(const struct qv_array *arrays, int which, const char *needed,
                        struct qv_error *error)
{
    return qv_fail(error, "array %s has the shape %s, and needs %s", names[which],
                   qv_shape_tuple(&arrays[which].shape).text, needed);
}

/* A bias may be a row or a column. */
static bool is_list(const struct qv_shape *shape, size_t count)
{
    bool one_axis = count == 1;
    for (size_t k = 0; k < shape->rank; k++)
        one_axis |= shape->axis[k] == count;
    return one_axis && qv_shape_size(shape) == count;
}

static bool check_shapes(const struct qv_array *arrays, struct qv_error *error)
{
    const struct qv_shape *w = &arrays[FEEDBACK].shape;
    const struct qv_shape *u = &arrays[INJECTION].shape;
    const struct qv_shape *c = &arrays[READOUT].shape;
    if (w->rank != 2 || w->axis[0] != w->axis[1] || !w->axis[0])
        return wrong_shape(arrays, FEEDBACK, "to be square", error);
    if (u->rank != 2 || u->axis[0] != w->axis[0] || !u->axis[1])
        return wrong_shape(arrays, INJECTION,
                           "a row for each row of W, and a column for each input", error);
    if (c->rank != 2 || c->axis[1] != w->axis[0] || !c->axis[0])
        return wrong_shape(arrays, READOUT, "a row for each output, and a column for each row of W",
                           error);
    if (!is_list(&arrays[INJECTION_BIAS].shape, w->axis[0]))
        return wrong_shape(arrays, INJECTION_BIAS, "one value for each row of W", error);
    if (!is_list(&arrays[READOUT_BIAS].shape, c->axis[0]))
        return wrong_shape(arrays, READOUT_BIAS, "one value for each row of C", error);
    return true;
}

/* The graph stores columns. NULL on failure. */
static const double *columns_of(const struct qv_array *arrays, int which, size_t rows,
                                struct qv_graph *graph, struct qv_error *error)
{
    size_t count = qv_shape_size(&arrays[which].shape);
    size_t width = count / rows;
    if (count > QV_MOST_WEIGHTS) {
        qv_fail(error, "array %s has more than the limit of %d values", names[which],
                QV_MOST_WEIGHTS);
        return NULL;
    }
    double *values = QV_NEW(&graph->arena, double, count);
    for (size_t k = 0; values && k < count; k++) {
        double value = values[k % width * rows + k / width] = qv_array_at(&arrays[which], k);
        if (!(fabs(value) <= FLT_MAX)) {
            qv_fail(error, "array %s holds %g in row %zu, not a finite float32", names[which],
                    value, k / width);
            return NULL;
        }
    }
    if (!values)
        qv_fail_memory(error);
    return values;
}

/* The bias is the array after the weights. */
static bool add_layer(const struct qv_array *arrays, int which, const char *name,
                      struct qv_graph *graph, struct qv_error *error)
{
    size_t rows = arrays[which].shape.axis[0];
    struct qv_term term = qv_term_dense(qv_graph_last(graph), arrays[which].shape.axis[1], rows,
                                        columns_of(arrays, which, rows, graph, error));
    term.trained = true;
    struct qv_node node = {.kind = QV_AFFINE,
                           .name = name,
                           .size = rows,
                           .affine = {.term_count = 1,
                                      .terms = qv_arena_copy(&graph->arena, &term, 1, sizeof term),
                                      .period = rows,
                                      .bias = columns_of(arrays, which + 1, rows, graph, error)}};
    if (!term.weight || !node.affine.bias || !node.affine.terms)
        return qv_fail_memory(error);
    return qv_graph_add(graph, &node, error) != QV_NO_NODE;
}

static bool add_loop(const struct qv_array *arrays, struct qv_graph *graph, struct qv_error *error)
{
    size_t size = arrays[FEEDBACK].shape.axis[0];
    struct qv_node node = {.kind = QV_LOOP,
                           .name = "z",
                           .size = size,
                           .loop = {.source = qv_graph_last(graph),
                                    .weight = columns_of(arrays, FEEDBACK, size, graph, error)}};
    return node.loop.weight && qv_graph_add(graph, &node, error) != QV_NO_NODE;
}

static bool build(const struct qv_array *arrays, const struct qv_read_options *options,
                  struct qv_graph *graph, struct qv_error *error)
{
    enum qv_type type = qv_graph_float32(graph) ? QV_FLOAT32 : QV_FLOAT64;
    size_t inputs = arrays[INJECTION].shape.axis[1];
    struct qv_node input = {
        .kind = QV_INPUT, .name = "x", .size = inputs, .range = qv_type_range(type)};
    if (options->integer_inputs)
        qv_input_make_whole(&input, options->input_range);
    graph->input = (struct qv_port){.type = type, .shape = {1, {inputs}}};
    graph->output = (struct qv_port){.type = type, .shape = {1, {arrays[READOUT].shape.axis[0]}}};
    return qv_graph_add(graph, &input, error) != QV_NO_NODE &&
           add_layer(arrays, INJECTION, "injection", graph, error) &&
           add_loop(arrays, graph, error) && add_layer(arrays, READOUT, "logits", graph, error) &&
           qv_graph_finish(graph, qv_graph_last(graph), error);
}

bool qv_equilibrium_read(struct qv_bytes bytes, const struct qv_read_options *options,
                         struct qv_model *model, struct qv_error *error)
{
    struct qv_array arrays[ARRAYS] = {0};
    model->graph = qv_graph_new(options->runtime_given ? options->runtime : QV_REAL);
    bool read = (model->graph || qv_fail_memory(error)) &&
                qv_npz_arrays(bytes, names, ARRAYS, arrays, error) && check_shapes(arrays, error) &&
                build(arrays, options, model->graph, error);
    for (size_t k = 0; k < ARRAYS; k++)
        qv_array_release(&arrays[k]);
    return read;
}
