/* What optimize and compare print where verify prints its property and its table. */
#ifndef QV_CLI_ANSWERS_H
#define QV_CLI_ANSWERS_H

#include "verify/batch.h"

#include <stdio.h>

void qv_answers_question(FILE *stream, const struct qv_plan *plan);
void qv_answers_heading(FILE *stream, const struct qv_plan *plan);

/* The cells of a row up to its seconds. */
void qv_answers_cells(FILE *stream, const struct qv_plan *plan, const struct qv_result *result);

/* A line for each of optimize's points. */
void qv_answers_points(FILE *stream, const struct qv_plan *plan, const struct qv_result *result,
                       const double *payload);

#endif
