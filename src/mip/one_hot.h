/* The one-hot groups of a query's inputs, in its program. */
#ifndef QV_MIP_ONE_HOT_H
#define QV_MIP_ONE_HOT_H

#include "cut/cut.h"
#include "mip/encoding.h"

/* Adds a row for each group whose members are all encoded: they sum to 1. */
void qv_one_hot_require(struct qv_encoding *encoding);

/* Per column, its group plus 1, or 0. The caller frees it. NULL without groups or memory. */
size_t *qv_one_hot_of_columns(const struct qv_encoding *encoding);

/* qv_cut_simplex for a neuron whose inputs are all members of groups. A group's members that it
 * does not read are one more vertex, which is written as 1 less the others. Gives the value of the
 * cut at the point, or infinity if there is none. */
double qv_one_hot_cut(const size_t *group_of, const int *columns, const struct qv_cut_point *point,
                      const double *weight, const double *bias, struct qv_arena *arena,
                      struct qv_cut cut);

#endif
