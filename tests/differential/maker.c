#include "differential/maker.h"

#include "ir/evaluate.h"

enum { MOST_REGION_POINTS = 600 };

qv_id maker_add(struct maker *maker, struct qv_node node)
{
    struct qv_graph *graph = maker->graph;
    struct qv_error error;
    error.fault = QV_FAULT_NONE;
    qv_id id = graph->count < MOST_MADE_NODES ? qv_graph_add(graph, &node, &error) : QV_NO_NODE;
    if (id == QV_NO_NODE) {
        maker->failed = true;
        return 0;
    }
    for (size_t p = 0; p < PROBES; p++) {
        double *values = maker->probes[p][id] = MAKER_NEW(maker, double, node.size);
        for (size_t i = 0; id == 0 && i < node.size; i++)
            values[i] =
                truth_pick(graph, (struct qv_box){maker->lower, maker->upper}, i, &maker->random);
        qv_evaluate_node(graph, id, maker->probes[p]);
    }
    return id;
}

struct qv_range maker_seen(const struct maker *maker, qv_id id, size_t first, size_t stride)
{
    struct qv_range range = QV_NOTHING;
    size_t size = maker_node(maker, id)->size;
    for (size_t p = 0; p < PROBES; p++)
        for (size_t i = first % size; i < size; i += stride)
            range = qv_range_cover(range, maker->probes[p][id][i]);
    return range;
}

static struct maker_style choose_style(struct maker *maker)
{
    struct maker_style style = {0};
    style.binary = maker_one_in(maker, 7);
    style.low_bit = style.binary || maker_one_in(maker, 5);
    style.loop = !style.low_bit && maker_one_in(maker, 12);
    style.real_input = maker_one_in(maker, style.low_bit ? 12 : 4);
    style.floats = style.real_input || style.loop || maker_one_in(maker, style.low_bit ? 12 : 4);
    style.dyadic = maker_one_in(maker, 3);
    style.extreme = maker_one_in(maker, 12);
    style.big = !style.low_bit && maker_one_in(maker, 6);
    style.wide = maker_one_in(maker, 16);
    return style;
}

/* The sample is on a grid, so that the ends of its box are float32 values. */
static struct qv_range choose_real_region(struct maker *maker, size_t size, bool around)
{
    bool few = size <= 4 && maker_one_in(maker, 2);
    double step = few ? 0x1p-23 : ldexp(1, -maker_between(maker, 2, 10));
    maker->radius = around ? step : NAN;
    for (size_t i = 0; i < size; i++) {
        double sample = few ? 1 + step * maker_between(maker, 8, 1 << 22)
                            : 0x1p-10 * maker_between(maker, -1024, 1024);
        maker->sample[i] = sample;
        maker->lower[i] = sample - step * (around ? 1 : maker_between(maker, 0, 2));
        maker->upper[i] = sample + step * (around ? 1 : maker_between(maker, 0, 2));
        if (!around && !few)
            maker->upper[i] = (float)maker_real(maker, sample, maker->upper[i]);
    }
    return maker_one_in(maker, 2) ? (struct qv_range){-FLT_MAX, FLT_MAX} : (struct qv_range){-4, 4};
}

static struct qv_range choose_whole_region(struct maker *maker, size_t size, bool around)
{
    struct qv_range valid = {-128, 127};
    if ((around && size > 5 && !maker->style.wide) || maker_one_in(maker, 8))
        valid = (struct qv_range){0, 1};
    else if (maker->style.big && maker_one_in(maker, 3))
        valid = (struct qv_range){-0x1p25, 0x1p25};
    int most = size <= 2 ? 11 : size == 3 ? 3 : size == 4 || maker->style.wide ? 2 : 1;
    maker->radius = around ? (double)maker_between(maker, 1, most) : NAN;
    double points = 1;
    for (size_t i = 0; i < size; i++) {
        double sample = maker->sample[i] = maker_between(maker, (int)valid.lower, (int)valid.upper);
        double below = around ? maker->radius : maker_between(maker, 0, most);
        double above = around ? maker->radius : maker_between(maker, 0, most + 1);
        if (!around && !maker->style.wide && points * (below + above + 1) > MOST_REGION_POINTS)
            below = above = 0;
        maker->lower[i] = qv_max(sample - below, valid.lower);
        maker->upper[i] = qv_min(sample + above, valid.upper);
        points *= maker->upper[i] - maker->lower[i] + 1;
    }
    return valid;
}

