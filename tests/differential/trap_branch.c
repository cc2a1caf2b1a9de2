#include "branch/split.h"
#include "differential/traps.h"

enum { MOST_DEPTH = 200 };

/* The true sum and the centred value of each variable, and a level that has room for them. */
struct plant {
    double *sum, *value;
    size_t level;
    bool known; /* a maximum of rounded floats leaves sums that the graph does not show */
};

static long double tile_sum(const struct qv_slice *slice, size_t v, const double *value)
{
    long double sum = slice->variables[v].sum_centre;
    for (size_t k = slice->forward.start[v / QV_WIDTH]; k < slice->forward.start[v / QV_WIDTH + 1];
         k++)
        sum +=
            (long double)slice->forward.weight[k][v % QV_WIDTH] * value[slice->forward.column[k]];
    return sum;
}

/* Takes sums from the exact evaluator, and checks the slice's own promise about them. */
static bool plant_values(const struct qv_slice *slice, double *const *values, struct plant *plant,
                         struct qv_error *fault)
{
    for (size_t v = 0; v < slice->count; v++) {
        const struct qv_variable *variable = &slice->variables[v];
        if (variable->node == QV_NO_NODE)
            continue;
        const struct qv_node *node = &slice->query->graph->nodes[variable->node];
        long double sum =
            variable->table ? tile_sum(slice, v, plant->value) : values[0][variable->index];
        if (!variable->table)
            plant->sum[v] = (double)sum;
        else if (node->kind == QV_MAP)
            plant->sum[v] = values[node->map.source][variable->index];
        else if (variable->integer && variable->band < 0.4)
            plant->sum[v] = (double)rintl(sum);
        else
            return true;
        if (fabsl(sum - plant->sum[v]) > variable->band)
            return qv_fail(fault, "slice: variable %zu is outside its band", v);
        plant->value[v] = (variable->table ? qv_table_apply(variable->table, plant->sum[v], false)
                                           : plant->sum[v]) -
                          variable->value_centre;
    }
    plant->known = true;
    return true;
}

static bool plant_level(const struct qv_slice *slice, const struct qv_target *target,
                        struct plant *plant)
{
    for (plant->level = 0; plant->level < target->levels; plant->level++) {
        bool room = true;
        for (size_t r = 0; room && r < target->rows; r++) {
            long double sum = 0;
            for (size_t v = 0; v < slice->count; v++)
                sum += (long double)target->weight[r * slice->count + v] * plant->value[v];
            room = sum <= target->room[plant->level * target->rows + r];
        }
        if (room)
            return true;
    }
    return false;
}

static bool holds(const struct qv_search *search, const struct plant *plant)
{
    bool inside =
        plant->level >= search->state->levels.first && plant->level <= search->state->levels.last;
    for (size_t v = 0; v < search->slice->count; v++)
        inside &=
            plant->sum[v] >= search->range[v].lower && plant->sum[v] <= search->range[v].upper;
    return inside;
}

static bool walk_down(struct qv_search *search, const struct qv_target *target,
                      const struct plant *plant, int effort, uint64_t *tried,
                      struct qv_error *fault)
{
    size_t c = 0;
    while (c < target->case_count &&
           (plant->level < target->cases[c].first || plant->level > target->cases[c].last))
        c++;
    if (c == target->case_count)
        return qv_fail(fault, "lost: no case has the counterexample's level");
    qv_search_start(search, target, target->cases[c]);
    for (int depth = 0; depth < MOST_DEPTH && !qv_query_expired(search->slice->query); depth++) {
        ++*tried;
        if (!qv_search_bound(search, effort) || !holds(search, plant))
            return qv_fail(fault, "lost: the counterexample is gone at depth %d", depth);
        struct qv_split split;
        if (qv_split_choose(search, 3, &split) == QV_SPLIT_NONE)
            break;
        double own =
            split.variable == QV_LEVEL_SPLIT ? (double)plant->level : plant->sum[split.variable];
        qv_split_apply(search, &split, own >= split.threshold);
    }
    return true;
}

static bool walk_targets(struct qv_query *query, const struct qv_slice *slice, struct plant *plant,
                         uint64_t *tried, struct qv_error *fault)
{
    struct qv_search *search = qv_search_new(slice);
    bool reached = false;
    bool kept = true;
    for (size_t t = 0; kept && t < slice->target_count; t++)
        if (slice->targets[t].case_count && plant_level(slice, &slice->targets[t], plant)) {
            reached = true;
            kept = walk_down(search, &slice->targets[t], plant,
                             qv_random_between(&query->random, 1, 3), tried, fault);
        }
    qv_search_free(search);
    return kept && (reached || qv_fail(fault, "lost: the counterexample reaches no target"));
}

bool trap_branch(struct qv_query *query, double *const *values, uint64_t *tried,
                 struct qv_error *fault)
{
    struct qv_slice *slice = qv_query_overflow(query) == QV_NO_NODE ? qv_slice_new(query) : NULL;
    if (!slice)
        return true;
    struct plant plant = {.sum = QV_NEW(&slice->arena, double, slice->count),
                          .value = QV_NEW(&slice->arena, double, slice->count)};
    bool kept = plant_values(slice, values, &plant, fault) &&
                (!plant.known || walk_targets(query, slice, &plant, tried, fault));
    qv_slice_free(slice);
    return kept;
}
