#include "ir/requantise_curve.h"

#include <stdlib.h>

/* Fewer steps than this are too coarse to be called a line. */
enum { FEWEST_EVEN_STEPS = 4 };

void qv_curve_release(struct qv_curve *curve)
{
    free(curve->pieces.items);
    free(curve->outer.items);
    free(curve->spare.items);
}

/* Drops the pieces that this one hides, and lets an equal one run on. */
static void append(struct qv_curve *curve, struct qv_curve_pieces *list,
                   struct qv_curve_piece piece)
{
    while (list->count && list->items[list->count - 1].start >= piece.start)
        list->count--;
    if (list->count && list->items[list->count - 1].level == piece.level &&
        list->items[list->count - 1].slope == piece.slope)
        return;
    if (list->count == list->room) {
        size_t room = list->room ? 2 * list->room : 8;
        struct qv_curve_piece *items =
            room <= QV_MOST_PIECES ? realloc(list->items, room * sizeof *items) : NULL;
        curve->failed |= !items;
        if (!items)
            return;
        list->items = items;
        list->room = room;
    }
    piece.start = list->count ? piece.start : -INFINITY;
    list->items[list->count++] = piece;
}

static double end_of(const struct qv_curve_pieces *list, size_t k)
{
    return k + 1 < list->count ? list->items[k + 1].start : INFINITY;
}

static double value_at(struct qv_curve_piece piece, double x)
{
    return piece.slope == 0 ? piece.level : piece.level + piece.slope * x;
}

static size_t find(const struct qv_curve_pieces *list, double x)
{
    size_t first = 0;
    for (size_t count = list->count; count > 1; count -= count / 2)
        first += list->items[first + count / 2].start <= x ? count / 2 : 0;
    return first;
}

static void take_spare(struct qv_curve *curve)
{
    struct qv_curve_pieces old = curve->pieces;
    curve->pieces = curve->spare;
    curve->spare = old;
    curve->spare.count = 0;
}

/* Walks one piece's results through the outer function, downward if the piece falls. */
static void compose_piece(struct qv_curve *curve, struct qv_curve_piece inner, double end)
{
    const struct qv_curve_pieces *outer = &curve->outer;
    size_t k = find(outer, value_at(inner, inner.start));
    size_t last = find(outer, value_at(inner, end));
    for (double start = inner.start; start < end && !curve->failed;) {
        struct qv_curve_piece over = outer->items[k];
        append(
            curve, &curve->spare,
            (struct qv_curve_piece){start, value_at(over, inner.level), over.slope * inner.slope});
        if (k == last)
            return;
        double border = inner.slope > 0 ? outer->items[++k].start : outer->items[k--].start;
        start = qv_max((border - inner.level) / inner.slope, start);
    }
}

static void compose(struct qv_curve *curve)
{
    for (size_t k = 0; k < curve->pieces.count && !curve->failed; k++)
        compose_piece(curve, curve->pieces.items[k], end_of(&curve->pieces, k));
    curve->outer.count = 0;
    take_spare(curve);
}

void qv_curve_reset(struct qv_curve *curve, double slope, double level)
{
    curve->pieces.count = 0;
    append(curve, &curve->pieces, (struct qv_curve_piece){-INFINITY, level, slope});
}

void qv_curve_scale(struct qv_curve *curve, double slope, double level)
{
    append(curve, &curve->outer, (struct qv_curve_piece){-INFINITY, level, slope});
    compose(curve);
}

void qv_curve_clip(struct qv_curve *curve, struct qv_range range)
{
    append(curve, &curve->outer, (struct qv_curve_piece){-INFINITY, range.lower, 0});
    append(curve, &curve->outer, (struct qv_curve_piece){range.lower, 0, 1});
    append(curve, &curve->outer, (struct qv_curve_piece){range.upper, range.upper, 0});
    compose(curve);
}

void qv_curve_round(struct qv_curve *curve)
{
    struct qv_range range = QV_NOTHING;
    for (size_t k = 0; k < curve->pieces.count; k++) {
        struct qv_curve_piece piece = curve->pieces.items[k];
        range = qv_range_cover(range, value_at(piece, piece.start));
        range = qv_range_cover(range, value_at(piece, end_of(&curve->pieces, k)));
    }
    curve->failed |= !(qv_range_magnitude(range) <= QV_MOST_PIECES);
    if (curve->failed)
        return;
    for (int level = (int)floor(range.lower); level <= (int)ceil(range.upper); level++)
        append(curve, &curve->outer, (struct qv_curve_piece){level - 0.5, level, 0});
    compose(curve);
}

