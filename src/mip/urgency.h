/* Which integer column to branch on. */
#ifndef QV_MIP_URGENCY_H
#define QV_MIP_URGENCY_H

#include "mip/encoding.h"
#include "mip/solver.h"

/* Sets the advice's urgencies, and whether to split the inputs. Scratch: one per column. */
void qv_urgency_estimate(const struct qv_encoding *encoding, const struct qv_relaxation *relaxation,
                         struct qv_advice *advice, double *scratch);

#endif
