#include "ir/hull.h"

#include "base/vector.h"

#include <assert.h>

/* Covers the few roundings between the exact value of one corner and the computed one. */
#define ROUNDING 0x1p-50

/* A rule without stored thresholds is walked for at most this many steps. */
enum { MOST_WALKED_STEPS = 16 };

static double corner_value(const struct qv_table *table, size_t k, double x, double g, double q)
{
    double level = qv_table_level(table, k);
    double rise = table->slope ? table->slope[k] * x : 0;
    double magnitude = fabs(g) * (fabs(level) + fabs(rise)) + fabs(q * x);
    return g * (level + rise) - q * x - ROUNDING * magnitude;
}

/* The objective is linear along a piece, so it is least at an end. */
static double least_on_piece(const struct qv_table *table, size_t k, struct qv_range range,
                             double g, double q)
{
    struct qv_range piece = qv_range_meet(qv_table_piece(table, k), range);
    if (qv_range_empty(piece))
        return INFINITY;
    return qv_min(corner_value(table, k, piece.lower, g, q),
                  corner_value(table, k, piece.upper, g, q));
}

/* Over `count` whole steps of a rule, of which step k starts at start[k]. */
QV_VECTORISED static double least_on_steps(const double *start, int count, double level, double gap,
                                           double g, double q)
{
    const double *end = q > 0 ? start + 1 : start;
    double back = q > 0 ? gap : 0;
    double least = INFINITY;
#pragma omp simd reduction(min : least)
    for (int k = 0; k < count; k++) {
        double value = g * (level + k) - q * (end[k] - back);
        value = start[k] < start[k + 1] ? value : INFINITY;
        least = value < least ? value : least;
    }
    return least;
}

/* Between its clamps a rule stays within `error` of a line, so the objective there is at least
 * the lesser of its values at the ends of that band. */
static double least_on_ramp(const struct qv_table *table, struct qv_range ramp, double g, double q)
{
    const struct qv_rule *rule = &table->rule;
    double slope = qv_rule_slope(rule);
    double error = 1 + 0x1p-21 * slope * qv_range_magnitude(ramp);
    double rate = g * slope - q;
    return g * rule->zero + qv_min(rate * ramp.lower, rate * ramp.upper) - fabs(g) * error;
}

double qv_hull_least(const struct qv_table *table, struct qv_range range, double g, double q)
{
    assert(!qv_range_empty(range));
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    double least = least_on_piece(table, first, range, g, q);
    if (last > first)
        least = qv_min(least, least_on_piece(table, last, range, g, q));
    if (table->level || last - first <= (table->threshold ? 3 : MOST_WALKED_STEPS)) {
        for (size_t k = first + 1; k < last; k++)
            least = qv_min(least, least_on_piece(table, k, range, g, q));
        return least - DBL_MIN;
    }
    double inner;
    if (table->threshold) {
        inner = least_on_steps(table->threshold + first, (int)(last - first - 1),
                               qv_table_level(table, first + 1), table->integer_source, g, q);
    } else {
        struct qv_range ramp = {qv_table_start(table, first + 1), qv_table_start(table, last)};
        inner = least_on_ramp(table, ramp, g, q);
    }
    double levels =
        fabs((double)table->rule.low) + (double)table->pieces + fabs((double)table->rule.zero);
    double magnitude = fabs(g) * levels + fabs(q) * qv_range_magnitude(range);
    return qv_min(least, inner - 4 * ROUNDING * magnitude) - DBL_MIN;
}

/* With g <= 0 the objective is the least of `count` linear ones, each with one member for the
 * maximum. With g > 0 it is convex in the maximum t, given that every member then does its best
 * below t, and it bends only where t passes an upper end. */
