/* What the kernels of a bundle share. */
#ifndef QV_REFINE_LANES_H
#define QV_REFINE_LANES_H

#include "base/simd.h"
#include "refine/bundle.h"

/* A bent neuron in every lane; see struct qv_memo. Sums are relative to the kink. */
struct qv_lane_neuron {
    qv_vector arm, share, push, lift, sum, reference;
    qv_vector gain; /* the coefficient of its value */
    qv_vector agility, last_step;
};

#define QV_LANES(array, v) QV_AT((array) + (size_t)(v)*QV_FLOATS)

/* Finds what the lanes reach, and starts each from its parent's memos. */
void QV_KERNEL(qv_bundle_load)(struct qv_bundle *bundle);

#endif
