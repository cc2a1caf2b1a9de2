/* Linear functions of the input, over a subset of its box.
 *
 * The bound over the box lets every position take its worst value. In the subset only one window,
 * or a few positions, leave the centre, so what the others lost can be paid back. This makes one
 * pass of bounds hold for all the boxes of the subset at once (Chiang et al., Certified Defenses
 * for Adversarial Patches, ICLR 2020, do so for the first layer). */
#ifndef QV_BOUND_REFUND_H
#define QV_BOUND_REFUND_H

#include "bound/backward.h"

/* Room for one call at a time. NULL if memory runs out. */
double *qv_refund_room(const struct qv_subset *subset, struct qv_arena *arena);

/* Adds to each lane's bound, rounding down, at most what its least value over ranges->subset
 * exceeds that over the box. The coefficients are [input][lane], and count only where `live`. */
void qv_refund_add(const struct qv_graph *graph, const struct qv_ranges *ranges,
                   const double *coefficients, const bool *live, double *room,
                   double bound[QV_LANES]);

#endif
