/* qverify export. */
#include "mip/export.h"
#include "base/clock.h"
#include "cli/output.h"
#include "cli/print.h"
#include "sat/sat.h"
#include "verify/decide.h"

#include <string.h>

/* A format's file has a solution if the query has a counterexample. */
static const struct format {
    const char *suffix;
    bool (*write)(struct qv_query *query, FILE *stream, struct qv_error *error);
} formats[] = {
    {".mps", qv_mip_write_mps},
    {".lp", qv_mip_write_lp},
    {".cnf", qv_sat_export},
};

static const struct format *choose_format(const char *path, struct qv_error *error)
{
    const char *suffix = path ? strrchr(path, '.') : NULL;
    char known[64] = "";
    for (size_t k = 0; k < QV_COUNT(formats); k++) {
        if (suffix && strcasecmp(suffix, formats[k].suffix) == 0)
            return &formats[k];
        snprintf(known + strlen(known), sizeof known - strlen(known), "%sF%s", k ? " or " : "",
                 formats[k].suffix);
    }
    qv_fail(error, "%s%sexport needs --output %s", path ? path : "", path ? ": " : "", known);
    return NULL;
}

static bool is_one_query(const struct qv_decider *decider, struct qv_error *error)
{
    size_t count = qv_plan_count(decider->plan);
    if (count > 1)
        return qv_fail(error,
                       "export writes one query, and this asks %zu. Choose one sample, as with "
                       "--select 0, and one --eps",
                       count);
    if (decider->plan->subject.count > 1)
        return qv_fail(error, "the runtimes differ on this model, so --runtime must name one");
    if (decider->plan->pattern)
        return qv_fail(error,
                       "the model carries a region that is not one box, so it cannot be exported");
    return qv_decider_part_count(decider) == 1 ||
           qv_fail(error, "export writes one box of inputs, and this property has %zu",
                   qv_decider_part_count(decider));
}

/* The formats describe arithmetic without overflow, so they would prove too much. */
static bool rules_out_overflow(const struct qv_query *query, struct qv_error *error)
{
    qv_id id = qv_query_overflow(query);
    const char *name = id == QV_NO_NODE ? NULL : query->graph->nodes[id].name;
    return id == QV_NO_NODE ||
           qv_fail(error, "%s may overflow in this region, which the file could not express",
                   name ? name : "a sum");
}

static void write_query(const struct qv_invocation *call, struct qv_decider *decider,
                        const struct format *format, struct qv_error *error)
{
    const char *path = call->options->output.text;
    struct qv_result result;
    struct qv_output output = {0};
    qv_decider_load(decider, 0, &result);
    struct qv_query *query = qv_decider_query(decider, 0);
    if (!query) {
        qv_fail_memory(error);
        return;
    }
    query->deadline = qv_now() + decider->plan->options->timeout.seconds;
    qv_interrupts_defer();
    if (qv_output_open(&output, call, path, error) && format->write(query, output.stream, error))
        rules_out_overflow(query, error);
    if (qv_output_close(&output, error)) {
        qv_print_plan(stdout, decider->plan, &(struct qv_accuracy){0});
        qv_print_label(stdout, "wrote");
        qv_print_text(stdout, path);
        puts(query->graph != decider->plan->subject.profiles[0].front.graph
                 ? ""
                 : ", whose inputs are the steps of the model's input quantiser");
    }
    qv_query_free(query);
}

enum qv_exit qv_command_export(const struct qv_invocation *call, struct qv_error *error)
{
    const struct format *format = choose_format(call->options->output.text, error);
    struct qv_plan *plan =
        format ? qv_plan_new(&call->source, call->options, NULL, QV_PURPOSE_VERIFY, error) : NULL;
    struct qv_decider *decider = plan ? qv_decider_new(plan) : NULL;
    if (plan && !decider)
        qv_fail_memory(error);
    if (decider && is_one_query(decider, error))
        write_query(call, decider, format, error);
    qv_decider_free(decider);
    qv_plan_free(plan);
    return QV_EXIT_SUCCESS;
}
