/* The engine that tries every input of a small region, on all the query's threads. */
#ifndef QV_ATTACK_ENUMERATE_H
#define QV_ATTACK_ENUMERATE_H

#include "ir/query.h"

/* The number of inputs to try, at most: whole numbers or float32 values, and only one per step
 * where all that reads the input is a staircase. Infinite for a range of ideal reals. */
double qv_enumerate_size(const struct qv_query *query);

/* Gives up at once, with a reason, if the region cannot be finished before the deadline. Where it
 * finishes on a graph that does not round, the query's margin is exact. It stops at the first
 * counterexample unless the region takes only milliseconds. */
void qv_enumerate_run(struct qv_query *query);

#endif
