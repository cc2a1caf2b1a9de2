/* Behind a softmax, goals can only be made of comparisons on one output. A comparison on several,
 * such as y[3] - y[1] >= 0.5, implies some of those, since the outputs are bounded and share a sum.
 */
#ifndef QV_IR_IMPLIED_H
#define QV_IR_IMPLIED_H

#include "ir/query.h"

/* Whether the query has such a comparison. */
bool qv_implied_apply(const struct qv_query *query);

/* Replaces the goals by ones that have the implied comparisons too. The checker does not derive
 * those, so this does nothing while a proof is recorded. */
void qv_implied_add(struct qv_query *query);

#endif
