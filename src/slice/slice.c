/* Laying out the units that the open goals depend on. */
#include "slice/slice.h"

#include "slice/levels.h"
#include "slice/unfold.h"

#include <stdlib.h>
#include <string.h>

#define MOST_SLICE_BYTES ((size_t)384 << 20)
#define MOST_UNFOLDING_BYTES ((size_t)320 << 20)

/* Beyond this float32 could overflow in a search. */
#define MOST_MASS 0x1p60

struct layout {
    struct qv_slice *slice;
    struct qv_unfolding unfolding;
    struct qv_unfolded **rows; /* per target */
    uint32_t *stage;           /* per unit, counted from 1; 0 if no goal depends on it */
    uint32_t *place;           /* per unit, its variable */
    uint32_t *unit;            /* per variable that is not padding */
};

static void mark(struct layout *layout, const struct qv_unfolded *form)
{
    for (size_t k = 0; k < form->count; k++)
        layout->stage[form->unit[k]] = 1;
}

static size_t assign_stages(struct layout *layout)
{
    const struct qv_unfolding *unfolding = &layout->unfolding;
    for (size_t t = 0; t < layout->slice->target_count; t++)
        for (size_t r = 0; r < layout->slice->targets[t].rows; r++)
            mark(layout, &layout->rows[t][r]);
    for (size_t u = unfolding->unit_count; u-- > 0;)
        if (layout->stage[u])
            mark(layout, &unfolding->units[u].sum);
    uint32_t deepest = 1;
    for (size_t u = 0; u < unfolding->unit_count; u++) {
        const struct qv_unfolded_unit *unit = &unfolding->units[u];
        /* Every free input stays, as what a goal leaves open may still depend on it. */
        if (!unit->variable.table || layout->stage[u])
            layout->stage[u] = unit->variable.table ? 2 : 1;
        for (size_t k = 0; layout->stage[u] && k < unit->sum.count; k++)
            if (layout->stage[unit->sum.unit[k]] >= layout->stage[u])
                layout->stage[u] = layout->stage[unit->sum.unit[k]] + 1;
        deepest = layout->stage[u] > deepest ? layout->stage[u] : deepest;
    }
    return deepest;
}

static bool place_units(struct layout *layout)
{
    struct qv_slice *slice = layout->slice;
    struct qv_unfolding *unfolding = &layout->unfolding;
    slice->stage_count = assign_stages(layout);
    size_t *start = slice->stage_start = QV_NEW(&slice->arena, size_t, slice->stage_count + 2);
    size_t *used = QV_NEW(&unfolding->arena, size_t, slice->stage_count + 1);
    if (!start || !used)
        return false;
    for (size_t u = 0; u < unfolding->unit_count; u++)
        layout->place[u] = (uint32_t)used[layout->stage[u]]++;
    for (size_t s = 1; s <= slice->stage_count; s++)
        start[s] = start[s - 1] + (used[s] + QV_WIDTH - 1) / QV_WIDTH * QV_WIDTH;
    slice->inputs = start[1];
    slice->count = start[slice->stage_count + 1] = start[slice->stage_count];
    slice->noise = (double)(slice->count + 64) * 0x1p-50;
    slice->variables = QV_NEW(&slice->arena, struct qv_variable, slice->count);
    layout->unit = QV_NEW(&unfolding->arena, uint32_t, slice->count);
    if (!slice->variables || !layout->unit)
        return false;
    for (size_t v = 0; v < slice->count; v++)
        slice->variables[v].node = QV_NO_NODE;
    for (uint32_t u = 0; u < unfolding->unit_count; u++) {
        if (!layout->stage[u])
            continue;
        const struct qv_unfolded_unit *unit = &unfolding->units[u];
        layout->place[u] += (uint32_t)start[layout->stage[u] - 1];
        layout->unit[layout->place[u]] = u;
        struct qv_variable *variable = &slice->variables[layout->place[u]];
        *variable = unit->variable;
        double centre = unit->values.lower / 2 + unit->values.upper / 2;
        bool whole = variable->table ? variable->table->integer : variable->integer;
        variable->sum_centre = variable->value_centre = whole ? floor(centre) : centre;
    }
    return true;
}

