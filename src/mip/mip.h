/* Exact search as a mixed-integer program, on CBC. docs/mip.md describes it. */
#ifndef QV_MIP_MIP_H
#define QV_MIP_MIP_H

#include "ir/query.h"

/* The engine. The goals that it closes rest on the solver's floating-point arithmetic. */
void qv_mip_run(struct qv_query *query);

/* Narrows the ranges as the settings ask. */
void qv_mip_narrow(struct qv_query *query);

#endif
