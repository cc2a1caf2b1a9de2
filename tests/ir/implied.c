/* Comparisons on several outputs of a softmax, against enumeration. */
#include "ir/implied.h"

#include "ir/evaluate.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

enum { SEEDS = 120, MOST_OUTPUTS = 16, TRIED = 400 };

static bool is_reached(const struct qv_query *query, double *const *values)
{
    for (size_t g = 0; g < query->goal_count; g++)
        if (qv_goal_value(&query->goals[g], values) <= 0)
            return true;
    return false;
}

static void evaluate(const struct qv_graph *graph, double **values, double *scores)
{
    qv_id last = qv_graph_last(graph);
    qv_evaluate(graph, values);
    qv_head_apply(&graph->head, values[last], graph->nodes[last].size, scores);
}

/* The threshold is the value at the region's first input, which so lies right on the edge. */
static size_t check_seed(uint64_t seed)
{
    struct instance instance = instance_new(FAMILY_SOFTMAX, seed);
    const struct qv_graph *graph = instance.graph;
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    struct qv_random random = {seed};
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    double scores[MOST_OUTPUTS];
    cr_assert_leq(size, MOST_OUTPUTS);
    memcpy(values[0], instance.lower, graph->nodes[0].size * sizeof(double));
    evaluate(graph, values, scores);

    uint32_t first = (uint32_t)qv_random_between(&random, 0, (int)size - 1);
    const struct qv_summand summands[] = {
        {false, first, qv_random_between(&random, 1, 2)},
        {false, (uint32_t)((first + 1) % size), -qv_random_between(&random, 1, 2)},
        {true, 0, 1}};
    struct qv_comparison comparison = {seed % 4 ? 2 : 3, summands, 0, seed % 3 == 0};
    for (const struct qv_summand *s = summands; s < summands + comparison.count; s++)
        comparison.constant -= s->weight * (s->input ? values[0] : scores)[s->index];
    instance.property = (struct qv_property){.violation_count = 1,
                                             .violations = &(struct qv_violation){1, &comparison}};
    struct qv_query *plain = instance_query(&instance);
    struct qv_query *query = instance_query(&instance);
    qv_implied_add(query);
    size_t gained = 0;
    size_t tried = 0;
    do {
        evaluate(graph, values, scores);
        bool broken = qv_property_judge(&instance.property, values[0], scores, size).broken;
        cr_assert(!broken || is_reached(query, values), "seed %ju", (uintmax_t)seed);
        gained += is_reached(plain, values) && !is_reached(query, values);
    } while (++tried < TRIED && instance_next(&instance, values[0]));
    qv_query_free(plain);
    qv_query_free(query);
    qv_arena_release(&arena);
    instance_free(&instance);
    return gained;
}

Test(implied, goals_keep_every_counterexample_and_shed_other_inputs)
{
    size_t gaining = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        gaining += check_seed(seed) > 0;
    cr_expect_geq(gaining, SEEDS / 10);
}
