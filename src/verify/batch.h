/* The pending queries of a plan, on all the cores that its options allow. */
#ifndef QV_VERIFY_BATCH_H
#define QV_VERIFY_BATCH_H

#include "verify/plan.h"
#include "verify/workers.h"

struct qv_tally {
    size_t outcomes[QV_OUTCOME_COUNT];
    size_t total;
    double seconds; /* on the clock */
};

/* For a plan that verifies or searches radii. The tally is up to date whenever the observer is
 * called, and its total falls short of their number if the observer stops the work. */
bool qv_batch_run(const struct qv_plan *plan, const struct qv_observer *observer,
                  struct qv_tally *tally, struct qv_error *error);

#endif
