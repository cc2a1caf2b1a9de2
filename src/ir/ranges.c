#include "ir/ranges.h"

#include "ir/band.h"
#include "ir/evaluate.h"
#include "ir/loop.h"

#include <string.h>

static void forget(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id first)
{
    for (size_t n = first; n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        for (size_t i = 0; i < node->size; i++) {
            ranges->lower[n][i] = node->range.lower;
            ranges->upper[n][i] = node->range.upper;
        }
        for (size_t i = 0; ranges->band[n] && i < node->size; i++)
            ranges->band[n][i] = node->kind == QV_LOOP ? 0 : INFINITY;
        for (size_t i = 0; ranges->slack[n] && i < node->size; i++)
            ranges->slack[n][i] = INFINITY;
    }
}

bool qv_ranges_init(struct qv_ranges *ranges, const struct qv_graph *graph, struct qv_arena *arena)
{
    size_t largest = 0;
    ranges->subset = NULL;
    ranges->lower = qv_values_new(graph, arena);
    ranges->upper = qv_values_new(graph, arena);
    ranges->band = QV_NEW(arena, double *, graph->count);
    ranges->slack = QV_NEW(arena, double *, graph->count);
    for (size_t n = 0; ranges->band && ranges->slack && n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        largest = node->size > largest ? node->size : largest;
        if (qv_node_rounds(node))
            ranges->band[n] = QV_NEW(arena, double, node->size);
        if (node->kind == QV_LOOP)
            ranges->slack[n] = QV_NEW(arena, double, node->size);
    }
    for (size_t k = 0; k < QV_COUNT(ranges->scratch); k++)
        ranges->scratch[k] = QV_NEW(arena, double, largest);
    if (qv_arena_failed(arena) || !ranges->band || !ranges->slack)
        return false;
    ranges->spare = 0;
    forget(ranges, graph, 0);
    return true;
}

void qv_ranges_reset(struct qv_ranges *ranges, const struct qv_graph *graph, const double *lower,
                     const double *upper)
{
    forget(ranges, graph, 1);
    memcpy(ranges->lower[0], lower, graph->nodes[0].size * sizeof *lower);
    memcpy(ranges->upper[0], upper, graph->nodes[0].size * sizeof *upper);
}

void qv_ranges_spare(struct qv_ranges *ranges, const struct qv_graph *graph, double spare)
{
    ranges->spare = spare;
    forget(ranges, graph, 1);
    for (qv_id id = 1; id < graph->count; id++)
        qv_ranges_step(ranges, graph, id);
}

/* sum = the terms of a node applied to a * lower + b * upper of their sources, or to the larger
 * magnitude of the two when both factors are 0. */
static void sum_terms(const struct qv_ranges *ranges, const struct qv_graph *graph,
                      const struct qv_node *node, enum qv_product product, double a, double b,
                      double *sum)
{
    double *mixed = ranges->scratch[2];
    memset(sum, 0, node->size * sizeof *sum);
    for (size_t k = 0; k < node->affine.term_count; k++) {
        const struct qv_term *term = qv_affine_lean_term(&node->affine, k);
        const double *lower = ranges->lower[term->source];
        const double *upper = ranges->upper[term->source];
        for (size_t j = 0; j < graph->nodes[term->source].size; j++)
            mixed[j] = b == 0 ? qv_max(-lower[j], upper[j]) : a * lower[j] + b * upper[j];
        qv_term_apply(term, product, mixed, sum, node->size);
    }
}

static void narrow_band(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id)
{
    const struct qv_node *node = &graph->nodes[id];
    const struct qv_affine *affine = &node->affine;
    struct qv_band error = qv_band_of(graph, affine);
    error.relative += ranges->spare;
    double *mass = ranges->scratch[0];
    sum_terms(ranges, graph, node, QV_PRODUCT_ABSOLUTE, 0, 0, mass);
    for (size_t i = 0; i < node->size; i++) {
        double total = mass[i] + fabs(affine->constant[i]);
        /* A partial sum may overflow, and then anything can come of it. */
        double band =
            total < FLT_MAX / 2 ? error.relative * total + error.absolute : 4.0 * FLT_MAX + total;
        ranges->band[id][i] = qv_min(band, ranges->band[id][i]);
    }
}

