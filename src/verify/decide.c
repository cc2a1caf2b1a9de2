#include "verify/decide.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "ir/implied.h"
#include "run/runner.h"
#include "sat/sat.h"
#include "verify/pattern/survey.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With several parts, a first short pass finds the one that breaks easily behind a hard one. */
#define FIRST_PASS_FRACTION 0.05

static size_t box_count(const struct qv_plan *plan)
{
    return plan->vnnlib.part_count ? plan->vnnlib.part_count : 1;
}

size_t qv_decider_part_count(const struct qv_decider *decider)
{
    return box_count(decider->plan) * decider->plan->subject.count;
}

static const struct qv_graph *engines_graph(const struct qv_profile *profile, bool behind_front)
{
    if (behind_front && profile->front.graph)
        return profile->front.graph;
    return profile->hoisted ? profile->hoisted : profile->graph;
}

struct qv_decider *qv_decider_new(const struct qv_plan *plan)
{
    struct qv_decider *decider = calloc(1, sizeof *decider);
    if (!decider)
        return NULL;
    struct qv_arena *arena = &decider->arena;
    struct qv_region *region = &decider->region;
    size_t size = plan->units.size;
    decider->plan = plan;
    decider->spare = QV_NEW(arena, double, size);
    decider->lower = QV_NEW(arena, double, size);
    decider->upper = QV_NEW(arena, double, size);
    decider->point = QV_NEW(arena, double, size + qv_plan_output_size(plan));
    decider->evaluated.values = qv_values_new(engines_graph(plan->subject.profiles, true), arena);
    decider->findings = QV_NEW(arena, struct qv_finding, qv_decider_part_count(decider));
    bool certifies = qv_plan_certifies(plan);
    decider->certifier = certifies ? qv_certifier_new(plan, qv_decider_part_count(decider)) : NULL;
    if ((certifies && !decider->certifier) || !qv_sample_init(&decider->sample, size, arena) ||
        !qv_region_init(region, size, arena)) {
        qv_decider_free(decider);
        return NULL;
    }
    decider->around = (struct qv_vnnlib_part){.region = {region->lower, region->upper},
                                              .witness = {region->inner_lower, region->inner_upper},
                                              .property = plan->property};
    return decider;
}

void qv_decider_free(struct qv_decider *decider)
{
    if (!decider)
        return;
    qv_sat_solver_free(decider->kept_solver);
    qv_certifier_free(decider->certifier);
    qv_arena_release(&decider->arena);
    free(decider);
}

static size_t predict(struct qv_decider *decider)
{
    const struct qv_plan *plan = decider->plan;
    const struct qv_profile *profile = &plan->subject.profiles[0];
    const struct qv_graph *graph = engines_graph(profile, true);
    double **values = decider->evaluated.values;
    size_t size = qv_plan_output_size(plan);
    /* A pattern has no use for the values of the other nodes. */
    if (plan->pattern &&
        qv_runner_once(profile->graph, (enum qv_simd)plan->settings.vectors, plan->property.logits,
                       decider->sample.input, decider->point))
        return qv_argmax(decider->point, size);
    if (profile->front.graph)
        qv_front_map(&profile->front, decider->sample.input, values[0]);
    else
        memcpy(values[0], decider->sample.input, plan->units.size * sizeof(double));
    decider->evaluated.graph = graph;
    decider->evaluated.overflow = qv_evaluate(graph, values);
    const double *logits = values[qv_graph_last(graph)];
    if (plan->property.logits)
        return qv_argmax(logits, size);
    qv_head_apply(&graph->head, logits, size, decider->point);
    return qv_argmax(decider->point, size);
}

void qv_decider_resize(struct qv_decider *decider, struct qv_radius radius)
{
    decider->radius = radius;
    qv_region_around(&decider->region, &decider->plan->units, &decider->sample, radius);
    qv_pattern_trim(decider->plan->pattern, &decider->region, decider->sample.input,
                    decider->plan->units.size);
}

