/* qverify report. */
#include "cli/output.h"
#include "cli/release/judge.h"
#include "cli/release/page.h"
#include "cli/release/scene.h"
#include "qverify.h"
#include "read/word.h"

#include <string.h>

enum { PICTURE_BYTES = 3 << 19, MOST_OPEN_QUERIES = 15, MOST_RECORDS = 100, MOST_TYPES = 8 };
enum { MOST_MEMBERS = 8, MOST_COLUMNS = 11 };

static void write_value(FILE *stream, json_t *value);

static void write_members(FILE *stream, json_t *value)
{
    size_t count = json_array_size(value) + json_object_size(value);
    void *at = json_object_iter(value);
    fputc('(', stream);
    for (size_t k = 0; k < count && k < MOST_MEMBERS; k++, at = json_object_iter_next(value, at)) {
        qv_markup(stream, "%s%s%s", k ? ", " : "", at ? json_object_iter_key(at) : "",
                  at ? " " : "");
        write_value(stream, at ? json_object_iter_value(at) : json_array_get(value, k));
    }
    fputs(count > MOST_MEMBERS ? ", ...)" : ")", stream);
}

/* Any value of a record, as people read it. */
static void write_value(FILE *stream, json_t *value)
{
    if (json_is_string(value))
        qv_markup_text(stream, json_string_value(value));
    else if (json_is_number(value))
        fputs(qv_numeral(json_number_value(value), 6).text, stream);
    else if (json_is_boolean(value))
        fputs(json_is_true(value) ? "yes" : "no", stream);
    else if (json_object_get(value, "lower") && json_object_get(value, "upper"))
        qv_markup(stream, "%s to %s", qv_numeral(qv_field_number(value, "lower"), 6).text,
                  qv_numeral(qv_field_number(value, "upper"), 6).text);
    else if (!json_array_size(value) && !json_object_size(value))
        fputc('-', stream);
    else
        write_members(stream, value);
}

static void write_property(FILE *stream, const struct qv_past_run *run, const json_t *options)
{
    const json_t *assertions = json_object_get(options, "assert");
    fputs("<dt>Property<dd>", stream);
    for (size_t k = 0; k < json_array_size(assertions); k++) {
        fputs(k ? "; <code>" : "<code>", stream);
        write_value(stream, json_array_get(assertions, k));
        fputs("</code>", stream);
    }
    if (json_object_get(options, "vnnlib"))
        qv_markup_text(stream, qv_field_text(options, "vnnlib"));
    else if (qv_run_compares(run))
        fputs("the two networks agree", stream);
    else if (!json_array_size(assertions))
        qv_markup(stream, "the class stays (%s)",
                  qv_field_is(options, "ties", "first") ? "the lowest index wins a tie"
                                                        : "a tie breaks it");
    fputs(qv_field_is(options, "scores", "logits") ? ", on the logits\n" : "\n", stream);
}

/* Those that say what was asked, and that no other line of the page shows. */
static bool is_worth_showing(const char *name, const json_t *value)
{
    static const char shown[] = "runtime|inputs|labels|eps|assert|vnnlib|ties|scores|range|trust";
    struct qv_option_row row;
    if (!qv_option_find(name, &row, &(struct qv_error){0}))
        return true;
    unsigned idle = QV_GROUP_JOBS | QV_GROUP_JSON | QV_GROUP_EVIDENCE | QV_GROUP_RESUME;
    return !(row.group & idle) && !row.setting && !qv_word_among(name, strlen(name), shown) &&
           !(row.initial && json_is_string(value) &&
             strcmp(row.initial, json_string_value(value)) == 0);
}

static void write_options(FILE *stream, json_t *options)
{
    fputs("<dt>Options<dd>", stream);
    for (void *at = json_object_iter(options); at; at = json_object_iter_next(options, at))
        if (is_worth_showing(json_object_iter_key(at), json_object_iter_value(at))) {
            qv_markup(stream, "<code>%s=", json_object_iter_key(at));
            write_value(stream, json_object_iter_value(at));
            fputs("</code> ", stream);
        }
    fputc('\n', stream);
}

static void write_region(FILE *stream, const struct qv_past_run *run)
{
    const json_t *radii = json_object_get(run->header, "radii");
    json_t *range = json_object_get(json_object_get(run->header, "range"), "real");
    const json_t *region = json_object_get(run->header, "region");
    if (json_is_string(json_object_get(region, "text")))
        qv_markup(stream, "<dt>Region<dd>%s\n", qv_field_text(region, "text"));
    if (json_is_true(json_object_get(region, "free")))
        radii = NULL;
    fputs(json_array_size(radii) ? "<dt>Radii<dd>" : "", stream);
    for (size_t k = 0; k < json_array_size(radii); k++) {
        const json_t *radius = json_array_get(radii, k);
        const char *other = qv_field_is(radius, "unit", "lsb") ? "real" : "lsb";
        qv_markup(stream, "%s%s%s", k ? ", " : "", qv_run_searches_radii(run) ? "up to " : "",
                  qv_run_radius_name(run, k).text);
        if (!isnan(qv_field_number(radius, other)))
            qv_markup(stream, " (%s %s)", qv_numeral(qv_field_number(radius, other), 4).text,
                      other);
    }
    if (!isnan(qv_field_number(range, "lower"))) {
        fputs("\n<dt>Valid inputs<dd>", stream);
        write_value(stream, range);
        fputs(" real\n", stream);
    }
}

