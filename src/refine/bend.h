/* A neuron over its range as at most two straight arms, which is all that `refine` sees of it. */
#ifndef QV_REFINE_BEND_H
#define QV_REFINE_BEND_H

#include "slice/slice.h"

/* Where the centred sum is in [lower, upper], the centred value is within `deviation` of
 * offset + slope * sum. */
struct qv_arm {
    float lower, upper;
    float offset, slope, deviation;
};

enum qv_bend_kind { QV_BEND_FLAT, QV_BEND_STRAIGHT, QV_BEND_BENT };

struct qv_bend {
    enum qv_bend_kind kind;     /* unless it is bent, both arms are the same */
    struct qv_arm arm[2];       /* together they cover the range */
    size_t piece;               /* of the table, with which the second arm starts */
    bool first;                 /* it has a distance row */
    float band;                 /* the variable's, rounded up */
    float value_size, sum_size; /* what a unit coefficient can add to rounding errors */

    /* A guide to multipliers: the arms meet near (kink, level), and the ends are relative to it. */
    float kink, level;
    float below, above;
};

/* No bound is safe with a larger size than this, or an input's radius. */
#define QV_MOST_BEND_SIZE 0x1p44

struct qv_bend qv_bend_fit(const struct qv_variable *variable);

#endif
