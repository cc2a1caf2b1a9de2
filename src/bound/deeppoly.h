/* Back-substitution through one lower and one upper line per neuron (Singh et al., POPL 2019),
 * with the lines taken from the convex hull of each staircase. */
#ifndef QV_BOUND_DEEPPOLY_H
#define QV_BOUND_DEEPPOLY_H

#include "proof/proof.h"

/* One pass over the nodes. After DeepPoly's own lines, a later method chooses others per bound. */
struct qv_sweep {
    enum qv_bounds method;         /* from QV_BOUNDS_DEEPPOLY to QV_BOUNDS_OPTC2V */
    bool narrow;                   /* the ranges */
    bool close;                    /* the goals */
    struct qv_proof_block *within; /* NULL, or where the steps for a goal go */
};

void qv_deeppoly_sweep(struct qv_query *query, struct qv_sweep what);

/* For a query with one goal of one row, whose bound is finite and negative. Narrows a sum to the
 * inputs that reach the goal, and tries to close it. The ranges then hold for those inputs alone.
 * A proof's steps go to the goal's `block`. */
void qv_deeppoly_assume(struct qv_query *query, qv_id id, struct qv_proof_block *block);

/* Narrows the query's ranges, as far as the deadline allows. Closes no goal. */
void qv_deeppoly_narrow(struct qv_query *query);

/* The engine: narrows the ranges and closes the goals that it can. */
void qv_deeppoly_run(struct qv_query *query);

#endif