struct centred {
    double centre, band, mass;
    double typical; /* the root mean square weight */
};

/* Moves a form to centred values and float32 weights. The band takes what both steps round, and
 * the error of centring any value of the sum or of a variable later. */
static struct centred centre_form(const struct layout *layout, const struct qv_unfolded *form)
{
    struct centred result = {form->constant, form->band, 0, 0};
    double magnitude = fabs(form->constant) + form->band;
    for (size_t k = 0; k < form->count; k++) {
        struct qv_range values = layout->unfolding.units[form->unit[k]].values;
        double centre = layout->slice->variables[layout->place[form->unit[k]]].value_centre;
        double radius = qv_max(values.upper - centre, centre - values.lower);
        double weight = form->weight[k];
        result.centre += weight * centre;
        result.band += fabs(weight - (float)weight) * radius;
        result.mass += fabs(weight) * radius;
        result.typical += weight * weight;
        magnitude += fabs(weight) * qv_range_magnitude(values);
    }
    result.band += layout->slice->noise * magnitude;
    result.mass *= 1 + 0x1p-20;
    result.typical = sqrt(result.typical / qv_max(1, (double)form->count));
    return result;
}

static const struct qv_unfolded *sum_of(const struct layout *layout, size_t v)
{
    static const struct qv_unfolded none = {0};
    return layout->slice->variables[v].table ? &layout->unfolding.units[layout->unit[v]].sum
                                             : &none;
}

