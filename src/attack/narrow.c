#include "attack/narrow.h"

#include <string.h>

/* The dense layer that the input reaches through integer maps alone, or 0. */
static qv_id first_layer(const struct qv_graph *graph)
{
    for (qv_id id = 1; qv_graph_feeds_next_only(graph, id - 1); id++) {
        const struct qv_node *node = &graph->nodes[id];
        if (!node->integer)
            break;
        if (node->kind == QV_MAP)
            continue;
        bool dense = node->kind == QV_AFFINE && node->affine.term_count == 1 &&
                     qv_term_is_dense(node->affine.terms);
        return dense ? id : 0;
    }
    return 0;
}

static bool narrow_map(struct qv_node *node, double *values, const size_t *kept, size_t count,
                       struct qv_arena *arena)
{
    struct qv_table *tables = QV_NEW(arena, struct qv_table, count);
    if (!tables)
        return false;
    for (size_t i = 0; i < node->size; i++)
        values[i] = qv_table_apply(qv_node_table(node, i), values[i], false);
    for (size_t k = 0; k < count; k++)
        tables[k] = *qv_node_table(node, kept[k]);
    node->map.tables = tables;
    node->map.period = node->size = count;
    return true;
}

/* Integer sums are exact in any order, and the node's constant already covers the zero point. */
static bool narrow_layer(struct qv_node *node, double *values, const size_t *kept, size_t count,
                         struct qv_arena *arena)
{
    struct qv_affine *affine = &node->affine;
    const struct qv_term *whole = affine->terms;
    size_t size = node->size;
    double *weight = qv_arena_take(arena, count, size * sizeof *weight);
    double *bias = qv_arena_copy(arena, affine->constant, size, sizeof *bias);
    struct qv_term *term = QV_NEW(arena, struct qv_term, 1);
    if (!weight || !bias || !term)
        return false;
    for (size_t k = 0; k < count; k++) {
        memcpy(weight + k * size, whole->weight + kept[k] * size, size * sizeof *weight);
        values[kept[k]] = 0;
    }
    qv_term_apply(whole, QV_PRODUCT_DOUBLE, values, bias, size);
    *term = qv_term_dense(whole->source, count, size, weight);
    affine->terms = term;
    affine->lean = NULL;
    affine->period = size;
    affine->bias = affine->constant = bias;
    return true;
}

const struct qv_graph *qv_graph_narrow(const struct qv_graph *graph, const double *point,
                                       const size_t *kept, size_t count, struct qv_arena *arena)
{
    size_t inputs = graph->nodes[0].size;
    qv_id layer = first_layer(graph);
    if (!layer || !count || count == inputs)
        return NULL;
    struct qv_graph *narrow = qv_arena_copy(arena, graph, 1, sizeof *graph);
    struct qv_node *nodes = qv_arena_copy(arena, graph->nodes, graph->count, sizeof *nodes);
    double *values = qv_arena_copy(arena, point, inputs, sizeof *values);
    if (!narrow || !nodes || !values)
        return NULL;
    nodes[0].size = count;
    for (qv_id id = 1; id <= layer; id++)
        if (!(id < layer ? narrow_map : narrow_layer)(&nodes[id], values, kept, count, arena))
            return NULL;
    narrow->nodes = nodes;
    narrow->elements -= layer * (inputs - count);
    narrow->products -= (double)((inputs - count) * nodes[layer].size);
    return narrow;
}
