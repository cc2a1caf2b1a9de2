#include "read/qnn_number.h"

#include "base/arena.h"
#include "base/random.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static bool parses(const char *text, double *value)
{
    const char *end = text + strlen(text);
    return qv_qnn_number_parse(text, value) == end;
}

Test(qnn_number, spellings)
{
    static const struct {
        double value;
        const char *text;
    } cases[] = {
        {0, "0"},
        {-0.0, "-0"},
        {-128, "-128"},
        {0x1p53, "9007199254740992"},
        {0.5, "0.5"},
        {0.1, "0.1"},
        {0.1F, "0.1f"},
        {-12.375, "-12.375"},
        {0.000123, "0.000123"},
        {1.5e-5, "1.5e-5"},
        {1.0 / 3, "0.3333333333333333"},
        {0.1 + 0.2, "0.30000000000000004"},
        {1e22, "1e22"},
        {FLT_MAX, "3.4028235e38f"},
        {FLT_TRUE_MIN, "1e-45f"},
        {DBL_MAX, "1.7976931348623157e308"},
        {DBL_TRUE_MIN, "5e-324"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        char text[QV_QNN_NUMBER_ROOM];
        double value;
        qv_qnn_number_format(cases[k].value, text);
        cr_assert_str_eq(text, cases[k].text);
        cr_assert(parses(text, &value) && value == cases[k].value, "%s", text);
    }
}

Test(qnn_number, any_bits_come_back)
{
    struct qv_random random = {1};
    for (int round = 0; round < 20000; round++) {
        union {
            uint64_t bits;
            double wide;
            float narrow;
        } drawn = {qv_random_bits(&random)};
        double value = round % 2 ? drawn.wide : drawn.narrow;
        char text[QV_QNN_NUMBER_ROOM];
        double back;
        if (!isfinite(value))
            continue;
        qv_qnn_number_format(value, text);
        if (!parses(text, &back) || back != value)
            cr_assert_fail("%a is written %s", value, text);
    }
}

Test(qnn_number, agrees_with_the_c_library)
{
    struct qv_random random = {2};
    for (int round = 0; round < 20000; round++) {
        char text[80];
        double value;
        snprintf(text, sizeof text, "%+.*fE%d", qv_random_between(&random, 0, 20),
                 (qv_random_unit(&random) - 0.5) * 2000, qv_random_between(&random, -30, 30));
        if (!parses(text, &value) || value != strtod(text, NULL))
            cr_assert_fail("%s", text);
    }
}

Test(qnn_number, whole_numbers_before_a_blank)
{
    static const char *const texts[] = {"0 ",
                                        "-0 ",
                                        "007\n",
                                        "-128 ",
                                        "999999999999999 ",
                                        "9007199254740993 ",
                                        "-123456789012345678901234 "};
    for (size_t k = 0; k < QV_COUNT(texts); k++) {
        double value;
        double wanted = strtod(texts[k], NULL);
        cr_assert_eq(qv_qnn_number_parse(texts[k], &value), texts[k] + strlen(texts[k]) - 1);
        cr_assert(value == wanted && !signbit(value) == !signbit(wanted), "%s", texts[k]);
    }
    cr_assert_null(qv_qnn_number_parse("- ", &(double){0}));
}

Test(qnn_number, other_text_is_no_number)
{
    static const char *const texts[] = {"",    "-",     ".",   "1e",  "1e+",  "e5", "--1",
                                        "1,5", "1.2.3", "nan", "inf", "0x10", "1ff"};
    double value;
    for (size_t k = 0; k < QV_COUNT(texts); k++)
        cr_assert_not(parses(texts[k], &value), "%s", texts[k]);
    char digits[2000] = {0};
    memset(digits, '1', sizeof digits - 1);
    cr_assert_not(parses(digits, &value));
}