static void add_input(struct maker *maker)
{
    bool real = maker->style.real_input;
    bool around = !maker_one_in(maker, 3);
    size_t size = (size_t)(maker->style.wide ? maker_between(maker, 20, MOST_MADE_INPUTS)
                           : real            ? maker_between(maker, 1, 5)
                           : around          ? maker_between(maker, 1, 9)
                                             : maker_between(maker, 1, 12));
    struct qv_range valid =
        real ? choose_real_region(maker, size, around) : choose_whole_region(maker, size, around);
    enum qv_type type = real ? QV_FLOAT32 : valid.upper > 127 ? QV_INT32 : QV_INT8;
    maker->graph->input = (struct qv_port){.type = type, .shape = {1, {size}}};
    maker_add(maker,
              (struct qv_node){.kind = QV_INPUT, .size = size, .integer = !real, .range = valid});
}

static qv_id add_hidden_layer(struct maker *maker, qv_id node)
{
    int most = maker->style.wide ? 22 : maker->style.binary ? 12 : 8;
    node = maker_sum(maker, node, (size_t)maker_between(maker, 2, most));
    if (maker_one_in(maker, 10))
        node = maker_pool(maker, node);
    if (!maker_one_in(maker, 10))
        node = maker_map(maker, node);
    if (maker_one_in(maker, 10))
        node = maker_map(maker, node);
    return maker_one_in(maker, 7) ? maker_pool(maker, node) : node;
}

static qv_id add_layers(struct maker *maker)
{
    qv_id node = 0;
    if (maker_one_in(maker, 12))
        node = maker_pool(maker, node);
    if (maker_one_in(maker, maker->style.real_input ? 2 : 10))
        node = maker_map(maker, node);
    if (maker->style.loop)
        node = maker_loop(maker, node);
    int layers = (int)MAKER_CHOOSE(maker, 0, 1, 1, 2, 2, 2, 3, 3);
    for (layers = maker->style.loop ? layers / 3 : layers; layers > 0; layers--)
        node = add_hidden_layer(maker, node);
    if (node != 0 && maker_node(maker, node)->size <= 12 && maker_one_in(maker, 12))
        return node;
    node =
        maker_dense(maker, node, (size_t)maker_between(maker, maker_one_in(maker, 8) ? 1 : 2, 4));
    if (maker_one_in(maker, maker->style.binary ? 6 : 2))
        node = maker_map(maker, node);
    return maker_one_in(maker, 12) ? maker_map(maker, node) : node;
}

static bool is_constant(const struct maker *maker, qv_id id)
{
    size_t size = maker_node(maker, id)->size;
    for (size_t i = 0; i < size; i++) {
        struct qv_range seen = maker_seen(maker, id, i, size);
        if (seen.lower < seen.upper)
            return false;
    }
    return true;
}

bool maker_network(struct maker *maker)
{
    maker->style = choose_style(maker);
    bool ideal = maker->style.loop || (maker->style.floats && maker_one_in(maker, 4));
    struct qv_graph *graph = maker->graph = qv_graph_new(ideal ? QV_REAL : QV_TFLITE_MICRO);
    add_input(maker);
    qv_id output = add_layers(maker);
    if (maker->failed || (is_constant(maker, output) && !maker_one_in(maker, 10)))
        return false;
    graph->output =
        (struct qv_port){.type = QV_FLOAT64, .shape = {1, {maker_node(maker, output)->size}}};
    if (maker_one_in(maker, 5))
        maker_head(maker, output);
    struct qv_error error = {0};
    return qv_graph_finish(graph, output, &error);
}
