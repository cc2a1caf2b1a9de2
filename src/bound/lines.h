/* A linear relaxation of a graph: each element lies between two linear functions of its sources. */
#ifndef QV_BOUND_LINES_H
#define QV_BOUND_LINES_H

#include "ir/ranges.h"

enum { QV_BELOW, QV_ABOVE };

/* Of one node. An element is at least linear part + offset[QV_BELOW], and at most linear part +
 * offset[QV_ABOVE]. The offsets leave room for the rounding errors of a backward pass. */
struct qv_lines {
    /* MAP: one per element. MAX: qv_window_taps per element, in the order of qv_pool_members.
     * AFFINE: none; its linear part is its weights on the sources that are not `fixed`. */
    double *slope[2];
    double *offset[2];
    bool *fixed; /* the element has one value */
};

/* The offset that makes a line true on one side of an element of a MAP, for any finite slope. */
double qv_lines_map_offset(const struct qv_graph *graph, const struct qv_ranges *ranges, qv_id id,
                           size_t index, int side, double slope);

/* The same for the maximum of a box. The slopes serve as scratch, and come back as they were. */
double qv_lines_max_offset(const struct qv_graph *graph, const struct qv_range *box, size_t count,
                           int side, double *slopes);

/* Draws a MAP's lines again, as the edges of each hull at the given sums. */
void qv_lines_move(struct qv_lines *lines, const struct qv_graph *graph,
                   const struct qv_ranges *ranges, qv_id id, const double *sums);

/* Draws the lines of one node from the ranges. Its sources' lines must be drawn already. */
bool qv_lines_draw(struct qv_lines *lines, const struct qv_graph *graph,
                   const struct qv_ranges *ranges, qv_id id, struct qv_arena *arena);

#endif
