/* The proofs of the linear method and of `pivot`. Each function does nothing without a block. */
#ifndef QV_EQUILIBRIUM_RECORD_H
#define QV_EQUILIBRIUM_RECORD_H

#include "equilibrium/claim.h"
#include "proof/proof.h"

/* A claim on the goal that the system is aimed at, whose least is positive. */
void qv_system_record_refutation(struct qv_proof_block *block, const struct qv_system *system,
                                 const struct qv_loop_claim *claim);

/* A round of narrowing starts with its slopes and the claim that fell short, which may be NULL.
 * Each end that it moves follows. */
void qv_system_record_round(struct qv_proof_block *block, const struct qv_system *system,
                            const double *slopes, const struct qv_loop_claim *claim);
void qv_system_record_end(struct qv_proof_block *block, size_t neuron, bool upper, float price);
void qv_system_record_round_over(struct qv_proof_block *block);

/* Spans whose image under these slopes lies strictly inside them; see inflate.h. */
void qv_system_record_trial(struct qv_proof_block *block, const struct qv_system *system,
                            const double *slopes, struct qv_spans trial);

/* Gives the block of one side of a neuron. `block` goes on with the other. */
struct qv_proof_block *qv_system_record_side(struct qv_proof_block *block,
                                             const struct qv_system *system, size_t neuron,
                                             bool active);

#endif
