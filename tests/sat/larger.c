/* All exact engines on networks that take real search, with the property on the very edge. */

#include "base/clock.h"
#include "ir/evaluate.h"
#include "sat/sat.h"
#include "support/networks.h"
#include "support/proofs.h"
#include "verify/engines.h"

#include <criterion/criterion.h>
#include <string.h>

struct design {
    size_t inputs;
    int input_steps;
    size_t width, layers;
    int most_weight;
    size_t levels;
    bool pooled; /* the first layer takes the maximum of pairs before its staircase */
    bool scaled; /* sums are float, with a factor that is no power of two */
};

struct trial {
    struct qv_graph *graph;
    struct qv_random random;
    double lower[MOST_INPUTS], upper[MOST_INPUTS];
    struct qv_summand summands[2][2];
    struct qv_comparison comparisons[2];
    struct qv_violation violations[2];
};

static qv_id add(struct trial *trial, struct qv_node node)
{
    struct qv_error error = {0};
    qv_id id = qv_graph_add(trial->graph, &node, &error);
    cr_assert_neq(id, QV_NO_NODE, "%s", error.message);
    return id;
}

static qv_id add_dense(struct trial *trial, const struct design *design, qv_id source, size_t size)
{
    struct qv_arena *arena = &trial->graph->arena;
    size_t inputs = trial->graph->nodes[source].size;
    double *weight = QV_NEW(arena, double, inputs *size);
    for (size_t k = 0; k < inputs * size; k++) {
        int whole = qv_random_between(&trial->random, -design->most_weight, design->most_weight);
        weight[k] = design->scaled ? 0.3F * (float)whole : (float)whole;
    }
    struct qv_term term = qv_term_dense(source, inputs, size, weight);
    struct qv_node node = {.kind = QV_AFFINE, .size = size, .integer = !design->scaled};
    node.affine.term_count = 1;
    node.affine.terms = qv_arena_copy(arena, &term, 1, sizeof term);
    return add(trial, node);
}

/* Thresholds lie around each element's value at some input of the region. */
static qv_id add_stairs(struct trial *trial, const struct design *design, qv_id source)
{
    struct qv_arena *arena = &trial->graph->arena;
    size_t size = trial->graph->nodes[source].size;
    double **values = qv_values_new(trial->graph, arena);
    struct qv_table *tables = QV_NEW(arena, struct qv_table, size);
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j < design->inputs; j++)
            values[0][j] = qv_random_between(&trial->random, 0, design->input_steps);
        qv_evaluate(trial->graph, values);
        double *threshold = QV_NEW(arena, double, design->levels);
        double *level = QV_NEW(arena, double, design->levels);
        double sign = i % 5 ? 1 : -1;
        for (size_t k = 0; k < design->levels; k++) {
            double offset = (double)k + 1 - (double)design->levels / 2;
            threshold[k] = values[source][i] + ceil(offset) * 2 * design->most_weight;
            threshold[k] = design->scaled ? (float)(threshold[k] + 0.13) : threshold[k];
            level[k] = sign * (2 * offset - 1);
        }
        tables[i] =
            (struct qv_table){.pieces = design->levels, .threshold = threshold, .level = level};
    }
    return add(trial,
               (struct qv_node){.kind = QV_MAP, .size = size, .map = {source, size, tables}});
}

static void build(struct trial *trial, const struct design *design)
{
    struct qv_graph *graph = trial->graph = qv_graph_new(QV_ONNXRUNTIME);
    for (size_t i = 0; i < design->inputs; i++)
        trial->upper[i] = design->input_steps;
    qv_id node = add(
        trial, (struct qv_node){
                   .kind = QV_INPUT, .size = design->inputs, .integer = true, .range = {0, 255}});
    for (size_t layer = 0; layer < design->layers; layer++) {
        node = add_dense(trial, design, node, design->width);
        if (design->pooled && layer == 0) {
            uint32_t cells = (uint32_t)design->width;
            struct qv_window window = {{1, 1, 1, 1, 0, 1}, {cells, 2, 2, 1, 0, cells / 2}, 1};
            node = add(trial,
                       (struct qv_node){.kind = QV_MAX, .size = cells / 2, .pool = {node, window}});
        }
        node = add_stairs(trial, design, node);
    }
    node = add_dense(trial, design, node, 3);
    graph->input = (struct qv_port){.type = QV_UINT8, .shape = {1, {design->inputs}}};
    graph->output = (struct qv_port){.type = QV_FLOAT32, .shape = {1, {3}}};
    struct qv_error error = {0};
    cr_assert(qv_graph_finish(graph, node, &error), "%s", error.message);
}

