#include "bound/methods.h"

#include "base/vector.h"
#include "bound/deeppoly.h"
#include "support/corpus.h"
#include "support/networks.h"
#include "support/program.h"

#include <stdlib.h>
#include <string.h>

TestSuite(relaxations, .init = scratch_enter, .fini = scratch_leave);

static double sum_of_bounds(const struct qv_query *query)
{
    double sum = 0;
    for (size_t g = 0; g < query->goal_count; g++)
        sum += query->goals[g].row_count ? qv_min(query->goals[g].bound, 0) : 0;
    return sum;
}

/* Checks an engine against enumeration under changing settings, and counts the networks on which
 * it has a better bound than DeepPoly. */
static int count_gains(void (*engine)(struct qv_query *), enum family family)
{
    int gains = 0;
    for (uint64_t seed = 0; seed < 30; seed++) {
        struct instance instance = instance_new(family, seed);
        struct qv_query *plain = instance_query(&instance);
        struct qv_query *query = instance_query(&instance);
        query->settings.vectors = (int)(seed % 3);
        query->settings.bounds = seed % 5 ? QV_BOUNDS_AUTO : (int)(seed / 5);
        qv_deeppoly_run(plain);
        engine(query);
        instance_check(&instance, query, seed);
        gains += sum_of_bounds(query) > sum_of_bounds(plain) + 1e-4;
        qv_query_free(plain);
        qv_query_free(query);
        instance_free(&instance);
    }
    return gains;
}

static void check_method(void (*engine)(struct qv_query *))
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        int gains = count_gains(engine, family);
        if (family == FAMILY_INT8 || family == FAMILY_CONV)
            cr_expect_gt(gains, 0, "family %d", family);
    }
}

Test(relaxations, fastc2v_agrees_with_enumeration)
{
    check_method(qv_fastc2v_run);
}

Test(relaxations, lp_agrees_with_enumeration)
{
    check_method(qv_lp_run);
}

Test(relaxations, optc2v_agrees_with_enumeration)
{
    check_method(qv_optc2v_run);
}

Test(relaxations, ranges_are_narrowed_once)
{
    struct instance instance = instance_new(FAMILY_INT8, 1);
    struct qv_query *query = instance_query(&instance);
    query->settings.bounds = QV_BOUNDS_FASTC2V;
    qv_bounds_narrow(query);
    qv_id last = qv_graph_last(instance.graph);
    double wide = query->ranges.upper[last - 1][0] += 1e6;
    qv_bounds_narrow(query);
    cr_expect_eq(query->ranges.upper[last - 1][0], wide);
    qv_query_free(query);
    instance_free(&instance);
}

#define FLOATS CORPUS "/float/"
#define ERAN(rows, engine, runtime)                                                              \
    run_json(FLOATS "mnist_6x100.onnx", "--inputs", CORPUS "/data/mnist_x.npy", "--labels",      \
             CORPUS "/data/mnist_y.npy", "--scale", "1/255", "--range", "0:1", "--eps", "0.026", \
             "--select", rows, "--engine", engine, "--runtime", runtime, "--lp-steps", "10",     \
             "--jobs", "1")

/* The corpus names these among the images that another implementation of FastC2V gains. */
Test(relaxations, fastc2v_proves_images_that_deeppoly_cannot)
{
    need_corpus();
    cr_expect_str_eq(verdicts_of(ERAN("1,10,23", "deeppoly", "real")), "uuu");
    cr_expect_str_eq(verdicts_of(ERAN("1,10,23", "fastc2v", "real")), "vvv");
}

Test(relaxations, no_image_that_an_attack_broke_is_proved)
{
    need_corpus();
    char rows[64] = "";
    const char *line = scratch_read(FLOATS "mnist_6x100_expected.csv");
    for (int count = 0; count < 3 && (line = strchr(line, '\n')) && *++line;) {
        char row[8], correct, broken;
        cr_assert_eq(sscanf(line, "%7[0-9],%*[^,],%c,%*[^,],%*[^,],%c", row, &correct, &broken), 3);
        if (correct == '1' && broken == '1')
            snprintf(rows + strlen(rows), sizeof rows - strlen(rows), "%s%s", count++ ? "," : "",
                     row);
    }
    cr_expect_str_eq(verdicts_of(ERAN(rows, "deeppoly,fastc2v,lp,optc2v", "real")), "uuu");
}

