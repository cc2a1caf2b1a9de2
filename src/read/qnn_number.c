/* The C library converts, but never sees or supplies the decimal point, which is the one part of a
 * number that depends on the locale. */
#include "read/qnn_number.h"

#include "base/range.h"

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 800, MOST_EXPONENT = 100000, EXACT_DIGITS = 15, EXACT_POWER = 22 };

/* digits * 10^exponent */
struct decimal {
    char digits[MOST_DIGITS + 16];
    int count, exponent;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* One operation on two exact doubles rounds correctly (Clinger, 1990). */
static double nearest(struct decimal *decimal)
{
    static const double power[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    if (decimal->count > EXACT_DIGITS || abs(decimal->exponent) > EXACT_POWER) {
        snprintf(decimal->digits + decimal->count, sizeof decimal->digits - (size_t)decimal->count,
                 "e%d", decimal->exponent);
        return strtod(decimal->digits, NULL);
    }
    int64_t whole = 0;
    for (int i = 0; i < decimal->count; i++)
        whole = 10 * whole + (decimal->digits[i] - '0');
    return decimal->exponent < 0 ? (double)whole / power[-decimal->exponent]
                                 : (double)whole * power[decimal->exponent];
}

static const char *parse_sign(const char *at, const char *end, bool *negative)
{
    *negative = at < end && *at == '-';
    return at + (*negative || (at < end && *at == '+'));
}

static const char *parse_digits(const char *at, const char *end, struct decimal *decimal)
{
    for (; at < end && is_digit(*at) && decimal->count < MOST_DIGITS; at++)
        decimal->digits[decimal->count++] = *at;
    return at;
}

static const char *parse_exponent(const char *at, const char *end, struct decimal *decimal)
{
    bool negative;
    const char *first = parse_sign(at, end, &negative);
    int exponent = 0;
    for (at = first; at < end && is_digit(*at); at++)
        exponent = exponent < MOST_EXPONENT ? 10 * exponent + (*at - '0') : exponent;
    decimal->exponent += negative ? -exponent : exponent;
    return at > first ? at : NULL;
}

const char *qv_decimal_parse(const char *text, const char *end, double *value)
{
    struct decimal decimal;
    bool negative;
    decimal.count = decimal.exponent = 0;
    const char *at = parse_digits(parse_sign(text, end, &negative), end, &decimal);
    if (at < end && *at == '.') {
        int before = decimal.count;
        at = parse_digits(at + 1, end, &decimal);
        decimal.exponent = before - decimal.count;
    }
    if (at < end && (*at == 'e' || *at == 'E'))
        at = parse_exponent(at + 1, end, &decimal);
    if (!at || !decimal.count || (at < end && is_digit(*at)))
        return NULL;
    double magnitude = nearest(&decimal);
    bool single = at < end && (*at == 'f' || *at == 'F');
    *value = (single ? (float)magnitude : magnitude) * (negative ? -1 : 1);
    return at + single;
}

/* Rounds to so many significant digits, and drops trailing zeros. */
static void round_to(double magnitude, int digits, struct decimal *decimal)
{
    char text[2 * QV_DECIMAL_ROOM];
    snprintf(text, sizeof text, "%.*e", digits - 1, magnitude);
    const char *mark = strrchr(text, 'e');
    decimal->count = 0;
    for (const char *at = text; at < mark; at++)
        if (is_digit(*at))
            decimal->digits[decimal->count++] = *at;
    while (decimal->count > 1 && decimal->digits[decimal->count - 1] == '0')
        decimal->count--;
    decimal->exponent = (int)strtol(mark + 1, NULL, 10) - (decimal->count - 1);
}

/* Any decimal of up to FLT_DIG or DBL_DIG digits survives a normal number, so rounding to that many
 * finds all shorter ones too. */
static void shortest(double magnitude, bool single, struct decimal *decimal)
{
    bool normal = magnitude >= (single ? FLT_MIN : DBL_MIN);
    for (int digits = !normal ? 1 : single ? FLT_DIG : DBL_DIG;; digits++) {
        round_to(magnitude, digits, decimal);
        double back = nearest(decimal);
        if ((single ? (float)back : back) == magnitude)
            return;
    }
}

static int lay_out(const struct decimal *decimal, char *text, size_t room)
{
    int count = decimal->count;
    int before = count + decimal->exponent;
    const char *digits = decimal->digits;
    if (before > 0 && before < count)
        return snprintf(text, room, "%.*s.%.*s", before, digits, count - before, digits + before);
    if (before <= 0 && before > -4)
        return snprintf(text, room, "0.%.*s%.*s", -before, "000", count, digits);
    return snprintf(text, room, "%c%s%.*se%d", digits[0], count > 1 ? "." : "", count - 1,
                    digits + 1, before - 1);
}

static int format_whole(uint64_t whole, char *text)
{
    int length = 1;
    for (uint64_t rest = whole; rest >= 10; rest /= 10)
        length++;
    for (int i = length; i-- > 0; whole /= 10)
        text[i] = (char)('0' + whole % 10);
    return length;
}

int qv_decimal_format(double value, char text[QV_DECIMAL_ROOM])
{
    assert(isfinite(value));
    double magnitude = fabs(value);
    int length = 0;
    if (signbit(value))
        text[length++] = '-';
    if (magnitude <= 0x1p53 && magnitude == floor(magnitude)) {
        length += format_whole((uint64_t)magnitude, text + length);
    } else {
        struct decimal decimal;
        shortest(magnitude, (float)magnitude == magnitude, &decimal);
        length += lay_out(&decimal, text + length, QV_DECIMAL_ROOM - 2);
        if (nearest(&decimal) != magnitude)
            text[length++] = 'f';
    }
    text[length] = 0;
    return length;
}
