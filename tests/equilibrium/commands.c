#include "qverify.h"

#include "support/corpus.h"
#include "support/program.h"

#include <stdlib.h>
#include <string.h>

#define DATA SOURCE_DIR "/tests/data/equilibrium/"
#define SMALL DATA "small.npz"
#define SHIPPED MODELS "/equilibrium.qnn"

TestSuite(equilibrium_commands, .init = scratch_enter, .fini = scratch_leave);

static void check_outputs(struct outcome outcome, const char *path, double tolerance)
{
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    struct qv_array form;
    const double *expected = scratch_values(path, &form);
    const double *outputs = scratch_values("y.npy", NULL);
    for (size_t k = 0; k < qv_shape_size(&form.shape); k++)
        cr_assert_float_eq(outputs[k], expected[k], tolerance, "%s, value %zu", path, k);
}

#define run_model(...) \
    run_program("run", __VA_ARGS__, "--inputs", DATA "x.npy", "--output", "y.npy")

Test(equilibrium_commands, run_gives_the_fixed_point)
{
    check_outputs(run_model(SMALL), DATA "small.y.npy", 1e-12);
    check_outputs(run_model(SMALL ".gz"), DATA "small.y.npy", 1e-12);
    check_outputs(run_model(DATA "stiff.npz"), DATA "stiff.y.npy", 1e-10);
    cr_assert_eq(run_program("convert", SMALL, "small.qnn").status, 0);
    check_outputs(run_model("small.qnn"), DATA "small.y.npy", 1e-12);
    cr_expect(strstr(run_program("inspect", "small.qnn").out, "strongly monotone with m = 0.9"));
}

Test(equilibrium_commands, iterations_are_the_steps_of_each_solver)
{
    check_outputs(run_model(SMALL, "--iterations", "4", "--step-size", "1/8"),
                  DATA "forward-backward.y.npy", 1e-12);
    check_outputs(run_model(SMALL, "--iterations", "4", "--step-size", "0.125", "--splitting",
                            "peaceman-rachford"),
                  DATA "peaceman-rachford.y.npy", 1e-12);
    check_outputs(run_model(SMALL, "--iterations", "200"), DATA "small.y.npy", 1e-9);
    check_outputs(run_model(SMALL, "--iterations", "200", "--runtime", "onnxruntime"),
                  DATA "small.y.npy", 1e-4);
    check_outputs(
        run_model(SMALL, "--iterations", "60", "--bits", "16", "--calibrate", DATA "x.npy"),
        DATA "small.y.npy", 0.01);

    struct outcome outcome = run_json(SHIPPED, "--iterations", "12", "--select", "1:4");
    cr_expect_str_eq(text_of(outcome.run, "network"), "unrolled");
    cr_expect_str_eq(verdicts_of(outcome), "vvv");
    cr_assert_eq(
        run_program("convert", SHIPPED, "steps.qnn", "--iterations", "12", "--bits", "8,6,8")
            .status,
        0);
    cr_expect(strncmp(scratch_read("steps.qnn"), "qnn 1\n", 6) == 0);
    cr_expect_str_eq(verdicts_of(run_json("steps.qnn", "--select", "2")), "v");
}

Test(equilibrium_commands, bits_round_the_weights_and_check_monotonicity_again)
{
    check_outputs(run_model(SMALL, "--bits", "16"), DATA "small.y.npy", 2e-3);
    cr_assert_eq(run_program("convert", SMALL, "three.qnn", "--bits", "3").status, 0);
    cr_expect_str_eq(text_of(run_json("inspect", "three.qnn", "--bits", "3").run, "network"),
                     "file");
    cr_expect_str_eq(text_of(run_json("inspect", "three.qnn", "--bits", "f,f,2").run, "network"),
                     "requantised");
    assert_refused("--bits, at node 2: I - W is not strongly monotone", "inspect", DATA "stiff.npz",
                   "--bits", "3");
    assert_refused("has 3 layers", "inspect", SMALL, "--bits", "8,8", "--iterations", "5");
    assert_refused("--calibrate", "inspect", SMALL, "--bits", "8", "--iterations", "5");
}

static void write_loop(const char *header, const char *loop)
{
    char text[256];
    snprintf(text, sizeof text, "%s\ninput x float32 shape 1\nloop z x %s\noutput z float32\nend\n",
             header, loop);
    scratch_text("loop.qnn", text);
}

Test(equilibrium_commands, what_is_no_equilibrium_is_refused)
{
    assert_refused("not strongly monotone", "inspect", DATA "not_monotone.npz");
    assert_refused("no array named C", "inspect", DATA "no_readout.npz");
    assert_refused("array U has the shape (4, 6)", "inspect", DATA "transposed.npz");
    assert_refused("array bias_c has the shape (2,)", "inspect", DATA "short_bias.npz");
    assert_refused("array W holds nan in row 2", "inspect", DATA "not_finite.npz");
    assert_refused("--iterations N", "inspect", SMALL, "--runtime", "tflite-micro");
    assert_refused("1 to 1000 steps", "inspect", SMALL, "--iterations", "0");
    assert_refused("positive number", "inspect", SMALL, "--iterations", "2", "--step-size", "0");
    assert_refused("which is not given", "inspect", SMALL, "--step-size", "0.1");
    assert_refused("has no loop", "inspect", MODELS "/model.qnn", "--iterations", "2");

    static const char *const cases[][3] = {
        {"qnn 1 runtime real", "relu feedback\n0.5", "line 3: a loop needs 'qnn 2'"},
        {"qnn 2 runtime real", "relu feedback\n1", "line 3: node z: I - W is not strongly"},
        {"qnn 2 runtime real", "sign feedback\n0.5", "expected 'relu'"},
        {"qnn 2 runtime real", "relu", "expected 'feedback'"},
        {"qnn 2", "relu feedback\n0.5", "Give --runtime real"},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        write_loop(cases[k][0], cases[k][1]);
        assert_refused(cases[k][2], "inspect", "loop.qnn");
    }
}

