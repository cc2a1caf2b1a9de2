#include "cli/release/spec.h"

#include "read/word.h"
#include "verify/text.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_EDITS = 2, MOST_STEM = 100 };
enum own_key { MODEL, COMMAND, BASELINE, RESULTS, OWN_KEYS };

static const char *const own_keys[] = {"model", "command", "baseline", "results"};

/* The gate decides these itself. */
static const unsigned reserved_groups = QV_GROUP_JSON | QV_GROUP_OUTPUT | QV_GROUP_SHARD |
                                        QV_GROUP_RESUME | QV_GROUP_GATE | QV_GROUP_ROOT;

struct key {
    enum { OWN, LIMIT, OPTION } kind;
    size_t position;
    struct qv_option_row row;
};

static bool find_key(const char *name, struct key *key, struct qv_error *error)
{
    struct key nearest = {0};
    size_t least = SIZE_MAX;
    for (size_t k = 0; least && k < OWN_KEYS + QV_LIMIT_COUNT + qv_option_count(); k++) {
        if (k < OWN_KEYS)
            *key = (struct key){.kind = OWN, .position = k};
        else if (k < OWN_KEYS + QV_LIMIT_COUNT)
            *key = (struct key){.kind = LIMIT, .position = k - OWN_KEYS};
        else
            *key = (struct key){OPTION, 0, qv_option_row(k - OWN_KEYS - QV_LIMIT_COUNT)};
        if (key->kind != OPTION)
            snprintf(key->row.name, sizeof key->row.name, "%s",
                     key->kind == OWN ? own_keys[k] : qv_limit_key(key->position));
        size_t edits = qv_text_distance(key->row.name, name);
        if (edits && key->kind == LIMIT && strcmp(key->row.name + strlen("min-"), name) == 0)
            edits = 1;
        nearest = edits < least ? *key : nearest;
        least = edits < least ? edits : least;
    }
    if (least > MOST_EDITS)
        return qv_fail(error, "there is no key '%s'", name);
    if (least)
        return qv_fail(error, "there is no key '%s'; did you mean %s?", name, nearest.row.name);
    return key->kind != OPTION || !(key->row.group & reserved_groups) ||
           qv_fail(error, "%s belongs on the command line", name);
}

static const struct qv_spec_line *find_line(const struct qv_spec_section *section, const char *key)
{
    for (size_t k = 0; k < section->count; k++)
        if (strcmp(section->lines[k].key, key) == 0)
            return &section->lines[k];
    return NULL;
}

static bool check_keys(const struct qv_spec *spec, const struct qv_spec_section *section,
                       struct qv_error *error)
{
    for (size_t k = 0; k < section->count; k++) {
        const struct qv_spec_line *line = &section->lines[k];
        const struct qv_spec_line *first = find_line(section, line->key);
        struct key key;
        if (find_key(line->key, &key, error) && first != line && key.row.kind != QV_OPTION_REPEATED)
            qv_error_set(error, QV_FAULT_INPUT, "%s is already given on line %zu", line->key,
                         first->number);
        if (error->fault != QV_FAULT_NONE)
            return qv_fail_in(error, "%s: line %zu", spec->path, line->number);
    }
    return true;
}

static const char *beside_spec(struct qv_spec *spec, const char *path)
{
    int folder = *path == '/' ? 0 : (int)(basename(spec->path) - spec->path);
    size_t size = (size_t)folder + strlen(path) + 1;
    char *joined = qv_arena_take(&spec->arena, size, 1);
    if (joined)
        snprintf(joined, size, "%.*s%s", folder, spec->path, path);
    return joined ? joined : path;
}

/* Spellings that a file invites and a command line does not: "yes", "CMSIS-NN", "1, 2", "2 lsb". */
static const char *option_text(struct qv_spec *spec, const struct qv_option_row *row,
                               const char *value)
{
    if (row->kind == QV_OPTION_FLAG)
        return qv_word_among(value, strlen(value), "true|yes|on")    ? "true"
               : qv_word_among(value, strlen(value), "false|no|off") ? "false"
                                                                     : value;
    if (row->kind == QV_OPTION_FILE || row->group & QV_GROUP_EVIDENCE)
        return beside_spec(spec, value);
    char *text = qv_arena_text(&spec->arena, value, strlen(value));
    if (!text || row->kind == QV_OPTION_REPEATED || row->group & QV_GROUP_OPTIMIZE)
        return value;
    size_t used = 0;
    bool word = false;
    for (const char *at = value; *at; at++) {
        /* A lone letter, as in 1E-2 or 28X28, stays as results from a command line record it. */
        word =
            *at != ',' && (word || (isalpha((unsigned char)*at) && isalpha((unsigned char)at[1])));
        char next = at[strspn(at, " ")];
        bool idle = *at == ' ' && used &&
                    (strchr(",:/", text[used - 1]) || strchr(",:/", next) ||
                     (isdigit((unsigned char)text[used - 1]) && isalpha((unsigned char)next)));
        if (!idle)
            text[used++] = (char)(word ? tolower((unsigned char)*at) : *at);
    }
    text[used] = 0;
    return text;
}

