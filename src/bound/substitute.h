/* One node's part in a backward run. */
#ifndef QV_BOUND_SUBSTITUTE_H
#define QV_BOUND_SUBSTITUTE_H

#include "base/vector.h"
#include "bound/backward.h"

typedef double qv_lane_doubles[QV_LANES] __attribute__((aligned(QV_ALIGNMENT)));

/* The coefficients of one node. Only those marked `live`, all in [begin, end), hold a value. */
struct qv_backward_front {
    qv_lane_doubles *coefficient;
    bool *live;
    size_t begin, end;
};

struct qv_backward {
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    const struct qv_lines *lines;
    struct qv_backward_front *fronts;
    uint32_t *rows, *columns; /* scratch lists */
    struct qv_range *box;
    double *slopes;
    qv_lane_doubles bound;
    qv_lane_doubles seeded; /* the magnitudes of the functions themselves */
    double work;
    struct qv_passed *passed; /* NULL unless it is watched */
    double *refund_room;      /* if the ranges have a subset */
};

static inline size_t qv_substitute_taps(const struct qv_node *node)
{
    return node->kind == QV_MAX ? qv_window_taps(&node->pool.window) : 1;
}

/* True if the element was not live, so that its coefficients have yet to be set. */
QV_INLINE bool qv_substitute_enliven(struct qv_backward_front *front, size_t index)
{
    if (front->live[index])
        return false;
    front->live[index] = true;
    front->begin = index < front->begin ? index : front->begin;
    front->end = index >= front->end ? index + 1 : front->end;
    return true;
}

/* Moves a node's coefficients to its sources and the bound; `by_range`, to the bound alone. */
QV_DECLARE_KERNEL(void, qv_substitute, struct qv_backward *backward, qv_id id,
                  const struct qv_choices *choices, bool by_range);

#endif
