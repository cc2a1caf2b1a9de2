/* Planted inputs, followed through an engine's own steps to trap the first that loses them. A whole
 * run can hide such a step, since the attack usually meets the counterexample first.
 *
 * `values` are those of one input on the query's graph. A trap adds the number of claims that it
 * tried to `tried`, and is false with the first wrong one in `fault`. */
#ifndef TESTS_DIFFERENTIAL_TRAPS_H
#define TESTS_DIFFERENTIAL_TRAPS_H

#include "ir/query.h"

/* Walks down the tree of `branch` towards an input that breaks the property. */
bool trap_branch(struct qv_query *query, double *const *values, uint64_t *tried,
                 struct qv_error *fault);

/* The same through the boxes of `bisect`. */
bool trap_bisect(struct qv_query *query, const double *input, uint64_t *tried,
                 struct qv_error *fault);

/* Tries the rows of `mip` on any input, then the cuts at random points of boxes that hold it. */
bool trap_cuts(struct qv_query *query, double *const *values, uint64_t *tried,
               struct qv_error *fault);

#endif
