/* Making the new nodes of a stage that --bits changes. */
#ifndef QV_IR_REQUANTISE_STAGE_H
#define QV_IR_REQUANTISE_STAGE_H

#include "ir/requantise_curve.h"
#include "ir/requantise_plan.h"
#include "ir/requantise_weights.h"

struct qv_requantiser {
    const struct qv_graph *old;
    const struct qv_requantise_role *roles;
    struct qv_graph *graph;
    struct qv_error *error;

    /* By old id, for each stage's tensor. */
    qv_id *same;           /* the new node with the old units and kind, or QV_NO_NODE */
    struct qv_view *views; /* what a stage that changes reads: an integer node if one will do */

    struct qv_curve curve;
    struct qv_arena scratch; /* for one stage */
};

/* Appends a node with the name of an old one, and its notes in the view's units. Fails if the
 * graph's arena has. Sets view->id. */
bool qv_stage_add(struct qv_requantiser *work, struct qv_node node, const struct qv_node *old,
                  struct qv_view *view);

/* Sets the view of the stage's tensor if that is a line of its source's, and needs no node. */
bool qv_stage_see_through(struct qv_requantiser *work, qv_id first);

/* Adds the stage's nodes and sets the view of its tensor. */
bool qv_stage_rebuild(struct qv_requantiser *work, qv_id first);

#endif
