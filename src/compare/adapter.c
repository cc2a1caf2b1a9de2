/* From one network's input tensor to another's. */
#include "compare/product.h"

#include "read/array.h"

enum { MOST_DEQUANTISED_LEVELS = 1 << 16 };

static const struct qv_node *top(const struct qv_graph *graph)
{
    return &graph->nodes[qv_graph_last(graph)];
}

static bool add_sum(struct qv_graph *graph, struct qv_term term, bool integer, double bias,
                    struct qv_error *error)
{
    struct qv_node node = {.kind = QV_AFFINE,
                           .size = top(graph)->size,
                           .integer = integer,
                           .affine = {.term_count = 1,
                                      .terms = qv_arena_copy(&graph->arena, &term, 1, sizeof term),
                                      .period = 1,
                                      .bias = qv_arena_copy(&graph->arena, &bias, 1, sizeof bias)}};
    return qv_arena_failed(&graph->arena) ? qv_fail_memory(error)
                                          : qv_graph_add(graph, &node, error) != QV_NO_NODE;
}

static bool add_shift(struct qv_graph *graph, bool integer, double shift, struct qv_error *error)
{
    static const double one = 1;
    return add_sum(graph, qv_term_each(qv_graph_last(graph), top(graph)->size, 1, &one), integer,
                   shift, error);
}

static bool add_table(struct qv_graph *graph, const struct qv_table *table, struct qv_error *error)
{
    struct qv_node node = {
        .kind = QV_MAP,
        .size = top(graph)->size,
        .map = {qv_graph_last(graph), 1, qv_arena_copy(&graph->arena, table, 1, sizeof *table)}};
    return node.map.tables ? qv_graph_add(graph, &node, error) != QV_NO_NODE
                           : qv_fail_memory(error);
}

static double dequantise(const void *context, double x)
{
    const struct qv_port *port = context;
    return (float)port->scale * (float)(x - port->zero);
}

static bool add_dequantiser(struct qv_graph *graph, const struct qv_port *port,
                            struct qv_error *error)
{
    struct qv_range range = top(graph)->range;
    struct qv_table table;
    if (range.upper - range.lower >= MOST_DEQUANTISED_LEVELS)
        return qv_fail(error, "the first model's input has more than %d levels to dequantise",
                       MOST_DEQUANTISED_LEVELS);
    return qv_table_from_values(&table, dequantise, port, range, &graph->arena, error) &&
           add_table(graph, &table, error);
}

static bool has_quantiser(const struct qv_port *port)
{
    return qv_type_integer(port->type) && port->scale > 0;
}

static bool convert_values(struct qv_graph *graph, const struct qv_port *from,
                           const struct qv_port *to, const struct qv_rule *rule,
                           struct qv_error *error)
{
    bool integers = qv_type_integer(from->type) && qv_type_integer(to->type);
    if (integers && has_quantiser(from) != has_quantiser(to))
        return from->type == to->type ||
               qv_fail(error,
                       "the inputs are %s and %s, and only one has a quantiser to relate them",
                       qv_type_name(from->type), qv_type_name(to->type));
    if (integers && !has_quantiser(from))
        return true;
    if (integers && from->scale == to->scale) {
        struct qv_range range = top(graph)->range;
        double shift = to->zero - from->zero;
        if (qv_range_inside((struct qv_range){range.lower + shift, range.upper + shift},
                            qv_type_range(to->type)))
            return shift == 0 || add_shift(graph, true, shift, error);
    }
    if (from->type == QV_FLOAT64 && to->type != QV_FLOAT64)
        return qv_fail(error, "only the first model takes float64; name the other one first");
    if (has_quantiser(from) && !add_dequantiser(graph, from, error))
        return false;
    if (!has_quantiser(to))
        return true;
    if (rule->rounding == QV_ROUND_NONE)
        return qv_fail(error, "there is no quantiser to the second model's %s input; name it first",
                       qv_type_name(to->type));
    return add_table(graph, &(struct qv_table){.rule = *rule}, error);
}