static int compare_columns(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Lists in order the variables that a group reads. `seen` holds group + 1 for those. */
static size_t list_columns(const struct layout *layout, size_t group, uint32_t *seen,
                           uint32_t *list)
{
    size_t count = 0;
    uint32_t least = UINT32_MAX;
    uint32_t most = 0;
    for (size_t v = group * QV_WIDTH; v < (group + 1) * QV_WIDTH; v++) {
        const struct qv_unfolded *form = sum_of(layout, v);
        for (size_t k = 0; k < form->count; k++) {
            uint32_t column = layout->place[form->unit[k]];
            list[count] = column;
            count += seen[column] != group + 1;
            seen[column] = (uint32_t)group + 1;
            least = column < least ? column : least;
            most = column > most ? column : most;
        }
    }
    if (count && most - least > 32 * count) {
        qsort(list, count, sizeof *list, compare_columns);
        return count;
    }
    count = 0;
    for (uint32_t column = least; column <= most; column++) {
        list[count] = column;
        count += seen[column] == group + 1;
    }
    return count;
}

static bool first_stage_is_dense(const struct layout *layout)
{
    const struct qv_slice *slice = layout->slice;
    if (slice->stage_count < 2)
        return false;
    size_t weights = 0;
    for (size_t v = slice->inputs; v < slice->count; v++) {
        const struct qv_unfolded *form = sum_of(layout, v);
        for (size_t k = 0; v >= slice->stage_start[2] && k < form->count; k++)
            if (layout->place[form->unit[k]] < slice->inputs)
                return false;
        weights += v < slice->stage_start[2] ? form->count : 0;
    }
    return 8 * weights >= slice->inputs * (slice->stage_start[2] - slice->inputs);
}

static bool lay_tiles(struct layout *layout)
{
    struct qv_slice *slice = layout->slice;
    struct qv_tiles *tiles = &slice->forward;
    struct qv_arena *scratch = &layout->unfolding.arena;
    size_t groups = slice->count / QV_WIDTH;
    uint32_t *seen = QV_NEW(scratch, uint32_t, slice->count);
    uint32_t *list = QV_NEW(scratch, uint32_t, slice->count + 1);
    uint32_t **lists = QV_NEW(scratch, uint32_t *, groups);
    slice->grain = QV_NEW(&slice->arena, float, slice->count);
    tiles->start = QV_NEW(&slice->arena, uint32_t, groups + 1);
    if (!seen || !list || !lists || !tiles->start || !slice->grain)
        return false;
    slice->dense = first_stage_is_dense(layout);
    size_t whole = slice->dense ? slice->stage_start[2] : 0;
    for (size_t group = slice->inputs / QV_WIDTH; group < groups; group++) {
        size_t count =
            group * QV_WIDTH < whole ? slice->inputs : list_columns(layout, group, seen, list);
        for (uint32_t k = 0; group * QV_WIDTH < whole && k < count; k++)
            list[k] = k;
        lists[group] = qv_arena_copy(scratch, list, count, sizeof *list);
        tiles->start[group + 1] = tiles->start[group] + (uint32_t)count;
    }
    tiles->column = QV_NEW(&slice->arena, uint32_t, tiles->start[groups]);
    tiles->weight = QV_NEW(&slice->arena, qv_floats, tiles->start[groups]);
    if (!tiles->column || !tiles->weight || qv_arena_failed(scratch))
        return false;
    uint32_t *position = seen;
    for (size_t v = slice->inputs; v < slice->count; v++) {
        size_t group = v / QV_WIDTH;
        for (uint32_t k = tiles->start[group]; v % QV_WIDTH == 0 && k < tiles->start[group + 1];
             k++) {
            tiles->column[k] = lists[group][k - tiles->start[group]];
            position[tiles->column[k]] = k;
        }
        const struct qv_unfolded *form = sum_of(layout, v);
        for (size_t k = 0; k < form->count; k++)
            tiles->weight[position[layout->place[form->unit[k]]]][v % QV_WIDTH] =
                (float)form->weight[k];
        struct centred centred = centre_form(layout, form);
        slice->variables[v].sum_centre = centred.centre;
        slice->variables[v].band = centred.band;
        slice->variables[v].mass = centred.mass;
        slice->grain[v] = (float)(slice->integer_inputs ? centred.typical
                                                        : 0x1p-20 * centred.mass + centred.band);
        if (!(centred.mass + centred.band < MOST_MASS))
            return false;
    }
    return qv_tiles_transpose(&slice->backward, tiles, groups, whole, &slice->arena);
}

static bool index_uses(struct qv_slice *slice)
{
    const struct qv_tiles *tiles = &slice->forward;
    size_t end = slice->count;
    uint32_t *start = slice->use_start = QV_NEW(&slice->arena, uint32_t, end + 2);
    slice->uses = QV_NEW(&slice->arena, struct qv_use, tiles->start[end / QV_WIDTH]);
    if (!start || !slice->uses)
        return false;
    for (size_t k = 0; k < tiles->start[end / QV_WIDTH]; k++)
        start[tiles->column[k] + 2]++;
    for (size_t v = 2; v < end + 2; v++)
        start[v] += start[v - 1];
    for (uint32_t v = (uint32_t)slice->inputs; v < end; v += QV_WIDTH)
        for (uint32_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++)
            slice->uses[start[tiles->column[k] + 1]++] = (struct qv_use){v, k};
    return true;
}

static bool lay_target(struct layout *layout, struct qv_target *target,
                       const struct qv_unfolded *rows)
{
    struct qv_slice *slice = layout->slice;
    target->weight = QV_NEW(&slice->arena, float, target->rows * slice->count);
    target->mass = QV_NEW(&slice->arena, double, target->rows);
    if (!target->weight || !target->mass)
        return false;
    target->first_read = slice->count;
    for (size_t r = 0; r < target->rows; r++) {
        for (size_t k = 0; k < rows[r].count; k++) {
            size_t v = layout->place[rows[r].unit[k]];
            target->weight[r * slice->count + v] = (float)rows[r].weight[k];
            target->first_read = v < target->first_read ? v - v % QV_WIDTH : target->first_read;
        }
        struct centred centred = centre_form(layout, &rows[r]);
        if (!(centred.mass + centred.band < MOST_MASS))
            return false;
        target->mass[r] = centred.mass;
        if (target->scale[r] == 0)
            target->scale[r] = 1 / qv_max(centred.mass, 0x1p-40);
        for (size_t level = 0; level < target->levels; level++) {
            double *room = &target->room[level * target->rows + r];
            /* No more room than the row can use, so that it stays within float32. */
            *room = qv_clamp(qv_above(qv_above(*room - centred.centre) + centred.band),
                             -2 * centred.mass - 1, 2 * centred.mass + 1);
        }
    }
    return true;
}

static bool lower_targets(struct layout *layout, struct qv_query *query)
{
    struct qv_slice *slice = layout->slice;
    struct qv_arena *scratch = &layout->unfolding.arena;
    slice->targets = QV_NEW(&slice->arena, struct qv_target, query->goal_count);
    struct qv_row **rows = QV_NEW(scratch, struct qv_row *, query->goal_count);
    layout->rows = QV_NEW(scratch, struct qv_unfolded *, query->goal_count);
    if (!slice->targets || !rows || !layout->rows)
        return false;
    qv_id last = 0;
    for (size_t g = 0; g < query->goal_count; g++) {
        if (query->goals[g].closed)
            continue;
        struct qv_target *target = &slice->targets[slice->target_count];
        target->goal = &query->goals[g];
        const struct qv_row *own = rows[slice->target_count++] =
            qv_levels_lower(query, target, &slice->arena);
        if (!own || qv_query_expired(query))
            return false;
        slice->most_rows = target->rows > slice->most_rows ? target->rows : slice->most_rows;
        for (size_t r = 0; r < target->rows; r++)
            for (size_t k = 0; k < own[r].count; k++)
                last = own[r].entries[k].node > last ? own[r].entries[k].node : last;
    }
    if (!qv_unfold(&layout->unfolding, query, last))
        return false;
    for (size_t t = 0; t < slice->target_count; t++) {
        layout->rows[t] = QV_NEW(scratch, struct qv_unfolded, slice->targets[t].rows);
        for (size_t r = 0; layout->rows[t] && r < slice->targets[t].rows; r++)
            layout->rows[t][r] = qv_unfold_row(&layout->unfolding, &rows[t][r]);
    }
    layout->stage = QV_NEW(scratch, uint32_t, layout->unfolding.unit_count);
    layout->place = QV_NEW(scratch, uint32_t, layout->unfolding.unit_count);
    return !qv_arena_failed(scratch);
}

struct qv_slice *qv_slice_new(struct qv_query *query)
{
    struct qv_slice *slice = query->graph->loops ? NULL : calloc(1, sizeof *slice);
    if (!slice)
        return NULL;
    slice->arena.limit = MOST_SLICE_BYTES;
    slice->query = query;
    slice->integer_inputs = query->graph->nodes[0].integer;
    slice->simd = qv_simd_choose((enum qv_simd)query->settings.vectors);
    struct layout layout = {.slice = slice,
                            .unfolding = {.arena.limit = MOST_UNFOLDING_BYTES, .slice = slice}};
    bool made = lower_targets(&layout, query) && place_units(&layout) && lay_tiles(&layout) &&
                index_uses(slice);
    for (size_t t = 0; made && t < slice->target_count; t++)
        made = lay_target(&layout, &slice->targets[t], layout.rows[t]);
    qv_arena_release(&layout.unfolding.arena);
    if (made && !qv_arena_failed(&slice->arena))
        return slice;
    qv_slice_free(slice);
    return NULL;
}

void qv_slice_free(struct qv_slice *slice)
{
    if (slice)
        qv_arena_release(&slice->arena);
    free(slice);
}

void qv_slice_lift(const struct qv_slice *slice, const float *values, double *input)
{
    const struct qv_query *query = slice->query;
    memcpy(input, query->ranges.lower[0], query->graph->nodes[0].size * sizeof *input);
    for (size_t v = 0; v < slice->inputs; v++)
        if (slice->variables[v].node != QV_NO_NODE)
            input[slice->variables[v].index] = slice->variables[v].value_centre + values[v];
}
