/* The parts of the HTML report. The page has no script and loads nothing. */
#ifndef QV_CLI_RELEASE_PAGE_H
#define QV_CLI_RELEASE_PAGE_H

#include "cli/command.h"
#include "cli/markup.h"
#include "cli/release/archive.h"

struct qv_page {
    FILE *stream;
    const struct qv_invocation *call;
    size_t picture_bytes; /* that the run being written may still spend */
    bool failed;          /* memory ran out */
};

void qv_page_style(FILE *stream);

void qv_page_cautions(FILE *stream, const struct qv_past_run *run);
void qv_page_facts(FILE *stream, const struct qv_past_run *run);

void qv_page_value(FILE *stream, json_t *value);

/* Writes the fields that `columns` has, as a row of a table or as a paragraph with their names. */
void qv_page_record(FILE *stream, const json_t *record, json_t *columns, bool row);

/* A section for each type in an array of records, but for those of a gate. */
void qv_page_records(FILE *stream, const json_t *records);

/* Of a run that has queries. */
void qv_page_optima(FILE *stream, const struct qv_past_run *run);
void qv_page_accuracy(struct qv_page *page, const struct qv_past_run *run);
void qv_page_classes(struct qv_page *page, const struct qv_past_run *run);
void qv_page_histogram(struct qv_page *page, const struct qv_past_run *run);
void qv_page_counterexamples(struct qv_page *page, const struct qv_past_run *run);

static inline bool qv_run_searches_radii(const struct qv_past_run *run)
{
    return qv_field_is(run->header, "command", "radius");
}

static inline bool qv_run_compares(const struct qv_past_run *run)
{
    return qv_field_is(run->header, "command", "compare");
}

static inline bool qv_run_optimises(const struct qv_past_run *run)
{
    return qv_field_is(run->header, "command", "optimize");
}

#endif
