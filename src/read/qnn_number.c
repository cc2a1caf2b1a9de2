#include "read/qnn_number.h"

#include "base/range.h"
#include "read/decimal.h"

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Most weights are short whole numbers before a blank. NULL for anything else. */
static const char *parse_short_whole(const char *text, double *value)
{
    bool negative = *text == '-';
    const char *first = text + negative;
    const char *at = first;
    int64_t whole = 0;
    for (; qv_is_digit(*at) && at - first < DBL_DIG; at++)
        whole = 10 * whole + (*at - '0');
    *value = copysign((double)whole, 0.5 - negative);
    return at > first && (*at == ' ' || *at == '\n') ? at : NULL;
}

const char *qv_qnn_number_parse(const char *text, double *value)
{
    const char *end = parse_short_whole(text, value);
    if (end)
        return end;
    struct qv_decimal decimal;
    const char *stop = qv_decimal_scan(text, false, &decimal);
    if (!stop)
        return NULL;
    bool single = *stop == 'f' || *stop == 'F';
    *value = single ? (float)qv_decimal_value(&decimal) : qv_decimal_value(&decimal);
    return stop + single;
}

/* Rounds to so many significant digits, and drops trailing zeros. Only the digits are taken from
 * the C library, since its decimal point depends on the locale. */
static void round_to(double magnitude, int digits, struct qv_decimal *decimal)
{
    char text[2 * QV_QNN_NUMBER_ROOM];
    snprintf(text, sizeof text, "%.*e", digits - 1, magnitude);
    const char *mark = strrchr(text, 'e');
    decimal->negative = false;
    decimal->count = 0;
    for (const char *at = text; at < mark; at++)
        if (qv_is_digit(*at))
            decimal->digits[decimal->count++] = *at;
    while (decimal->count > 1 && decimal->digits[decimal->count - 1] == '0')
        decimal->count--;
    decimal->digits[decimal->count] = 0;
    decimal->exponent = (int)strtol(mark + 1, NULL, 10) - ((int)decimal->count - 1);
}

/* Any decimal of up to FLT_DIG or DBL_DIG digits survives a normal number, so rounding to that many
 * finds all shorter ones too. */
static void shortest(double magnitude, bool single, struct qv_decimal *decimal)
{
    bool normal = magnitude >= (single ? FLT_MIN : DBL_MIN);
    for (int digits = !normal ? 1 : single ? FLT_DIG : DBL_DIG;; digits++) {
        round_to(magnitude, digits, decimal);
        double back = qv_decimal_value(decimal);
        if ((single ? (float)back : back) == magnitude)
            return;
    }
}

static int lay_out(const struct qv_decimal *decimal, char *text, size_t room)
{
    int count = (int)decimal->count;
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

int qv_qnn_number_format(double value, char text[QV_QNN_NUMBER_ROOM])
{
    assert(isfinite(value));
    double magnitude = fabs(value);
    int length = 0;
    if (signbit(value))
        text[length++] = '-';
    if (magnitude <= 0x1p53 && magnitude == floor(magnitude)) {
        length += format_whole((uint64_t)magnitude, text + length);
    } else {
        struct qv_decimal decimal;
        shortest(magnitude, (float)magnitude == magnitude, &decimal);
        length += lay_out(&decimal, text + length, QV_QNN_NUMBER_ROOM - 2);
        if (qv_decimal_value(&decimal) != magnitude)
            text[length++] = 'f';
    }
    text[length] = 0;
    return length;
}
