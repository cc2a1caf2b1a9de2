/* --estimate: for a query that stays unknown, a bound on the share of its inputs that break the
 * property, from random ones. It holds with some confidence, and is no proof. */
#ifndef QV_VERIFY_ESTIMATE_H
#define QV_VERIFY_ESTIMATE_H

#include "verify/decide.h"

/* Reads --estimate and --confidence. */
bool qv_estimate_read(struct qv_plan *plan, struct qv_error *error);

/* When the engines must stop, so that there is time for the estimate. */
double qv_estimate_start(const struct qv_decider *decider, double deadline);

/* Does nothing unless the loaded query is unknown. An input that breaks the property falsifies it.
 */
void qv_estimate_run(struct qv_decider *decider, double deadline, struct qv_desk *desk);

/* The exact upper bound on a share of which `bad` of `draws` independent trials were (Clopper and
 * Pearson, Biometrika, 1934). */
double qv_estimate_share(uint64_t draws, uint64_t bad, double confidence);

#endif
