#include "ir/evaluate.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

static bool reaches(const struct qv_goal *goal, double *const *values)
{
    bool all = true;
    for (size_t r = 0; r < goal->row_count; r++)
        all &= qv_row_value(&goal->rows[r], values) <= 0;
    for (size_t f = 0; f < goal->fence_count; f++) {
        const struct qv_fence *fence = &goal->fences[f];
        double value = values[fence->node][fence->index];
        all &= value >= fence->range.lower && value <= fence->range.upper;
    }
    return all;
}

static void check_goals(const struct instance *instance, struct qv_query *query, int seed)
{
    double input[MOST_INPUTS];
    memcpy(input, instance->lower, sizeof input);
    do {
        query->falsified = false;
        bool broken = qv_query_offer(query, input);
        bool covered = false;
        for (size_t g = 0; g < query->goal_count; g++) {
            const struct qv_goal *goal = &query->goals[g];
            if (!reaches(goal, query->values))
                continue;
            covered = true;
            struct qv_goal cases[QV_MOST_CASES];
            size_t count = qv_goal_split(query->graph, &query->ranges, goal, &query->arena, cases);
            bool in_case = false;
            for (size_t c = 0; c < count; c++)
                in_case |= reaches(&cases[c], query->values);
            if (!in_case || (goal->exact && !broken))
                cr_assert_fail("seed %d: goal %zu is not what it claims", seed, g);
        }
        if (broken && !covered)
            cr_assert_fail("seed %d: a counterexample reaches no goal", seed);
    } while (instance_next(instance, input));
}

Test(goal, goals_and_their_cases_cover_every_counterexample)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        int broken = 0;
        for (int seed = 0; seed < 80; seed++) {
            struct instance instance = instance_new(family, (uint64_t)seed);
            struct qv_query *query = instance_query(&instance);
            check_goals(&instance, query, seed);
            broken += instance.broken;
            qv_query_free(query);
            instance_free(&instance);
        }
        cr_assert(broken >= 15 && broken <= 65, "family %d: %d of 80 broken", family, broken);
    }
}

Test(interval, agrees_with_enumeration)
{
    size_t decided = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        decided += check_engine(qv_query_close_by_ranges, family, 80);
    cr_assert_gt(decided, 0);
}
