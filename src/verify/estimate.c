#include "verify/estimate.h"

#include "base/clock.h"
#include "run/tracker.h"
#include "verify/pattern/pattern.h"

#include <string.h>

#define USUAL_CONFIDENCE 0.99

bool qv_estimate_read(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_option *estimate = &plan->options->estimate;
    const char *text = plan->options->confidence.text;
    plan->confidence = USUAL_CONFIDENCE;
    if (!estimate->text)
        return !text || qv_fail(error, "--confidence belongs to --estimate N, which is not given");
    if (plan->purpose > QV_PURPOSE_VERIFY)
        return qv_fail(error, "--estimate applies to verify only");
    if (!estimate->whole)
        return qv_fail(error, "--estimate needs at least one input");
    const char *end = text ? qv_number_scan(text, &plan->confidence) : "";
    return (end && !*end && plan->confidence > 0 && plan->confidence < 1) ||
           qv_fail(error, "--confidence: '%s' is not a number between 0 and 1, such as 0.99", text);
}

/* The probability of at most `bad` in `draws`, summed downward from its last term. */
static double binomial_tail(uint64_t draws, uint64_t bad, double share)
{
    double n = (double)draws;
    double k = (double)bad;
    int sign;
    double term = exp(lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign) +
                      k * log(share) + (n - k) * log1p(-share));
    double sum = term;
    for (uint64_t j = bad; j > 0 && term > sum * 0x1p-60; j--) {
        term *= (double)j / (n - (double)j + 1) * (1 - share) / share;
        sum += term;
    }
    return sum;
}

double qv_estimate_share(uint64_t draws, uint64_t bad, double confidence)
{
    if (bad >= draws)
        return 1;
    if (!bad)
        return qv_min(qv_above(-expm1(log1p(-confidence) / (double)draws)), 1);
    double lower = (double)bad / (double)draws;
    double upper = 1;
    for (int halving = 0; halving < 60; halving++) {
        double middle = lower / 2 + upper / 2;
        *(middle < 1 && binomial_tail(draws, bad, middle) > 1 - confidence ? &lower : &upper) =
            middle;
    }
    return upper;
}

double qv_estimate_start(const struct qv_decider *decider, double deadline)
{
    const struct qv_plan *plan = decider->plan;
    if (!plan->options->estimate.text)
        return deadline;
    double draw = qv_tracker_seconds(qv_plan_graph(plan)) + 1e-8 * (double)plan->units.size;
    double draws = (double)plan->options->estimate.whole * (double)qv_decider_part_count(decider);
    return deadline - qv_min(0.05 + 3 * draws * draw, (deadline - qv_now()) / 2);
}

/* Draws from one box or pattern, under one runtime. */
struct trial {
    const struct qv_decider *decider;
    const struct qv_graph *graph;
    const struct qv_vnnlib_part *question;
    struct qv_random *random;
    struct qv_tracker *tracker;
    double *input;
    uint32_t *choice, *freed;
};

static double draw_value(const struct trial *trial, size_t i)
{
    const struct qv_units *units = &trial->decider->plan->units;
    double lower = trial->question->witness.lower[i];
    double upper = trial->question->witness.upper[i];
    double share = qv_random_unit(trial->random);
    double value = units->whole ? lower + floor(share * (upper - lower + 1))
                                : lower * (1 - share) + upper * share;
    return qv_clamp(units->port.type == QV_FLOAT32 ? (float)value : value, lower, upper);
}

static void draw_input(const struct trial *trial)
{
    const struct qv_decider *decider = trial->decider;
    const struct qv_units *units = &decider->plan->units;
    const struct qv_pattern *pattern = decider->plan->pattern;
    if (!pattern) {
        for (size_t i = 0; i < units->size; i++)
            trial->input[i] = draw_value(trial, i);
    } else if (pattern->kind == QV_PATTERN_BRIGHTNESS) {
        struct qv_radius offset = decider->radius;
        double share = qv_random_unit(trial->random);
        offset.value = units->quantised && offset.unit == QV_UNIT_LSB
                           ? floor(share * (2 * offset.value + 1)) - offset.value
                           : (2 * share - 1) * offset.value;
        for (size_t i = 0; i < units->size; i++)
            trial->input[i] = qv_region_shift(units, &decider->sample, offset, i);
    } else {
        struct qv_span spans[2];
        struct qv_subset subset = qv_pattern_subset(pattern, decider->sample.input, spans);
        qv_subset_draw(&subset, trial->random, trial->choice);
        memcpy(trial->input, subset.centre, units->size * sizeof *trial->input);
        for (size_t k = qv_subset_inputs(&subset, trial->choice, trial->freed); k-- > 0;)
            trial->input[trial->freed[k]] = draw_value(trial, trial->freed[k]);
    }
}