/* Transposes the values as a matrix with this many columns. */
static bool add_transpose(struct qv_graph *graph, size_t columns, struct qv_error *error)
{
    size_t size = top(graph)->size;
    size_t rows = size / columns;
    uint32_t *start = QV_NEW(&graph->arena, uint32_t, size + 1);
    uint32_t *column = QV_NEW(&graph->arena, uint32_t, size);
    double *weight = QV_NEW(&graph->arena, double, size);
    if (qv_arena_failed(&graph->arena))
        return qv_fail_memory(error);
    for (size_t i = 0; i < size; i++) {
        start[i + 1] = (uint32_t)i + 1;
        column[i] = (uint32_t)(i % rows * columns + i / rows);
        weight[i] = 1;
    }
    struct qv_term term = {
        .source = qv_graph_last(graph), .weight = weight, .row_start = start, .column = column};
    return add_sum(graph, term, top(graph)->integer, 0, error);
}

/* Whether `b` is `a` with its first `by` axes moved to the end. */
static bool is_rotation(const struct qv_shape *a, const struct qv_shape *b, size_t by)
{
    for (size_t k = 0; k < a->rank; k++)
        if (a->rank != b->rank || b->axis[k] != a->axis[(k + by) % a->rank])
            return false;
    return true;
}

bool qv_axes_agree(const struct qv_port *first, const struct qv_port *second)
{
    struct qv_shape a = qv_shape_squeeze(&first->shape, 0);
    struct qv_shape b = qv_shape_squeeze(&second->shape, 0);
    bool opposite = first->layout && second->layout && first->layout != second->layout;
    return a.rank < 2 || b.rank < 2 || (is_rotation(&a, &b, 0) && (a.rank != 3 || !opposite));
}

static bool convert_axes(struct qv_graph *graph, const struct qv_port *from,
                         const struct qv_port *to, struct qv_error *error)
{
    struct qv_shape a = qv_shape_squeeze(&from->shape, 0);
    struct qv_shape b = qv_shape_squeeze(&to->shape, 0);
    size_t size = top(graph)->size;
    if (qv_axes_agree(from, to))
        return true;
    bool to_planes = from->layout == QV_LAYOUT_HWC || to->layout == QV_LAYOUT_CHW;
    bool to_cells = from->layout == QV_LAYOUT_CHW || to->layout == QV_LAYOUT_HWC;
    if (to_planes && !to_cells && is_rotation(&a, &b, a.rank - 1))
        return add_transpose(graph, a.axis[a.rank - 1], error);
    if (to_cells && !to_planes && is_rotation(&a, &b, 1))
        return add_transpose(graph, size / a.axis[0], error);
    return qv_fail(error, "the inputs have the shapes %s and %s, whose axes cannot be matched",
                   qv_shape_tuple(&from->shape).text, qv_shape_tuple(&to->shape).text);
}

static bool fit(struct qv_graph *graph, const struct qv_node *input, struct qv_error *error)
{
    if (input->integer && !top(graph)->integer)
        return qv_fail(error, "the second model takes whole numbers only; add --integer-inputs, or "
                              "name it first");
    if (!input->integer && top(graph)->integer && !add_shift(graph, false, 0, error))
        return false;
    struct qv_range range = top(graph)->range;
    return qv_range_inside(range, input->range) ||
           qv_fail(error,
                   "the second model would get inputs from %g to %g, but takes %g to %g. Give a "
                   "narrower --range",
                   range.lower, range.upper, input->range.lower, input->range.upper);
}

struct qv_graph *qv_adapter_new(const struct qv_graph *first, struct qv_range range,
                                const struct qv_graph *second, const struct qv_rule *rule,
                                struct qv_error *error)
{
    struct qv_node input = first->nodes[0];
    input.range = qv_range_meet(input.range, range);
    if (input.size != second->nodes[0].size) {
        (void)qv_fail(error, "the models take %zu and %zu input values", input.size,
                      second->nodes[0].size);
        return NULL;
    }
    struct qv_graph *graph = qv_graph_new(first->runtime);
    if (graph ? qv_graph_add(graph, &input, error) != QV_NO_NODE &&
                    convert_values(graph, &first->input, &second->input, rule, error) &&
                    convert_axes(graph, &first->input, &second->input, error) &&
                    fit(graph, &second->nodes[0], error)
              : qv_fail_memory(error))
        return graph;
    qv_graph_free(graph);
    return NULL;
}
