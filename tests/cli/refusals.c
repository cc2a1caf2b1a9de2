#include "cli/models.h"

#include <unistd.h>

TestSuite(refusals, .init = write_duels, .fini = scratch_leave);

Test(refusals, usage)
{
    assert_refused("there is no model", "verify");
    assert_refused("neither a command nor a file", "verfy", "int8.qnn");
    assert_refused("too many", "int8.qnn", "float.qnn");
    assert_refused("did you mean --inputs", "int8.qnn", "--input", "x.npy");
    assert_refused("--eps needs a value", DUELS, "--eps", "--jobs", "1");
    assert_refused("given twice", DUELS, "--eps", "1", "--eps", "2");
    assert_refused("run does not take --eps", "run", DUELS, "--eps", "1");
    assert_refused("violate|first", DUELS, "--ties", "last");
    assert_refused("--jobs", DUELS, "--jobs", "0");
    assert_refused("--timeout", DUELS, "--timeout", "-1");
    assert_refused("--seed", DUELS, "--seed", "1.5");
    assert_refused("'magic' is not one of", DUELS, "--eps", "1", "--engine", "attack,magic");
    assert_refused("certificates", DUELS, "--eps", "1", "--trust", "checked", "--engine", "mip");
    assert_refused("--bits", DUELS, "--eps", "1", "--bits", "17");
}

Test(refusals, models)
{
    assert_refused("missing.qnn: No such file", "missing.qnn");
    assert_refused("samples go after --inputs", "x.npy");
    scratch_text("pointer.onnx", "version https://git-lfs.github.com/spec/v1\nsize 9\n");
    assert_refused("git lfs pull", "pointer.onnx");
    scratch_text("short.qnn", "qnn 1\ninput x int8 shape 2\nsum y integer 2 dense x\n1 0\n");
    assert_refused("short.qnn: line", "short.qnn");
    FILE *file = fopen("short.tflite", "w");
    cr_assert(fwrite(scratch_read(MODELS "/fashion.tflite"), 1, 20000, file) == 20000 &&
              !fclose(file));
    assert_refused("short.tflite: ", "short.tflite");
    assert_refused("onnxruntime", FASHION, "--eps", "1", "--runtime", "onnxruntime");
}

Test(refusals, a_missing_question_shows_how_to_ask_one)
{
    assert_refused("qverify int8.qnn --inputs x.npy --labels y.npy --eps 2lsb", "int8.qnn");
    assert_refused("--eps", DUELS);
    assert_refused("--inputs", "run", "int8.qnn");
    assert_refused("--inputs", "int8.qnn", "--labels", "labels.npy", "--eps", "1");
    assert_refused("cannot go with --vnnlib", DUELS, "--vnnlib", "p.vnnlib");
}

Test(refusals, radii)
{
    assert_refused("negative", DUELS, "--eps", "-1");
    assert_refused("not a radius", DUELS, "--eps", "nan");
    assert_refused("not a radius", DUELS, "--eps", "1,,2");
    assert_refused("not a radius", DUELS, "--eps", "1/0real");
    assert_refused("not a radius", DUELS, "--eps", "2px");
    assert_refused("2/255real", DUELS, "--eps", "2/255");
    assert_refused("whole number of steps", DUELS, "--eps", "0.5lsb");
    assert_refused("2lsb", "quantised.qnn", "--inputs", "real.npy", "--eps", "2");
    assert_refused("no quantiser", "float.qnn", "--inputs", "real.npy", "--eps", "2lsb");
    assert_refused("0.5real", "float.qnn", "--inputs", "pixels.npy", "--integer-inputs", "--eps",
                   "0.5");
    assert_refused("one value", "radius", DUELS, "--eps", "1,2");
    expect_verdicts("f", "float.qnn", "--inputs", "real.npy", "--eps", "2");
    write_rows("whole.npy", QV_UINT8, 1, (double[]){9, 1});
    expect_verdicts("vf", "quantised.qnn", "--inputs", "whole.npy", "--integer-inputs", "--eps",
                    "3,4");
}

Test(refusals, sample_types)
{
    assert_refused("--scale", "int8.qnn", "--inputs", "pixels.npy", "--eps", "1");
    assert_refused("--integer-inputs", "float.qnn", "--inputs", "pixels.npy", "--eps", "1");
    scratch_text("pixels.csv", "138,128\n");
    assert_refused("--scale", "int8.qnn", "--inputs", "pixels.csv", "--eps", "1");
    assert_refused("far outside", "int8.qnn", "--inputs", "pixels.npy", "--scale", "1", "--eps",
                   "1");
    assert_refused("not a whole number", "float.qnn", "--inputs", "real.npy", "--integer-inputs",
                   "--eps", "1");
    write_rows("unscaled.npy", QV_FLOAT32, 1, (double[]){5000, 0});
    assert_refused("far outside", "quantised.qnn", "--inputs", "unscaled.npy", "--eps", "0");
    expect_verdicts("v", "quantised.qnn", "--inputs", "unscaled.npy", "--eps", "0", "--range",
                    "0:5000");
    assert_refused("taken as they are", DUELS, "--eps", "1", "--mean", "0.5");
    assert_refused("--std", "float.qnn", "--inputs", "real.npy", "--eps", "0", "--std", "0");
    assert_refused("--scale", "float.qnn", "--inputs", "real.npy", "--eps", "0", "--scale", "0");
    assert_refused("each channel", "float.qnn", "--inputs", "real.npy", "--eps", "0", "--mean",
                   "1,2,3");
}

