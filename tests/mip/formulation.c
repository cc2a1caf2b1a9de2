/* On one neuron, repeated separation must reach the extended formulation's bound. */
#include "mip/root.h"

#include "support/graphs.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

enum { INPUTS = 5, SEEDS = 24 };

/* `layers` turns the sums `a` into the node `y`, which has one element. */
static struct qv_model neuron_model(struct qv_random *random, int sums, const char *layers)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fprintf(stream, "qnn 1\ninput x int8 shape %d\nsum a integer %d\ndense x\n", INPUTS, sums);
    for (int k = 0; k < sums * INPUTS; k++)
        fprintf(stream, "%d%c",
                qv_random_between(random, 1, 6) * (qv_random_below(random, 2) ? 1 : -1),
                (k + 1) % INPUTS ? ' ' : '\n');
    fprintf(stream, "%s\noutput y int32\nend\n", layers);
    fclose(stream);
    struct qv_model model = model_from_text(text);
    free(text);
    return model;
}

static double root_bound(struct qv_query *query, int formulation, int cuts, int family)
{
    struct qv_root root = {0};
    query->settings.formulation = formulation;
    query->settings.cuts = cuts;
    query->settings.cut_family = family;
    query->settings.tighten = QV_CUTS_NONE;
    query->settings.root_rounds = 1000;
    qv_root_measure(query, INFINITY, &root);
    cr_assert(root.measured);
    return qv_max(root.uncut, root.cut);
}

/* Minimises a random linear function of the inputs and the output. Returns how often the big-M
 * rows alone fall short. */
static int compare_bounds(int sums, const char *layers, int family)
{
    static const double lower[INPUTS] = {-2, -1, -3, -2, -1};
    static const double upper[INPUTS] = {2, 3, 1, 1, 2};
    int weaker = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct qv_random random = {seed};
        struct qv_model model = neuron_model(&random, sums, layers);
        struct qv_summand summands[INPUTS + 1] = {{false, 0, seed % 4 ? -1 : 1}};
        for (uint32_t i = 0; i < INPUTS; i++)
            summands[i + 1] = (struct qv_summand){true, i, 6 * qv_random_unit(&random) - 3};
        struct qv_comparison comparison = {INPUTS + 1, summands, 0, false};
        struct qv_property property = {.violation_count = 1,
                                       .violations = &(struct qv_violation){1, &comparison}};
        struct qv_query *query =
            qv_query_new(model.graph, (struct qv_box){lower, upper}, &property);
        double extended = root_bound(query, QV_FORMULATION_EXTENDED, QV_CUTS_NONE, family);
        double separated = root_bound(query, QV_FORMULATION_IDEAL, QV_CUTS_ROOT, family);
        cr_assert_float_eq(separated, extended, 1e-3, "seed %d: %g, not %g", (int)seed, separated,
                           extended);
        weaker += root_bound(query, QV_FORMULATION_IDEAL, QV_CUTS_NONE, family) < extended - 0.01;
        qv_query_free(query);
        qv_model_release(&model);
    }
    return weaker;
}

/* The last sum keeps the root bound from looking through the staircase. */
#define THEN_SUM "\nsum y integer 1\ndense s\n1"

Test(formulation, step_cuts_reach_the_extended_bound)
{
    cr_assert_gt(compare_bounds(1, "map s a\nthresholds 1 levels -9 9" THEN_SUM, QV_FAMILY_STEP),
                 0);
    cr_assert_gt(compare_bounds(1,
                                "map s a\nthresholds -12 -1 9 14 levels -16 -14 0 10 12" THEN_SUM,
                                QV_FAMILY_STEP),
                 0);
}

Test(formulation, each_family_on_lines_reaches_the_extended_bound_of_relu)
{
    for (int family = QV_FAMILY_RELU; family <= QV_FAMILY_SIMPLEX; family++)
        cr_assert_gt(compare_bounds(1, "map y a\nthresholds 0 levels 0 0 slopes 0 1", family), 0);
}

Test(formulation, max_and_simplex_cuts_reach_the_extended_bound_of_a_maximum)
{
    for (int family = QV_FAMILY_MAX; family <= QV_FAMILY_SIMPLEX; family++)
        cr_assert_gt(compare_bounds(3, "max y a\nimage 1 3 1 kernel 1 3", family), 0);
}
