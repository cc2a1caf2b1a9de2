/* What a line can gain against one neuron. Every bound on a network rests on the two functions
 * qv_hull_least and qv_hull_least_of_max; callers may choose the multipliers as they like. */
#ifndef QV_IR_HULL_H
#define QV_IR_HULL_H

#include "ir/table.h"

/* At most g * table(x) - q * x, for every x in the range. Lines count as exact: their float32
 * error is the node's band. */
double qv_hull_least(const struct qv_table *table, struct qv_range range, double g, double q);

/* At most g * max(x) - sum of q[k] * x[k], for every x in the box. */
double qv_hull_least_of_max(const struct qv_range *box, size_t count, double g, const double *q);

struct qv_corner {
    double x, y;
    size_t piece; /* of the table, where that matters */
};

enum { QV_MOST_CORNERS = 8 };

/* Both ends of the first two and the last two pieces over a range, from left to right. With even
 * steps they span the convex hull; otherwise they are only a guide to choosing slopes. */
size_t qv_hull_corners(const struct qv_table *table, struct qv_range range,
                       struct qv_corner corners[QV_MOST_CORNERS]);

/* The slope at x of the hull's lower (side 1) or upper (side -1) boundary. At a corner it is the
 * slope to the left. */
double qv_hull_slope(const struct qv_corner *corners, size_t count, double side, double x);

/* The vertices of the upper hull, or for side -1 of the lower, of corners in order of x. */
size_t qv_corners_hull(const struct qv_corner *corners, size_t count, int side,
                       struct qv_corner *hull);

#endif
