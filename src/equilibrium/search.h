/* Branch and bound on the neurons of a loop. */
#ifndef QV_EQUILIBRIUM_SEARCH_H
#define QV_EQUILIBRIUM_SEARCH_H

#include "ir/query.h"

/* The engine `pivot`. */
void qv_pivot_run(struct qv_query *query);

#endif
