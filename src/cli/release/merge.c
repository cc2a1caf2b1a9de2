/* qverify merge. The parts are the shards of one run, or runs that differ only in --select. */
#include "cli/output.h"
#include "cli/release/archive.h"
#include "verify/identity.h"
#include "verify/record.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_NAMED = 20 };

struct placed_entry {
    struct qv_answer entry;
    const char *path;
};

struct merger {
    const struct qv_invocation *call;
    struct qv_error *error;
    struct qv_arena arena;
    struct qv_archive parts;
    bool sharded;
    struct placed_entry *entries;
    struct qv_tally tally;
};

static size_t shard_field(const struct qv_past_run *run, const char *key)
{
    return qv_field_count(json_object_get(run->header, "shard"), key);
}

static bool check_alike(const struct merger *merger, const struct qv_past_run *run)
{
    const struct qv_past_run *first = merger->parts.runs;
    struct qv_error difference = {0};
    unsigned leeway = QV_LEEWAY_EVIDENCE | (merger->sharded ? QV_LEEWAY_SHARD : QV_LEEWAY_ROWS);
    if (qv_identity_check(run->header, first->header, leeway, &difference) &&
        shard_field(run, "count") != shard_field(first, "count"))
        qv_error_set(&difference, QV_FAULT_INPUT, "another number of shards");
    return difference.fault == QV_FAULT_NONE ||
           qv_fail(merger->error, "%s does not go with %s: it was made with %s", run->path,
                   first->path, difference.message);
}

static int by_shard(const void *left, const void *right)
{
    size_t a = shard_field(left, "index");
    size_t b = shard_field(right, "index");
    return (a > b) - (a < b);
}

/* For parts in the order of their shards, none of them twice. */
static bool name_missing(const struct qv_archive *parts, size_t count, struct qv_error *error)
{
    char list[MOST_NAMED * 24] = "";
    size_t missing = count - parts->count;
    for (size_t shard = 1, at = 0, named = 0; named < missing && named < MOST_NAMED; shard++)
        if (at < parts->count && shard_field(&parts->runs[at], "index") == shard)
            at++;
        else
            snprintf(strchr(list, 0), sizeof list - strlen(list), "%s%zu", named++ ? ", " : "",
                     shard);
    if (missing == 1)
        return qv_fail(error, "shard %s/%zu is missing", list, count);
    return qv_fail(error, "%zu of %zu shards are missing: %s%s", missing, count, list,
                   missing > MOST_NAMED ? " and more" : "");
}

static bool check_shards(struct qv_archive *parts, struct qv_error *error)
{
    size_t count = shard_field(parts->runs, "count");
    qsort(parts->runs, parts->count, sizeof *parts->runs, by_shard);
    for (const struct qv_past_run *run = parts->runs; run < parts->runs + parts->count; run++) {
        size_t index = shard_field(run, "index");
        if (index < 1 || index > count || count == SIZE_MAX)
            return qv_fail(error, "%s: its shard is not one from 1 to N", run->path);
        if (run > parts->runs && by_shard(run - 1, run) == 0)
            return qv_fail(error, "shard %zu/%zu is given twice: in %s and in %s", index, count,
                           run[-1].path, run->path);
    }
    return parts->count == count || name_missing(parts, count, error);
}

static bool check_parts(struct merger *merger)
{
    struct qv_archive *parts = &merger->parts;
    merger->sharded = json_object_get(parts->runs->header, "shard") != NULL;
    for (size_t k = 1; k < parts->count; k++)
        if (!check_alike(merger, &parts->runs[k]))
            return false;
    if (merger->sharded && !check_shards(parts, merger->error))
        return false;
    for (const struct qv_past_run *run = parts->runs; run < parts->runs + parts->count; run++)
        if (!qv_run_check_finished(run, merger->error))
            return merger->sharded && qv_fail_in(merger->error, "shard %zu/%zu",
                                                 shard_field(run, "index"), parts->count);
    return true;
}

