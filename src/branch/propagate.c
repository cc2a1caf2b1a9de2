/* Interval arithmetic on a slice. It settles what the relaxation is slowest to see: sums whose
 * variables are all but fixed. */
#include "base/simd.h"
#include "branch/trace.h"

enum { PART = QV_FLOATS / 2 };

/* The range of one stage's sums follows from the values before it. */
bool QV_KERNEL(qv_propagate_stage)(struct qv_search *search, size_t stage)
{
    const struct qv_slice *slice = search->slice;
    const struct qv_tiles *tiles = &slice->forward;
    for (size_t v = slice->stage_start[stage]; v < slice->stage_start[stage + 1]; v += PART) {
        qv_doubles middle = {0};
        qv_doubles radius = {0};
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++) {
            qv_doubles weight = qv_widen(tiles->weight[k] + v % QV_WIDTH);
            middle += weight * search->middle[tiles->column[k]];
            radius += qv_doubles_magnitude(weight) * search->radius[tiles->column[k]];
        }
        for (size_t lane = 0; lane < PART && slice->variables[v + lane].table; lane++) {
            const struct qv_variable *variable = &slice->variables[v + lane];
            double centre = variable->sum_centre + middle[lane];
            double reach = radius[lane] + 2 * variable->band + 2 * slice->noise * variable->mass;
            struct qv_range range = {centre - reach, centre + reach};
            if (variable->integer)
                range = (struct qv_range){ceil(range.lower), floor(range.upper)};
            struct qv_range before = search->range[v + lane];
            search->range[v + lane] = qv_range_meet(range, before);
            if (search->recording && !qv_range_inside(before, range))
                qv_trace_interval(search, v + lane, before);
            if (qv_range_empty(search->range[v + lane]))
                return false;
        }
    }
    return true;
}

static double least_of_row(const struct qv_search *search, size_t r)
{
    const struct qv_target *target = search->state->target;
    size_t count = search->slice->count;
    qv_doubles least = {0};
    for (size_t v = target->first_read; v < count; v += PART) {
        qv_doubles weight = qv_widen(target->weight + r * count + v);
        least += weight * *(const qv_doubles *)(search->middle + v) -
                 qv_doubles_magnitude(weight) * *(const qv_doubles *)(search->radius + v);
    }
    double total = -2 * search->slice->noise * target->mass[r];
    for (int lane = 0; lane < PART; lane++)
        total += least[lane];
    return total;
}

/* Drops the levels, from both ends, that leave some row no room. */
bool QV_KERNEL(qv_propagate_rows)(struct qv_search *search)
{
    const struct qv_target *target = search->state->target;
    struct qv_levels *levels = &search->state->levels;
    for (size_t r = 0; r < target->rows; r++) {
        double least = least_of_row(search, r);
        while (levels->first <= levels->last &&
               target->room[levels->first * target->rows + r] < least)
            levels->first++;
        if (levels->first > levels->last)
            return false;
        while (target->room[levels->last * target->rows + r] < least)
            levels->last--;
    }
    return true;
}
