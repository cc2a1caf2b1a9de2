/* Proofs written by hand, on networks whose answers are plain. */
#include "check/claim.h"
#include "check/softmax.h"
#include "proof/proof.h"
#include "support/graphs.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

/* y = relu(x0 + x1 - 1) - x0 on the unit square. Its maximum is 0, and that of the triangle 1/2. */
#define KINK                                         \
    "qnn 1\nruntime real\ninput x float64 shape 2\n" \
    "sum s real 1 dense x\n1 1\nbias -1\n"           \
    "map r s clip 0 inf\n"                           \
    "sum y real 1 dense r\n1\ndense x\n-1 0\n"       \
    "output y float64\nend\n"

enum { SUM = 2, NEURON = 3 };

typedef void prove(struct qv_proof_block *goal);

/* Whether the steps show that the output stays below `most`. */
static bool shows_on(const char *text, struct qv_box region, prove *steps, double most)
{
    struct qv_model model = model_from_text(text);
    struct qv_comparison reaches = {1, &(struct qv_summand){false, 0, -1}, most, false};
    struct qv_claim_part part = {
        .property = {.violation_count = 1, .violations = &(struct qv_violation){1, &reaches}},
        .size = model.graph->nodes[0].size,
        .region = region};
    struct qv_query *query = qv_query_new(model.graph, part.region, &part.property);
    struct qv_proof *proof = qv_proof_new(query);
    struct qv_proof_block *goal = qv_proof_draft(proof);
    steps(goal);
    qv_proof_goal(qv_proof_root(proof), 0, goal);
    uint8_t *bytes = malloc(qv_proof_size(proof));
    qv_proof_copy(proof, bytes);
    part.steps = (struct qv_bytes){bytes, qv_proof_size(proof)};
    struct qv_error error = {0};
    bool accepted = qv_claim_check_part(model.graph, &part, &error);
    for (; part.steps.size-- > 0; error = (struct qv_error){0})
        cr_assert_not(qv_claim_check_part(model.graph, &part, &error), "a proof that is cut short");
    free(bytes);
    qv_proof_free(proof);
    qv_query_free(query);
    qv_model_release(&model);
    return accepted;
}

static bool shows(prove *steps, double most)
{
    return shows_on(KINK, (struct qv_box){(double[]){0, 0}, (double[]){1, 1}}, steps, most);
}

static const struct qv_proof_factor row = {QV_FACT_ROW(0), 1};

static void by_lines(struct qv_proof_block *goal)
{
    qv_proof_bound(goal, &(struct qv_proof_bound){QV_BOUND_LINES, .fact_count = 1, .facts = &row});
}

static void by_a_facet(struct qv_proof_block *goal)
{
    qv_proof_bound(goal, &(struct qv_proof_bound){.fact_count = 1,
                                                  .facts = &row,
                                                  .knee_count = 1,
                                                  .knees = &(struct qv_proof_knee){NEURON, 1, 0, 0},
                                                  .tilt_count = 1,
                                                  .tilts = &(struct qv_proof_factor){0, -1}});
}

static void by_a_split(struct qv_proof_block *goal)
{
    by_lines(qv_proof_split(goal, SUM, false, 0));
    by_lines(goal);
}

static void without_a_leaf(struct qv_proof_block *goal)
{
    qv_proof_split(goal, SUM, false, 0);
    by_lines(goal);
}

static void without_a_branch(struct qv_proof_block *goal)
{
    by_lines(qv_proof_split(goal, SUM, true, 0));
}

static void with_a_negative_multiplier(struct qv_proof_block *goal)
{
    qv_proof_bound(goal, &(struct qv_proof_bound){.fact_count = 1,
                                                  .facts = &(struct qv_proof_factor){row.of, -1}});
}

Test(check_steps, each_bound_is_as_strong_as_its_relaxation)
{
    cr_expect(shows(by_lines, 0.5 + 1e-6));
    cr_expect_not(shows(by_lines, 0.5));
    cr_expect(shows(by_a_facet, 1e-6));
    cr_expect_not(shows(by_a_facet, 0));
    cr_expect(shows(by_a_split, 1e-6));
    cr_expect_not(shows(by_a_split, 0));
}

Test(check_steps, a_gap_in_a_proof_is_rejected)
{
    cr_expect_not(shows(without_a_leaf, 0.25));
    cr_expect_not(shows(without_a_branch, 0.25));
    cr_expect_not(shows(with_a_negative_multiplier, -2));
}

static float heavy_factor;
static size_t heavy_repeats;

static void by_a_heavy_bound(struct qv_proof_block *goal)
{
    struct qv_proof_factor facts[8];
    for (size_t k = 0; k < heavy_repeats; k++)
        facts[k] = (struct qv_proof_factor){row.of, heavy_factor};
    qv_proof_bound(goal, &(struct qv_proof_bound){.fact_count = heavy_repeats, .facts = facts});
}

#define TIMES_32(text) TIMES_4(TIMES_4(text text))
#define TIMES_4(text) text text text text

/* y = 52 x, from 52 to 78. Each factor times the weight is about a power of two, where a limit on
 * the rows that are added together would be reached, and repeats take it through those powers. */
Test(check_steps, rows_that_are_added_together_do_not_wrap)
{
    const char *text = "qnn 1\ninput x float32 shape 1\nsum h real 32 dense x\n" TIMES_32(
        "1.625\n") "sum y real 1 dense h\n" TIMES_32("1 ") "\noutput y float32\nend\n";
    struct qv_box region = {(double[]){1}, (double[]){1.5}};
    for (heavy_repeats = 1; heavy_repeats <= 8; heavy_repeats *= 2)
        for (int ulps = -4; ulps <= 4; ulps++) {
            heavy_factor = (float)(2 / 1.625 + ulps * 0x1p-23);
            cr_expect_not(shows_on(text, region, by_a_heavy_bound, 10));
            cr_expect(shows_on(text, region, by_a_heavy_bound, 79));
        }
}

Test(check_steps, logarithms_are_rounded_up)
{
    struct qv_rationals pool = {0};
    for (int exponent = -60; exponent <= 60; exponent += 7) {
        double value = ldexp(1.3, exponent);
        pool.used = 0;
        double above =
            qv_rational_above(&pool, qv_rational_log_above(&pool, qv_rational(&pool, value)));
        cr_expect(above >= logl(value) && above < log(value) + 1e-13, "log %g", value);
    }
    qv_rationals_release(&pool);
}

static void by_ranges(struct qv_proof_block *goal)
{
    qv_proof_propagate(goal);
}

/* The row spans three blocks of the checker's sums, and its values have bits in both of their
 * parts. */
Test(check_steps, a_long_row_reaches_exactly_its_best_corner)
{
    enum { INPUTS = 1100 };
    static double lower[INPUTS];
    static double upper[INPUTS];
    static char text[16 * INPUTS];
    int used = sprintf(
        text, "qnn 1\nruntime real\ninput x float64 shape %d\nsum y real 1 dense x\n", INPUTS);
    double most = 0;
    for (int k = 0; k < INPUTS; k++) {
        int weight = k % 7 ? 3000 - k : k - 3000;
        lower[k] = -(1000 + k) / 3.0;
        upper[k] = (2000 + k) / 3.0;
        most += weight * (weight > 0 ? upper[k] : lower[k]);
        used += sprintf(text + used, "%d ", weight);
    }
    sprintf(text + used, "\noutput y float64\nend\n");
    cr_expect(shows_on(text, (struct qv_box){lower, upper}, by_ranges, most + 1));
    cr_expect_not(shows_on(text, (struct qv_box){lower, upper}, by_ranges, most - 1));
}
