#include "cli/release/journal.h"

#include "verify/record.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { GZIP_FIRST_BYTE = 0x1f };

const char *qv_field_text(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

double qv_field_number(const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

bool qv_field_is(const json_t *record, const char *key, const char *text)
{
    return strcmp(qv_field_text(record, key), text) == 0;
}

size_t qv_field_count(const json_t *record, const char *key)
{
    double number = qv_field_number(record, key);
    return number >= 0 && number <= 0x1p53 && number == floor(number) ? (size_t)number : SIZE_MAX;
}

static bool refuse_stranger(const struct qv_journal *journal, struct qv_error *error)
{
    return qv_fail(error, "%s: not a results file, which starts with the run record of --json",
                   journal->path);
}

bool qv_journal_open(struct qv_journal *journal, const char *path, struct qv_error *error)
{
    *journal = (struct qv_journal){.path = path, .stream = fopen(path, "re")};
    int first = journal->stream ? getc(journal->stream) : EOF;
    if (!journal->stream || ferror(journal->stream))
        return qv_fail(error, "%s: %s", path, strerror(errno));
    if (first == GZIP_FIRST_BYTE)
        return qv_fail(error, "%s: results are not read gzipped; unpack the file first", path);
    return first == EOF || ungetc(first, journal->stream) == '{' || refuse_stranger(journal, error);
}

void qv_journal_close(struct qv_journal *journal)
{
    if (journal->stream)
        fclose(journal->stream);
    free(journal->text);
    json_decref(journal->record);
    json_decref(journal->run);
    *journal = (struct qv_journal){0};
}

static bool follow_run(struct qv_journal *journal, struct qv_error *error)
{
    json_t *record = journal->record;
    if (!qv_field_is(record, "type", "run"))
        return journal->run || refuse_stranger(journal, error);
    if (qv_field_number(record, "format") != QV_RECORD_FORMAT)
        return qv_fail(error, "%s: line %zu: results of format %g; this version reads format %d",
                       journal->path, journal->line, qv_field_number(record, "format"),
                       QV_RECORD_FORMAT);
    json_decref(journal->run);
    journal->run = json_incref(record);
    return true;
}

bool qv_journal_next(struct qv_journal *journal, struct qv_error *error)
{
    ssize_t length;
    do {
        length = getline(&journal->text, &journal->room, journal->stream);
        if (length < 0)
            return feof(journal->stream) ? false
                                         : qv_fail(error, "%s: %s", journal->path, strerror(errno));
        journal->line++;
        journal->offset = journal->end;
        journal->end += length;
    } while (strspn(journal->text, " \r\n") == (size_t)length);
    json_error_t cause;
    json_decref(journal->record);
    journal->record = json_loadb(journal->text, (size_t)length, 0, &cause);
    if (journal->record)
        return follow_run(journal, error);
    if (!journal->run)
        return refuse_stranger(journal, error);
    return journal->text[length - 1] == '\n' &&
           qv_fail(error, "%s: line %zu is damaged: %s", journal->path, journal->line, cause.text);
}

json_t *qv_journal_fetch(const char *path, off_t offset, struct qv_error *error)
{
    FILE *stream = fopen(path, "re");
    json_t *record = stream && fseeko(stream, offset, SEEK_SET) == 0
                         ? json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL)
                         : NULL;
    if (stream)
        fclose(stream);
    if (!record)
        qv_error_set(error, QV_FAULT_INPUT, "%s: it changed while it was read", path);
    return record;
}

static bool find_radius(const json_t *run, const json_t *query, size_t *position)
{
    const json_t *radii = json_object_get(run, "radii");
    for (*position = 0; json_array_size(radii) > 1; ++*position) {
        const json_t *radius = json_array_get(radii, *position);
        if (!radius)
            return false;
        if (qv_field_number(radius, "eps") == qv_field_number(query, "eps") &&
            qv_field_is(radius, "unit", qv_field_text(query, "unit")))
            break;
    }
    return true;
}

bool qv_journal_entry(const struct qv_journal *journal, struct qv_answer *entry,
                      struct qv_error *error)
{
    const json_t *record = journal->record;
    *entry = (struct qv_answer){
        .index = qv_field_count(record, "index"),
        .label = qv_field_count(record, "label"),
        .sample = strtoull(qv_field_text(record, "sample_id"), NULL, 16),
        .eps = qv_field_number(record, "eps"),
        .proved = qv_field_number(record, "proved_eps"),
        .broken = qv_field_number(record, "broken_eps"),
        .offset = journal->offset,
        .real_unit = qv_field_is(record, "unit", "real"),
        .solver = qv_field_is(record, "trust", "solver"),
        .crashed = strncmp(qv_field_text(record, "reason"), "crash:", strlen("crash:")) == 0,
        .counterexample = *qv_field_text(record, "counterexample") != 0};
    /* A verdict that is not known here is unknown. */
    while (entry->outcome < QV_OUTCOME_UNKNOWN &&
           !qv_field_is(record, "verdict", qv_outcome_name(entry->outcome)))
        entry->outcome++;
    const char *fault = entry->index == SIZE_MAX ? "has no index"
                        : !find_radius(journal->run, record, &entry->radius)
                            ? "has a radius that its run did not ask for"
                            : NULL;
    return !fault ||
           qv_fail(error, "%s: line %zu: the query %s", journal->path, journal->line, fault);
}
