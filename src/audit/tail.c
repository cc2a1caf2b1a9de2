#include "audit/tail.h"

bool qv_tail_exact(const struct qv_graph *graph, qv_id cut)
{
    bool depends[QV_MOST_NODES] = {false};
    depends[cut] = true;
    for (qv_id id = cut + 1; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        bool held = false;
        for (size_t k = 0; k < qv_node_source_count(node); k++) {
            depends[id] |= depends[qv_node_source(node, k)];
            held |= !depends[qv_node_source(node, k)];
        }
        if (depends[id] && held && !node->integer)
            return false;
    }
    return !graph->loops;
}

struct cutter {
    const struct qv_graph *graph;
    double *const *values;
    struct qv_graph *tail;
    qv_id *moved; /* QV_NO_NODE for a node that is held */
};

/* The bias becomes what is left of the sums without the terms that stay. */
static bool hold_terms(const struct cutter *cutter, qv_id id, struct qv_node *node)
{
    struct qv_arena *arena = &cutter->tail->arena;
    struct qv_affine *affine = &node->affine;
    const struct qv_term *all = affine->terms;
    size_t count = affine->term_count;
    struct qv_term *terms = QV_NEW(arena, struct qv_term, count);
    affine->term_count = 0;
    for (size_t k = 0; terms && k < count; k++)
        if (cutter->moved[all[k].source] != QV_NO_NODE)
            terms[affine->term_count++] = all[k];
    double *bias = affine->term_count < count
                       ? qv_arena_copy(arena, cutter->values[id], node->size, sizeof *bias)
                       : NULL;
    for (struct qv_term *term = terms; terms && term < terms + affine->term_count; term++) {
        size_t size = bias ? cutter->graph->nodes[term->source].size : 0;
        double *negated = QV_NEW(arena, double, size);
        for (size_t j = 0; negated && j < size; j++)
            negated[j] = term->zero - cutter->values[term->source][j];
        if (bias && negated)
            qv_term_apply(term, QV_PRODUCT_DOUBLE, negated, bias, node->size);
        term->source = cutter->moved[term->source];
    }
    affine->terms = terms;
    affine->bias = bias ? bias : affine->bias;
    affine->period = bias ? node->size : affine->period;
    return !qv_arena_failed(arena);
}

static bool move_node(const struct cutter *cutter, qv_id id, struct qv_error *error)
{
    struct qv_node node = cutter->graph->nodes[id];
    bool depends = false;
    for (size_t k = 0; k < qv_node_source_count(&node); k++)
        depends |= cutter->moved[qv_node_source(&node, k)] != QV_NO_NODE;
    if (!depends)
        return true;
    if (node.kind == QV_AFFINE) {
        hold_terms(cutter, id, &node);
    } else if (node.kind == QV_MAP) {
        node.map.source = cutter->moved[node.map.source];
        node.map.tables = qv_arena_copy(&cutter->tail->arena, node.map.tables, node.map.period,
                                        sizeof *node.map.tables);
    } else {
        node.pool.source = cutter->moved[node.pool.source];
    }
    if (qv_arena_failed(&cutter->tail->arena))
        return qv_fail_memory(error);
    return (cutter->moved[id] = qv_graph_add(cutter->tail, &node, error)) != QV_NO_NODE;
}

static bool fill(const struct cutter *cutter, qv_id cut, struct qv_range range,
                 struct qv_error *error)
{
    const struct qv_graph *graph = cutter->graph;
    struct qv_graph *tail = cutter->tail;
    struct qv_node input = {
        .kind = QV_INPUT, .size = graph->nodes[cut].size, .integer = true, .range = range};
    bool bytes = qv_range_inside(range, qv_type_range(QV_INT8));
    tail->input = (struct qv_port){.type = bytes ? QV_INT8 : QV_INT32, .shape = {1, {input.size}}};
    tail->output = graph->output;
    tail->head = graph->head;
    if (graph->head.after && !(tail->head.after = qv_arena_copy(&tail->arena, graph->head.after, 1,
                                                                sizeof(struct qv_table))))
        return qv_fail_memory(error);
    for (qv_id id = 0; id < graph->count; id++)
        cutter->moved[id] = QV_NO_NODE;
    if ((cutter->moved[cut] = qv_graph_add(tail, &input, error)) == QV_NO_NODE)
        return false;
    for (qv_id id = cut + 1; id < graph->count; id++)
        if (!move_node(cutter, id, error))
            return false;
    return qv_graph_finish(tail, qv_graph_last(tail), error);
}

struct qv_graph *qv_tail_new(const struct qv_graph *graph, qv_id cut, struct qv_range range,
                             double *const *values, struct qv_error *error)
{
    struct qv_graph *tail = qv_graph_new(graph->runtime);
    struct cutter cutter = {graph, values, tail,
                            tail ? QV_NEW(&tail->arena, qv_id, graph->count) : NULL};
    if (cutter.moved ? fill(&cutter, cut, range, error) : qv_fail_memory(error))
        return tail;
    qv_graph_free(tail);
    return NULL;
}
