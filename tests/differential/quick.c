/* A short seeded run of the differential tester, and the findings of long ones. */
#include "differential/bench.h"
#include "differential/draw.h"
#include "differential/shrink.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { SEEDS = 200, MOST_CONTESTANTS = 64 };
#define QUERY_SECONDS 0.01

/* The slow ones take one seed in so many. */
static uint64_t stride_of(const char *name)
{
    return strcmp(name, "mip") == 0 ? 4 : strcmp(name, "sat") == 0 ? 2 : 1;
}

static void ask_everyone(const struct trial *trial, uint64_t seed, size_t *decided, uint64_t *tried)
{
    struct qv_error fault = {0};
    struct bench *bench = bench_new(trial, &fault);
    cr_assert_not_null(bench, "seed %d: %s", (int)seed, fault.message);
    if (!bench_trap(bench, QUERY_SECONDS, tried, &fault))
        cr_assert_fail("seed %d: %s", (int)seed, fault.message);
    for (size_t c = 0; c < contestant_count(); c++) {
        char engines[ENGINES_BYTES];
        enum qv_outcome outcome;
        if (seed % stride_of(contestant_name(c)))
            continue;
        contestant_engines(c, seed, engines);
        if (!bench_ask(bench, engines, QUERY_SECONDS, &outcome, &fault))
            cr_assert_fail("seed %d, --engine %s: %s", (int)seed, engines, fault.message);
        decided[c] += outcome == QV_OUTCOME_VERIFIED || outcome == QV_OUTCOME_FALSIFIED;
    }
    bench_free(bench);
}

Test(differential, no_engine_contradicts_enumeration)
{
    size_t decided[MOST_CONTESTANTS] = {0};
    uint64_t tried = 0;
    cr_assert_leq(contestant_count(), MOST_CONTESTANTS);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct trial trials[TRIALS_OF_A_SEED];
        for (int k = draw_trials(seed, trials); k-- > 0;) {
            ask_everyone(&trials[k], seed, decided, &tried);
            trial_free(&trials[k]);
        }
    }
    for (size_t c = 0; c < contestant_count(); c++)
        cr_expect_gt(decided[c], 0, "%s decides nothing", contestant_name(c));
    cr_expect_gt(tried, 1000);
}

Test(differential, the_checker_accepts_no_forgery)
{
    uint64_t forged = 0;
    for (uint64_t seed = 0; seed < 2 * SEEDS; seed++) {
        struct trial trials[TRIALS_OF_A_SEED];
        for (int k = draw_trials(seed, trials); k-- > 0;) {
            struct qv_error fault = {0};
            struct bench *bench = bench_new(&trials[k], &fault);
            if (!bench || !bench_forge(bench, QUERY_SECONDS, &forged, &fault))
                cr_assert_fail("seed %d: %s", (int)seed, fault.message);
            bench_free(bench);
            trial_free(&trials[k]);
        }
    }
    cr_expect_gt(forged, SEEDS);
}

Test(differential, past_findings_stay_fixed)
{
    glob_t found;
    cr_assert_eq(glob(SOURCE_DIR "/tests/data/regressions/*.qnn", 0, NULL, &found), 0);
    for (size_t k = 0; k < found.gl_pathc; k++) {
        struct qv_error fault = {0};
        enum qv_outcome outcome;
        cr_expect(bench_replay(found.gl_pathv[k], 10, &outcome, &fault), "%s: %s",
                  found.gl_pathv[k], fault.message);
    }
    globfree(&found);
}

/* Stands in for a fault that any pool sets off on a property that breaks. */
static bool breaks_with_a_pool(const struct trial *trial, void *context)
{
    (void)context;
    struct qv_error refusal = {0};
    struct bench *bench = bench_new(trial, &refusal);
    const struct truth *truth = bench ? bench_truth(bench) : NULL;
    bool breaks = false;
    for (size_t n = 0; truth && truth->broken && truth->complete && n < truth->graph->count; n++)
        breaks |= truth->graph->nodes[n].kind == QV_MAX;
    bench_free(bench);
    return breaks;
}

Test(differential, a_finding_shrinks_and_still_fails)
{
    struct trial found = {0};
    for (uint64_t seed = 0; !found.model; seed++) {
        struct trial trials[TRIALS_OF_A_SEED];
        for (int k = draw_trials(seed, trials); k-- > 0;) {
            size_t length = strlen(trials[k].model);
            if (!found.model && length > 1000 && length < 2000 &&
                breaks_with_a_pool(&trials[k], NULL))
                found = trial_copy(&trials[k]);
            trial_free(&trials[k]);
        }
    }
    trial_shrink(&found, breaks_with_a_pool, NULL, INFINITY);
    cr_expect(breaks_with_a_pool(&found, NULL));
    cr_expect_lt(strlen(found.model), 400, "%s", found.model);
    cr_expect_str_empty(found.options);
    trial_free(&found);
}
