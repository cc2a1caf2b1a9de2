#include "support/equilibria.h"

#include "ir/evaluate.h"

#include <criterion/criterion.h>

static double *uniform(struct qv_random *random, size_t count, double most, struct qv_arena *arena)
{
    double *values = QV_NEW(arena, double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = most * (2 * qv_random_unit(random) - 1);
    return values;
}

double *random_feedback(struct qv_random *random, size_t size, double monotonicity,
                        struct qv_arena *arena)
{
    double most = sqrt(monotonicity / (double)size);
    const double *a = uniform(random, size * size, most * qv_random_between(random, 0, 3), arena);
    const double *b = uniform(random, size * size,
                              sqrt(monotonicity) * most * qv_random_between(random, 0, 2), arena);
    double *weight = QV_NEW(arena, double, size *size);
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j < size; j++) {
            double *entry = &weight[j * size + i];
            *entry = (i == j) * (1 - monotonicity) + b[i * size + j] - b[j * size + i];
            for (size_t k = 1; k < size; k++)
                *entry -= a[k * size + i] * a[k * size + j];
        }
    return weight;
}

static void add(struct equilibrium *equilibrium, struct qv_node node)
{
    struct qv_error error = {0};
    cr_assert_neq(qv_graph_add(equilibrium->graph, &node, &error), QV_NO_NODE, "%s", error.message);
}

static void add_dense(struct equilibrium *equilibrium, size_t size)
{
    struct qv_graph *graph = equilibrium->graph;
    struct qv_arena *arena = &graph->arena;
    size_t inputs = graph->nodes[qv_graph_last(graph)].size;
    struct qv_term term = qv_term_dense(qv_graph_last(graph), inputs, size,
                                        uniform(&equilibrium->random, inputs * size, 1, arena));
    add(equilibrium,
        (struct qv_node){.kind = QV_AFFINE,
                         .size = size,
                         .affine = {.term_count = 1,
                                    .terms = qv_arena_copy(arena, &term, 1, sizeof term),
                                    .period = size,
                                    .bias = uniform(&equilibrium->random, size, 0.5, arena)}});
}

static struct equilibrium make(uint64_t seed, bool weak)
{
    struct qv_graph *graph = qv_graph_new(QV_REAL);
    struct equilibrium made = {.graph = graph, .random = {seed}};
    made.monotonicity = ldexp(1, qv_random_between(&made.random, -6, 5));
    made.neurons = (size_t)qv_random_between(&made.random, 1, 20);
    double radius = ldexp(1, qv_random_between(&made.random, -5, -1) - 3 * weak);
    for (size_t i = 0; i < EQUILIBRIUM_INPUTS; i++) {
        made.lower[i] = qv_random_unit(&made.random) - 0.5 - radius;
        made.upper[i] = made.lower[i] + 2 * radius;
    }
    add(&made, (struct qv_node){.kind = QV_INPUT, .size = EQUILIBRIUM_INPUTS, .range = {-2, 2}});
    add_dense(&made, made.neurons);
    double *weight = random_feedback(&made.random, made.neurons, made.monotonicity, &graph->arena);
    for (size_t i = 0; weak && i < made.neurons; i++)
        weight[i * made.neurons + i] += made.monotonicity * 63 / 64;
    made.monotonicity /= weak ? 64 : 1;
    add(&made, (struct qv_node){
                   .kind = QV_LOOP, .size = made.neurons, .loop = {.source = 1, .weight = weight}});
    add_dense(&made, 1);
    graph->input = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {EQUILIBRIUM_INPUTS}}};
    graph->output = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {1}}};
    cr_assert(qv_graph_finish(graph, EQUILIBRIUM_OUTPUT, &(struct qv_error){0}));
    made.values = qv_values_new(graph, &graph->arena);
    return made;
}

struct equilibrium equilibrium_new(uint64_t seed)
{
    return make(seed, false);
}

struct equilibrium equilibrium_new_weak(uint64_t seed)
{
    return make(seed, true);
}

void equilibrium_free(struct equilibrium *equilibrium)
{
    qv_graph_free(equilibrium->graph);
}

double equilibrium_sample(struct equilibrium *equilibrium)
{
    for (size_t i = 0; i < EQUILIBRIUM_INPUTS; i++) {
        double share = qv_clamp(8 * qv_random_unit(&equilibrium->random) - 3.5, 0, 1);
        equilibrium->place[i] = 2 * share - 1;
        equilibrium->values[0][i] =
            equilibrium->lower[i] * (1 - share) + equilibrium->upper[i] * share;
    }
    cr_assert_eq(qv_evaluate(equilibrium->graph, equilibrium->values), QV_NO_NODE);
    return equilibrium->values[EQUILIBRIUM_OUTPUT][0];
}

double equilibrium_plant(struct equilibrium *equilibrium)
{
    struct qv_random best = equilibrium->random;
    double least = INFINITY;
    for (int k = 0; k < 240; k++) {
        struct qv_random before = equilibrium->random;
        double output = equilibrium_sample(equilibrium);
        best = output < least ? before : best;
        least = qv_min(output, least);
    }
    equilibrium->random = best;
    return equilibrium_sample(equilibrium);
}

struct qv_query *equilibrium_query(struct equilibrium *equilibrium, double threshold)
{
    static const struct qv_summand output = {false, 0, 1};
    struct qv_arena *arena = &equilibrium->graph->arena;
    struct qv_comparison comparison = {1, &output, -threshold, false};
    struct qv_violation violation = {1, qv_arena_copy(arena, &comparison, 1, sizeof comparison)};
    struct qv_property property = {
        .violation_count = 1, .violations = qv_arena_copy(arena, &violation, 1, sizeof violation)};
    struct qv_query *query = qv_query_new(
        equilibrium->graph, (struct qv_box){equilibrium->lower, equilibrium->upper}, &property);
    cr_assert_not_null(query);
    return query;
}
