#include "read/qnn_scan.h"

#include "ir/graph.h"
#include "read/qnn_number.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHOWN = 40, MOST_NUMBERS = 2 * QV_MOST_WEIGHTS };

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool ends_token(const struct qv_scanner *scanner, const char *at)
{
    return at == scanner->end || *at == ' ' || *at == '\t' || *at == '#' || is_line_end(*at);
}

static char lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* Takes the token that stops at `at`, and moves on to the next. */
static inline void advance(struct qv_scanner *scanner, const char *at)
{
    const char *end = scanner->end;
    scanner->taken_line = scanner->line;
    for (bool comment = false; at < end && (comment || ends_token(scanner, at)); at++) {
        comment = *at == '#' || (comment && !is_line_end(*at));
        scanner->line += *at == '\n' || (*at == '\r' && (at + 1 == end || at[1] != '\n'));
    }
    scanner->at = at;
}

struct qv_scanner qv_scan_start(struct qv_bytes bytes, struct qv_arena *arena,
                                struct qv_error *error)
{
    const char *text = bytes.size ? (const char *)bytes.data : "";
    struct qv_scanner scanner = {
        .end = text + bytes.size, .line = 1, .error = error, .arena = arena};
    scanner.last_word = scanner.end;
    while (scanner.last_word > text && !ends_token(&scanner, scanner.last_word - 1))
        scanner.last_word--;
    bool marked = bytes.size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0;
    advance(&scanner, marked ? text + 3 : text);
    return scanner;
}

void qv_scan_release(struct qv_scanner *scanner)
{
    free(scanner->numbers);
}

void qv_scan_stop(struct qv_scanner *scanner, size_t line)
{
    qv_error_locate(scanner->error, "line %zu", line);
    scanner->at = scanner->end;
}

void qv_scan_fail_at(struct qv_scanner *scanner, size_t line, const char *format, ...)
{
    if (!qv_scan_ok(scanner))
        return;
    scanner->error->fault = QV_FAULT_INPUT;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(scanner->error->message, sizeof scanner->error->message, format, arguments);
    va_end(arguments);
    qv_scan_stop(scanner, line);
}

void qv_scan_expected(struct qv_scanner *scanner, const char *what)
{
    struct qv_word word = qv_scan_peek(scanner);
    if (!word.length) {
        qv_scan_fail(scanner, "the file is cut short: expected %s", what);
        return;
    }
    char shown[4 * MOST_SHOWN + 1];
    size_t used = 0;
    for (size_t i = 0; i < word.length && i < MOST_SHOWN; i++) {
        unsigned char c = (unsigned char)word.text[i];
        used += (size_t)snprintf(shown + used, sizeof shown - used,
                                 c >= ' ' && c <= '~' ? "%c" : "\\x%02x", c);
    }
    qv_scan_fail_at(scanner, scanner->line, "expected %s, not '%s'%s", what, shown,
                    word.text + word.length == scanner->end ? "; is the file cut short?" : "");
}

void *qv_scan_allocated(struct qv_scanner *scanner, void *memory)
{
    if (!memory)
        qv_scan_fail(scanner,
                     "the model needs more memory than there is, or than the limit of %zu MiB",
                     QV_MOST_GRAPH_BYTES >> 20);
    return memory;
}

bool qv_word_same(struct qv_word a, struct qv_word b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (lower_case(a.text[i]) != lower_case(b.text[i]))
            return false;
    return true;
}

struct qv_word qv_scan_peek(const struct qv_scanner *scanner)
{
    const char *at = scanner->at;
    while (!ends_token(scanner, at))
        at++;
    return (struct qv_word){scanner->at, (size_t)(at - scanner->at)};
}

struct qv_word qv_scan_word(struct qv_scanner *scanner)
{
    struct qv_word word = qv_scan_peek(scanner);
    advance(scanner, word.text + word.length);
    return word;
}

bool qv_scan_accept(struct qv_scanner *scanner, const char *word)
{
    size_t length = strlen(word);
    if (length > (size_t)(scanner->end - scanner->at) ||
        !ends_token(scanner, scanner->at + length) ||
        !qv_word_same((struct qv_word){scanner->at, length}, (struct qv_word){word, length}))
        return false;
    advance(scanner, scanner->at + length);
    return true;
}

bool qv_scan_once(struct qv_scanner *scanner, const char *word, unsigned *given, unsigned flag)
{
    if (!qv_scan_accept(scanner, word))
        return false;
    if (*given & flag)
        qv_scan_fail(scanner, "'%s' repeats or contradicts what came before it", word);
    *given |= flag;
    return true;
}

size_t qv_scan_choice(struct qv_scanner *scanner, const char *const *words, size_t count)
{
    char list[512] = "one of";
    for (size_t k = 0; k < count; k++)
        if (words[k] && qv_scan_accept(scanner, words[k]))
            return k;
    for (size_t k = 0, listed = 0; k < count; k++)
        if (words[k])
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s %s", listed++ ? "," : "",
                     words[k]);
    qv_scan_expected(scanner, list);
    return 0;
}

static int hexadecimal(char c)
{
    c = lower_case(c);
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -256;
}

/* Decodes the character at *at, before the closing quote. Not positive if it is invalid. */
static int unescape(const char **at, const char *quote)
{
    const char *text = (*at)++;
    if (*text != '\\')
        return (unsigned char)*text;
    (*at)++;
    if (text[1] == '"' || text[1] == '\\')
        return text[1];
    if (lower_case(text[1]) != 'x' || quote - text < 4)
        return 0;
    *at += 2;
    return 16 * hexadecimal(text[2]) + hexadecimal(text[3]);
}