void qv_decider_load(struct qv_decider *decider, size_t number, struct qv_result *result)
{
    const struct qv_plan *plan = decider->plan;
    *result = (struct qv_result){.number = number,
                                 .label = QV_NO_LABEL,
                                 .radius.value = NAN,
                                 .outcome = QV_OUTCOME_UNKNOWN,
                                 .runtime = qv_subject_runtime(&plan->subject),
                                 .margin = QV_EVERYTHING,
                                 .proved = NAN,
                                 .broken = NAN};
    decider->hint = NULL;
    if (decider->certifier)
        qv_certifier_clear(decider->certifier);
    decider->evaluated.graph = NULL;
    if (plan->vnnlib.part_count)
        return;
    result->row = decider->row = plan->rows[number / plan->units.radius_count];
    result->radius = plan->units.radii[number % plan->units.radius_count];
    qv_inputs_load(&plan->inputs, decider->row, &decider->sample);
    qv_decider_resize(decider, result->radius);
    if (qv_plan_classifies(plan))
        result->label = decider->around.property.label =
            plan->labels ? plan->labels[decider->row] : predict(decider);
}

struct qv_query_part qv_decider_part(const struct qv_decider *decider, size_t number)
{
    const struct qv_plan *plan = decider->plan;
    bool file = plan->vnnlib.part_count > 0;
    struct qv_query_part part = {.number = number,
                                 .profile = &plan->subject.profiles[number / box_count(plan)],
                                 .question = file ? &plan->vnnlib.parts[number % box_count(plan)]
                                                  : &decider->around,
                                 .sample = file ? NULL : decider->sample.input};
    if (part.profile->front.graph && !qv_property_reads_input(&part.question->property))
        part.front = &part.profile->front;
    return part;
}

/* Depends on what is asked alone, not on the worker or on which other queries there are. */
static struct qv_random random_for(const struct qv_decider *decider)
{
    uint64_t radius;
    memcpy(&radius, &decider->radius.value, sizeof radius);
    struct qv_random random = {decider->plan->options->seed.whole};
    random.state = qv_random_bits(&random) ^ decider->row;
    random.state = qv_random_bits(&random) ^ radius;
    return random;
}

static struct qv_query *open_query(struct qv_decider *decider, const struct qv_query_part *part,
                                   struct qv_box box)
{
    if (part->front) {
        qv_front_map(part->front, box.lower, decider->lower);
        qv_front_map(part->front, box.upper, decider->upper);
        box = (struct qv_box){decider->lower, decider->upper};
    }
    const struct qv_graph *graph = engines_graph(part->profile, part->front != NULL);
    struct qv_query *query = qv_query_new(graph, box, &part->question->property);
    if (query) {
        query->settings = decider->plan->settings;
        query->random = random_for(decider);
    }
    return query;
}

struct qv_query *qv_decider_query(struct qv_decider *decider, size_t number)
{
    struct qv_query_part part = qv_decider_part(decider, number);
    return open_query(decider, &part, part.question->region);
}

static bool offer(struct qv_decider *decider, const struct qv_query_part *part,
                  struct qv_query *query, const double *input)
{
    if (part->front)
        qv_front_map(part->front, input, decider->point);
    return qv_query_offer(query, part->front ? decider->point : input);
}

static bool offer_sample(struct qv_decider *decider, const struct qv_query_part *part,
                         struct qv_query *query)
{
    const struct qv_graph *graph = query->graph;
    if (graph != decider->evaluated.graph)
        return offer(decider, part, query, part->sample);
    for (qv_id id = 0; id < graph->count; id++)
        memcpy(query->values[id], decider->evaluated.values[id],
               graph->nodes[id].size * sizeof(double));
    return qv_query_offer_evaluated(query, decider->evaluated.overflow);
}

/* Brings the engines' counterexample to the model's own input, within the radius. False if it no
 * longer breaks the property there. */
