/* Input splitting, for regions in which few inputs vary. docs/bisect.md describes it. */
#ifndef QV_BISECT_BISECT_H
#define QV_BISECT_BISECT_H

#include "ir/query.h"

/* The engine. It starts with DeepPoly unless that has run, and uses qv_query_threads threads. */
void qv_bisect_run(struct qv_query *query);

/* Shares the query's time between this search and one that splits neurons, as --branching and the
 * number of free inputs suggest. `neurons` starts afresh on the open goals at each of its turns. */
void qv_bisect_share(struct qv_query *query, void (*neurons)(struct qv_query *));

#endif
