#include "verify/numbers.h"

#include "read/decimal.h"

#include <math.h>
#include <string.h>

static const char *scan_decimal(const char *text, double *number)
{
    struct qv_decimal decimal;
    const char *end = qv_decimal_scan(text, false, &decimal);
    if (end)
        *number = qv_decimal_value(&decimal);
    return end && isfinite(*number) ? end : NULL;
}

const char *qv_fraction_scan(const char *text, struct qv_fraction *fraction)
{
    *fraction = (struct qv_fraction){0, 1};
    text = scan_decimal(text, &fraction->above);
    if (text && *text == '/')
        text = scan_decimal(text + 1, &fraction->below);
    return text && isfinite(fraction->above / fraction->below) ? text : NULL;
}

const char *qv_number_scan(const char *text, double *number)
{
    struct qv_fraction fraction;
    text = qv_fraction_scan(text, &fraction);
    /* Adding 0 makes -0 plain. */
    *number = fraction.above / fraction.below + 0.0;
    return text;
}

const char *qv_whole_scan(const char *text, uint64_t *whole)
{
    const char *start = text;
    for (*whole = 0; *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(*whole, 10, whole) ||
            __builtin_add_overflow(*whole, *text - '0', whole))
            return NULL;
    return text > start ? text : NULL;
}

size_t qv_list_length(const char *text)
{
    size_t length = 1;
    for (; *text; text++)
        length += *text == ',';
    return length;
}

/* Reads "7", "20:30", ":30" or "20:". */
static const char *scan_rows(const char *text, size_t total, uint64_t *first, uint64_t *end)
{
    *first = 0;
    if (*text != ':' && !(text = qv_whole_scan(text, first)))
        return NULL;
    if (*text != ':') {
        *end = *first + (*first < UINT64_MAX);
        return text;
    }
    *end = total;
    return text[1] == ',' || !text[1] ? text + 1 : qv_whole_scan(text + 1, end);
}

static bool mark_rows(const char *text, size_t total, size_t *marks, struct qv_error *error)
{
    for (const char *next = text;; next++) {
        uint64_t first;
        uint64_t end;
        next = scan_rows(next, total, &first, &end);
        if (!next || (*next && *next != ','))
            return qv_fail(error, "--select: '%s' is not rows such as 0:100 or 3,7,20:30", text);
        if (first >= total || end > total)
            return qv_fail(error, "--select: '%s' goes beyond the %zu samples, rows 0 to %zu", text,
                           total, total - 1);
        if (first >= end)
            return qv_fail(error, "--select: %ju:%ju is empty, since the end is excluded",
                           (uintmax_t)first, (uintmax_t)end);
        marks[first] = marks[first] > end ? marks[first] : end;
        if (!*next)
            return true;
    }
}

bool qv_selection_parse(const char *text, size_t total, struct qv_arena *arena, size_t **rows,
                        size_t *count, struct qv_error *error)
{
    /* First each row holds the end of the longest span that starts there. */
    size_t *marks = *rows = QV_NEW(arena, size_t, total);
    if (!marks)
        return qv_fail_memory(error);
    if (!mark_rows(text ? text : ":", total, marks, error))
        return false;
    *count = 0;
    for (size_t row = 0, end = 0; row < total; row++) {
        end = marks[row] > end ? marks[row] : end;
        if (row < end)
            marks[(*count)++] = row;
    }
    return true;
}
