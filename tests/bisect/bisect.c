#include "bisect/bisect.h"
#include "base/clock.h"
#include "bisect/search.h"
#include "differential/traps.h"
#include "support/graphs.h"
#include "support/networks.h"
#include "support/proofs.h"

#include <criterion/criterion.h>
#include <stdio.h>

static void with_any_vectors(struct qv_query *query)
{
    query->settings.vectors = (int)(query->graph->elements % 3);
    qv_bisect_run(query);
}

Test(bisect, decides_as_enumeration_does)
{
    enum { COUNT = 80 };
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        size_t decided = check_engine(with_any_vectors, family, COUNT);
        /* A float tie has no answer that holds in every order of summation. */
        cr_assert_geq(decided, family == FAMILY_MIXED ? COUNT * 9 / 10 : COUNT, "family %d: %zu",
                      family, decided);
    }
}

enum { OUTPUTS = 4, WIDTH = 12 };

/* A query on a model's text, with every input from -1 to 1 unless there is a region. */
struct trial {
    struct qv_model model;
    struct qv_box region;
    struct qv_summand summands[2 * OUTPUTS];
    struct qv_comparison comparisons[2 * OUTPUTS];
    struct qv_violation violation;
    struct qv_query *query;
};

/* Adds to the violation that sign * y[index] <= limit. */
static void demand(struct trial *trial, uint32_t index, double sign, double limit)
{
    size_t k = trial->violation.count++;
    trial->summands[k] = (struct qv_summand){false, index, sign};
    trial->comparisons[k] = (struct qv_comparison){1, &trial->summands[k], -limit, false};
    trial->violation.comparisons = trial->comparisons;
}

static struct qv_query *ask(struct trial *trial)
{
    static const double lower[] = {-1, -1, -1, -1};
    static const double upper[] = {1, 1, 1, 1};
    const struct qv_property property = {.violation_count = 1, .violations = &trial->violation};
    qv_query_free(trial->query);
    trial->query = qv_query_new(trial->model.graph,
                                trial->region.lower ? trial->region : (struct qv_box){lower, upper},
                                &property);
    cr_assert_not_null(trial->query);
    trial->query->deadline = qv_now() + 60;
    return trial->query;
}

static void end(struct trial *trial)
{
    qv_query_free(trial->query);
    qv_model_release(&trial->model);
}

static struct qv_model random_model(struct qv_random *random, bool real, int depth)
{
    static const char *const activations[] = {"relu", "relu", "clip 0 1"};
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    int columns = qv_random_between(random, 2, 3);
    fprintf(file, "qnn 1\n%sinput v0 float32 shape %d\n", real ? "runtime real\n" : "", columns);
    for (int layer = 1; layer <= depth; layer++, columns = WIDTH) {
        int rows = layer == depth ? OUTPUTS : WIDTH;
        fprintf(file, "sum s%d real %d dense v%d\n", layer, rows, layer - 1);
        for (int k = 1; k <= rows * columns; k++)
            fprintf(file, "%.3ff%c", 1.4 * qv_random_unit(random) - 0.7, k % columns ? ' ' : '\n');
        fputs("bias", file);
        for (int k = 0; k < rows; k++)
            fprintf(file, " %.3ff", 0.5 * qv_random_unit(random) - 0.1);
        if (layer < depth)
            fprintf(file, "\nmap v%d s%d %s\n", layer, layer,
                    activations[qv_random_below(random, QV_COUNT(activations))]);
    }
    fprintf(file, "\noutput s%d float32\nend\n", depth);
    cr_assert_eq(fclose(file), 0);
    struct qv_model model = model_from_text(text);
    free(text);
    return model;
}

/* Only inputs whose outputs are all within `window` of those of a random one break the property. */
static void plant(struct trial *trial, uint64_t seed, double window, double *input)
{
    struct qv_random random = {seed};
    *trial = (struct trial){.model = random_model(&random, seed % 2, 3 + (int)(seed % 5))};
    for (size_t i = 0; i < 4; i++)
        input[i] = (float)(2 * qv_random_unit(&random) - 1);
    demand(trial, 0, 1, 0);
    qv_query_offer(ask(trial), input);
    const double *outputs = trial->query->values[qv_graph_last(trial->model.graph)];
    trial->violation.count = 0;
    for (uint32_t j = 0; j < OUTPUTS; j++) {
        demand(trial, j, 1, outputs[j] + window);
        demand(trial, j, -1, -outputs[j] + window);
    }
    ask(trial)->settings.vectors = (int)(seed % 3);
}

Test(bisect, no_box_loses_the_one_real_input_that_breaks_the_property)
{
    uint64_t boxes = 0;
    for (uint64_t seed = 0; seed < 150; seed++) {
        struct trial trial;
        struct qv_error fault = {0};
        double input[4];
        plant(&trial, seed, seed % 2 ? 1e-12 : 0, input);
        cr_assert(trap_bisect(trial.query, input, &boxes, &fault), "seed %d: %s", (int)seed,
                  fault.message);
        end(&trial);
    }
    cr_assert_gt(boxes, 1500);
}

/* The narrower window is within rounding. There the search may give up first, and with several
 * threads that depends on their order. */
Test(bisect, finds_a_tiny_violating_set_on_any_number_of_threads)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct trial trial;
        double input[4];
        plant(&trial, seed, seed % 2 ? 1e-5 : 1e-3, input);
        trial.query->threads = 1 + (unsigned)(seed / 2 % 4);
        qv_bisect_run(trial.query);
        cr_assert_neq(qv_query_verdict(trial.query), QV_VERIFIED, "seed %d", (int)seed);
        if (seed % 2 == 0 || trial.query->threads == 1)
            cr_assert_eq(qv_query_verdict(trial.query), QV_FALSIFIED, "seed %d", (int)seed);
        end(&trial);
    }
}

