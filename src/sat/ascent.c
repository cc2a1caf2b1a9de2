#include "sat/ascent.h"

#include "ir/evaluate.h"
#include "sat/soft.h"

#include <string.h>

struct layer {
    double fan_in; /* about how many values that can move feed one element's last real sum */
    bool deep;     /* a staircase of a sum lies below it */
};

struct ascent {
    struct qv_query *query;
    const struct qv_graph *graph;
    struct layer *layers;
    double **gradient, **momentum;
    double *point;
    double *nearest; /* per goal: the least value of its rows so far */
    uint32_t *members;
};

static double moving_share(const struct qv_query *query, qv_id id)
{
    return (double)qv_ranges_varying(&query->ranges, query->graph, id) /
           (double)query->graph->nodes[id].size;
}

static void survey(struct ascent *ascent)
{
    ascent->layers[0].fan_in = 1;
    for (qv_id id = 1; id < ascent->graph->count; id++) {
        const struct qv_node *node = &ascent->graph->nodes[id];
        struct layer *layer = &ascent->layers[id];
        layer->fan_in = 1;
        for (size_t k = 0; k < qv_node_source_count(node); k++) {
            qv_id source = qv_node_source(node, k);
            double fan_in = ascent->layers[source].fan_in;
            layer->deep |= ascent->layers[source].deep || (node->kind == QV_MAP && fan_in > 1);
            if (node->kind == QV_AFFINE && node->affine.longest_row > 1)
                fan_in =
                    moving_share(ascent->query, source) *
                    (double)qv_term_longest_row(qv_affine_lean_term(&node->affine, k), node->size);
            layer->fan_in = qv_max(layer->fan_in, fan_in);
        }
    }
}

/* The steps on either side of x, each as a soft threshold. */
static double table_slope(const struct qv_table *table, double x, double width, double wanted)
{
    size_t piece = qv_table_find(table, x);
    double slope = table->slope ? table->slope[piece] : 0;
    for (size_t k = piece ? piece : 1; k <= piece + 1 && k < table->pieces; k++) {
        double start = qv_table_start(table, k);
        double rise = qv_table_line(table, k, start) - qv_table_line(table, k - 1, start);
        double distance = x - start + (table->integer_source ? 0.5 : 0);
        if (isfinite(start))
            slope += rise * qv_soft_slope((float)distance, (float)width, (float)(wanted * rise));
    }
    return slope;
}

static void pull_map(struct ascent *ascent, qv_id id, struct qv_softness softness)
{
    const struct qv_node *node = &ascent->graph->nodes[id];
    const struct qv_ranges *ranges = &ascent->query->ranges;
    qv_id source = node->map.source;
    struct layer layer = ascent->layers[source];
    double scale = (layer.deep ? softness.deep_width : softness.first_width) / sqrt(layer.fan_in);
    for (size_t i = 0, k = 0; i < node->size; i++, k = k + 1 < node->map.period ? k + 1 : 0) {
        if (ranges->lower[id][i] == ranges->upper[id][i])
            continue;
        double wanted = ascent->momentum[id][i] =
            QV_SOFT_MEMORY * ascent->momentum[id][i] + ascent->gradient[id][i];
        double width = scale * (ranges->upper[source][i] - ranges->lower[source][i]);
        if (wanted != 0)
            ascent->gradient[source][i] +=
                wanted *
                table_slope(&node->map.tables[k], ascent->query->values[source][i], width, wanted);
    }
}

static void pull_max(struct ascent *ascent, qv_id id)
{
    const struct qv_node *node = &ascent->graph->nodes[id];
    const double *source = ascent->query->values[node->pool.source];
    for (size_t i = 0; i < node->size; i++) {
        if (ascent->gradient[id][i] == 0)
            continue;
        qv_pool_members(&node->pool, i, ascent->members);
        const uint32_t *winner = ascent->members;
        while (source[*winner] != ascent->query->values[id][i])
            winner++;
        ascent->gradient[node->pool.source][*winner] += ascent->gradient[id][i];
    }
}

static void differentiate(struct ascent *ascent, const struct qv_row *row,
                          struct qv_softness softness)
{
    const struct qv_graph *graph = ascent->graph;
    for (size_t n = 0; n < graph->count; n++)
        memset(ascent->gradient[n], 0, graph->nodes[n].size * sizeof(double));
    for (size_t k = 0; k < row->count; k++)
        ascent->gradient[row->entries[k].node][row->entries[k].index] -= row->entries[k].weight;
    for (qv_id id = qv_graph_last(graph); id > 0; id--) {
        const struct qv_node *node = &graph->nodes[id];
        if (node->kind == QV_MAP)
            pull_map(ascent, id, softness);
        if (node->kind == QV_MAX)
            pull_max(ascent, id);
        for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++) {
            const struct qv_term *term = qv_affine_lean_term(&node->affine, k);
            qv_term_pull(term, ascent->gradient[id], ascent->gradient[term->source], node->size);
        }
    }
}

