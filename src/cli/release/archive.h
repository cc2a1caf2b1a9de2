/* Results files in memory, with a few words for each query. */
#ifndef QV_CLI_RELEASE_ARCHIVE_H
#define QV_CLI_RELEASE_ARCHIVE_H

#include "cli/print.h"
#include "cli/release/journal.h"

struct qv_past_run {
    const char *path;
    json_t *header;
    json_t *summary; /* NULL if it has none */
    json_t *others;  /* the records of any other type */
    size_t count;
    struct qv_answer *entries; /* by row and then radius, each query once */
};

/* A zeroed struct is empty. */
struct qv_archive {
    size_t count;
    struct qv_past_run *runs;
};

/* Adds the runs of a file, of which there is at least one. The path must outlive the archive. */
bool qv_archive_read(struct qv_archive *archive, const char *path, struct qv_error *error);
bool qv_archive_read_all(struct qv_archive *archive, const char *const *paths, size_t count,
                         struct qv_error *error);
void qv_archive_release(struct qv_archive *archive);

/* By row and then radius, for qsort. */
int qv_answer_compare(const void *left, const void *right);

/* Whether it has a result for each query that it set out to answer, and ended. */
bool qv_run_finished(const struct qv_past_run *run);
bool qv_run_check_finished(const struct qv_past_run *run, struct qv_error *error);

/* At least 1, as for a VNN-LIB property. */
size_t qv_run_radius_count(const struct qv_past_run *run);

/* Such as "2 lsb"; empty where there is none. */
struct qv_radius_name {
    char text[sizeof(struct qv_numeral) + 8];
};
struct qv_radius_name qv_run_radius_name(const struct qv_past_run *run, size_t radius);

struct qv_counts {
    size_t label;
    size_t total, outcomes[QV_OUTCOME_COUNT];
};
struct qv_counts qv_run_count(const struct qv_past_run *run, size_t radius);

/* The same for each label that occurs, in order. The caller frees them. NULL if memory runs out. */
struct qv_counts *qv_run_count_classes(const struct qv_past_run *run, size_t radius, size_t *count);

/* The radius that is proved for at least half the samples of a radius search; -1 if none is, and
 * NaN if memory runs out. */
double qv_run_median_radius(const struct qv_past_run *run);

#endif
