/* --iterations and the options that go with it. */
#ifndef QV_VERIFY_ITERATIONS_H
#define QV_VERIFY_ITERATIONS_H

#include "ir/loop_deploy.h"
#include "verify/subject.h"

/* Unrolls the profile's loops if the options ask for it, and refuses options that do not suit the
 * model. The profile owns the new graph. */
bool qv_iterations_apply(struct qv_profile *profile, const struct qv_options *options,
                         struct qv_unrolled *unrolled, struct qv_error *error);

static inline const char *qv_iterations_solver(const struct qv_options *options)
{
    return options->splitting.whole == QV_PEACEMAN_RACHFORD ? "Peaceman-Rachford"
                                                            : "forward-backward";
}

#endif
