/* Lower bounds on linear functions of a graph's elements, QV_LANES at a time, by substituting lines
 * back to the input. Only the elements that a function reaches are touched, so a neuron of a
 * convolution costs its receptive field and no more. */
#ifndef QV_BOUND_BACKWARD_H
#define QV_BOUND_BACKWARD_H

#include "bound/hinge.h"

enum { QV_LANES = 16 };

typedef float qv_lane_floats[QV_LANES] __attribute__((aligned(QV_ALIGNMENT)));

/* Multipliers of each lane's own for one element of a MAP or a MAX. Any values are safe. */
struct qv_choice {
    /* Per side: NULL to keep the element's line, or a slope per source, to be scaled by `unit`. */
    qv_lane_floats *slope[2];
    double unit;

    /* If not NULL, `weight` is the part of the element that goes through its hinge, and `level`
     * picks the cut on that, as cut/hinge.h describes. */
    const struct qv_hinge *hinge;
    qv_lane_floats weight, level;
};

/* Both are per node and element. */
struct qv_choices {
    const struct qv_choice ***of; /* a node or an element may have NULL */
    qv_lane_floats **keys;
};

struct qv_backward;

/* Lives in the arena, and reads the ranges and lines as they are at each run. */
struct qv_backward *qv_backward_new(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                    const struct qv_lines *lines, struct qv_arena *arena);

/* What a run passed through the elements from `begin` to `end` of a MAP or a MAX. */
struct qv_passed {
    size_t begin, end;
    double (*slope)[QV_LANES]; /* per element and tap: added to the source's coefficient */
    double (*knee)[QV_LANES];  /* per element of a MAP: the weight of its cut */
};

/* Makes every run fill in one of these per node. Their arrays must start zeroed. */
void qv_backward_watch(struct qv_backward *backward, struct qv_passed *passed);

/* Adds weight * element to one lane's function. */
void qv_backward_seed(struct qv_backward *backward, int lane, qv_id node, size_t index,
                      double weight);

/* Bounds every lane from below, rounding down, and clears the functions. Nodes up to `stop` are
 * replaced by their ranges; the later ones need lines. `choices` may be NULL. Returns the
 * multiplications per lane. */
double qv_backward_run(struct qv_backward *backward, qv_id stop, const struct qv_choices *choices,
                       double bounds[QV_LANES]);

/* After a run back to the input: the corner of its box at which a lane's bound is reached. */
void qv_backward_corner(const struct qv_backward *backward, int lane, double *input);

#endif
