/* The search that halves boxes of inputs, on as many threads as the query may use. */
#ifndef QV_BISECT_SEARCH_H
#define QV_BISECT_SEARCH_H

#include "bisect/net.h"

/* A search for the query's open goals, or NULL if the network is too large for one. */
struct qv_bisection *qv_bisection_new(struct qv_query *query);
void qv_bisection_free(struct qv_bisection *search);

const struct qv_bisect_net *qv_bisection_net(const struct qv_bisection *search);

/* Goes on from where it stopped, until the query's deadline, and closes the goals that no box is
 * open for. True if more time could help. */
bool qv_bisection_run(struct qv_bisection *search);

#endif
