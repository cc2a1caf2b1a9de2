#include "attack/enumerate.h"

#include "base/clock.h"
#include "read/npy.h"
#include "support/corpus.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <stdio.h>
#include <string.h>

Test(enumerate, decides_every_family)
{
    enum { SEEDS = 24 };
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        size_t decided = check_engine(qv_enumerate_run, family, SEEDS);
        /* Comparisons of floats are placed on the very edge for one seed in sixteen. */
        cr_assert_geq(decided, family == FAMILY_MIXED ? SEEDS * 3 / 4 : SEEDS, "family %d", family);
    }
}

Test(enumerate, finds_the_exact_margin)
{
    for (enum family family = 0; family < FAMILY_MIXED; family++)
        for (uint64_t seed = 100; seed < 108; seed++) {
            struct instance instance = instance_new(family, seed);
            struct qv_query *query = instance_query(&instance);
            qv_enumerate_run(query);
            cr_assert_eq(qv_query_margin(query).lower, instance.worst_margin);
            cr_assert_eq(qv_query_margin(query).upper, instance.worst_margin);
            qv_query_free(query);
            instance_free(&instance);
        }
}

struct outcome {
    double size;
    enum qv_verdict verdict;
    uint64_t evaluations;
    bool overflowed, has_reason;
};

/* Whether class 0 wins while every input lies in one range. */
static struct outcome enumerate_text(const char *text, double lower, double upper)
{
    struct qv_model model = model_from_text(text);
    double lowers[MOST_INPUTS];
    double uppers[MOST_INPUTS];
    for (size_t i = 0; i < MOST_INPUTS; i++) {
        lowers[i] = lower;
        uppers[i] = upper;
    }
    struct qv_query *query =
        qv_query_new(model.graph, (struct qv_box){lowers, uppers}, &(struct qv_property){0});
    query->deadline = qv_now() + 60;
    qv_enumerate_run(query);
    struct outcome outcome = {qv_enumerate_size(query), qv_query_verdict(query),
                              query->counters.evaluations, query->overflowed != QV_NO_NODE,
                              query->reason[0] != 0};
    qv_query_free(query);
    qv_model_release(&model);
    return outcome;
}

Test(enumerate, gives_up_at_once_on_a_large_region)
{
    const char *text = "qnn 1\ninput x int8 shape 6\noutput x int8\nend\n";
    struct outcome outcome = enumerate_text(text, -128, 127);
    cr_assert_eq(outcome.size, 0x1p48);
    cr_assert(outcome.verdict == QV_UNKNOWN && outcome.has_reason && outcome.evaluations == 0);
    outcome = enumerate_text("qnn 1\ninput x int8 shape 5\nsum s integer 2\n dense x\n 1 1 1 1 1\n "
                             "0 0 0 0 0\n bias 999 0\noutput s int32\nend\n",
                             -70, 70);
    cr_assert(outcome.verdict == QV_UNKNOWN && outcome.has_reason);
    cr_assert(outcome.evaluations > 0 && outcome.evaluations < 10000);
}

/* The output is x - x + 1 against 0, but intervals cannot tell that the sum stays small. */
#define CANCELLING(bias)                                                             \
    "qnn 1\ninput x int8 shape 1\nsum s integer 2 accumulator 8\n dense x\n 1\n 0\n" \
    " dense x\n -1\n 0\n bias " bias " 0\noutput s int8\nend\n"

Test(enumerate, rules_out_overflow_input_by_input)
{
    cr_assert_eq(enumerate_text(CANCELLING("1"), -128, 127).verdict, QV_VERIFIED);
}

Test(enumerate, never_verifies_a_region_that_overflows)
{
    const char *text =
        "qnn 1\ninput x int8 shape 1\nsum s integer 2 accumulator 8\n dense x\n 1\n 0\n"
        " bias 28 -128\noutput s int8\nend\n";
    cr_assert_eq(enumerate_text(text, 0, 99).verdict, QV_VERIFIED);
    struct outcome outcome = enumerate_text(text, 0, 100);
    cr_assert(outcome.verdict == QV_UNKNOWN && outcome.overflowed);
}

