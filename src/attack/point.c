#include "attack/point.h"

bool qv_point_init(struct qv_point *point, const struct qv_slice *slice, struct qv_arena *arena)
{
    point->slice = slice;
    float **arrays[] = {&point->sum, &point->value, &point->lower, &point->upper};
    for (size_t k = 0; k < QV_COUNT(arrays); k++)
        *arrays[k] = QV_NEW(arena, float, slice->count);
    for (size_t k = 0; k < QV_COUNT(point->work); k++)
        point->work[k] = QV_NEW(arena, float, slice->count);
    point->row_sum = QV_NEW(arena, float, slice->most_rows);
    point->trial_row_sum = QV_NEW(arena, float, slice->most_rows);
    point->waiting = QV_NEW(arena, uint64_t, slice->count / QV_WIDTH / 64 + 1);
    point->touched = QV_NEW(arena, uint32_t, slice->count / QV_WIDTH);
    point->input = QV_NEW(arena, double, slice->query->graph->nodes[0].size);
    if (qv_arena_failed(arena))
        return false;
    for (size_t v = 0; v < slice->inputs; v++) {
        const struct qv_variable *variable = &slice->variables[v];
        point->lower[v] = (float)(variable->range.lower - variable->value_centre);
        point->upper[v] = (float)(variable->range.upper - variable->value_centre);
    }
    return true;
}
