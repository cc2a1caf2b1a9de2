#include "cli/release/judge.h"

#include "verify/identity.h"
#include "verify/record.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Real radii are found only to about half of this part of their size. */
#define RADIUS_NOISE 0x1p-7

enum { MOST_EXAMPLES = 20, MESSAGE_BYTES = 256 };

struct trial {
    const struct qv_gate_check *check;
    const struct qv_past_run *run;
    json_t *requirements; /* NULL once memory has run out */
};

/* Uses up the examples, which may be NULL. */
static void QV_PRINTF(5) conclude(struct trial *trial, const char *name, bool passed,
                                  json_t *examples, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    json_t *record = json_pack("{sssososbsoso}", "type", "requirement", "check",
                               qv_record_text(trial->check->name), "name", qv_record_text(name),
                               "passed", passed, "message", qv_record_text(message), "examples",
                               examples ? examples : json_array());
    if (json_array_append_new(trial->requirements, record) != 0) {
        json_decref(trial->requirements);
        trial->requirements = NULL;
    }
}

static void add_example(json_t *examples, const struct qv_past_run *run,
                        const struct qv_answer *entry, const char *what)
{
    struct qv_radius_name radius = qv_run_radius_name(run, entry->radius);
    bool searched = qv_field_is(run->header, "command", "radius");
    char text[MESSAGE_BYTES];
    snprintf(text, sizeof text, "row %zu%s%s: %s", entry->index,
             *radius.text && !searched ? " at " : "", searched ? "" : radius.text, what);
    if (json_array_size(examples) < MOST_EXAMPLES)
        json_array_append_new(examples, qv_record_text(text));
}

/* The queries that count against a limit on an outcome. */
static json_t *examples_of(const struct qv_past_run *run, size_t radius, size_t label,
                           enum qv_outcome limited)
{
    json_t *examples = json_array();
    for (size_t k = 0; k < run->count && json_array_size(examples) < MOST_EXAMPLES; k++) {
        const struct qv_answer *entry = &run->entries[k];
        if (entry->radius == radius && (label == QV_NO_LABEL || entry->label == label) &&
            (entry->outcome == limited) != (limited == QV_OUTCOME_VERIFIED))
            add_example(examples, run, entry, qv_outcome_name(entry->outcome));
    }
    return examples;
}

static void judge_counts(struct trial *trial, enum qv_limit_kind kind, enum qv_outcome outcome,
                         size_t radius, const struct qv_counts *counts)
{
    const struct qv_limit *limit = &trial->check->limits[kind];
    struct qv_radius_name eps = qv_run_radius_name(trial->run, radius);
    size_t count = counts->outcomes[outcome];
    bool named = *eps.text && !qv_field_is(trial->run->header, "command", "radius");
    bool passed = qv_limit_holds(kind, limit, count, counts->total);
    char name[MESSAGE_BYTES];
    char group[MESSAGE_BYTES] = "";
    snprintf(name, sizeof name, "%s%s%s", qv_limit_key(kind), named ? " at " : "",
             named ? eps.text : "");
    if (counts->label != QV_NO_LABEL)
        snprintf(group, sizeof group, " in class %zu, the weakest", counts->label);
    conclude(trial, name, passed,
             passed ? NULL : examples_of(trial->run, radius, counts->label, outcome),
             "%zu of %zu %s (%s)%s; %s %s", count, counts->total, qv_outcome_name(outcome),
             qv_percent(count, counts->total).text, group,
             outcome == QV_OUTCOME_VERIFIED ? "needs" : "allows", limit->text);
}

static double verified_measure(const struct qv_limit *limit, const struct qv_counts *counts)
{
    return (double)counts->outcomes[QV_OUTCOME_VERIFIED] /
           (limit->percent ? (double)counts->total : 1);
}

static bool judge_classes(struct trial *trial, size_t radius)
{
    const struct qv_limit *limit = &trial->check->limits[QV_MIN_CLASS_VERIFIED];
    size_t count;
    struct qv_counts *classes = qv_run_count_classes(trial->run, radius, &count);
    if (!classes)
        return false;
    const struct qv_counts *weakest = classes;
    for (size_t k = 1; k < count; k++)
        if (verified_measure(limit, &classes[k]) < verified_measure(limit, weakest))
            weakest = &classes[k];
    if (count)
        judge_counts(trial, QV_MIN_CLASS_VERIFIED, QV_OUTCOME_VERIFIED, radius, weakest);
    else
        conclude(trial, qv_limit_key(QV_MIN_CLASS_VERIFIED), false, NULL,
                 "the property is not about classes");
    free(classes);
    return true;
}

