#include "differential/bench.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "differential/forgery.h"
#include "differential/traps.h"
#include "refine/pass.h"
#include "verify/decide.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct bench {
    struct qv_arena arena;
    struct qv_source source;
    struct qv_plan *plan;
    struct qv_lineup own_lineup;
    struct qv_decider *decider;
    const struct qv_vnnlib_part *question;
    struct truth truth;
    struct qv_desk desk;
    struct plants plants;
};

static bool set_options(struct qv_options *options, const char *text, struct qv_error *error)
{
    char name[64];
    char value[128];
    for (int length; sscanf(text, "%63s %127[^\n]%n", name, value, &length) == 2; text += length)
        if (!qv_options_set(options, name, value, error))
            return false;
    return true;
}

static struct qv_plan *plan_trial(const struct trial *trial, const struct qv_source *source,
                                  struct qv_error *error)
{
    struct qv_options *options = qv_options_new();
    struct qv_plan *plan = NULL;
    int file = *trial->vnnlib ? memfd_create("property", MFD_CLOEXEC) : -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (*trial->vnnlib && (file < 0 || dprintf(file, "%s", trial->vnnlib) < 0))
        abort();
    if (set_options(options, trial->options, error) &&
        (file < 0 || qv_options_set(options, "vnnlib", path, error)))
        plan = qv_plan_new(source, options, NULL, QV_PURPOSE_VERIFY, error);
    if (file >= 0)
        close(file);
    qv_options_free(options);
    return plan;
}

static const double *read_plant(struct bench *bench, const char *model)
{
    char *text = strstr(model, TRIAL_PLANT);
    if (!text)
        return NULL;
    double *input = QV_NEW(&bench->arena, double, bench->plan->units.size);
    text += strlen(TRIAL_PLANT);
    for (size_t i = 0; i < bench->plan->units.size; i++)
        input[i] = strtod(text, &text);
    return input;
}

struct bench *bench_new(const struct trial *trial, struct qv_error *error)
{
    struct bench *bench = calloc(1, sizeof *bench);
    bench->source =
        (struct qv_source){"the trial", {(const uint8_t *)trial->model, strlen(trial->model)}};
    struct qv_plan *plan = bench->plan = plan_trial(trial, &bench->source, error);
    if (plan && (qv_plan_count(plan) != 1 || plan->vnnlib.part_count > 1))
        qv_error_set(error, QV_FAULT_INPUT, "a trial is one query on one box");
    if (!plan || error->fault != QV_FAULT_NONE) {
        bench_free(bench);
        return NULL;
    }
    bench->own_lineup = plan->lineup;
    bench->decider = qv_decider_new(plan);
    bench->desk.counterexample = QV_NEW(&bench->arena, double, plan->units.size);
    qv_decider_load(bench->decider, 0, &bench->desk.result);
    bench->question = plan->vnnlib.part_count ? plan->vnnlib.parts : &bench->decider->around;
    bench->truth = truth_new(qv_plan_graph(plan), &bench->question->property, &bench->arena);
    plants_init(&bench->plants, &bench->truth, qv_decider_query(bench->decider, 0),
                &plan->subject.profiles[0].front, &bench->arena);
    truth_explore(&bench->truth, bench->question->region, read_plant(bench, trial->model),
                  &(struct qv_random){0});
    plants_add_devices(&bench->plants);
    return bench;
}

void bench_free(struct bench *bench)
{
    if (!bench)
        return;
    qv_query_free(bench->plants.query);
    qv_decider_free(bench->decider);
    qv_plan_free(bench->plan);
    qv_arena_release(&bench->arena);
    free(bench);
}

const struct truth *bench_truth(const struct bench *bench)
{
    return &bench->truth;
}

/* An engine takes no context, so the one that is being watched is kept here. */
static struct {
    struct bench *bench;
    struct qv_engine engine;
    void (*run)(struct qv_query *query);
} watched;

