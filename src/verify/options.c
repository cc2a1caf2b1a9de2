#include "verify/options.h"

#include "base/range.h"
#include "verify/numbers.h"
#include "verify/text.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_JOBS = 1024 };

static const struct qv_option_row rows[] = {
#define X(id, its_group, its_kind, its_argument, its_initial, its_help) \
    {.name = #id,                                                       \
     .group = QV_GROUP_##its_group,                                     \
     .kind = QV_OPTION_##its_kind,                                      \
     .argument = (its_argument),                                        \
     .initial = (its_initial),                                          \
     .help = (its_help),                                                \
     .offset = offsetof(struct qv_options, id)},
    QV_OPTIONS(X)
#undef X
#define X(id, its_initial, its_least, its_most, its_choices, its_help) \
    {.name = #id,                                                      \
     .group = QV_GROUP_SEARCH,                                         \
     .argument = (its_choices),                                        \
     .help = (its_help),                                               \
     .offset = offsetof(struct qv_options, id),                        \
     .setting = true,                                                  \
     .preset = (its_initial),                                          \
     .least = (its_least),                                             \
     .most = (its_most)},
        QV_SETTINGS(X)
#undef X
};

size_t qv_option_count(void)
{
    return QV_COUNT(rows);
}

struct qv_option_row qv_option_row(size_t position)
{
    struct qv_option_row row = rows[position];
    for (char *mark = row.name; (mark = strchr(mark, '_'));)
        *mark = '-';
    if (row.setting) {
        bool words = row.argument && row.argument[0];
        row.kind = words ? QV_OPTION_CHOICE : QV_OPTION_WHOLE;
        row.argument = words ? row.argument : "N";
    }
    return row;
}

bool qv_option_find(const char *name, struct qv_option_row *row, struct qv_error *error)
{
    size_t least = SIZE_MAX;
    for (size_t k = 0; least && k < QV_COUNT(rows); k++) {
        struct qv_option_row candidate = qv_option_row(k);
        size_t edits = qv_text_distance(candidate.name, name);
        if (edits && strncmp(candidate.name, name, strlen(candidate.name)) == 0)
            edits = 1;
        if (edits < least) {
            least = edits;
            *row = candidate;
        }
    }
    if (least > 2)
        return qv_fail(error, "there is no option --%s", name);
    return !least || qv_fail(error, "there is no option --%s; did you mean --%s?", name, row->name);
}

static struct qv_option *slot(struct qv_options *options, const struct qv_option_row *row)
{
    return (struct qv_option *)((char *)options + row->offset);
}

/* Word `position` of a list joined by '|', or NULL. */
static const char *word_at(const char *words, size_t position, size_t *length)
{
    for (; words && position; position--)
        words = strchr(words, '|') ? strchr(words, '|') + 1 : NULL;
    *length = words ? strcspn(words, "|") : 0;
    return words;
}

static bool parse_choice(const char *words, struct qv_option *option, struct qv_error *error)
{
    size_t length;
    const char *word;
    for (option->whole = 0; (word = word_at(words, option->whole, &length)); option->whole++)
        if (strlen(option->text) == length && strncmp(word, option->text, length) == 0)
            return true;
    return qv_fail(error, "'%s' is not one of %s", option->text, words);
}

static bool parse_whole(const struct qv_option_row *row, struct qv_option *option,
                        struct qv_error *error)
{
    bool jobs = row->offset == offsetof(struct qv_options, jobs);
    uint64_t least = row->setting ? (uint64_t)row->least : jobs;
    uint64_t most = row->setting ? (uint64_t)row->most : jobs ? MOST_JOBS : INT64_MAX;
    const char *end = qv_whole_scan(option->text, &option->whole);
    return (end && !*end && option->whole >= least && option->whole <= most) ||
           qv_fail(error, "'%s' is not a whole number from %ju to %ju", option->text,
                   (uintmax_t)least, (uintmax_t)most);
}

static bool parse_seconds(struct qv_option *option, struct qv_error *error)
{
    const char *end = qv_number_scan(option->text, &option->seconds);
    return (end && !*end && option->seconds > 0) ||
           qv_fail(error, "'%s' is not a number of seconds above 0", option->text);
}

static bool parse(const struct qv_option_row *row, struct qv_option *option, struct qv_error *error)
{
    switch (row->kind) {
    case QV_OPTION_FLAG:
        if (!parse_choice("false|true", option, error))
            return false;
        option->text = option->whole ? option->text : NULL;
        return true;
    case QV_OPTION_CHOICE:
        return parse_choice(row->argument, option, error);
    case QV_OPTION_WHOLE:
        return parse_whole(row, option, error);
    case QV_OPTION_SECONDS:
        return parse_seconds(option, error);
    default:
        return option->text[0] || qv_fail(error, "the value is empty");
    }
}

