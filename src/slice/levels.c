#include "slice/levels.h"

enum { MOST_LEVELS = 1 << 16 };

/* Whether a row is a - b + constant <= 0 over rising integer tables. */
static bool meets_at_a_level(const struct qv_query *query, const struct qv_goal *goal)
{
    const struct qv_row *row = goal->rows;
    if (goal->row_count != 1 || row->count != 2 || !row->integer || row->entries[0].weight != 1 ||
        row->entries[1].weight != -1)
        return false;
    for (size_t k = 0; k < 2; k++) {
        const struct qv_node *node = &query->graph->nodes[row->entries[k].node];
        if (node->kind != QV_MAP || node->range.upper - node->range.lower >= MOST_LEVELS)
            return false;
        const struct qv_table *table = qv_node_table(node, row->entries[k].index);
        if (table->direction != 1 || table->slope)
            return false;
    }
    return true;
}

static struct qv_range sums_of(const struct qv_query *query, const struct qv_entry *entry,
                               struct qv_range values)
{
    const struct qv_node *node = &query->graph->nodes[entry->node];
    return qv_table_preimage(qv_node_table(node, entry->index),
                             qv_ranges_at(&query->ranges, node->map.source, entry->index), values);
}

static double steps_per_sum(const struct qv_query *query, const struct qv_entry *entry)
{
    const struct qv_node *node = &query->graph->nodes[entry->node];
    const struct qv_table *table = qv_node_table(node, entry->index);
    if (!table->level)
        return qv_max(qv_rule_slope(&table->rule), 0x1p-40);
    if (table->pieces < 3)
        return 1;
    return (table->level[table->pieces - 2] - table->level[0] + 1) /
           (table->threshold[table->pieces - 2] - table->threshold[0] + 1);
}

/* a + constant <= b holds exactly when, for some level t, a <= t and t + constant <= b. Levels at
 * which one of the two holds anyway, or a clamp is reached, make cases of their own. */
static bool lower_meeting(const struct qv_query *query, struct qv_target *target,
                          struct qv_row *rows, struct qv_arena *arena)
{
    const struct qv_row *row = target->goal->rows;
    const struct qv_entry *pair = row->entries;
    struct qv_range a = qv_ranges_at(&query->ranges, pair[0].node, pair[0].index);
    struct qv_range b = qv_ranges_at(&query->ranges, pair[1].node, pair[1].index);
    double last = qv_min(a.upper, b.upper - row->constant);
    double first = qv_max(a.lower, qv_min(b.lower - row->constant, last));
    target->levels = first <= last ? (size_t)(last - first) + 1 : 0;
    target->room = QV_NEW(arena, double, 2 * target->levels);
    struct qv_entry *entries = QV_NEW(arena, struct qv_entry, 2);
    target->meets_at = QV_NEW(arena, double, target->levels);
    if (!target->room || !entries || !target->meets_at)
        return false;
    for (size_t r = 0; r < 2; r++) {
        entries[r] = pair[r];
        entries[r].node = query->graph->nodes[pair[r].node].map.source;
        rows[r] = (struct qv_row){1, &entries[r], 0, false};
        target->scale[r] = steps_per_sum(query, &pair[r]);
    }
    size_t kept = 0;
    for (size_t k = 0; k < target->levels; k++) {
        double t = first + (double)k;
        struct qv_range below = sums_of(query, &pair[0], (struct qv_range){-INFINITY, t});
        struct qv_range above =
            sums_of(query, &pair[1], (struct qv_range){t + row->constant, INFINITY});
        if (qv_range_empty(below) || qv_range_empty(above))
            continue;
        target->meets_at[kept] = t;
        target->room[2 * kept] = below.upper;
        target->room[2 * kept++ + 1] = -above.lower;
    }
    target->levels = kept;
    if (!kept)
        return true;
    struct qv_range all = query->graph->nodes[pair[0].node].range;
    bool low_alone = kept > 1 && first + row->constant <= all.lower;
    bool high_alone = kept > 1 + (size_t)low_alone && last >= all.upper;
    target->cases[target->case_count++] = (struct qv_levels){low_alone, kept - 1 - high_alone};
    if (low_alone)
        target->cases[target->case_count++] = (struct qv_levels){0, 0};
    if (high_alone)
        target->cases[target->case_count++] = (struct qv_levels){kept - 1, kept - 1};
    return true;
}

/* A row on one score moves to that score's accumulator. */
static bool lower_rows(const struct qv_query *query, struct qv_target *target, struct qv_row *rows,
                       struct qv_arena *arena)
{
    target->levels = target->case_count = 1;
    target->room = QV_NEW(arena, double, target->rows);
    for (size_t r = 0; target->room && r < target->goal->row_count; r++) {
        struct qv_goal single = {.row_count = 1, .rows = &target->goal->rows[r]};
        struct qv_goal cases[QV_MOST_CASES];
        cases[0] = single;
        size_t count = single.rows->count == 1
                           ? qv_goal_split(query->graph, &query->ranges, &single, arena, cases)
                           : 1;
        if (count == SIZE_MAX)
            return false;
        if (count == 0)
            target->case_count = 0;
        rows[r] = count ? *cases[0].rows : target->goal->rows[r];
        target->room[r] = -rows[r].constant;
        rows[r].constant = 0;
        target->scale[r] = 0;
    }
    return target->room != NULL;
}

struct qv_row *qv_levels_lower(const struct qv_query *query, struct qv_target *target,
                               struct qv_arena *arena)
{
    bool meeting = meets_at_a_level(query, target->goal);
    /* A goal without rows gets the row 0 <= 0. */
    target->rows = meeting ? 2 : target->goal->row_count + !target->goal->row_count;
    target->scale = QV_NEW(arena, double, target->rows);
    struct qv_row *rows = QV_NEW(arena, struct qv_row, target->rows);
    target->lowered = rows;
    if (!rows || !target->scale)
        return NULL;
    return (meeting ? lower_meeting : lower_rows)(query, target, rows, arena) ? rows : NULL;
}

static float shortfall_at(const struct qv_target *target, const float *sums, size_t level)
{
    double most = -INFINITY;
    for (size_t r = 0; r < target->rows; r++)
        most = qv_max(most, target->scale[r] * (sums[r] - target->room[level * target->rows + r]));
    return (float)most;
}

float qv_target_shortfall(const struct qv_target *target, const float *sums, size_t *level)
{
    if (!target->levels)
        return INFINITY;
    /* One row gains room with the level as the other loses it. */
    float least = shortfall_at(target, sums, *level);
    for (size_t stride = SIZE_MAX, turn = 0; turn < 2; stride = 1, turn++)
        for (size_t next = *level + stride; next < target->levels; next += stride) {
            float shortfall = shortfall_at(target, sums, next);
            if (shortfall > least)
                break;
            least = shortfall;
            *level = next;
        }
    return least;
}
