/* A gate's outcome as JUnit XML: a suite for each check, and a case for each requirement. */
#ifndef QV_CLI_RELEASE_JUNIT_H
#define QV_CLI_RELEASE_JUNIT_H

#include "cli/release/archive.h"
#include "cli/release/spec.h"

/* What has come of one check. */
struct qv_verdicts {
    struct qv_archive results;
    json_t *requirements; /* NULL until it is judged */
    double seconds;
};

/* A check that is not judged is an error, with the text of `cause`. */
void qv_junit_write(FILE *stream, const struct qv_spec *spec, const struct qv_verdicts *verdicts,
                    const char *cause);

#endif
