#include "mip/curve.h"

#include <assert.h>
#include <stdlib.h>

/* Float32 levels and thresholds are even only to within rounding. */
static const double EVEN_LEVELS = 1e-3;
static const double EVEN_STEPS = 1e-4;

struct qv_range qv_corners_span(const struct qv_corner *corners, size_t count, double a, double b)
{
    struct qv_range span = QV_NOTHING;
    for (size_t c = 0; c < count; c++)
        span = qv_range_cover(span, a * corners[c].x + b * corners[c].y);
    return span;
}

static void trace_corners(struct qv_mip_curve *curve, const struct qv_table *table,
                          struct qv_range range, size_t first, size_t last)
{
    struct qv_corner *corners = curve->corners;
    size_t count = 0;
    for (size_t k = first; k <= last; k++) {
        struct qv_range x = qv_range_meet(qv_table_piece(table, k), range);
        if (table->integer_source)
            x = (struct qv_range){ceil(x.lower), ceil(x.upper)};
        if (qv_range_empty(x))
            continue;
        double left = qv_table_line(table, k, x.lower);
        double right = qv_table_line(table, k, x.upper);
        if (count && corners[count - 2].y == left && corners[count - 1].y == left && left == right)
            count--;
        else
            corners[count++] = (struct qv_corner){.x = x.lower - range.lower, .y = left};
        corners[count++] = (struct qv_corner){.x = x.upper - range.lower, .y = right};
    }
    curve->corner_count = count;
}

/* A solver's point lies on thresholds, where rounding decides. This keeps it off them. */
static void avoid_thresholds(struct qv_mip_curve *curve, double margin, bool whole)
{
    for (size_t c = 0; c < curve->corner_count; c += 2) {
        struct qv_corner *step = &curve->corners[c];
        double inset = qv_min(margin, (step[1].x - step[0].x) / 4);
        inset = whole ? floor(inset) : inset;
        step[0].x += c > 0 ? inset : 0;
        step[1].x -= c + 2 < curve->corner_count ? inset : 0;
    }
}

static double common_divisor(double a, double b)
{
    while (b != 0) {
        double rest = fmod(a, b);
        a = b;
        b = rest;
    }
    return fabs(a);
}

static double level_spacing(const struct qv_mip_curve *curve, bool integer)
{
    const struct qv_corner *corners = curve->corners;
    double spacing = integer ? 0 : INFINITY;
    for (size_t c = 2; c < curve->corner_count; c += 2) {
        double jump = fabs(corners[c].y - corners[c - 1].y);
        spacing = integer ? common_divisor(jump, spacing) : qv_min(jump, spacing);
    }
    if (integer)
        return spacing;
    struct qv_range levels = qv_corners_span(corners, curve->corner_count, 0, 1);
    return (levels.upper - levels.lower) / rint((levels.upper - levels.lower) / spacing);
}

/* Counts a staircase's levels in whole units from its first, if they are evenly spaced. */
static void find_lattice(struct qv_mip_curve *curve, bool integer)
{
    struct qv_corner *corners = curve->corners;
    double unit = copysign(level_spacing(curve, integer), corners[2].y);
    double error = 0;
    for (size_t c = 0; c < curve->corner_count; c++) {
        double steps = rint(corners[c].y / unit);
        error = fabs(steps) <= QV_MOST_PIECES ? qv_max(fabs(corners[c].y - unit * steps), error)
                                              : INFINITY;
    }
    if (!(error <= EVEN_LEVELS * fabs(unit)))
        return;
    for (size_t c = 0; c < curve->corner_count; c++)
        corners[c].y = rint(corners[c].y / unit);
    curve->lattice = true;
    curve->unit = unit;
    curve->error = error;
}

/* Where p x - d y spans less than d over the corners, each whole x admits one whole y. Some edge of
 * the hull has such a slope if any line does, and the least d keeps the row's numbers small enough
 * for a solver's tolerances. All products stay below 2^53. */
