/* The relaxations of Tjandraatmadja, Anderson, Huchette, Ma, Patel and Vielma (NeurIPS 2020), and
 * the choice among them. docs/relaxations.md describes them. */
#ifndef QV_BOUND_METHODS_H
#define QV_BOUND_METHODS_H

#include "ir/query.h"

/* Narrows the ranges as the setting `bounds` asks, unless that has been done. Closes no goal. */
void qv_bounds_narrow(struct qv_query *query);

/* The engines. */
void qv_fastc2v_run(struct qv_query *query);
void qv_lp_run(struct qv_query *query);
void qv_optc2v_run(struct qv_query *query);

#endif