static bool recover(const struct qv_decider *decider, const struct qv_query_part *part,
                    const struct qv_query *query, double *input)
{
    struct qv_box box = part->question->witness;
    size_t size = decider->plan->units.size;
    if (part->front)
        qv_front_lift(part->front, query->best, box, part->sample, input);
    for (size_t i = 0; !part->front && i < size; i++)
        input[i] = qv_clamp(query->best[i], box.lower[i], box.upper[i]);
    if (query->graph == part->profile->graph &&
        memcmp(input, query->best, size * sizeof *input) == 0)
        return true;
    struct qv_query *replay = qv_query_new(part->profile->graph, (struct qv_box){input, input},
                                           &part->question->property);
    bool broken = replay && qv_query_offer(replay, input);
    qv_query_free(replay);
    return broken;
}

static void QV_PRINTF(2) leave_open(struct qv_finding *finding, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->reason, sizeof finding->reason, format, arguments);
    va_end(arguments);
}

void qv_finding_explain(struct qv_finding *finding, const struct qv_turns *turns)
{
    const struct qv_query *query = turns->query;
    qv_id overflow = qv_query_overflow(query);
    bool late = qv_now() >= turns->deadline;
    finding->timed_out = late || turns->cut_short;
    if (overflow != QV_NO_NODE) {
        const char *name = query->graph->nodes[overflow].name;
        leave_open(finding, "overflow %s in %.100s",
                   query->overflowed == overflow ? "occurs" : "is possible",
                   name ? name : "an unnamed node");
    } else if (qv_query_done(query)) {
        leave_open(finding, "the proof has less trust than --trust asks for");
    } else if (late || (turns->cut_short && !query->reason[0])) {
        leave_open(finding, "timeout");
    } else {
        leave_open(finding, "%s",
                   query->reason[0] ? query->reason
                                    : "neither a proof nor a counterexample was found");
    }
}

void qv_counters_add(struct qv_counters *sum, const struct qv_counters *more)
{
#define X(name, help) sum->name += more->name;
    QV_COUNTERS(X)
#undef X
}

/* While a proof is recorded, `auto` turns to engines that record none only once the others have
 * given up. They get little time where the checker's goals are weaker than ours. */
static void run_engines(const struct qv_plan *plan, struct qv_turns *turns)
{
    if (turns->query->proof && !plan->lineup.count && plan->trust != QV_TRUST_CHECKED) {
        double deadline = turns->deadline;
        if (qv_implied_apply(turns->query))
            turns->deadline = qv_turns_fraction(turns, FIRST_PASS_FRACTION);
        turns->trust = QV_TRUST_CHECKED;
        qv_portfolio_run(turns);
        turns->deadline = deadline;
        turns->trust = plan->trust;
        if (qv_query_verdict(turns->query) != QV_UNKNOWN)
            return;
        turns->query->proof = NULL;
    }
    qv_lineup_run(&plan->lineup, turns);
}

static enum qv_outcome judge(struct qv_decider *decider, const struct qv_query_part *part,
                             struct qv_turns *turns, struct qv_result *result)
{
    struct qv_query *query = turns->query;
    result->engine = "sample";
    if (part->sample && offer_sample(decider, part, query))
        return QV_OUTCOME_MISCLASSIFIED;
    if (decider->hint)
        offer(decider, part, query, decider->hint);
    turns->margin->upper = query->best_margin;
    run_engines(decider->plan, turns);
    enum qv_verdict verdict = qv_query_verdict(query);
    if (verdict == QV_FALSIFIED)
        return QV_OUTCOME_FALSIFIED;
    /* The checker has its say once the engines have had theirs. */
    if (verdict == QV_VERIFIED && turns->trust == QV_TRUST_CHECKED)
        return QV_OUTCOME_VERIFIED;
    if (verdict == QV_VERIFIED && query->trust >= turns->trust) {
        result->trust = query->trust < result->trust ? query->trust : result->trust;
        return QV_OUTCOME_VERIFIED;
    }
    return QV_OUTCOME_UNKNOWN;
}

