/* Random formulas, written both as VNN-LIB and as an assertion, against their truth tables. */
#include "base/random.h"
#include "read/assertion.h"
#include "read/vnnlib.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

/* A point gives each of x[0], x[1], y[0] and y[1] a value from -2 to 2. */
enum { VARIABLES = 4, POINTS = 625 };

struct writer {
    struct qv_random random;
    FILE *prefix, *infix;
};

static int value_at(int point, int variable)
{
    for (; variable > 0; variable--)
        point /= 5;
    return point % 5 - 2;
}

/* Coefficients are tenths, which no double holds, and the truth is worked out in whole numbers. */
static void write_comparison(struct writer *writer, bool truth[POINTS])
{
    static const char *const relations[] = {"<=", "<", ">=", ">", "==", "!="};
    struct qv_random *random = &writer->random;
    int relation = qv_random_between(random, 0, 5);
    int constant = qv_random_between(random, -6, 6);
    int weights[VARIABLES] = {0};
    fprintf(writer->prefix, "(%s (+", relations[relation]);
    for (int left = qv_random_between(random, 1, 2); left > 0; left--) {
        int variable = qv_random_between(random, 0, VARIABLES - 1);
        int weight = qv_random_between(random, -3, 3);
        weights[variable] += weight;
        fprintf(writer->prefix, " (* %.1f %c_%d)", weight / 10.0, "XY"[variable / 2], variable % 2);
        fprintf(writer->infix, "%+.1f*%c[%d]", weight / 10.0, "xy"[variable / 2], variable % 2);
    }
    fprintf(writer->prefix, ") (/ %d 10))", constant);
    fprintf(writer->infix, " %s (%d)/10", relations[relation], constant);
    for (int point = 0; point < POINTS; point++) {
        int sum = -constant;
        for (int variable = 0; variable < VARIABLES; variable++)
            sum += weights[variable] * value_at(point, variable);
        truth[point] = (bool[]){sum <= 0, sum < 0, sum >= 0, 0 < sum, sum == 0, sum != 0}[relation];
    }
}

static void write_formula(struct writer *writer, int depth, bool truth[POINTS])
{
    enum { AND, OR, NOT, COMPARISON };
    int kind = depth ? qv_random_between(&writer->random, AND, COMPARISON) : COMPARISON;
    if (kind == COMPARISON) {
        write_comparison(writer, truth);
        return;
    }
    const char *word = (const char *[]){"and", "or", "not"}[kind];
    fprintf(writer->prefix, "(%s ", word);
    fputs(kind == NOT ? "not (" : "(", writer->infix);
    write_formula(writer, depth - 1, truth);
    for (int point = 0; kind == NOT && point < POINTS; point++)
        truth[point] = !truth[point];
    for (int more = kind == NOT ? 0 : qv_random_between(&writer->random, 0, 2); more > 0; more--) {
        bool other[POINTS];
        fprintf(writer->infix, " %s ", word);
        write_formula(writer, depth - 1, other);
        for (int point = 0; point < POINTS; point++)
            truth[point] =
                kind == AND ? truth[point] && other[point] : truth[point] || other[point];
    }
    fputc(')', writer->prefix);
    fputc(')', writer->infix);
}

static bool breaks(const struct qv_property *property, const struct qv_box *box, int point)
{
    double values[VARIABLES];
    for (int variable = 0; variable < VARIABLES; variable++)
        values[variable] = value_at(point, variable);
    for (int i = 0; box && i < 2; i++)
        if (values[i] < box->lower[i] || values[i] > box->upper[i])
            return false;
    return property->violation_count && qv_property_judge(property, values, values + 2, 2).broken;
}

/* A refusal must be for a formula that nothing meets. Returns the number of parts. */
static size_t check_vnnlib(const char *text, const bool truth[POINTS], enum qv_type type)
{
    struct qv_vnnlib_model model = {2, 2, type, {-2, 2}, 0, 0};
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    if (!qv_vnnlib_parse((struct qv_bytes){(const uint8_t *)text, strlen(text)}, &model, &vnnlib,
                         &error))
        cr_assert(strstr(error.message, "no input meets"), "%s: %s", text, error.message);
    for (int point = 0; point < POINTS; point++) {
        bool covered = false;
        bool witnessed = false;
        for (size_t p = 0; p < vnnlib.part_count; p++) {
            covered |= breaks(&vnnlib.parts[p].property, &vnnlib.parts[p].region, point);
            witnessed |= breaks(&vnnlib.parts[p].property, &vnnlib.parts[p].witness, point);
        }
        if (type == QV_INT8 ? covered != truth[point] || witnessed != truth[point]
                            : truth[point] && !witnessed)
            cr_assert_fail("point %d of %s", point, text);
    }
    size_t parts = vnnlib.part_count;
    qv_vnnlib_release(&vnnlib);
    return parts;
}

static void check_assertion(const char *text, const bool truth[POINTS])
{
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    struct qv_property property = {0};
    if (!qv_assertions_parse(&text, 1, 2, 2, &arena, &property, &error))
        cr_assert(strstr(error.message, "whatever the model does"), "%s", error.message);
    bool always_fails = strstr(error.message, "fails");
    for (int point = 0; point < POINTS; point++)
        if ((always_fails || breaks(&property, NULL, point)) == truth[point])
            cr_assert_fail("point %d of %s", point, text);
    qv_arena_release(&arena);
}

Test(formula, both_syntaxes_match_the_truth_table)
{
    size_t split = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        char *prefix;
        char *infix;
        size_t sizes[2];
        bool truth[POINTS];
        struct writer writer = {
            {seed}, open_memstream(&prefix, &sizes[0]), open_memstream(&infix, &sizes[1])};
        fputs("(assert (<= Y_0 2))(assert ", writer.prefix);
        write_formula(&writer, 3, truth);
        fputc(')', writer.prefix);
        fclose(writer.prefix);
        fclose(writer.infix);
        split += check_vnnlib(prefix, truth, QV_INT8) > 1;
        check_vnnlib(prefix, truth, QV_FLOAT32);
        check_assertion(infix, truth);
        free(prefix);
        free(infix);
    }
    cr_expect_gt(split, 40);
}
