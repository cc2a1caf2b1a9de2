#include "run/shapes.h"

#include "ir/evaluate.h"

#include <criterion/criterion.h>

struct maker {
    struct qv_graph *graph;
    struct qv_random random;
    qv_id top;
    uint32_t height, width, channels; /* of the top node */
};

#define ONE_OF(maker, ...) \
    ((const double[]){     \
        __VA_ARGS__})[between(maker, 0, sizeof((double[]){__VA_ARGS__}) / sizeof(double) - 1)]

static int between(struct maker *maker, int least, int most)
{
    return qv_random_between(&maker->random, least, most);
}

static bool one_in(struct maker *maker, int count)
{
    return between(maker, 1, count) == 1;
}

static const struct qv_node *top(const struct maker *maker)
{
    return &maker->graph->nodes[maker->top];
}

static double within(struct qv_random *random, struct qv_range range, bool integer)
{
    double share = qv_clamp(1.2 * qv_random_unit(random) - 0.1, 0, 1);
    double value = range.lower * (1 - share) + range.upper * share;
    return integer ? round(value) : (float)value;
}

void shapes_input(const struct qv_graph *graph, struct qv_random *random, double *input)
{
    const struct qv_node *node = graph->nodes;
    struct qv_range range = node->range;
    if (!node->integer && qv_random_below(random, 40))
        range = qv_range_meet(range, (struct qv_range){-2, 2});
    bool coarse = !node->integer && range.upper == 2 && qv_random_below(random, 2);
    for (size_t i = 0; i < node->size; i++) {
        input[i] = within(random, range, node->integer);
        input[i] = coarse ? round(16 * input[i]) / 16 : input[i];
    }
}

static double *numbers(struct maker *maker, size_t count, double most, bool integer)
{
    double *values = QV_NEW(&maker->graph->arena, double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = within(&maker->random, (struct qv_range){-most - 1, most}, integer);
    return values;
}

/* A node that the graph refuses, as beyond its limits, is left out. */
static bool add(struct maker *maker, struct qv_node node)
{
    struct qv_error error = {0};
    qv_id id = qv_graph_add(maker->graph, &node, &error);
    maker->top = id == QV_NO_NODE ? maker->top : id;
    return id != QV_NO_NODE;
}

static struct qv_range sampled(struct maker *maker)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(maker->graph, &arena);
    struct qv_range range = QV_NOTHING;
    shapes_input(maker->graph, &maker->random, values[0]);
    qv_evaluate(maker->graph, values);
    for (size_t i = 0; i < top(maker)->size; i++)
        range = qv_range_cover(range, qv_clamp(values[maker->top][i], -0x1p40, 0x1p40));
    qv_arena_release(&arena);
    return range;
}

static struct qv_axis random_axis(struct maker *maker, uint32_t size, bool pool)
{
    struct qv_axis axis = {size,
                           (uint32_t)between(maker, 1, 4),
                           (uint32_t)ONE_OF(maker, 1, 1, 2, 3),
                           pool ? 1 : (uint32_t)ONE_OF(maker, 1, 1, 1, 2),
                           0,
                           0};
    uint32_t reach = (axis.kernel - 1) * axis.dilation + 1;
    if (reach <= size && one_in(maker, 2)) {
        axis.count = (size - reach) / axis.stride + 1;
        return axis;
    }
    axis.pad = (uint32_t)between(maker, 0, (int)reach - pool);
    axis.count = (size - 1) / axis.stride + 1;
    return axis;
}

static struct qv_window random_window(struct maker *maker, bool pool)
{
    struct qv_axis y = random_axis(maker, maker->height, pool);
    return (struct qv_window){y, random_axis(maker, maker->width, pool), maker->channels};
}

static void weigh(struct maker *maker, struct qv_term *term, size_t size, bool integer)
{
    double most = integer ? ONE_OF(maker, 1, 127, 127, 127, 511, 32767, 70000) : 1;
    term->weight = numbers(maker, qv_term_weight_count(term, size), most, integer);
    if (integer && !one_in(maker, 3))
        term->zero = one_in(maker, 8) ? 300 : within(&maker->random, top(maker)->range, true);
}

static struct qv_term random_sparse(struct maker *maker, qv_id source, size_t size)
{
    uint32_t *start = QV_NEW(&maker->graph->arena, uint32_t, size + 1);
    uint32_t *column = QV_NEW(&maker->graph->arena, uint32_t, 3 * size);
    for (size_t i = 0; i < size; i++)
        start[i + 1] = start[i] + (uint32_t)between(maker, 0, 3);
    for (size_t k = 0; k < start[size]; k++)
        column[k] = qv_random_below(&maker->random, maker->graph->nodes[source].size);
    return (struct qv_term){.source = source, .row_start = start, .column = column};
}

