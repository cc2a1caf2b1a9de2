#include "optimize/simplex.h"

#include "ir/evaluate.h"

#include <string.h>

/* An element that is an exact function of one free member of a group has two values: `cold` with
 * every input at its lower end, and `hot` with every input at its upper end. */
struct tracing {
    struct qv_query *query;
    const struct qv_space *space;
    size_t **origin; /* per element, that member or QV_NO_GROUP; NULL for a node without any */
    double **cold, **hot;

    uint32_t *column;
    double *weight;
    double *gain;    /* per member: what its being 1 adds to the sum at hand */
    size_t *touched; /* the groups that have a gain */
    bool *listed;    /* per group */
};

static struct qv_range take_gains(const struct tracing *tracing, size_t g)
{
    const struct qv_one_hot *group = &tracing->space->groups[g];
    struct qv_range gains = QV_NOTHING;
    for (const size_t *i = group->members; i < group->members + group->count; i++) {
        if (tracing->query->ranges.upper[0][*i] == 1)
            gains = qv_range_cover(gains, tracing->gain[*i]);
        tracing->gain[*i] = 0;
    }
    tracing->listed[g] = false;
    return gains;
}

/* Narrows one sum. Returns its origin, if it reads one element alone. */
static size_t narrow_sum(const struct tracing *tracing, qv_id id, size_t index)
{
    struct qv_ranges *ranges = &tracing->query->ranges;
    const struct qv_node *node = &tracing->query->graph->nodes[id];
    struct qv_range sum = {node->affine.constant[index], node->affine.constant[index]};
    double mass = fabs(sum.lower);
    size_t groups = 0;
    size_t read = 0;
    size_t member = QV_NO_GROUP;
    for (size_t t = 0; t < node->affine.term_count; t++) {
        qv_id source = node->affine.terms[t].source;
        size_t count = qv_term_row(&node->affine.terms[t], index, tracing->column, tracing->weight);
        for (size_t k = 0; k < count; k++, read++) {
            size_t j = tracing->column[k];
            double weight = tracing->weight[k];
            struct qv_range value = qv_ranges_at(ranges, source, j);
            mass += fabs(weight) * qv_range_magnitude(value);
            member = tracing->origin[source] ? tracing->origin[source][j] : QV_NO_GROUP;
            if (member != QV_NO_GROUP) {
                size_t g = tracing->touched[groups] = tracing->space->group_of[member];
                groups += !tracing->listed[g];
                tracing->listed[g] = true;
                value.lower = value.upper = tracing->cold[source][j];
                tracing->gain[member] += weight * (tracing->hot[source][j] - value.lower);
            }
            sum.lower += weight * (weight > 0 ? value.lower : value.upper);
            sum.upper += weight * (weight > 0 ? value.upper : value.lower);
        }
    }
    for (size_t k = 0; k < groups; k++) {
        struct qv_range gains = take_gains(tracing, tracing->touched[k]);
        sum = (struct qv_range){sum.lower + gains.lower, sum.upper + gains.upper};
    }
    if (read == 1 && !ranges->band[id])
        return member;
    double slack = node->integer ? 0 : mass * (double)(read + 4) * 0x1p-49;
    slack += ranges->band[id] ? ranges->band[id][index] : 0;
    qv_ranges_narrow(ranges, id, index, (struct qv_range){sum.lower - slack, sum.upper + slack});
    return QV_NO_GROUP;
}

static bool reads_traced(const struct tracing *tracing, const struct qv_node *node)
{
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        if (tracing->origin[qv_node_source(node, k)])
            return true;
    return false;
}

static void trace_node(struct tracing *tracing, qv_id id, struct qv_arena *arena)
{
    const struct qv_graph *graph = tracing->query->graph;
    const struct qv_node *node = &graph->nodes[id];
    if (node->kind == QV_MAP && !qv_node_rounds(node))
        tracing->origin[id] = tracing->origin[node->map.source];
    if (node->kind == QV_AFFINE && reads_traced(tracing, node)) {
        size_t *origin = QV_NEW(arena, size_t, node->size);
        tracing->column = QV_NEW(arena, uint32_t, node->affine.longest_row + 1);
        tracing->weight = QV_NEW(arena, double, node->affine.longest_row + 1);
        for (size_t i = 0; !qv_arena_failed(arena) && i < node->size; i++)
            if ((origin[i] = narrow_sum(tracing, id, i)) != QV_NO_GROUP)
                tracing->origin[id] = origin;
    }
    if (!tracing->origin[id])
        return;
    /* The traced elements read traced ones alone, so what other nodes hold does not matter. */
    if (!qv_evaluate_node(graph, id, tracing->cold) || !qv_evaluate_node(graph, id, tracing->hot))
        tracing->origin[id] = NULL;
}

void qv_simplex_narrow(struct qv_query *query, const struct qv_space *space)
{
    query->one_hot_count = space->group_count;
    query->one_hot = space->groups;
    if (!space->group_count)
        return;
    const struct qv_graph *graph = query->graph;
    struct qv_arena arena = {0};
    struct tracing tracing = {.query = query,
                              .space = space,
                              .origin = QV_NEW(&arena, size_t *, graph->count),
                              .cold = qv_values_new(graph, &arena),
                              .hot = qv_values_new(graph, &arena),
                              .gain = QV_NEW(&arena, double, space->size),
                              .touched = QV_NEW(&arena, size_t, space->group_count + 1),
                              .listed = QV_NEW(&arena, bool, space->group_count)};
    size_t *members = QV_NEW(&arena, size_t, space->size);
    if (!qv_arena_failed(&arena)) {
        const double *lower = query->ranges.lower[0];
        const double *upper = query->ranges.upper[0];
        memcpy(tracing.cold[0], lower, space->size * sizeof *lower);
        memcpy(tracing.hot[0], upper, space->size * sizeof *upper);
        for (size_t i = 0; i < space->size; i++)
            members[i] = qv_space_group(space, i) && lower[i] < upper[i] ? i : QV_NO_GROUP;
        tracing.origin[0] = members;
    }
    for (qv_id id = 1; id < graph->count && !qv_arena_failed(&arena); id++) {
        qv_ranges_step(&query->ranges, graph, id);
        trace_node(&tracing, id, &arena);
    }
    qv_arena_release(&arena);
}
