/* Writing down what the proof's search claims. Nothing here acts unless search->recording is set,
 * which dives leave off. */
#ifndef QV_BRANCH_TRACE_H
#define QV_BRANCH_TRACE_H

#include "branch/split.h"
#include "proof/proof.h"

/* Takes the room that recording needs. False if memory runs out. */
bool qv_trace_prepare(struct qv_search *search);

/* The proof's variables for a neuron of a slice, and for its sum. */
uint32_t qv_trace_neuron(const struct qv_slice *slice, size_t v);
uint32_t qv_trace_sum(const struct qv_slice *slice, size_t v);

/* Adds a target's rows to a bound that is about to be written to `block`, and whose lists are the
 * last two arguments. Without `weights` each row has 1. */
void qv_trace_weigh(const struct qv_slice *slice, const struct qv_target *target,
                    const float *weights, struct qv_proof_block *block,
                    struct qv_proof_bound *bound, struct qv_proof_factor *facts,
                    struct qv_proof_factor *multipliers);

/* Begins the proof of a target. Gives its draft, and the block of each case within it. */
struct qv_proof_block *qv_trace_target(const struct qv_slice *slice, const struct qv_target *target,
                                       struct qv_proof_block *cases[QV_MOST_CASES]);

/* The multipliers that were confirmed last, unless they have been written already. */
void qv_trace_bound(struct qv_search *search);

/* A sum whose range was `before`, narrowed by intervals; or by a price, from above if `lower`. */
void qv_trace_interval(struct qv_search *search, size_t v, struct qv_range before);
void qv_trace_price(struct qv_search *search, size_t v, bool lower, float price);

/* Intervals have left the target's rows fewer levels. */
void qv_trace_rows(struct qv_search *search);

/* Gives the block of the child that is taken first. The node's own goes on as the other. */
struct qv_proof_block *qv_trace_split(const struct qv_search *search, const struct qv_split *split);

/* Moves the node to a block of its own, which can be cleared if its search starts again. */
void qv_trace_section(struct qv_search *search);

#endif
