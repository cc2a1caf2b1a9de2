/* Deciding a query's goals with the solver, in this process. */
#ifndef QV_MIP_SEARCH_H
#define QV_MIP_SEARCH_H

#include "ir/query.h"

/* Called whenever the query has a closed goal, a better input or a reason to show. */
struct qv_listener {
    void (*notify)(void *context, const struct qv_query *query);
    void *context;
};

/* Goes through the open goals, those that the best input comes closest to first. It does not watch
 * the deadline while the solver runs. */
void qv_mip_search(struct qv_query *query, struct qv_counters *counters,
                   struct qv_listener listener);

#endif
