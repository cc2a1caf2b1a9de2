/* Plants each counterexample of a small region in turn, walks down the tree towards it, and traps
 * the first bound or tightening that loses it. */
#include "branch/split.h"
#include "ir/evaluate.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

enum { MOST_VARIABLES = 512, MOST_PLANTS = 12 };

/* The true sum and the centred value of each variable, and a level that has room for them. */
struct plant {
    double sum[MOST_VARIABLES], value[MOST_VARIABLES];
    size_t level;
};

static double tile_sum(const struct qv_slice *slice, size_t v, const double *value)
{
    double sum = slice->variables[v].sum_centre;
    for (size_t k = slice->forward.start[v / QV_WIDTH]; k < slice->forward.start[v / QV_WIDTH + 1];
         k++)
        sum += slice->forward.weight[k][v % QV_WIDTH] * value[slice->forward.column[k]];
    return sum;
}

/* Takes sums from the exact evaluator, and checks the slice's own promise about them. */
static void plant_values(const struct qv_slice *slice, double *const *values, struct plant *plant)
{
    cr_assert_leq(slice->count, MOST_VARIABLES);
    for (size_t v = 0; v < slice->count; v++) {
        const struct qv_variable *variable = &slice->variables[v];
        plant->sum[v] = plant->value[v] = 0;
        if (variable->node == QV_NO_NODE)
            continue;
        const struct qv_node *node = &slice->query->graph->nodes[variable->node];
        double sum =
            variable->table ? tile_sum(slice, v, plant->value) : values[0][variable->index];
        plant->sum[v] =
            node->kind == QV_MAP ? values[node->map.source][variable->index] : rint(sum);
        if (fabs(sum - plant->sum[v]) > variable->band + 1e-9)
            cr_assert_fail("variable %zu is outside its band", v);
        plant->value[v] =
            (variable->table ? qv_table_apply(variable->table, plant->sum[v], false) : sum) -
            variable->value_centre;
    }
}

static bool plant_level(const struct qv_slice *slice, const struct qv_target *target,
                        struct plant *plant)
{
    for (plant->level = 0; plant->level < target->levels; plant->level++) {
        bool room = true;
        for (size_t r = 0; r < target->rows; r++) {
            double sum = 0;
            for (size_t v = 0; v < slice->count; v++)
                sum += target->weight[r * slice->count + v] * plant->value[v];
            room &= sum <= target->room[plant->level * target->rows + r];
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

static size_t walk_down(struct qv_search *search, const struct qv_target *target,
                        const struct plant *plant, int seed)
{
    size_t c = 0;
    while (c < target->case_count &&
           (plant->level < target->cases[c].first || plant->level > target->cases[c].last))
        c++;
    cr_assert_lt(c, target->case_count, "seed %d: no case has the level", seed);
    qv_search_start(search, target, target->cases[c]);
    for (size_t nodes = 1;; nodes++) {
        if (!qv_search_bound(search, 1 + seed % 3) || !holds(search, plant))
            cr_assert_fail("seed %d: lost at depth %d", seed, search->state->depth);
        struct qv_split split;
        if (qv_split_choose(search, 3, &split) == QV_SPLIT_NONE)
            return nodes;
        double own =
            split.variable == QV_LEVEL_SPLIT ? (double)plant->level : plant->sum[split.variable];
        qv_split_apply(search, &split, own >= split.threshold);
    }
}

static size_t plant_all(const struct instance *instance, struct qv_query *query, int seed)
{
    struct qv_slice *slice = qv_slice_new(query);
    struct qv_search *search = qv_search_new(slice);
    double input[MOST_INPUTS];
    size_t nodes = 0;
    int plants = 0;
    memcpy(input, instance->lower, sizeof input);
    do {
        query->falsified = false;
        if (!qv_query_offer(query, input))
            continue;
        struct plant plant = {0};
        plant_values(slice, query->values, &plant);
        size_t before = nodes;
        for (size_t t = 0; t < slice->target_count; t++)
            if (slice->targets[t].case_count && plant_level(slice, &slice->targets[t], &plant))
                nodes += walk_down(search, &slice->targets[t], &plant, seed);
        cr_assert_gt(nodes, before, "seed %d: a counterexample reaches no target", seed);
        plants++;
    } while (plants < MOST_PLANTS && instance_next(instance, input));
    qv_search_free(search);
    qv_slice_free(slice);
    return nodes;
}

#ifndef SEEDS
#define SEEDS 90
#endif

Test(planted, no_bound_or_tightening_loses_a_counterexample)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        size_t nodes = 0;
        for (int seed = 0; seed < SEEDS; seed++) {
            struct instance instance = instance_new(family, (uint64_t)seed);
            struct qv_query *query = instance_query(&instance);
            query->settings.vectors = seed % 3;
            query->settings.branching = seed % 5 ? QV_BRANCHING_NEURONS : QV_BRANCHING_AUTO;
            nodes += plant_all(&instance, query, 1000 * (int)family + seed);
            qv_query_free(query);
            instance_free(&instance);
        }
        cr_assert_gt(nodes, 1000, "family %d", family);
    }
}