/* A copy of reals takes its ends as they are: a middle and a radius would round. */
static void bound_copies(const struct qv_ranges *ranges, const struct qv_node *node,
                         const struct qv_graph *graph, double *lower, double *upper)
{
    sum_terms(ranges, graph, node, QV_PRODUCT_DOUBLE, 0, 1, upper);
    memset(lower, 0, node->size * sizeof *lower);
    for (size_t k = 0; k < node->affine.term_count; k++) {
        const struct qv_term *term = qv_affine_lean_term(&node->affine, k);
        qv_term_apply(term, QV_PRODUCT_DOUBLE, ranges->lower[term->source], lower, node->size);
    }
    for (size_t i = 0; i < node->size; i++) {
        double least = qv_min(lower[i], upper[i]) + node->affine.constant[i];
        upper[i] = qv_max(lower[i], upper[i]) + node->affine.constant[i];
        lower[i] = least;
    }
}

static void bound_affine(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id,
                         double *lower, double *upper)
{
    const struct qv_node *node = &graph->nodes[id];
    if (!node->integer && node->affine.copies) {
        bound_copies(ranges, node, graph, lower, upper);
        return;
    }
    if (ranges->band[id])
        narrow_band(ranges, graph, id);
    sum_terms(ranges, graph, node, QV_PRODUCT_DOUBLE, 0.5, 0.5, lower);
    sum_terms(ranges, graph, node, QV_PRODUCT_ABSOLUTE, -0.5, 0.5, upper);
    for (size_t i = 0; i < node->size; i++) {
        double middle = lower[i] + node->affine.constant[i];
        double radius = upper[i] + (ranges->band[id] ? ranges->band[id][i] : 0);
        lower[i] = middle - radius;
        upper[i] = middle + radius;
    }
}

static void bound_map(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id,
                      double *lower, double *upper)
{
    const struct qv_node *node = &graph->nodes[id];
    for (size_t i = 0, k = 0; i < node->size; i++, k = k + 1 < node->map.period ? k + 1 : 0) {
        const struct qv_table *table = &node->map.tables[k];
        struct qv_range source = qv_ranges_at(ranges, node->map.source, i);
        struct qv_range image = qv_table_image(table, source);
        double band = 0;
        if (ranges->band[id])
            band = ranges->band[id][i] = qv_table_error(table, source, qv_graph_float32(graph));
        lower[i] = image.lower - band;
        upper[i] = image.upper + band;
    }
}

bool qv_ranges_step(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id)
{
    const struct qv_node *node = &graph->nodes[id];
    double *lower = ranges->scratch[0];
    double *upper = ranges->scratch[1];
    if (node->kind == QV_INPUT)
        return true;
    if (node->kind == QV_AFFINE) {
        bound_affine(ranges, graph, id, lower, upper);
    } else if (node->kind == QV_MAP) {
        bound_map(ranges, graph, id, lower, upper);
    } else if (node->kind == QV_LOOP) {
        qv_loop_enclose(node, ranges->lower[node->loop.source], ranges->upper[node->loop.source],
                        ranges->spare, lower, upper, ranges->slack[id]);
    } else {
        qv_evaluate_pool(&node->pool, ranges->lower[node->pool.source], lower);
        qv_evaluate_pool(&node->pool, ranges->upper[node->pool.source], upper);
    }
    bool empty = false;
    for (size_t i = 0; i < node->size; i++)
        empty |= !qv_ranges_narrow(ranges, id, i, (struct qv_range){lower[i], upper[i]});
    return !empty;
}

bool qv_ranges_propagate(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id first)
{
    for (qv_id id = first; id < graph->count; id++)
        if (!qv_ranges_step(ranges, graph, id))
            return false;
    return true;
}

qv_id qv_ranges_overflow(const struct qv_ranges *ranges, const struct qv_graph *graph)
{
    for (qv_id id = 1; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        struct qv_range limit = qv_node_limit(node);
        bool real = ranges->band[id] != NULL;
        if (!real && qv_range_inside(node->range, limit))
            continue;
        for (size_t i = 0; i < node->size; i++)
            if (!qv_range_inside(qv_ranges_at(ranges, id, i), limit) ||
                (real && ranges->band[id][i] > FLT_MAX))
                return id;
    }
    return QV_NO_NODE;
}

size_t qv_ranges_varying(const struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->nodes[id].size; i++)
        count += ranges->lower[id][i] < ranges->upper[id][i];
    return count;
}
