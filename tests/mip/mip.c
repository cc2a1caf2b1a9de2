#include "mip/mip.h"

#include "base/clock.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each seed gets its own mix of settings, and no help from the attack. */
static void shuffled(struct qv_query *query)
{
    struct qv_settings *settings = &query->settings;
    struct qv_random random = query->random;
    random.state += query->graph->elements << 20;
    settings->warm_start = false;
    settings->root_bound = qv_random_below(&random, 4) == 0;
    settings->bounds = qv_random_between(&random, QV_BOUNDS_INTERVAL, QV_BOUNDS_OPTC2V);
    settings->formulation =
        qv_random_between(&random, QV_FORMULATION_BIGM, QV_FORMULATION_EXTENDED);
    settings->step_binaries = qv_random_between(&random, 2, 8);
    settings->cuts = qv_random_between(&random, QV_CUTS_NONE, QV_CUTS_TREE);
    settings->cut_family = qv_random_below(&random, 2)
                               ? QV_FAMILY_ALL
                               : qv_random_between(&random, QV_FAMILY_STEP, QV_FAMILY_SIMPLEX);
    settings->tighten = qv_random_below(&random, 2)
                            ? QV_CUTS_TREE
                            : qv_random_between(&random, QV_CUTS_NONE, QV_CUTS_ROOT);
    settings->strong_branching = qv_random_below(&random, 4) ? 0 : 3;
    qv_mip_run(query);
}

Test(mip, agrees_with_enumeration)
{
    size_t seeds = 14;
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        cr_expect_eq(check_engine(shuffled, family, seeds), seeds, "family %d", family);
}

static enum qv_verdict verdict_on(const struct qv_graph *graph, struct qv_box region, double weight,
                                  double constant, bool strict)
{
    struct qv_comparison comparison = {1, &(struct qv_summand){false, 0, weight}, constant, strict};
    struct qv_property property = {.violation_count = 1,
                                   .violations = &(struct qv_violation){1, &comparison}};
    struct qv_query *query = qv_query_new(graph, region, &property);
    query->settings.warm_start = false;
    query->settings.bounds = QV_BOUNDS_INTERVAL;
    qv_mip_run(query);
    enum qv_verdict verdict = qv_query_verdict(query);
    qv_query_free(query);
    return verdict;
}

/* Only one value in millions of the sum separates two staircases whose thresholds are one apart, so
 * a row that is off by a tolerance loses it. The digits x reach every value of the sum. */
Test(mip, finds_the_one_value_at_the_edge_of_a_step)
{
    static const double lower[] = {0, 0, 0};
    static const double upper[] = {99, 99, 99};
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct qv_random random = {seed};
        int multiplier = (1 << 30) + qv_random_between(&random, 0, seed % 2 ? 3 : 1 << 29);
        char text[512];
        snprintf(text, sizeof text,
                 "qnn 1\ninput x int8 shape 3\nsum a integer 2\ndense x\n1 100 10000\n1 100 10000\n"
                 "bias -499999 -500000\nmap q a\nrescale-double %d %d clamp -128 127\n"
                 "sum y integer 1\ndense q\n1 -1\noutput y int32\nend\n",
                 multiplier, qv_random_between(&random, -16, -11));
        struct qv_model model = model_from_text(text);
        cr_assert_eq(verdict_on(model.graph, (struct qv_box){lower, upper}, -1, 1, false),
                     QV_FALSIFIED, "seed %d", (int)seed);
        qv_model_release(&model);
    }
}

/* The quantised tent is 8 only for x in about [0.75, 0.85], which holds no corner of the box. */
Test(mip, keeps_a_real_counterexample_clear_of_thresholds)
{
    struct qv_model model = model_from_text(
        "qnn 1\ninput x float32 shape 2\nsum a real 2\ndense x\n1 0.01f\n1 0.01f\nbias 0 -0.8f\n"
        "map r a\nrelu\nsum t real 1\ndense r\n1 -2\nmap q t\nthresholds 0.25 0.5 0.75 levels 0 1 "
        "2 8\n"
        "sum y integer 1\ndense q\n1\noutput y int32\nend\n");
    struct qv_box region = {(double[]){-1, 0}, (double[]){5, 1}};
    cr_assert_eq(verdict_on(model.graph, region, -1, 8, false), QV_FALSIFIED);
    qv_model_release(&model);
    model = model_from_text(
        "qnn 1\ninput x float32 shape 2\nsum a real 2\ndense x\n1 0.01f\n1 0.01f\nbias 0 -0.8f\n"
        "map r a\nrelu\nsum y real 1\ndense r\n1 -2\noutput y float32\nend\n");
    cr_assert_eq(verdict_on(model.graph, region, -1, 0.799, true), QV_FALSIFIED);
    cr_assert_eq(verdict_on(model.graph, region, -1, 0.801, true), QV_VERIFIED);
    qv_model_release(&model);
}

/* An even sum is never 1, but branching on single values cannot see that in any reasonable time. */
static struct qv_model parity_model(size_t inputs)
{
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    fprintf(stream, "qnn 1\ninput x int8 shape %zu\nsum a integer 1\ndense x\n", inputs);
    for (size_t i = 0; i < inputs; i++)
        fprintf(stream, "%d ", (i % 2 ? 2 : -2) * (int)(1000 + i));
    fputs("\nmap s a\nthresholds 1 2 levels 1 -1 1\nsum y integer 2\ndense s\n1\n0\n"
          "output y int32\nend\n",
          stream);
    fclose(stream);
    struct qv_model model = model_from_text(text);
    free(text);
    return model;
}

/* Signals the first process that this test starts. */
static void *sabotage(void *context)
{
    char path[64];
    char line[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    for (FILE *file; !line[0] && (file = fopen(path, "r")); usleep(1000)) {
        if (!fgets(line, sizeof line, file))
            line[0] = 0;
        fclose(file);
    }
    if (line[0])
        kill((pid_t)strtol(line, NULL, 10), *(int *)context);
    return NULL;
}

static void check_sabotage(int number, double seconds, const char *reason)
{
    enum { INPUTS = 60 };
    double lower[INPUTS] = {0};
    double upper[INPUTS];
    for (size_t i = 0; i < INPUTS; i++)
        upper[i] = 3;
    struct qv_model model = parity_model(INPUTS);
    struct qv_query *query =
        qv_query_new(model.graph, (struct qv_box){lower, upper}, &(struct qv_property){0});
    query->settings.warm_start = false;
    query->deadline = qv_now() + seconds;
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, sabotage, &number), 0);
    qv_mip_run(query);
    pthread_join(thread, NULL);
    cr_assert_eq(qv_query_verdict(query), QV_UNKNOWN);
    cr_assert_str_eq(query->reason, reason);
    cr_assert_eq(qv_query_expired(query), !reason[0]);
    qv_query_free(query);
    qv_model_release(&model);
}

Test(mip, a_solver_that_crashes_hangs_or_overruns_gives_unknown, .timeout = 120)
{
    if (access("/proc/thread-self/children", R_OK) != 0)
        cr_skip_test("this kernel does not list a process's children");
    check_sabotage(SIGKILL, 100, "the solver crashed");
    check_sabotage(SIGSTOP, 1, "");
    check_sabotage(0, 0.5, "");
}
