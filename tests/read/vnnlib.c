#include "read/vnnlib.h"
#include "read/sample_files.h"
#include "support/corpus.h"

#define UNSAFE "(assert (<= Y_0 0))"

static bool parse(const char *text, enum qv_type type, struct qv_vnnlib *vnnlib,
                  struct qv_error *error)
{
    struct qv_vnnlib_model model = {1, 2, type, QV_EVERYTHING, 0, 0};
    return qv_vnnlib_parse((struct qv_bytes){(const uint8_t *)text, strlen(text)}, &model, vnnlib,
                           error);
}

static void expect_refused(const char *text, enum qv_type type, const char *words)
{
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    expect_failure(parse(text, type, &vnnlib, &error), &error, words);
    qv_vnnlib_release(&vnnlib);
}

/* The region's lower end, the witnesses' two, and the region's upper end. */
static void expect_ends(const char *bounds, enum qv_type type, const double ends[4])
{
    char text[256];
    snprintf(text, sizeof text, "(assert (and %s))" UNSAFE, bounds);
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    cr_assert(parse(text, type, &vnnlib, &error), "%s: %s", bounds, error.message);
    const struct qv_vnnlib_part *part = vnnlib.parts;
    const double found[] = {*part->region.lower, *part->witness.lower, *part->witness.upper,
                            *part->region.upper};
    for (int k = 0; k < 4; k++)
        cr_expect_eq(found[k], ends[k], "%s: end %d is %a", bounds, k, found[k]);
    qv_vnnlib_release(&vnnlib);
}

/* 0.7f is below 0.7 and 1.1f above 1.1, while 0.1f is above 0.1. The doubles 0.1 and 1.1 are above
 * their decimals, and 0.7 is below. */
Test(vnnlib, proofs_cover_what_the_box_rounds_to_and_witnesses_lie_in_it)
{
    expect_ends("(<= 0.7 X_0 1.1)", QV_FLOAT32,
                (double[]){0.7F, nextafterf(0.7F, 1), nextafterf(1.1F, 1), 1.1F});
    expect_ends("(<= 0.1 X_0 0.7)", QV_FLOAT32, (double[]){0.1F, 0.1F, 0.7F, 0.7F});
    expect_ends("(< 0 X_0 1)", QV_FLOAT32, (double[]){0, FLT_TRUE_MIN, nextafterf(1, 0), 1});
    expect_ends("(= X_0 0.1)", QV_FLOAT32, (double[]){0.1F, 0.1F, 0.1F, 0.1F});
    expect_ends("(<= -1e300 X_0 1e39)", QV_FLOAT32,
                (double[]){-FLT_MAX, -FLT_MAX, FLT_MAX, FLT_MAX});
    expect_ends("(<= 0.7 X_0 1.1)", QV_FLOAT64,
                (double[]){0.7, nextafter(0.7, 1), nextafter(1.1, 1), 1.1});
    expect_ends("(< -3 X_0 2.5)", QV_INT8, (double[]){-2, -2, 2, 2});
    expect_ends("(> (* 0.1 X_0) 1)", QV_INT8, (double[]){11, 11, 127, 127});
    expect_ends("(<= 1 X_0 9) (< 1 X_0) (<= 1 X_0) (>= 4 X_0)", QV_INT8, (double[]){2, 2, 4, 4});
}

Test(vnnlib, a_very_narrow_range_is_no_constant_and_is_not_empty)
{
    expect_ends("(<= 0 X_0 1e-30)", QV_FLOAT32, (double[]){0, 0, nextafterf(1e-30F, 0), 1e-30F});
    expect_ends("(< 0.1 X_0 0.10000000000000000001)", QV_FLOAT32,
                (double[]){0.1F, 0.1F, 0.1F, 0.1F});
    expect_refused("(assert (< 0.1 X_0 0.1))" UNSAFE, QV_FLOAT32, "contradict");
    expect_refused("(assert (<= 0.10000000000000000001 X_0 0.1))" UNSAFE, QV_FLOAT32, "contradict");
}

Test(vnnlib, cases_that_share_a_box_share_a_part)
{
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    cr_assert(parse("(assert (or (and (<= 0 X_0 1) (<= Y_0 1)) (and (<= 2 X_0 3) (<= Y_0 2))"
                    "            (and (<= 5 X_0 4) (<= Y_0 3)) (and (>= 1.0 X_0 -0) (<= Y_0 4))))",
                    QV_FLOAT32, &vnnlib, &error));
    cr_assert_eq(vnnlib.part_count, 2);
    cr_assert_eq(vnnlib.parts[0].property.violation_count, 2);
    cr_expect_eq(vnnlib.parts[0].property.violations[1].comparisons->constant, -4);
    cr_expect_eq(vnnlib.parts[1].property.violations[0].comparisons->constant, -2);
    qv_vnnlib_release(&vnnlib);
}

