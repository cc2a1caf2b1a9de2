/* Recording a proof while engines search. docs/certificates.md says what each step proves.
 *
 * A proof is a tree of blocks, each a list of steps. The checker keeps a range for every variable,
 * and each step narrows them by what the checker itself can derive from the step's hints. No step
 * states its result, so a poor hint is harmless and a needless step only costs time. Variables are
 * those of query->graph.
 *
 * query->proof is NULL unless a proof is wanted. Every function that takes a block does nothing
 * with NULL, and one that cannot get memory gives NULL and spoils the proof. Different threads may
 * write to different blocks.
 *
 * An engine that records all that it relies on has QV_TRUST_CHECKED in the table of engines. It
 * records in the root whatever it writes to query->ranges, and a block for each goal that it closes
 * other than by the ranges alone. The checker rounds to about 2^-24 of each sum's magnitude. On
 * float nodes the bands leave room for that; elsewhere a bound should clear 0 by QV_PROOF_MARGIN of
 * the magnitudes that went into it. Multipliers are stored as float32, so confirm those. */
#ifndef QV_PROOF_PROOF_H
#define QV_PROOF_PROOF_H

#include "ir/query.h"
#include "proof/format.h"

#define QV_PROOF_MARGIN 0x1p-22

struct qv_proof_block;

/* Starts to record a query that no engine has seen. The query does not free the proof. NULL if
 * memory runs out. */
struct qv_proof *qv_proof_new(struct qv_query *query);
void qv_proof_free(struct qv_proof *proof);

/* For an engine that has run out of memory for its own records. */
void qv_proof_spoil(struct qv_proof *proof);

/* The size of the steps, or 0 if the proof is spoilt; and the steps themselves. */
size_t qv_proof_size(const struct qv_proof *proof);
void qv_proof_copy(const struct qv_proof *proof, uint8_t *bytes);

/* The variable of an element, and of one of its helpers. */
uint32_t qv_proof_element(const struct qv_proof *proof, qv_id node, size_t index);
uint32_t qv_proof_helper(const struct qv_proof *proof, qv_id node, size_t index, size_t helper);

/* Blocks. */

/* Its steps hold for the whole region. NULL without a proof. */
struct qv_proof_block *qv_proof_root(struct qv_proof *proof);

/* A block that is in no tree yet. Give it to qv_proof_goal or qv_proof_adopt, or discard it. */
struct qv_proof_block *qv_proof_draft(struct qv_proof *proof);
void qv_proof_discard(struct qv_proof_block *draft);

/* The draft's steps refute a goal: they start from its rows and end with an empty range or a
 * positive bound. The draft must be complete by the time that the proof is written. */
void qv_proof_goal(struct qv_proof_block *block, size_t goal, struct qv_proof_block *draft);

/* The draft's steps are taken at this point, as the block's own. */
void qv_proof_adopt(struct qv_proof_block *block, struct qv_proof_block *draft);

/* Drops a block's steps, and the blocks within it. */
void qv_proof_clear(struct qv_proof_block *block);

/* A split. Gives the block that must refute `variable < threshold` if `below`, or else
 * `variable >= threshold`, and `block` goes on with the opposite. So a tree of splits that ends in
 * a bound on the variable itself is an inner proof of its range. Outside a goal, to refute is to
 * close every goal that is still open and to rule out overflow. */
struct qv_proof_block *qv_proof_split(struct qv_proof_block *block, uint32_t variable, bool below,
                                      double threshold);

/* Steps. */

/* Interval arithmetic on every node whose sources have changed. */
void qv_proof_propagate(struct qv_proof_block *block);

/* Propagates up to a node, then bounds these elements of it from both sides by substituting lines
 * back, as far as node `stop`. Without `elements` the checker takes those that a table bends on or
 * a maximum reads. Elements rise. */
void qv_proof_narrow(struct qv_proof_block *block, qv_id node, const uint32_t *elements,
                     size_t count, qv_id stop);

/* The slopes of the lines below and above a neuron. */
struct qv_proof_slopes {
    uint32_t variable;
    float below, above;
};

/* Replaces all earlier slopes. Other neurons get those of their hull at the middle of the range. */
void qv_proof_slopes(struct qv_proof_block *block, const struct qv_proof_slopes *slopes,
                     size_t count);

