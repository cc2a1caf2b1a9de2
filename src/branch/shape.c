/* The hull of each neuron over its current range. */
#include "branch/trace.h"

/* Encloses the inner pieces, those between the first and the last, in a band around a line. */
static void measure_ramp(const struct qv_table *table, struct qv_outline *outline)
{
    struct qv_ramp *ramp = &outline->ramp;
    ramp->range = (struct qv_range){qv_table_start(table, outline->first + 1),
                                    qv_table_piece(table, outline->last - 1).upper};
    double rise =
        qv_table_line(table, outline->last - 1, qv_table_start(table, outline->last - 1)) -
        qv_table_line(table, outline->first + 1, ramp->range.lower);
    ramp->slope = table->level
                      ? rise / (qv_table_start(table, outline->last - 1) - ramp->range.lower)
                      : qv_rule_slope(&table->rule);
    /* Over reals the upper end starts the last piece, which does not belong here. */
    struct qv_range inner = ramp->range;
    if (!table->integer_source)
        inner.upper = nextafter(inner.upper, -INFINITY);
    ramp->offset = (struct qv_range){qv_hull_least(table, inner, 1, ramp->slope),
                                     -qv_hull_least(table, inner, -1, -ramp->slope)};
}

/* The pieces that have no corners lie in the band, between the second piece and the last but one.
 * The segments that join the corners of those two pieces come this close to the band's edges. */
static double deviation_of(const struct qv_outline *outline, const struct qv_corner *corner)
{
    const struct qv_ramp *ramp = &outline->ramp;
    double deviation = 0;
    double magnitude = 0;
    for (size_t k = 0, next; k < outline->count; k = next) {
        struct qv_range offset = QV_NOTHING;
        for (next = k; next < outline->count && corner[next].piece == corner[k].piece; next++) {
            offset = qv_range_cover(offset, corner[next].y - ramp->slope * corner[next].x);
            magnitude =
                qv_max(magnitude, fabs(corner[next].y) + fabs(ramp->slope * corner[next].x));
        }
        if (k > 0 && next < outline->count)
            deviation = qv_max(deviation, qv_max(ramp->offset.upper - offset.upper,
                                                 offset.lower - ramp->offset.lower));
    }
    return deviation + 0x1p-48 * magnitude;
}

static void bound_deviation(const struct qv_table *table, struct qv_outline *outline,
                            const struct qv_corner *corner)
{
    outline->deviation = qv_table_error(table, outline->range, false);
    if (outline->last - outline->first < 4)
        return;
    struct qv_range inner = {qv_table_start(table, outline->first + 1),
                             qv_table_piece(table, outline->last - 1).upper};
    /* A steep rule may skip every level between two neighbouring sums. */
    if (inner.lower == qv_table_start(table, outline->last))
        return;
    /* A rule's band serves every part of it, but an uneven table's is worth measuring again. */
    if (!qv_range_inside(inner, outline->ramp.range) || outline->uneven)
        measure_ramp(table, outline);
    double deviation = deviation_of(outline, corner);
    outline->uneven = table->level &&
                      deviation > 0.05 * (outline->ramp.offset.upper - outline->ramp.offset.lower);
    outline->deviation += deviation;
}

/* Andrew's monotone chain. A vertex that hardly bends the chain is left out. */
static void set_chain(struct qv_shape_group *shape, size_t lane, int side,
                      const struct qv_corner *corner, size_t count)
{
    struct qv_corner chain[QV_MOST_CORNERS];
    double sign = side ? -1 : 1;
    size_t length = 1;
    chain[0] = corner[0];
    for (size_t k = 1; k < count; k++) {
        struct qv_corner next = corner[k];
        if (next.x <= chain[length - 1].x) {
            if (sign * next.y >= sign * chain[length - 1].y)
                continue;
            length--;
        }
        while (length >= 2) {
            struct qv_corner a = chain[length - 2];
            struct qv_corner b = chain[length - 1];
            if (sign * ((next.y - a.y) * (b.x - a.x) - (b.y - a.y) * (next.x - a.x)) > 0 &&
                length < QV_VERTICES)
                break;
            length--;
        }
        chain[length++] = next;
    }
    float slope = 0;
    shape->first[side][lane] = (float)chain[0].y;
    for (size_t k = 0; k < QV_VERTICES; k++) {
        if (k + 1 < length)
            slope = (float)(chain[k + 1].y - chain[k].y) / (float)(chain[k + 1].x - chain[k].x);
        shape->vertex[side][k][lane] = (float)chain[k < length ? k : length - 1].x;
        if (k + 1 < QV_VERTICES)
            shape->slope[side][k][lane] = slope;
    }
}

