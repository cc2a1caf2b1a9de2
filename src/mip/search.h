/* Deciding a query's goals with the solver. */
#ifndef QV_MIP_SEARCH_H
#define QV_MIP_SEARCH_H

#include "mip/attempt.h"

/* Goes through the open goals, those that the best input comes closest to first. */
void qv_mip_search(const struct qv_session *session);

#endif
