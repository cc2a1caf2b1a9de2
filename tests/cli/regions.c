#include "cli/models.h"

TestSuite(regions, .init = write_duels, .fini = scratch_leave);

static const double *counterexample_of(struct outcome outcome, struct qv_array *form)
{
    cr_assert_str_eq(verdicts_of(outcome), "f", "%s%s", outcome.out, outcome.err);
    return scratch_values(text_of(query_at(outcome, 0), "counterexample"), form);
}

Test(regions, every_way_to_give_a_sample_and_a_radius_agrees)
{
    write_rows("unit.npy", QV_FLOAT64, 1, (double[]){138.0 / 255, 128.0 / 255});
    scratch_text("own.csv", "10,0\n");
    scratch_text("pixels.csv", "138,128\n");
    expect_verdicts("vf", "int8.qnn", "--inputs", "own.csv", "--eps", "4,5lsb");
    expect_verdicts("vf", "int8.qnn", "--inputs", "own.csv", "--eps", "4/255real,5/255real");
    expect_verdicts("vf", "int8.qnn", "--inputs", "unit.npy", "--eps", "4/255real,5/255real");
    expect_verdicts("vf", "int8.qnn", "--inputs", "pixels.npy", "--scale", "1/255", "--eps", "4,5");
    expect_verdicts("vf", "int8.qnn", "--inputs", "pixels.csv", "--scale", "1/255", "--eps", "4,5");
    expect_verdicts("vf", "int8.qnn", "--inputs", "pixels.npy", "--scale", "1", "--std", "255",
                    "--eps", "4real,5real");
    /* A real input that moves 4.6 steps is quantised 5 away. */
    expect_verdicts("vf", "int8.qnn", "--inputs", "unit.npy", "--eps", "4.4/255real,4.6/255real");
}

Test(regions, the_range_and_the_type_clip_a_region)
{
#define FIRST "int8.qnn", "--inputs", "x.npy", "--select", "0"
    expect_verdicts("v", FIRST, "--eps", "100", "--assert", "y[0] <= 20 and y[1] >= -5", "--range",
                    "-5:20");
    expect_verdicts("f", FIRST, "--eps", "100", "--assert", "y[0] < 20", "--range", "-5:20");
    expect_verdicts("v", FIRST, "--eps", "1000", "--assert", "-128 <= y[0] <= 127");
    expect_verdicts("v", FIRST, "--eps", "1real", "--assert", "y[0] <= 25", "--range", "0:153/255");
    expect_verdicts("f", FIRST, "--eps", "1real", "--assert", "y[0] < 25", "--range", "0:153/255");
    scratch_text("narrow.qnn", "qnn 1\ninput x int8 shape 2 range 0 15\noutput x int8\nend\n");
    struct outcome outcome = run_json("narrow.qnn", "--inputs", "x.npy", "--select", "0", "--eps",
                                      "9", "--assert", "y[0] <= 15");
    cr_expect_str_eq(verdicts_of(outcome), "v");
    cr_expect_str_eq(text_of(outcome.run, "range.source"), "model");
    assert_refused("goes beyond", "narrow.qnn", "--inputs", "x.npy", "--eps", "1", "--range",
                   "0:127");
    assert_refused("outside the model's input range", "narrow.qnn", "--inputs", "x.npy", "--eps",
                   "1");
    assert_refused("only understood on", "float.qnn", "--inputs", "pixels.npy", "--integer-inputs",
                   "--eps", "1e9");
}

Test(regions, mean_and_std_apply_per_channel_to_samples_radius_and_range)
{
    /* The inputs become 0.5 and -0.5, and a radius r reaches 2r and r / 2. */
#define NORMALISED "float.qnn", "--inputs", "real.npy", "--mean", "0.5,1.25", "--std", "0.5,2"
    expect_verdicts("vf", NORMALISED, "--eps", "0.39,0.41");
    expect_verdicts("v", NORMALISED, "--eps", "0.5", "--range", "0:1", "--assert", "y[0] <= 1.001");
    expect_verdicts("f", NORMALISED, "--eps", "0.5", "--assert", "y[0] <= 1.001");
}

Test(regions, whole_inputs_leave_out_what_lies_between)
{
#define PIXELS "float.qnn", "--inputs", "pixels.npy", "--assert", "y[0] <= 140.25"
    expect_verdicts("vf", PIXELS, "--integer-inputs", "--eps", "2.9real,3");
    expect_verdicts("f", PIXELS, "--scale", "1", "--eps", "2.9");
    struct qv_array form;
    const double *x = counterexample_of(
        run_json(PIXELS, "--integer-inputs", "--eps", "3", "--counterexamples", "found"), &form);
    cr_expect(form.type == QV_FLOAT32 && x[0] == 141 && x[1] == floor(x[1]));
}

Test(regions, counterexamples_behind_a_quantiser_are_floats_within_the_radius)
{
    /* The steps are 3 and 1. They meet once one input passes 0.625 downward and the other 0.375. */
#define QUANTISED "quantised.qnn", "--inputs", "real.npy"
    expect_verdicts("vvff", QUANTISED, "--eps", "0,0.125,0.1251,1lsb");
    struct qv_array form;
    const double *x = counterexample_of(
        run_json(QUANTISED, "--eps", "0.1251", "--counterexamples", "found"), &form);
    cr_expect(form.type == QV_FLOAT32 && form.shape.rank == 1);
    cr_expect(x[0] >= 0.75 - 0.1251 && x[0] < 0.625 && x[1] >= 0.375 && x[1] <= 0.25 + 0.1251);
}

