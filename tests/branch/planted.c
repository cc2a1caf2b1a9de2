/* Plants each counterexample of a small region in turn, and walks down the tree towards it. */
#include "differential/traps.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

enum { SEEDS = 90, MOST_PLANTS = 12 };

static void plant_all(const struct instance *instance, struct qv_query *query, int seed,
                      uint64_t *nodes)
{
    double input[MOST_INPUTS];
    int plants = 0;
    memcpy(input, instance->lower, sizeof input);
    do {
        struct qv_error fault = {0};
        query->falsified = false;
        if (!qv_query_offer(query, input))
            continue;
        if (!trap_branch(query, query->values, nodes, &fault))
            cr_assert_fail("seed %d: %s", seed, fault.message);
        plants++;
    } while (plants < MOST_PLANTS && instance_next(instance, input));
}

Test(planted, no_bound_or_tightening_loses_a_counterexample)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        uint64_t nodes = 0;
        for (int seed = 0; seed < SEEDS; seed++) {
            struct instance instance = instance_new(family, (uint64_t)seed);
            struct qv_query *query = instance_query(&instance);
            query->settings.vectors = seed % 3;
            query->settings.branching = seed % 5 ? QV_BRANCHING_NEURONS : QV_BRANCHING_AUTO;
            plant_all(&instance, query, 1000 * (int)family + seed, &nodes);
            qv_query_free(query);
            instance_free(&instance);
        }
        cr_assert_gt(nodes, 1000, "family %d", family);
    }
}
