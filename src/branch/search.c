#include "branch/trace.h"

#include <stdlib.h>
#include <string.h>

static size_t aligned(size_t bytes)
{
    return (bytes + QV_ALIGNMENT - 1) / QV_ALIGNMENT * QV_ALIGNMENT;
}

static bool take_state(struct qv_search *search, size_t most_rows)
{
    size_t count = search->slice->count;
    size_t header = aligned(sizeof *search->state);
    search->bytes = header + count * (sizeof *search->range + 5 * sizeof(float)) +
                    aligned(most_rows * sizeof(float));
    search->state = qv_arena_take(&search->arena, search->bytes, 1);
    if (!search->state)
        return false;
    search->range = (void *)((char *)search->state + header);
    search->multiplier = (void *)(search->range + count);
    search->point = search->multiplier + count;
    search->price[0] = search->point + count;
    search->price[1] = search->price[0] + count;
    search->agility = search->price[1] + count;
    search->row_multiplier = search->agility + count;
    return true;
}

static bool take_scratch(struct qv_search *search, size_t most_rows)
{
    struct qv_arena *arena = &search->arena;
    struct qv_relax_scratch *relax = &search->relax;
    struct qv_tighten_scratch *tighten = &search->tighten;
    size_t count = search->slice->count;
    float **per_variable[] = {
        &search->box[0], &search->box[1],   &search->chord, &search->swing, &search->spread,
        &search->sum,    &search->value,    &search->gain,  &relax->base,   &relax->pulled,
        &relax->gap,     &relax->last_step, &relax->ahead,  &relax->best,   &relax->seen_multiplier,
        &relax->change,  &tighten->corner,  &tighten->move, &tighten->slack};
    float **per_row[] = {&search->row_sum, &relax->best_rows, &relax->trial[0], &relax->trial[1]};
    for (size_t k = 0; k < QV_COUNT(per_variable); k++)
        *per_variable[k] = QV_NEW(arena, float, count + QV_WIDTH);
    for (size_t k = 0; k < QV_COUNT(per_row); k++)
        *per_row[k] = QV_NEW(arena, float, most_rows);
    search->outlines = QV_NEW(arena, struct qv_outline, count);
    search->shapes = QV_NEW(arena, struct qv_shape_group, count / QV_WIDTH);
    search->coefficient = QV_NEW(arena, double, count);
    search->middle = QV_NEW(arena, double, count);
    search->radius = QV_NEW(arena, double, count);
    search->least = QV_NEW(arena, double, count);
    relax->probes = QV_NEW(arena, float, QV_PROBES *count);
    relax->changed = QV_NEW(arena, uint32_t, count + QV_WIDTH);
    tighten->pauses = QV_NEW(arena, struct qv_pause, search->slice->stage_count);
    tighten->neurons = QV_NEW(arena, struct qv_priced, count);
    tighten->coefficient = QV_NEW(arena, qv_floats, count);
    tighten->reached = QV_NEW(arena, bool, count / QV_WIDTH);
    tighten->identity = QV_NEW(arena, uint32_t, count);
    return !qv_arena_failed(arena);
}

struct qv_search *qv_search_new(const struct qv_slice *slice)
{
    struct qv_search *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    search->slice = slice;
    if (!take_scratch(search, slice->most_rows) || !take_state(search, slice->most_rows) ||
        !qv_trace_prepare(search)) {
        qv_search_free(search);
        return NULL;
    }
    for (uint32_t v = 0; v < slice->count; v++) {
        const uint32_t *start = slice->backward.start + v / QV_WIDTH;
        search->range[v] = slice->variables[v].range;
        search->outlines[v].range = search->outlines[v].ramp.range = QV_NOTHING;
        search->tighten.identity[v] = v;
        search->tighten.longest =
            qv_max(search->tighten.longest, start[1] - start[0] + 2 * QV_WIDTH);
    }
    qv_shape_update(search);
    QV_STEP(search, qv_probe)(search);
    return search;
}

void qv_search_free(struct qv_search *search)
{
    if (search)
        qv_arena_release(&search->arena);
    free(search);
}

void qv_search_start(struct qv_search *search, const struct qv_target *target,
                     struct qv_levels levels)
{
    memset(search->state, 0, search->bytes);
    *search->state = (struct qv_state){.target = target, .levels = levels, .bound = -INFINITY};
    for (size_t v = 0; v < search->slice->count; v++)
        search->range[v] = search->slice->variables[v].range;
    for (size_t r = 0; r < target->rows; r++)
        search->row_multiplier[r] = 1 / (float)target->rows;
}

void qv_search_load(struct qv_search *search, const void *block)
{
    memcpy(search->state, block, search->bytes);
}

/* Another round follows one that closed this share of the gap. */
#define WORTHWHILE 0.06

enum { MOST_ROUNDS = 20 };

bool qv_search_bound(struct qv_search *search, int effort)
{
    bool root = search->state->depth == 0;
    search->nodes++;
    for (int round = 0;; round++) {
        double before = search->state->bound;
        if (!qv_shape_update(search))
            return false;
        /* Splitting a few inputs changes the scale of everything. */
        if (round == 0 && search->slice->inputs <= QV_FEW_INPUTS &&
            !(search->inputs_whole && search->probed_whole))
            QV_STEP(search, qv_probe)(search);
        int steps = root ? (round ? 20 : 50) : (round ? 4 : 8);
        float enough = 1.25F * search->state->optimism;
        float estimate = QV_STEP(search, qv_relax)(search, effort * steps, enough);
        double bound = QV_STEP(search, qv_confirm)(search);
        search->bound_recorded = false;
        if (bound > 0) {
            qv_trace_bound(search);
            return false;
        }
        search->state->optimism = (float)qv_clamp(estimate - bound, 0, FLT_MAX);
        before = estimate > enough ? -INFINITY : before;
        if (round == MOST_ROUNDS ||
            (round > 0 && !(bound - before > (root ? WORTHWHILE / 3 : WORTHWHILE) * -bound)) ||
            qv_query_expired(search->slice->query))
            return true;
        if (!QV_STEP(search, qv_tighten)(search))
            return false;
    }
}
