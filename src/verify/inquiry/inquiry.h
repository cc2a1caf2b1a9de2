/* What optimize and compare share: the region of one query, and the engines' turns on it. */
#ifndef QV_VERIFY_INQUIRY_INQUIRY_H
#define QV_VERIFY_INQUIRY_INQUIRY_H

#include "verify/plan.h"
#include "verify/result.h"

struct qv_inquiry {
    struct qv_arena arena;
    const struct qv_plan *plan;
    struct qv_desk *desk;
    const double *sample;    /* NULL without samples */
    struct qv_region region; /* the range in force, without a radius */
    struct qv_random random;
};

/* Loads query `number` and describes it in the desk's result, which is unknown so far. False if
 * memory runs out. The caller releases the arena either way. */
bool qv_inquiry_load(struct qv_inquiry *inquiry, const struct qv_plan *plan, size_t number,
                     struct qv_desk *desk);

/* Runs the plan's engines on a query, and notes their trust in the result. Takes an inquiry. */
void qv_inquiry_decide(void *context, struct qv_query *query, double deadline);

/* Whether the engines of the plan are `auto`, or include this one. */
bool qv_inquiry_may_use(const struct qv_inquiry *inquiry, const char *engine);

/* Leaves the result unknown, for lack of time if the reason is empty. */
void qv_inquiry_leave_open(struct qv_inquiry *inquiry, const char *reason);

/* Refuses the options that only verify and radius understand. */
bool qv_inquiry_check_options(const struct qv_plan *plan, const char *command,
                              struct qv_error *error);

#endif
