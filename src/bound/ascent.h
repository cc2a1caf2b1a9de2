/* Steps that raise the bounds of some linear functions on a sketch. */
#ifndef QV_BOUND_ASCENT_H
#define QV_BOUND_ASCENT_H

#include "base/vector.h"
#include "bound/sketch.h"

struct qv_bound_ascent {
    struct qv_sketch sketch;
    size_t steps; /* unless the sketch has no slopes to choose, which makes it FastC2V */
    double deadline;
    int lanes; /* that are in use */

    /* The functions: their coefficients per element, and a list of the elements that have any. */
    qv_lane_floats *seeds;
    uint32_t *seeded;
    size_t seeded_count;

    /* The operations that they depend on, from the last to the first. */
    uint32_t *cone;
    size_t cone_count;

    float *values, *coefficients; /* scratch: a vector per element */
};

/* Leaves its result in the sketch's choices. */
QV_DECLARE_KERNEL(void, qv_bound_ascend, const struct qv_bound_ascent *ascent);

#endif