static bool applies(const struct key *key, const struct qv_command *command)
{
    if (key->kind == OPTION)
        return key->row.group & command->groups;
    if (key->kind == LIMIT)
        return qv_limit_applies(key->position, command->name);
    return key->position <= COMMAND || qv_limit_applies(QV_MAX_REGRESSIONS, command->name);
}

static bool is_none(const char *value)
{
    return strcasecmp(value, "none") == 0;
}

static bool has_any(const struct qv_spec_section *section, const char *keys)
{
    for (const struct qv_spec_line *line = section->lines; line < section->lines + section->count;
         line++)
        if (qv_word_among(line->key, strlen(line->key), keys) && !is_none(line->value))
            return true;
    return false;
}

/* A check that names its own kind of region leaves out what describes another. Comparisons,
 * patterns and audits make no certificates, and an audit covers all inputs. */
static bool is_inherited(const char *key, const struct qv_gate_check *check,
                         const struct qv_spec_section *top, const struct qv_spec_section *own)
{
    size_t length = strlen(key);
    bool flips = find_line(own, "bit-flips") || find_line(top, "bit-flips");
    bool calibrated = find_line(own, "calibrate") || find_line(top, "calibrate");
    if (has_any(own, "vnnlib"))
        return !qv_word_among(key, length,
                              "inputs|labels|select|eps|assert|patch|pixels|brightness|grid") &&
               (calibrated || !qv_word_among(key, length, "scale|mean|std|layout"));
    if (has_any(own, "brightness") && qv_word_among(key, length, "eps|grid"))
        return false;
    if (has_any(own, "patch|pixels|brightness") &&
        qv_word_among(key, length, "patch|pixels|brightness|certificates"))
        return false;
    if (strcmp(check->command->name, "compare") == 0)
        return !qv_word_among(key, length, "certificates|assert|ties");
    if (strcmp(check->command->name, "audit") != 0)
        return true;
    return !qv_word_among(key, length, "certificates|trust") &&
           (flips || !qv_word_among(key, length, "inputs|labels|select")) &&
           (flips || calibrated || !qv_word_among(key, length, "scale|layout"));
}

static bool apply(struct qv_spec *spec, struct qv_gate_check *check, const struct key *key,
                  struct qv_spec_line *line, struct qv_error *error)
{
    const char *value = line->value;
    if (is_none(value) && key->row.kind != QV_OPTION_CHOICE)
        return true;
    if (key->kind == LIMIT)
        return qv_limit_parse(key->position, value, &check->limits[key->position], error);
    if (key->kind == OPTION)
        return qv_options_set(check->options, line->key,
                              line->value = option_text(spec, &key->row, value), error);
    const char **paths[OWN_KEYS] = {
        [MODEL] = &check->model, [BASELINE] = &check->baseline, [RESULTS] = &check->results};
    if (paths[key->position])
        *paths[key->position] = line->value = beside_spec(spec, value);
    return true;
}

/* A line at the top is for the checks that can take it and do not have that key themselves. */
static bool take_lines(struct qv_spec *spec, struct qv_gate_check *check,
                       struct qv_spec_section *section, const struct qv_spec_section *own,
                       struct qv_error *error)
{
    for (size_t k = 0; k < section->count; k++) {
        struct qv_spec_line *line = &section->lines[k];
        struct key key;
        if (!find_key(line->key, &key, error))
            return false;
        bool fits = applies(&key, check->command) &&
                    (section == own || is_inherited(line->key, check, section, own));
        line->used |= fits;
        if (section != own && (!fits || find_line(own, line->key)))
            continue;
        struct qv_spec_line *kept = &check->section.lines[check->section.count++];
        *kept = *line;
        if (!(fits ? apply(spec, check, &key, kept, error)
                   : qv_fail(error, "%s does not take %s", check->command->name, line->key)))
            return qv_fail_in(error, "%s: line %zu", spec->path, line->number);
    }
    return true;
}

static bool choose_command(const struct qv_spec *spec, struct qv_gate_check *check,
                           const struct qv_spec_section *top, const struct qv_spec_section *own,
                           struct qv_error *error)
{
    const struct qv_spec_line *line = find_line(own, own_keys[COMMAND]);
    line = line ? line : find_line(top, own_keys[COMMAND]);
    const char *name = line ? line->value : "verify";
    static const char *const known[] = {"verify", "radius", "audit", "compare"};
    for (size_t k = 0; k < QV_COUNT(known); k++)
        if (strcasecmp(name, known[k]) == 0)
            check->command = qv_command_find(known[k]);
    return check->command ||
           qv_fail(error, "%s: line %zu: the command is verify, radius, audit or compare, not '%s'",
                   spec->path, line ? line->number : own->number, name);
}