/* The margin on [-1, 1]^2 of an assertion on the weighted sum of relu(a + b), a and b. */
static double margin_of(const char *engine, const char *weights, const char *assertion)
{
    char model[512];
    snprintf(model, sizeof model,
             "qnn 1\nruntime real\ninput %%0 float32 shape 2\n"
             "sum %%1 real 1\n  dense %%0\n    1 1\nmap %%2 %%1\n  clip 0 inf\n"
             "sum %%3 real 1\n  dense %%2\n    1\n  dense %%0\n    %s\n"
             "output %%3 float64 shape 1\nend\n",
             weights);
    scratch_text("model.qnn", model);
    scratch_text("x.csv", "0,0\n");
    struct outcome outcome =
        run_json("model.qnn", "--inputs", "x.csv", "--scale", "1", "--eps", "1real", "--assert",
                 assertion, "--engine", engine, "--jobs", "1");
    cr_assert_lt(outcome.status, 3, "%s", outcome.err);
    return number_of(query_at(outcome, 0), "margin.lower");
}

/* relu(a + b) - a is at most 1 by the facet a + 1, but the chord (a + b + 2) / 2 allows 2. */
Test(relaxations, cuts_reach_the_hull_of_a_neuron)
{
    cr_expect_float_eq(margin_of("lp", "-1 0", "y[0] < 0.5"), -1.5, 0.01);
    cr_expect_float_eq(margin_of("fastc2v", "-1 0", "y[0] < 0.5"), -0.5, 0.01);
    cr_expect_float_eq(margin_of("optc2v", "-1 0", "y[0] < 0.5"), -0.5, 0.01);
}

/* relu(a + b) - (a + b) / 2 is at least 0, which only the lower slope 1/2 shows. */
Test(relaxations, lp_finds_the_best_slope)
{
    cr_expect_float_eq(margin_of("deeppoly", "-0.5 -0.5", "y[0] > -0.125"), -0.875, 0.01);
    cr_expect_float_eq(margin_of("lp", "-0.5 -0.5", "y[0] > -0.125"), 0.125, 0.01);
}

/* The outputs are -log(1 + exp(-x)) and -log(1 + exp(x)), for x in [0.5, 1.5]. */
Test(relaxations, log_probabilities_keep_their_order_and_values)
{
    scratch_text("model.qnn", "qnn 2\nruntime onnxruntime\ninput %0 float32 shape 1\n"
                              "sum %1 real 2\n  dense %0\n    1\n    0\n"
                              "output %1 float32 shape 2 softmax float 1 log\nend\n");
    scratch_text("x.csv", "1.0\n");
#define LOG_SOFTMAX(...) \
    verdicts_of(         \
        run_json("model.qnn", "--inputs", "x.csv", "--scale", "1", "--jobs", "1", __VA_ARGS__))
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "0.5"), "v");
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "1.5"), "f");
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "0.5", "--assert", "y[0] > -0.48"), "v");
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "0.5", "--assert", "y[0] > -0.47"), "f");
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "0.5", "--assert", "y[1] < -0.97"), "v");
    cr_expect_str_eq(LOG_SOFTMAX("--eps", "0.5", "--assert", "y[1] < -0.98"), "f");
}

Test(relaxations, the_checker_accepts_cuts_and_slopes)
{
    static const char *const cases[][3] = {{"fastc2v", "-1 0", "y[0] < 1.125"},
                                           {"optc2v", "-1 0", "y[0] < 1.125"},
                                           {"lp", "-0.5 -0.5", "y[0] > -0.125"}};
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        cr_expect_lt(margin_of("deeppoly", cases[k][1], cases[k][2]), 0);
        struct outcome outcome =
            run_json("model.qnn", "--inputs", "x.csv", "--scale", "1", "--eps", "1real", "--assert",
                     cases[k][2], "--engine", cases[k][0], "--trust", "checked");
        cr_expect_str_eq(verdicts_of(outcome), "v", "%s", outcome.out);
    }
}

/* Without the last step of optc2v this image misses by 0.03. */
Test(relaxations, the_checker_accepts_a_goal_with_ranges_of_its_own)
{
    need_corpus();
    struct outcome outcome =
        run_json(FLOATS "mnist_convsmall.onnx", "--inputs", CORPUS "/data/mnist_x.npy", "--scale",
                 "1/255", "--range", "0:1", "--eps", "0.12", "--select", "49", "--engine", "optc2v",
                 "--runtime", "real", "--lp-steps", "15", "--trust", "checked");
    cr_expect_str_eq(verdicts_of(outcome), "v", "%s", outcome.out);
}
