/* qverify run. */
#include "cli/output.h"
#include "cli/print.h"
#include "cli/release/layers.h"
#include "read/npy.h"
#include "verify/record.h"

#include <string.h>

static void print_rows(const struct qv_plan *plan, const struct qv_outputs *outputs)
{
    size_t size = qv_plan_output_size(plan);
    int digits = outputs->values.type == QV_FLOAT64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
    printf("\n%6s %5s  outputs\n", "row", "class");
    for (size_t r = 0; r < plan->row_count && !ferror(stdout); r++) {
        printf("%6zu %5s ", plan->rows[r],
               qv_numeral(size > 1 ? (double)qv_outputs_class(outputs, r) : NAN, 0).text);
        for (size_t j = 0; j < size; j++)
            printf(" %s", qv_numeral(qv_array_at(&outputs->values, r * size + j), digits).text);
        putchar('\n');
    }
}

static bool record_rows(struct qv_output *json, const struct qv_plan *plan,
                        const struct qv_outputs *outputs, struct qv_error *error)
{
    size_t size = qv_plan_output_size(plan);
    for (size_t r = 0; json->stream && r < plan->row_count; r++) {
        json_t *values = json_array();
        for (size_t j = 0; j < size; j++)
            json_array_append_new(values,
                                  qv_record_number(qv_array_at(&outputs->values, r * size + j)));
        bool whole = json_array_size(values) == size;
        json_t *record =
            json_pack("{sssIsosb}", "type", "output", "index", (json_int_t)plan->rows[r], "values",
                      values, "overflow", outputs->overflow[r] != QV_NO_NODE);
        if (!qv_output_record(json, record, error) || !(whole || qv_fail_memory(error)))
            return false;
    }
    return true;
}

static void print_accuracy(FILE *stream, const struct qv_plan *plan,
                           const struct qv_outputs *outputs)
{
    size_t correct = 0;
    for (size_t r = 0; r < plan->row_count; r++)
        correct += qv_outputs_class(outputs, r) == plan->labels[plan->rows[r]];
    fprintf(stream, "\n%zu of %zu correct (%.1f%%)\n", correct, plan->row_count,
            100.0 * (double)correct / (double)plan->row_count);
}

static void print_overflow(const struct qv_plan *plan, const struct qv_outputs *outputs)
{
    size_t r = 0;
    while (outputs->overflow[r] == QV_NO_NODE)
        r++;
    const char *name = qv_plan_graph(plan)->nodes[outputs->overflow[r]].name;
    fprintf(
        stderr,
        "qverify: %zu of the rows overflow, so a device may give other outputs; first row %zu in ",
        outputs->overflow_count, plan->rows[r]);
    qv_print_text(stderr, name ? name : "an unnamed node");
    fputc('\n', stderr);
}

static bool wants_layers(const struct qv_invocation *call)
{
    return call->options->dump.text || call->options->against.text;
}

static bool report(const struct qv_invocation *call, const struct qv_plan *plan,
                   const struct qv_outputs *outputs, struct qv_output *json, bool *diverges,
                   struct qv_error *error)
{
    const char *path = call->options->output.text;
    const char *records = call->options->json.text;
    struct qv_accuracy accuracy;
    if (path && records && strcmp(path, records) == 0)
        return qv_fail(error, "--output and --json both name %s", path);
    if (path)
        qv_interrupts_defer();
    if (!qv_accuracy_of_outputs(plan, outputs, &accuracy, error) ||
        (path && !qv_output_array(call, path, qv_npy_write, &outputs->values, error)) ||
        !qv_output_open_json(json, call, qv_record_run(plan, call->command->name, &accuracy),
                             error))
        return false;
    FILE *people = path && qv_output_is_standard(path) ? stderr : qv_output_people(json);
    qv_print_plan(people, plan, &accuracy);
    if (!path && !json->stream && !wants_layers(call))
        print_rows(plan, outputs);
    if (plan->labels && qv_plan_output_size(plan) > 1)
        print_accuracy(people, plan, outputs);
    if (outputs->overflow_count)
        print_overflow(plan, outputs);
    return record_rows(json, plan, outputs, error) &&
           (!wants_layers(call) || qv_layers_run(call, plan, json, people, diverges, error));
}

enum qv_exit qv_command_run(const struct qv_invocation *call, struct qv_error *error)
{
    struct qv_plan *plan = qv_plan_new(&call->source, call->options, NULL, QV_PURPOSE_RUN, error);
    struct qv_outputs outputs = {0};
    struct qv_output json = {0};
    bool diverges = false;
    if (plan && qv_outputs_compute(plan, qv_plan_graph(plan), &outputs, error))
        report(call, plan, &outputs, &json, &diverges, error);
    enum qv_exit status = diverges                 ? QV_EXIT_FALSIFIED
                          : outputs.overflow_count ? QV_EXIT_UNKNOWN
                                                   : QV_EXIT_SUCCESS;
    qv_output_close(&json, error);
    qv_outputs_release(&outputs);
    qv_plan_free(plan);
    return status;
}
