#include "attack/gradient.h"

#include "ir/evaluate.h"
#include "ir/loop.h"

#include <string.h>

struct descent {
    struct qv_query *query;
    const struct qv_graph *graph;
    double **gradient;
    double *point, *momentum, *start;
    uint32_t *members;
};

static struct qv_range ramp_of(const struct qv_table *table)
{
    return (struct qv_range){qv_table_start(table, 1), qv_table_start(table, table->pieces - 1)};
}

/* A staircase counts as its ramp. Beyond the ramp the slope fades with the distance, measured
 * against how far the accumulator can move at all, so that a neuron which could wake up is seen. */
static double smooth_slope(const struct qv_table *table, double x, struct qv_range reach)
{
    if (table->pieces == 1 && !table->slope)
        return 0;
    double width = reach.upper - reach.lower;
    size_t k = qv_table_find(table, x);
    if (table->slope && (table->slope[k] != 0 || table->pieces == 1))
        return table->slope[k];
    if (k > 0 && k + 1 < table->pieces) {
        if (!table->level)
            return qv_rule_slope(&table->rule);
        return (table->level[k + 1] - table->level[k - 1]) / 2 /
               (table->threshold[k] - table->threshold[k - 1]);
    }
    struct qv_range ramp = ramp_of(table);
    size_t next = k ? k - 1 : 1;
    double distance = (k ? x - ramp.upper : ramp.lower - x) / width;
    double slope;
    if (table->slope) {
        slope = table->slope[next] / 8;
    } else {
        double rise = qv_table_level(table, k ? k : 1) - qv_table_level(table, k ? k - 1 : 0);
        struct qv_range step = qv_table_piece(table, next);
        slope = rise /
                qv_clamp(step.upper - step.lower + table->integer_source, width / 1024, width / 4);
        slope *= table->pieces > 4 ? 0.25 : 1;
    }
    return slope / (1 + 256 * distance * distance);
}

static void pull_map(struct descent *descent, qv_id id)
{
    const struct qv_node *node = &descent->graph->nodes[id];
    const struct qv_ranges *ranges = &descent->query->ranges;
    qv_id source = node->map.source;
    for (size_t i = 0, k = 0; i < node->size; i++, k = k + 1 < node->map.period ? k + 1 : 0) {
        double g = descent->gradient[id][i];
        struct qv_range reach = qv_ranges_at(ranges, source, i);
        if (g != 0 && ranges->lower[id][i] < ranges->upper[id][i] && reach.lower < reach.upper)
            descent->gradient[source][i] +=
                g * smooth_slope(&node->map.tables[k], descent->query->values[source][i], reach);
    }
}

static void pull_max(struct descent *descent, qv_id id)
{
    const struct qv_node *node = &descent->graph->nodes[id];
    const double *source = descent->query->values[node->pool.source];
    for (size_t i = 0; i < node->size; i++) {
        if (descent->gradient[id][i] == 0)
            continue;
        size_t count = qv_pool_members(&node->pool, i, descent->members);
        size_t tied = 0;
        for (size_t k = 0; k < count; k++)
            if (source[descent->members[k]] == descent->query->values[id][i])
                descent->members[tied++] = descent->members[k];
        for (size_t k = 0; k < tied; k++)
            descent->gradient[node->pool.source][descent->members[k]] +=
                descent->gradient[id][i] / (double)tied;
    }
}

/* Scores are followed through their clamps: the gradient starts at the last accumulators. */
static void seed_entry(struct descent *descent, struct qv_entry entry)
{
    const struct qv_node *node = &descent->graph->nodes[entry.node];
    if (node->kind == QV_MAP) {
        const struct qv_table *table = qv_node_table(node, entry.index);
        if (!table->level)
            entry = (struct qv_entry){node->map.source, entry.index,
                                      entry.weight * qv_rule_slope(&table->rule)};
        else if (table->slope && table->direction)
            entry =
                (struct qv_entry){node->map.source, entry.index, entry.weight * table->direction};
    }
    descent->gradient[entry.node][entry.index] += entry.weight;
}

/* The gradient of the goal's largest row at the input that was offered last. */
static void differentiate(struct descent *descent, const struct qv_goal *goal)
{
    const struct qv_graph *graph = descent->graph;
    for (size_t n = 0; n < graph->count; n++)
        memset(descent->gradient[n], 0, graph->nodes[n].size * sizeof(double));
    const struct qv_row *row = qv_goal_worst_row(goal, descent->query->values);
    for (size_t k = 0; row && k < row->count; k++)
        seed_entry(descent, row->entries[k]);
    for (qv_id id = qv_graph_last(graph); id > 0; id--) {
        const struct qv_node *node = &graph->nodes[id];
        if (node->kind == QV_MAP)
            pull_map(descent, id);
        if (node->kind == QV_MAX)
            pull_max(descent, id);
        if (node->kind == QV_LOOP)
            qv_loop_pull(node, descent->query->values[id], descent->gradient[id],
                         descent->gradient[node->loop.source]);
        for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++) {
            const struct qv_term *term = &node->affine.terms[k];
            qv_term_pull(term, descent->gradient[id], descent->gradient[term->source], node->size);
        }
    }
}

