#include "verify/inquiry/rivalry.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "ir/same.h"

#include <string.h>

/* With several matches, a first short pass finds the one that differs easily behind a hard one. */
#define FIRST_PASS_FRACTION 0.1

/* The second model is read under its own --runtime and --bits, and shares what describes inputs. */
static bool add_other(struct qv_plan *plan, const char *runtime, struct qv_error *error)
{
    const struct qv_options *own = plan->options;
    struct qv_rivalry *rivalry = plan->rivalry;
    bool calibrates = own->other_bits.text && own->calibrate.text;
    bool whole = own->integer_inputs.text && !plan->units.quantised;
    const char *const settings[][2] = {{"runtime", runtime},
                                       {"bits", own->other_bits.text},
                                       {"calibrate", calibrates ? own->calibrate.text : NULL},
                                       {"scale", calibrates ? own->scale.text : NULL},
                                       {"mean", calibrates ? own->mean.text : NULL},
                                       {"std", calibrates ? own->std.text : NULL},
                                       {"layout", calibrates ? own->layout.text : NULL},
                                       {"integer-inputs", whole ? "true" : NULL},
                                       {"range", whole ? own->range.text : NULL}};
    struct qv_options *options = qv_options_new();
    bool set = options || qv_fail_memory(error);
    for (size_t k = 0; set && k < QV_COUNT(settings); k++)
        set = qv_options_set(options, settings[k][0], settings[k][1], error);
    struct qv_plan *other =
        set ? qv_plan_new(&rivalry->source, options, NULL, QV_PURPOSE_NETWORK, error) : NULL;
    qv_options_free(options);
    if (other)
        rivalry->others[rivalry->other_count++] = other;
    return other || qv_fail_in(error, "the second model");
}

static bool read_others(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    struct qv_rivalry *rivalry = plan->rivalry;
    const char *runtime =
        options->other_runtime.text ? options->other_runtime.text : options->runtime.text;
    bool any = runtime && strcmp(runtime, "any") == 0;
    rivalry->source = *plan->source;
    if (options->other.text) {
        rivalry->source = (struct qv_source){0};
        rivalry->own_bytes = true;
        if (!qv_source_read(&rivalry->source, options->other.text, error))
            return false;
    } else if (!options->other_runtime.text && !options->other_bits.text && !options->bits.text &&
               !options->iterations.text) {
        return qv_fail(error,
                       "there is nothing to compare with. Name a second model, or give "
                       "--other-runtime%s",
                       plan->subject.any
                           ? ", such as tflite-micro, to meet each runtime of the first"
                           : " or --other-bits");
    }
    if (!add_other(plan, any ? NULL : runtime, error))
        return false;
    any &= strcmp(qv_plan_model(rivalry->others[0])->format, "tflite") == 0;
    for (enum qv_runtime next = QV_TFLITE_REFERENCE; any && next <= QV_CMSIS_NN_SINGLE; next++)
        if (!add_other(plan, qv_runtime_name(next), error))
            return false;
    return true;
}