/* The property is that output 0 leads both others by more than `lead`. */
static struct qv_query *ask(struct trial *trial, double lead)
{
    for (uint32_t k = 0; k < 2; k++) {
        trial->summands[k][0] = (struct qv_summand){false, 0, 1};
        trial->summands[k][1] = (struct qv_summand){false, k + 1, -1};
        trial->comparisons[k] = (struct qv_comparison){2, trial->summands[k], -lead, false};
        trial->violations[k] = (struct qv_violation){1, &trial->comparisons[k]};
    }
    struct qv_property property = {.violation_count = 2, .violations = trial->violations};
    struct qv_query *query =
        qv_query_new(trial->graph, (struct qv_box){trial->lower, trial->upper}, &property);
    cr_assert_not_null(query);
    query->deadline = qv_now() + 20;
    return query;
}

/* The least lead in the region, by the plain evaluator. */
static double least_lead(struct trial *trial)
{
    struct instance box = {.graph = trial->graph};
    memcpy(box.lower, trial->lower, sizeof box.lower);
    memcpy(box.upper, trial->upper, sizeof box.upper);
    double **values = qv_values_new(trial->graph, &trial->graph->arena);
    memcpy(values[0], box.lower, trial->graph->nodes[0].size * sizeof(double));
    const double *y = values[qv_graph_last(trial->graph)];
    double least = INFINITY;
    do {
        qv_evaluate(trial->graph, values);
        least = qv_min(least, y[0] - qv_max(y[1], y[2]));
    } while (instance_next(&box, values[0]));
    return least;
}

/* The checker accepts the proof. For the lead that is just too much it accepts neither that, nor
 * what damage makes of it. */
static void check_proof(struct trial *trial, const struct qv_query *query, double too_much)
{
    enum { DAMAGES = 12, MOST_DAMAGED_BYTES = 20000 };
    struct qv_box box = {trial->lower, trial->upper};
    struct qv_bytes steps = proof_steps(query->proof);
    struct qv_error error = {0};
    cr_expect(steps_show(steps, trial->graph, box, &query->property, &error), "%s", error.message);
    trial->comparisons[0].constant = trial->comparisons[1].constant = -too_much;
    for (int k = 0; k <= (steps.size < MOST_DAMAGED_BYTES ? DAMAGES : 0); k++) {
        error = (struct qv_error){0};
        cr_expect_not(steps_show(steps, trial->graph, box, &query->property, &error));
        uint8_t *byte = (uint8_t *)steps.data + qv_random_below(&trial->random, steps.size);
        *byte = (uint8_t)(*byte ^ 1 << qv_random_below(&trial->random, 8));
    }
    free((void *)steps.data);
}

/* Gives the number of search nodes. Odd seeds record proofs. */
static uint64_t agree(struct design design, uint64_t seeds, const char *const *engines)
{
    uint64_t nodes = 0;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct trial trial = {.random = {seed}};
        build(&trial, &design);
        double least = least_lead(&trial);
        for (const char *const *name = engines; *name; name++)
            for (int holds = 0; holds < 2; holds++) {
                double gap = design.scaled ? 0.1 : 0.5;
                struct qv_query *query = ask(&trial, least + (holds ? -gap : design.scaled * gap));
                const struct qv_engine *engine = qv_engine_find(*name);
                bool records = holds && seed % 2 && engine->trust == QV_TRUST_CHECKED;
                struct qv_proof *proof = records ? qv_proof_new(query) : NULL;
                engine->run(query);
                if (proof)
                    check_proof(&trial, query, least + design.scaled * gap);
                qv_proof_free(proof);
                cr_expect_eq(qv_query_verdict(query), holds ? QV_VERIFIED : QV_FALSIFIED,
                             "%s, seed %d, holds %d: %s", *name, (int)seed, holds, query->reason);
                nodes += query->counters.nodes;
                qv_query_free(query);
            }
        qv_graph_free(trial.graph);
    }
    return nodes;
}

#define ENGINES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define OWN "sat", "learn", "binary"

Test(sat_larger, all_engines_agree_on_signs)
{
    agree((struct design){10, 1, 12, 2, 1, 2, false, false}, 3,
          ENGINES(OWN, "mip", "branch", "enumerate"));
}

Test(sat_larger, all_engines_agree_on_two_bits)
{
    agree((struct design){5, 2, 6, 2, 2, 4, false, false}, 3,
          ENGINES(OWN, "mip", "branch", "enumerate"));
}

Test(sat_larger, wide_inputs)
{
    agree((struct design){4, 7, 20, 2, 1, 2, false, false}, 8, ENGINES(OWN));
}

Test(sat_larger, four_bits)
{
    agree((struct design){5, 3, 5, 2, 7, 16, false, false}, 2, ENGINES(OWN));
}

/* Totalizers would be huge, so these sums go through adders. */
Test(sat_larger, large_weights)
{
    agree((struct design){5, 3, 6, 1, 5000, 2, false, false}, 2, ENGINES(OWN));
}

Test(sat_larger, max_pool)
{
    agree((struct design){6, 3, 24, 2, 1, 3, true, false}, 4, ENGINES(OWN));
    agree((struct design){6, 2, 16, 2, 1, 2, true, true}, 4, ENGINES(OWN));
}

Test(sat_larger, float_scales)
{
    agree((struct design){6, 2, 12, 2, 3, 2, false, true}, 6, ENGINES(OWN));
}

