/* Which integer column to branch on. */
#ifndef QV_MIP_URGENCY_H
#define QV_MIP_URGENCY_H

#include "mip/encoding.h"
#include "mip/solver.h"

/* Writes, per column, an estimate of what branching on it adds to the bound; 0 if unknown. */
void qv_urgency_estimate(const struct qv_encoding *encoding, const struct qv_relaxation *relaxation,
                         double *urgency, double *scratch);

#endif
