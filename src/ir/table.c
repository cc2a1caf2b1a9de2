#include "ir/table.h"

#include <assert.h>

size_t qv_table_find(const struct qv_table *table, double x)
{
    if (table->rule.rounding != QV_ROUND_NONE && (table->integer_source || !table->threshold)) {
        /* Thresholds are float32 values or whole, so rounding x down stays in its piece. */
        double below = table->integer_source ? floor(x) : qv_float32_floor(x);
        return (size_t)(qv_rule_apply(&table->rule, below) - table->rule.low);
    }
    size_t first = 0;
    for (size_t count = table->pieces; count > 1;) {
        size_t half = count / 2;
        first += table->threshold[first + half - 1] <= x ? half : 0;
        count -= half;
    }
    return first;
}

double qv_table_apply(const struct qv_table *table, double x, bool float32)
{
    size_t k = qv_table_find(table, x);
    if (float32 && table->rounds && table->slope[k] != 0)
        return (float)table->slope[k] * (float)x + (float)table->level[k];
    return qv_table_line(table, k, x);
}

struct qv_range qv_table_image(const struct qv_table *table, struct qv_range range)
{
    assert(!qv_range_empty(range));
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    struct qv_range image = qv_range_cover(QV_NOTHING, qv_table_line(table, first, range.lower));
    image = qv_range_cover(image, qv_table_line(table, last, range.upper));
    if (table->direction && !table->slope)
        return image;
    for (size_t k = first; k <= last; k++) {
        struct qv_range piece = qv_range_meet(qv_table_piece(table, k), range);
        image = qv_range_cover(image, qv_table_line(table, k, piece.lower));
        image = qv_range_cover(image, qv_table_line(table, k, piece.upper));
    }
    return image;
}

double qv_table_error(const struct qv_table *table, struct qv_range range, bool float32)
{
    if (!table->rounds)
        return 0;
    double mass = 0;
    for (size_t k = 0; k < table->pieces; k++)
        if (table->slope[k] != 0)
            mass = qv_max(mass, fabs(table->slope[k]) * qv_range_magnitude(range) +
                                    fabs(table->level[k]));
    return mass * (float32 ? 0x1p-21 : 0x1p-50) + FLT_MIN;
}

/* The part of a piece on which its line may take a value in `image`. */
static struct qv_range piece_preimage(const struct qv_table *table, size_t k, struct qv_range range,
                                      struct qv_range image)
{
    struct qv_range piece = qv_range_meet(qv_table_piece(table, k), range);
    double level = qv_table_level(table, k);
    if (!table->slope || table->slope[k] == 0)
        return level >= image.lower && level <= image.upper ? piece : QV_NOTHING;
    return table->slope[k] == 1 && level == 0 ? qv_range_meet(piece, image) : piece;
}

/* The first piece of a monotone staircase whose level lies beyond `level`, or also on it. */
static size_t first_past(const struct qv_table *table, double level, bool or_on)
{
    size_t first = 0;
    for (size_t end = table->pieces; first < end;) {
        size_t middle = first + (end - first) / 2;
        double own = table->level[middle];
        if (own == level ? or_on : (own > level) == (table->direction > 0))
            end = middle;
        else
            first = middle + 1;
    }
    return first;
}

struct qv_range qv_table_preimage(const struct qv_table *table, struct qv_range range,
                                  struct qv_range image)
{
    if (qv_range_empty(range))
        return QV_NOTHING;
    if (table->rule.rounding != QV_ROUND_NONE) {
        double first = qv_max(ceil(image.lower), table->rule.low) - table->rule.low;
        double last = qv_min(floor(image.upper), table->rule.high) - table->rule.low;
        if (first > last)
            return QV_NOTHING;
        return qv_range_meet(range, (struct qv_range){qv_table_start(table, (size_t)first),
                                                      qv_table_piece(table, (size_t)last).upper});
    }
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    if (table->direction && !table->slope) {
        bool rising = table->direction > 0;
        size_t begin = first_past(table, rising ? image.lower : image.upper, true);
        size_t end = first_past(table, rising ? image.upper : image.lower, false);
        if (begin >= end)
            return QV_NOTHING;
        first = begin > first ? begin : first;
        last = end - 1 < last ? end - 1 : last;
    }
    while (first <= last && qv_range_empty(piece_preimage(table, first, range, image)))
        first++;
    if (first > last)
        return QV_NOTHING;
    while (qv_range_empty(piece_preimage(table, last, range, image)))
        last--;
    return (struct qv_range){piece_preimage(table, first, range, image).lower,
                             piece_preimage(table, last, range, image).upper};
}

static bool same_values(const double *a, const double *b, size_t count)
{
    if (!a || !b)
        return a == b || count == 0;
    for (size_t i = 0; a != b && i < count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

bool qv_table_same(const struct qv_table *a, const struct qv_table *b)
{
    const struct qv_rule *p = &a->rule;
    const struct qv_rule *q = &b->rule;
    if (p->rounding != QV_ROUND_NONE || q->rounding != QV_ROUND_NONE)
        return p->rounding == q->rounding && p->multiplier == q->multiplier &&
               p->exponent == q->exponent && p->scale == q->scale && p->zero == q->zero &&
               p->low == q->low && p->high == q->high;
    return a->pieces == b->pieces && same_values(a->threshold, b->threshold, a->pieces - 1) &&
           same_values(a->level, b->level, a->pieces) && same_values(a->slope, b->slope, a->pieces);
}
