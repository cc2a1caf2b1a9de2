/* Random steps must never cut off an input that breaks the property. The blocks follow that input
 * into a small box, where any bound that is a little too strong loses it. */
#include "check/checker.h"
#include "ir/evaluate.h"
#include "proof/proof.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <stdlib.h>

struct prover {
    struct qv_random random;
    struct qv_query *query;
    const struct qv_goal *goal;
    struct qv_proof_block *block;
};

static size_t below(struct prover *prover, size_t count)
{
    return qv_random_below(&prover->random, count);
}

static float any_float(struct prover *prover)
{
    return ldexpf((float)qv_random_unit(&prover->random) - 0.5F, 2 - (int)below(prover, 10));
}

/* Gives the input if no node of the kind turns up. */
static struct qv_entry pick(struct prover *prover, enum qv_kind kind)
{
    const struct qv_graph *graph = prover->query->graph;
    qv_id id = 0;
    for (int tries = 0; tries < 20 && graph->nodes[id].kind != kind; tries++)
        id = (qv_id)below(prover, graph->count);
    id = graph->nodes[id].kind == kind ? id : 0;
    return (struct qv_entry){id, (uint32_t)below(prover, graph->nodes[id].size), 1};
}

static uint32_t number_of(const struct prover *prover, struct qv_entry entry)
{
    return qv_proof_element(prover->query->proof, entry.node, entry.index);
}

static void assume(struct prover *prover, struct qv_entry entry)
{
    double value = prover->query->values[entry.node][entry.index];
    bool from = below(prover, 2);
    qv_proof_put_whole(prover->block, from ? QV_PROOF_FROM : QV_PROOF_BELOW);
    qv_proof_put_whole(prover->block, number_of(prover, entry));
    qv_proof_put_double(prover->block, from ? value : nextafter(value, INFINITY));
}

static bool scores_meet(const struct prover *prover)
{
    const struct qv_row *row = prover->goal->rows;
    if (prover->query->property.violation_count || !row->integer)
        return false;
    const struct qv_node *node = &prover->query->graph->nodes[row->entries->node];
    return node->kind == QV_MAP && !qv_node_table(node, row->entries[0].index)->level &&
           !qv_node_table(node, row->entries[1].index)->level;
}

static void bound(struct prover *prover)
{
    const struct qv_node *nodes = prover->query->graph->nodes;
    struct qv_proof_factor fact = {QV_FACT_ROW(0), fabsf(any_float(prover))};
    if (scores_meet(prover) && below(prover, 2)) {
        qv_proof_meet(prover->block, fabsf(any_float(prover)), fabsf(any_float(prover)));
        fact.of = QV_FACT_MEETING;
    }
    struct qv_entry neuron = pick(prover, QV_MAP);
    struct qv_entry sum = {neuron.node ? nodes[neuron.node].map.source : 0, neuron.index, 1};
    struct qv_proof_factor multiplier = {number_of(prover, neuron), any_float(prover) / 16};
    struct qv_proof_factor tilt = {number_of(prover, pick(prover, QV_INPUT)), any_float(prover)};
    struct qv_proof_knee knee = {multiplier.of, fabsf(any_float(prover)),
                                 (float)below(prover, 3) / 2,
                                 prover->query->values[sum.node][sum.index] + any_float(prover)};
    const unsigned sides[] = {0, 0, QV_BOUND_LEAST, QV_BOUND_MOST};
    qv_proof_bound(
        prover->block,
        &(struct qv_proof_bound){
            .flags = sides[below(prover, 4)] | (below(prover, 4) ? QV_BOUND_LINES : 0),
            .target = number_of(prover, pick(prover, below(prover, 2) ? QV_AFFINE : QV_MAP)),
            .fact_count = prover->goal->row_count && below(prover, 4),
            .facts = &fact,
            .count = neuron.node && below(prover, 2),
            .multipliers = &multiplier,
            .knee_count = nodes[sum.node].kind == QV_AFFINE && !below(prover, 3),
            .knees = &knee,
            .tilt_count = 1,
            .tilts = &tilt});
}

