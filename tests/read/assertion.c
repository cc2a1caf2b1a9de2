#include "read/assertion.h"
#include "read/sample_files.h"

static bool holds(const char *text, double first, double second)
{
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_property property = {0};
    cr_assert(qv_assertions_parse(&text, 1, 1, 2, &arena, &property, &error), "%s", error.message);
    bool broken = qv_property_judge(&property, (double[]){7}, (double[]){first, second}, 2).broken;
    qv_arena_release(&arena);
    return !broken;
}

static void expect_refused(const char *text, const char *words)
{
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_property property = {0};
    expect_failure(qv_assertions_parse(&text, 1, 1, 2, &arena, &property, &error), &error, words);
    qv_arena_release(&arena);
}

Test(assertion, operators_bind_as_in_arithmetic)
{
    cr_expect(holds("y[0] - y[1] - 1 == 2", 5, 2));
    cr_expect(holds("-2*(y[0] - -y[1])/4/0.5 + 3y[1] = x[0] - 8", 5, 2));
    cr_expect(holds("y[0] > 0 or y[0] < -1 and y[1] > 9", 1, 0));
    cr_expect_not(holds("(y[0] > 0 || y[0] < -1) && y[1] > 9", 1, 0));
    cr_expect_not(holds("not y[0] > 0 and y[1] > 9", 1, 0));
    cr_expect(holds("((y[0] + 1) * 2 > 3)", 1, 0));
    cr_expect(holds("1 <= y[0] < y[1]", 1, 2));
    cr_expect_not(holds("1 <= y[0] < y[1]", 2, 2));
    cr_expect_not(holds("1 <= y[0] < y[1]", 0, 2));
}

Test(assertion, decimals_are_exact)
{
    cr_expect_not(holds("0.1 * y[0] > 1", 10, 0));
    cr_expect(holds("0.1 * y[0] + 0.2 * y[1] <= 0.3", 1, 1));
    cr_expect(holds("0.123456789 * y[0] - 0.000000001 * y[1] == 0", 1, 123456789));
    cr_expect(holds("y[0] / 3 == 1 / 3", 1, 0));
    /* The float32 and the double that are nearest to 0.1 both lie above it. */
    cr_expect_not(holds("y[0] <= 0.1", 0.1F, 0));
    cr_expect_not(holds("y[0] <= 0.1", 0.1, 0));
    cr_expect(holds("y[0] < 0.1", nextafter(0.1, 0), 0));
    cr_expect_not(holds("y[0] >= 0.1", nextafter(0.1, 0), 0));
}

Test(assertion, weights_of_many_digits_are_the_nearest_doubles)
{
    cr_expect(holds("0.30000000000000004 * y[0] == y[1]", 1, 0.30000000000000004));
    cr_expect(holds("0.12345678901234568 * y[0] == y[1]", 1, 0.12345678901234568));
}

Test(assertion, each_of_several_must_hold)
{
    const char *texts[] = {"y[0] < 1", "y[1] < 1"};
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_property property = {0};
    cr_assert(qv_assertions_parse(texts, 2, 1, 2, &arena, &property, &error));
    for (int k = 0; k < 4; k++)
        cr_expect_eq(qv_property_judge(&property, NULL, (double[]){k & 1, k >> 1}, 2).broken,
                     k > 0);
    qv_arena_release(&arena);
}

Test(assertion, names_what_is_wrong)
{
    expect_refused("y[2] > 0", "\"y[2] > 0\", column 3: the model's outputs are y[0] to y[1]");
    expect_refused("y[-1] > 0", "expected an index from 0");
    expect_refused("y[0]", "expected a comparison");
    expect_refused("y[0] > 0,5", "column 9");
    expect_refused("y[0] > nan", "expected a number");
    expect_refused("y[0] y[1] > 0", "not linear");
    expect_refused("1 / y[1] > 0", "not linear");
    expect_refused("(y[0] > 0", "expected ')'");
    expect_refused("", "expected a number");
    expect_refused("y[0] <= y[0]", "holds whatever the model does");
    expect_refused("1 < 0", "fails whatever the model does");
    char deep[1000] = "";
    memset(deep, '(', 900);
    expect_refused(deep, "nested more than 200");
    expect_refused(strncat(deep, "y[0] > 0", 9), "nested more than 200");
}