static bool add_match(struct qv_plan *plan, const struct qv_graph *first, const char *runtime,
                      const struct qv_plan *other, struct qv_error *error)
{
    struct qv_rivalry *rivalry = plan->rivalry;
    const struct qv_graph *second = qv_plan_graph(other);
    bool one_runtime = strcmp(runtime, qv_runtime_name(second->runtime)) == 0;
    bool exact = second->integer && second->head.softmax != QV_SOFTMAX_FLOAT;
    for (const struct qv_match *match = rivalry->matches;
         match < rivalry->matches + rivalry->match_count; match++)
        if (match->product.sides[0] == first && qv_same_graph(match->product.sides[1], second) &&
            (one_runtime || !match->product.one_runtime || exact))
            return true;
    const char *text = plan->options->tolerance.text;
    double tolerance = NAN;
    const char *unit = text ? qv_number_scan(text, &tolerance) : "";
    if (!unit || tolerance < 0 || (*unit && strcmp(unit, "lsb") != 0 && strcmp(unit, "real") != 0))
        return qv_fail(error, "--tolerance: '%s' is not an amount such as 0.01, 0.01real or 2lsb",
                       text);
    struct qv_match *match = &rivalry->matches[rivalry->match_count++];
    match->runtimes[0] = runtime;
    match->runtimes[1] = qv_runtime_name(second->runtime);
    match->adapter = qv_adapter_new(first, plan->units.range, second, &other->units.rule, error);
    if (!match->adapter ||
        !qv_product_make(&match->product, first, match->adapter, second, one_runtime, error) ||
        !qv_agreement_init(&match->agreement, &match->product, plan->property.logits, tolerance,
                           *unit == 'l', error))
        return false;
    for (size_t side = 0; plan->pattern && side < 2; side++) {
        match->alone[side].graph = match->product.alone[side];
        if (!qv_front_init(&match->alone[side].front, match->alone[side].graph, error))
            return false;
    }
    return !text || *unit || tolerance < 1 || match->agreement.scale[0] == 1 ||
           qv_fail(error,
                   "--tolerance: %s is ambiguous on quantised outputs. Add the suffix: %slsb for "
                   "steps of %g, or %sreal for real units",
                   text, text, match->agreement.scale[0], text);
}

/* Under --runtime any alone, the two models meet under each runtime in turn. An --other-runtime
 * meets every runtime of the first. */
static bool add_matches(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_subject *subject = &plan->subject;
    const struct qv_rivalry *rivalry = plan->rivalry;
    bool in_step = subject->any && rivalry->other_count > 1 && !plan->options->other_runtime.text;
    for (enum qv_runtime runtime = 0; runtime <= (subject->any ? QV_CMSIS_NN_SINGLE : 0);
         runtime++) {
        const struct qv_graph *first =
            subject->profiles[subject->any ? subject->profile_of[runtime] : 0].graph;
        const char *name = qv_runtime_name(subject->any ? runtime : first->runtime);
        for (size_t k = 0; k < rivalry->other_count; k++)
            if ((!in_step || qv_plan_graph(rivalry->others[k])->runtime == runtime) &&
                !add_match(plan, first, name, rivalry->others[k], error))
                return false;
    }
    return true;
}

bool qv_rivalry_read(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_option *ties = &plan->options->ties;
    if (!qv_inquiry_check_options(plan, "compare", error))
        return false;
    if (ties->given && !ties->carried && ties->whole != QV_TIES_FIRST)
        return qv_fail(error,
                       "compare takes the first of the highest scores, as --ties first does");
    if (plan->row_count && !plan->units.radius_count)
        return qv_fail(error, "there is no radius to compare in around the samples. Add one with "
                              "--eps, or --eps 0 for the samples alone");
    if (!plan->row_count && qv_range_magnitude(plan->units.range) > FLT_MAX / 2)
        return qv_fail(error, "there is no region. Give --inputs and --eps, or --range LO:HI");
    plan->rivalry = QV_NEW(&plan->arena, struct qv_rivalry, 1);
    return plan->rivalry ? read_others(plan, error) && add_matches(plan, error)
                         : qv_fail_memory(error);
}

void qv_rivalry_release(struct qv_rivalry *rivalry)
{
    if (!rivalry)
        return;
    for (size_t k = 0; k < rivalry->match_count; k++) {
        qv_front_release(&rivalry->matches[k].alone[0].front);
        qv_front_release(&rivalry->matches[k].alone[1].front);
        qv_product_release(&rivalry->matches[k].product);
        qv_graph_free(rivalry->matches[k].adapter);
    }
    for (size_t k = 0; k < rivalry->other_count; k++)
        qv_plan_free(rivalry->others[k]);
    if (rivalry->own_bytes)
        qv_file_release(&rivalry->source.bytes);
}

const double *qv_rivalry_input(const struct qv_rivalry *rivalry, const double *input,
                               struct qv_arena *arena)
{
    const struct qv_graph *adapter = rivalry->matches[0].adapter;
    double **values = qv_values_new(adapter, arena);
    if (!values)
        return NULL;
    memcpy(values[0], input, adapter->nodes[0].size * sizeof *input);
    qv_evaluate(adapter, values);
    return values[qv_graph_last(adapter)];
}