/* Where step k begins, for values that are rounded if the table takes whole ones. */
static double border_of(const struct qv_table *table, size_t k)
{
    return qv_table_start(table, k) - (table->integer_source && !table->slope ? 0.5 : 0);
}

static double mid_riser(const struct qv_table *table, size_t k)
{
    return (table->level[k - 1] + table->level[k]) / 2;
}

/* Whether the middle of every riser lies on the line through the first and the last, but for the
 * rounding of thresholds and levels to whole numbers and to float32. */
static bool fit_line(const struct qv_table *table, struct qv_curve_piece *line)
{
    size_t last = table->pieces - 1;
    if (table->slope || table->pieces < FEWEST_EVEN_STEPS || !table->direction)
        return false;
    double rise = table->level[last] - table->level[0];
    line->slope = (mid_riser(table, last) - mid_riser(table, 1)) /
                  (border_of(table, last) - border_of(table, 1));
    line->level = mid_riser(table, 1) - line->slope * border_of(table, 1);
    bool every_value = border_of(table, last) - border_of(table, 1) == (double)last - 1;
    double slack = 0x1p-20 * fabs(rise);
    if (table->integer_source)
        slack += every_value ? (table->integer ? 1 : 0) : fabs(line->slope);
    for (size_t k = 2; k < last; k++)
        if (fabs(value_at(*line, border_of(table, k)) - mid_riser(table, k)) > slack)
            return false;
    return true;
}

void qv_curve_apply(struct qv_curve *curve, const struct qv_table *table, bool smooth)
{
    const struct qv_rule *rule = &table->rule;
    struct qv_curve_piece line;
    if (rule->rounding != QV_ROUND_NONE) {
        qv_curve_scale(curve, qv_rule_slope(rule), rule->zero);
        qv_curve_clip(curve, (struct qv_range){rule->low, rule->high});
    } else if (smooth && fit_line(table, &line)) {
        qv_curve_scale(curve, line.slope, line.level);
        qv_curve_clip(curve, qv_range_cover(qv_range_cover(QV_NOTHING, table->level[0]),
                                            table->level[table->pieces - 1]));
    } else {
        for (size_t k = 0; k < table->pieces; k++)
            append(curve, &curve->outer,
                   (struct qv_curve_piece){border_of(table, k), table->level[k],
                                           table->slope ? table->slope[k] : 0});
        compose(curve);
    }
}

bool qv_curve_is_ramp(const struct qv_curve *curve, struct qv_ramp *ramp)
{
    const struct qv_curve_pieces *list = &curve->pieces;
    size_t rising = 0;
    while (rising < list->count && list->items[rising].slope == 0)
        rising++;
    if (curve->failed || rising == list->count || list->items[rising].slope < 0)
        return false;
    struct qv_curve_piece line = list->items[rising];
    *ramp = (struct qv_ramp){
        line.level, line.slope, {value_at(line, line.start), value_at(line, end_of(list, rising))}};
    for (size_t k = 0; k < list->count; k++) {
        double end = k < rising ? ramp->clip.lower : ramp->clip.upper;
        if (k != rising &&
            (list->items[k].slope != 0 ||
             fabs(list->items[k].level - end) > 0x1p-30 * (fabs(end) + fabs(line.level))))
            return false;
    }
    return true;
}

static double stored(double value, bool whole)
{
    return (whole ? nearbyint(value) : (float)value) + 0.0; /* not -0 */
}

bool qv_curve_tabulate(struct qv_curve *curve, bool integer_source, bool whole,
                       struct qv_table *table, struct qv_arena *arena)
{
    double most = integer_source ? 0x1p52 : FLT_MAX;
    bool sloped = false;
    for (size_t k = 0; k < curve->pieces.count; k++) {
        struct qv_curve_piece piece = curve->pieces.items[k];
        double start = qv_clamp(piece.start, -most, most);
        piece = (struct qv_curve_piece){
            k ? stored(integer_source ? ceil(start) : start, integer_source) : -INFINITY,
            stored(piece.level, whole), stored(piece.slope, whole)};
        append(curve, &curve->spare, piece);
        sloped |= piece.slope != 0;
    }
    take_spare(curve);
    size_t count = curve->pieces.count;
    double *room = curve->failed ? NULL : QV_NEW(arena, double, (sloped ? 3 : 2) * count);
    if (!room)
        return false;
    for (size_t k = 0; k < count; k++) {
        room[k] = curve->pieces.items[k].start;
        room[count + k] = curve->pieces.items[k].level;
        if (sloped)
            room[2 * count + k] = curve->pieces.items[k].slope;
    }
    *table = (struct qv_table){.pieces = count,
                               .threshold = room + 1,
                               .level = room + count,
                               .slope = sloped ? room + 2 * count : NULL};
    return true;
}
