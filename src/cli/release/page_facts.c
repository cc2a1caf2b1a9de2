/* What a run was asked, and what qualifies its answers. */
#include "cli/release/page.h"

#include "read/word.h"

#include <string.h>

static void write_property(FILE *stream, const struct qv_past_run *run, const json_t *options)
{
    const json_t *assertions = json_object_get(options, "assert");
    fputs("<dt>Property<dd>", stream);
    for (size_t k = 0; k < json_array_size(assertions); k++) {
        fputs(k ? "; <code>" : "<code>", stream);
        qv_page_value(stream, json_array_get(assertions, k));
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
            qv_page_value(stream, json_object_iter_value(at));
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
        qv_page_value(stream, range);
        fputs(" real\n", stream);
    }
}

void qv_page_facts(FILE *stream, const struct qv_past_run *run)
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
    if (run->count && !qv_run_optimises(run))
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
        qv_page_value(stream, json_array_get(notes, k));
    }
    fputs("\n</dl>\n", stream);
}

void qv_page_cautions(FILE *stream, const struct qv_past_run *run)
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
