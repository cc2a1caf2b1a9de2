/* Bounds from the dual gap.
 *
 * The multipliers of a relaxation give one inequality that every wanted solution obeys: moving
 * the variables away from their cheapest corner costs at most the gap. A sum can then rise only as
 * far as a fractional knapsack allows. */
#ifndef QV_CUT_BUDGET_H
#define QV_CUT_BUDGET_H

#include <stddef.h>

/* At least the largest side * (gain . t) over 0 <= t <= 1 with cost . t <= budget, where costs and
 * budget are at least 0. `price` is the knapsack's multiplier: any positive guess, which is
 * improved for the next call. O(count). */
double qv_cut_budget(size_t count, const double *gain, const double *cost, double budget, int side,
                     double *price);

#endif
