#include "cli/release/spec_text.h"

#include "base/file.h"

#include <ctype.h>
#include <string.h>

enum { MOST_BYTES = 1 << 20, MOST_LINES = 4096 };

struct scanner {
    struct qv_spec_text *text;
    struct qv_arena *arena;
    struct qv_error *error;
    size_t number;
};

static char *trim(char *text)
{
    text += strspn(text, " \t");
    for (char *end = strchr(text, 0); end > text && strchr(" \t", end[-1]);)
        *--end = 0;
    return text;
}

/* A comment starts at a '#' that starts a word. */
static char *without_comment(char *text)
{
    for (char *at = text; (at = strchr(at, '#')); at++)
        if (at == text || strchr(" \t", at[-1])) {
            *at = 0;
            break;
        }
    return trim(text);
}

static bool add_section(struct scanner *scanner, const char *name)
{
    struct qv_spec_text *text = scanner->text;
    text->sections =
        qv_arena_grow(scanner->arena, text->sections, text->count, sizeof *text->sections);
    if (!text->sections)
        return qv_fail_memory(scanner->error);
    text->sections[text->count++] = (struct qv_spec_section){name, scanner->number, 0, NULL};
    return true;
}

static bool scan_version(struct scanner *scanner, char *line)
{
    line = without_comment(line);
    if (strncasecmp(line, "gate", 4) != 0 || !line[4] || !strchr(" \t", line[4]))
        return qv_fail(scanner->error, "a gate's file starts with the line 'gate 1'");
    const char *version = trim(line + 4);
    return strcmp(version, "1") == 0
               ? add_section(scanner, "")
               : qv_fail(scanner->error, "'gate %.40s' is not supported; 'gate 1' is", version);
}

static bool scan_heading(struct scanner *scanner, char *line)
{
    char *end = strchr(line = without_comment(line), 0) - 1;
    if (*end != ']')
        return qv_fail(scanner->error, "a check's name stands alone on its line, as [name]");
    *end = 0;
    const char *name = trim(line + 1);
    return *name ? add_section(scanner, name) : qv_fail(scanner->error, "the check has no name");
}

static char *scan_value(struct scanner *scanner, char *text)
{
    text = trim(text);
    if (*text != '"' && *text != '\'')
        return without_comment(text);
    char *close = strchr(text + 1, *text);
    if (!close || *without_comment(close + 1)) {
        qv_error_set(scanner->error, QV_FAULT_INPUT, "the quotes do not enclose the whole value");
        return NULL;
    }
    *close = 0;
    return text + 1;
}

static bool scan_setting(struct scanner *scanner, char *line)
{
    char *equals = strchr(line, '=');
    if (!equals || equals == line || memchr(line, ':', (size_t)(equals - line)))
        return qv_fail(scanner->error, "'%.60s' is neither 'key = value' nor a [check]", line);
    *equals = 0;
    char *key = trim(line + strspn(line, "-"));
    for (char *at = key; *at; at++)
        *at = *at == '_' || *at == ' ' ? '-' : (char)tolower((unsigned char)*at);
    const char *value = scan_value(scanner, equals + 1);
    if (!value || !*value)
        return qv_fail(scanner->error, "%.60s has no value", key);
    struct qv_spec_section *section = &scanner->text->sections[scanner->text->count - 1];
    section->lines =
        qv_arena_grow(scanner->arena, section->lines, section->count, sizeof *section->lines);
    if (!section->lines)
        return qv_fail_memory(scanner->error);
    section->lines[section->count++] = (struct qv_spec_line){key, value, scanner->number, false};
    return true;
}

static bool scan_line(struct scanner *scanner, char *line)
{
    if (scanner->number > MOST_LINES)
        return qv_fail(scanner->error, "beyond the limit of %d lines", MOST_LINES);
    if (!*line || *line == '#' || *line == ';')
        return true;
    if (!scanner->text->count)
        return scan_version(scanner, line);
    return *line == '[' ? scan_heading(scanner, line) : scan_setting(scanner, line);
}

/* Pasting from a web page brings in no-break spaces, which look like any other. */
static void replace_no_break_spaces(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool space = from[0] == '\xc2' && from[1] == '\xa0';
        from += space;
        *to++ = space ? ' ' : *from;
    }
    *to = 0;
}

bool qv_spec_text_read(const char *path, struct qv_spec_text *text, struct qv_arena *arena,
                       struct qv_error *error)
{
    *text = (struct qv_spec_text){0};
    struct qv_bytes bytes;
    if (!qv_file_read(path, MOST_BYTES, &bytes, error))
        return false;
    char *at = qv_arena_text(arena, (const char *)bytes.data, bytes.size);
    bool binary = memchr(bytes.data, 0, bytes.size) != NULL;
    qv_file_release(&bytes);
    if (!at)
        return qv_fail_memory(error);
    if (binary)
        return qv_fail(error, "%s: not a gate's file, which is text in UTF-8 (and not UTF-16)",
                       path);
    at += strncmp(at, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    replace_no_break_spaces(at);
    struct scanner scanner = {text, arena, error, 0};
    for (char *line = at; *line; line = at) {
        char *end = line + strcspn(line, "\r\n");
        at = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
        *end = 0;
        scanner.number++;
        if (!scan_line(&scanner, trim(line)))
            return qv_fail_in(error, "%s: line %zu", path, scanner.number);
    }
    return text->count > 1 ||
           qv_fail(error,
                   "%s has no check. A gate's file is 'gate 1', the model and the samples, "
                   "and a [name] line for each check",
                   path);
}
