/* Deciding a query whose region is a pattern, under one runtime. */
#ifndef QV_VERIFY_PATTERN_SURVEY_H
#define QV_VERIFY_PATTERN_SURVEY_H

#include "verify/decide.h"
#include "verify/pattern/pattern.h"

struct qv_survey {
    /* The caller sets these, and zeroes the rest. */
    const struct qv_decider *decider;
    const struct qv_profile *profile;
    const struct qv_front *front; /* if engines work behind it */
    struct qv_desk *desk;
    const unsigned *threads;
    double deadline;
    struct qv_random random;

    struct qv_arena arena;
    const struct qv_plan *plan;
    const struct qv_property *property;
    const struct qv_graph *graph; /* as engines see it */
    bool exact;                   /* the device computes just what the evaluator does */

    /* It is verified unless something says otherwise. The lower end of the margin covers the parts
     * of the region that have been settled. */
    struct qv_finding finding;
    bool stray; /* the engines' counterexample lies outside the radius */
};

/* `box` bounds the inputs that change, in the model's own terms. */
struct qv_finding qv_survey_run(struct qv_survey *survey, struct qv_box box);

/* The rest is for the two searches, which give up with a reason or settle all of the region. */
void qv_union_search(struct qv_survey *survey, struct qv_box box);
void qv_brightness_search(struct qv_survey *survey);

/* Whether an engine may run: under auto, or by name. */
static inline bool qv_survey_allows(const struct qv_survey *survey, const char *engine)
{
    return qv_lineup_allows(&survey->plan->lineup, engine);
}

/* Leaves the query unknown, unless a counterexample is found. The first reason is kept. */
void qv_survey_give_up(struct qv_survey *survey, const char *format, ...) QV_PRINTF(2);

/* Whether it is falsified, has a stray, or is out of time; in which case it gives up. */
bool qv_survey_over(struct qv_survey *survey);

/* Evaluates an input of the model itself, which must lie in the region. True if that falsifies. */
bool qv_survey_replay(struct qv_survey *survey, const double *input);

/* Tries to prove a box of the engines' inputs, or a subset of it if that is not NULL, by bounds
 * alone. It may hold inputs that are not in the region. `lower` receives a bound on its margin. */
bool qv_survey_bound(struct qv_survey *survey, struct qv_box box, const struct qv_subset *subset,
                     double deadline, double *lower);

/* Runs the engines on a box that lies within the region, and leaves a counterexample of theirs in
 * `found`. The caller accounts for the finding. */
struct qv_finding qv_survey_solve(struct qv_survey *survey, struct qv_box box, double deadline,
                                  double *found);

/* Accounts for a part of the region that is verified. */
void qv_survey_settle(struct qv_survey *survey, double lower);

#endif