static bool judge_radius(struct trial *trial, size_t radius)
{
    static const enum qv_limit_kind kinds[QV_OUTCOME_COUNT] = {
        [QV_OUTCOME_VERIFIED] = QV_MIN_VERIFIED,
        [QV_OUTCOME_FALSIFIED] = QV_MAX_FALSIFIED,
        [QV_OUTCOME_MISCLASSIFIED] = QV_MAX_MISCLASSIFIED,
        [QV_OUTCOME_UNKNOWN] = QV_MAX_UNKNOWN};
    struct qv_counts counts = qv_run_count(trial->run, radius);
    for (enum qv_outcome outcome = 0; outcome < QV_OUTCOME_COUNT; outcome++)
        if (trial->check->limits[kinds[outcome]].text)
            judge_counts(trial, kinds[outcome], outcome, radius, &counts);
    return !trial->check->limits[QV_MIN_CLASS_VERIFIED].text || judge_classes(trial, radius);
}

static bool judge_median(struct trial *trial)
{
    const struct qv_limit *limit = &trial->check->limits[QV_MIN_MEDIAN_RADIUS];
    const char *name = qv_limit_key(QV_MIN_MEDIAN_RADIUS);
    double median = qv_run_median_radius(trial->run);
    if (median >= 0)
        conclude(trial, name, median >= limit->amount, NULL,
                 "half the samples are proved up to %s %s; needs %s", qv_numeral(median, 4).text,
                 trial->run->entries->real_unit ? "real" : "lsb", limit->text);
    else
        conclude(trial, name, false, NULL, "most samples have no proved radius; needs %s",
                 limit->text);
    return !isnan(median);
}

/* A query of the last release, or the same of this one. A sample is known by its contents where
 * the results record them, so that rows may be added and moved. */
struct past {
    uint64_t sample;
    size_t label;
    double eps;
    bool real_unit;
    const struct qv_answer *entry;
};

static struct past past_of(const struct qv_past_run *run, const struct qv_answer *entry,
                           bool by_contents)
{
    bool searched = qv_field_is(run->header, "command", "radius");
    /* Without contents, the label is all that tells one row 3 from another. */
    return (struct past){by_contents ? entry->sample : entry->index, by_contents ? 0 : entry->label,
                         searched || isnan(entry->eps) ? 0 : entry->eps, entry->real_unit, entry};
}

static int by_query(const void *left, const void *right)
{
    const struct past *a = left;
    const struct past *b = right;
    if (a->sample != b->sample)
        return a->sample < b->sample ? -1 : 1;
    if (a->label != b->label)
        return a->label < b->label ? -1 : 1;
    if (a->real_unit != b->real_unit)
        return a->real_unit ? 1 : -1;
    return (a->eps > b->eps) - (a->eps < b->eps);
}

/* A gate's results are matched by the check's name, and any others by their question alone. */
static bool is_comparable(const struct trial *trial, const struct qv_past_run *past)
{
    unsigned leeway = QV_LEEWAY_SHARD | QV_LEEWAY_EVIDENCE | QV_LEEWAY_ROWS | QV_LEEWAY_SEARCH |
                      QV_LEEWAY_RELEASE;
    json_t *name = qv_record_text(trial->check->name);
    const json_t *past_name = json_object_get(past->header, "check");
    bool named = !past_name || json_equal(name, past_name);
    json_decref(name);
    return named &&
           qv_identity_check(past->header, trial->run->header, leeway, &(struct qv_error){0});
}

static struct past *list_past(const struct trial *trial, const struct qv_archive *baseline,
                              size_t *count, bool *by_contents)
{
    size_t most = 1;
    *by_contents = trial->run->entries->sample != 0;
    for (const struct qv_past_run *run = baseline->runs; run < baseline->runs + baseline->count;
         run++)
        if (run->count && is_comparable(trial, run)) {
            most += run->count;
            *by_contents &= run->entries->sample != 0;
        }
    struct past *list = calloc(most, sizeof *list);
    *count = 0;
    for (size_t r = 0; list && r < baseline->count; r++) {
        const struct qv_past_run *run = &baseline->runs[r];
        for (size_t k = 0, end = is_comparable(trial, run) ? run->count : 0; k < end; k++)
            list[(*count)++] = past_of(run, &run->entries[k], *by_contents);
    }
    if (list)
        qsort(list, *count, sizeof *list, by_query);
    return list;
}