static bool fit_whole(const struct qv_corner *corners, size_t count, struct qv_corner *hull,
                      struct qv_mip_piece *piece)
{
    size_t size = qv_corners_hull(corners, count, 1, hull);
    size += qv_corners_hull(corners, count, -1, hull + size);
    double least = INFINITY;
    for (size_t v = 1; v < size; v++) {
        double rise = hull[v].y - hull[v - 1].y;
        double run = hull[v].x - hull[v - 1].x;
        double divisor = run > 0 ? common_divisor(rise, run) : 0;
        if (divisor == 0 || run / divisor >= least)
            continue;
        struct qv_range span = qv_corners_span(hull, size, rise / divisor, -run / divisor);
        if (span.upper - span.lower < run / divisor) {
            piece->rise = rise / divisor;
            piece->run = least = run / divisor;
        }
    }
    return least < INFINITY;
}

/* Over the reals neighbouring steps touch, so the span is a whole step. */
static bool fit_real(const struct qv_corner *corners, size_t count, struct qv_mip_piece *piece)
{
    double slope = (corners[count - 1].y - corners[2].y) / (corners[count - 2].x - corners[2].x);
    struct qv_range span = qv_corners_span(corners, count, slope, -1);
    if (!isfinite(slope) || span.upper - span.lower > 1 + EVEN_STEPS)
        return false;
    piece->rise = slope;
    return true;
}

/* The longest ramp of at least three steps from a corner on, or else one flat step. Part of a ramp
 * is a ramp, so doubling and bisection find it. A clamp is too wide to join one. */
static struct qv_mip_piece longest_ramp(const struct qv_mip_curve *curve, size_t first,
                                        bool integer_source, struct qv_corner *scratch)
{
    struct qv_mip_piece best = {first, first + 2, 0, 1};
    size_t fits = 2;
    size_t fails = (curve->corner_count - first) / 2 + 1;
    while (fits + 1 < fails) {
        size_t steps = 2 * fits - 1 < fails ? 2 * fits - 1 : (fits + fails) / 2;
        struct qv_mip_piece piece = {first, first + 2 * steps, 0, 1};
        const struct qv_corner *corners = curve->corners + first;
        bool fit = integer_source ? fit_whole(corners, 2 * steps, scratch, &piece)
                                  : fit_real(corners, 2 * steps, &piece);
        *(fit ? &fits : &fails) = steps;
        best = fit ? piece : best;
    }
    return best;
}

static struct qv_mip_piece single_piece(const struct qv_mip_curve *curve, size_t first)
{
    const struct qv_corner *ends = curve->corners + first;
    double slope = ends[1].x > ends[0].x ? (ends[1].y - ends[0].y) / (ends[1].x - ends[0].x) : 0;
    return (struct qv_mip_piece){first, first + 2, slope, 1};
}

static bool find_pieces(struct qv_mip_curve *curve, bool ramps, bool integer_source,
                        struct qv_arena *arena)
{
    assert(curve->corner_count >= 2);
    struct qv_corner *scratch = malloc(2 * curve->corner_count * sizeof *scratch);
    bool made = scratch != NULL;
    for (size_t first = 0; made && first < curve->corner_count;) {
        curve->pieces =
            qv_arena_grow(arena, curve->pieces, curve->piece_count, sizeof *curve->pieces);
        made = curve->pieces != NULL;
        struct qv_mip_piece piece = ramps ? longest_ramp(curve, first, integer_source, scratch)
                                          : single_piece(curve, first);
        if (made)
            curve->pieces[curve->piece_count++] = piece;
        first = piece.end;
    }
    free(scratch);
    return made;
}

bool qv_mip_curve_make(struct qv_mip_curve *curve, const struct qv_table *table,
                       struct qv_range range, struct qv_mip_curve_options options,
                       struct qv_arena *arena)
{
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    *curve =
        (struct qv_mip_curve){.corners = QV_NEW(arena, struct qv_corner, 2 * (last - first + 1)),
                              .origin = range.lower,
                              .unit = 1};
    if (!curve->corners)
        return false;
    trace_corners(curve, table, range, first, last);
    curve->base = curve->corners[0].y;
    for (size_t c = 0; c < curve->corner_count; c++)
        curve->corners[c].y -= curve->base;
    if (!table->slope && curve->corner_count > 2)
        find_lattice(curve, table->integer);
    if (!table->slope && options.margin > 0)
        avoid_thresholds(curve, options.margin, table->integer_source);
    bool ramps = curve->lattice && curve->corner_count > 2 * options.most_flat;
    return find_pieces(curve, ramps, table->integer_source, arena);
}
