/* The steps that make a plan, in their order. `sample` is scratch room. */
#ifndef QV_VERIFY_PLAN_STEPS_H
#define QV_VERIFY_PLAN_STEPS_H

#include "verify/plan.h"

/* Reads the model, adds the options that it carries to the user's, and sets the units. */
bool qv_plan_open(struct qv_plan *plan, const struct qv_options *user, bool held,
                  struct qv_error *error);

/* Reads and checks the samples and the property. */
bool qv_plan_ask(struct qv_plan *plan, const struct qv_held_samples *held, struct qv_sample *sample,
                 struct qv_error *error);

/* Makes the graphs that are checked, now that the regions are known. */
bool qv_plan_deploy(struct qv_plan *plan, struct qv_sample *sample, struct qv_error *error);

#endif
