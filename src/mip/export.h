/* A query as a program for other solvers. It has no objective, and a solution if some input of the
 * region breaks the property. Columns x0, x1, ... are that input. */
#ifndef QV_MIP_EXPORT_H
#define QV_MIP_EXPORT_H

#include "ir/query.h"

#include <stdio.h>

/* These narrow the query's ranges as its settings ask. The caller checks the stream. */
bool qv_mip_write_mps(struct qv_query *query, FILE *stream, struct qv_error *error);
bool qv_mip_write_lp(struct qv_query *query, FILE *stream, struct qv_error *error);

#endif
