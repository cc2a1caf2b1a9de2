/* The maximum that tighten.c needs for each sum: how far it can go when excess has a price. This is
 * in float32, and keeps the magnitudes that bound its rounding errors. For kernels only. */
#ifndef QV_BRANCH_SPEND_H
#define QV_BRANCH_SPEND_H

#include "base/simd.h"
#include "branch/search.h"

/* Float32's unit of rounding, doubled to cover higher orders. */
#define QV_UNIT 0x1p-23

/* QV_FLOATS sums. First sums are bounded in both directions at once. The lanes of a deep batch each
 * have one direction, which is folded into their coefficients, and use index 1 alone. */
struct qv_spend_batch {
    qv_vector price[2];
    qv_vector most[2];  /* of the sum less its price times the earlier excesses */
    qv_vector spent[2]; /* the excess at that maximum */
    qv_vector size;     /* of all that was added up */
    size_t variable[QV_FLOATS];
    int count;
    bool deep;
    double addends;
};

/* After qv_confirm: take note of the inputs' excesses, and of one neuron's. */
void QV_KERNEL(qv_spend_note_inputs)(struct qv_search *search);
void QV_KERNEL(qv_spend_note_neuron)(struct qv_search *search, size_t v);

/* Fills in a batch from its variables and prices. All that its sums read must have been noted. */
void QV_KERNEL(qv_spend)(struct qv_search *search, struct qv_spend_batch *batch);

#endif
