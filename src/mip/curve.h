/* One element of a MAP node over its range, as a few pieces that linear rows describe exactly. */
#ifndef QV_MIP_CURVE_H
#define QV_MIP_CURVE_H

#include "ir/hull.h"

/* A run of corners. The piece is what lies between their extremes in x, in y and in
 * rise * x - run * y. That is a flat step, a line, or a ramp: steps so even that one whole y fits
 * each x. */
struct qv_mip_piece {
    size_t first, end;
    double rise, run;
};

struct qv_mip_curve {
    /* Both ends of each of the table's pieces, from left to right. x is the source less the lower
     * end of its range, and the table's value is base + unit * y. */
    size_t corner_count;
    struct qv_corner *corners;
    size_t piece_count;
    struct qv_mip_piece *pieces;

    double origin; /* that lower end */
    double base, unit;
    double error; /* of base + unit * y */
    bool lattice; /* y is whole */
};

struct qv_mip_curve_options {
    size_t most_flat; /* a staircase with more steps than this has them merged into ramps */
    double margin;    /* to keep from a staircase's thresholds, where its steps are wide enough */
};

/* False if memory runs out. */
bool qv_mip_curve_make(struct qv_mip_curve *curve, const struct qv_table *table,
                       struct qv_range range, struct qv_mip_curve_options options,
                       struct qv_arena *arena);

/* Covers a * x + b * y over some corners. */
struct qv_range qv_corners_span(const struct qv_corner *corners, size_t count, double a, double b);

static inline struct qv_range qv_mip_curve_span(const struct qv_mip_curve *curve, size_t piece,
                                                double a, double b)
{
    const struct qv_mip_piece *part = &curve->pieces[piece];
    return qv_corners_span(curve->corners + part->first, part->end - part->first, a, b);
}

static inline double qv_mip_curve_slope(const struct qv_mip_curve *curve, size_t piece)
{
    return curve->pieces[piece].rise / curve->pieces[piece].run;
}

#endif
