/* Error consolidation and the inclusion check of M-zonotopes (Mueller et al., Abstract
 * Interpretation of Fixpoint Iterators with Applications to Neural Networks, PLDI 2023).
 *
 * Inclusion is hard to decide between zonotopes, but easy where the outer one has a generator for
 * each dimension: in their coordinates it is a box. */
#ifndef QV_ZONOTOPE_BASIS_H
#define QV_ZONOTOPE_BASIS_H

#include "zonotope/zonotope.h"

struct qv_zonotope_basis {
    struct qv_matrix vectors; /* one to a row, nearly orthonormal */
    double defect;            /* at least the largest row sum of |vectors * vectors' - I| */
    double *extent;           /* along each vector, of the zonotope that was consolidated last */

    struct qv_matrix columns, coordinates, square[2];
    double *sums;
};

/* The axes, for zonotopes of the same shape as this one. The caller asks the arena whether it
 * failed. */
struct qv_zonotope_basis qv_zonotope_basis_new(struct qv_arena *arena,
                                               const struct qv_zonotope *like);

/* Turns the basis towards the principal axes of the first `count` generators that are not shared.
 */
void qv_zonotope_basis_fit(struct qv_zonotope_basis *basis, const struct qv_zonotope *zonotope,
                           size_t count);

/* By how much consolidation widens each extent: times 1 + relative, and then by `absolute`. */
struct qv_zonotope_growth {
    double relative, absolute;
};

/* Replaces those generators by one along each vector of the basis. They come first, so there must
 * be room for them. */
void qv_zonotope_consolidate(struct qv_zonotope *zonotope, size_t count,
                             struct qv_zonotope_basis *basis, struct qv_zonotope_growth growth);

/* True only if `inner` lies in `outer` for each value of the shared generators. All the generators
 * of `outer` that are not shared must come from the last consolidation in this basis. */
bool qv_zonotope_contains(const struct qv_zonotope *outer, struct qv_zonotope_basis *basis,
                          const struct qv_zonotope *inner);

#endif
