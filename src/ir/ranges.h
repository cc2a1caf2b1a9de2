/* A range for every element of a graph, and interval arithmetic on them. */
#ifndef QV_IR_RANGES_H
#define QV_IR_RANGES_H

#include "ir/graph.h"

/* Ranges describe arithmetic without overflow; qv_ranges_overflow says whether that is the
 * device's. Those of INTEGER nodes have whole ends. */
struct qv_ranges {
    double **lower, **upper;
    /* How far an element may lie from the exact function of its sources, through float32 rounding
     * in any order. It also covers the error of a double sum over that element's weights.
     * NULL for a node that does not round. */
    double **band;
    double spare; /* the share of its mass that each sum's band has to spare */
    /* Of a LOOP node, and NULL for the others: upper bounds on z - W z - source. */
    double **slack;
    double *scratch[3];
    /* If not NULL, the other nodes' ranges need only hold on this part of the input's box. */
    const struct qv_subset *subset;
};

/* Starts from the nodes' own ranges. False if memory runs out. */
bool qv_ranges_init(struct qv_ranges *ranges, const struct qv_graph *graph, struct qv_arena *arena);

/* Forgets all that is known, and sets the input's box. */
void qv_ranges_reset(struct qv_ranges *ranges, const struct qv_graph *graph, const double *lower,
                     const double *upper);

/* Forgets all but the input's box, and propagates it again with room to spare in the bands. */
void qv_ranges_spare(struct qv_ranges *ranges, const struct qv_graph *graph, double spare);

/* Narrows one node to what its sources' ranges allow, rounding outward. False if that leaves an
 * element no value, which then keeps its range. */
bool qv_ranges_step(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id);

/* Narrows every node from `first` on. */
bool qv_ranges_propagate(struct qv_ranges *ranges, const struct qv_graph *graph, qv_id first);

/* The first node whose ranges leave its limit, or QV_NO_NODE. */
qv_id qv_ranges_overflow(const struct qv_ranges *ranges, const struct qv_graph *graph);

/* How many elements of a node can take more than one value. */
size_t qv_ranges_varying(const struct qv_ranges *ranges, const struct qv_graph *graph, qv_id id);

static inline struct qv_range qv_ranges_at(const struct qv_ranges *ranges, qv_id id, size_t index)
{
    return (struct qv_range){ranges->lower[id][index], ranges->upper[id][index]};
}

/* False, and no change, if nothing would be left. Where every input overflows a float on the way,
 * true bounds can contradict the node's own range, which assumes finite sources. */
static inline bool qv_ranges_narrow(struct qv_ranges *ranges, qv_id id, size_t index,
                                    struct qv_range range)
{
    /* In this order a NaN leaves the old end in place. */
    range = qv_range_meet(range, qv_ranges_at(ranges, id, index));
    if (qv_range_empty(range))
        return false;
    ranges->lower[id][index] = range.lower;
    ranges->upper[id][index] = range.upper;
    return true;
}

#endif