static struct qv_term random_layer(struct maker *maker)
{
    uint32_t filters = (uint32_t)ONE_OF(maker, 1, 2, 3, 4, 8, 10, 16, 17, 32, 40, 50, 70, 115);
    if (filters > 32 || one_in(maker, 6))
        return qv_term_dense(maker->top, top(maker)->size, filters, NULL);
    if (one_in(maker, 8))
        return qv_term_each(maker->top, top(maker)->size, maker->channels, NULL);
    struct qv_term term = {.source = maker->top,
                           .window = random_window(maker, false),
                           .groups = 1,
                           .filters = filters};
    if (one_in(maker, 2)) {
        term.groups = maker->channels % 2 == 0 && one_in(maker, 4) ? 2 : maker->channels;
        term.filters = term.groups * (uint32_t)ONE_OF(maker, 1, 1, 1, 2);
    }
    return term;
}

static void add_sum(struct maker *maker)
{
    bool integer = top(maker)->integer && !one_in(maker, 8);
    struct qv_term *terms = QV_NEW(&maker->graph->arena, struct qv_term, 3);
    struct qv_term layer = random_layer(maker);
    size_t size = qv_window_cells(&layer.window) * layer.filters;
    size_t count = (size_t)ONE_OF(maker, 1, 1, 1, 2, 3);
    for (size_t k = 0; k < count; k++) {
        terms[k] = layer;
        if (one_in(maker, count > 1 ? 3 : 12))
            terms[k] = random_sparse(maker, maker->top, size);
        else if (count > 1 && size == top(maker)->size && one_in(maker, 2))
            terms[k] = qv_term_each(maker->top, size, layer.filters, NULL);
        weigh(maker, &terms[k], size, integer);
    }
    size_t period = (size_t)ONE_OF(maker, 0, 1, layer.filters, layer.filters, (double)size);
    double most = integer ? ONE_OF(maker, 10, 1000, 1000, 1000, 1e5, 0x1p30, 0x1p31 - 1e5) : 1;
    struct qv_node node = {.kind = QV_AFFINE, .size = size, .integer = integer};
    node.affine =
        (struct qv_affine){count, terms, period, .bias = numbers(maker, period, most, integer)};
    node.affine.bits = integer ? (int)ONE_OF(maker, 0, 32, 32, 32, 64, 64, 20) : 0;
    node.affine.headroom = node.affine.bits && one_in(maker, 8) ? 2 : 0;
    if (!add(maker, node))
        return;
    maker->height = layer.window.y.count;
    maker->width = layer.window.x.count;
    maker->channels = layer.filters;
}

/* Aims at `factor`, and now and then misses by as much as a rule allows. */
static void scale_rule(struct maker *maker, struct qv_rule *rule, double factor)
{
    factor *= one_in(maker, 12) ? ldexp(1, between(maker, -30, 30))
                                : 0.5 + qv_random_unit(&maker->random);
    factor = qv_clamp(factor, 0x1p-34, 0x1p29);
    if (one_in(maker, 3))
        factor = ldexp(1, ilogb(factor));
    qv_rule_set_factor(rule, factor);
    if (one_in(maker, 16))
        rule->multiplier = (int32_t)ONE_OF(maker, 0, 1, INT32_MAX);
    if (rule->rounding == QV_ROUND_DIVIDE)
        rule->multiplier = (int32_t)qv_clamp(1 / factor + between(maker, 0, 1), 1, INT32_MAX);
    rule->scale = (float)(qv_rule_takes_reals(rule) ? 1 / factor : factor);
}

static void add_rules(struct maker *maker, struct qv_table *tables, size_t period)
{
    int first = top(maker)->integer ? QV_ROUND_DOUBLE : QV_ROUND_QUANT_AWAY;
    int rounding = one_in(maker, 2) ? first : between(maker, first, QV_ROUND_QUANT_EVEN);
    int span = period > 40 ? 16 : (int)ONE_OF(maker, 4, 256, 256, 256, 65536);
    int low = (int)ONE_OF(maker, -span / 2.0, -span / 2.0, 0, 1000);
    int zero = one_in(maker, 2) ? low : low + between(maker, span / 4, span / 2);
    double factor = span / (qv_range_magnitude(sampled(maker)) + 1);
    bool mixed = span < 1000 && one_in(maker, 12);
    for (size_t t = 0; t < period; t++) {
        rounding = mixed ? between(maker, first, QV_ROUND_QUANT_EVEN) : rounding;
        tables[t].rule = (struct qv_rule){(enum qv_rounding)rounding, .zero = zero, .low = low,
                                          .high = low + span - 1};
        scale_rule(maker, &tables[t].rule, factor);
    }
}

static void add_pieces(struct maker *maker, struct qv_table *tables, size_t period)
{
    struct qv_range range = sampled(maker);
    int most = period > 40 ? 3 : (int)ONE_OF(maker, 2, 2, 3, 8, 60, 300);
    bool whole = !one_in(maker, 3);
    bool sloped = one_in(maker, 3);
    double height = whole ? ONE_OF(maker, 1, 100, 1e4) : 2;
    double inexact = !whole && one_in(maker, 6) ? 1 + 0x1p-40 : 1;
    for (size_t t = 0; t < period; t++) {
        size_t pieces = (size_t)between(maker, most / 2, most);
        double *threshold = QV_NEW(&maker->graph->arena, double, pieces);
        double *level = numbers(maker, pieces, height, whole);
        double *slope = sloped ? numbers(maker, pieces, 1, whole) : NULL;
        double step = (range.upper - range.lower + 1) / (double)pieces;
        step = top(maker)->integer ? ceil(step) : one_in(maker, 2) ? ldexp(1, ilogb(step)) : step;
        for (size_t k = 0; k < pieces; k++) {
            threshold[k] = step * (floor(range.lower / step) + 1 + (double)k);
            level[k] *= sloped && one_in(maker, 2) ? 0 : inexact;
        }
        tables[t] = (struct qv_table){
            .pieces = pieces, .threshold = threshold, .level = level, .slope = slope};
    }
}