static bool replays(const struct trial *trial)
{
    struct qv_query *query = qv_query_new(trial->graph, (struct qv_box){trial->input, trial->input},
                                          &trial->question->property);
    bool broken = query && qv_query_offer(query, trial->input);
    qv_query_free(query);
    return broken;
}

/* True if it finds a counterexample, which is then the trial's input. */
static bool take_draws(const struct trial *trial, double deadline, struct qv_estimate *estimate,
                       double *margin)
{
    struct qv_tracker *tracker = trial->tracker;
    const struct qv_property *property = &trial->question->property;
    uint64_t wanted = trial->decider->plan->options->estimate.whole;
    bool reads_input = qv_property_reads_input(property);
    while (estimate->draws < wanted && qv_now() < deadline) {
        size_t count = (size_t)qv_min((double)(wanted - estimate->draws), (double)tracker->rows);
        for (size_t row = 0; row < count; row++) {
            draw_input(trial);
            qv_tracker_put(tracker, row, trial->input);
        }
        qv_tracker_run(tracker, count);
        estimate->draws += count;
        for (size_t row = 0; row < count; row++) {
            if (tracker->overflow[row] != QV_NO_NODE) {
                estimate->doubtful++;
                continue;
            }
            if (reads_input)
                qv_tracker_get(tracker, row, trial->input);
            struct qv_judgement judgement = qv_property_judge(
                property, trial->input, tracker->scores + row * tracker->outputs, tracker->outputs);
            *margin = qv_min(judgement.margin, *margin);
            if (!judgement.broken)
                continue;
            qv_tracker_get(tracker, row, trial->input);
            if (replays(trial))
                return true;
            estimate->doubtful++;
        }
    }
    return false;
}

static void falsify(const struct trial *trial, const struct qv_query_part *part,
                    struct qv_desk *desk)
{
    struct qv_result *result = &desk->result;
    memcpy(desk->counterexample, trial->input, trial->graph->nodes[0].size * sizeof *trial->input);
    if (trial->decider->certifier)
        qv_certifier_refute(trial->decider->certifier, part, trial->input);
    result->engine = "estimate";
    result->runtime = qv_runtime_name(trial->graph->runtime);
    result->trust = QV_TRUST_CHECKED;
    result->timed_out = false;
    result->reason[0] = 0;
    result->counterexample = true;
    result->outcome = QV_OUTCOME_FALSIFIED;
}

/* With several boxes or runtimes the largest bound is kept. The part with the largest share is
 * fixed before any draw, and its own bound holds with the confidence, so this one does too. */
void qv_estimate_run(struct qv_decider *decider, double deadline, struct qv_desk *desk)
{
    const struct qv_plan *plan = decider->plan;
    struct qv_result *result = &desk->result;
    if (!plan->options->estimate.text || result->outcome != QV_OUTCOME_UNKNOWN)
        return;
    struct qv_arena arena = {0};
    struct qv_random random = {plan->options->seed.whole};
    random.state = qv_random_bits(&random) ^ result->row;
    struct qv_settings settings = plan->settings;
    settings.incremental = 0;
    struct trial trial = {.decider = decider,
                          .random = &random,
                          .input = QV_NEW(&arena, double, plan->units.size),
                          .choice = QV_NEW(&arena, uint32_t, plan->units.size + 2),
                          .freed = QV_NEW(&arena, uint32_t, plan->units.size)};
    struct qv_estimate largest = {0};
    size_t parts = qv_arena_failed(&arena) ? 0 : qv_decider_part_count(decider);
    for (size_t p = 0; p < parts && result->outcome == QV_OUTCOME_UNKNOWN; p++) {
        struct qv_query_part part = qv_decider_part(decider, p);
        trial.graph = part.profile->graph;
        trial.question = part.question;
        trial.tracker = qv_tracker_new(trial.graph, &settings, plan->property.logits,
                                       trial.question->witness.lower, INFINITY);
        struct qv_estimate estimate = {0};
        double end = qv_now() + (deadline - qv_now()) / (double)(parts - p);
        if (trial.tracker && take_draws(&trial, end, &estimate, &result->margin.upper))
            falsify(&trial, &part, desk);
        qv_tracker_free(trial.tracker);
        result->counters.evaluations += estimate.draws;
        estimate.share = qv_estimate_share(estimate.draws, estimate.doubtful, plan->confidence);
        largest = estimate.share > largest.share ? estimate : largest;
    }
    if (result->outcome == QV_OUTCOME_UNKNOWN)
        result->estimate = largest;
    qv_arena_release(&arena);
}
