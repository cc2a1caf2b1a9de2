#include "optimize/deviation.h"

#include "ir/evaluate.h"

/* Covers the rounding of these bounds themselves. */
#define SAFETY (1 + 0x1p-20)

/* Infinite unless the lines meet. */
static double steepest_slope(const struct qv_table *table)
{
    if (!table->slope)
        return INFINITY;
    double steepest = fabs(table->slope[0]);
    for (size_t k = 1; k < table->pieces; k++) {
        double start = qv_table_start(table, k);
        if (qv_table_line(table, k - 1, start) != qv_table_line(table, k, start))
            return INFINITY;
        steepest = qv_max(steepest, fabs(table->slope[k]));
    }
    return steepest;
}

static bool pass_on(const struct qv_node *node, double *const *apart, double *own)
{
    switch (node->kind) {
    case QV_AFFINE:
        for (size_t k = 0; k < node->affine.term_count; k++)
            qv_term_apply(&node->affine.terms[k], QV_PRODUCT_ABSOLUTE,
                          apart[node->affine.terms[k].source], own, node->size);
        return true;
    case QV_MAP:
        for (size_t i = 0; i < node->size; i++)
            if (apart[node->map.source][i] > 0)
                own[i] = apart[node->map.source][i] * steepest_slope(qv_node_table(node, i));
        return true;
    case QV_MAX:
        qv_evaluate_pool(&node->pool, apart[node->pool.source], own);
        return true;
    default:
        return false;
    }
}

const double *qv_deviation_of_scores(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                     bool logits, struct qv_arena *arena)
{
    double **apart = qv_values_new(graph, arena);
    double largest = 0;
    for (qv_id id = 1; apart && id < graph->count; id++) {
        if (!pass_on(&graph->nodes[id], apart, apart[id]))
            return NULL;
        largest = 0;
        for (size_t i = 0; i < graph->nodes[id].size; i++) {
            apart[id][i] =
                (apart[id][i] + (ranges->band[id] ? 2 * ranges->band[id][i] : 0)) * SAFETY;
            largest = qv_max(largest, apart[id][i]);
        }
        if (!isfinite(largest))
            return NULL;
    }
    const struct qv_head *head = &graph->head;
    double *scores = apart ? apart[qv_graph_last(graph)] : NULL;
    if (!scores || logits || head->softmax == QV_SOFTMAX_NONE)
        return scores;
    if (head->softmax != QV_SOFTMAX_FLOAT || head->after || head->logarithm)
        return largest == 0 && head->softmax != QV_SOFTMAX_FLOAT ? scores : NULL;
    /* A probability moves by at most half the largest move of the scaled logits. */
    for (size_t j = 0; j < qv_graph_output_size(graph); j++)
        scores[j] = (qv_head_rate(head) * largest / 2 + 2 * qv_head_tolerance(head)) * SAFETY;
    return scores;
}