static bool name_files(struct qv_spec *spec, struct qv_gate_check *check, struct qv_error *error)
{
    char *stem = qv_arena_text(&spec->arena, check->name, strlen(check->name));
    if (!(check->stem = stem))
        return qv_fail_memory(error);
    if (strlen(stem) > MOST_STEM)
        return qv_fail(error, "the name is longer than %d bytes", MOST_STEM);
    char *valid = qv_text_valid(stem);
    bool unicode = valid && strcmp(valid, stem) == 0;
    free(valid);
    for (unsigned char *at = (unsigned char *)stem; *at; at++)
        *at = isalnum(*at) || *at == '-' || (unicode && *at > SCHAR_MAX) ? *at : '_';
    for (const struct qv_gate_check *other = spec->checks; other < check; other++)
        if (strcasecmp(other->stem, stem) == 0)
            return qv_fail(error, "the check on line %zu has the same name, or one too like it",
                           other->section.number);
    return true;
}

/* What is not said is strict: all is verified, and nothing has got worse. */
static bool complete(struct qv_gate_check *check, struct qv_error *error)
{
    const char *command = check->command->name;
    struct qv_limit *limits = check->limits;
    if (!limits[QV_MIN_VERIFIED].text && qv_limit_applies(QV_MIN_VERIFIED, command))
        limits[QV_MIN_VERIFIED] = (struct qv_limit){"100%", 100, true};
    if (!check->model)
        return qv_fail(error, "there is no model; add a line such as 'model = network.tflite'");
    if (!limits[QV_MIN_MEDIAN_RADIUS].text && qv_limit_applies(QV_MIN_MEDIAN_RADIUS, command))
        return qv_fail(error, "a radius check needs min-median-radius");
    if (limits[QV_MAX_REGRESSIONS].text && !check->baseline &&
        !find_line(&check->section, own_keys[BASELINE]))
        return qv_fail(error, "max-regressions needs a baseline, or 'baseline = none' for now");
    if (!limits[QV_MAX_REGRESSIONS].text)
        limits[QV_MAX_REGRESSIONS].text = "0";
    return true;
}

static bool read_check(struct qv_spec *spec, struct qv_spec_section *top,
                       struct qv_spec_section *own, const char *baseline, struct qv_error *error)
{
    struct qv_gate_check *check = &spec->checks[spec->count++];
    *check = (struct qv_gate_check){
        .name = own->name,
        .options = qv_options_new(),
        .section = {own->name, own->number, 0,
                    QV_NEW(&spec->arena, struct qv_spec_line, top->count + own->count)}};
    if (!check->options || !check->section.lines)
        return qv_fail_memory(error);
    if (!choose_command(spec, check, top, own, error) ||
        !take_lines(spec, check, top, own, error) || !take_lines(spec, check, own, own, error))
        return false;
    if (baseline && !find_line(own, own_keys[BASELINE]) &&
        qv_limit_applies(QV_MAX_REGRESSIONS, check->command->name))
        check->baseline = baseline;
    return (name_files(spec, check, error) && complete(check, error)) ||
           qv_spec_blame(spec, check, error);
}

bool qv_spec_read(struct qv_spec *spec, const char *path, const char *baseline,
                  struct qv_error *error)
{
    *spec = (struct qv_spec){.path = path};
    struct qv_spec_text text;
    if (!qv_spec_text_read(path, &text, &spec->arena, error))
        return false;
    if (!(spec->checks = QV_NEW(&spec->arena, struct qv_gate_check, text.count)))
        return qv_fail_memory(error);
    struct qv_spec_section *top = text.sections;
    for (size_t k = 0; k < text.count; k++)
        if (!check_keys(spec, &text.sections[k], error))
            return false;
    for (size_t k = 1; k < text.count; k++)
        if (!read_check(spec, top, &text.sections[k], baseline, error))
            return false;
    for (size_t k = 0; k < top->count; k++)
        if (!top->lines[k].used)
            return qv_fail(error, "%s: line %zu: no check takes %s", path, top->lines[k].number,
                           top->lines[k].key);
    return !qv_arena_failed(&spec->arena) || qv_fail_memory(error);
}

void qv_spec_release(struct qv_spec *spec)
{
    for (size_t k = 0; k < spec->count; k++)
        qv_options_free(spec->checks[k].options);
    qv_arena_release(&spec->arena);
}

/* Messages start with the path or the option that they are about. */
static bool is_about(const char *message, const struct qv_spec_line *line)
{
    bool option = strncmp(message, "--", 2) == 0;
    const char *subject = option ? line->key : line->value;
    message += option ? 2 : 0;
    return strncmp(message, subject, strlen(subject)) == 0 &&
           strchr(": ", message[strlen(subject)]);
}

bool qv_spec_blame(const struct qv_spec *spec, const struct qv_gate_check *check,
                   struct qv_error *error)
{
    size_t number = check->section.number;
    for (size_t k = check->section.count; k-- > 0;)
        if (is_about(error->message, &check->section.lines[k]))
            number = check->section.lines[k].number;
    return qv_fail_in(error, "%s: line %zu, for [%s]", spec->path, number, check->name);
}
