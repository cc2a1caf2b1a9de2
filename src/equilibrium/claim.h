/* Bounds on a system from multipliers. This is all that the linear method and the search trust.
 *
 * For any q, every solution has q'(P x + V z + p - v) = 0, up to the slop. The left side is a sum
 * over the inputs and the neurons, each of which takes at least its least over a box or a triangle.
 * Adding one v to it bounds that v. An inverse only proposes q, so its error costs a little of the
 * bound and none of its truth. */
#ifndef QV_EQUILIBRIUM_CLAIM_H
#define QV_EQUILIBRIUM_CLAIM_H

#include "equilibrium/system.h"

struct qv_loop_claim {
    double *multiplier; /* q */
    double *weight;     /* q'[P V] */
    double constant, error;
};

/* The caller asks the arena whether it failed. */
struct qv_loop_claim qv_loop_claim_new(const struct qv_system *system, struct qv_arena *arena);

/* Derives the constant and the error from the multipliers; qv_loop_claim_weigh also the weights. */
void qv_loop_claim_settle(const struct qv_system *system, struct qv_loop_claim *claim);
void qv_loop_claim_weigh(const struct qv_system *system, struct qv_loop_claim *claim);

/* The ranges of the sums in some part of the region. */
struct qv_spans {
    double *lower, *upper;
};

/* The caller asks the arena whether it failed. */
struct qv_spans qv_spans_new(const struct qv_system *system, struct qv_arena *arena);
void qv_spans_copy(struct qv_spans from, struct qv_spans to, size_t count);

struct qv_loop_claim_least {
    double value; /* rounded down, and never NaN */
    double slope; /* of that in the price */
};

/* The least of sign * own + price * other, with a sign of 1 or -1 and a price of at least 0. */
struct qv_loop_claim_least qv_loop_claim_least_of_two(const struct qv_system *system,
                                                      struct qv_spans spans,
                                                      const struct qv_loop_claim *own, double sign,
                                                      const struct qv_loop_claim *other,
                                                      double price);

/* If this is positive, there is no solution within the spans. */
static inline double qv_loop_claim_least(const struct qv_system *system, struct qv_spans spans,
                                         const struct qv_loop_claim *claim)
{
    return qv_loop_claim_least_of_two(system, spans, claim, 1, claim, 0).value;
}

/* Adds v_k to a claim that is weighed, so that its least bounds v_k. */
static inline void qv_loop_claim_add_sum(const struct qv_system *system,
                                         struct qv_loop_claim *claim, size_t k)
{
    claim->multiplier[k] -= 1;
    claim->error += system->slop[k];
}

#endif
