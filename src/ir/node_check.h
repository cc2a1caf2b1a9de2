/* What makes a node well formed. Engines rely on all of it and check none of it again. */
#ifndef QV_IR_NODE_CHECK_H
#define QV_IR_NODE_CHECK_H

#include "ir/graph.h"

/* Checks a node that is about to join the graph, and fills in its derived fields. */
bool qv_node_check(struct qv_graph *graph, struct qv_node *node, struct qv_error *error);

#endif
