/* Whether two parts of graphs compute the same. A likeness may be missed, which only costs time. */
#ifndef QV_IR_SAME_H
#define QV_IR_SAME_H

#include "ir/graph.h"

/* They must read the same ids. */
bool qv_same_node(const struct qv_node *a, const struct qv_node *b);

bool qv_same_head(const struct qv_head *p, const struct qv_head *q);
bool qv_same_graph(const struct qv_graph *a, const struct qv_graph *b);

#endif