/* A multiplier of a variable or of a fact. */
struct qv_proof_factor {
    uint32_t of;
    float value;
};

/* A cut on a neuron whose source is an element s = w * x + b of an AFFINE node. The neuron's term
 * gains weight * relu(s - at), and the bound loses weight times a linear function of x that is at
 * least that over their box. Its coefficients are share_i * w_i, with
 *     share_i = clamp(centre - sign(w_i) * tilt of x_i, 0, 1).
 * Shares of 0 and 1 give the facets of the ideal formulation of ReLU. */
struct qv_proof_knee {
    uint32_t neuron;
    float weight, centre;
    double at;
};

/* A lower bound on the sum of the facts, plus or minus a target. A neuron y = table(x) whose
 * coefficient is g adds the least of g * y - q * x, and adds q to the coefficient of x. */
struct qv_proof_bound {
    /* With QV_BOUND_LEAST the bound narrows the target from below, and with QV_BOUND_MOST, which
     * negates it, from above. With neither, a positive bound refutes. With QV_BOUND_LINES each q
     * starts as g times the slope of the neuron's line, and otherwise as 0. */
    unsigned flags;
    uint32_t target;
    size_t fact_count;
    const struct qv_proof_factor *facts; /* none negative */
    /* Added to the q of a neuron, in any order. Helper k of a maximum that is not chained stands
     * for the q of its member k. */
    size_t count;
    const struct qv_proof_factor *multipliers;
    /* At most one for a neuron. A variable that is not listed has a tilt of 0. */
    size_t knee_count, tilt_count;
    const struct qv_proof_knee *knees;
    const struct qv_proof_factor *tilts;
    /* The tilts of the first inputs may come as bytes instead, in 128ths. */
    size_t input_tilt_count;
    const int8_t *input_tilts;
};

void qv_proof_bound(struct qv_proof_block *block, const struct qv_proof_bound *bound);

/* After a bound without a target or knees that fell short of 0: narrows the source of a neuron,
 * from above if `lower`, by `price` times that bound. The price keeps its upper 16 bits,
 * QV_PRICE_BITS. */
#define QV_PRICE_BITS 0xffff0000U
void qv_proof_tighten(struct qv_proof_block *block, uint32_t neuron, bool lower, float price);

/* What a neuron passes on of a coefficient that a tightening gives it: at the slope `undoing` the
 * part that cancels its coefficient in the bound, and the rest at the slope `below` or `above`. */
struct qv_proof_pass {
    uint32_t variable;
    float below, above, undoing;
};

/* These last as long as the bound does. Other neurons pass nothing on. The step also
 * takes the bound again on the neurons' present ranges. */
void qv_proof_passes(struct qv_proof_block *block, const struct qv_proof_pass *passes,
                     size_t count);

/* After such a bound: narrows each input to what it alone can spend of the gap. */
void qv_proof_clip(struct qv_proof_block *block);

/* In a goal a - b + constant <= 0 over rising staircases: makes the fact that bounds
 * first * source(a) - second * source(b) over the levels at which the two can meet. */
void qv_proof_meet(struct qv_proof_block *block, float first, float second);

/* In any goal: bounds its rows by the checker's own lines, in the cases of qv_goal_split. This
 * writes steps for a goal that back-substitution has closed. */
void qv_proof_goal_by_lines(struct qv_query *query, const struct qv_goal *goal);

/* Writes an element of a MAX node as m + relu(x - m), member by member, for the rest of the block.
 * `members` are elements of its source, and must include all that can exceed the others. For
 * members[k], k >= 1, helper 2k - 2 is then the difference and helper 2k - 1 its ReLU. */
void qv_proof_chain(struct qv_proof_block *block, qv_id node, size_t index, const uint32_t *members,
                    size_t count);

/* Refutes by evaluating every input that is left. */
void qv_proof_points(struct qv_proof_block *block);

/* The fields of a step that is written elsewhere. A whole number takes seven bits to a byte. */
void qv_proof_put_whole(struct qv_proof_block *block, uint64_t value);
void qv_proof_put_float(struct qv_proof_block *block, float value);
void qv_proof_put_double(struct qv_proof_block *block, double value);
void qv_proof_put_bytes(struct qv_proof_block *block, const void *bytes, size_t count);
void qv_proof_put_factors(struct qv_proof_block *block, const struct qv_proof_factor *factors,
                          size_t count);

#endif
