#include "cli/release/resume.h"

#include "cli/release/journal.h"
#include "verify/identity.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct resumption {
    struct qv_output *json;
    const struct qv_plan *plan;
    struct qv_listing *listing;
    struct qv_tally *tally;
    struct qv_error *error;
    struct qv_journal journal;
    bool *answered;
};

static int by_row(const void *left, const void *right)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return (a > b) - (a < b);
}

/* SIZE_MAX if the plan has no such query. */
static size_t number_of(const struct qv_plan *plan, const struct qv_answer *entry)
{
    if (!plan->row_count)
        return entry->index ? SIZE_MAX : 0;
    const size_t *row = bsearch(&entry->index, plan->rows, plan->row_count, sizeof *row, by_row);
    size_t radii = qv_plan_count(plan) / plan->row_count;
    return row && entry->radius < radii ? (size_t)(row - plan->rows) * radii + entry->radius
                                        : SIZE_MAX;
}

static bool has_its_files(const json_t *record)
{
    static const char *const fields[] = {"counterexample", "certificate", "point"};
    struct stat status;
    for (size_t k = 0; k < QV_COUNT(fields); k++) {
        const char *path = qv_field_text(record, fields[k]);
        if (*path && (stat(path, &status) != 0 || status.st_size == 0))
            return false;
    }
    return true;
}

/* A worker that was lost, as to the signal that ended the run, has not answered. */
static bool keep_query(struct resumption *resumption)
{
    const struct qv_journal *journal = &resumption->journal;
    struct qv_answer entry;
    if (!qv_journal_entry(journal, &entry, resumption->error))
        return false;
    size_t number = number_of(resumption->plan, &entry);
    if (number == SIZE_MAX || !qv_plan_pending(resumption->plan, number))
        return qv_fail(resumption->error, "%s: line %zu: row %zu is not asked for, or comes twice",
                       journal->path, journal->line, entry.index);
    if (entry.crashed || !has_its_files(journal->record))
        return true;
    resumption->answered[number] = true;
    resumption->tally->total++;
    resumption->tally->outcomes[entry.outcome]++;
    qv_listing_count(resumption->listing, number, entry.outcome);
    return qv_output_record(resumption->json, json_incref(journal->record), resumption->error);
}

static bool check_run(const struct qv_journal *journal, const json_t *run, struct qv_error *error)
{
    struct qv_error difference = {0};
    if (journal->offset > 0)
        return qv_fail(error, "--resume: %s holds more than one run", journal->path);
    if (!json_object_get(journal->run, "digests"))
        return qv_fail(error,
                       "--resume: %s does not record which samples it is about, so it "
                       "cannot be continued",
                       journal->path);
    return qv_identity_check(journal->run, run, 0, &difference) ||
           qv_fail(error,
                   "--resume: %s was made with %s. Repeat its command, or leave out --resume to "
                   "start again",
                   journal->path, difference.message);
}

static bool keep_results(struct resumption *resumption, const char *path, const json_t *run)
{
    struct qv_journal *journal = &resumption->journal;
    struct qv_error *error = resumption->error;
    bool kept = qv_journal_open(journal, path, error);
    while (kept && qv_journal_next(journal, error)) {
        json_t *record = journal->record;
        if (record == journal->run)
            kept = check_run(journal, run, error);
        else if (qv_field_is(record, "type", "query"))
            kept = keep_query(resumption);
        else if (qv_field_is(record, "type", "summary"))
            resumption->tally->seconds = fmax(qv_field_number(record, "seconds"), 0);
        else
            kept = qv_output_record(resumption->json, json_incref(record), error);
    }
    qv_journal_close(journal);
    /* The copy is about to replace the only other one. */
    return error->fault == QV_FAULT_NONE && (fsync(fileno(resumption->json->stream)) == 0 ||
                                             qv_fail(error, "%s: %s", path, strerror(errno)));
}

bool qv_resume_open(struct qv_output *json, const struct qv_invocation *call, json_t *run,
                    struct qv_plan *plan, struct qv_listing *listing, struct qv_tally *tally,
                    struct qv_error *error)
{
    const char *path = call->options->json.text;
    struct resumption resumption = {
        json,  plan,  listing,
        tally, error, .answered = QV_NEW(&plan->arena, bool, qv_plan_count(plan))};
    plan->answered = resumption.answered;
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (!path || qv_output_is_standard(path) || (exists && !S_ISREG(status.st_mode)))
        qv_error_set(error, QV_FAULT_INPUT, "--resume needs --json with the results' file");
    bool opened = error->fault == QV_FAULT_NONE && (plan->answered || qv_fail_memory(error)) &&
                  qv_output_open(json, call, path, error) &&
                  qv_output_record(json, json_incref(run), error) &&
                  (!exists || keep_results(&resumption, path, run)) &&
                  qv_output_publish(json, error);
    json_decref(run);
    return opened;
}

bool qv_resume_check(const char *path, json_t *run, struct qv_error *error)
{
    struct qv_journal journal = {0};
    if ((run || qv_fail_memory(error)) && access(path, F_OK) == 0 &&
        qv_journal_open(&journal, path, error) && qv_journal_next(&journal, error))
        check_run(&journal, run, error);
    qv_journal_close(&journal);
    json_decref(run);
    return error->fault == QV_FAULT_NONE;
}