/* With z = 2 x, the edge is at a radius of 0.25. */
Test(equilibrium_commands, a_counterexample_needs_an_enclosure_that_breaks_the_property)
{
    write_loop("qnn 2 runtime real", "relu feedback\n0.5");
    scratch_text("x.csv", "0.5\n");
#define QUESTION "loop.qnn", "--inputs", "x.csv", "--assert", "y[0] < 1.5", "--timeout", "1"
    cr_expect_str_eq(verdicts_of(run_json(QUESTION, "--eps", "0.2499,0.25,0.2501")), "vuf");
    const json_t *radius = query_at(run_json("radius", QUESTION, "--eps", "0.4"), 0);
    cr_expect(number_of(radius, "proved_eps") > 0.24 && number_of(radius, "proved_eps") < 0.25);
    cr_expect(number_of(radius, "broken_eps") > 0.25 && number_of(radius, "broken_eps") < 0.26);
    const json_t *declined = query_at(run_json(QUESTION, "--eps", "0.1", "--engine", "sat"), 0);
    cr_expect(strstr(text_of(declined, "reason"), "cannot follow a fixed point"));
#undef QUESTION
}

Test(equilibrium_commands, checked_verdicts_are_the_same)
{
    const char *verdicts = verdicts_of(run_json(SHIPPED, "--eps", "0.03", "--jobs", "1"));
    cr_expect(strchr(verdicts, 'v') && strchr(verdicts, 'f') && !strchr(verdicts, 'u'));
    struct outcome outcome =
        run_json(SHIPPED, "--eps", "0.03", "--jobs", "1", "--trust", "checked");
    cr_expect_str_eq(verdicts_of(outcome), verdicts, "%s", outcome.out);
}

Test(equilibrium_commands, the_library_runs_them)
{
    const double *expected = scratch_values(DATA "small.y.npy", NULL);
    const double *stepped = scratch_values(DATA "forward-backward.y.npy", NULL);
    const double *inputs = scratch_values(DATA "x.npy", NULL);
    double outputs[3];
    qverify *handle = qverify_new();
    cr_assert_eq(qverify_load(handle, SMALL), QVERIFY_OK);
    cr_assert_eq(qverify_run(handle, inputs, 1, outputs), QVERIFY_OK);
    cr_expect_float_eq(outputs[2], expected[2], 1e-12);
    qverify_set(handle, "iterations", "4");
    qverify_set(handle, "step-size", "0.125");
    cr_assert_eq(qverify_run(handle, inputs, 1, outputs), QVERIFY_OK);
    cr_expect_float_eq(outputs[2], stepped[2], 1e-12);
    qverify_free(handle);
}

#define MNIST                                                                                  \
    "--inputs", CORPUS "/data/mnist_x.npy", "--labels", CORPUS "/data/mnist_y.npy", "--scale", \
        "1/255", "--mean", "0.1307", "--std", "0.3081", "--range", "0:1"

/* `branch` alone, so that no attack settles a row before a false proof has its chance. */
Test(equilibrium_commands, the_corpus_is_matched)
{
    need_corpus();
    const char *model = CORPUS "/mondeq/fcx40/model.npz";
    check_outputs(run_program("run", model, MNIST, "--select", "0:100", "--output", "y.npy"),
                  CORPUS "/mondeq/fcx40/logits.npy", 1e-9);
    const char *verdicts = verdicts_of(run_json(model, MNIST, "--select", "0:100", "--eps", "0.05",
                                                "--engine", "branch", "--jobs", "1"));
    struct outcome linear = run_json(model, MNIST, "--select", "0:100", "--eps", "0.05", "--engine",
                                     "linear", "--jobs", "1");
    const char *line = scratch_read(CORPUS "/mondeq/fcx40/expected.csv");
    size_t row = 0;
    for (; (line = strchr(line, '\n')) && *++line; row++) {
        char known[16], margin[16];
        cr_assert_eq(sscanf(line, "%*[^,],%*[^,],%*[^,],%15[a-z],%*[^,],%15s", known, margin), 2);
        cr_expect(strchr(known[0] == 'r' ? "v" : known[0] == 'v' ? "fm" : "vf", verdicts[row]));
        if (verdicts[row] != 'm')
            cr_expect_float_eq(number_of(query_at(linear, row), "margin.lower"),
                               strtod(margin, NULL), 0.05, "row %zu", row);
    }
    cr_expect_eq(row, 100);
}
