/* Taking a maximum before the rising table that feeds it, which gives the same values. Bounds then
 * relax one table per window in place of one per member, and compare members free of rounding. */
#ifndef QV_IR_HOIST_H
#define QV_IR_HOIST_H

#include "ir/graph.h"

/* Sets `hoisted` to a graph that borrows from this one, or to NULL if no pool can move. */
bool qv_hoist_pools(const struct qv_graph *graph, struct qv_graph **hoisted,
                    struct qv_error *error);

#endif
