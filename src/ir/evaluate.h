/* The exact evaluator: the meaning of a graph, one input at a time. */
#ifndef QV_IR_EVALUATE_H
#define QV_IR_EVALUATE_H

#include "ir/graph.h"

/* A zeroed vector per node, or NULL. */
double **qv_values_new(const struct qv_graph *graph, struct qv_arena *arena);

/* Computes one node from its sources. False if it overflows, or is a loop that cannot be solved.
 */
bool qv_evaluate_node(const struct qv_graph *graph, qv_id id, double *const *values);

/* Computes every node from values[0], which must lie in the input's range; the head is left to
 * qv_head_apply. Returns the first node that overflows, or QV_NO_NODE. */
qv_id qv_evaluate(const struct qv_graph *graph, double *const *values);

/* result = the maximum over each window. */
void qv_evaluate_pool(const struct qv_pool *pool, const double *source, double *result);

#endif
