/* qverify gate. Each check is an ordinary command that writes its results into the gate's folder,
 * and is judged from that file alone. */
#include "base/clock.h"
#include "cli/output.h"
#include "cli/release/judge.h"
#include "cli/release/junit.h"
#include "cli/release/resume.h"
#include "verify/identity.h"
#include "verify/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct gate {
    const struct qv_invocation *call;
    struct qv_error *error;
    struct qv_spec spec;
    const char *folder, *junit, *json;
    struct qv_verdicts *verdicts; /* per check */
    FILE *people;
};

/* A failure is remembered by the spec's arena. */
static const char *QV_PRINTF(2) spell(struct gate *gate, const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *kept = qv_arena_text(&gate->spec.arena, text, strlen(text));
    return kept ? kept : "";
}

static const char *path_of(struct gate *gate, const struct qv_gate_check *check, const char *ending)
{
    return spell(gate, "%s/checks/%s%s", gate->folder, check->stem, ending);
}

static bool choose_paths(struct gate *gate)
{
    const struct qv_options *options = gate->call->options;
    const char *spec = gate->spec.path;
    const char *extension = strrchr(basename(spec), '.');
    size_t stem =
        extension && extension > basename(spec) ? (size_t)(extension - spec) : strlen(spec);
    gate->folder =
        options->output.text ? options->output.text : spell(gate, "%.*s-results", (int)stem, spec);
    gate->junit =
        options->junit.text ? options->junit.text : spell(gate, "%s/junit.xml", gate->folder);
    gate->json =
        options->json.text ? options->json.text : spell(gate, "%s/results.jsonl", gate->folder);
    gate->people =
        qv_output_is_standard(gate->junit) || qv_output_is_standard(gate->json) ? stderr : stdout;
    gate->verdicts = QV_NEW(&gate->spec.arena, struct qv_verdicts, gate->spec.count);
    if (qv_arena_failed(&gate->spec.arena))
        return qv_fail_memory(gate->error);
    return strcmp(gate->junit, gate->json) != 0 ||
           qv_fail(gate->error, "--junit and --json both name %s", gate->json);
}

/* Checks name their files alike, so each needs folders of its own. */
static bool part_folders(struct gate *gate, const struct qv_gate_check *check)
{
    for (size_t k = 0; k < qv_option_count(); k++) {
        struct qv_option_row row = qv_option_row(k);
        const char *folder = qv_option_of(check->options, &row)->text;
        if (row.group & QV_GROUP_EVIDENCE && row.kind == QV_OPTION_TEXT && folder &&
            !qv_options_set(check->options, row.name, spell(gate, "%s/%s", folder, check->stem),
                            gate->error))
            return false;
    }
    return true;
}

static bool set_options(struct gate *gate, const struct qv_gate_check *check)
{
    const struct qv_options *given = gate->call->options;
    struct qv_options *options = check->options;
    struct qv_error *error = gate->error;
    unsigned groups = check->command->groups;
    return part_folders(gate, check) &&
           qv_options_set(options, "json", path_of(gate, check, ".jsonl"), error) &&
           (!(groups & QV_GROUP_EVIDENCE) || options->counterexamples.given ||
            qv_options_set(options, "counterexamples", path_of(gate, check, ""), error)) &&
           (!given->jobs.given || qv_options_set(options, "jobs", given->jobs.text, error)) &&
           (!given->resume.text || !(groups & QV_GROUP_RESUME) ||
            qv_options_set(options, "resume", "true", error));
}

/* The caller releases its source, even on failure. */
static bool invoke(const struct qv_gate_check *check, struct qv_invocation *call,
                   const char **operands, struct qv_error *error)
{
    operands[0] = check->model;
    operands[1] = NULL;
    *call = (struct qv_invocation){.command = check->command,
                                   .operand_count = 1,
                                   .operands = operands,
                                   .options = check->options};
    return qv_source_read(&call->source, check->model, error);
}

