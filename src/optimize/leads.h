/* Leads of one dequantised score over another, restated in steps. */
#ifndef QV_OPTIMIZE_LEADS_H
#define QV_OPTIMIZE_LEADS_H

#include "ir/query.h"

/* Replaces each row y[a] - y[b] + c <= 0 of the goals by the whole row below the last map that it
 * implies, where that map rises. The engines then compare the two at their accumulators. */
void qv_leads_restate(struct qv_query *query);

#endif