/* Keeps the corners of a search for counterexamples away from the thresholds. */
static void inset_corners(const struct qv_table *table, const struct qv_outline *outline,
                          double inset, struct qv_corner *corner)
{
    for (size_t k = 0; k < outline->count; k++) {
        struct qv_range piece = qv_table_piece(table, corner[k].piece);
        double margin = qv_min(inset, (piece.upper - piece.lower) / 2);
        corner[k].x = qv_clamp(corner[k].x, piece.lower + margin, piece.upper - margin);
    }
}

static void set_values(struct qv_search *search, size_t v, struct qv_range values)
{
    search->middle[v] =
        values.lower / 2 + values.upper / 2 - search->slice->variables[v].value_centre;
    search->radius[v] = values.upper / 2 - values.lower / 2;
}

static void update_neuron(struct qv_search *search, size_t v)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    struct qv_outline *outline = &search->outlines[v];
    struct qv_corner *corner = outline->corner;
    outline->count = qv_hull_corners(variable->table, outline->range, corner);
    outline->first = corner[0].piece;
    outline->last = corner[outline->count - 1].piece;
    bound_deviation(variable->table, outline, corner);
    struct qv_range values =
        qv_range_cover((struct qv_range){corner[0].y, corner[0].y}, corner[outline->count - 1].y);
    if (variable->table->slope || !variable->table->direction) {
        double error = qv_table_error(variable->table, outline->range, false);
        values = qv_table_image(variable->table, outline->range);
        values = (struct qv_range){values.lower - error, values.upper + error};
    }
    set_values(search, v, values);
    if (search->inset > 0 && v < search->slice->stage_start[2] && !variable->table->slope)
        inset_corners(variable->table, outline, search->inset * search->slice->grain[v], corner);
    for (size_t k = 0; k < outline->count; k++) {
        corner[k].x -= variable->sum_centre;
        corner[k].y -= variable->value_centre;
    }
    struct qv_corner end = corner[outline->count - 1];
    search->chord[v] =
        end.x > corner[0].x ? (float)(end.y - corner[0].y) / (float)(end.x - corner[0].x) : 0;
    for (int side = 0; side < 2; side++)
        set_chain(&search->shapes[v / QV_WIDTH], v % QV_WIDTH, side, corner, outline->count);
}

static void update_inputs(struct qv_search *search)
{
    for (size_t v = 0; v < search->slice->inputs; v++) {
        double centre = search->slice->variables[v].value_centre;
        search->box[0][v] = qv_float32_floor(search->range[v].lower - centre);
        search->box[1][v] = qv_float32_ceiling(search->range[v].upper - centre);
        set_values(search, v, search->range[v]);
    }
}

bool qv_shape_stage(struct qv_search *search, size_t stage)
{
    const struct qv_slice *slice = search->slice;
    if ((stage > 1 || search->state->input_splits) && search->state->target &&
        !QV_STEP(search, qv_propagate_stage)(search, stage))
        return false;
    for (size_t v = slice->stage_start[stage]; v < slice->stage_start[stage + 1]; v++) {
        struct qv_range range = search->range[v];
        struct qv_outline *outline = &search->outlines[v];
        if ((range.lower == outline->range.lower && range.upper == outline->range.upper) ||
            !slice->variables[v].table)
            continue;
        outline->range = range;
        update_neuron(search, v);
    }
    return true;
}

bool qv_shape_update(struct qv_search *search)
{
    bool split = search->state->input_splits > 0;
    if (split || !search->inputs_whole)
        update_inputs(search);
    search->inputs_whole = !split;
    for (size_t stage = 1; stage < search->slice->stage_count; stage++)
        if (!qv_shape_stage(search, stage))
            return false;
    struct qv_levels before = search->state->levels;
    bool inhabited = !search->state->target || QV_STEP(search, qv_propagate_rows)(search);
    if (search->state->levels.first != before.first || search->state->levels.last != before.last)
        qv_trace_rows(search);
    return inhabited;
}

void qv_shape_inset(struct qv_search *search, float inset)
{
    if (inset == search->inset)
        return;
    search->inset = inset;
    for (size_t v = search->slice->inputs; v < search->slice->count; v++)
        search->outlines[v].range = QV_NOTHING;
}
