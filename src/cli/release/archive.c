#include "cli/release/archive.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Makes room for item `count` of an array whose capacity is the next power of two. */
static void *grow(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : reallocarray(items, count ? 2 * count : 1, size);
}

static bool add_run(struct qv_archive *archive, const struct qv_journal *journal,
                    struct qv_error *error)
{
    struct qv_past_run *runs = grow(archive->runs, archive->count, sizeof *runs);
    if (!runs)
        return qv_fail_memory(error);
    archive->runs = runs;
    runs[archive->count] = (struct qv_past_run){
        .path = journal->path, .header = json_incref(journal->record), .others = json_array()};
    return runs[archive->count++].others || qv_fail_memory(error);
}

static bool add_record(struct qv_past_run *run, const struct qv_journal *journal,
                       struct qv_error *error)
{
    json_t *record = journal->record;
    if (qv_field_is(record, "type", "summary") && !run->summary) {
        run->summary = json_incref(record);
        return true;
    }
    if (!qv_field_is(record, "type", "query"))
        return json_array_append(run->others, record) == 0 || qv_fail_memory(error);
    struct qv_answer *entries = grow(run->entries, run->count, sizeof *entries);
    if (!entries)
        return qv_fail_memory(error);
    run->entries = entries;
    return qv_journal_entry(journal, &entries[run->count++], error);
}

int qv_answer_compare(const void *left, const void *right)
{
    const struct qv_answer *a = left;
    const struct qv_answer *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->radius > b->radius) - (a->radius < b->radius);
}

static bool put_in_order(struct qv_past_run *run, struct qv_error *error)
{
    if (qv_field_is(run->header, "command", "ablate"))
        return qv_fail(error,
                       "%s: an ablation answers each query many times; it has --csv and "
                       "--svg for its results",
                       run->path);
    if (run->count)
        qsort(run->entries, run->count, sizeof *run->entries, qv_answer_compare);
    for (size_t k = 1; k < run->count; k++)
        if (qv_answer_compare(&run->entries[k - 1], &run->entries[k]) == 0)
            return qv_fail(error, "%s: row %zu is answered twice", run->path,
                           run->entries[k].index);
    return true;
}

bool qv_archive_read(struct qv_archive *archive, const char *path, struct qv_error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return qv_fail(error, "%s: results are read from a plain file, and this is none", path);
    size_t first = archive->count;
    struct qv_journal journal;
    bool read = qv_journal_open(&journal, path, error);
    while (read && qv_journal_next(&journal, error))
        read = journal.record == journal.run
                   ? add_run(archive, &journal, error)
                   : add_record(&archive->runs[archive->count - 1], &journal, error);
    qv_journal_close(&journal);
    for (size_t k = first; error->fault == QV_FAULT_NONE && k < archive->count; k++)
        put_in_order(&archive->runs[k], error);
    return error->fault == QV_FAULT_NONE &&
           (archive->count > first || qv_fail(error, "%s: the file is empty", path));
}

bool qv_archive_read_all(struct qv_archive *archive, const char *const *paths, size_t count,
                         struct qv_error *error)
{
    for (size_t k = 0; k < count; k++)
        if (!qv_archive_read(archive, paths[k], error))
            return false;
    return true;
}

void qv_archive_release(struct qv_archive *archive)
{
    for (size_t k = 0; k < archive->count; k++) {
        json_decref(archive->runs[k].header);
        json_decref(archive->runs[k].summary);
        json_decref(archive->runs[k].others);
        free(archive->runs[k].entries);
    }
    free(archive->runs);
    *archive = (struct qv_archive){0};
}

bool qv_run_finished(const struct qv_past_run *run)
{
    return run->summary && run->count == qv_field_count(run->header, "queries");
}

bool qv_run_check_finished(const struct qv_past_run *run, struct qv_error *error)
{
    return qv_run_finished(run) ||
           qv_fail(error, "%s is not finished: it has %zu of %g results%s. Go on with --resume",
                   run->path, run->count, qv_field_number(run->header, "queries"),
                   run->summary ? "" : " and no summary");
}

size_t qv_run_radius_count(const struct qv_past_run *run)
{
    size_t count = json_array_size(json_object_get(run->header, "radii"));
    return count ? count : 1;
}

struct qv_radius_name qv_run_radius_name(const struct qv_past_run *run, size_t radius)
{
    const json_t *record = json_array_get(json_object_get(run->header, "radii"), radius);
    struct qv_radius_name name = {""};
    if (!isnan(qv_field_number(record, "eps")))
        snprintf(name.text, sizeof name.text, "%s %.4s",
                 qv_numeral(qv_field_number(record, "eps"), 6).text, qv_field_text(record, "unit"));
    return name;
}

struct qv_counts qv_run_count(const struct qv_past_run *run, size_t radius)
{
    struct qv_counts counts = {.label = QV_NO_LABEL};
    for (size_t k = 0; k < run->count; k++) {
        counts.total += run->entries[k].radius == radius;
        counts.outcomes[run->entries[k].outcome] += run->entries[k].radius == radius;
    }
    return counts;
}

static int by_label(const void *left, const void *right)
{
    size_t a = ((const struct qv_counts *)left)->label;
    size_t b = ((const struct qv_counts *)right)->label;
    return (a > b) - (a < b);
}

struct qv_counts *qv_run_count_classes(const struct qv_past_run *run, size_t radius, size_t *count)
{
    struct qv_counts *classes = calloc(run->count + 1, sizeof *classes);
    *count = 0;
    for (size_t k = 0; classes && k < run->count; k++) {
        const struct qv_answer *entry = &run->entries[k];
        if (entry->label == QV_NO_LABEL || entry->radius != radius)
            continue;
        struct qv_counts key = {.label = entry->label};
        struct qv_counts *group = bsearch(&key, classes, *count, sizeof key, by_label);
        if (!group) {
            for (group = classes + (*count)++; group > classes && group[-1].label > key.label;
                 group--)
                group[0] = group[-1];
            *group = key;
        }
        group->total++;
        group->outcomes[entry->outcome]++;
    }
    return classes;
}

double qv_run_median_radius(const struct qv_past_run *run)
{
    double *radii = calloc(run->count + 1, sizeof *radii);
    if (!radii)
        return NAN;
    for (size_t k = 0; k < run->count; k++)
        radii[k] = isnan(run->entries[k].proved) ? -1 : run->entries[k].proved;
    qsort(radii, run->count, sizeof *radii, qv_compare_doubles);
    double median = run->count ? radii[run->count / 2] : -1;
    free(radii);
    return median;
}
