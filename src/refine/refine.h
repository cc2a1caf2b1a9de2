/* The engine `refine`: narrows the ranges of hidden sums, each by a search of its own. */
#ifndef QV_REFINE_REFINE_H
#define QV_REFINE_REFINE_H

#include "ir/query.h"

/* Whether it is likely to beat `branch` alone. */
bool qv_refine_suits(const struct qv_query *query);

void qv_refine_run(struct qv_query *query);

#endif