/* Here the corners get a solver of their own. */
Test(sat_larger, many_weights)
{
    agree((struct design){6, 2, 48, 2, 1, 2, false, false}, 2, ENGINES(OWN));
}

/* Here `binary` wins by splitting inputs, through layers of several vectors. */
Test(sat_larger, dense_layers_on_few_inputs)
{
    agree((struct design){12, 1, 40, 3, 1, 3, false, false}, 3, ENGINES("binary"));
    agree((struct design){5, 4, 40, 3, 1, 2, false, true}, 3, ENGINES("binary"));
}

/* Long enough that learned clauses are dropped many times. */
Test(sat_larger, long_search)
{
    cr_expect_geq(agree((struct design){15, 1, 32, 3, 1, 2, false, false}, 2, ENGINES("learn")),
                  30000);
}

enum { BOXES = 8 };

/* Each box lacks one more face than the one before it. */
static void nest(struct trial *trial, struct trial boxes[BOXES], double least[BOXES])
{
    int inputs = (int)trial->graph->nodes[0].size;
    for (size_t k = 0; k < BOXES; k++) {
        boxes[k] = *trial;
        least[k] = least_lead(trial);
        int i = qv_random_between(&trial->random, 0, inputs - 1);
        if (trial->lower[i] < trial->upper[i] && qv_random_between(&trial->random, 0, 1))
            trial->lower[i]++;
        else if (trial->lower[i] < trial->upper[i])
            trial->upper[i]--;
    }
}

/* Asks about nested boxes in an order that goes both inward and outward, with a property on the
 * edge of a middle one. Counts by verdict the queries that a kept solver answered. */
static void agree_when_kept(struct design design, uint64_t seeds, uint64_t reuses[3])
{
    static const size_t order[] = {1, 7, 2, 6, 1, 0, 5, 3, 4, 0, 7};
    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct trial trial = {.random = {seed}};
        struct trial boxes[BOXES];
        double least[BOXES];
        build(&trial, &design);
        nest(&trial, boxes, least);
        double lead = least[4 + seed % 4] - (design.scaled ? 0.1 : 0.5);
        struct qv_sat_solver *kept = NULL;
        for (const size_t *k = order; k < order + QV_COUNT(order); k++) {
            memcpy(trial.lower, boxes[*k].lower, sizeof trial.lower);
            memcpy(trial.upper, boxes[*k].upper, sizeof trial.upper);
            struct qv_query *query = ask(&trial, lead);
            query->settings.bounds = seed % 3 ? QV_BOUNDS_INTERVAL : QV_BOUNDS_DEEPPOLY;
            query->kept_solver = &kept;
            qv_sat_run(query);
            enum qv_verdict verdict = qv_query_verdict(query);
            cr_expect_eq(verdict, least[*k] > lead ? QV_VERIFIED : QV_FALSIFIED,
                         "seed %d, box %zu: %s", (int)seed, *k, query->reason);
            reuses[verdict] += query->counters.solver_reuses;
            qv_query_free(query);
        }
        qv_sat_solver_free(kept);
        qv_graph_free(trial.graph);
    }
}

Test(sat_larger, a_kept_solver_agrees_on_nested_boxes)
{
    uint64_t reuses[3] = {0};
    agree_when_kept((struct design){4, 5, 10, 2, 1, 2, false, false}, 24, reuses);
    agree_when_kept((struct design){8, 1, 3, 1, 1, 2, false, false}, 24, reuses);
    agree_when_kept((struct design){4, 3, 5, 2, 2, 4, false, false}, 8, reuses);
    agree_when_kept((struct design){5, 3, 12, 2, 1, 2, true, true}, 8, reuses);
    cr_expect_geq(reuses[QV_VERIFIED], 50);
    cr_expect_geq(reuses[QV_FALSIFIED], 50);
}

/* A solver left by one query must not answer for another property, nor for a goal that was closed
 * when its circuit was built. */
Test(sat_larger, a_kept_solver_answers_only_its_own_question)
{
    struct trial trial = {0};
    build(&trial, &(struct design){4, 5, 10, 2, 1, 2, false, false});
    double least = least_lead(&trial);
    struct trial other = trial;
    struct qv_sat_solver *kept = NULL;
    for (int step = 0; step < 3; step++) {
        struct qv_query *query = step < 2 ? ask(&trial, least - 0.5) : ask(&other, least);
        query->settings.bounds = QV_BOUNDS_INTERVAL;
        query->kept_solver = &kept;
        if (step == 0)
            qv_query_close(query, &query->goals[0], QV_TRUST_SOUND);
        qv_sat_run(query);
        cr_expect_not_null(kept);
        cr_expect_eq(query->counters.solver_reuses, 0, "step %d", step);
        cr_expect_eq(qv_query_verdict(query), step < 2 ? QV_VERIFIED : QV_FALSIFIED);
        qv_query_free(query);
    }
    qv_sat_solver_free(kept);
    qv_graph_free(trial.graph);
}
