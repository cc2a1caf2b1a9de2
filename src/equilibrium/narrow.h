/* Narrowing the sums of a system.
 *
 * With a slope D for each neuron, the rows of (I - V D)^-1 are multipliers that substitute each sum
 * by the inputs, and leave only how far each neuron can lie from its line. */
#ifndef QV_EQUILIBRIUM_NARROW_H
#define QV_EQUILIBRIUM_NARROW_H

#include "equilibrium/record.h"

struct qv_narrower {
    const struct qv_system *system;
    bool thorough; /* it also narrows the sums whose sign is known */
    double *slope; /* each a float32 */
    struct qv_matrix inverse;
    struct qv_matrix multipliers, weights; /* of the sums that are being narrowed */
    size_t *chosen;
};

/* The caller asks the arena whether it failed. */
struct qv_narrower qv_narrower_new(const struct qv_system *system, struct qv_arena *arena);

/* Takes the slope of each neuron's chord. False if the inverse is lost to rounding. */
bool qv_narrower_slant(struct qv_narrower *narrower, struct qv_spans spans);

/* The multipliers that substitute one of the goal's rows. Their least bounds that row. */
void qv_narrower_substitute(const struct qv_narrower *narrower, size_t row,
                            struct qv_loop_claim *claim);

/* Bounds every sum of the solutions within the spans, perhaps more widely than they do. */
void qv_narrower_image(struct qv_narrower *narrower, struct qv_spans spans, struct qv_spans image);

/* A claim that fell short of 0 by `gap`. That is all that a solution can spend on leaving the
 * claim's best corner, so a multiple of the claim strengthens the bound on a sum. */
struct qv_shortfall {
    const struct qv_loop_claim *claim;
    double gap;
    float *price; /* per sum and side: the multiple that served last, or 0 */
};

/* Narrows the sums, and records that. The shortfall may be NULL. False if a span comes out empty.
 */
bool qv_narrower_run(struct qv_narrower *narrower, struct qv_spans spans,
                     const struct qv_shortfall *shortfall, struct qv_proof_block *block);

static inline bool qv_spans_straddle(struct qv_spans spans, size_t i)
{
    return spans.lower[i] < 0 && spans.upper[i] > 0;
}

/* Of the triangle of a neuron that straddles 0. */
static inline double qv_spans_height(struct qv_spans spans, size_t i)
{
    return -spans.lower[i] * spans.upper[i] / (spans.upper[i] - spans.lower[i]);
}

#endif
