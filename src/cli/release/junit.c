#include "cli/release/junit.h"

#include "cli/markup.h"
#include "cli/release/judge.h"

struct totals {
    size_t tests, failures, errors;
    double seconds;
};

static void add(struct totals *totals, const struct qv_verdicts *verdicts)
{
    totals->tests += verdicts->requirements ? json_array_size(verdicts->requirements) : 1;
    totals->failures += qv_judge_failures(verdicts->requirements);
    totals->errors += !verdicts->requirements;
    totals->seconds += verdicts->seconds;
}

static void write_totals(FILE *stream, struct totals totals)
{
    fprintf(stream, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" time=\"%.3f\">\n", totals.tests,
            totals.failures, totals.errors, totals.seconds);
}

static void write_properties(FILE *stream, const json_t *header)
{
    static const char *const keys[] = {"model", "model_sha256", "runtime", "network", "version"};
    fputs("    <properties>\n", stream);
    for (size_t k = 0; k < QV_COUNT(keys); k++)
        qv_markup(stream, "      <property name=\"%s\" value=\"%s\"/>\n", keys[k],
                  qv_field_text(header, keys[k]));
    fputs("    </properties>\n", stream);
}

static void write_case(FILE *stream, const char *check, const json_t *requirement)
{
    const json_t *examples = json_object_get(requirement, "examples");
    const char *message = qv_field_text(requirement, "message");
    bool passed = json_is_true(json_object_get(requirement, "passed"));
    qv_markup(stream, "    <testcase classname=\"%s\" name=\"%s\">\n", check,
              qv_field_text(requirement, "name"));
    if (passed)
        qv_markup(stream, "      <system-out>%s", message);
    else
        qv_markup(stream, "      <failure type=\"requirement\" message=\"%s\">%s", message,
                  message);
    for (size_t k = 0; k < json_array_size(examples); k++)
        qv_markup(stream, "\n%s", json_string_value(json_array_get(examples, k)));
    fprintf(stream, "</%s>\n    </testcase>\n", passed ? "system-out" : "failure");
}

static void write_suite(FILE *stream, const char *check, const struct qv_verdicts *verdicts,
                        const char *cause)
{
    struct totals totals = {0};
    add(&totals, verdicts);
    qv_markup(stream, "  <testsuite name=\"%s\"", check);
    write_totals(stream, totals);
    if (verdicts->requirements)
        write_properties(stream, verdicts->results.runs->header);
    else
        qv_markup(stream,
                  "    <testcase classname=\"%s\" name=\"finishes\">\n"
                  "      <error type=\"unfinished\" message=\"%s\"/>\n    </testcase>\n",
                  check, cause);
    for (size_t k = 0; k < json_array_size(verdicts->requirements); k++)
        write_case(stream, check, json_array_get(verdicts->requirements, k));
    fputs("  </testsuite>\n", stream);
}

void qv_junit_write(FILE *stream, const struct qv_spec *spec, const struct qv_verdicts *verdicts,
                    const char *cause)
{
    struct totals totals = {0};
    for (size_t k = 0; k < spec->count; k++)
        add(&totals, &verdicts[k]);
    qv_markup(stream, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"%s\"",
              spec->path);
    write_totals(stream, totals);
    for (size_t k = 0; k < spec->count; k++)
        write_suite(stream, spec->checks[k].name, &verdicts[k], cause);
    fputs("</testsuites>\n", stream);
}