Test(regions, the_edge_of_a_float_region_is_neither_lost_nor_overstepped)
{
    /* 0.75 + 0.1 rounds up to the float32 at which this model flips, so a user who feeds it that
     * number breaks the property, with an input that lies just outside the radius. */
    scratch_text("edge.qnn", "qnn 1\ninput x float32 shape 2\nmap q x thresholds 0.85f\n"
                             "sum y integer 1 dense q\n1 0\noutput y int8\nend\n");
#define EDGE "edge.qnn", "--inputs", "real.npy", "--assert", "y[0] <= 0"
    cr_assert_gt(0.85F, 0.75 + 0.1);
    struct outcome outcome = run_json(EDGE, "--eps", "0.09999995,0.1,0.10000003");
    cr_expect_str_eq(verdicts_of(outcome), "vuf");
    expect_holds(text_of(query_at(outcome, 1), "reason"), "rounds outward to float32");
}

Test(regions, a_counterexample_has_the_models_type_and_shape_and_a_picture)
{
    struct qv_array form;
    struct outcome outcome =
        run_json(FASHION, "--select", "1", "--eps", "60", "--counterexamples", "a/b");
    const double *x = counterexample_of(outcome, &form);
    const double *sample = scratch_values(MODELS "/fashion.x.npy", NULL) + 784;
    cr_expect(form.type == QV_INT8 && form.shape.axis[0] == 1 && form.shape.axis[1] == 28);
    for (size_t i = 0; i < 784; i++)
        cr_assert_leq(fabs(x[i] - sample[i]), 60);
    scratch_npy("label.npy", QV_UINT8, (struct qv_shape){1, {1}},
                (double[]){number_of(query_at(outcome, 0), "label")});
#define REPLAY MODELS "/fashion.tflite", "--labels", "label.npy", "--eps", "0"
    expect_verdicts("m", REPLAY, "--inputs", "a/b/row1_eps60lsb.npy");
    expect_verdicts("m", REPLAY, "--inputs", "a/b/row1_eps60lsb.png", "--scale", "1/255");
}

Test(regions, layout_moves_the_channels)
{
    scratch_text("planes.qnn",
                 "qnn 1\ninput x uint8 shape 3 2 2 layout chw\noutput x uint8\nend\n");
    const double cells[] = {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11};
    scratch_npy("cells.npy", QV_UINT8, (struct qv_shape){4, {1, 2, 2, 3}}, cells);
    scratch_npy("flat.npy", QV_UINT8, (struct qv_shape){2, {1, 12}}, cells);
    assert_refused("--layout", "run", "planes.qnn", "--inputs", "cells.npy");
    assert_refused("--layout", "run", "planes.qnn", "--inputs", "cells.npy", "--layout", "chw");
    const char *counting = " 0 1 2 3 4 5 6 7 8 9 10 11\n";
    expect_holds(run_program("run", "planes.qnn", "--inputs", "cells.npy", "--layout", "hwc").out,
                 counting);
    expect_holds(run_program("run", "planes.qnn", "--inputs", "flat.npy", "--layout", "hwc").out,
                 counting);
    expect_holds(run_program("run", "planes.qnn", "--inputs", "flat.npy").out, " 0 4 8 1 5 9 ");

    scratch_text("cells.qnn", "qnn 1\ninput x uint8 shape 2 2 3 layout hwc\noutput x uint8\nend\n");
    run_program("run", "planes.qnn", "--inputs", "cells.npy", "--layout", "hwc", "--output",
                "planes.npy");
    scratch_npy("planes.npy", QV_UINT8, (struct qv_shape){4, {1, 3, 2, 2}},
                scratch_values("planes.npy", NULL));
    expect_holds(run_program("run", "cells.qnn", "--inputs", "planes.npy", "--layout", "chw").out,
                 " 0 4 8 1 5 9 ");
}

Test(regions, real_bounds_on_an_integer_input_are_refused)
{
#define DECLARED                                                                                  \
    "(declare-const X_0 Real)(declare-const X_1 Real)(declare-const Y_0 Real)(declare-const Y_1 " \
    "Real)"
    scratch_text("real.vnnlib",
                 DECLARED "(assert (>= X_0 0))(assert (<= X_0 0.75))(assert (>= Y_0 0.5))");
    assert_refused("such as 0.75 on X_0", "int8.qnn", "--vnnlib", "real.vnnlib");
    scratch_text("steps.vnnlib",
                 DECLARED "(assert (>= X_0 -9))(assert (<= X_0 0.75))(assert (>= Y_0 0.5))");
    expect_verdicts("v", "int8.qnn", "--vnnlib", "steps.vnnlib");
}

/* Only the difference of the two logits is narrow, so their own ranges prove nothing. */
Test(regions, a_difference_of_softmax_outputs_is_proved)
{
    scratch_text("soft.qnn", "qnn 1\ninput x float32 shape 2\nsum y real 2 dense x\n10 1\n10 0\n"
                             "bias 3 0\noutput y float32 softmax float 1\nend\n");
#define SOFT "soft.qnn", "--inputs", "real.npy", "--eps", "0.5", "--timeout", "2"
    /* The lead is from 2.75 to 3.75, and y[0] - y[1] is tanh of half of it: 0.8798 to 0.9540. */
    expect_verdicts("v", SOFT, "--assert", "0.879 < y[0] - y[1] < 0.955");
    expect_verdicts("f", SOFT, "--assert", "y[0] - y[1] > 0.881");
    expect_verdicts("v", SOFT, "--assert", "y[0] - y[1] > 0.879", "--certificates", "proofs");
    struct outcome outcome = run_json("optimize", SOFT, "--maximize", "y[1] - y[0]");
    cr_expect_str_eq(text_of(query_at(outcome, 0), "status"), "optimal");
    cr_expect_float_eq(number_of(query_at(outcome, 0), "value"), -tanh(2.75 / 2), 1e-5);
}