static void reset(struct qv_options *options, const struct qv_option_row *row)
{
    struct qv_option *option = slot(options, row);
    struct qv_error unused = {0};
    *option = (struct qv_option){.text = row->initial, .whole = (uint64_t)row->preset};
    if (row->initial)
        parse(row, option, &unused);
    if (row->setting && row->kind == QV_OPTION_CHOICE) {
        size_t length;
        const char *word = word_at(row->argument, option->whole, &length);
        option->text = qv_arena_text(&options->arena, word, length);
    }
}

static bool assign(struct qv_options *options, const struct qv_option_row *row, const char *value,
                   struct qv_error *error)
{
    struct qv_option option = *slot(options, row);
    option.text = qv_arena_text(&options->arena, value, strlen(value));
    option.given = true;
    option.carried = false;
    if (row->kind == QV_OPTION_REPEATED)
        option.texts = qv_arena_grow(&options->arena, option.texts, option.count, sizeof(char *));
    if (qv_arena_failed(&options->arena))
        return qv_fail_memory(error);
    if (!parse(row, &option, error))
        return qv_fail_in(error, "--%s", row->name);
    if (row->kind == QV_OPTION_REPEATED)
        option.texts[option.count++] = option.text;
    *slot(options, row) = option;
    return true;
}

struct qv_options *qv_options_new(void)
{
    struct qv_options *options = calloc(1, sizeof *options);
    for (size_t k = 0; options && k < QV_COUNT(rows); k++) {
        struct qv_option_row row = qv_option_row(k);
        reset(options, &row);
    }
    if (!options || !qv_arena_failed(&options->arena))
        return options;
    qv_options_free(options);
    return NULL;
}

struct qv_options *qv_options_copy(const struct qv_options *options)
{
    struct qv_options *copy = qv_options_new();
    struct qv_error error = {0};
    for (size_t k = 0; copy && k < QV_COUNT(rows); k++) {
        struct qv_option_row row = qv_option_row(k);
        const struct qv_option *option = qv_option_of(options, &row);
        for (size_t t = 0; t < option->count; t++)
            assign(copy, &row, option->texts[t], &error);
        if (option->given && !option->count)
            assign(copy, &row, option->text ? option->text : "false", &error);
        slot(copy, &row)->carried = option->carried;
    }
    if (error.fault == QV_FAULT_NONE)
        return copy;
    qv_options_free(copy);
    return NULL;
}

void qv_options_free(struct qv_options *options)
{
    if (options)
        qv_arena_release(&options->arena);
    free(options);
}

bool qv_options_set(struct qv_options *options, const char *name, const char *value,
                    struct qv_error *error)
{
    struct qv_option_row row;
    if (!qv_option_find(name, &row, error))
        return false;
    if (value)
        return assign(options, &row, value, error);
    reset(options, &row);
    return !qv_arena_failed(&options->arena) || qv_fail_memory(error);
}

bool qv_options_carry(struct qv_options *options, const char *name, const char *value,
                      struct qv_error *error)
{
    struct qv_option_row row;
    if (!qv_option_find(name, &row, error))
        return false;
    /* A model from a stranger must not name files, or lower the bar for its own proof. */
    bool question = row.group & (QV_GROUP_SAMPLES | QV_GROUP_QUESTION | QV_GROUP_PATTERN) &&
                    row.kind != QV_OPTION_FILE;
    if (!question && strcmp(name, "timeout") != 0)
        return qv_fail(error, "a model cannot carry --%s; give it on the command line", name);
    struct qv_option *option = slot(options, &row);
    if (option->given && !option->carried)
        return true;
    if (!assign(options, &row, row.kind == QV_OPTION_FLAG && !*value ? "true" : value, error))
        return false;
    option->carried = true;
    return true;
}

struct qv_settings qv_options_settings(const struct qv_options *options)
{
#define X(name, ...) .name = (int)options->name.whole,
    return (struct qv_settings){QV_SETTINGS(X)};
#undef X
}

/* A container may see every core of its host, yet get only a few cores' worth of time. */
static double cores_of_quota(void)
{
    char text[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    bool read = file && fgets(text, sizeof text, file);
    if (file)
        fclose(file);
    uint64_t quota;
    uint64_t period;
    const char *next = read ? qv_whole_scan(text, &quota) : NULL;
    return next && *next && qv_whole_scan(next + 1, &period) && period
               ? ceil((double)quota / (double)period)
               : INFINITY;
}

unsigned qv_options_jobs(const struct qv_options *options)
{
    if (options->jobs.given)
        return (unsigned)options->jobs.whole;
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MOST_JOBS;
    return (unsigned)qv_clamp(cores_of_quota(), 1, count);
}
