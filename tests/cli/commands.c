#include "cli/models.h"

#include "qverify.h"
#include "verify/options.h"

TestSuite(commands, .init = write_duels, .fini = scratch_leave);

Test(commands, help_names_every_option)
{
    struct outcome outcome = run_program("--help");
    cr_expect_eq(outcome.status, 0);
    for (size_t k = 0; k < qv_option_count(); k++)
        expect_holds(outcome.out, qv_option_row(k).name);
    cr_expect_not(strstr(run_program("run", "--help").out, "--engine"));
    expect_holds(run_program("--version").out, qverify_version());
}

Test(commands, run_gives_the_real_runtimes_outputs)
{
    struct qv_array wanted;
    struct qv_array form;
    const double *expected = scratch_values(MODELS "/fashion.y.npy", &wanted);
    cr_assert_eq(run_program("run", FASHION, "--output", "y.npy").status, 0);
    const double *outputs = scratch_values("y.npy", &form);
    cr_assert(form.type == wanted.type && !memcmp(&form.shape, &wanted.shape, sizeof form.shape));
    cr_expect_arr_eq(outputs, expected, qv_shape_size(&form.shape) * sizeof *outputs);

    struct outcome outcome = run_json("run", FASHION, "--select", "3,7", "--jobs", "2");
    const json_t *record = json_array_get(outcome.records, 2);
    cr_expect_eq(number_of(record, "index"), 7);
    for (size_t j = 0; j < 10; j++)
        cr_expect_eq(json_number_value(json_array_get(json_object_get(record, "values"), j)),
                     expected[70 + j]);
    expect_holds(run_program("run", DUELS).out, "3 of 4 correct");
}

Test(commands, run_quantises_real_samples_as_the_runtime_does)
{
    static const double wanted[] = {1, -1, 2, 3, 0, 127, -128, -3};
    scratch_text("quarters.qnn", "qnn 1\ninput x int8 shape 2 quantiser 0.25 0\n"
                                 "sum y integer 2 dense x\n1 0\n0 1\noutput y int16\nend\n");
    write_rows("ties.npy", QV_FLOAT32, 4,
               (double[]){0.125, -0.125, 0.375, 0.625, 0x1.fffffep-4, 40, -40, -0.625});
    cr_assert_eq(
        run_program("run", "quarters.qnn", "--inputs", "ties.npy", "--output", "y.npy").status, 0);
    cr_expect_arr_eq(scratch_values("y.npy", NULL), wanted, sizeof wanted);
}

/* Bytes go through a table, and wider samples through arithmetic. */
Test(commands, run_scales_bytes_as_it_does_other_samples)
{
    static const char *const ports[] = {
        "int8 shape 2 quantiser 0.003921569f -128\nsum y integer",
        "int8 shape 2 quantiser 0.01 3\nsum y integer",
        "int16 shape 2 quantiser 0.0001 0\nsum y integer",
        "float32 shape 2\nsum y real",
    };
    for (size_t k = 0; k < 2 * QV_COUNT(ports); k++) {
        enum qv_type type = k % 2 ? QV_INT8 : QV_UINT8;
        double values[256];
        for (size_t i = 0; i < QV_COUNT(values); i++)
            values[i] = qv_type_range(type).lower + (double)i;
        write_rows("narrow.npy", type, 128, values);
        write_rows("wide.npy", QV_FLOAT64, 128, values);
        char text[256];
        snprintf(text, sizeof text,
                 "qnn 1\ninput x %s 2 dense x\n1 0\n0 1\noutput y float32\nend\n", ports[k / 2]);
        scratch_text("same.qnn", text);
#define SCALED "run", "same.qnn", "--scale", "1/255", "--mean", k % 2 ? "-0.5" : "0", "--inputs"
        cr_assert_eq(run_program(SCALED, "narrow.npy", "--output", "a.npy").status, 0, "%zu", k);
        cr_assert_eq(run_program(SCALED, "wide.npy", "--output", "b.npy").status, 0);
        cr_expect_arr_eq(scratch_values("a.npy", NULL), scratch_values("b.npy", NULL),
                         sizeof values, "%zu", k);
    }
}

Test(commands, run_refuses_a_byte_only_where_it_occurs)
{
    write_rows("bytes.npy", QV_UINT8, 3, (double[]){0, 1, 2, 3, 4, 255});
    scratch_text("fine.qnn", "qnn 1\ninput x int8 shape 2 quantiser 0.25 0\n"
                             "sum y integer 2 dense x\n1 0\n0 1\noutput y int16\nend\n");
#define BYTES "run", "fine.qnn", "--inputs", "bytes.npy", "--scale", "1", "--output", "y.npy"
    assert_refused("row 2, element 1", BYTES);
    cr_assert_eq(run_program(BYTES, "--select", "0:2").status, 0);
    static const double wanted[] = {0, 4, 8, 12};
    cr_expect_arr_eq(scratch_values("y.npy", NULL), wanted, sizeof wanted);
}

Test(commands, inspect_lists_layers_widths_and_scales)
{
    const char *text = run_program("inspect", MODELS "/fashion.tflite").out;
    expect_holds(text, "int8 (28, 28");
    expect_holds(text, "scale 0.00392156");
    expect_holds(text, "dense");
    struct outcome outcome = run_json("inspect", MODELS "/model.qnn", "--bits", "4");
    cr_expect_eq(number_of(json_array_get(outcome.records, 1), "bits"), 8);
    cr_expect_eq(number_of(json_array_get(outcome.records, 2), "weight_bits"), 4);
    cr_expect_eq(number_of(json_array_get(outcome.records, 3), "bits"), 4);
}

