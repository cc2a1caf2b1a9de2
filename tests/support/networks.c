#include "support/networks.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "support/equilibria.h"

#include <criterion/criterion.h>
#include <string.h>

struct maker {
    struct qv_graph *graph;
    struct qv_random random;
    struct instance *instance;
};

static int between(struct maker *maker, int least, int most)
{
    return qv_random_between(&maker->random, least, most);
}

static double *numbers(struct maker *maker, size_t count, int least, int most, double scale)
{
    double *values = QV_NEW(&maker->graph->arena, double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(between(maker, least, most) * scale);
    return values;
}

static qv_id add(struct maker *maker, struct qv_node node)
{
    struct qv_error error = {0};
    qv_id id = qv_graph_add(maker->graph, &node, &error);
    cr_assert_neq(id, QV_NO_NODE, "%s", error.message);
    return id;
}

static size_t size_of(const struct maker *maker, qv_id id)
{
    return maker->graph->nodes[id].size;
}

/* The range of a node over some inputs of the region, so that layers are tuned to matter there. */
static struct qv_range sampled(struct maker *maker, qv_id id, size_t first, size_t stride)
{
    struct qv_arena arena = {0};
    double **values = qv_values_new(maker->graph, &arena);
    struct qv_range range = QV_NOTHING;
    for (int round = 0; round < 8; round++) {
        for (size_t i = 0; i < size_of(maker, 0); i++)
            values[0][i] =
                between(maker, (int)maker->instance->lower[i], (int)maker->instance->upper[i]);
        qv_evaluate(maker->graph, values);
        for (size_t i = first; i < size_of(maker, id); i += stride)
            range = qv_range_cover(range, values[id][i]);
    }
    qv_arena_release(&arena);
    return range;
}

/* Adds a sum whose bias puts each channel near 0 in the region. */
static qv_id add_sum(struct maker *maker, const struct qv_term *terms, size_t count, size_t size,
                     size_t period, bool integer)
{
    struct qv_node node = {.kind = QV_AFFINE, .size = size, .integer = integer};
    node.affine = (struct qv_affine){
        .term_count = count,
        .terms = qv_arena_copy(&maker->graph->arena, terms, count, sizeof *terms),
        .bits = integer ? 32 : 0};
    qv_id plain = add(maker, node);
    double *bias = numbers(maker, period, -100, 100, 0.007);
    for (size_t c = 0; c < period; c++) {
        struct qv_range range = sampled(maker, plain, c, period);
        bias[c] = bias[c] * (range.upper - range.lower + 1) - (range.lower + range.upper) / 2;
        bias[c] = integer ? round(bias[c]) : (float)bias[c];
    }
    node.affine.period = period;
    node.affine.bias = bias;
    return add(maker, node);
}

static qv_id add_dense(struct maker *maker, qv_id source, size_t size, int most, bool integer)
{
    size_t inputs = size_of(maker, source);
    struct qv_term term = qv_term_dense(
        source, inputs, size, numbers(maker, inputs * size, -most, most, integer ? 1 : 0.013));
    term.trained = true;
    term.zero = integer && most > 1 ? between(maker, -3, 3) : 0;
    return add_sum(maker, &term, 1, size, size, integer);
}

static qv_id add_map(struct maker *maker, qv_id source, const struct qv_table *tables,
                     size_t period)
{
    struct qv_table *kept = qv_arena_copy(&maker->graph->arena, tables, period, sizeof *tables);
    return add(maker, (struct qv_node){.kind = QV_MAP,
                                       .size = size_of(maker, source),
                                       .map = {source, period, kept}});
}

/* Requantises so that the region spans about `steps` levels. */
static qv_id add_rescale(struct maker *maker, qv_id source, size_t period, int low, int high,
                         int zero, int steps)
{
    static const enum qv_rounding roundings[] = {QV_ROUND_DOUBLE, QV_ROUND_DOUBLE, QV_ROUND_SINGLE,
                                                 QV_ROUND_FLOAT};
    struct qv_table tables[16] = {0};
    enum qv_rounding rounding = roundings[between(maker, 0, 3)];
    struct qv_range range = sampled(maker, source, 0, 1);
    for (size_t c = 0; c < period; c++) {
        struct qv_rule *rule = &tables[c].rule;
        double factor =
            steps * (0.7 + qv_random_unit(&maker->random)) / (range.upper - range.lower + 2);
        *rule = (struct qv_rule){.rounding = rounding, .zero = zero, .low = low, .high = high};
        if (rounding == QV_ROUND_FLOAT) {
            rule->scale = (float)factor;
            continue;
        }
        qv_rule_set_factor(rule, factor);
        if (between(maker, 0, 1))
            rule->multiplier = (1 << 30) + between(maker, 0, 3);
    }
    return add_map(maker, source, tables, period);
}

static qv_id add_quantized(struct maker *maker, int bits, int output_steps)
{
    int most = (1 << (bits - 1)) - 1;
    qv_id node = 0;
    for (int layer = between(maker, 1, 3); layer > 0; layer--) {
        size_t size = (size_t)between(maker, 3, 8);
        node = add_dense(maker, node, size, most, true);
        int zero = between(maker, 0, 2) ? -most - 1 : between(maker, -1, 1);
        node =
            add_rescale(maker, node, size, -most - 1, most, zero, between(maker, 3, bits * bits));
    }
    size_t classes = (size_t)between(maker, 2, 4);
    node = add_dense(maker, node, classes, most, true);
    int clamp = between(maker, 0, 2) || most < 3 ? most : 3;
    return add_rescale(maker, node, classes, -clamp - 1, clamp, 0, output_steps);
}

static qv_id add_thresholds(struct maker *maker, qv_id source, int most_pieces, bool monotone)
{
    struct qv_table tables[16] = {0};
    size_t size = size_of(maker, source);
    size_t pieces = (size_t)between(maker, 2, most_pieces);
    for (size_t i = 0; i < size; i++) {
        double *threshold = numbers(maker, pieces, 1, monotone ? 3 : 9, 1);
        double *level = numbers(maker, pieces, -4, 4, 1);
        double sign = between(maker, 0, 3) ? 1 : -1;
        threshold[0] = monotone ? 2 - (double)pieces : -2 * (double)pieces;
        for (size_t k = 0; k < pieces; k++) {
            threshold[k] += k ? threshold[k - 1] : 0;
            if (monotone)
                level[k] = sign * (pieces == 2 ? 2 * (double)k - 1 : (double)k - 1);
        }
        tables[i] = (struct qv_table){.pieces = pieces, .threshold = threshold, .level = level};
    }
    return add_map(maker, source, tables, size);
}

static qv_id add_binary(struct maker *maker)
{
    qv_id node = 0;
    for (int layer = between(maker, 1, 3); layer > 0; layer--) {
        node = add_dense(maker, node, (size_t)between(maker, 4, 12), 1, true);
        node = add_thresholds(maker, node, between(maker, 0, 2) ? 2 : 4, true);
    }
    return add_dense(maker, node, (size_t)between(maker, 2, 4), 1, true);
}

static struct qv_term convolution(struct maker *maker, qv_id source, uint32_t channels,
                                  uint32_t groups, uint32_t filters)
{
    uint32_t kernel = (uint32_t)between(maker, 2, 3);
    uint32_t dilation = kernel == 2 ? (uint32_t)between(maker, 1, 2) : 1;
    struct qv_axis axis = {3, kernel, 1, dilation, (uint32_t)between(maker, 0, 1), 3};
    size_t weights = (size_t)kernel * kernel * channels / groups * filters;
    return (struct qv_term){.source = source,
                            .zero = between(maker, -2, 2),
                            .trained = true,
                            .weight = numbers(maker, weights, -7, 7, 1),
                            .window = {axis, axis, channels},
                            .groups = groups,
                            .filters = filters};
}

static qv_id add_convolutional(struct maker *maker)
{
    struct qv_term first = convolution(maker, 0, 1, 1, 2);
    qv_id node = add_rescale(maker, add_sum(maker, &first, 1, 18, 2, true), 2, 0, 15, 0, 20);
    if (between(maker, 0, 1)) {
        struct qv_term terms[] = {convolution(maker, node, 2, (uint32_t)between(maker, 1, 2), 2),
                                  qv_term_each(node, 18, 2, numbers(maker, 2, 1, 9, 1))};
        node = add_rescale(maker, add_sum(maker, terms, 2, 18, 2, true), 2, -8, 7, -4, 14);
    }
    uint32_t stride = (uint32_t)between(maker, 1, 2);
    struct qv_axis axis = {3, 2, stride, 1, 0, 2};
    node = add(maker, (struct qv_node){.kind = QV_MAX, .size = 8, .pool = {node, {axis, axis, 2}}});
    return add_rescale(maker, add_dense(maker, node, 3, 7, true), 3, -8, 7, 0, 6);
}

static qv_id add_clip(struct maker *maker, qv_id source, double upper)
{
    struct qv_table table;
    struct qv_error error = {0};
    cr_assert(
        qv_table_from_clip(&table, (struct qv_range){0, upper}, &maker->graph->arena, &error));
    return add_map(maker, source, &table, 1);
}

static qv_id add_tables(struct maker *maker)
{
    qv_id node = add_thresholds(maker, add_dense(maker, 0, 6, 3, true), 6, false);
    uint32_t *start = QV_NEW(&maker->graph->arena, uint32_t, 6);
    uint32_t *column = QV_NEW(&maker->graph->arena, uint32_t, 15);
    for (size_t i = 0; i < 5; i++)
        start[i + 1] = start[i] + (uint32_t)between(maker, 0, 3);
    for (size_t k = 0; k < 15; k++)
        column[k] = (uint32_t)between(maker, 0, 5);
    struct qv_term terms[] = {
        {.source = node,
         .weight = numbers(maker, 15, -3, 3, 1),
         .row_start = start,
         .column = column},
        qv_term_dense(0, size_of(maker, 0), 5, numbers(maker, 5 * size_of(maker, 0), -1, 1, 1))};
    node =
        add_clip(maker, add_sum(maker, terms, 2, 5, 5, true), between(maker, 0, 1) ? 6 : INFINITY);
    return add_dense(maker, node, 3, 3, true);
}

static qv_id add_mixed(struct maker *maker)
{
    qv_id node =
        add_clip(maker, add_dense(maker, 0, 6, 99, false), between(maker, 0, 1) ? 2 : INFINITY);
    node = add_dense(maker, node, 5, 99, false);
    if (between(maker, 0, 1)) {
        static const double threshold[] = {0};
        static const double level[] = {0, 0};
        static const double slope[] = {0.1F, 1};
        struct qv_table leaky = {
            .pieces = 2, .threshold = threshold, .level = level, .slope = slope};
        return add_dense(maker, add_map(maker, node, &leaky, 1), 3, 99, false);
    }
    struct qv_table quantise = {
        .rule = {QV_ROUND_QUANT_EVEN, .scale = 0.37F, .low = -8, .high = 7}};
    node = add_dense(maker, add_map(maker, node, &quantise, 1), 3, 7, true);
    return add_rescale(maker, node, 3, -128, 127, 0, 12);
}

static qv_id add_deep(struct maker *maker)
{
    qv_id node = 0;
    for (int layer = 0; layer < 5; layer++)
        node = add_clip(maker, add_dense(maker, node, (size_t)between(maker, 6, 20), 40, false),
                        INFINITY);
    return add_dense(maker, node, 3, 40, false);
}

/* Mostly one loop between two sums; sometimes with a layer before or after it, or a second loop. */
static qv_id add_equilibrium(struct maker *maker)
{
    int shape = between(maker, 0, 7);
    qv_id node = shape == 0 ? add_clip(maker, add_dense(maker, 0, 5, 3, true), INFINITY) : 0;
    for (int loops = shape == 1 ? 2 : 1; loops > 0; loops--) {
        size_t size = (size_t)between(maker, 2, 9);
        double monotonicity = ldexp(1, between(maker, -2, 4));
        struct qv_loop loop = {.source = add_dense(maker, node, size, 99, false)};
        loop.weight = random_feedback(&maker->random, size, monotonicity, &maker->graph->arena);
        node = add(maker, (struct qv_node){.kind = QV_LOOP, .size = size, .loop = loop});
    }
    if (shape == 2)
        node = add_clip(maker, add_dense(maker, node, 4, 99, false), INFINITY);
    return add_dense(maker, node, 3, 99, false);
}

static qv_id add_layers(struct maker *maker, enum family family)
{
    switch (family) {
    case FAMILY_INT8:
    case FAMILY_SOFTMAX:
        return add_quantized(maker, 8, between(maker, 4, 30));
    case FAMILY_LOW_BIT:
        return add_quantized(maker, between(maker, 2, 4), between(maker, 2, 8));
    case FAMILY_BINARY:
        return add_binary(maker);
    case FAMILY_CONV:
        return add_convolutional(maker);
    case FAMILY_TABLES:
        return add_tables(maker);
    case FAMILY_LOOP:
        return add_equilibrium(maker);
    case FAMILY_DEEP:
        return add_deep(maker);
    default:
        return add_mixed(maker);
    }
}

bool instance_next(const struct instance *instance, double *input)
{
    for (size_t i = 0; i < instance->graph->nodes[0].size; i++) {
        if (input[i] < instance->upper[i]) {
            input[i]++;
            return true;
        }
        input[i] = instance->lower[i];
    }
    return false;
}

static void enumerate(struct instance *instance)
{
    const struct qv_graph *graph = instance->graph;
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    double scores[8];
    instance->broken = false;
    instance->worst_margin = INFINITY;
    memcpy(values[0], instance->lower, graph->nodes[0].size * sizeof(double));
    do {
        qv_evaluate(graph, values);
        qv_head_apply(&graph->head, values[qv_graph_last(graph)], size, scores);
        struct qv_judgement judgement =
            qv_property_judge(&instance->property, values[0], scores, size);
        if (judgement.margin < instance->worst_margin || (judgement.broken && !instance->broken))
            memcpy(instance->worst_input, values[0], graph->nodes[0].size * sizeof(double));
        instance->worst_margin = qv_min(instance->worst_margin, judgement.margin);
        instance->broken |= judgement.broken;
    } while (instance_next(instance, values[0]));
    qv_arena_release(&arena);
}

/* Comparisons whose constants are moved until the property just holds or just fails. */
static void choose_comparisons(struct maker *maker, size_t classes)
{
    struct qv_arena *arena = &maker->graph->arena;
    struct qv_property *property = &maker->instance->property;
    struct qv_violation *violations = QV_NEW(arena, struct qv_violation, 2);
    struct qv_comparison *comparisons = QV_NEW(arena, struct qv_comparison, 4);
    for (size_t c = 0; c < 4; c++) {
        struct qv_summand *summands = QV_NEW(arena, struct qv_summand, 2);
        uint32_t index = qv_random_below(&maker->random, classes);
        summands[0] = (struct qv_summand){false, index, between(maker, 0, 1) ? 1 : -1};
        summands[1] =
            (struct qv_summand){between(maker, 0, 7) == 0, (uint32_t)((index + 1) % classes),
                                -summands[0].weight * (between(maker, 0, 3) ? 1 : 0.5)};
        comparisons[c] =
            (struct qv_comparison){(size_t)between(maker, 1, 2), summands, 0, between(maker, 0, 1)};
    }
    for (size_t v = 0; v < 2; v++)
        violations[v] = (struct qv_violation){(size_t)between(maker, 1, 2), &comparisons[2 * v]};
    property->violations = violations;
    property->violation_count = (size_t)between(maker, 1, 2);
    enumerate(maker->instance);
    double step = maker->graph->integer ? 0.5 : 0.01;
    double move = between(maker, -1, 2) * step - maker->instance->worst_margin;
    for (size_t c = 0; c < 4; c++)
        comparisons[c].constant = move;
}

/* The class with the best worst case, and the bias that brings that close to the edge. */
static void choose_class(struct maker *maker, size_t classes)
{
    struct instance *instance = maker->instance;
    struct qv_graph *graph = maker->graph;
    instance->property.ties_first = between(maker, 0, 1);
    instance->property.label = qv_random_below(&maker->random, classes);
    qv_id last = qv_graph_last(graph);
    while (graph->nodes[last].kind != QV_AFFINE)
        last--;
    struct qv_node *sum = &graph->nodes[last];
    struct qv_range range = sampled(maker, last, 0, 1);
    double span = range.upper - range.lower + 1;
    double step = sum->integer ? ceil(span / 8) : (float)(span / 8);
    bool stop_short = between(maker, 0, 1);
    for (int round = 0; round < 16; round++) {
        enumerate(instance);
        bool back = !instance->broken && stop_short;
        if (!instance->broken && !back)
            return;
        double move = back ? -step : step;
        size_t label = instance->property.label;
        double *bias = (double *)sum->affine.bias;
        bias[label] = sum->integer ? bias[label] + move : (float)(bias[label] + move);
        ((double *)sum->affine.constant)[label] =
            sum->integer ? sum->affine.constant[label] + move : bias[label];
        sum->range = (struct qv_range){sum->range.lower - 2 * step, sum->range.upper + 2 * step};
        sum->affine.mass += 2 * step;
        if (last < qv_graph_last(graph)) {
            const struct qv_rule *rule = &graph->nodes[last + 1].map.tables->rule;
            graph->nodes[last + 1].range = (struct qv_range){rule->low, rule->high};
        }
        if (back)
            return;
    }
}

static void choose_region(struct maker *maker, enum family family)
{
    struct instance *instance = maker->instance;
    size_t size =
        family == FAMILY_CONV ? 9 : (size_t)between(maker, 4, family == FAMILY_BINARY ? 9 : 6);
    double points = 1;
    for (size_t i = 0; i < size; i++) {
        int width = between(maker, 0, 7) ? between(maker, 1, size > 6 ? 2 : 4) : 0;
        width = points * (width + 1) > 800 ? 0 : width;
        points *= width + 1;
        instance->lower[i] = between(maker, -6, 4);
        instance->upper[i] = instance->lower[i] + width;
    }
    add(maker,
        (struct qv_node){.kind = QV_INPUT, .size = size, .integer = true, .range = {-128, 127}});
    maker->graph->input = (struct qv_port){.type = QV_INT8, .shape = {1, {size}}};
}

struct instance instance_new(enum family family, uint64_t seed)
{
    struct instance instance = {
        .graph = qv_graph_new(family == FAMILY_LOOP ? QV_REAL : QV_TFLITE_MICRO)};
    struct qv_graph *graph = instance.graph;
    struct maker maker = {graph, {seed * FAMILY_COUNT + family}, &instance};
    choose_region(&maker, family);
    qv_id output = add_layers(&maker, family);
    size_t classes = size_of(&maker, output);
    graph->output = (struct qv_port){.type = graph->nodes[output].integer ? QV_INT32 : QV_FLOAT32,
                                     .shape = {1, {classes}}};
    if (family == FAMILY_SOFTMAX) {
        struct qv_rule rule = {0};
        qv_rule_set_factor(&rule, 0x1p26 * 0.004 * between(&maker, 1, 40));
        graph->head = (struct qv_head){.softmax = QV_SOFTMAX_INT8,
                                       .width = classes,
                                       .multiplier = rule.multiplier,
                                       .exponent = rule.exponent};
    }
    struct qv_error error = {0};
    cr_assert(qv_graph_finish(graph, output, &error), "%s", error.message);
    (seed % 4 == 3 ? choose_comparisons : choose_class)(&maker, classes);
    enumerate(&instance);
    return instance;
}

void instance_free(struct instance *instance)
{
    qv_graph_free(instance->graph);
}

struct qv_query *instance_query(const struct instance *instance)
{
    struct qv_query *query = qv_query_new(
        instance->graph, (struct qv_box){instance->lower, instance->upper}, &instance->property);
    cr_assert_not_null(query);
    query->deadline = qv_now() + 60;
    return query;
}

static bool ranges_hold(const struct instance *instance, const struct qv_query *query)
{
    const struct qv_graph *graph = instance->graph;
    double *const *values = query->values;
    bool hold = true;
    memcpy(values[0], instance->lower, graph->nodes[0].size * sizeof(double));
    do {
        qv_evaluate(graph, values);
        for (qv_id n = 0; n < graph->count; n++)
            for (size_t i = 0; i < graph->nodes[n].size; i++)
                hold &= values[n][i] >= query->ranges.lower[n][i] &&
                        values[n][i] <= query->ranges.upper[n][i];
    } while (instance_next(instance, values[0]));
    return hold;
}

void instance_check(const struct instance *instance, const struct qv_query *query, uint64_t seed)
{
    int number = (int)seed;
    enum qv_verdict verdict = qv_query_verdict(query);
    cr_assert_neq(verdict, instance->broken ? QV_VERIFIED : QV_FALSIFIED, "seed %d: wrong verdict",
                  number);
    struct qv_range margin = qv_query_margin(query);
    cr_assert(margin.lower <= instance->worst_margin && instance->worst_margin <= margin.upper,
              "seed %d: margin %g is outside [%g, %g]", number, instance->worst_margin,
              margin.lower, margin.upper);
    cr_assert(ranges_hold(instance, query), "seed %d: a value lies outside its range", number);
}

size_t check_engine(void (*engine)(struct qv_query *), enum family family, size_t count)
{
    size_t decided = 0;
    for (uint64_t seed = 0; seed < count; seed++) {
        struct instance instance = instance_new(family, seed);
        struct qv_query *query = instance_query(&instance);
        query->random.state = seed;
        engine(query);
        instance_check(&instance, query, seed);
        decided += qv_query_verdict(query) != QV_UNKNOWN;
        qv_query_free(query);
        instance_free(&instance);
    }
    return decided;
}
