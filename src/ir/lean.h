/* Terms without their zeros, for pruned and ternary layers. */
#ifndef QV_IR_LEAN_H
#define QV_IR_LEAN_H

#include "ir/graph.h"

/* Sets the lean terms of a sum, if it has any. False if memory runs out. */
bool qv_lean_derive(struct qv_node *node, struct qv_arena *arena);

#endif
