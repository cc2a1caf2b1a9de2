/* --resume: going on from the results in the --json file. */
#ifndef QV_CLI_RELEASE_RESUME_H
#define QV_CLI_RELEASE_RESUME_H

#include "cli/listing.h"
#include "cli/output.h"

/* Opens --json with its run record, which this uses up, and with the results that are there. These
 * are marked in the plan, and counted in the tally and the listing. On failure the file is as it
 * was. */
bool qv_resume_open(struct qv_output *json, const struct qv_invocation *call, json_t *run,
                    struct qv_plan *plan, struct qv_listing *listing, struct qv_tally *tally,
                    struct qv_error *error);

/* Fails as that would for the run record, which this uses up, and writes nothing. */
bool qv_resume_check(const char *path, json_t *run, struct qv_error *error);

#endif
