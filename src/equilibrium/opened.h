/* A loop cut open, so that the engines of feed-forward networks can decide it.
 *
 * How far each neuron lies above its chord's line, t = relu(v) - D v, becomes a further input. The
 * linear method's inverse then gives every sum from x and t alone. What is left of the loop is that
 * relu(v) - D v must equal t, and each row of a goal pays a penalty for the difference. A
 * counterexample pays nothing, so it is one of the opened network too. The converse holds if the
 * penalty is steep enough, and is left to the evaluator. */
#ifndef QV_EQUILIBRIUM_OPENED_H
#define QV_EQUILIBRIUM_OPENED_H

#include "ir/query.h"

/* Runs an engine on the opened network of a query's last loop, and takes over what it finds. */
void qv_opened_run(struct qv_query *query, void (*engine)(struct qv_query *query));

#endif
