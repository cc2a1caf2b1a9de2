#include "support/program.h"

#include "base/arena.h"
#include "read/npy.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 64, OPEN_FOLDERS = 8 };

/* Each test is a process of its own. */
static char *folder;
static struct qv_arena arena;
static json_t *kept;

void scratch_enter(void)
{
    const char *base = getenv("TMPDIR");
    cr_assert_geq(asprintf(&folder, "%s/qverify-test-XXXXXX", base ? base : "/tmp"), 0);
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    kept = json_array();
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void scratch_leave(void)
{
    nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    free(folder);
    json_decref(kept);
    qv_arena_release(&arena);
}

void scratch_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

void scratch_npy(const char *path, enum qv_type type, struct qv_shape shape, const double *values)
{
    struct qv_error error = {0};
    size_t count = qv_shape_size(&shape);
    struct qv_array array = {type, shape, qv_arena_take(&arena, count, qv_type_size(type))};
    qv_type_store(type, values, count, array.data);
    cr_assert(qv_npy_write(path, &array, &error), "%s", error.message);
}

const char *scratch_read(const char *path)
{
    struct qv_error error = {0};
    struct qv_bytes bytes;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return "";
    cr_assert(qv_file_read(path, (size_t)1 << 30, &bytes, &error), "%s", error.message);
    const char *text = qv_arena_text(&arena, (const char *)bytes.data, bytes.size);
    qv_file_release(&bytes);
    return text;
}

const double *scratch_values(const char *path, struct qv_array *form)
{
    struct qv_error error = {0};
    struct qv_array array;
    cr_assert(qv_npy_read(path, &array, &error), "%s", error.message);
    size_t count = qv_shape_size(&array.shape);
    double *values = QV_NEW(&arena, double, count);
    qv_type_load(array.type, array.data, count, values);
    if (form)
        *form = (struct qv_array){array.type, array.shape, values};
    qv_array_release(&array);
    return values;
}

pid_t program_start(const char *const *arguments)
{
    return program_start_as(PROGRAM, arguments);
}

pid_t program_start_as(const char *path, const char *const *arguments)
{
    const char *words[MOST_ARGUMENTS] = {path};
    for (size_t k = 0; arguments[k]; k++) {
        cr_assert_lt(k + 2, MOST_ARGUMENTS);
        words[k + 1] = arguments[k];
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    /* A shell starts background jobs with Ctrl-C ignored, which the program would respect. */
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    int failure = posix_spawn(&pid, path, &actions, &attributes, (char **)words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert_eq(failure, 0, "cannot start %s: %s", path, strerror(failure));
    return pid;
}

static const json_t *field_of(const json_t *record, const char *field)
{
    for (const char *dot; (dot = strchr(field, '.')); field = dot + 1)
        record = json_object_getn(record, field, (size_t)(dot - field));
    return json_object_get(record, field);
}

const char *text_of(const json_t *record, const char *field)
{
    const char *text = json_string_value(field_of(record, field));
    return text ? text : "";
}

double number_of(const json_t *record, const char *field)
{
    const json_t *value = field_of(record, field);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static bool comes_after(const json_t *a, const json_t *b)
{
    double rows = number_of(a, "index") - number_of(b, "index");
    return rows > 0 || (rows == 0 && number_of(a, "eps") > number_of(b, "eps"));
}

static void read_records(struct outcome *outcome)
{
    json_array_append_new(kept, outcome->records = json_array());
    json_array_append_new(kept, outcome->queries = json_array());
    for (const char *line = outcome->out, *end; *outcome->out == '{' && *line; line = end + 1) {
        end = strchr(line, '\n');
        json_t *record = end ? json_loadb(line, (size_t)(end - line), 0, NULL) : NULL;
        cr_assert(record, "not a whole line of JSON: %.200s", line);
        json_array_append_new(outcome->records, record);
        const char *type = text_of(record, "type");
        outcome->run = strcmp(type, "run") == 0 ? record : outcome->run;
        outcome->summary = strcmp(type, "summary") == 0 ? record : NULL;
        size_t at = json_array_size(outcome->queries);
        while (at && comes_after(json_array_get(outcome->queries, at - 1), record))
            at--;
        if (strcmp(type, "query") == 0)
            json_array_insert(outcome->queries, at, record);
    }
}

struct outcome program_wait(pid_t pid)
{
    int status;
    cr_assert_eq(waitpid(pid, &status, 0), pid);
    struct outcome outcome = {.status =
                                  WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                              .out = scratch_read("stdout"),
                              .err = scratch_read("stderr")};
    cr_assert(!strstr(outcome.err, "Sanitizer") && !strstr(outcome.err, "runtime error:"), "%s",
              outcome.err);
    read_records(&outcome);
    return outcome;
}

void program_check_refusal(struct outcome outcome, const char *words)
{
    cr_expect(outcome.status == 3 && strstr(outcome.err, words),
              "wanted a refusal with '%s', got status %d and: %s", words, outcome.status,
              outcome.err);
}

const char *verdicts_of(struct outcome outcome)
{
    size_t count = json_array_size(outcome.queries);
    char *letters = QV_NEW(&arena, char, count + 1);
    for (size_t k = 0; k < count; k++)
        letters[k] = text_of(query_at(outcome, k), "verdict")[0];
    return letters;
}