static void move(struct ascent *ascent, struct qv_softness softness)
{
    struct qv_query *query = ascent->query;
    const double *gradient = ascent->gradient[0];
    size_t size = ascent->graph->nodes[0].size;
    double squares = DBL_MIN;
    for (size_t i = 0; i < size; i++)
        squares += gradient[i] * gradient[i];
    double scale = (1 - QV_SOFT_MEMORY) / sqrt(squares / (double)size);
    for (size_t i = 0; i < size; i++) {
        struct qv_range range = qv_ranges_at(&query->ranges, 0, i);
        double pull = ascent->momentum[0][i] =
            QV_SOFT_MEMORY * ascent->momentum[0][i] + scale * gradient[i];
        double share =
            softness.stride * pull + softness.noise * (2 * qv_random_unit(&query->random) - 1);
        ascent->point[i] = qv_clamp(ascent->point[i] + share * (range.upper - range.lower),
                                    range.lower, range.upper);
    }
}

/* Notes how near each open goal is at the input that was offered last. Gives the nearest. */
static const struct qv_goal *observe(struct ascent *ascent)
{
    const struct qv_query *query = ascent->query;
    const struct qv_goal *nearest = NULL;
    double least = INFINITY;
    for (size_t g = 0; g < query->goal_count; g++) {
        const struct qv_goal *goal = &query->goals[g];
        if (goal->closed || !goal->row_count)
            continue;
        double value = qv_row_value(qv_goal_worst_row(goal, query->values), query->values);
        ascent->nearest[g] = qv_min(ascent->nearest[g], value);
        if (value < least) {
            least = value;
            nearest = goal;
        }
    }
    return nearest;
}

/* Without a target it follows whichever goal is nearest. False if there is no more to do. */
static bool ascend(struct ascent *ascent, const struct qv_goal *target, size_t steps)
{
    struct qv_query *query = ascent->query;
    for (size_t n = 0; n < ascent->graph->count; n++)
        memset(ascent->momentum[n], 0, ascent->graph->nodes[n].size * sizeof(double));
    for (size_t i = 0; i < ascent->graph->nodes[0].size; i++)
        ascent->point[i] = query->ranges.lower[0][i] / 2 + query->ranges.upper[0][i] / 2;
    for (size_t step = 0; !qv_query_offer(query, ascent->point); step++) {
        const struct qv_goal *nearest = observe(ascent);
        if (!nearest || qv_query_expired(query))
            return false;
        if (step == steps)
            return true;
        struct qv_softness softness = qv_softness_at((float)step / (float)steps);
        differentiate(ascent, qv_goal_worst_row(target ? target : nearest, query->values),
                      softness);
        move(ascent, softness);
    }
    return false;
}

/* The goal that came nearest, apart from `skipped` that came nearer. NULL if there is none. */
static const struct qv_goal *runner_up(const struct ascent *ascent, size_t skipped)
{
    const struct qv_query *query = ascent->query;
    const double *nearest = ascent->nearest;
    size_t chosen = SIZE_MAX;
    for (size_t rank = 0; rank <= skipped; rank++) {
        size_t next = SIZE_MAX;
        for (size_t g = 0; g < query->goal_count; g++) {
            bool later = !rank || nearest[g] > nearest[chosen] ||
                         (nearest[g] == nearest[chosen] && g > chosen);
            if (later && isfinite(nearest[g]) && (next == SIZE_MAX || nearest[g] < nearest[next]))
                next = g;
        }
        if (next == SIZE_MAX)
            return NULL;
        chosen = next;
    }
    return &query->goals[chosen];
}

/* Each round has one ascent after the nearest goal, and shorter ones after those behind it. */
static void ascend_in_rounds(struct ascent *ascent, size_t most_steps)
{
    for (size_t g = 0; g < ascent->query->goal_count; g++)
        ascent->nearest[g] = INFINITY;
    for (size_t round = 0, steps = 24; steps <= most_steps; round++, steps *= 2) {
        if (!ascend(ascent, NULL, steps))
            return;
        for (size_t rank = 1; rank <= 2 * round; rank++) {
            const struct qv_goal *target = runner_up(ascent, rank);
            if (target && !ascend(ascent, target, steps / 4))
                return;
        }
    }
}

void qv_ascent_run(struct qv_query *query, size_t most_steps)
{
    const struct qv_graph *graph = query->graph;
    struct qv_arena arena = {0};
    struct ascent ascent = {.query = query,
                            .graph = graph,
                            .layers = QV_NEW(&arena, struct layer, graph->count),
                            .gradient = qv_values_new(graph, &arena),
                            .momentum = qv_values_new(graph, &arena),
                            .point = QV_NEW(&arena, double, graph->nodes[0].size),
                            .nearest = QV_NEW(&arena, double, query->goal_count),
                            .members = QV_NEW(&arena, uint32_t, qv_graph_most_members(graph))};
    if (!qv_arena_failed(&arena)) {
        survey(&ascent);
        ascend_in_rounds(&ascent, most_steps);
    }
    qv_arena_release(&arena);
}