static void run_watched(struct qv_query *query)
{
    struct bench *bench = watched.bench;
    const struct qv_ranges *whole = &bench->plants.query->ranges;
    size_t bytes = query->graph->nodes[0].size * sizeof(double);
    bool same = memcmp(query->ranges.lower[0], whole->lower[0], bytes) == 0 &&
                memcmp(query->ranges.upper[0], whole->upper[0], bytes) == 0;
    watched.run(query);
    if (same)
        plants_check(&bench->plants, query, &bench->plants.fault);
}

static void watch_last_engine(struct bench *bench)
{
    struct qv_lineup *lineup = &bench->plan->lineup;
    if (!lineup->count)
        return;
    watched.bench = bench;
    watched.engine = *lineup->engines[lineup->count - 1];
    watched.run = watched.engine.run;
    watched.engine.run = run_watched;
    lineup->engines[lineup->count - 1] = &watched.engine;
}

static bool check_counterexample(struct bench *bench, const double *input, struct qv_box box,
                                 struct qv_error *fault)
{
    const struct qv_graph *graph = bench->truth.graph;
    for (size_t i = 0; i < graph->nodes[0].size; i++)
        if (!(input[i] >= box.lower[i] && input[i] <= box.upper[i]) ||
            input[i] != (graph->nodes[0].integer ? rint(input[i]) : (float)input[i]))
            return qv_fail(fault, "stray: input %zu is %.17g, which the region lacks", i, input[i]);
    if (!truth_judge(&bench->truth, input).broken)
        return qv_fail(fault, "false counterexample: it does not break the property");
    return bench->truth.broken || !bench->truth.complete ||
           qv_fail(fault, "enumeration: it missed a counterexample");
}

static bool check_result(struct bench *bench, struct qv_error *fault)
{
    const struct truth *truth = &bench->truth;
    const struct qv_result *result = &bench->desk.result;
    if (result->outcome == QV_OUTCOME_VERIFIED && (truth->broken || truth->overflows))
        return qv_fail(fault, "false proof: %s",
                       truth->broken ? "an input breaks the property" : "an input overflows");
    if (result->outcome == QV_OUTCOME_VERIFIED && bench->plants.breaks_elsewhere)
        return qv_fail(fault, "false proof: an input breaks the property if sums round otherwise");
    if (result->outcome == QV_OUTCOME_FALSIFIED &&
        !check_counterexample(bench, bench->desk.counterexample, bench->question->witness, fault))
        return false;
    if (result->outcome == QV_OUTCOME_MISCLASSIFIED &&
        !check_counterexample(bench, bench->decider->sample.input, bench->question->region, fault))
        return false;
    if (truth->margin < DBL_MAX && (result->margin.lower > truth->margin ||
                                    (truth->complete && result->margin.upper < truth->margin)))
        return qv_fail(fault, "margin: it is %.17g, not within %.17g:%.17g", truth->margin,
                       result->margin.lower, result->margin.upper);
    return true;
}

bool bench_ask(struct bench *bench, const char *engines, double seconds, enum qv_outcome *outcome,
               struct qv_error *fault)
{
    struct qv_desk *desk = &bench->desk;
    bench->plan->lineup = bench->own_lineup;
    if (engines && !qv_lineup_parse(engines, &bench->plan->lineup, fault))
        return false;
    watch_last_engine(bench);
    desk->threads = bench->plan->options->jobs.given ? qv_options_jobs(bench->plan->options) : 1;
    qv_decider_load(bench->decider, 0, &desk->result);
    qv_decider_run(bench->decider, qv_now() + seconds, desk);
    *outcome = desk->result.outcome;
    if (check_result(bench, fault) && bench->plants.fault.fault != QV_FAULT_NONE)
        *fault = bench->plants.fault;
    bench->plants.fault.fault = QV_FAULT_NONE;
    return fault->fault == QV_FAULT_NONE;
}