static bool has_regressed(const struct qv_past_run *run, const struct qv_answer *before,
                          const struct qv_answer *now, char *what)
{
    if (!qv_field_is(run->header, "command", "radius")) {
        snprintf(what, MESSAGE_BYTES, "was verified, is %s", qv_outcome_name(now->outcome));
        return before->outcome == QV_OUTCOME_VERIFIED && now->outcome != QV_OUTCOME_VERIFIED;
    }
    snprintf(what, MESSAGE_BYTES, "the proved radius was %s, is %s",
             qv_numeral(before->proved, 4).text, qv_numeral(now->proved, 4).text);
    return !isnan(before->proved) && !(now->proved * (now->real_unit ? 1 + RADIUS_NOISE : 1) >=
                                       fmin(before->proved, now->eps));
}

static bool judge_regressions(struct trial *trial, const struct qv_archive *baseline)
{
    const struct qv_past_run *run = trial->run;
    const struct qv_limit *limit = &trial->check->limits[QV_MAX_REGRESSIONS];
    size_t count;
    bool by_contents;
    struct past *list = list_past(trial, baseline, &count, &by_contents);
    if (!list)
        return false;
    json_t *examples = json_array();
    size_t compared = 0;
    size_t regressions = 0;
    for (size_t k = 0; k < run->count; k++) {
        struct past now = past_of(run, &run->entries[k], by_contents);
        const struct past *before = bsearch(&now, list, count, sizeof now, by_query);
        char what[MESSAGE_BYTES];
        compared += before != NULL;
        if (before && has_regressed(run, before->entry, now.entry, what)) {
            regressions++;
            add_example(examples, run, now.entry, what);
        }
    }
    free(list);
    const char *name = qv_limit_key(QV_MAX_REGRESSIONS);
    if (compared)
        conclude(trial, name, qv_limit_holds(QV_MAX_REGRESSIONS, limit, regressions, compared),
                 examples, "%zu regressed of the %zu queries that the baseline has too; allows %s",
                 regressions, compared, limit->text);
    else
        conclude(trial, name, false, examples,
                 "the baseline has none of these queries; give a new check 'baseline = none'");
    return true;
}

static json_t *overflows_of(const struct qv_past_run *run)
{
    json_t *examples = json_array();
    for (size_t k = 0; k < json_array_size(run->others); k++) {
        const json_t *record = json_array_get(run->others, k);
        if (qv_field_is(record, "type", "layer") &&
            !qv_field_is(record, "overflow", "impossible") &&
            json_array_size(examples) < MOST_EXAMPLES)
            json_array_append_new(examples,
                                  json_sprintf("%s: overflow is %s", qv_field_text(record, "name"),
                                               qv_field_text(record, "overflow")));
    }
    return examples;
}

json_t *qv_judge_check(const struct qv_gate_check *check, const struct qv_past_run *run,
                       enum qv_exit status, const struct qv_archive *baseline,
                       struct qv_error *error)
{
    static const char *const endings[] = {[QV_EXIT_SUCCESS] = "no accumulator can overflow",
                                          [QV_EXIT_FALSIFIED] = "an overflow is reachable",
                                          [QV_EXIT_UNKNOWN] = "an overflow could not be ruled out"};
    struct trial trial = {check, run, json_array()};
    bool judged = true;
    if (!qv_limit_applies(QV_MAX_REGRESSIONS, check->command->name)) {
        conclude(&trial, check->command->name, status == QV_EXIT_SUCCESS, overflows_of(run), "%s",
                 endings[status < QV_EXIT_UNKNOWN ? status : QV_EXIT_UNKNOWN]);
    } else if (run->count ? qv_run_check_finished(run, error)
                          : qv_fail(error, "%s holds no queries", run->path)) {
        for (size_t radius = 0; radius < qv_run_radius_count(run); radius++)
            judged &= judge_radius(&trial, radius);
        judged &= !check->limits[QV_MIN_MEDIAN_RADIUS].text || judge_median(&trial);
        judged &= !baseline->count || judge_regressions(&trial, baseline);
    }
    if (error->fault == QV_FAULT_NONE && ((judged && trial.requirements) || qv_fail_memory(error)))
        return trial.requirements;
    json_decref(trial.requirements);
    return NULL;
}

size_t qv_judge_failures(const json_t *requirements)
{
    size_t failures = 0;
    for (size_t k = 0; k < json_array_size(requirements); k++) {
        const json_t *record = json_array_get(requirements, k);
        failures += qv_field_is(record, "type", "requirement") &&
                    !json_is_true(json_object_get(record, "passed"));
    }
    return failures;
}
