/* The steps by which a checker redoes the bounding of a box that has a block. It is told which sums
 * to narrow and with what slopes, and derives the ranges and the lines' offsets itself. */
#ifndef QV_BISECT_RECORD_H
#define QV_BISECT_RECORD_H

#include "bisect/bound.h"

/* After qv_bisect_narrow. */
void qv_bisect_record_ranges(struct qv_bisect_bounder *bounder);

/* An aim is closed by one of its rows, or by the mix and slopes in one of the vectors' `lanes`. */
void qv_bisect_record_row(struct qv_bisect_bounder *bounder, size_t aim, size_t row);
void qv_bisect_record_lane(struct qv_bisect_bounder *bounder, size_t aim, size_t lane,
                           size_t lanes);

/* After qv_bisect_refute. A certificate closes whole goals, so this opens an aim again unless all
 * of its goal's are closed. */
void qv_bisect_record_goals(struct qv_bisect_bounder *bounder);

#endif