void qv_gradient_at(struct qv_query *query, const struct qv_goal *goal, double **gradient,
                    uint32_t *members)
{
    struct descent descent = {.query = query, .graph = query->graph, .gradient = gradient};
    descent.members = members;
    differentiate(&descent, goal);
}

static void take_step(struct descent *descent, double stride, double memory)
{
    const struct qv_ranges *ranges = &descent->query->ranges;
    const double *gradient = descent->gradient[0];
    size_t size = descent->graph->nodes[0].size;
    double norm = DBL_MIN;
    for (size_t i = 0; i < size; i++)
        norm += fabs(gradient[i]);
    for (size_t i = 0; i < size; i++) {
        double momentum = descent->momentum[i] = memory * descent->momentum[i] + gradient[i] / norm;
        double move = stride * (ranges->upper[0][i] - ranges->lower[0][i]);
        move = momentum > 0 ? -move : momentum < 0 ? move : 0;
        descent->point[i] =
            qv_clamp(descent->point[i] + move, ranges->lower[0][i], ranges->upper[0][i]);
    }
}

static void descend(struct descent *descent, const struct qv_goal *goal, int steps, bool at_random)
{
    struct qv_query *query = descent->query;
    for (size_t i = 0; i < descent->graph->nodes[0].size; i++) {
        struct qv_range range = qv_ranges_at(&query->ranges, 0, i);
        double share = qv_random_unit(&query->random);
        descent->point[i] =
            at_random ? range.lower * (1 - share) + range.upper * share : descent->start[i];
        descent->momentum[i] = 0;
    }
    for (int step = 0; !qv_query_offer(query, descent->point); step++) {
        if (step == steps || qv_query_expired(query))
            return;
        differentiate(descent, goal);
        double left = 1 - (double)step / steps;
        double first = steps <= 8 ? 1 : steps <= 32 ? 0.5 : 0.25;
        take_step(descent, first * left * left + 0.02, steps <= 8 ? 0.5 : 0.8);
    }
}

/* Orders the open goals by their value at the last input and by their bound, nearest first. */
static size_t nearest_goals(struct descent *descent, struct qv_goal **order, double *distance)
{
    struct qv_query *query = descent->query;
    size_t count = 0;
    for (size_t g = 0; g < query->goal_count; g++) {
        struct qv_goal *goal = &query->goals[g];
        if (goal->closed)
            continue;
        double value = qv_goal_value(goal, query->values);
        value += isfinite(goal->bound) ? goal->bound / 4 : 0;
        size_t at = count++;
        for (; at > 0 && distance[at - 1] > value; at--) {
            order[at] = order[at - 1];
            distance[at] = distance[at - 1];
        }
        order[at] = goal;
        distance[at] = value;
    }
    return count;
}

void qv_gradient_attack(struct qv_query *query, struct qv_gradient_effort effort)
{
    const struct qv_graph *graph = query->graph;
    size_t size = graph->nodes[0].size;
    struct qv_arena arena = {0};
    struct descent descent = {.query = query,
                              .graph = graph,
                              .gradient = qv_values_new(graph, &arena),
                              .point = QV_NEW(&arena, double, size),
                              .momentum = QV_NEW(&arena, double, size),
                              .start = QV_NEW(&arena, double, size),
                              .members = QV_NEW(&arena, uint32_t, qv_graph_most_members(graph))};
    struct qv_goal **order = QV_NEW(&arena, struct qv_goal *, query->goal_count);
    double *distance = QV_NEW(&arena, double, query->goal_count);
    if (!qv_arena_failed(&arena)) {
        for (size_t i = 0; i < size; i++)
            descent.start[i] = query->ranges.lower[0][i] / 2 + query->ranges.upper[0][i] / 2;
        qv_query_offer(query, descent.start);
        size_t count = nearest_goals(&descent, order, distance);
        for (int round = 0; round <= effort.restarts; round++)
            for (size_t g = 0; g < count && g < (size_t)effort.goals; g++)
                if (!query->falsified && !qv_query_expired(query))
                    descend(&descent, order[g], effort.steps, round > 0);
    }
    qv_arena_release(&arena);
}
