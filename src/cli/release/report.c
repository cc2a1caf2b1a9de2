/* qverify report. */
#include "cli/output.h"
#include "cli/release/judge.h"
#include "cli/release/page.h"
#include "cli/release/scene.h"
#include "qverify.h"

#include <string.h>

enum { PICTURE_BYTES = 3 << 19, MOST_OPEN_QUERIES = 15 };

static void write_unknowns(FILE *stream, const struct qv_past_run *run)
{
    size_t count = 0;
    for (const struct qv_answer *entry = run->entries; entry < run->entries + run->count; entry++) {
        if (entry->outcome != QV_OUTCOME_UNKNOWN || count++ >= MOST_OPEN_QUERIES)
            continue;
        if (count == 1)
            fputs("<h3>Unknown</h3>\n<div class='scroll'><table class='words'>\n"
                  "<tr><th>row<th>eps<th>margin<th>reason\n",
                  stream);
        json_t *record = qv_journal_fetch(run->path, entry->offset, &(struct qv_error){0});
        qv_markup(stream, "<tr><td>%zu %s<td>", entry->index, qv_field_text(record, "sample"));
        if (qv_run_searches_radii(run))
            qv_markup(stream, "%s to %s<td>", qv_numeral(entry->proved, 4).text,
                      qv_numeral(entry->broken, 4).text);
        else
            qv_markup(stream, "%s<td>", qv_run_radius_name(run, entry->radius).text);
        qv_page_value(stream, json_object_get(record, "margin"));
        qv_markup(stream, "<td>%s\n", qv_field_text(record, "reason"));
        json_decref(record);
    }
    fputs(count ? "</table></div>\n" : "", stream);
    if (count > MOST_OPEN_QUERIES)
        qv_markup(stream, "<p class='soft'>The first %zu of %zu.</p>\n", (size_t)MOST_OPEN_QUERIES,
                  count);
}

static void write_run(struct qv_page *page, const struct qv_past_run *run, size_t position)
{
    FILE *stream = page->stream;
    const char *check = qv_field_text(run->header, "check");
    qv_markup(stream, "<section id='run%zu'>\n<h2>%s</h2>\n", position,
              *check ? check : basename(run->path));
    qv_page_cautions(stream, run);
    qv_page_facts(stream, run);
    if (qv_run_optimises(run)) {
        qv_page_optima(stream, run);
    } else if (run->count) {
        qv_page_accuracy(page, run);
        qv_page_histogram(page, run);
        qv_page_classes(page, run);
        qv_page_counterexamples(page, run);
        write_unknowns(stream, run);
    }
    if (!run->count && run->summary) {
        fputs("<h3>Summary</h3>", stream);
        qv_page_record(stream, run->summary, run->summary, false);
    }
    qv_page_records(stream, run->others);
    fputs("</section>\n", stream);
}

static void write_requirement(FILE *stream, const json_t *record)
{
    const json_t *examples = json_object_get(record, "examples");
    bool passed = json_is_true(json_object_get(record, "passed"));
    qv_markup(stream, "<div class='requirement'><b class='%s'>%s</b><div>%s</div><div>%s",
              passed ? "pass" : "fail", passed ? "pass" : "FAIL", qv_field_text(record, "name"),
              qv_field_text(record, "message"));
    for (size_t k = 0; k < json_array_size(examples); k++) {
        fputs(k ? "; " : "<br><small class='soft'>", stream);
        qv_page_value(stream, json_array_get(examples, k));
    }
    fputs(json_array_size(examples) ? "</small></div></div>\n" : "</div></div>\n", stream);
}

/* A gate's results end with its record, so a file that was cut short shows no pass. */
static void write_gate(FILE *stream, const struct qv_archive *archive)
{
    size_t count = 0;
    size_t failures = 0;
    size_t promised = 0;
    for (const struct qv_past_run *run = archive->runs; run < archive->runs + archive->count;
         run++) {
        failures += qv_judge_failures(run->others);
        for (size_t k = 0; k < json_array_size(run->others); k++) {
            const json_t *record = json_array_get(run->others, k);
            count += qv_field_is(record, "type", "requirement");
            promised +=
                qv_field_is(record, "type", "gate") ? qv_field_count(record, "requirements") : 0;
        }
    }
    if (!count)
        return;
    bool whole = promised == count;
    qv_markup(
        stream,
        "<section id='gate'>\n<p class='banner %s'><b>%s</b> %zu of %zu requirements hold.</p>\n",
        whole && !failures ? "pass" : "fail",
        failures ? "The gate failed."
        : whole  ? "The gate passed."
                 : "The gate's results are incomplete.",
        count - failures, count);
    for (size_t r = 0; r < archive->count; r++) {
        const json_t *records = archive->runs[r].others;
        const char *check = qv_field_text(archive->runs[r].header, "check");
        if (*check)
            qv_markup(stream, "<h3><a href='#run%zu'>%s</a></h3>\n", r, check);
        for (size_t k = 0; k < json_array_size(records); k++)
            if (qv_field_is(json_array_get(records, k), "type", "requirement"))
                write_requirement(stream, json_array_get(records, k));
    }
    fputs("</section>\n", stream);
}

static void write_page(struct qv_page *page, const struct qv_archive *archive)
{
    FILE *stream = page->stream;
    const char *model = basename(qv_field_text(archive->runs->header, "model"));
    qv_markup(stream,
              "<!doctype html>\n<html lang='en'>\n<head>\n<meta charset='utf-8'>\n"
              "<meta http-equiv='Content-Security-Policy' "
              "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
              "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
              "<title>%s: verification report</title>\n",
              model);
    qv_page_style(stream);
    qv_markup(
        stream,
        "</head>\n<body>\n<header><p class='soft'>Verification report</p><h1>%s</h1></header>\n",
        model);
    write_gate(stream, archive);
    for (size_t k = 0; k < archive->count; k++) {
        page->picture_bytes = PICTURE_BYTES / archive->count + 1;
        write_run(page, &archive->runs[k], k);
    }
    qv_markup(
        stream,
        "<footer><b>Verified</b>: no input in the region breaks the property, in the arithmetic "
        "of the named runtime. <b>Falsified</b>: one does, and was replayed. "
        "<b>Misclassified</b>: the sample itself does. <b>Unknown</b>: neither was shown. "
        "An lsb is one step of the input quantiser. Made by qverify %s.</footer>\n"
        "</body>\n</html>\n",
        qverify_version());
}

enum qv_exit qv_command_report(const struct qv_invocation *call, struct qv_error *error)
{
    const char *name = call->options->output.text;
    struct qv_archive archive = {0};
    struct qv_output output = {0};
    if ((name || qv_fail(error, "report needs --output, such as report.html, or - to print it")) &&
        qv_archive_read_all(&archive, call->operands, call->operand_count, error) &&
        qv_scene_check_output(&archive, call, name, error) &&
        qv_output_open(&output, call, name, error)) {
        struct qv_page page = {.stream = output.stream, .call = call};
        write_page(&page, &archive);
        if (page.failed)
            qv_error_set(error, QV_FAULT_INTERNAL, "out of memory");
    }
    qv_output_close(&output, error);
    qv_archive_release(&archive);
    return QV_EXIT_SUCCESS;
}
