/* The multipliers that one backward pass used, kept so that a certificate can repeat it. */
#ifndef QV_BOUND_TRACE_H
#define QV_BOUND_TRACE_H

#include "bound/backward.h"
#include "proof/proof.h"

struct qv_trace;

/* Makes the passes leave their multipliers from now on. NULL if memory runs out. */
struct qv_trace *qv_trace_new(const struct qv_query *query, struct qv_backward *backward,
                              struct qv_arena *arena);

/* Takes note of the choices of the pass that has just run, and lowers its bounds by what the
 * checker may lose on multipliers in float32. */
void qv_trace_take(struct qv_trace *trace, const struct qv_choices *choices,
                   double bounds[QV_LANES]);

/* Writes one lane of that pass as a step. `bound` has its flags, and its target or facts. */
void qv_trace_write(struct qv_trace *trace, int lane, struct qv_proof_block *block,
                    struct qv_proof_bound bound);

#endif
