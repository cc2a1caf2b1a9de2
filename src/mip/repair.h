/* From a relaxation whose neurons are whole to whole inputs. */
#ifndef QV_MIP_REPAIR_H
#define QV_MIP_REPAIR_H

#include "mip/encoding.h"

/* Rounds the inputs, then moves them by ones while that brings the first sums closer to the steps
 * that the relaxation chose. False if memory runs out. */
bool qv_repair_inputs(const struct qv_encoding *encoding, const double *relaxed, double *point);

#endif
