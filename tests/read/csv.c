#include "base/random.h"
#include "read/decimal.h"
#include "read/sample_files.h"

TestSuite(csv, .init = scratch_enter, .fini = scratch_leave);

static struct qv_samples samples_in(const char *text, size_t size)
{
    scratch_text("x.csv", text);
    return samples_from("x.csv", size);
}

static void expect_refused(const char *text, size_t size, const char *words)
{
    scratch_text("x.csv", text);
    expect_samples_refused("x.csv", size, words);
}

static void expect_clean_values(const char *text, const char *labels)
{
    static const double clean[] = {1.5, -2, 300.25, 0.125, 5, -6.5};
    struct qv_samples samples = samples_in(text, 3);
    cr_assert(samples.values.type == QV_FLOAT64 && samples.values.shape.axis[0] == 2, "%s", text);
    cr_expect_arr_eq(samples.values.data, clean, sizeof clean, "%s", text);
    expect_labels(samples.labels, labels, text);
    qv_samples_release(&samples);
}

Test(csv, dialects_give_the_clean_values)
{
    static const char *const texts[] = {
        "1.5,-2,300.25\n0.125,5,-6.5\n",
        "1.5,-2,300.25\r\n0.125,5,-6.5",
        "1.5,-2,300.25\r0.125,5,-6.5\r",
        ("\xef\xbb\xbf"
         "1.5,-2,300.25\n0.125,5,-6.5\n"),
        "1.5;-2;300.25\n0.125;5;-6.5\n",
        "sep=;\n1,5;-2;300,25\n0,125;5;-6,5\n",
        "1,5\t-2\t300,25\n0,125\t5\t-6,5\n",
        "1,5 -2 300,25\n0,125 5 -6,5\n",
        "1.5|-2|300.25\n0.125|5|-6.5\n",
        "  1.5  -2 \t300.25 \n .125  +5. -65E-1\n",
        "1.5, -2, 300.25,\n0.125 , 5 , -6.5,\n",
        "\"1,5\",\"-2\",\"300,25\"\n\"0,125\",5,\"-6,5\"\n",
        "\n\n1.5,-2,300.25\n,,\n \n\"\",\"\",\"\"\n0.125,5,-6.5\n\n",
        "a,b,c\n1.5,-2,300.25\n0.125,5,-6.5\n",
        "Test run 7, 2 May\n\n\"a \"\"1\"\"\",\"b,\nb\",c\n1.5,-2,300.25\n0.125,5,-6.5\n",
        "Readings;;\n;;\na;b;c\nV;V;mA\n1,5;-2;300,25\n0,125;5;-6,5\n",
        "# 9,9,9\n1.5,-2,300.25\n# 9,9,9\n0.125,5,-6.5\n",
        ",0,1,2\n0,1.5,-2,300.25\n1,0.125,5,-6.5\n",
        "0,1,2\n1.5,-2.0,300.25\n0.125,5.0,-6.5\n",
        "timestamp,x,y,z\n0,1.5,-2,300.25\n16,0.125,5,-6.5\n",
        "file,id,a,b,c\nx.wav,7,1.5,-2,300.25\ny.wav,9,0.125,5,-6.5\n",
        "x,y,z\n1.5,\xe2\x88\x92"
        "2,300.25\n0.125,5,-6.5\n",
        "a,b,c,label\n1.5,-2,300.25,cat\n0.125,5,-6.5,dog\n",
    };
    for (size_t k = 0; k < QV_COUNT(texts); k++)
        expect_clean_values(texts[k], "");
}

Test(csv, a_label_column_is_found)
{
    static const char *const texts[] = {
        "Label,a,b,c\n4,1.5,-2,300.25\n0,0.125,5,-6.5\n",
        "a;class;b;c\n1,5;4;-2;300,25\n0,125;0;5;-6,5\n",
        "a,b,c,label\nV,V,A,-\n1.5,-2,300.25,4\n0.125,5,-6.5,0\n",
        "a,b,c,y\n1.5,-2,300.25,4\n0.125,5,-6.5,0\n",
        "# a b c target\n1.5 -2 300.25 4.0\n0.125 5 -6.5 0.0\n",
        "0,1,2,label\n1.5,-2,300.25,4\n0.125,5,-6.5,0\n",
        ",label,0,1,2\n0,4,1.5,-2,300.25\n1,0,0.125,5,-6.5\n",
        "4,1.5,-2,300.25\n0,0.125,5,-6.5\n",
        "1.5,-2,300.25,4\n0.125,5,-6.5,0\n",
    };
    for (size_t k = 0; k < QV_COUNT(texts); k++)
        expect_clean_values(texts[k], "40");
}

