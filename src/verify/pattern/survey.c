#include "verify/pattern/survey.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "ir/implied.h"
#include "run/runner.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void qv_survey_give_up(struct qv_survey *survey, const char *format, ...)
{
    if (survey->finding.outcome != QV_OUTCOME_VERIFIED)
        return;
    survey->finding.outcome = QV_OUTCOME_UNKNOWN;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(survey->finding.reason, sizeof survey->finding.reason, format, arguments);
    va_end(arguments);
}

bool qv_survey_over(struct qv_survey *survey)
{
    if (survey->finding.outcome == QV_OUTCOME_FALSIFIED || survey->stray)
        return true;
    if (qv_now() < survey->deadline)
        return false;
    qv_survey_give_up(survey, "timeout");
    return survey->finding.timed_out = true;
}

bool qv_survey_replay(struct qv_survey *survey, const double *input)
{
    struct qv_finding *finding = &survey->finding;
    struct qv_query *query =
        qv_query_new(survey->profile->graph, (struct qv_box){input, input}, survey->property);
    bool broken = query && qv_query_offer(query, input);
    if (query)
        finding->margin.upper = qv_min(query->best_margin, finding->margin.upper);
    if (query && query->overflowed != QV_NO_NODE) {
        const char *name = query->graph->nodes[query->overflowed].name;
        qv_survey_give_up(survey, "overflow occurs in %.100s", name ? name : "an unnamed node");
    }
    qv_query_free(query);
    if (broken) {
        finding->outcome = QV_OUTCOME_FALSIFIED;
        memmove(survey->desk->counterexample, input, survey->plan->units.size * sizeof *input);
    }
    return broken;
}

void qv_survey_settle(struct qv_survey *survey, double lower)
{
    survey->finding.margin.lower = qv_min(lower, survey->finding.margin.lower);
}

static struct qv_query *open_box(struct qv_survey *survey, struct qv_box box)
{
    struct qv_query *query = qv_query_new(survey->graph, box, survey->property);
    if (!query)
        return NULL;
    query->settings = survey->plan->settings;
    query->random.state = qv_random_bits(&survey->random);
    query->live_threads = survey->threads;
    survey->desk->result.counters.nodes++;
    return query;
}

bool qv_survey_bound(struct qv_survey *survey, struct qv_box box, const struct qv_subset *subset,
                     double deadline, double *lower)
{
    struct qv_query *query = open_box(survey, box);
    *lower = -INFINITY;
    if (!query)
        return false;
    query->deadline = qv_min(deadline, survey->deadline);
    query->ranges.subset = subset;
    qv_implied_add(query);
    survey->desk->result.engine = "interval";
    qv_query_close_by_ranges(query);
    if (qv_query_verdict(query) != QV_VERIFIED && qv_survey_allows(survey, "deeppoly")) {
        survey->desk->result.engine = "deeppoly";
        qv_deeppoly_run(query);
    }
    bool proved = qv_query_verdict(query) == QV_VERIFIED;
    *lower = qv_query_margin(query).lower;
    qv_query_free(query);
    return proved;
}

struct qv_finding qv_survey_solve(struct qv_survey *survey, struct qv_box box, double deadline,
                                  double *found)
{
    struct qv_result *result = &survey->desk->result;
    struct qv_finding finding = {QV_OUTCOME_UNKNOWN, QV_EVERYTHING, false, "out of memory"};
    struct qv_query *query = open_box(survey, box);
    if (!query)
        return finding;
    struct qv_turns turns = {.query = query,
                             .deadline = qv_min(deadline, survey->deadline),
                             .trust = survey->plan->trust,
                             .engine = &result->engine,
                             .margin = &finding.margin};
    qv_lineup_run(&survey->plan->lineup, &turns);
    enum qv_verdict verdict = qv_query_verdict(query);
    if (verdict == QV_FALSIFIED) {
        finding.outcome = QV_OUTCOME_FALSIFIED;
        memcpy(found, query->best, survey->plan->units.size * sizeof *found);
    } else if (verdict == QV_VERIFIED && query->trust >= turns.trust) {
        finding.outcome = QV_OUTCOME_VERIFIED;
        result->trust = query->trust < result->trust ? query->trust : result->trust;
    } else {
        qv_finding_explain(&finding, &turns);
    }
    finding.margin = qv_query_margin(query);
    survey->finding.margin.upper = qv_min(finding.margin.upper, survey->finding.margin.upper);
    qv_counters_add(&result->counters, &query->counters);
    qv_query_free(query);
    return finding;
}

/* One evaluation is much cheaper than a replay, and nearly always enough. */
static bool is_misclassified(struct qv_survey *survey)
{
    const struct qv_graph *graph = survey->profile->graph;
    const double *sample = survey->decider->sample.input;
    size_t size = qv_plan_output_size(survey->plan);
    double *scores = QV_NEW(&survey->arena, double, size);
    enum qv_simd simd = (enum qv_simd)survey->plan->settings.vectors;
    struct qv_judgement judgement = {true, INFINITY};
    if (scores && qv_runner_once(graph, simd, survey->property->logits, sample, scores))
        judgement = qv_property_judge(survey->property, sample, scores, size);
    survey->finding.margin.upper = judgement.margin;
    survey->desk->result.engine = "sample";
    return judgement.broken && qv_survey_replay(survey, sample);
}

struct qv_finding qv_survey_run(struct qv_survey *survey, struct qv_box box)
{
    const struct qv_profile *profile = survey->profile;
    struct qv_finding *finding = &survey->finding;
    survey->plan = survey->decider->plan;
    survey->property = &survey->decider->around.property;
    survey->graph = survey->front      ? survey->front->graph
                    : profile->hoisted ? profile->hoisted
                                       : profile->graph;
    survey->exact = survey->graph->integer &&
                    (survey->property->logits || survey->graph->head.softmax != QV_SOFTMAX_FLOAT);
    *finding = (struct qv_finding){.outcome = QV_OUTCOME_VERIFIED, .margin = {INFINITY, INFINITY}};
    if (is_misclassified(survey))
        *finding = (struct qv_finding){.outcome = QV_OUTCOME_MISCLASSIFIED,
                                       .margin = {-INFINITY, finding->margin.upper}};
    else if (survey->plan->pattern->kind == QV_PATTERN_BRIGHTNESS)
        qv_brightness_search(survey);
    else
        qv_union_search(survey, box);
    if (survey->stray)
        finding->outcome = QV_OUTCOME_UNKNOWN;
    if (finding->outcome == QV_OUTCOME_VERIFIED && survey->desk->result.trust > QV_TRUST_SOUND)
        survey->desk->result.trust = QV_TRUST_SOUND;
    finding->margin.lower = qv_min(finding->margin.lower, finding->margin.upper);
    qv_arena_release(&survey->arena);
    return *finding;
}
