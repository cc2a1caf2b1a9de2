#include "verify/plan.h"

#include "verify/estimate.h"
#include "verify/inquiry/aim.h"
#include "verify/inquiry/rivalry.h"
#include "verify/plan_steps.h"

#include <stdlib.h>

static bool read_search(struct qv_plan *plan, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    if (!qv_lineup_parse(options->engine.text, &plan->lineup, error))
        return false;
    plan->settings = qv_options_settings(options);
    plan->trust = QV_TRUST_SOUND;
    for (size_t k = 0; k < plan->lineup.count; k++)
        if (plan->lineup.engines[k]->trust < plan->trust)
            plan->trust = plan->lineup.engines[k]->trust;
    if (options->trust.given)
        plan->trust = (enum qv_trust)options->trust.whole;
    for (size_t k = 0; plan->trust == QV_TRUST_CHECKED && k < plan->lineup.count; k++)
        if (plan->lineup.engines[k]->trust != QV_TRUST_CHECKED)
            return qv_fail(error,
                           "--trust checked needs certificates, and the engine %s writes none; "
                           "give --engine auto",
                           plan->lineup.engines[k]->name);
    return true;
}

static bool read_shard(struct qv_plan *plan, struct qv_error *error)
{
    const char *text = plan->options->shard.text;
    uint64_t index;
    uint64_t count;
    if (!text || plan->purpose < QV_PURPOSE_VERIFY)
        return true;
    const char *end = qv_whole_scan(text, &index);
    end = end && *end == '/' ? qv_whole_scan(end + 1, &count) : NULL;
    if (!end || *end || index < 1 || index > count)
        return qv_fail(error, "--shard: '%s' is not I/N with I from 1 to N, such as 1/8", text);
    if (count > qv_plan_count(plan))
        return qv_fail(error, "--shard %s: there are only %zu queries, so a shard would be empty",
                       text, qv_plan_count(plan));
    plan->shard = index - 1;
    plan->shard_count = count;
    return true;
}

static bool prepare(struct qv_plan *plan, const struct qv_options *user,
                    const struct qv_held_samples *held, struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    struct qv_sample sample;
    if (!read_search(plan, error) || !qv_plan_open(plan, user, held != NULL, error))
        return false;
    if (!qv_sample_init(&sample, plan->units.size, &plan->arena))
        return qv_fail_memory(error);
    plan->property.logits = options->scores.whole == QV_SCORES_LOGITS;
    plan->property.ties_first = options->ties.whole == QV_TIES_FIRST;
    if (plan->purpose <= QV_PURPOSE_RUN && plan->purpose != QV_PURPOSE_AUDIT &&
        plan->subject.count > 1)
        return qv_fail(error, "the runtimes differ on this model, so --runtime must name one");
    return (plan->purpose == QV_PURPOSE_NETWORK || qv_plan_ask(plan, held, &sample, error)) &&
           read_shard(plan, error) && qv_estimate_read(plan, error) &&
           qv_plan_deploy(plan, &sample, error) &&
           (plan->purpose != QV_PURPOSE_OPTIMIZE || qv_aim_read(plan, error)) &&
           (plan->purpose != QV_PURPOSE_COMPARE || qv_rivalry_read(plan, error));
}

struct qv_plan *qv_plan_new(const struct qv_source *source, const struct qv_options *options,
                            const struct qv_held_samples *held, enum qv_purpose purpose,
                            struct qv_error *error)
{
    struct qv_plan *plan = calloc(1, sizeof *plan);
    if (plan) {
        plan->purpose = purpose;
        plan->source = source;
        plan->shard_count = 1;
        plan->options = qv_options_copy(options);
    }
    if (plan && plan->options ? prepare(plan, options, held, error) : qv_fail_memory(error))
        return plan;
    qv_plan_free(plan);
    return NULL;
}

void qv_plan_free(struct qv_plan *plan)
{
    if (!plan)
        return;
    qv_rivalry_release(plan->rivalry);
    qv_vnnlib_release(&plan->vnnlib);
    qv_labels_release(&plan->own_labels);
    qv_inputs_release(&plan->inputs);
    qv_subject_release(&plan->subject);
    qv_options_free(plan->options);
    qv_arena_release(&plan->arena);
    free(plan);
}