Test(refusals, sample_values_and_shapes)
{
    write_rows("nan.npy", QV_FLOAT32, 2, (double[]){0, 1, 0, NAN});
    write_rows("huge.npy", QV_FLOAT64, 1, (double[]){1e300, INFINITY});
    assert_refused("row 1, element 1: the value is NaN", "float.qnn", "--inputs", "nan.npy",
                   "--eps", "0");
    assert_refused("NaN", "run", "int8.qnn", "--inputs", "nan.npy");
    assert_refused("element 0", "run", "float.qnn", "--inputs", "huge.npy");
    scratch_npy("three.npy", QV_INT8, (struct qv_shape){2, {2, 3}}, (double[]){1, 2, 3, 4, 5, 6});
    assert_refused("three.npy", "int8.qnn", "--inputs", "three.npy", "--eps", "1");
    scratch_npy("far.npy", QV_INT8, (struct qv_shape){1, {4}}, (double[]){0, 1, 2, 0});
    assert_refused("label of row 2", "int8.qnn", "--inputs", "x.npy", "--labels", "far.npy",
                   "--eps", "1");
    assert_refused("labels.npy", "float.qnn", "--inputs", "real.npy", "--labels", "labels.npy",
                   "--eps", "0");
}

/* Rows that lie between those already checked are not looked at closely. */
Test(refusals, a_bad_value_is_found_among_good_ones)
{
    write_rows("late.npy", QV_FLOAT32, 3, (double[]){0, 4, 1, 2, 3, NAN});
    assert_refused("row 2, element 1: the value is NaN", "run", "float.qnn", "--inputs",
                   "late.npy");
    write_rows("late.npy", QV_FLOAT32, 3, (double[]){0, 4, 1, 2, 2.5, 3});
    assert_refused("row 2, element 0: 2.5 is not a whole", "run", "float.qnn", "--inputs",
                   "late.npy", "--integer-inputs");
    write_rows("late.npy", QV_UINT8, 3, (double[]){0, 4, 2, 2, 2, 3});
    assert_refused("row 2, element 1: 1.5 is not a whole", "run", "float.qnn", "--inputs",
                   "late.npy", "--integer-inputs", "--scale", "1/2");
    assert_refused("row 1, element 0: 1.5 is not a whole", "run", "float.qnn", "--inputs",
                   "late.npy", "--integer-inputs", "--scale", "3/4");
    write_rows("late.npy", QV_FLOAT32, 3, (double[]){0, 1, 1, 0, 0.5, 1.25});
    assert_refused("row 2, element 1: the sample lies outside", "run", "float.qnn", "--inputs",
                   "late.npy", "--range", "0:1");
    write_rows("late.npy", QV_FLOAT32, 2, (double[]){2, 1, 1, 2});
    assert_refused("row 1, element 1: the real value 2 lies far", "run", "int8.qnn", "--inputs",
                   "late.npy", "--std", "2,1");
}

Test(refusals, nothing_passes_vacuously)
{
    assert_refused("empty", DUELS, "--eps", "1", "--select", "2:2");
    assert_refused("beyond the 4 samples", DUELS, "--eps", "1", "--select", "4");
    assert_refused("not rows", DUELS, "--eps", "1", "--select", "1;2");
    assert_refused("empty", DUELS, "--eps", "1", "--range", "5:4");
    assert_refused("holds no value", DUELS, "--eps", "1", "--range", "0.2:0.8");
    assert_refused("row 3, element 0: the sample lies outside --range", DUELS, "--eps", "1",
                   "--range", "0:100");
    assert_refused("mixes units", DUELS, "--eps", "1,1real", "--range", "0:127");
    scratch_text(
        "one.qnn",
        "qnn 1\ninput x int8 shape 2\nsum y integer 1 dense x\n1 1\noutput y int16\nend\n");
    assert_refused("one output", "one.qnn", "--inputs", "x.npy", "--eps", "1");
    assert_refused("y[2]", DUELS, "--eps", "1", "--assert", "y[2] > 0");
    scratch_text("empty.vnnlib",
                 "(declare-const X_0 Real)(declare-const X_1 Real)(declare-const Y_0 Real)"
                 "(declare-const Y_1 Real)(assert (>= X_0 1))(assert (<= X_0 0))"
                 "(assert (>= X_1 0))(assert (<= X_1 1))(assert (<= Y_0 Y_1))");
    assert_refused("empty.vnnlib", "float.qnn", "--vnnlib", "empty.vnnlib");
}

Test(refusals, float_layers_take_their_ranges_from_calibration_alone)
{
    scratch_text("deep.qnn",
                 "qnn 1\ninput x float32 shape 2\nsum a real 2 dense x\n0.9 0.1\n0.2 0.7\n"
                 "map h a relu\nsum y real 2 dense h\n1.1 -0.3\n-0.4 0.8\noutput y float32\nend\n");
#define DEEP "deep.qnn", "--inputs", "real.npy", "--eps", "0", "--bits", "6"
    assert_refused("--calibrate", DEEP);
    write_rows("corners.npy", QV_FLOAT32, 2, (double[]){0, 0, 1, 1});
    expect_verdicts("v", DEEP, "--calibrate", "corners.npy");
}
