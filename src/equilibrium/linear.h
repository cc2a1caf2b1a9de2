/* The linear method: bounds on a fixed point from linear solves, with nothing unrolled. */
#ifndef QV_EQUILIBRIUM_LINEAR_H
#define QV_EQUILIBRIUM_LINEAR_H

#include "equilibrium/system.h"

/* The engine `linear`: narrows every loop until little changes, and bounds the goals. */
void qv_linear_run(struct qv_query *query);

/* The same, but it leaves neurons whose sign is known, and stops once the goals are closed. */
void qv_linear_glance(struct qv_query *query);

/* Makes sure that it has run, and gives the system of the last loop for a search. NULL if there is
 * nothing left to do, or after giving up. */
struct qv_system *qv_linear_prepare(struct qv_query *query);

#endif