static void chain_one(struct prover *prover)
{
    struct qv_entry peak = pick(prover, QV_MAX);
    uint32_t members[64];
    if (!peak.node)
        return;
    size_t count =
        qv_pool_members(&prover->query->graph->nodes[peak.node].pool, peak.index, members);
    size_t skipped = below(prover, count);
    qv_proof_chain(prover->block, peak.node, peak.index, members + skipped, count - skipped);
}

static void take_steps(struct prover *prover)
{
    qv_proof_put_whole(prover->block, QV_PROOF_GOAL);
    qv_proof_put_whole(prover->block, (size_t)(prover->goal - prover->query->goals));
    chain_one(prover);
    for (int round = 0; round < 40; round++) {
        assume(prover, pick(prover, below(prover, 4) ? QV_INPUT : (enum qv_kind)below(prover, 4)));
        if (!below(prover, 8))
            qv_proof_propagate(prover->block);
        if (!below(prover, 8))
            qv_proof_narrow(prover->block, pick(prover, QV_AFFINE).node, NULL, 0, 0);
        bound(prover);
        for (int k = 0; k < 4; k++) {
            struct qv_entry neuron = pick(prover, QV_MAP);
            struct qv_proof_pass pass = {number_of(prover, neuron), any_float(prover),
                                         any_float(prover), any_float(prover)};
            qv_proof_passes(prover->block, &pass, neuron.node > 0);
            neuron = pick(prover, QV_MAP);
            if (neuron.node)
                qv_proof_tighten(prover->block, number_of(prover, neuron), below(prover, 2),
                                 ldexpf(1, (int)below(prover, 16) - 2));
        }
        qv_proof_clip(prover->block);
    }
}

/* The steps are cut off before their end, which leaves the checker inside the last block. */
static void follow(const struct instance *instance, const struct qv_query *query, uint64_t seed)
{
    size_t size = qv_proof_size(query->proof);
    uint8_t *steps = malloc(size);
    qv_proof_copy(query->proof, steps);
    struct qv_error error = {0};
    struct qv_checker checker;
    cr_assert(qv_checker_init(&checker, query->graph,
                              (struct qv_box){instance->lower, instance->upper}, &query->property,
                              &error));
    checker.cursor = (struct qv_cursor){steps, steps + size - 1, NULL};
    cr_assert_not(qv_check_proof(&checker));
    cr_assert_str_eq(error.message, "the file is cut short", "seed %lu: %s", seed, error.message);
    cr_assert_not(checker.refuted, "seed %lu", seed);
    for (qv_id id = 0; id < query->graph->count; id++)
        for (size_t i = 0; i < query->graph->nodes[id].size; i++) {
            double value = query->values[id][i];
            cr_assert(qv_range_inside((struct qv_range){value, value},
                                      qv_check_range(&checker, qv_check_element(&checker, id, i))),
                      "seed %lu loses node %u, element %zu", seed, id, i);
        }
    qv_checker_release(&checker);
    free(steps);
}

Test(check_planted, steps_keep_a_counterexample)
{
    size_t followed = 0;
    for (uint64_t seed = 0; seed < 40 * FAMILY_COUNT; seed++) {
        struct instance instance = instance_new(seed % FAMILY_COUNT, seed / FAMILY_COUNT);
        for (uint64_t turn = 0; instance.broken && turn < 4; turn++) {
            struct qv_query *query = instance_query(&instance);
            struct prover prover = {
                {4 * seed + turn}, query, query->goals, qv_proof_root(qv_proof_new(query))};
            cr_assert(qv_query_offer(query, instance.worst_input));
            while (qv_goal_value(prover.goal, query->values) > 0)
                prover.goal++;
            take_steps(&prover);
            follow(&instance, query, seed);
            followed++;
            qv_proof_free(query->proof);
            qv_query_free(query);
        }
        instance_free(&instance);
    }
    cr_expect_gt(followed, 100);
}
