/* Writing down the bounds of a bundle's lanes, when a proof is wanted. */
#ifndef QV_REFINE_TRACE_H
#define QV_REFINE_TRACE_H

#include "proof/proof.h"
#include "refine/bundle.h"

struct qv_lane_trace {
    struct qv_proof_factor *facts, *multipliers;
    struct qv_proof_knee *knees;
    int8_t *tilts;
};

/* False if memory runs out. */
bool qv_lane_trace_init(struct qv_lane_trace *trace, struct qv_bundle *bundle);

/* After qv_bundle_solve. */
void qv_lane_trace_bound(const struct qv_lane_trace *trace, const struct qv_bundle *bundle,
                         size_t lane, struct qv_proof_block *block);

/* Gives the block of a bend's first arm. `block` goes on as that of the second. */
struct qv_proof_block *qv_lane_trace_split(const struct qv_terrain *terrain, size_t v,
                                           struct qv_proof_block *block);

#endif