Test(enumerate, takes_one_input_per_step_of_a_quantiser)
{
    const char *text = "qnn 1\ninput x float32 shape 2\nmap q x\n thresholds 0.1 0.3 0.30001 0.7"
                       " levels 0 1 9 2 3\nsum s integer 2\n dense q\n -1 -1\n 0 0\n bias 18 0\n"
                       "output s int32\nend\n";
    struct outcome outcome = enumerate_text(text, 0, 1);
    cr_assert(outcome.size == 25 && outcome.verdict == QV_FALSIFIED);
    outcome = enumerate_text(text, 0.5, 1);
    cr_assert(outcome.size == 4 && outcome.verdict == QV_VERIFIED);
}

Test(enumerate, counts_floats_but_not_ideal_reals)
{
#define SHIFTED \
    "input x float32 shape 1\nsum s real 2\n dense x\n 1\n 0\n bias 1 0\noutput s float32\nend\n"
    struct outcome outcome = enumerate_text("qnn 1\n" SHIFTED, 1 - 0x1p-22, 1 + 0x1p-22);
    cr_assert(outcome.size == 7 && outcome.verdict == QV_VERIFIED);
    outcome = enumerate_text("qnn 1\nruntime real\n" SHIFTED, 1 - 0x1p-22, 1 + 0x1p-22);
    cr_assert(isinf(outcome.size) && outcome.verdict == QV_UNKNOWN && outcome.has_reason);
    cr_assert_eq(enumerate_text("qnn 1\nruntime real\n" SHIFTED, 1, 1).verdict, QV_VERIFIED);
}

/* In the evaluator's order the sum is 1, but 2^24 + 1 - 2^24 is 0 in float32. */
Test(enumerate, leaves_open_what_another_order_of_summation_breaks)
{
    const char *text = "qnn 1\ninput x int8 shape 3\nsum s real 2\n dense x\n"
                       " 16777216 -16777216 1\n 0 0 0.5\noutput s float32\nend\n";
    struct outcome outcome = enumerate_text(text, 1, 1);
    cr_assert(outcome.verdict == QV_UNKNOWN && outcome.has_reason);
}

static void check_needle(const char *name, size_t index, size_t label, double eps, double margin)
{
    enum { INPUTS = 6 };
    char path[512];
    snprintf(path, sizeof path, CORPUS "/needles/%s.tflite", name);
    struct qv_model model = model_from_file(path);
    snprintf(path, sizeof path, CORPUS "/needles/%s.x.npy", name);
    struct qv_array samples;
    cr_assert(qv_npy_read(path, &samples, &(struct qv_error){0}));
    double lower[INPUTS];
    double upper[INPUTS];
    for (size_t i = 0; i < INPUTS; i++) {
        double centre = ((const int8_t *)samples.data)[index * INPUTS + i];
        lower[i] = qv_max(centre - eps, INT8_MIN);
        upper[i] = qv_min(centre + eps, INT8_MAX);
    }
    struct qv_query *query = qv_query_new(model.graph, (struct qv_box){lower, upper},
                                          &(struct qv_property){.label = label});
    qv_enumerate_run(query);
    cr_assert_eq(qv_query_verdict(query), margin > 0 ? QV_VERIFIED : QV_FALSIFIED);
    cr_assert(qv_query_margin(query).lower == margin && qv_query_margin(query).upper == margin,
              "%s, row %zu", name, index);
    qv_query_free(query);
    qv_array_release(&samples);
    qv_model_release(&model);
}

Test(enumerate, finds_the_worst_margin_of_every_needle)
{
    need_corpus();
    FILE *file = fopen(CORPUS "/needles/expected.csv", "r");
    char line[128];
    size_t count = 0;
    cr_assert(file && fgets(line, sizeof line, file));
    for (; fgets(line, sizeof line, file); count++) {
        double margin = strtod(strrchr(line, ',') + 1, NULL);
        char *rest = strchr(line, ',');
        size_t index = strtoul(rest + 1, &rest, 10);
        size_t label = strtoul(rest + 1, &rest, 10);
        *strchr(line, '.') = 0;
        check_needle(line, index, label, strtod(rest + 1, NULL), margin);
    }
    cr_assert_eq(count, 72);
    fclose(file);
}
