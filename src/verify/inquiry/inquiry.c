#include "verify/inquiry/inquiry.h"

#include <stdio.h>
#include <string.h>

bool qv_inquiry_load(struct qv_inquiry *inquiry, const struct qv_plan *plan, size_t number,
                     struct qv_desk *desk)
{
    const struct qv_units *units = &plan->units;
    size_t radii = units->radius_count ? units->radius_count : 1;
    struct qv_result *result = &desk->result;
    *inquiry =
        (struct qv_inquiry){.plan = plan, .desk = desk, .random = {plan->options->seed.whole}};
    *result = (struct qv_result){.number = number,
                                 .row = plan->row_count ? plan->rows[number / radii] : 0,
                                 .label = QV_NO_LABEL,
                                 .rival = QV_NO_LABEL,
                                 .radius.value = NAN,
                                 .outcome = QV_OUTCOME_UNKNOWN,
                                 .trust = QV_TRUST_SOUND,
                                 .reason = "out of memory",
                                 .runtime = qv_subject_runtime(&plan->subject),
                                 .margin = QV_EVERYTHING,
                                 .difference = QV_EVERYTHING,
                                 .value = NAN,
                                 .bound = NAN};
    inquiry->random.state = qv_random_bits(&inquiry->random) ^ result->row;
    struct qv_sample sample;
    struct qv_region *region = &inquiry->region;
    if (!qv_sample_init(&sample, units->size, &inquiry->arena) ||
        !qv_region_init(region, units->size, &inquiry->arena))
        return false;
    if (plan->row_count) {
        qv_inputs_load(&plan->inputs, result->row, &sample);
        inquiry->sample = sample.input;
    }
    if (units->radius_count) {
        result->radius = units->radii[number % radii];
        qv_region_around(region, units, &sample, result->radius);
        return true;
    }
    /* The plan has refused a region beyond this, unless constraints keep it within. */
    struct qv_range defined = qv_plan_graph(plan)->nodes[0].range;
    for (size_t i = 0; i < units->size; i++) {
        region->lower[i] = region->inner_lower[i] = qv_max(units->lower[i], defined.lower);
        region->upper[i] = region->inner_upper[i] = qv_min(units->upper[i], defined.upper);
    }
    return true;
}

void qv_inquiry_decide(void *context, struct qv_query *query, double deadline)
{
    struct qv_inquiry *inquiry = context;
    struct qv_result *result = &inquiry->desk->result;
    struct qv_range margin;
    struct qv_turns turns = {.query = query,
                             .deadline = deadline,
                             .trust = inquiry->plan->trust,
                             .engine = &result->engine,
                             .margin = &margin};
    query->settings = inquiry->plan->settings;
    if (query->one_hot_count && query->settings.cuts == QV_CUTS_AUTO) {
        query->settings.cuts = QV_CUTS_ROOT;
        query->settings.root_bound = QV_SWITCH_OFF;
    }
    query->live_threads = &inquiry->desk->threads;
    qv_lineup_run(&inquiry->plan->lineup, &turns);
    for (size_t g = 0; query->trust < turns.trust && g < query->goal_count; g++)
        query->goals[g].closed = false;
    if (query->trust >= turns.trust && query->trust < result->trust)
        result->trust = query->trust;
}

bool qv_inquiry_may_use(const struct qv_inquiry *inquiry, const char *engine)
{
    return qv_lineup_allows(&inquiry->plan->lineup, engine);
}

void qv_inquiry_leave_open(struct qv_inquiry *inquiry, const char *reason)
{
    struct qv_result *result = &inquiry->desk->result;
    result->outcome = QV_OUTCOME_UNKNOWN;
    result->timed_out = !reason[0];
    snprintf(result->reason, sizeof result->reason, "%s", reason[0] ? reason : "timeout");
}

bool qv_inquiry_check_options(const struct qv_plan *plan, const char *command,
                              struct qv_error *error)
{
    const struct qv_options *options = plan->options;
    if (plan->trust == QV_TRUST_CHECKED)
        return qv_fail(error,
                       "%s writes no certificates, so the most that it offers is --trust sound",
                       command);
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(options, &row);
        bool foreign = row.group & (QV_GROUP_ESTIMATE | QV_GROUP_VNNLIB) ||
                       strcmp(row.name, "certificates") == 0 || option == &options->assert;
        if (foreign && option->given && (!option->carried || option != &options->assert))
            return qv_fail(error, "%s does not take --%s%s", command, row.name,
                           option == &options->assert && plan->purpose == QV_PURPOSE_OPTIMIZE
                               ? "; side constraints go in --subject-to"
                               : "");
    }
    if (plan->units.radius_count && !plan->row_count)
        return qv_fail(error, "--eps is a radius around samples, and there are none. Add --inputs, "
                              "or leave it out for the whole of --range");
    return true;
}