Test(csv, a_label_column_can_be_chosen)
{
    expect_refused("1,3,8\n2,13,7\n", 2, "ambiguous which column is the label");
    struct qv_samples samples = samples_from("x.csv:first", 2);
    expect_labels(samples.labels, "12", ":first");
    cr_expect_arr_eq(samples.values.data, ((int8_t[]){3, 8, 13, 7}), 4);
    qv_samples_release(&samples);
    samples = samples_from("x.csv:last", 2);
    expect_labels(samples.labels, "87", ":last");
    qv_samples_release(&samples);

    expect_refused("a,kind,b\n3,1,8\n13,0,18\n", 2, "ambiguous which column is the label");
    samples = samples_from("x.csv:kind", 2);
    expect_labels(samples.labels, "10", ":kind");
    expect_fixture(&samples.values, "(2, 2)", ":kind");
    qv_samples_release(&samples);
    expect_samples_refused("x.csv:sort", 2, "no column of numbers named sort");
}

Test(csv, what_is_ambiguous_or_damaged_is_named)
{
    expect_refused("\"1,234\",5\n7,8\n", 2, "\"1,234\" is ambiguous");
    expect_refused("1.200;5\n7;8\n", 2, "\"1.200\" is ambiguous");
    expect_refused("1.234;5,5\n7;8\n", 2, "the decimal mark is ambiguous");
    expect_refused("1,5,2,5\n3,5,4,5\n", 2, "if some commas are decimal marks");
    expect_refused("time,x,y\n0.5,1,2\n", 2, "ambiguous which column is the label");
    expect_refused("-3,5\n2,25\n", 1, "ambiguous");
    expect_refused("a,b,label\n1,2,0\n", 3, "2 values in a row besides its label");
    expect_refused("1,2,3\n4,5\n7,8,9\n", 3, "line 2, column 3: the value is missing");
    expect_refused("1,2,3\r\n\r\n4,,6\r\n", 3, "line 3, column 2: the value is missing");
    expect_refused("1,2,3\n4,5,6,x\n7,8,9\n", 3, "line 2, column 4");
    expect_refused("1,2,3\n4,5,6\ntotal,7,9\n", 3, "line 3, column 1: \"total\" is not");
    expect_refused("a,b,c\n", 3, "no row of numbers");
    expect_refused("", 3, "empty");
}

Test(csv, a_damaged_first_row_is_not_taken_for_a_header)
{
    expect_refused("1,2x,3\n4,5,6\n", 3, "line 1, column 2");
    expect_refused("1,,3\n4,5,6\n", 3, "line 1, column 2");
    expect_refused("NA,NA,NA\n4,5,6\n", 3, "line 1, column 1");
    expect_refused("a,b,c,d,e\n1,x,x,x,x\n4,5,6,7,8\n", 5, "line 2, column 2");
    expect_refused("1,,,,\n4,5,6,7,8\n", 5, "line 1, column 2");
    expect_refused("0,,1\n4,5,6\n", 3, "line 1, column 2");
}

Test(csv, a_short_first_row_that_counts_up_is_kept)
{
    struct qv_samples samples = samples_in("0,1,2\n5,5,5\n", 3);
    cr_expect(samples.values.shape.axis[0] == 2 && has_note(&samples, "ambiguous"));
    qv_samples_release(&samples);
}

Test(csv, a_grid_is_one_sample)
{
    struct qv_samples samples = samples_in("3,8,13\n18,23,28\n", 6);
    expect_fixture(&samples.values, "(1, 2, 3)", "grid");
    expect_refused("1,2,3\n4,5,6\n7,8,9\n1,2,3\n", 6,
                   "has 3 values in a row, but the model takes 6");
    qv_samples_release(&samples);
}

Test(csv, values_are_held_in_the_narrowest_type)
{
    static const struct {
        const char *text;
        enum qv_type type;
        double last;
    } cases[] = {{"7\n-128", QV_INT8, -128},        {"7\n255.0", QV_UINT8, 255},
                 {"7\n200\n-1", QV_INT16, -1},      {"7\n-1\n4e9", QV_INT64, 4e9},
                 {"7\n300\n0.5", QV_FLOAT64, 0.5},  {"7\n1e300", QV_FLOAT64, 1e300},
                 {"7\n-inf", QV_FLOAT64, -INFINITY}};
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_samples samples = samples_in(cases[k].text, 1);
        cr_expect_eq(samples.values.type, cases[k].type, "%s", cases[k].text);
        cr_expect_eq(samples.whole, cases[k].type != QV_FLOAT64);
        cr_expect_eq(qv_array_at(&samples.values, 0), 7);
        cr_expect_eq(qv_array_at(&samples.values, samples.values.shape.axis[0] - 1), cases[k].last);
        qv_samples_release(&samples);
    }
}

/* Half of them lie as near as 19 digits can to the midpoint of two doubles. */
Test(csv, numbers_round_as_strtod_rounds_them)
{
    struct qv_random random = {1};
    for (int k = 0; k < 100000; k++) {
        double value = ldexp(qv_random_unit(&random) - 0.5, qv_random_between(&random, -60, 100));
        long double middle = ((long double)value + nextafter(value, 0)) / 2;
        char text[64];
        snprintf(text, sizeof text, "%.*Le", k % 2 ? 18 : qv_random_between(&random, 0, 24),
                 middle);
        struct qv_decimal decimal;
        if (qv_decimal_scan(text, false, &decimal) != text + strlen(text) ||
            qv_decimal_value(&decimal) != strtod(text, NULL))
            cr_assert_fail("%s", text);
    }
}
