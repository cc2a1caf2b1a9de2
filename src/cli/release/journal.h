/* Reading a results file, one record at a time. Records and fields that are not known are no fault.
 */
#ifndef QV_CLI_RELEASE_JOURNAL_H
#define QV_CLI_RELEASE_JOURNAL_H

#include "verify/result.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/types.h>

struct qv_journal {
    const char *path;
    FILE *stream;
    char *text;
    size_t room;
    off_t end;

    /* The record that was read last, and the run record that it belongs to. */
    json_t *record, *run;
    size_t line;
    off_t offset;
};

/* Close it even on failure. */
bool qv_journal_open(struct qv_journal *journal, const char *path, struct qv_error *error);
void qv_journal_close(struct qv_journal *journal);

/* False at the end, and on failure, which sets the error. A last line that was cut short, as by a
 * power failure, counts as not written. */
bool qv_journal_next(struct qv_journal *journal, struct qv_error *error);

/* A new reference to the record at an offset that the journal gave; NULL on failure. */
json_t *qv_journal_fetch(const char *path, off_t offset, struct qv_error *error);

/* What the commands need of a query record. */
struct qv_answer {
    size_t index, label;
    size_t radius;   /* its position among the run's radii */
    uint64_t sample; /* its id, or 0 */
    double eps, proved, broken;
    off_t offset;
    enum qv_outcome outcome;
    bool real_unit, solver, crashed, counterexample;
};

/* For a journal that is at a query record. */
bool qv_journal_entry(const struct qv_journal *journal, struct qv_answer *entry,
                      struct qv_error *error);

/* A field's value, or else "" and NaN. */
const char *qv_field_text(const json_t *record, const char *key);
double qv_field_number(const json_t *record, const char *key);
bool qv_field_is(const json_t *record, const char *key, const char *text);

/* A whole number from 0, or else SIZE_MAX. */
size_t qv_field_count(const json_t *record, const char *key);

#endif