/* The engine `refine` gives `branch` a head start, which leaves little of a small query to it. */
static bool trap_refine(struct bench *bench, struct qv_query *query, struct qv_error *fault)
{
    qv_refine_pass(query, qv_random_below(&query->random, 4) ? 200 : 0);
    return plants_check(&bench->plants, query, fault) || qv_fail_in(fault, "refine");
}

bool bench_trap(struct bench *bench, double seconds, uint64_t *tried, struct qv_error *fault)
{
    struct truth *truth = &bench->truth;
    if (truth->overflows)
        return true;
    struct qv_judgement judgement = truth_judge(truth, truth->worst);
    double *const *values = plants_values(&bench->plants, truth->worst, judgement.margin);
    struct qv_query *query = qv_decider_query(bench->decider, 0);
    query->deadline = qv_now() + seconds;
    if (!query->graph->loops && qv_random_below(&query->random, 2))
        qv_deeppoly_narrow(query);
    bool kept = (!judgement.broken || trap_branch(query, values, tried, fault)) &&
                trap_cuts(query, values, tried, fault) &&
                (!judgement.broken || trap_bisect(query, values[0], tried, fault)) &&
                trap_refine(bench, query, fault);
    qv_query_free(query);
    return kept;
}

bool bench_forge(struct bench *bench, double seconds, uint64_t *forged, struct qv_error *fault)
{
    bool fails = true;
    if ((!bench->truth.broken && !bench->plants.breaks_elsewhere) || bench->truth.overflows)
        return true;
    for (size_t k = 0; fails && k < qv_engine_count(); k++) {
        const struct qv_engine *engine = qv_engine_at(k);
        if (engine->trust != QV_TRUST_CHECKED || strcmp(engine->name, "attack") == 0)
            continue;
        struct qv_query *query = qv_decider_query(bench->decider, 0);
        query->deadline = qv_now() + seconds;
        fails = forgery_fails(&bench->plants, query, engine, forged, fault);
        qv_query_free(query);
    }
    return fails;
}

const char *bench_rejection(const struct bench *bench)
{
    const struct qv_result *result = &bench->desk.result;
    bool rejected = result->outcome == QV_OUTCOME_UNKNOWN && strstr(result->reason, "of the proof");
    return rejected ? result->reason : NULL;
}

bool bench_repeat(struct bench *bench, double seconds, enum qv_outcome *outcome,
                  struct qv_error *fault)
{
    uint64_t tried = 0;
    return bench_trap(bench, seconds, &tried, fault) &&
           bench_forge(bench, seconds, &tried, fault) &&
           bench_ask(bench, NULL, seconds, outcome, fault);
}

bool bench_replay(const char *path, double seconds, enum qv_outcome *outcome,
                  struct qv_error *fault)
{
    struct trial trial;
    struct bench *bench = trial_read(&trial, path, fault) ? bench_new(&trial, fault) : NULL;
    bool right = bench && bench_repeat(bench, seconds, outcome, fault);
    for (size_t k = 0; right && !bench->plan->options->engine.given && k < qv_engine_count(); k++)
        right = bench_ask(bench, contestant_name(k), seconds, outcome, fault) ||
                qv_fail_in(fault, "%s", contestant_name(k));
    bench_free(bench);
    trial_free(&trial);
    return right;
}

size_t contestant_count(void)
{
    return qv_engine_count() + 2;
}

const char *contestant_name(size_t position)
{
    return position < qv_engine_count()    ? qv_engine_at(position)->name
           : position == qv_engine_count() ? "auto"
                                           : "pairs";
}

void contestant_engines(size_t position, uint64_t seed, char engines[ENGINES_BYTES])
{
    struct qv_random random = {seed};
    const char *first = contestant_name(qv_random_below(&random, qv_engine_count()));
    const char *second = contestant_name(qv_random_below(&random, qv_engine_count()));
    if (position <= qv_engine_count())
        snprintf(engines, ENGINES_BYTES, "%s", contestant_name(position));
    else
        snprintf(engines, ENGINES_BYTES, "%s,%s", first, second);
}
