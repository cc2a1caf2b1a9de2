/* Lower bounds on linear functions of a graph's elements, QV_LANES at a time, by substituting lines
 * back to the input. Only the elements that a function reaches are touched, so a neuron of a
 * convolution costs its receptive field and no more. */
#ifndef QV_BOUND_BACKWARD_H
#define QV_BOUND_BACKWARD_H

#include "bound/lines.h"

enum { QV_LANES = 16 };

struct qv_backward;

/* Lives in the arena, and reads the ranges and lines as they are at each run. */
struct qv_backward *qv_backward_new(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                    const struct qv_lines *lines, struct qv_arena *arena);

/* Adds weight * element to one lane's function. */
void qv_backward_seed(struct qv_backward *backward, int lane, qv_id node, size_t index,
                      double weight);

/* Bounds every lane from below, rounding down, and clears the functions. Nodes up to `stop` are
 * replaced by their ranges; the later ones need lines. Returns the multiplications per lane. */
double qv_backward_run(struct qv_backward *backward, qv_id stop, double bounds[QV_LANES]);

/* After a run back to the input: the corner of its box at which a lane's bound is reached. */
void qv_backward_corner(const struct qv_backward *backward, int lane, double *input);

#endif
