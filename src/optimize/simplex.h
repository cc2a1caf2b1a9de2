/* Ranges of the first sums when inputs are one-hot: a group adds one of its weights, not all. */
#ifndef QV_OPTIMIZE_SIMPLEX_H
#define QV_OPTIMIZE_SIMPLEX_H

#include "optimize/space.h"

/* Tells a query of the groups, and narrows its ranges to inputs that respect them. Its region must
 * be tidy. */
void qv_simplex_narrow(struct qv_query *query, const struct qv_space *space);

#endif