static bool check_apart(const struct gate *gate, const struct qv_invocation *call, const char *read)
{
    const char *outputs[] = {gate->folder, gate->junit, gate->json};
    for (size_t k = 0; k < QV_COUNT(outputs); k++)
        if (!qv_output_check(call, outputs[k], gate->error))
            return false;
    for (size_t k = 0; read && k < QV_COUNT(outputs); k++)
        if (qv_output_within(read, outputs[k]))
            return qv_fail(gate->error, "%s: this run would overwrite it; keep a copy outside %s",
                           read, outputs[k]);
    return true;
}

static bool read_baseline(const struct qv_gate_check *check, struct qv_archive *baseline,
                          struct qv_error *error)
{
    if (check->baseline && !qv_archive_read(baseline, check->baseline, error))
        return false;
    for (size_t k = 0; k < baseline->count; k++)
        if (baseline->runs[k].count && !qv_run_check_finished(&baseline->runs[k], error))
            return false;
    return true;
}

static json_t *run_record(const struct qv_gate_check *check, const struct qv_plan *plan)
{
    return qv_record_with(qv_record_run(plan, check->command->name, &(struct qv_accuracy){0}),
                          "digests", qv_identity_digests(plan));
}

/* Results made elsewhere count only if they are those of this very check. */
static bool take_results(const struct qv_gate_check *check, const struct qv_plan *plan,
                         struct qv_archive *results, struct qv_error *error)
{
    if (!qv_archive_read(results, check->results, error))
        return false;
    const json_t *header = results->runs->header;
    if (results->count > 1 || !json_object_get(header, "digests"))
        return qv_fail(error, "%s: %s, so it can only be a baseline", check->results,
                       results->count > 1 ? "it holds several runs"
                                          : "it does not record which samples it is about");
    struct qv_error difference = {0};
    json_t *wanted = run_record(check, plan);
    bool alike =
        wanted ? qv_identity_check(header, wanted, QV_LEEWAY_EVIDENCE, &difference) ||
                     qv_fail(error, "%s: it was made with %s", check->results, difference.message)
               : qv_fail_memory(error);
    json_decref(wanted);
    return alike && qv_run_check_finished(results->runs, error);
}

/* A slip in the last check should not wait for the others to run, nor cost the last results. */
static bool rehearse(struct gate *gate, size_t position)
{
    const struct qv_gate_check *check = &gate->spec.checks[position];
    struct qv_error *error = gate->error;
    struct qv_invocation call = {0};
    struct qv_archive baseline = {0};
    struct qv_plan *plan = NULL;
    const char *operands[2];
    bool ready = set_options(gate, check) && invoke(check, &call, operands, error) &&
                 check_apart(gate, &call, check->baseline) &&
                 check_apart(gate, &call, check->results) && read_baseline(check, &baseline, error);
    enum qv_purpose purpose;
    if (!qv_command_purpose(check->command, &purpose))
        purpose = QV_PURPOSE_AUDIT;
    plan = ready ? qv_plan_new(&call.source, check->options, NULL, purpose, error) : NULL;
    ready = plan != NULL;
    ready = ready && (!check->results ||
                      take_results(check, plan, &gate->verdicts[position].results, error));
    if (ready && !check->results && check->options->resume.text)
        ready = qv_resume_check(check->options->json.text, run_record(check, plan), error);
    qv_plan_free(plan);
    qv_archive_release(&baseline);
    qv_file_release(&call.source.bytes);
    return ready || qv_spec_blame(&gate->spec, check, error);
}

