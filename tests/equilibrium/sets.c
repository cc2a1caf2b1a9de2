/* Sampled fixed points lie inside every set that is computed. */
#include "equilibrium/craft.h"
#include "equilibrium/inflate.h"
#include "equilibrium/linear.h"
#include "equilibrium/search.h"
#include "equilibrium/simplex.h"
#include "ir/loop.h"
#include "support/equilibria.h"

#include <criterion/criterion.h>

enum { SAMPLES = 60 };

static double slack_of(const struct equilibrium *made, size_t i)
{
    const struct qv_node *loop = &made->graph->nodes[EQUILIBRIUM_LOOP];
    double slack = -made->values[1][i];
    for (size_t j = 0; j < made->neurons; j++)
        slack += qv_loop_operator(loop, i, j) * made->values[EQUILIBRIUM_LOOP][j];
    return slack;
}

static void check_ranges(struct equilibrium *made, const struct qv_query *query, uint64_t seed)
{
    bool inside = true;
    for (int k = 0; k < SAMPLES; k++) {
        inside &=
            equilibrium_sample(made) >= query->goals[0].bound - query->goals[0].rows->constant;
        for (size_t i = 0; i < made->neurons; i++) {
            double z = made->values[EQUILIBRIUM_LOOP][i];
            inside &= qv_range_inside((struct qv_range){z, z},
                                      qv_ranges_at(&query->ranges, EQUILIBRIUM_LOOP, i));
            inside &= slack_of(made, i) <= query->ranges.slack[EQUILIBRIUM_LOOP][i] + 1e-11;
        }
    }
    cr_assert(inside, "seed %d", (int)seed);
}

Test(equilibrium_sets, ranges_hold_after_each_engine)
{
    void (*const engines[])(struct qv_query *) = {qv_query_close_by_ranges, qv_linear_run,
                                                  qv_craft_run};
    for (uint64_t seed = 0; seed < 150; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        struct qv_query *query = equilibrium_query(&made, equilibrium_sample(&made));
        engines[seed % 3](query);
        check_ranges(&made, query, seed);
        qv_query_free(query);
        equilibrium_free(&made);
    }
}

Test(equilibrium_sets, ranges_that_grow_from_the_middle_hold)
{
    int grown = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct equilibrium made = equilibrium_new_weak(seed);
        struct qv_query *query = equilibrium_query(&made, equilibrium_sample(&made));
        struct qv_system *system = qv_system_new(query, EQUILIBRIUM_LOOP);
        struct qv_narrower narrower = qv_narrower_new(system, &system->arena);
        double before = system->upper[0];
        cr_assert(qv_narrower_slant(&narrower, (struct qv_spans){system->lower, system->upper}));
        qv_inflate_run(system, &narrower);
        grown += system->upper[0] < before;
        qv_system_publish(system);
        check_ranges(&made, query, seed);
        qv_system_free(system);
        qv_query_free(query);
        equilibrium_free(&made);
    }
    cr_expect_geq(grown, 20);
}

/* With the inputs' generators at the sample's own values, along the axes and at random. */
static void check_zonotope(struct equilibrium *made, const struct qv_zonotope *set, uint64_t seed)
{
    struct qv_arena arena = {0};
    double *direction = QV_NEW(&arena, double, made->neurons);
    double *along = QV_NEW(&arena, double, set->generators.stride);
    bool inside = true;
    for (size_t k = 0; k < SAMPLES; k++) {
        equilibrium_sample(made);
        double distance = 0;
        double reach = 0;
        for (size_t i = 0; i < made->neurons; i++) {
            direction[i] = k % 2 ? qv_random_unit(&made->random) - 0.5 : i == k / 2 % made->neurons;
            distance += direction[i] * (made->values[EQUILIBRIUM_LOOP][i] - set->centre[i]);
            reach += fabs(direction[i]) * set->box[i];
        }
        qv_matrix_combine(&set->generators, direction, along);
        distance -= qv_vector_dot(along, made->place, EQUILIBRIUM_INPUTS);
        inside &=
            fabs(distance) <= reach + qv_vector_length(along + set->shared, qv_zonotope_own(set));
    }
    cr_assert(inside, "seed %d", (int)seed);
    qv_arena_release(&arena);
}