static bool optimises(const struct qv_past_run *run)
{
    return qv_field_is(run->header, "command", "optimize");
}

static void write_facts(FILE *stream, const struct qv_past_run *run)
{
    const json_t *header = run->header;
    json_t *options = json_object_get(header, "options");
    const json_t *notes = json_object_get(header, "notes");
    const char *inputs = qv_field_text(options, "inputs");
    qv_markup(stream, "<dl>\n<dt>Model<dd>%s, ", qv_field_text(header, "model"));
    if (qv_field_is(header, "network", "file"))
        fputs("the file itself", stream);
    else
        qv_markup(stream, "<b>%s, not the file itself</b>", qv_field_text(header, "network"));
    qv_markup(stream, "\n<dt>SHA-256<dd><code>%s</code>\n<dt>Runtime<dd>%s\n",
              qv_field_text(header, "model_sha256"), qv_field_text(header, "runtime"));
    if (json_object_get(header, "external_sha256"))
        qv_markup(stream, "<dt>External data<dd><code>%s</code>\n",
                  qv_field_text(header, "external_sha256"));
    if (run->count && !json_object_get(options, "vnnlib")) {
        const json_t *digests = json_object_get(header, "digests");
        qv_markup(stream, "<dt>Samples<dd>%s", *inputs ? inputs : "none but those of the model");
        if (json_object_get(options, "labels"))
            qv_markup(stream, ", with the labels of %s", qv_field_text(options, "labels"));
        else if (digests && !json_object_get(digests, "labels") &&
                 run->entries->label != QV_NO_LABEL)
            fputs(", <b>labelled by the model's own predictions</b>", stream);
    }
    if (run->count && !optimises(run))
        write_property(stream, run, options);
    write_region(stream, run);
    write_options(stream, options);
    qv_markup(stream, "<dt>Run<dd>qverify %s %s", qv_field_text(header, "version"),
              qv_field_text(header, "command"));
    if (run->count)
        qv_markup(stream, ", %zu queries, trust %s", run->count, qv_field_text(options, "trust"));
    if (!isnan(qv_field_number(run->summary, "seconds")))
        qv_markup(stream, ", %.2f&nbsp;s", qv_field_number(run->summary, "seconds"));
    for (size_t k = 0; k < json_array_size(notes); k++) {
        fputs("\n<dt>Note<dd>", stream);
        write_value(stream, json_array_get(notes, k));
    }
    fputs("\n</dl>\n", stream);
}

static void write_cautions(FILE *stream, const struct qv_past_run *run)
{
    const json_t *shard = json_object_get(run->header, "shard");
    size_t asked = qv_field_count(run->header, "queries");
    size_t solver = 0;
    for (size_t k = 0; k < run->count; k++)
        solver += run->entries[k].solver && run->entries[k].outcome == QV_OUTCOME_VERIFIED;
    if ((run->count || !json_array_size(run->others)) && !qv_run_finished(run))
        qv_markup(stream,
                  "<p class='banner fail'><b>Not finished.</b> It has %zu of %zu results, and "
                  "the shares below are of those.</p>\n",
                  run->count, asked);
    if (shard)
        qv_markup(stream, "<p class='banner'>This is only shard %zu of %zu.</p>\n",
                  qv_field_count(shard, "index"), qv_field_count(shard, "count"));
    if (solver)
        qv_markup(stream,
                  "<p class='banner'>%zu proofs rest on a solver's floating-point word.</p>\n",
                  solver);
}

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
        write_value(stream, json_object_get(record, "margin"));
        qv_markup(stream, "<td>%s\n", qv_field_text(record, "reason"));
        json_decref(record);
    }
    fputs(count ? "</table></div>\n" : "", stream);
    if (count > MOST_OPEN_QUERIES)
        qv_markup(stream, "<p class='soft'>The first %zu of %zu.</p>\n", (size_t)MOST_OPEN_QUERIES,
                  count);
}

/* Writes the fields that `columns` has, as a row of a table or as a paragraph with their names. */
static void write_record(FILE *stream, const json_t *record, json_t *columns, bool row)
{
    fputs(row ? "\n<tr>" : "\n<p class='record'>", stream);
    for (void *at = json_object_iter(columns); at; at = json_object_iter_next(columns, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "type") == 0)
            continue;
        if (row)
            fputs("<td>", stream);
        else
            qv_markup(stream, "<span><span class='soft'>%s</span> ", key);
        write_value(stream, json_object_get(record, key));
        fputs(row ? "" : "</span>", stream);
    }
    fputs(row ? "" : "</p>", stream);
}