Test(commands, converting_then_verifying_is_verifying_at_those_bits)
{
#define QUESTION "--eps", "1,6", "--select", "0:12", "--ties", "first"
    struct outcome direct = run_json(FASHION, QUESTION, "--bits", "4", "--engine", "deeppoly");
    cr_expect_str_eq(text_of(direct.run, "network"), "requantised");
    cr_expect_eq(number_of(direct.run, "accuracy.samples"), 12);
    expect_holds(direct.err, "not the file itself");
    expect_holds(direct.err, "% requantised");
    cr_assert_eq(run_program("convert", FASHION, "four.qnn", QUESTION, "--bits", "4").status, 0);
    struct outcome converted = run_json("four.qnn", "--engine", "deeppoly");
    cr_assert_eq(json_array_size(converted.queries), 24);
    cr_expect_str_eq(verdicts_of(converted), verdicts_of(direct));
    for (size_t k = 0; k < 24; k++)
        cr_expect(json_equal(json_object_get(query_at(direct, k), "margin"),
                             json_object_get(query_at(converted, k), "margin")));
    cr_expect_str_eq(text_of(run_json(FASHION, "--eps", "0", "--bits", "8").run, "network"),
                     "file");
}

Test(commands, convert_keeps_real_samples_between_the_quantisers_steps)
{
    /* Rounded, each row leads by one step. Only the second lies near enough to an edge to tie. */
    write_rows("between.npy", QV_FLOAT64, 2, (double[]){23, 21, 22.2, 21});
#define BETWEEN                                                                              \
    "--inputs", "between.npy", "--scale", "1/255", "--mean", "1/255", "--std", "2", "--eps", \
        "0.6/255real"
    expect_verdicts("vf", "int8.qnn", BETWEEN);
    cr_assert_eq(run_program("convert", "int8.qnn", "once.qnn", BETWEEN).status, 0);
    expect_verdicts("vf", "once.qnn");
    cr_assert_eq(run_program("convert", "once.qnn", "twice.qnn").status, 0);
    cr_expect_str_eq(scratch_read("twice.qnn"), scratch_read("once.qnn"));
    scratch_text("bad.qnn", DUEL_FLOAT "samples real\n1 2\nend\n");
    assert_refused("real samples need an integer input", "bad.qnn");
}

Test(commands, convert_carries_the_whole_question)
{
    run_program("convert", "float.qnn", "out.qnn", "--inputs", "pixels.npy", "--integer-inputs",
                "--eps", "2,9", "--range", "0:141", "--assert", "y[0] <= 141", "--assert",
                "y[1] >= 125");
    expect_verdicts("vf", "out.qnn");
    assert_refused("one file to write", "convert", "float.qnn");
    assert_refused("only writes", "convert", "float.qnn", "out.onnx");
}

Test(commands, the_shipped_model_is_a_complete_command)
{
    struct outcome outcome = run_json("--bits", "4", MODELS "/model.qnn", "--engine", "deeppoly");
    cr_expect_gt(number_of(outcome.summary, "verified"), 0);
}

static void expect_radii(const json_t *query, const char *verdict, double proved, double broken)
{
    cr_expect_str_eq(text_of(query, "verdict"), verdict);
    const double wanted[] = {proved, broken};
    const double found[] = {number_of(query, "proved_eps"), number_of(query, "broken_eps")};
    for (size_t k = 0; k < 2; k++)
        cr_expect(found[k] == wanted[k] || (isnan(found[k]) && isnan(wanted[k])), "%g is not %g",
                  found[k], wanted[k]);
}

Test(commands, radius_finds_where_the_property_breaks)
{
    struct outcome outcome = run_json("radius", DUELS, "--counterexamples", "found");
    expect_radii(query_at(outcome, 0), "verified", 4, 5);
    expect_radii(query_at(outcome, 1), "verified", 1, 2);
    expect_radii(query_at(outcome, 2), "misclassified", NAN, 0);
    expect_radii(query_at(outcome, 3), "verified", 0, 1);
    const double *x = scratch_values(text_of(query_at(outcome, 0), "counterexample"), NULL);
    cr_expect(x[0] == 5 && x[1] == 5);

    outcome = run_json("radius", DUELS, "--select", "0", "--eps", "3");
    expect_radii(query_at(outcome, 0), "verified", 3, NAN);
    cr_expect_eq(outcome.status, 0);
    outcome = run_json("radius", DUELS, "--select", "0", "--engine", "interval");
    expect_radii(query_at(outcome, 0), "unknown", 4, NAN);
    cr_expect_eq(outcome.status, 2);
}

Test(commands, radius_closes_in_on_a_real_value)
{
    const json_t *query = query_at(run_json("radius", "quantised.qnn", "--inputs", "real.npy"), 0);
    double proved = number_of(query, "proved_eps");
    double broken = number_of(query, "broken_eps");
    cr_expect(proved <= 0.125 && broken > 0.125 && broken < 1.01 * proved, "%g, %g", proved,
              broken);
    query =
        query_at(run_json("radius", "quantised.qnn", "--inputs", "real.npy", "--eps", "50lsb"), 0);
    expect_radii(query, "verified", 0, 1);
    query = query_at(run_json("radius", "float.qnn", "--inputs", "pixels.npy", "--integer-inputs",
                              "--eps", "5.5real"),
                     0);
    expect_radii(query, "verified", 4, 5);
}
