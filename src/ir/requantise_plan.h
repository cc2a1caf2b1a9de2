/* What --bits will do to each node of a graph.
 *
 * The graph is cut into stages. A stage is one node and the run of elementwise nodes that alone
 * read it, such as a sum, its rescaling and a lookup table. Only the last node's values, the
 * stage's tensor, are seen by other stages, and a stage that changes becomes one sum and one map.
 */
#ifndef QV_IR_REQUANTISE_PLAN_H
#define QV_IR_REQUANTISE_PLAN_H

#include "ir/requantise.h"

struct qv_requantise_role {
    int width;  /* of the layer, or the widest of those that lead here; may be QV_BITS_KEEP */
    qv_id next; /* in the same stage, or QV_NO_NODE */
    qv_id last; /* of the stage, at its first node; QV_NO_NODE at the others */
    bool wide;  /* a layer whose weights do not fit the width */

    double levels; /* that one element takes as it is; infinite if nothing limits them */

    /* At a stage's last node: its tensor is put on a grid of `width` bits. */
    bool narrowed;
    struct qv_range range; /* to cover */
    double origin;         /* the value that means zero, which the grid must hold */
};

/* One role per node, or NULL on failure. */
struct qv_requantise_role *qv_plan_roles(const struct qv_graph *graph, const struct qv_bits *bits,
                                         struct qv_arena *arena, struct qv_error *error);

/* A map, or a fixed factor and offset for each element. */
bool qv_node_is_elementwise(const struct qv_node *node);

/* A maximum, or a sum that only reorders or pads: its values are its source's. */
bool qv_node_selects(const struct qv_graph *graph, const struct qv_node *node);

/* A map all of whose tables are staircases. */
bool qv_node_quantises(const struct qv_node *node);

#endif