static void certify(struct qv_decider *decider, const struct qv_query_part *part,
                    const struct qv_query *query, struct qv_finding *finding)
{
    struct qv_error error = {0};
    if (qv_certifier_keep_proof(decider->certifier, part, query->proof, &error) ||
        decider->plan->trust != QV_TRUST_CHECKED)
        return;
    finding->outcome = QV_OUTCOME_UNKNOWN;
    leave_open(finding, "%.*s", QV_REASON_BYTES - 1, error.message);
}

/* Searches one box of a part. Sets `stray` for a counterexample that only holds outside the
 * radius, and then gives unknown. */
static struct qv_finding search(struct qv_decider *decider, const struct qv_query_part *part,
                                struct qv_box box, double deadline, struct qv_desk *desk,
                                bool *stray)
{
    struct qv_result *result = &desk->result;
    struct qv_finding finding = {.outcome = QV_OUTCOME_UNKNOWN, .margin = QV_EVERYTHING};
    struct qv_query *query = open_query(decider, part, box);
    *stray = false;
    if (!query) {
        leave_open(&finding, "out of memory");
        return finding;
    }
    query->live_threads = decider->threads ? decider->threads : &desk->threads;
    if (decider->plan->purpose == QV_PURPOSE_RADIUS || decider->plan->units.radius_count > 1)
        query->kept_solver = &decider->kept_solver;
    /* The lower bound of one part among several says nothing of the whole. */
    bool whole = qv_decider_part_count(decider) == 1 && box.lower == part->question->region.lower;
    struct qv_turns turns = {.query = query,
                             .deadline = deadline,
                             .trust = decider->plan->trust,
                             .engine = &result->engine,
                             .margin = whole ? &result->margin : &finding.margin};
    bool recorded = decider->certifier && box.lower == part->question->region.lower;
    struct qv_proof *proof = recorded ? qv_proof_new(query) : NULL;
    finding.outcome = judge(decider, part, &turns, result);
    if (finding.outcome == QV_OUTCOME_UNKNOWN)
        qv_finding_explain(&finding, &turns);
    if (finding.outcome == QV_OUTCOME_VERIFIED && decider->certifier)
        certify(decider, part, query, &finding);
    qv_proof_free(proof);
    query->proof = NULL;
    finding.margin = qv_query_margin(query);
    if (finding.margin.lower == -INFINITY) {
        /* The verdict stands; this only tells how close it is. */
        qv_query_close_by_ranges(query);
        finding.margin = qv_query_margin(query);
    }
    qv_counters_add(&result->counters, &query->counters);
    if (whole)
        result->root = query->root;
    *stray = finding.outcome == QV_OUTCOME_FALSIFIED &&
             !recover(decider, part, query, desk->counterexample);
    if (*stray)
        finding.outcome = QV_OUTCOME_UNKNOWN;
    qv_query_free(query);
    return finding;
}

/* The same for a pattern, of which the box only bounds the inputs that change. */
static struct qv_finding search_region(struct qv_decider *decider, const struct qv_query_part *part,
                                       struct qv_box box, double deadline, struct qv_desk *desk,
                                       bool *stray)
{
    if (!decider->plan->pattern)
        return search(decider, part, box, deadline, desk, stray);
    struct qv_survey survey = {.decider = decider,
                               .profile = part->profile,
                               .front = part->front,
                               .desk = desk,
                               .threads = decider->threads ? decider->threads : &desk->threads,
                               .deadline = deadline,
                               .random = random_for(decider)};
    struct qv_finding finding = qv_survey_run(&survey, box);
    *stray = survey.stray;
    return finding;
}