/* The command's table goes to a log beside its results. */
static enum qv_exit run_logged(const struct qv_invocation *call, const char *log,
                               struct qv_error *error)
{
    enum qv_exit status = QV_EXIT_INPUT;
    if (!qv_print_flush(stdout, "standard output", error) || !qv_output_check(call, log, error))
        return status;
    int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    int file = open(log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (saved < 0 || file < 0 || dup2(file, STDOUT_FILENO) < 0) {
        qv_error_set(error, QV_FAULT_INPUT, "%s: %s", log, strerror(errno));
    } else {
        status = call->command->run(call, error);
        if (!qv_print_flush(stdout, "standard output", error))
            qv_error_locate(error, "%s", log);
        clearerr(stdout);
        dup2(saved, STDOUT_FILENO);
    }
    if (saved >= 0)
        close(saved);
    if (file >= 0)
        close(file);
    return status;
}

static bool run_check(struct gate *gate, size_t position)
{
    const struct qv_gate_check *check = &gate->spec.checks[position];
    struct qv_verdicts *verdicts = &gate->verdicts[position];
    struct qv_error *error = gate->error;
    struct qv_invocation call = {0};
    struct qv_archive baseline = {0};
    const char *operands[2];
    enum qv_exit status = QV_EXIT_SUCCESS;
    double started = qv_now();
    if (!check->results && invoke(check, &call, operands, error))
        status = run_logged(&call, path_of(gate, check, ".log"), error);
    qv_file_release(&call.source.bytes);
    verdicts->seconds = qv_now() - started;
    if (qv_interrupted())
        return qv_fail(error, "interrupted");
    if (error->fault == QV_FAULT_NONE &&
        (check->results || qv_archive_read(&verdicts->results, check->options->json.text, error)) &&
        read_baseline(check, &baseline, error))
        verdicts->requirements =
            qv_judge_check(check, verdicts->results.runs, status, &baseline, error);
    qv_archive_release(&baseline);
    return verdicts->requirements || qv_spec_blame(&gate->spec, check, error);
}

static void print_check(FILE *stream, const char *name, const struct qv_verdicts *verdicts)
{
    enum { SHOWN_EXAMPLES = 5, NAME_WIDTH = 30 };
    const json_t *header = verdicts->results.runs->header;
    char line[PATH_MAX];
    snprintf(line, sizeof line, "[%s]  %s on %s (sha256 %.12s), %s, %.1f s", name,
             qv_field_text(header, "command"), basename(qv_field_text(header, "model")),
             qv_field_text(header, "model_sha256"), qv_field_text(header, "runtime"),
             verdicts->seconds);
    qv_print_text(stream, line);
    for (size_t k = 0; k < json_array_size(verdicts->requirements); k++) {
        const json_t *requirement = json_array_get(verdicts->requirements, k);
        const json_t *examples = json_object_get(requirement, "examples");
        snprintf(line, sizeof line, "  %s  %-*s %s",
                 json_is_true(json_object_get(requirement, "passed")) ? "pass" : "FAIL", NAME_WIDTH,
                 qv_field_text(requirement, "name"), qv_field_text(requirement, "message"));
        fputc('\n', stream);
        qv_print_text(stream, line);
        for (size_t j = 0; j < json_array_size(examples) && j < SHOWN_EXAMPLES; j++) {
            fputs("\n          ", stream);
            qv_print_text(stream, json_string_value(json_array_get(examples, j)));
        }
    }
    fputs("\n\n", stream);
    fflush(stream);
}

static bool write_junit(const struct gate *gate, const char *cause, struct qv_error *error)
{
    struct qv_output output;
    if (!qv_output_open(&output, gate->call, gate->junit, error))
        return false;
    qv_junit_write(output.stream, &gate->spec, gate->verdicts, cause);
    return qv_output_close(&output, error);
}

static bool copy_check(struct qv_output *output, const char *name,
                       const struct qv_verdicts *verdicts, struct qv_error *error)
{
    struct qv_journal journal;
    bool copied = qv_journal_open(&journal, verdicts->results.runs->path, error);
    while (copied && qv_journal_next(&journal, error)) {
        json_t *record = json_incref(journal.record);
        if (record == journal.run)
            record = qv_record_with(record, "check", qv_record_text(name));
        copied = qv_output_record(output, record, error);
    }
    qv_journal_close(&journal);
    for (size_t k = 0; copied && k < json_array_size(verdicts->requirements); k++)
        copied =
            qv_output_record(output, json_incref(json_array_get(verdicts->requirements, k)), error);
    return error->fault == QV_FAULT_NONE;
}

static bool write_results(const struct gate *gate, size_t count, size_t failures)
{
    struct qv_output output;
    bool written = qv_output_open(&output, gate->call, gate->json, gate->error);
    for (size_t k = 0; written && k < gate->spec.count; k++)
        written = copy_check(&output, gate->spec.checks[k].name, &gate->verdicts[k], gate->error);
    if (written)
        qv_output_record(&output,
                         json_pack("{sssosbsIsI}", "type", "gate", "spec",
                                   qv_record_text(gate->spec.path), "passed", failures == 0,
                                   "requirements", (json_int_t)count, "failures",
                                   (json_int_t)failures),
                         gate->error);
    return qv_output_close(&output, gate->error);
}

static bool run_checks(struct gate *gate)
{
    struct qv_error *error = gate->error;
    size_t count = 0;
    size_t failures = 0;
    for (size_t k = 0; k < gate->spec.count && run_check(gate, k); k++) {
        print_check(gate->people, gate->spec.checks[k].name, &gate->verdicts[k]);
        count += json_array_size(gate->verdicts[k].requirements);
        failures += qv_judge_failures(gate->verdicts[k].requirements);
    }
    if (error->fault != QV_FAULT_NONE) {
        write_junit(gate, error->message, &(struct qv_error){0});
        return false;
    }
    if (!write_results(gate, count, failures) || !write_junit(gate, "", error))
        return false;
    if (failures)
        fprintf(gate->people, "FAILED: %zu of %zu requirements do not hold.", failures, count);
    else
        fprintf(gate->people, "PASSED: %zu of %zu requirements hold.", count, count);
    fputs(" The results are in ", gate->people);
    qv_print_text(gate->people, gate->folder);
    fputc('\n', gate->people);
    return failures == 0;
}

static bool is_file(const char *name)
{
    struct stat status;
    return !qv_output_is_standard(name) && (stat(name, &status) != 0 || S_ISREG(status.st_mode));
}

/* No earlier pass may outlive a run that is killed. */
static bool revoke_last_outcome(const struct gate *gate)
{
    struct qv_output results = {0};
    if ((!is_file(gate->json) || qv_output_open(&results, gate->call, gate->json, gate->error)) &&
        is_file(gate->junit))
        write_junit(gate, "the gate did not finish", gate->error);
    return qv_output_close(&results, gate->error);
}

static bool begin(struct gate *gate)
{
    const struct qv_invocation *call = gate->call;
    if (!qv_spec_read(&gate->spec, call->operands[0], call->options->baseline.text, gate->error) ||
        !choose_paths(gate))
        return false;
    for (size_t k = 0; k < gate->spec.count; k++)
        if (!rehearse(gate, k))
            return false;
    qv_interrupts_defer();
    return qv_output_check(call, gate->json, gate->error) &&
           qv_output_make_folder(call, "output", spell(gate, "%s/checks", gate->folder),
                                 gate->error) &&
           revoke_last_outcome(gate);
}

enum qv_exit qv_command_gate(const struct qv_invocation *call, struct qv_error *error)
{
    struct gate gate = {.call = call, .error = error};
    bool passed = begin(&gate) && run_checks(&gate);
    for (size_t k = 0; gate.verdicts && k < gate.spec.count; k++) {
        qv_archive_release(&gate.verdicts[k].results);
        json_decref(gate.verdicts[k].requirements);
    }
    qv_spec_release(&gate.spec);
    return passed ? QV_EXIT_SUCCESS : QV_EXIT_FALSIFIED;
}
