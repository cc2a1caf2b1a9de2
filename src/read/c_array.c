/* Declarations vary with the generator and the compiler, so they are not parsed. A model is any
 * brace that is followed by numbers, of which the fifth to the eighth spell TFL3. */
#include "read/c_array.h"

#include <stdlib.h>
#include <string.h>

enum { END = -1, HEADER_BYTES = 8 };

struct cursor {
    struct qv_bytes text;
    size_t at, line;
    size_t width; /* of a character: Windows shells redirect output as UTF-16 */
};

static struct cursor start(struct qv_bytes text)
{
    bool wide = text.size >= 2 && memcmp(text.data, "\xff\xfe", 2) == 0;
    return (struct cursor){.text = text, .line = 1, .width = 1 + wide};
}

static int peek(const struct cursor *cursor, size_t ahead)
{
    size_t at = cursor->at + ahead * cursor->width;
    if (at + cursor->width > cursor->text.size)
        return END;
    const uint8_t *letter = cursor->text.data + at;
    return cursor->width == 2 ? letter[0] | letter[1] << 8 : letter[0];
}

static int take(struct cursor *cursor)
{
    int letter = peek(cursor, 0);
    cursor->at += letter == END ? 0 : cursor->width;
    cursor->line += letter == '\n';
    return letter;
}

static bool accept(struct cursor *cursor, const char *word)
{
    size_t length = 0;
    for (; word[length]; length++)
        if (peek(cursor, length) != word[length])
            return false;
    while (length--)
        take(cursor);
    return true;
}

/* Passes the `last` character or the end of the line, unless a backslash comes before it. */
static void skip_through(struct cursor *cursor, int last)
{
    for (int letter; (letter = take(cursor)) != END && letter != last && letter != '\n';)
        if (letter == '\\' && !accept(cursor, "\r\n"))
            take(cursor);
}

static void skip_blanks(struct cursor *cursor)
{
    for (;;) {
        int letter = peek(cursor, 0);
        if (letter == ' ' || (letter >= '\t' && letter <= '\r'))
            take(cursor);
        else if (accept(cursor, "//"))
            skip_through(cursor, '\n');
        else if (accept(cursor, "/*"))
            while (!accept(cursor, "*/") && take(cursor) != END)
                continue;
        else if (!accept(cursor, "\\\n") && !accept(cursor, "\\\r\n"))
            return;
    }
}

static int digit_of(int letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    return (letter | 32) >= 'a' && (letter | 32) <= 'f' ? (letter | 32) - 'a' + 10 : 16;
}

/* A number that fits a signed or unsigned char, and the comma after it unless it is the last. */
static bool read_byte(struct cursor *cursor, uint8_t *byte)
{
    skip_blanks(cursor);
    bool negative = accept(cursor, "-");
    bool hexadecimal = accept(cursor, "0x") || accept(cursor, "0X");
    int base = hexadecimal ? 16 : peek(cursor, 0) == '0' ? 8 : 10;
    if (digit_of(peek(cursor, 0)) >= base)
        return false;
    int value = 0;
    while (digit_of(peek(cursor, 0)) < base && value <= UINT8_MAX)
        value = value * base + digit_of(take(cursor));
    if (value > (negative ? -INT8_MIN : UINT8_MAX))
        return false;
    if (!accept(cursor, "u"))
        accept(cursor, "U");
    *byte = (uint8_t)(negative ? -value : value);
    skip_blanks(cursor);
    return accept(cursor, ",") || peek(cursor, 0) == '}';
}

static bool begins_model(struct cursor cursor)
{
    uint8_t header[HEADER_BYTES];
    for (size_t i = 0; i < sizeof header; i++)
        if (!read_byte(&cursor, &header[i]))
            return false;
    return memcmp(header + 4, "TFL3", 4) == 0;
}

/* Moves past the brace that opens the next model. A zero byte shows that this is not text. */
static bool find_model(struct cursor *cursor)
{
    for (;;) {
        skip_blanks(cursor);
        int letter = take(cursor);
        if (letter == END || letter == 0)
            return false;
        if (letter == '"' || letter == '\'')
            skip_through(cursor, letter);
        if (letter == '{' && begins_model(*cursor))
            return true;
    }
}

bool qv_c_array_matches(struct qv_bytes text)
{
    struct cursor cursor = start(text);
    return text.size && memchr(text.data, '{', text.size) && find_model(&cursor);
}

static bool read_bytes(struct cursor *cursor, uint8_t *data, size_t *size, struct qv_error *error)
{
    for (skip_blanks(cursor); !accept(cursor, "}"); skip_blanks(cursor))
        if (!read_byte(cursor, &data[(*size)++]))
            return qv_fail(error, "line %zu: %s", cursor->line,
                           peek(cursor, 0) == END
                               ? "the file ends inside the model's array"
                               : "the model's array may hold only numbers up to 255 and commas");
    return true;
}

bool qv_c_array_read(struct qv_bytes text, struct qv_bytes *bytes, struct qv_error *error)
{
    *bytes = (struct qv_bytes){0};
    struct cursor cursor = start(text);
    if (!find_model(&cursor))
        return qv_fail(error, "no array in it holds a TFLite model");
    size_t first_line = cursor.line;
    /* Each byte takes a digit and a comma or the closing brace. */
    uint8_t *data = calloc(text.size / 2 + 1, 1);
    bytes->data = data;
    if (!data)
        return qv_fail_memory(error);
    if (!read_bytes(&cursor, data, &bytes->size, error))
        return false;
    return !find_model(&cursor) ||
           qv_fail(error, "lines %zu and %zu each begin a model; keep one of them in the file",
                   first_line, cursor.line);
}