static void add_map(struct maker *maker)
{
    size_t size = top(maker)->size;
    size_t period = one_in(maker, 3) ? 1 : one_in(maker, 8) ? size : maker->channels;
    struct qv_table *tables = QV_NEW(&maker->graph->arena, struct qv_table, period);
    (one_in(maker, 3) ? add_pieces : add_rules)(maker, tables, period);
    add(maker, (struct qv_node){.kind = QV_MAP, .size = size, .map = {maker->top, period, tables}});
}

static void add_pool(struct maker *maker)
{
    struct qv_window window = random_window(maker, true);
    size_t size = qv_window_cells(&window) * window.channels;
    cr_assert(
        add(maker, (struct qv_node){.kind = QV_MAX, .size = size, .pool = {maker->top, window}}));
    maker->height = window.y.count;
    maker->width = window.x.count;
}

/* Two maps of the top node and their sum, as in a residual connection. */
static void add_residual(struct maker *maker)
{
    static const double one = 1;
    qv_id fork = maker->top;
    size_t size = top(maker)->size;
    struct qv_term *terms = QV_NEW(&maker->graph->arena, struct qv_term, 2);
    bool integer = true;
    for (size_t k = 0; k < 2; k++) {
        maker->top = fork;
        add_map(maker);
        integer &= top(maker)->integer;
        terms[k] =
            qv_term_each(maker->top, size, 1, one_in(maker, 2) ? &one : numbers(maker, 1, 9, true));
    }
    add(maker,
        (struct qv_node){
            .kind = QV_AFFINE, .size = size, .integer = integer, .affine = {2, .terms = terms}});
}

static void add_input(struct maker *maker)
{
    enum qv_type type =
        (enum qv_type)ONE_OF(maker, QV_INT8, QV_INT8, QV_INT8, QV_UINT8, QV_INT16, QV_UINT16,
                             QV_INT32, QV_FLOAT32, QV_FLOAT32, QV_FLOAT64);
    maker->height = (uint32_t)between(maker, 1, 7);
    maker->width = (uint32_t)between(maker, 1, 12);
    maker->channels = (uint32_t)ONE_OF(maker, 1, 1, 3, 3, 5, 8, 16, 19);
    struct qv_node node = {.size = (size_t)maker->height * maker->width * maker->channels,
                           .integer = qv_type_integer(type),
                           .range = qv_type_range(type == QV_FLOAT64 ? QV_FLOAT32 : type)};
    if (!node.integer && one_in(maker, 4)) {
        node.integer = true;
        node.range = qv_type_range(QV_UINT8);
    }
    cr_assert(add(maker, node));
    maker->graph->input = (struct qv_port){.type = type, .shape = {1, {node.size}}};
}

static void add_output(struct maker *maker)
{
    struct qv_graph *graph = maker->graph;
    const struct qv_node *last = top(maker);
    graph->output = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {last->size}}};
    if (last->integer && last->range.upper - last->range.lower <= 255 && !graph->nodes[0].integer) {
        graph->head = (struct qv_head){.softmax = QV_SOFTMAX_INT8,
                                       .width = maker->channels,
                                       .multiplier = between(maker, 1 << 30, INT32_MAX),
                                       .exponent = between(maker, 18, 26)};
        graph->output.type = QV_INT8;
    } else if (!last->integer && one_in(maker, 3)) {
        graph->head = (struct qv_head){QV_SOFTMAX_FLOAT, maker->channels, .beta = 1};
        graph->output.type = QV_FLOAT32;
    }
    for (int type = QV_UINT32; last->integer && !graph->head.softmax && type >= 0; type--)
        if (qv_range_inside(last->range, qv_type_range((enum qv_type)type)))
            graph->output.type = (enum qv_type)type;
    struct qv_error error = {0};
    cr_assert(qv_graph_finish(graph, maker->top, &error), "%s", error.message);
}

struct qv_graph *shapes_graph(uint64_t seed)
{
    struct maker maker = {qv_graph_new(seed % 32 == 31 ? QV_REAL : QV_TFLITE_MICRO),
                          .random = {seed}};
    add_input(&maker);
    for (int layers = between(&maker, 0, 3); layers >= 0; layers--) {
        if (!one_in(&maker, 6))
            add_sum(&maker);
        if (one_in(&maker, 8))
            add_residual(&maker);
        if (!one_in(&maker, layers ? 8 : 3))
            add_map(&maker);
        if (one_in(&maker, 5))
            add_pool(&maker);
    }
    add_output(&maker);
    return maker.graph;
}
