/* Branch and bound on the neurons of a loop. */
#ifndef QV_EQUILIBRIUM_SEARCH_H
#define QV_EQUILIBRIUM_SEARCH_H

#include "ir/query.h"

/* What `branch` does on a graph with a loop. */
void qv_equilibrium_search(struct qv_query *query);

#endif
