/* The linear method: bounds on a fixed point from linear solves, with nothing unrolled. */
#ifndef QV_EQUILIBRIUM_LINEAR_H
#define QV_EQUILIBRIUM_LINEAR_H

#include "ir/query.h"

/* The bit of query->narrowed that says that it has run. */
enum { QV_NARROWED_LOOPS = 1 << 16 };

/* The engine `linear`: narrows every loop until little changes, and bounds the goals. */
void qv_linear_run(struct qv_query *query);

/* The same, but it stops once the goals are closed. */
void qv_linear_glance(struct qv_query *query);

#endif