double qv_hull_least_of_max(const struct qv_range *box, size_t count, double g, const double *q)
{
    double floor_of_max = -INFINITY;
    double magnitude = 0;
    double alone = 0;
    for (size_t k = 0; k < count; k++) {
        floor_of_max = qv_max(floor_of_max, box[k].lower);
        magnitude += (fabs(g) + fabs(q[k])) * qv_range_magnitude(box[k]);
        alone -= qv_max(q[k] * box[k].lower, q[k] * box[k].upper);
    }
    double least = INFINITY;
    if (g <= 0) {
        for (size_t k = 0; k < count; k++) {
            if (box[k].upper < floor_of_max)
                continue;
            double others = alone + qv_max(q[k] * box[k].lower, q[k] * box[k].upper);
            least = qv_min(least,
                           others + qv_min((g - q[k]) * floor_of_max, (g - q[k]) * box[k].upper));
        }
    } else {
        for (size_t bend = 0; bend <= count; bend++) {
            if (bend < count && (q[bend] <= 0 || box[bend].upper <= floor_of_max))
                continue;
            double t = bend < count ? box[bend].upper : floor_of_max;
            double value = g * t;
            for (size_t k = 0; k < count; k++)
                value -= q[k] * (q[k] > 0 ? qv_min(t, box[k].upper) : box[k].lower);
            least = qv_min(least, value);
        }
    }
    return least - (double)(count + 4) * ROUNDING * magnitude - DBL_MIN;
}

static size_t add_piece(const struct qv_table *table, size_t k, struct qv_range range,
                        struct qv_corner *corners, size_t count)
{
    struct qv_range piece = qv_range_meet(qv_table_piece(table, k), range);
    if (qv_range_empty(piece))
        return count;
    corners[count++] = (struct qv_corner){piece.lower, qv_table_line(table, k, piece.lower), k};
    if (piece.upper > piece.lower)
        corners[count++] = (struct qv_corner){piece.upper, qv_table_line(table, k, piece.upper), k};
    return count;
}

size_t qv_hull_corners(const struct qv_table *table, struct qv_range range,
                       struct qv_corner corners[QV_MOST_CORNERS])
{
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    size_t count = add_piece(table, first, range, corners, 0);
    if (last == first)
        return count;
    /* A rule may skip levels, so its neighbouring pieces are those of the next values. */
    size_t second = first + 1;
    size_t before_last = last - 1;
    if (!table->level && qv_range_empty(qv_table_piece(table, second)))
        second = qv_table_find(table, qv_table_start(table, second));
    if (!table->level && qv_range_empty(qv_table_piece(table, before_last)))
        before_last = qv_table_find(table, qv_table_piece(table, before_last).upper);
    if (second < last)
        count = add_piece(table, second, range, corners, count);
    if (before_last > second)
        count = add_piece(table, before_last, range, corners, count);
    return add_piece(table, last, range, corners, count);
}

double qv_hull_slope(const struct qv_corner *corners, size_t count, double side, double x)
{
    /* Of all chords that span x, the boundary is the lowest there. */
    double best = INFINITY;
    double slope = 0;
    for (size_t left = 0; left < count && corners[left].x < x; left++)
        for (size_t right = count - 1; right > left && corners[right].x >= x; right--) {
            double rate =
                (corners[right].y - corners[left].y) / (corners[right].x - corners[left].x);
            double height = side * (corners[right].y + rate * (x - corners[right].x));
            if (height < best || (height == best && side * rate > side * slope)) {
                best = height;
                slope = rate;
            }
        }
    return slope;
}

size_t qv_corners_hull(const struct qv_corner *corners, size_t count, int side,
                       struct qv_corner *hull)
{
    size_t size = 0;
    for (size_t c = 0; c < count; c++) {
        struct qv_corner next = corners[c];
        if (size > 0 && hull[size - 1].x == next.x) {
            if (side * next.y <= side * hull[size - 1].y)
                continue;
            size--;
        }
        for (; size >= 2; size--) {
            struct qv_corner a = hull[size - 2];
            struct qv_corner b = hull[size - 1];
            if (side * ((b.y - a.y) * (next.x - a.x) - (next.y - a.y) * (b.x - a.x)) > 0)
                break;
        }
        hull[size++] = next;
    }
    return size;
}
