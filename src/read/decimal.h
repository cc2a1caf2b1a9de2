/* Decimal numbers in text, whatever the locale. */
#ifndef QV_READ_DECIMAL_H
#define QV_READ_DECIMAL_H

#include <stdbool.h>
#include <stddef.h>

enum { QV_MOST_DIGITS = 800 };

/* The digits as one whole number, times ten to the exponent. */
struct qv_decimal {
    bool negative;
    char mark; /* the point or comma, or 0 */
    int exponent;
    size_t count;
    char digits[QV_MOST_DIGITS + 1]; /* no leading or trailing zeros, so empty for 0 */
};

/* Scans a number such as -1.5e3 from the start of a string and returns its end, or NULL if there
 * is none or it has too many digits. With `comma`, a comma between digits is a point. */
const char *qv_decimal_scan(const char *text, bool comma, struct qv_decimal *decimal);

/* The nearest double. */
double qv_decimal_value(const struct qv_decimal *decimal);

static inline bool qv_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

#endif
