/* The ReLU-shaped envelope of one neuron, through which cuts on the inputs of its sum reach it. */
#ifndef QV_BOUND_HINGE_H
#define QV_BOUND_HINGE_H

#include "bound/lines.h"
#include "ir/goal.h"

/* With v its sum, the neuron is at most offset + slope * v + rise * relu(v - knee) if `side` is
 * QV_ABOVE, where the rise is positive. If it is QV_BELOW the neuron is at least that, and the rise
 * is negative. The offset leaves room for the rounding errors of a backward pass. */
struct qv_hinge {
    int side;
    double offset, slope, rise, knee;
    size_t count;
    const struct qv_entry *entries; /* the products of the sum that vary */
    double top;                     /* the most of v - knee over the box of their sources */
};

/* For an element of a MAP whose lines are drawn. NULL if it does not read a sum, if no envelope
 * gains on its lines, or if memory runs out. */
const struct qv_hinge *qv_hinge_draw(const struct qv_lines *lines, const struct qv_graph *graph,
                                     const struct qv_ranges *ranges, qv_id id, size_t index,
                                     struct qv_arena *arena);

#endif