/* Records of any type make a table with the fields of the first, unless that would be too wide. */
static void write_records(FILE *stream, const json_t *records, json_t *first)
{
    const char *type = qv_field_text(first, "type");
    bool table = json_object_size(first) <= MOST_COLUMNS;
    size_t count = 0;
    qv_markup(stream, "<h3>Records of type %s</h3>\n", type);
    fputs(table ? "<div class='scroll'><table>\n<tr>" : "", stream);
    for (void *at = json_object_iter(first); table && at; at = json_object_iter_next(first, at))
        if (strcmp(json_object_iter_key(at), "type") != 0)
            qv_markup(stream, "<th>%s", json_object_iter_key(at));
    for (size_t k = 0; k < json_array_size(records); k++)
        if (qv_field_is(json_array_get(records, k), "type", type) && count++ < MOST_RECORDS)
            write_record(stream, json_array_get(records, k), first, table);
    fputs(table ? "</table></div>\n" : "\n", stream);
    if (count > MOST_RECORDS)
        qv_markup(stream, "<p class='soft'>The first %zu of %zu.</p>\n", (size_t)MOST_RECORDS,
                  count);
}

static void write_others(FILE *stream, const json_t *records)
{
    const char *seen[MOST_TYPES] = {"requirement", "gate"};
    size_t count = 2;
    for (size_t k = 0; k < json_array_size(records) && count < MOST_TYPES; k++) {
        json_t *record = json_array_get(records, k);
        size_t at = 0;
        while (at < count && !qv_field_is(record, "type", seen[at]))
            at++;
        if (at < count)
            continue;
        seen[count++] = qv_field_text(record, "type");
        write_records(stream, records, record);
    }
}

/* Their verdicts say that an optimum was found, which is no accuracy. */
static void write_optima(FILE *stream, const struct qv_past_run *run)
{
    json_t *records = json_array();
    for (size_t k = 0; k < run->count && k < MOST_RECORDS; k++)
        json_array_append_new(
            records, qv_journal_fetch(run->path, run->entries[k].offset, &(struct qv_error){0}));
    write_others(stream, records);
    json_decref(records);
}

static void write_run(struct qv_page *page, const struct qv_past_run *run, size_t position)
{
    FILE *stream = page->stream;
    const char *check = qv_field_text(run->header, "check");
    qv_markup(stream, "<section id='run%zu'>\n<h2>%s</h2>\n", position,
              *check ? check : basename(run->path));
    write_cautions(stream, run);
    write_facts(stream, run);
    if (optimises(run)) {
        write_optima(stream, run);
    } else if (run->count) {
        qv_page_accuracy(page, run);
        qv_page_histogram(page, run);
        qv_page_classes(page, run);
        qv_page_counterexamples(page, run);
        write_unknowns(stream, run);
    }
    if (!run->count && run->summary) {
        fputs("<h3>Summary</h3>", stream);
        write_record(stream, run->summary, run->summary, false);
    }
    write_others(stream, run->others);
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
        write_value(stream, json_array_get(examples, k));
    }
    fputs(json_array_size(examples) ? "</small></div></div>\n" : "</div></div>\n", stream);
}

/* A gate's results end with its record, so a file that was cut short shows no pass. */
static void write_gate(FILE *stream, const struct qv_ledger *ledger)
{
    size_t count = 0;
    size_t failures = 0;
    size_t promised = 0;
    for (const struct qv_past_run *run = ledger->runs; run < ledger->runs + ledger->count; run++) {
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
    for (size_t r = 0; r < ledger->count; r++) {
        const json_t *records = ledger->runs[r].others;
        const char *check = qv_field_text(ledger->runs[r].header, "check");
        if (*check)
            qv_markup(stream, "<h3><a href='#run%zu'>%s</a></h3>\n", r, check);
        for (size_t k = 0; k < json_array_size(records); k++)
            if (qv_field_is(json_array_get(records, k), "type", "requirement"))
                write_requirement(stream, json_array_get(records, k));
    }
    fputs("</section>\n", stream);
}

static void write_page(struct qv_page *page, const struct qv_ledger *ledger)
{
    FILE *stream = page->stream;
    const char *model = basename(qv_field_text(ledger->runs->header, "model"));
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
    write_gate(stream, ledger);
    for (size_t k = 0; k < ledger->count; k++) {
        page->picture_bytes = PICTURE_BYTES / ledger->count + 1;
        write_run(page, &ledger->runs[k], k);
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
    struct qv_ledger ledger = {0};
    struct qv_output output = {0};
    if ((name || qv_fail(error, "report needs --output, such as report.html, or - to print it")) &&
        qv_ledger_read_all(&ledger, call->operands, call->operand_count, error) &&
        qv_scene_check_output(&ledger, call, name, error) &&
        qv_output_open(&output, call, name, error)) {
        struct qv_page page = {.stream = output.stream, .call = call};
        write_page(&page, &ledger);
        if (page.failed)
            qv_error_set(error, QV_FAULT_INTERNAL, "out of memory");
    }
    qv_output_close(&output, error);
    qv_ledger_release(&ledger);
    return QV_EXIT_SUCCESS;
}