static const char *quoted_text(struct qv_scanner *scanner)
{
    const char *quote = scanner->at + 1;
    for (; quote < scanner->end && *quote != '"' && !is_line_end(*quote); quote++)
        quote += *quote == '\\' && quote + 1 < scanner->end && !is_line_end(quote[1]);
    if (quote == scanner->end || *quote != '"' || !ends_token(scanner, quote + 1)) {
        qv_scan_fail_at(scanner, scanner->line,
                        "quoted text must end on its line, with a quote and then a blank");
        return "";
    }
    char *text = QV_NEW(scanner->arena, char, (size_t)(quote - scanner->at));
    if (!qv_scan_allocated(scanner, text))
        return "";
    size_t length = 0;
    for (const char *at = scanner->at + 1; at < quote;) {
        int c = unescape(&at, quote);
        if (c <= 0) {
            qv_scan_fail_at(scanner, scanner->line,
                            "text holds no zero byte, and its escapes are \\\", \\\\ and \\xNN");
            return "";
        }
        text[length++] = (char)c;
    }
    advance(scanner, quote + 1);
    return text;
}

const char *qv_scan_text(struct qv_scanner *scanner)
{
    struct qv_word word = qv_scan_peek(scanner);
    if (word.length && word.text[0] == '"')
        return quoted_text(scanner);
    if (!word.length || memchr(word.text, 0, word.length) || memchr(word.text, '"', word.length)) {
        qv_scan_expected(scanner, "a word or quoted text");
        return "";
    }
    qv_scan_word(scanner);
    char *text = qv_scan_allocated(scanner, qv_arena_text(scanner->arena, word.text, word.length));
    for (size_t i = 0; text && i < word.length; i++)
        text[i] = lower_case(text[i]);
    return text ? text : "";
}

bool qv_scan_at_number(const struct qv_scanner *scanner)
{
    char c = (char)(scanner->at < scanner->end ? *scanner->at : 0);
    return (c >= '0' && c <= '9') || c == '-' || c == '+' || c == '.';
}

/* No zero byte need follow the text, so a number must start before a blank that will stop it. A
 * whole file ends in a word. */
static const char *parse_number(const struct qv_scanner *scanner, double *value)
{
    return scanner->at < scanner->last_word ? qv_qnn_number_parse(scanner->at, value) : NULL;
}

double qv_scan_number(struct qv_scanner *scanner)
{
    double value = 0;
    const char *stop = parse_number(scanner, &value);
    if (stop && ends_token(scanner, stop) && isfinite(value)) {
        advance(scanner, stop);
        return value;
    }
    qv_scan_expected(scanner, stop && (*stop == ',' || *stop == ';')
                                  ? "numbers with a decimal point and only blanks between them"
                                  : "a finite number");
    return 0;
}

int64_t qv_scan_whole(struct qv_scanner *scanner, int64_t least, int64_t most)
{
    double value = qv_scan_number(scanner);
    if (value >= (double)least && value <= (double)most && value == floor(value))
        return (int64_t)value;
    qv_scan_fail(scanner, "expected a whole number from %lld to %lld, not %.15g", (long long)least,
                 (long long)most, value);
    return least;
}

static bool make_room(struct qv_scanner *scanner)
{
    size_t room = scanner->room ? 2 * scanner->room : 1024;
    double *numbers =
        room <= MOST_NUMBERS ? realloc(scanner->numbers, room * sizeof *numbers) : NULL;
    if (!qv_scan_allocated(scanner, numbers))
        return false;
    scanner->numbers = numbers;
    scanner->room = room;
    return true;
}

static inline void append(struct qv_scanner *scanner, double value)
{
    if (scanner->count < scanner->room || make_room(scanner))
        scanner->numbers[scanner->count++] = value;
}

size_t qv_scan_list(struct qv_scanner *scanner)
{
    size_t before = scanner->count;
    while (qv_scan_at_number(scanner))
        append(scanner, qv_scan_number(scanner));
    return scanner->count - before;
}

size_t qv_scan_row(struct qv_scanner *scanner)
{
    size_t before = scanner->count;
    for (size_t line = scanner->line; scanner->line == line && scanner->at < scanner->end;)
        append(scanner, qv_scan_number(scanner));
    return scanner->count - before;
}

size_t qv_scan_pairs(struct qv_scanner *scanner)
{
    size_t pairs = 0;
    for (size_t line = scanner->line; scanner->line == line && scanner->at < scanner->end;
         pairs++) {
        double first = 0;
        const char *colon = parse_number(scanner, &first);
        if (!colon || *colon != ':' || ends_token(scanner, colon + 1)) {
            qv_scan_expected(scanner, "element:weight, or 'none' for an empty row");
            break;
        }
        scanner->at = colon + 1;
        append(scanner, first);
        append(scanner, qv_scan_number(scanner));
    }
    return pairs;
}

double *qv_scan_keep(struct qv_scanner *scanner)
{
    size_t count = scanner->count;
    scanner->count = 0;
    if (!qv_scan_ok(scanner))
        return NULL;
    return qv_scan_allocated(
        scanner, qv_arena_copy(scanner->arena, scanner->numbers, count, sizeof(double)));
}

void *qv_scan_append(struct qv_scanner *scanner, void *items, size_t *count, const void *item,
                     size_t size)
{
    char *grown = qv_scan_allocated(scanner, qv_arena_grow(scanner->arena, items, *count, size));
    if (!grown)
        return items;
    memcpy(grown + size * (*count)++, item, size);
    return grown;
}
