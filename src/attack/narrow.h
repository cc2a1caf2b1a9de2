/* A graph of the few inputs that vary, for one that starts with a dense integer layer. */
#ifndef QV_ATTACK_NARROW_H
#define QV_ATTACK_NARROW_H

#include "ir/graph.h"

/* Folds all inputs but the `count` in `kept` into the layer's bias, at their values in `point`.
 * The result is for evaluation only, keeps the ids of nodes, and borrows from the graph. NULL if
 * the graph has another form, or memory runs out. */
const struct qv_graph *qv_graph_narrow(const struct qv_graph *graph, const double *point,
                                       const size_t *kept, size_t count, struct qv_arena *arena);

#endif
