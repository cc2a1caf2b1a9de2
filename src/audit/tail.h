/* The rest of a network from one node on, with all that does not depend on it held at one input's
 * values. */
#ifndef QV_AUDIT_TAIL_H
#define QV_AUDIT_TAIL_H

#include "ir/graph.h"

/* Whether the rest computes just what the network does. It does not if a float sum has terms from
 * both sides of the cut, since holding some would change their order. */
bool qv_tail_exact(const struct qv_graph *graph, qv_id cut);

/* The node becomes an input of whole numbers in `range`. The result borrows from the graph, and
 * the caller frees it. NULL on failure. */
struct qv_graph *qv_tail_new(const struct qv_graph *graph, qv_id cut, struct qv_range range,
                             double *const *values, struct qv_error *error);

#endif
