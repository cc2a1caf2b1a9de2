/* Piecewise linear functions of a real value, composed exactly, from which --bits makes tables. */
#ifndef QV_IR_REQUANTISE_CURVE_H
#define QV_IR_REQUANTISE_CURVE_H

#include "ir/table.h"

/* level + slope * x, from `start` up to the next piece. The first piece starts at -INFINITY. */
struct qv_curve_piece {
    double start, level, slope;
};

struct qv_curve_pieces {
    struct qv_curve_piece *items;
    size_t count, room;
};

/* A zeroed struct is ready for qv_curve_reset. After a failure the curve is meaningless. */
struct qv_curve {
    struct qv_curve_pieces pieces, outer, spare;
    bool failed; /* out of memory, or more than QV_MOST_PIECES */
};

/* clamp(level + slope * x, clip) with a positive slope. */
struct qv_ramp {
    double level, slope;
    struct qv_range clip;
};

void qv_curve_release(struct qv_curve *curve);

/* Makes it slope * x + level. */
void qv_curve_reset(struct qv_curve *curve, double slope, double level);

/* Each of these applies one more function to the curve's result. */
void qv_curve_scale(struct qv_curve *curve, double slope, double level);
void qv_curve_clip(struct qv_curve *curve, struct qv_range range);
void qv_curve_round(struct qv_curve *curve); /* the result must be bounded */

/* A rule is applied without its rounding. With `smooth`, so is a staircase of even steps. */
void qv_curve_apply(struct qv_curve *curve, const struct qv_table *table, bool smooth);

bool qv_curve_is_ramp(const struct qv_curve *curve, struct qv_ramp *ramp);

/* The curve as pieces over whole or float32 values. `whole` rounds each level and slope. */
bool qv_curve_tabulate(struct qv_curve *curve, bool integer_source, bool whole,
                       struct qv_table *table, struct qv_arena *arena);

#endif