static bool gather(struct merger *merger)
{
    const struct qv_archive *parts = &merger->parts;
    struct qv_tally *tally = &merger->tally;
    size_t count = 0;
    for (size_t k = 0; k < parts->count; k++)
        count += parts->runs[k].count;
    struct placed_entry *all = merger->entries = QV_NEW(&merger->arena, struct placed_entry, count);
    if (!count)
        return qv_fail(merger->error, "%s holds no queries", parts->runs->path);
    if (!all)
        return qv_fail_memory(merger->error);
    for (const struct qv_past_run *run = parts->runs; run < parts->runs + parts->count; run++) {
        tally->seconds += fmax(qv_field_number(run->summary, "seconds"), 0);
        for (size_t k = 0; k < run->count; k++) {
            tally->outcomes[run->entries[k].outcome]++;
            all[tally->total++] = (struct placed_entry){run->entries[k], run->path};
        }
    }
    qsort(all, count, sizeof *all, qv_answer_compare);
    for (size_t k = 1; k < count; k++)
        if (qv_answer_compare(&all[k - 1], &all[k]) == 0)
            return qv_fail(merger->error, "row %zu is answered twice: in %s and in %s",
                           all[k].entry.index, all[k - 1].path, all[k].path);
    return true;
}

static json_t *joined_selection(const struct qv_archive *parts)
{
    json_t *joined = json_string("");
    for (size_t k = 0; joined && k < parts->count; k++) {
        const json_t *options = json_object_get(parts->runs[k].header, "options");
        json_t *longer = json_sprintf("%s%s%s", json_string_value(joined), k ? "," : "",
                                      qv_field_text(options, "select"));
        json_decref(joined);
        joined = longer;
    }
    return joined;
}

static json_t *merged_header(const struct merger *merger)
{
    json_t *header = json_deep_copy(merger->parts.runs->header);
    json_t *options = json_object_get(header, "options");
    json_object_del(header, "shard");
    json_object_del(options, "shard");
    json_object_del(options, "json");
    if (!merger->sharded && merger->parts.count > 1) {
        /* These described the rows of one part. */
        json_object_del(header, "digests");
        json_object_set_new(header, "accuracy", json_null());
        json_object_set_new(options, "select", joined_selection(&merger->parts));
    }
    return qv_record_with(header, "queries", json_integer((json_int_t)merger->tally.total));
}

static bool write_merged(const struct merger *merger, struct qv_output *output)
{
    struct qv_error *error = merger->error;
    bool written = qv_output_record(output, merged_header(merger), error);
    for (size_t k = 0; written && k < merger->tally.total; k++) {
        const struct placed_entry *placed = &merger->entries[k];
        written = qv_output_record(
            output, qv_journal_fetch(placed->path, placed->entry.offset, error), error);
    }
    for (size_t k = 0; k < merger->parts.count; k++) {
        const json_t *others = merger->parts.runs[k].others;
        for (size_t j = 0; written && j < json_array_size(others); j++)
            written = qv_output_record(output, json_incref(json_array_get(others, j)), error);
    }
    return written && qv_output_record(output, qv_record_summary(&merger->tally), error);
}

static void deliver(const struct merger *merger)
{
    const struct qv_options *options = merger->call->options;
    const char *name = options->json.text ? options->json.text : options->output.text;
    struct qv_output output;
    if (!qv_output_open(&output, merger->call, name ? name : "-", merger->error))
        return;
    FILE *people = qv_output_people(&output);
    write_merged(merger, &output);
    if (!qv_output_close(&output, merger->error))
        return;
    fprintf(people, "%zu queries from %zu %s: ", merger->tally.total, merger->parts.count,
            merger->parts.count == 1 ? "part" : "parts");
    qv_print_outcomes(people, merger->tally.outcomes);
    fputc('\n', people);
}

enum qv_exit qv_command_merge(const struct qv_invocation *call, struct qv_error *error)
{
    struct merger merger = {.call = call, .error = error};
    if (call->options->json.text && call->options->output.text)
        qv_error_set(error, QV_FAULT_INPUT, "merge writes one file: give --json or --output");
    else if (qv_archive_read_all(&merger.parts, call->operands, call->operand_count, error) &&
             check_parts(&merger) && gather(&merger))
        deliver(&merger);
    qv_archive_release(&merger.parts);
    qv_arena_release(&merger.arena);
    return qv_exit_of(&merger.tally);
}