static struct qv_finding decide_part(struct qv_decider *decider, size_t number, double deadline,
                                     struct qv_desk *desk)
{
    struct qv_query_part part = qv_decider_part(decider, number);
    bool stray;
    struct qv_finding finding =
        search_region(decider, &part, part.question->region, deadline, desk, &stray);
    if (stray) {
        double lower = finding.margin.lower;
        finding = search_region(decider, &part, part.question->witness, deadline, desk, &stray);
        finding.margin.lower = qv_min(lower, finding.margin.lower);
        if (finding.outcome == QV_OUTCOME_VERIFIED || stray) {
            finding.outcome = QV_OUTCOME_UNKNOWN;
            leave_open(&finding, "it breaks only where the edge of the region rounds outward to %s",
                       qv_type_name(decider->plan->units.port.type));
        }
    }
    if (finding.outcome == QV_OUTCOME_FALSIFIED || finding.outcome == QV_OUTCOME_MISCLASSIFIED) {
        desk->result.runtime = qv_runtime_name(part.profile->graph->runtime);
        if (decider->certifier)
            qv_certifier_refute(decider->certifier, &part,
                                finding.outcome == QV_OUTCOME_FALSIFIED ? desk->counterexample
                                                                        : part.sample);
    }
    return finding;
}

/* Gives each part that may gain from it an equal share of the time. Returns the worst outcome. */
static enum qv_outcome take_pass(struct qv_decider *decider, double deadline, struct qv_desk *desk)
{
    size_t count = qv_decider_part_count(decider);
    size_t waiting = 0;
    enum qv_outcome worst = QV_OUTCOME_VERIFIED;
    for (size_t p = 0; p < count; p++)
        waiting += decider->findings[p].timed_out;
    for (size_t p = 0; p < count; p++) {
        struct qv_finding *finding = &decider->findings[p];
        double now = qv_now();
        if (finding->timed_out && (p == 0 || now < deadline)) {
            struct qv_range before = finding->margin;
            *finding = decide_part(decider, p, now + (deadline - now) / (double)waiting--, desk);
            finding->margin = qv_range_meet(finding->margin, before);
        }
        if (finding->outcome == QV_OUTCOME_FALSIFIED ||
            finding->outcome == QV_OUTCOME_MISCLASSIFIED)
            return finding->outcome;
        worst = finding->outcome == QV_OUTCOME_UNKNOWN ? QV_OUTCOME_UNKNOWN : worst;
    }
    return worst;
}

static void conclude(const struct qv_decider *decider, enum qv_outcome outcome,
                     struct qv_result *result)
{
    struct qv_range margin = {INFINITY, INFINITY};
    result->timed_out = false;
    for (size_t p = qv_decider_part_count(decider); p-- > 0;) {
        const struct qv_finding *finding = &decider->findings[p];
        margin.lower = qv_min(margin.lower, finding->margin.lower);
        margin.upper = qv_min(margin.upper, finding->margin.upper);
        if (outcome == QV_OUTCOME_UNKNOWN && finding->outcome == QV_OUTCOME_UNKNOWN) {
            result->timed_out |= finding->timed_out;
            memcpy(result->reason, finding->reason, sizeof result->reason);
        }
    }
    if (outcome != QV_OUTCOME_VERIFIED)
        result->trust = QV_TRUST_CHECKED;
    result->margin = margin;
    result->counterexample = outcome == QV_OUTCOME_FALSIFIED;
    result->outcome = outcome;
}

void qv_decider_run(struct qv_decider *decider, double deadline, struct qv_desk *desk)
{
    struct qv_result *result = &desk->result;
    size_t count = qv_decider_part_count(decider);
    for (size_t p = 0; p < count; p++)
        decider->findings[p] =
            (struct qv_finding){QV_OUTCOME_UNKNOWN, QV_EVERYTHING, true, "timeout"};
    result->trust = QV_TRUST_CHECKED;

    /* A last pass hands on the time that the later parts did not need. */
    double now = qv_now();
    double first = count > 1 ? now + FIRST_PASS_FRACTION * (deadline - now) : deadline;
    enum qv_outcome outcome = take_pass(decider, first, desk);
    for (int pass = 0;
         count > 1 && pass < 2 && outcome == QV_OUTCOME_UNKNOWN && qv_now() < deadline; pass++)
        outcome = take_pass(decider, deadline, desk);

    conclude(decider, outcome, result);
    if (decider->certifier && outcome == QV_OUTCOME_VERIFIED)
        qv_certifier_join(decider->certifier);
}