Test(equilibrium_sets, every_zonotope_holds_the_fixed_point_of_its_input)
{
    int contained = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        struct qv_query *query = equilibrium_query(&made, 0);
        struct qv_system *system = qv_system_new(query, EQUILIBRIUM_LOOP);
        struct qv_craft craft;
        cr_assert(qv_craft_init(&craft, system));
        bool found = qv_craft_contain(&craft);
        for (int round = 0; found && round < 9; round++) {
            check_zonotope(&made, &craft.state, seed);
            qv_craft_tighten(&craft, 0.25);
        }
        contained += found;
        qv_system_free(system);
        qv_query_free(query);
        equilibrium_free(&made);
    }
    cr_expect_geq(contained, 30);
}

static double sum_of(const struct equilibrium *made, size_t i)
{
    return made->values[EQUILIBRIUM_LOOP][i] -
           qv_loop_balance(&made->graph->nodes[EQUILIBRIUM_LOOP], i) * slack_of(made, i);
}

/* Splits every neuron in turn, towards the planted counterexample. */
static void follow_planted(const struct equilibrium *made, struct qv_system *system, uint64_t seed)
{
    struct qv_spans spans = {system->lower, system->upper};
    struct qv_narrower narrower = qv_narrower_new(system, &system->arena);
    struct qv_simplex simplex = qv_simplex_new(system, &system->arena);
    struct qv_shortfall shortfall = {&simplex.claim, 0,
                                     QV_NEW(&system->arena, float, 2 * system->size)};
    qv_system_aim(system, system->query->goals);
    cr_assert(qv_narrower_slant(&narrower, spans));
    qv_narrower_substitute(&narrower, 0, &simplex.claim);
    qv_simplex_start(&simplex, system->neurons);
    for (size_t split = 0; split < system->neurons; split++) {
        qv_simplex_solve(&simplex, spans, 1000);
        shortfall.gap = -qv_loop_claim_least(system, spans, &simplex.claim);
        bool inside = shortfall.gap >= 0 && qv_narrower_slant(&narrower, spans) &&
                      qv_narrower_run(&narrower, spans, &shortfall, NULL);
        for (size_t i = 0; i < system->neurons; i++)
            inside &= sum_of(made, i) >= spans.lower[i] && sum_of(made, i) <= spans.upper[i];
        cr_assert(inside, "seed %d", (int)seed);
        if (qv_spans_straddle(spans, split))
            (sum_of(made, split) > 0 ? spans.lower : spans.upper)[split] = 0;
    }
}

Test(equilibrium_sets, no_node_of_the_search_loses_a_counterexample)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        struct qv_query *query = equilibrium_query(&made, equilibrium_plant(&made) + 1e-11);
        struct qv_system *system = qv_system_new(query, EQUILIBRIUM_LOOP);
        follow_planted(&made, system, seed);
        qv_system_free(system);
        qv_query_free(query);
        equilibrium_free(&made);
    }
}

/* Each counterexample lowers the threshold to just below its output, until none is left. */
Test(equilibrium_sets, the_search_decides_up_to_the_very_edge)
{
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        double sampled = equilibrium_plant(&made);
        double hair = 1e-5 * (1 + 1 / made.monotonicity);
        double threshold = sampled + hair;
        enum qv_verdict verdict = QV_FALSIFIED;
        while (verdict == QV_FALSIFIED) {
            struct qv_query *query = equilibrium_query(&made, threshold);
            qv_pivot_run(query);
            verdict = qv_query_verdict(query);
            threshold += verdict == QV_FALSIFIED ? query->best_margin - hair : 0;
            qv_query_free(query);
        }
        cr_assert(verdict == QV_VERIFIED && threshold < sampled, "seed %d", (int)seed);
        equilibrium_free(&made);
    }
}
