/* The native branch and bound. docs/engines.md describes it. */
#ifndef QV_BRANCH_BRANCH_H
#define QV_BRANCH_BRANCH_H

#include "ir/query.h"

/* The engine. It starts with DeepPoly unless that has run, and uses qv_query_threads threads. */
void qv_branch_run(struct qv_query *query);

/* Its search on a slice alone, without DeepPoly first and without turns for bisect. */
void qv_branch_search(struct qv_query *query);

#endif
