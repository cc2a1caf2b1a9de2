/* Cutting off the end of a range at which a neuron's own excess leaves too little of the gap. */
#include "branch/search.h"

enum { MOST_WALKED = 6 };

/* The furthest sum in direction e that has e * sum + price * excess <= limit, walking in from the
 * end of the range for a few pieces. The limit and the result are centred and multiplied by e. */
static double furthest(const struct qv_search *search, size_t v, double e, double price,
                       double limit)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    const struct qv_outline *outline = &search->outlines[v];
    const struct qv_table *table = variable->table;
    double g = search->coefficient[v];
    double q = search->multiplier[v];
    double least = search->least[v] - fabs(g) * outline->deviation;
    double centre = variable->sum_centre;
    double end =
        qv_min(limit, e * ((e > 0 ? outline->range.upper : outline->range.lower) - centre));
    size_t k = e > 0 ? outline->last : outline->first;
    if (end == limit)
        k = qv_table_find(table, qv_clamp(e * end + centre + e * variable->band,
                                          outline->range.lower, outline->range.upper));
    for (int walked = 0; walked < MOST_WALKED; walked++) {
        struct qv_range piece = qv_range_meet(qv_table_piece(table, k), outline->range);
        if (!qv_range_empty(piece)) {
            double outer = e > 0 ? piece.upper : piece.lower;
            double inner = e > 0 ? piece.lower : piece.upper;
            double y[2] = {qv_table_line(table, k, outer), qv_table_line(table, k, inner)};
            double error =
                0x1p-44 *
                (fabs(limit) + (1 + price * fabs(q)) * (fabs(centre) + qv_range_magnitude(piece)) +
                 price * (fabs(least) +
                          fabs(g) * (fabs(y[0]) + fabs(y[1]) + fabs(variable->value_centre))));
            double over_outer =
                e * (outer - centre) +
                price * (g * (y[0] - variable->value_centre) - q * (outer - centre) - least) -
                limit - error;
            double over_inner =
                e * (inner - centre) +
                price * (g * (y[1] - variable->value_centre) - q * (inner - centre) - least) -
                limit - error;
            if (!(over_outer > 0))
                return qv_min(end, e * (outer - centre));
            if (!(over_inner > 0))
                return qv_min(end, e * (inner - centre) + e * (outer - inner) * over_inner /
                                                              (over_inner - over_outer));
        }
        if (k == (e > 0 ? outline->first : outline->last))
            return -INFINITY;
        k = e > 0 ? k - 1 : k + 1;
        end = qv_min(end, e * ((e > 0 ? qv_table_piece(table, k).upper : qv_table_start(table, k)) -
                               centre));
    }
    return end;
}

void qv_trim(struct qv_search *search, size_t v, double direction, double price, double limit)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    struct qv_range *range = &search->range[v];
    double room = variable->band + 0x1p-44 * (fabs(variable->sum_centre) + fabs(limit));
    if (!isfinite(limit))
        return;
    double end = furthest(search, v, direction, price, limit + room) + room +
                 direction * variable->sum_centre;
    end = variable->integer ? floor(end) : end;
    if (direction > 0)
        range->upper = qv_min(end, range->upper);
    else
        range->lower = qv_max(-end, range->lower);
}

bool qv_trim_inputs(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    for (size_t v = 0; v < slice->inputs; v++) {
        double c = search->coefficient[v];
        double centre = slice->variables[v].value_centre;
        double reach = qv_above(-search->state->bound / fabs(c));
        struct qv_range *range = &search->range[v];
        if (!(reach < range->upper - range->lower))
            continue;
        double corner = centre + search->box[c < 0][v];
        reach += 0x1p-48 * (fabs(centre) + fabs(corner) + reach);
        struct qv_range near = {corner - reach, corner + reach};
        if (slice->integer_inputs)
            near = (struct qv_range){ceil(near.lower), floor(near.upper)};
        *range = qv_range_meet(*range, near);
        if (qv_range_empty(*range))
            return false;
    }
    return true;
}
