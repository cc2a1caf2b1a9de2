/* Records of any type, and their values, as people read them. */
#include "cli/release/page.h"

#include <string.h>

enum { MOST_RECORDS = 100, MOST_TYPES = 8, MOST_MEMBERS = 8, MOST_COLUMNS = 11 };

static void write_members(FILE *stream, json_t *value)
{
    size_t count = json_array_size(value) + json_object_size(value);
    void *at = json_object_iter(value);
    fputc('(', stream);
    for (size_t k = 0; k < count && k < MOST_MEMBERS; k++, at = json_object_iter_next(value, at)) {
        qv_markup(stream, "%s%s%s", k ? ", " : "", at ? json_object_iter_key(at) : "",
                  at ? " " : "");
        qv_page_value(stream, at ? json_object_iter_value(at) : json_array_get(value, k));
    }
    fputs(count > MOST_MEMBERS ? ", ...)" : ")", stream);
}

void qv_page_value(FILE *stream, json_t *value)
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

void qv_page_record(FILE *stream, const json_t *record, json_t *columns, bool row)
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
        qv_page_value(stream, json_object_get(record, key));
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
            qv_page_record(stream, json_array_get(records, k), first, table);
    fputs(table ? "</table></div>\n" : "\n", stream);
    if (count > MOST_RECORDS)
        qv_markup(stream, "<p class='soft'>The first %zu of %zu.</p>\n", (size_t)MOST_RECORDS,
                  count);
}

void qv_page_records(FILE *stream, const json_t *records)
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
void qv_page_optima(FILE *stream, const struct qv_past_run *run)
{
    json_t *records = json_array();
    for (size_t k = 0; k < run->count && k < MOST_RECORDS; k++)
        json_array_append_new(
            records, qv_journal_fetch(run->path, run->entries[k].offset, &(struct qv_error){0}));
    qv_page_records(stream, records);
    json_decref(records);
}
