/* How strong the root relaxation is. */
#ifndef QV_MIP_ROOT_H
#define QV_MIP_ROOT_H

#include "ir/query.h"

/* Bounds the margin before output rounding, over the whole region, by the relaxation without and
 * with the settings' root cuts. `root` holds true bounds all along, so the caller may be killed. */
void qv_root_measure(const struct qv_query *query, double deadline, struct qv_root *root);

#endif
