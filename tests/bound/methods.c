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