/* y = |a| - |a| with a = x0 + 0.7 x1 - 0.3 x2 + 0.9 x3, which is 0 on both sides of a crease that
 * crosses the whole region. */
#define CREASE                                                                    \
    "input x float32 shape 4\nsum s real 4 dense x\n1 0.7f -0.3f 0.9f\n"          \
    "-1 -0.7f 0.3f -0.9f\n1 0.7f -0.3f 0.9f\n-1 -0.7f 0.3f -0.9f\nmap v s relu\n" \
    "sum y real 1 dense v\n1 1 -1 -1\noutput y float32\nend\n"

Test(bisect, closes_a_crease_by_its_cases)
{
    struct trial trial = {.model = model_from_text("qnn 1\n" CREASE)};
    demand(&trial, 0, -1, -1e-3);
    qv_bisect_run(ask(&trial));
    cr_assert_eq(qv_query_verdict(trial.query), QV_VERIFIED);
    cr_assert_lt(trial.query->counters.nodes, 10);
    end(&trial);
}

Test(bisect, leaves_open_what_another_order_of_summation_could_break)
{
    /* With u = 2^-14, float32 reaches 1000 + u from left to right and ideal sums 1000 + 1.75 u. The
     * two small inputs, added first, would round it up to 1000 + 2 u. */
    const char *text =
        "qnn 1\ninput x float32 shape 3\nsum y real 1 dense x\n1 1 1\noutput y float32\nend\n";
    const double u = 0x1p-14;
    struct trial trial = {
        .model = model_from_text(text),
        .region = {(double[]){1000, 0, 0}, (double[]){1000 + u, 0.375 * u, 0.375 * u}}};
    demand(&trial, 0, -1, -(1000 + 2 * u));
    qv_bisect_run(ask(&trial));
    cr_assert_eq(qv_query_verdict(trial.query), QV_UNKNOWN);
    cr_assert_str_eq(trial.query->reason, "the answer depends on how float32 sums round");
    end(&trial);
}

/* Asks for y[0] to exceed its best value on a grid, which DeepPoly alone cannot rule out. */
static struct qv_query *beyond_the_grid(struct trial *trial, uint64_t seed)
{
    struct qv_random random = {seed};
    *trial = (struct trial){.model = random_model(&random, false, 7)};
    demand(trial, 0, -1, -1e6);
    struct qv_query *query = ask(trial);
    for (int k = 0; k < 11 * 11 * 11; k++) {
        const int steps[] = {k % 11, k / 11 % 11, k / 121};
        qv_query_offer(query,
                       (double[]){0.2 * steps[0] - 1, 0.2 * steps[1] - 1, 0.2 * steps[2] - 1});
    }
    trial->comparisons[0].constant = 1e6 - query->best_margin + 0.01;
    return ask(trial);
}

Test(bisect, goes_on_where_a_deadline_stopped_it)
{
    int stops = 0;
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct trial trial;
        qv_bisect_run(beyond_the_grid(&trial, seed));
        enum qv_verdict whole = qv_query_verdict(trial.query);
        cr_assert_neq(whole, QV_UNKNOWN);
        struct qv_query *query = ask(&trial);
        struct qv_bisection *search = qv_bisection_new(query);
        query->threads = 3;
        query->deadline = qv_now();
        for (; qv_bisection_run(search); query->deadline = qv_now() + 1e-4, stops++)
            cr_assert_eq(qv_query_verdict(query), QV_UNKNOWN);
        cr_assert_eq(qv_query_verdict(query), whole, "seed %d", (int)seed);
        qv_bisection_free(search);
        end(&trial);
    }
    cr_assert_geq(stops, 12);
}

/* Returns the boxes of the search if it ends in a proof, which the checker must accept. */
static uint64_t prove_and_check(struct qv_query *query, int seed)
{
    struct qv_box region = {query->ranges.lower[0], query->ranges.upper[0]};
    struct qv_proof *proof = qv_proof_new(query);
    query->settings.vectors = seed % 3;
    query->threads = 1 + (unsigned)seed % 2;
    qv_bisect_run(query);
    bool verified = qv_query_verdict(query) == QV_VERIFIED;
    struct qv_error error = {0};
    cr_expect(!verified || proof_shows(proof, query->graph, region, &query->property, &error),
              "seed %d: %s", seed, error.message);
    qv_proof_free(proof);
    return verified ? query->counters.nodes : 0;
}

Test(bisect, the_checker_accepts_its_proofs)
{
    uint64_t boxes = 0;
    for (int seed = 0; seed < 60 * FAMILY_COUNT; seed++) {
        struct instance instance = instance_new(seed % FAMILY_COUNT, (uint64_t)seed / FAMILY_COUNT);
        struct qv_query *query = instance_query(&instance);
        boxes += prove_and_check(query, seed);
        instance_check(&instance, query, (uint64_t)seed);
        qv_query_free(query);
        instance_free(&instance);
    }
    cr_assert_gt(boxes, 500);
    boxes = 0;
    for (int seed = 0; seed < 12; seed++) {
        struct trial trial;
        boxes += prove_and_check(beyond_the_grid(&trial, (uint64_t)seed), 1000 + seed);
        end(&trial);
    }
    cr_assert_gt(boxes, 100);
}
