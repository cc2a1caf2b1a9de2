/* One pass over the stages of a network, which narrows their sums and then tries the goals. */
#ifndef QV_REFINE_PASS_H
#define QV_REFINE_PASS_H

#include "ir/query.h"

/* Spends about so many nodes beyond the roots. Returns the sum of the gaps that the open goals'
 * roots are left with, or NaN if the network is too large. */
double qv_refine_pass(struct qv_query *query, double nodes);

#endif
