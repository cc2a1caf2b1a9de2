/* Holding a check's results against its limits and against the last release. */
#ifndef QV_CLI_RELEASE_JUDGE_H
#define QV_CLI_RELEASE_JUDGE_H

#include "cli/release/archive.h"
#include "cli/release/spec.h"

/* Gives an array of requirement records, of which there is at least one; NULL on failure. `status`
 * is that of the command, and `baseline` is empty if the check has none. */
json_t *qv_judge_check(const struct qv_gate_check *check, const struct qv_past_run *run,
                       enum qv_exit status, const struct qv_archive *baseline,
                       struct qv_error *error);

/* How many requirement records in an array have failed. */
size_t qv_judge_failures(const json_t *requirements);

#endif
