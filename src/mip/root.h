/* How strong the root relaxation is. */
#ifndef QV_MIP_ROOT_H
#define QV_MIP_ROOT_H

#include "mip/adviser.h"

/* The least cost of an encoding's relaxation, after as many rounds as the adviser finds cuts in, or
 * fewer once the bound is above `enough` or the deadline has passed. Minus infinity if the solver
 * fails. */
double qv_root_relax(struct qv_solver *solver, struct qv_adviser *adviser, double enough,
                     double deadline);

/* Bounds the margin before output rounding, over the whole region, by the relaxation without and
 * with the settings' root cuts. `root` holds true bounds all along, so the caller may be killed. */
void qv_root_measure(const struct qv_query *query, double deadline, struct qv_root *root);

#endif
