/* What optimize is asked: the objective, the side constraints and the kinds of input. */
#ifndef QV_VERIFY_INQUIRY_AIM_H
#define QV_VERIFY_INQUIRY_AIM_H

#include "optimize/space.h"
#include "read/assertion.h"
#include "verify/plan.h"
#include "verify/result.h"

enum { QV_MOST_BEST = 1000 };

enum qv_fixing { QV_FIX_NONE, QV_FIX_SAMPLE, QV_FIX_VALUE };

struct qv_aim {
    bool maximize;
    const char *text;
    bool margin; /* of each sample's class; otherwise `objective` */
    struct qv_objective objective;

    size_t case_count;
    const struct qv_violation *cases;

    /* Per input. A member of a group is spoken of as 0 or 1, and reaches the model as `cold` or
     * `hot`. */
    enum qv_fixing *fixing;
    double *fixed;
    bool *whole;
    size_t *group_of;
    size_t group_count;
    struct qv_one_hot *groups;
    double cold, hot;

    size_t wanted;
    double gap;
};

/* Sets plan->aim, once the network and the samples are known. */
bool qv_aim_read(struct qv_plan *plan, struct qv_error *error);

/* The range that the constraints on that input alone leave to each input. */
void qv_aim_narrow(const struct qv_aim *aim, const struct qv_units *units, double *lower,
                   double *upper);

/* A result's points come in place of its counterexample: this many values, and then the inputs. */
static inline size_t qv_aim_payload(const struct qv_plan *plan)
{
    return plan->aim->wanted * (plan->units.size + 1);
}

static inline const char *qv_aim_status(enum qv_outcome outcome)
{
    return outcome == QV_OUTCOME_VERIFIED  ? "optimal"
           : outcome == QV_OUTCOME_UNKNOWN ? "bounded"
                                           : "infeasible";
}

/* Answers one query, in optimum.c. */
void qv_optimum_search(const struct qv_plan *plan, size_t number, double deadline,
                       struct qv_desk *desk);

#endif
