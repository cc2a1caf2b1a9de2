/* docs/bits.md, stated again for networks whose sums are each followed by a ramp: in doubles, on
 * the old graph, one weight and one activation at a time. */
#include "ir/evaluate.h"
#include "ir/requantise.h"
#include "support/graphs.h"

#include <criterion/criterion.h>
#include <string.h>

enum { MOST_NODES = 12, MOST_CHANNELS = 32, MOST_ROW = 784 };

struct reference {
    const struct qv_graph *graph;
    int bits;
    struct qv_term term[MOST_NODES];        /* with the weights that the rule gives, in old units */
    double unit[MOST_NODES][MOST_CHANNELS]; /* of the accumulator */
    double step[MOST_NODES], origin[MOST_NODES], lowest[MOST_NODES];
    bool near_tie; /* so that the rule leaves the result to the arithmetic */
};

static double rounded(struct reference *reference, double value)
{
    reference->near_tie |= fabs(fabs(value - round(value)) - 0.5) < 1e-4;
    return round(value);
}

static double best_unit(const double *weight, size_t count, int bits)
{
    double largest = 0;
    double total = 0;
    double present = 0;
    for (size_t k = 0; k < count; k++) {
        largest = fmax(largest, fabs(weight[k]));
        total += fabs(weight[k]);
        present += weight[k] != 0;
    }
    double most = (1 << (bits - 1)) - 1;
    double best = total / present;
    double least = INFINITY;
    for (int part = 32; part > 0 && bits > 1; part--) {
        double unit = largest * part / 32 / most;
        double error = 0;
        for (size_t k = 0; k < count; k++)
            error += pow(weight[k] - unit * qv_clamp(rint(weight[k] / unit), -most, most), 2);
        best = error < least ? unit : best;
        least = fmin(error, least);
    }
    return best;
}

static double round_row(double *weight, size_t count, int bits)
{
    double unit = best_unit(weight, count, bits);
    double most = (1 << (bits - 1)) - 1;
    double whole[MOST_ROW];
    double lost = 0;
    for (size_t k = 0; k < count; k++) {
        weight[k] /= unit;
        whole[k] =
            bits == 1 ? (weight[k] > 0) - (weight[k] < 0) : qv_clamp(rint(weight[k]), -most, most);
        lost += qv_clamp(weight[k] - whole[k], -0.5, 0.5);
    }
    while (bits > 1 && fabs(lost) > 0.5) {
        double way = copysign(1, lost);
        double furthest = 0;
        size_t chosen = count;
        for (size_t k = 0; k < count; k++)
            if (way * (weight[k] - whole[k]) > furthest && fabs(whole[k] + way) <= most) {
                furthest = way * (weight[k] - whole[k]);
                chosen = k;
            }
        if (chosen == count)
            break;
        whole[chosen] += way;
        lost -= way;
    }
    for (size_t k = 0; k < count; k++)
        weight[k] = whole[k] * unit;
    return unit;
}

static void plan_layer(struct reference *reference, qv_id id, struct qv_arena *arena)
{
    const struct qv_node *node = &reference->graph->nodes[id];
    const struct qv_term *old = node->affine.terms;
    size_t count = qv_term_longest_row(old, node->size);
    double step = reference->step[old->source];
    double *weight = QV_NEW(arena, double, count * old->filters);
    for (size_t c = 0; c < old->filters; c++) {
        double row[MOST_ROW];
        for (size_t k = 0; k < count; k++)
            row[k] = old->weight[k * old->filters + c] * step;
        reference->unit[id][c] = round_row(row, count, reference->bits);
        for (size_t k = 0; k < count; k++)
            weight[k * old->filters + c] = row[k] / step;
    }
    reference->term[id] = *old;
    reference->term[id].weight = weight;
}

static void plan_grid(struct reference *reference, qv_id id)
{
    const struct qv_node *node = &reference->graph->nodes[id];
    const struct qv_node *reader = node + (node[1].kind == QV_MAX ? 2 : 1);
    struct qv_range range = node->calibrated ? node->seen : node->range;
    double steps = (1 << reference->bits) - 1;
    double span = range.upper - range.lower;
    double step = span * fmin((reference->bits + 1) / 8.0, 1) / steps;
    reference->origin[id] = reader->affine.terms->zero;
    reference->step[id] = node->integer ? ceil(step - 1.0 / 64) : (float)step;
    reference->lowest[id] = -rint(steps * (reference->origin[id] - range.lower) / span);
}

static void compute_sum(struct reference *reference, qv_id id, double **values)
{
    const struct qv_node *node = &reference->graph->nodes[id];
    const struct qv_term *term = &reference->term[id];
    bool integer = reference->graph->nodes[0].integer || term->source > 0;
    for (size_t i = 0; i < node->size; i++) {
        uint32_t column[MOST_ROW];
        double weight[MOST_ROW];
        double unit = reference->unit[id][i % term->filters];
        double bias = node->affine.bias[i % node->affine.period];
        values[id][i] = integer ? unit * rint(bias / unit) : bias;
        for (size_t k = qv_term_row(term, i, column, weight); k-- > 0;)
            values[id][i] += weight[k] * (values[term->source][column[k]] - term->zero);
    }
}

