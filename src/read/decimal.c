#include "read/decimal.h"

#include <float.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_EXPONENT = 99999 };

static const char *scan_exponent(const char *text, int *exponent)
{
    if (*text != 'e' && *text != 'E')
        return text;
    const char *at = text + 1 + (text[1] == '-' || text[1] == '+');
    if (!qv_is_digit(*at))
        return text;
    int size = 0;
    for (; qv_is_digit(*at); at++)
        size = size < MOST_EXPONENT ? 10 * size + (*at - '0') : size;
    *exponent += text[1] == '-' ? -size : size;
    return at;
}

const char *qv_decimal_scan(const char *text, bool comma, struct qv_decimal *decimal)
{
    decimal->negative = *text == '-';
    text += *text == '-' || *text == '+';
    char mark = 0;
    int exponent = 0;
    size_t count = 0;
    size_t seen = 0;
    for (;; text++) {
        if (qv_is_digit(*text)) {
            if (++seen > QV_MOST_DIGITS)
                return NULL;
            decimal->digits[count] = *text;
            count += count || *text != '0';
            exponent -= mark != 0;
        } else if (!mark && (*text == '.' || (comma && *text == ',' && qv_is_digit(text[1])))) {
            mark = *text;
        } else {
            break;
        }
    }
    if (!seen)
        return NULL;
    for (; count && decimal->digits[count - 1] == '0'; count--)
        exponent++;
    text = scan_exponent(text, &exponent);
    decimal->digits[count] = 0;
    decimal->count = count;
    decimal->mark = mark;
    decimal->exponent = count ? exponent : 0;
    return text;
}

/* With a significand of 64 bits, 19 digits and powers up to 10^27 are exact, so one operation
 * rounds them correctly. Rounding that again to a double can go wrong only from a midpoint. */
static bool quick_magnitude(const struct qv_decimal *decimal, double *magnitude)
{
    static const long double powers[] = {1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,
                                         1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
                                         1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L,
                                         1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
    if (LDBL_MANT_DIG < 64 || decimal->count > 19 || abs(decimal->exponent) > 27)
        return false;
    uint64_t whole = 0;
    for (size_t i = 0; i < decimal->count; i++)
        whole = 10 * whole + (uint64_t)(decimal->digits[i] - '0');
    long double power = powers[abs(decimal->exponent)];
    long double wide = decimal->exponent < 0 ? whole / power : whole * power;
    *magnitude = (double)wide;
    long double mirrored = wide + (wide - *magnitude);
    return wide == *magnitude || mirrored != (double)mirrored;
}

double qv_decimal_value(const struct qv_decimal *decimal)
{
    double magnitude;
    if (!quick_magnitude(decimal, &magnitude)) {
        char text[sizeof decimal->digits + 16];
        snprintf(text, sizeof text, "0%se%d", decimal->digits, decimal->exponent);
        magnitude = strtod(text, NULL);
    }
    return decimal->negative ? -magnitude : magnitude;
}
