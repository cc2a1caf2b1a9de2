/* Narrows every sum and neuron at a node of the search, from the gap between the relaxation's bound
 * and the cutoff, and adds the edges of each narrowed neuron's hull that the point violates. */
#ifndef QV_MIP_TIGHTEN_H
#define QV_MIP_TIGHTEN_H

#include "mip/encoding.h"
#include "mip/solver.h"

/* NULL if memory runs out. The encoding must be complete, and outlive it. */
struct qv_tightener *qv_tightener_new(const struct qv_encoding *encoding, struct qv_arena *arena);

/* Starts from the bounds in `advice`, which must lie within the relaxation's. With an infinite
 * cutoff only the hulls are used. */
void qv_tightener_run(struct qv_tightener *tightener, const struct qv_relaxation *relaxation,
                      double cutoff, struct qv_advice *advice);

#endif