static void compute_map(struct reference *reference, qv_id id, double **values)
{
    const struct qv_node *node = &reference->graph->nodes[id];
    for (size_t i = 0; i < node->size; i++) {
        const struct qv_table *table = qv_node_table(node, i);
        const struct qv_rule *rule = &table->rule;
        double x = values[node->map.source][i];
        double y = table->slope
                       ? qv_table_apply(table, x, false)
                       : qv_clamp(rule->zero + x * qv_rule_slope(rule), rule->low, rule->high);
        double level = rounded(reference, (y - reference->origin[id]) / reference->step[id]);
        double lowest = reference->lowest[id];
        if (id != qv_graph_last(reference->graph))
            level = qv_clamp(level, lowest, lowest + (1 << reference->bits) - 1);
        values[id][i] = reference->origin[id] + reference->step[id] * level;
    }
}

static void compute(struct reference *reference, double **values)
{
    reference->near_tie = false;
    for (qv_id id = 1; id < reference->graph->count; id++) {
        const struct qv_node *node = &reference->graph->nodes[id];
        if (node->kind == QV_AFFINE)
            compute_sum(reference, id, values);
        else if (node->kind == QV_MAP)
            compute_map(reference, id, values);
        else
            qv_evaluate_pool(&node->pool, values[node->pool.source], values[id]);
    }
}

static void plan(struct reference *reference, struct qv_arena *arena)
{
    const struct qv_graph *graph = reference->graph;
    for (qv_id id = 0; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        reference->step[id] = node->kind == QV_MAX ? reference->step[id - 1] : 1;
        if (node->kind == QV_AFFINE)
            plan_layer(reference, id, arena);
        else if (node->kind == QV_MAP && id != qv_graph_last(graph))
            plan_grid(reference, id);
    }
}

/* Single rounding is the one that rounds to nearest. */
static void check_rule(struct qv_model model, int bits)
{
    struct qv_graph *graph = model.graph;
    struct qv_graph *narrow;
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct reference reference = {.graph = graph, .bits = bits};
    graph->runtime = QV_CMSIS_NN_SINGLE;
    cr_assert(qv_requantise(graph, &(struct qv_bits){1, {(uint8_t)bits}}, &narrow, &error));
    plan(&reference, &arena);
    double **expected = qv_values_new(graph, &arena);
    double **values = qv_values_new(narrow, &arena);
    size_t size = graph->nodes[0].size;
    size_t compared = 0;
    for (size_t sample = 0; sample < model.samples.shape.axis[0]; sample++) {
        const char *packed = model.samples.data;
        qv_type_load(model.samples.type, packed + sample * size * qv_type_size(model.samples.type),
                     size, values[0]);
        memcpy(expected[0], values[0], size * sizeof(double));
        compute(&reference, expected);
        qv_evaluate(narrow, values);
        compared += !reference.near_tie;
        for (size_t i = 0; !reference.near_tie && i < graph->nodes[graph->count - 1].size; i++)
            cr_assert_float_eq(values[narrow->count - 1][i], expected[graph->count - 1][i], 1e-4,
                               "%d bits, sample %zu, score %zu", bits, sample, i);
    }
    cr_assert_gt(2 * compared, model.samples.shape.axis[0]);
    qv_graph_free(narrow);
    qv_arena_release(&arena);
    qv_model_release(&model);
}

Test(requantise, follows_the_rule_on_int8_layers)
{
    for (int bits = 1; bits < 8; bits++)
        check_rule(model_from_file(SOURCE_DIR "/models/model.qnn"), bits);
}

Test(requantise, follows_the_rule_on_float_layers)
{
    for (int bits = 1; bits <= 8; bits++)
        check_rule(model_from_file(SOURCE_DIR "/models/ablation/relu.qnn"), bits);
}

Test(requantise, follows_the_rule_on_padded_convolutions_and_pools)
{
    static const char text[] =
        "qnn 1 input x int8 shape 2 2 1\n"
        "sum a integer 8 conv x image 2 2 1 kernel 2 2 pad 1 1 result 2 2 zero -3\n"
        "101 -37 5 61\n -127 14 88 3\n bias 50 -20\n"
        "map b a rescale-double factor 0.0131 zero -20 clamp -128 127\n"
        "rescale-double factor 0.0171 zero -20 clamp -128 127\n"
        "max c b image 2 2 2 kernel 1 2 result 2 2\n"
        "sum d integer 8 conv c image 2 2 2 kernel 2 2 pad 0 1 result 2 2 groups 2 zero -20\n"
        "77 -31 -118 23\n -9 121 47 -83\n bias 700 -900\n"
        "map e d rescale-double factor 0.0083 zero 5 clamp -128 127\n"
        "output e int8 samples\n"
        "10 -20 30 90\n -128 127 0 5\n 60 60 -7 -70\n 1 2 3 4\n end";
    for (int bits = 1; bits <= 5; bits++)
        check_rule(model_from_text(text), bits);
}
