/* Runs the separators on every neuron of an encoding, and selects among their cuts. */
#ifndef QV_MIP_SEPARATE_H
#define QV_MIP_SEPARATE_H

#include "mip/encoding.h"
#include "mip/solver.h"

/* NULL if memory runs out. The encoding must be complete, and outlive it. */
struct qv_separator *qv_separator_new(const struct qv_encoding *encoding);
void qv_separator_free(struct qv_separator *separator);

/* Appends the deepest cuts at a point to `advice`, within whose bounds they hold. Returns how many.
 */
int qv_separator_run(struct qv_separator *separator, const double *point, struct qv_advice *advice);

#endif
