/* --counterexamples: each as a .npy that the real runtime takes, and as a picture. */
#ifndef QV_CLI_EVIDENCE_H
#define QV_CLI_EVIDENCE_H

#include "cli/command.h"

/* Makes the folders for those and for certificates, if their options are given. */
bool qv_evidence_prepare(const struct qv_invocation *call, struct qv_error *error);

/* Gives the path of the .npy, which the caller frees; or NULL on failure. */
char *qv_evidence_write(const struct qv_invocation *call, const struct qv_plan *plan,
                        const struct qv_result *result, const double *input,
                        struct qv_error *error);

/* The same for an input that belongs to no query. */
char *qv_evidence_write_as(const struct qv_invocation *call, const struct qv_plan *plan,
                           const char *stem, const double *input, struct qv_error *error);

#endif