void qv_match_compare(struct qv_inquiry *inquiry, const struct qv_match *match,
                      const struct qv_region *region, double deadline,
                      struct qv_comparison_result *found)
{
    struct qv_result *result = &inquiry->desk->result;
    struct qv_comparer comparer = {.product = &match->product,
                                   .agreement = &match->agreement,
                                   .region = {region->lower, region->upper},
                                   .witness = {region->inner_lower, region->inner_upper},
                                   .sample = inquiry->sample,
                                   .settings = inquiry->plan->settings,
                                   .random = {qv_random_bits(&inquiry->random)},
                                   .deadline = deadline,
                                   .may_guess = qv_inquiry_may_use(inquiry, "attack"),
                                   .may_enumerate = qv_inquiry_may_use(inquiry, "enumerate"),
                                   .decide = qv_inquiry_decide,
                                   .context = inquiry};
    found->input = inquiry->desk->counterexample;
    qv_compare(&comparer, found);
#define X(name, help) result->counters.name += found->counters.name;
    QV_COUNTERS(X)
#undef X
}

static void decide_match(struct qv_inquiry *inquiry, const struct qv_match *match, double deadline,
                         struct qv_comparison_result *found)
{
    struct qv_result *result = &inquiry->desk->result;
    if (inquiry->plan->pattern)
        qv_match_survey(inquiry, match, deadline, found);
    else
        qv_match_compare(inquiry, match, &inquiry->region, deadline, found);
    result->engine = found->method ? found->method : result->engine;
    result->label = match->agreement.classes ? found->classes[0] : QV_NO_LABEL;
    if (found->verdict != QV_FALSIFIED)
        return;
    result->rival = match->agreement.classes ? found->classes[1] : QV_NO_LABEL;
    result->runtime = match->runtimes[0];
    result->other_runtime = match->runtimes[1];
    result->trust = QV_TRUST_CHECKED;
    result->counterexample = true;
}

static void decide_matches(struct qv_inquiry *inquiry, struct qv_comparison_result *found,
                           double deadline)
{
    const struct qv_rivalry *rivalry = inquiry->plan->rivalry;
    struct qv_result *result = &inquiry->desk->result;
    size_t open = rivalry->match_count;
    for (size_t k = 0; k < open; k++)
        found[k].difference = QV_EVERYTHING;
    for (int pass = open > 1 ? 0 : 1; pass < 2; pass++) {
        double end = pass ? deadline : qv_now() + FIRST_PASS_FRACTION * (deadline - qv_now());
        for (size_t k = 0, waiting = open; k < rivalry->match_count && !result->counterexample;
             k++) {
            if (found[k].verdict != QV_UNKNOWN)
                continue;
            double now = qv_now();
            decide_match(inquiry, &rivalry->matches[k], now + (end - now) / (double)waiting--,
                         &found[k]);
            open -= found[k].verdict != QV_UNKNOWN;
        }
    }
    result->difference = (struct qv_range){-INFINITY, -INFINITY};
    result->outcome = result->counterexample ? QV_OUTCOME_FALSIFIED : QV_OUTCOME_VERIFIED;
    for (size_t k = 0; k < rivalry->match_count; k++) {
        result->difference.lower = qv_max(result->difference.lower, found[k].difference.lower);
        result->difference.upper = qv_max(result->difference.upper, found[k].difference.upper);
        if (found[k].verdict == QV_UNKNOWN && !result->counterexample)
            qv_inquiry_leave_open(inquiry, found[k].reason);
    }
}

void qv_rivalry_decide(const struct qv_plan *plan, size_t number, double deadline,
                       struct qv_desk *desk)
{
    struct qv_inquiry inquiry;
    bool loaded = qv_inquiry_load(&inquiry, plan, number, desk);
    struct qv_comparison_result *found =
        QV_NEW(&inquiry.arena, struct qv_comparison_result, plan->rivalry->match_count);
    desk->result.other_runtime = qv_rivalry_runtime(plan->rivalry);
    if (loaded && found)
        decide_matches(&inquiry, found, deadline);
    qv_arena_release(&inquiry.arena);
}
