#include "bisect/bound.h"

#include "ir/hull.h"

void qv_bisect_bounder_init(struct qv_bisect_bounder *bounder, const struct qv_bisect_net *net,
                            struct qv_arena *arena)
{
    size_t count = net->count + QV_BISECT_LANES;
    size_t vector = QV_BISECT_LANES * sizeof(float);
    size_t rows = net->count - net->stages[net->stage_count - 1].first;
    *bounder = (struct qv_bisect_bounder){.net = net};
    bounder->lines = QV_NEW(arena, struct qv_bisect_lines, count);
    bounder->live = QV_NEW(arena, uint32_t, count);
    bounder->live_at = QV_NEW(arena, uint32_t, count);
    bounder->live_start = QV_NEW(arena, uint32_t, net->stage_count + 1);
    bounder->at = QV_NEW(arena, uint32_t, count);
    bounder->at_start = QV_NEW(arena, size_t, net->stage_count);
    bounder->listed = QV_NEW(arena, uint32_t, count);
    bounder->multipliers = qv_arena_take(arena, count, vector);
    bounder->coefficients = qv_arena_take(arena, count, vector);
    bounder->slopes = qv_arena_take(arena, count, vector);
    bounder->values = qv_arena_take(arena, count, vector);
    bounder->sums = qv_arena_take(arena, count, vector);
    bounder->blame = qv_arena_take(arena, count, vector);
    bounder->batches = QV_NEW(arena, struct qv_bisect_batch, count / 2 + net->stage_count);
    bounder->batch_coefficients =
        qv_arena_take(arena, (count / 8 + net->stage_count) * count, vector);
    bounder->row_cuts = QV_NEW(arena, double, rows *(net->inputs + 1));
    bounder->row_least = QV_NEW(arena, float, rows);
    bounder->mixes = qv_arena_take(arena, QV_BISECT_MOST_ROWS, vector);
    bounder->recorded = QV_NEW(arena, struct qv_proof_slopes, net->query->proof ? count : 0);
    bounder->claims = QV_NEW(arena, struct qv_bisect_claim, net->aim_count);
    bounder->forms = QV_NEW(arena, double, count *(net->inputs + 2));
    qv_bisect_cuts_init(&bounder->cuts, net->inputs, arena);
}

/* The offset that puts a line of this slope below the centred table (side 1) or above (side -1). */
static float offset_of(const struct qv_bisect_net *net, const struct qv_bisect_fold *fold, size_t v,
                       struct qv_range range, double side, float slope)
{
    const struct qv_bisect_variable *variable = &fold->variables[v];
    const struct qv_table *table = net->units[variable->unit].table;
    double least = qv_hull_least(table, range, side, side * slope);
    double rise = slope * variable->sum_centre;
    double offset = least + side * (rise - variable->value_centre) -
                    qv_table_error(table, range, qv_graph_float32(net->query->graph)) -
                    0x1p-50 * (fabs(least) + fabs(rise) + fabs(variable->value_centre));
    return (float)side * qv_bisect_below(offset - 2 * fold->slop * fabs(offset));
}

struct qv_bisect_lines qv_bisect_lines_draw(const struct qv_bisect_net *net,
                                            const struct qv_bisect_box *box, size_t v)
{
    const struct qv_bisect_unit *unit = &net->units[box->fold->variables[v].unit];
    if (!unit->table || unit->relu)
        return (struct qv_bisect_lines){.low_slope = 1, .high_slope = 1};
    struct qv_range range = qv_bisect_box_range(net, box, v);
    struct qv_corner corners[QV_MOST_CORNERS];
    size_t count = qv_hull_corners(unit->table, range, corners);
    double middle = range.lower / 2 + range.upper / 2;
    struct qv_bisect_lines lines = {.low_slope = (float)qv_hull_slope(corners, count, 1, middle),
                                    .high_slope = (float)qv_hull_slope(corners, count, -1, middle),
                                    .bends = corners[0].piece != corners[count - 1].piece};
    lines.low_offset = offset_of(net, box->fold, v, range, 1, lines.low_slope);
    lines.high_offset = offset_of(net, box->fold, v, range, -1, lines.high_slope);
    lines.gap = lines.high_offset - lines.low_offset +
                (lines.high_slope - lines.low_slope) * (box->lower[v] / 2 + box->upper[v] / 2);
    return lines;
}
