#include "ir/loop.h"

#include "ir/evaluate.h"
#include "support/equilibria.h"
#include "support/graphs.h"

#include <criterion/criterion.h>

Test(loop, the_proved_monotonicity_is_just_below_the_true_one)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        double proved = made.graph->nodes[EQUILIBRIUM_LOOP].loop.monotonicity;
        cr_assert(proved < made.monotonicity && proved > 0.7 * made.monotonicity, "%g of %g",
                  proved, made.monotonicity);
        equilibrium_free(&made);
    }
}

Test(loop, what_is_solved_is_a_fixed_point)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        const double *weight = made.graph->nodes[EQUILIBRIUM_LOOP].loop.weight;
        const double *z = made.values[EQUILIBRIUM_LOOP];
        equilibrium_sample(&made);
        for (size_t i = 0; i < made.neurons; i++) {
            double sum = made.values[1][i];
            for (size_t j = 0; j < made.neurons; j++)
                sum += weight[j * made.neurons + i] * z[j];
            cr_assert_float_eq(z[i], qv_max(sum, 0), 1e-11, "seed %d", (int)seed);
        }
        equilibrium_free(&made);
    }
}

Test(loop, the_implicit_gradient_is_that_of_differences)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        const struct qv_node *nodes = made.graph->nodes;
        double gradient[24] = {0};
        double before = equilibrium_sample(&made);
        qv_loop_pull(&nodes[EQUILIBRIUM_LOOP], made.values[EQUILIBRIUM_LOOP],
                     nodes[EQUILIBRIUM_OUTPUT].affine.terms->weight, gradient);
        for (size_t i = 0; i < made.neurons; i++) {
            made.values[1][i] += 1e-7;
            qv_evaluate_node(made.graph, EQUILIBRIUM_LOOP, made.values);
            qv_evaluate_node(made.graph, EQUILIBRIUM_OUTPUT, made.values);
            made.values[1][i] -= 1e-7;
            cr_assert_float_eq((made.values[EQUILIBRIUM_OUTPUT][0] - before) / 1e-7, gradient[i],
                               1e-4 / made.monotonicity, "seed %d", (int)seed);
        }
        equilibrium_free(&made);
    }
}

Test(loop, a_point_is_enclosed_tightly)
{
    struct qv_model model = model_from_file(SOURCE_DIR "/tests/data/qnn/loop.qnn");
    const double source[] = {4, 1};
    const double fifths[] = {7, 6};
    double lower[2], upper[2], slack[] = {INFINITY, INFINITY};
    qv_loop_enclose(&model.graph->nodes[1], source, source, 0, lower, upper, slack);
    for (size_t i = 0; i < 2; i++) {
        cr_expect(fma(5, lower[i], -fifths[i]) < 0 && fma(5, upper[i], -fifths[i]) > 0);
        cr_expect(upper[i] - lower[i] < 1e-12 && slack[i] < 1e-12);
    }
    check_round_trip(&model);
    qv_model_release(&model);
}