Test(vnnlib, names_what_is_wrong)
{
    expect_refused("(assert (<= X_0 1))" UNSAFE, QV_FLOAT32, "X_0 has no lower bound");
    expect_refused("(assert (or (<= 0 X_0 1) (>= X_0 2)))" UNSAFE, QV_FLOAT32,
                   "no upper bound in one case");
    expect_refused("(assert (<= 2 X_0 1))" UNSAFE, QV_FLOAT32, "X_0, 2 and 1, contradict");
    expect_refused("(assert (<= 0.2 X_0 0.3))" UNSAFE, QV_INT8, "hold no whole value");
    expect_refused("(assert (<= 200 X_0 210))" UNSAFE, QV_INT8, "hold no whole value");
    expect_refused("(assert (<= 1e39 X_0 1e40))" UNSAFE, QV_FLOAT32, "hold no float value");
    expect_refused("(assert (<= 0 X_0 1))", QV_INT8, "nothing about any output");
    expect_refused("", QV_INT8, "nothing about any output");
    expect_refused("; first\r\n\r\n(assert (<= Y_2 0))", QV_INT8, "line 3: Y_2 does not exist");
    expect_refused("(assert (or (<= Y_0 0)", QV_INT8, "the file ends");
    expect_refused("(assert (<= Y_0 1,5))", QV_INT8, "not \"1,5\"");
    expect_refused("(assert (<= (* Y_0 Y_1) 0))", QV_INT8, "not linear");
    expect_refused("(assert (<= (/ Y_0 (- 1 1)) 0))", QV_INT8, "division by zero");
    expect_refused("(assert (xor (<= Y_0 0) (<= Y_1 0)))", QV_INT8, "not \"xor\"");
    expect_refused("(assert (distinct Y_0 Y_1 0))", QV_INT8, "expected ')'");
    expect_refused("(assert (<= Y_0 1e999999999999))", QV_INT8, "exponent");
    expect_refused("(declare-const X_0 Int)" UNSAFE, QV_FLOAT32, "expected Real");
    expect_refused("(vnnlib-version <2.0>)", QV_INT8, "VNN-LIB 2");
}

static void expect_repeats_refused(const char *start, const char *piece, int count,
                                   const char *words)
{
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    fputs(start, file);
    for (int k = 0; k < count; k++)
        fputs(piece, file);
    fclose(file);
    expect_refused(text, QV_INT8, words);
    free(text);
}

Test(vnnlib, size_and_nesting_are_bounded)
{
    expect_repeats_refused("(assert ", "(not ", 100000, "nested more than 200");
    expect_repeats_refused("(assert (<= ", "(- ", 100000, "nested more than 200");
    expect_repeats_refused("", "(assert (or (<= Y_0 0) (<= Y_1 0)))", 2000, "cases; split it up");
    expect_repeats_refused("", "(assert (or (<= Y_0 0) (<= Y_1 0)))", 18, "comparisons; split it");
    expect_repeats_refused("(assert (<= Y_0 (* ", "1e-300 ", 1000, "bits");
}

static struct qv_vnnlib read_file(const char *path, size_t inputs, size_t outputs)
{
    struct qv_vnnlib_model model = {inputs, outputs, QV_FLOAT32, QV_EVERYTHING, 0, 0};
    struct qv_error error = {0};
    struct qv_vnnlib vnnlib;
    cr_assert(qv_vnnlib_read(path, &model, &vnnlib, &error), "%s", error.message);
    return vnnlib;
}

Test(vnnlib, reads_every_form_of_statement)
{
    struct qv_vnnlib vnnlib = read_file(SOURCE_DIR "/tests/data/vnnlib/nested.vnnlib", 2, 2);
    cr_assert_eq(vnnlib.part_count, 2);
    const struct qv_property *property = &vnnlib.parts[1].property;
    const double x[] = {3, 0};
    cr_expect(vnnlib.parts[1].region.lower[0] == 3 && vnnlib.parts[1].region.upper[1] == 3.5);
    cr_expect(qv_property_judge(property, x, (double[]){0.5, 0}, 2).broken);
    cr_expect_not(qv_property_judge(property, x, (double[]){0.5, 0.5}, 2).broken);
    cr_expect(qv_property_judge(property, x, (double[]){0, -40}, 2).broken);
    cr_expect_not(qv_property_judge(property, x, (double[]){0.25, -37}, 2).broken);
    qv_vnnlib_release(&vnnlib);

    struct qv_error error = {0};
    struct qv_vnnlib_model wider = {3, 2, QV_INT8, QV_EVERYTHING, 0, 0};
    expect_failure(
        qv_vnnlib_read(SOURCE_DIR "/tests/data/vnnlib/box.vnnlib", &wider, &vnnlib, &error), &error,
        "box.vnnlib: declares 2 inputs, but the model has 3");
}

Test(vnnlib, reads_the_competition_files)
{
    need_corpus();
    struct qv_vnnlib vnnlib = read_file(CORPUS "/vnncomp/acasxu/prop_6.vnnlib", 5, 5);
    cr_assert_eq(vnnlib.part_count, 2);
    cr_expect_eq(vnnlib.parts[1].property.violation_count, 4);
    cr_expect_eq(vnnlib.parts[1].region.upper[1], -0.11140846F);
    qv_vnnlib_release(&vnnlib);

    vnnlib = read_file(CORPUS "/bnn/traffic_signs/vnnlib/model_64_idx_8258_eps_10.00000.vnnlib.gz",
                       12288, 43);
    cr_expect(vnnlib.part_count == 1 && vnnlib.parts->property.violation_count == 42);
    qv_vnnlib_release(&vnnlib);
}
