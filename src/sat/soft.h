/* How the attacks on binarized networks soften a threshold on the way back.
 *
 * A threshold passes on a pull that fades with the sum's distance from it: slowly while the sum is
 * on the wrong side, so that far neurons are recruited, and quickly once it is on the wanted side,
 * so that a neuron holds its inputs no tighter than it must. In the course of an ascent the widths
 * and the stride shrink, so it first chooses neurons and then fits the input to them. */
#ifndef QV_SAT_SOFT_H
#define QV_SAT_SOFT_H

#include "base/vector.h"

#include <math.h>
#include <stdbool.h>

struct qv_softness {
    /* In spreads: the length of a sum's weights times the ranges of what they multiply. */
    float first_width, deep_width;
    float stride; /* in ranges of an input, for a gradient of root mean square 1 */
    float noise;  /* in the same unit */
};

/* The share of the last step's pull that a neuron or an input keeps. */
#define QV_SOFT_MEMORY 0.5F

/* For a `progress` from 0 to 1. Found by a search on sparse ternary networks. */
static inline struct qv_softness qv_softness_at(float progress)
{
    return (struct qv_softness){1.8F * powf(0.04F, progress), 0.35F * powf(0.13F, progress),
                                powf(0.04F, progress), 0.06F * (1 - progress)};
}

/* The slope at `distance` above the threshold, for a positive `wanted` if the step should rise. */
QV_INLINE float qv_soft_slope(float distance, float width, float wanted)
{
    bool held = wanted * distance > 0;
    float far = held ? 6 * distance : distance;
    return (held ? 0.6F : 1) * width / (width * width + far * far);
}

#endif
