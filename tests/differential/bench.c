#include "differential/bench.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "differential/traps.h"
#include "verify/decide.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What the region's inputs show of one goal. */
struct goal_truth {
    double least; /* at least the value of its largest row */
    bool breaks;  /* an input that breaks the property reaches it */
};

struct bench {
    struct qv_arena arena;
    struct qv_source source;
    struct qv_plan *plan;
    struct qv_lineup own_lineup;
    struct qv_decider *decider;
    const struct qv_vnnlib_part *question;
    struct truth truth;
    struct qv_desk desk;

    /* Every input that the truth meets is planted in the query as engines see it, whose graph may
     * have been rewritten. `seen` covers their values. */
    struct qv_query *query;
    struct truth rewritten;
    double *steps;
    struct qv_range **seen;
    struct goal_truth *goals;
    bool breaks_elsewhere; /* on a device that rounds otherwise */

    struct qv_error fault; /* the first */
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

/* A goal's largest row at some values, rounded up so that rounding here accuses nobody. */
static double goal_value(const struct qv_goal *goal, double *const *values)
{
    double largest = -INFINITY;
    for (const struct qv_row *row = goal->rows; row < goal->rows + goal->row_count; row++) {
        double mass = fabs(row->constant);
        for (const struct qv_entry *entry = row->entries; entry < row->entries + row->count;
             entry++)
            mass += fabs(entry->weight * values[entry->node][entry->index]);
        double error = row->integer && mass < 0x1p53 ? 0 : mass * 0x1p-50;
        largest = qv_max(largest, qv_row_value(row, values) + error);
    }
    return largest;
}

static const double *rewritten_input(struct bench *bench, const double *input)
{
    const struct qv_front *front = &bench->plan->subject.profiles[0].front;
    if (bench->query->graph != front->graph)
        return input;
    qv_front_map(front, input, bench->steps);
    return bench->steps;
}

/* The values on the engines' graph of the input that the truth judged last. */
static double *const *rewritten_values(struct bench *bench, const double *input, double margin)
{
    if (bench->query->graph == bench->truth.graph)
        return bench->truth.values;
    if (truth_judge(&bench->rewritten, rewritten_input(bench, input)).margin != margin)
        qv_error_set(&bench->fault, QV_FAULT_INTERNAL, "rewriting: the graph's function changed");
    return bench->rewritten.values;
}

static void plant_values(struct bench *bench, double *const *values, bool broken)
{
    const struct qv_query *query = bench->query;
    for (qv_id id = 0; id < query->graph->count; id++)
        for (size_t i = 0; i < query->graph->nodes[id].size; i++)
            bench->seen[id][i] = qv_range_cover(bench->seen[id][i], values[id][i]);
    for (size_t g = 0; g < query->goal_count; g++) {
        double value = goal_value(&query->goals[g], values);
        bench->goals[g].least = qv_min(bench->goals[g].least, value);
        bench->goals[g].breaks |= broken && value <= 0;
    }
}

static void plant(void *context, const double *input, struct qv_judgement judgement)
{
    plant_values(context, rewritten_values(context, input, judgement.margin), judgement.broken);
}

/* Plants the worst input as devices that round its float sums otherwise would compute it. */
static void plant_other_devices(struct bench *bench)
{
    enum { DEVICES = 8 };
    const struct qv_graph *graph = bench->query->graph;
    if (graph->integer || !qv_graph_float32(graph) || bench->truth.margin == INFINITY)
        return;
    const double *input = rewritten_input(bench, bench->truth.worst);
    struct qv_random random = {0};
    bench->rewritten.device = &random;
    for (int k = 0; k < DEVICES; k++) {
        struct qv_judgement judgement = truth_judge(&bench->rewritten, input);
        if (judgement.margin < INFINITY)
            plant_values(bench, bench->rewritten.values, judgement.broken);
        bench->breaks_elsewhere |= judgement.broken;
    }
    bench->rewritten.device = NULL;
}

static void prepare_plants(struct bench *bench)
{
    struct qv_arena *arena = &bench->arena;
    const struct qv_query *query = bench->query = qv_decider_query(bench->decider, 0);
    const struct qv_graph *graph = query->graph;
    bench->rewritten = truth_new(graph, &query->property, arena);
    bench->steps = QV_NEW(arena, double, graph->nodes[0].size);
    bench->seen = QV_NEW(arena, struct qv_range *, graph->count);
    for (qv_id id = 0; id < graph->count; id++) {
        bench->seen[id] = QV_NEW(arena, struct qv_range, graph->nodes[id].size);
        for (size_t i = 0; i < graph->nodes[id].size; i++)
            bench->seen[id][i] = QV_NOTHING;
    }
    bench->goals = QV_NEW(arena, struct goal_truth, query->goal_count);
    for (size_t g = 0; g < query->goal_count; g++)
        bench->goals[g].least = INFINITY;
    bench->truth.visit = plant;
    bench->truth.context = bench;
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
    if (error->fault != QV_FAULT_NONE) {
        bench_free(bench);
        return NULL;
    }
    bench->own_lineup = plan->lineup;
    bench->decider = qv_decider_new(plan);
    bench->desk.counterexample = QV_NEW(&bench->arena, double, plan->units.size);
    qv_decider_load(bench->decider, 0, &bench->desk.result);
    bench->question = plan->vnnlib.part_count ? plan->vnnlib.parts : &bench->decider->around;
    bench->truth = truth_new(qv_plan_graph(plan), &bench->question->property, &bench->arena);
    prepare_plants(bench);
    truth_explore(&bench->truth, bench->question->region, read_plant(bench, trial->model),
                  &(struct qv_random){0});
    plant_other_devices(bench);
    return bench;
}

void bench_free(struct bench *bench)
{
    if (!bench)
        return;
    qv_query_free(bench->query);
    qv_decider_free(bench->decider);
    qv_plan_free(bench->plan);
    qv_arena_release(&bench->arena);
    free(bench);
}

const struct truth *bench_truth(const struct bench *bench)
{
    return &bench->truth;
}

static bool check_ranges(const struct bench *bench, const struct qv_query *query,
                         struct qv_error *fault)
{
    for (qv_id id = 0; id < query->graph->count; id++)
        for (size_t i = 0; i < query->graph->nodes[id].size; i++) {
            struct qv_range claimed = qv_ranges_at(&query->ranges, id, i);
            struct qv_range seen = bench->seen[id][i];
            if (!qv_range_empty(seen) && !qv_range_inside(seen, claimed))
                return qv_fail(fault,
                               "range: element %zu of node %u takes %.17g:%.17g, not %.17g:%.17g",
                               i, id, seen.lower, seen.upper, claimed.lower, claimed.upper);
        }
    return true;
}

static bool check_goals(const struct bench *bench, const struct qv_query *query,
                        struct qv_error *fault)
{
    for (size_t g = 0; g < query->goal_count; g++) {
        const struct qv_goal *goal = &query->goals[g];
        if (goal->closed && bench->goals[g].breaks)
            return qv_fail(fault, "goal: number %zu is closed, yet a counterexample reaches it", g);
        if (goal->row_count && goal->bound > bench->goals[g].least)
            return qv_fail(fault, "bound: goal %zu reaches %.17g, below its bound of %.17g", g,
                           bench->goals[g].least, goal->bound);
    }
    return true;
}

/* An engine takes no context, so the one that is being watched is kept here. */
static struct {
    struct bench *bench;
    struct qv_engine engine;
    void (*run)(struct qv_query *query);
} watched;

/* Traps a wrong range, bound or closed goal even where the verdict comes out right. */
static void run_watched(struct qv_query *query)
{
    struct bench *bench = watched.bench;
    const struct qv_ranges *whole = &bench->query->ranges;
    size_t bytes = query->graph->nodes[0].size * sizeof(double);
    bool same = memcmp(query->ranges.lower[0], whole->lower[0], bytes) == 0 &&
                memcmp(query->ranges.upper[0], whole->upper[0], bytes) == 0;
    watched.run(query);
    if (same && !bench->truth.overflows && check_ranges(bench, query, &bench->fault))
        check_goals(bench, query, &bench->fault);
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
    if (result->outcome == QV_OUTCOME_VERIFIED && bench->breaks_elsewhere)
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
    if (check_result(bench, fault) && bench->fault.fault != QV_FAULT_NONE)
        *fault = bench->fault;
    bench->fault.fault = QV_FAULT_NONE;
    return fault->fault == QV_FAULT_NONE;
}

bool bench_trap(struct bench *bench, double seconds, uint64_t *tried, struct qv_error *fault)
{
    struct truth *truth = &bench->truth;
    if (truth->overflows)
        return true;
    struct qv_judgement judgement = truth_judge(truth, truth->worst);
    double *const *values = rewritten_values(bench, truth->worst, judgement.margin);
    struct qv_query *query = qv_decider_query(bench->decider, 0);
    query->deadline = qv_now() + seconds;
    if (!query->graph->loops && qv_random_below(&query->random, 2))
        qv_deeppoly_narrow(query);
    bool kept = (!judgement.broken || trap_branch(query, values, tried, fault)) &&
                trap_cuts(query, values, tried, fault) &&
                (!judgement.broken || trap_bisect(query, values[0], tried, fault));
    qv_query_free(query);
    return kept;
}

bool bench_repeat(struct bench *bench, double seconds, enum qv_outcome *outcome,
                  struct qv_error *fault)
{
    uint64_t tried = 0;
    return bench_trap(bench, seconds, &tried, fault) &&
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
