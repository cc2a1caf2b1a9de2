/* The network as a proof speaks of it: the same function, with two changes that a part may ask for.
 * A maximum moves ahead of the rising table that feeds it, and a staircase on the input gives way
 * to its steps. */
#ifndef QV_CHECK_VIEW_H
#define QV_CHECK_VIEW_H

#include "check/claim.h"

/* Changes a graph from qv_graph_borrow, and gives a box that covers the part's region on it. */
bool qv_view_apply(struct qv_graph *graph, const struct qv_claim_part *part, struct qv_box *region,
                   struct qv_error *error);

#endif
