/* The faults that verifiers have shipped in their handling of properties, through the program. */
#include "cli/models.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <unistd.h>

TestSuite(property_faults, .init = write_duels, .fini = scratch_leave);

#define UNIT_BOX "(assert (<= 0 X_0 1)) (assert (<= 0 X_1 1))"

static void expect_verified(const char *model, const char *property)
{
    scratch_text("p.vnnlib", property);
    expect_verdicts("v", model, "--vnnlib", "p.vnnlib");
}

static const double *counterexample(const char *model, const char *property)
{
    scratch_text("p.vnnlib", property);
    struct outcome outcome = run_json(model, "--vnnlib", "p.vnnlib", "--counterexamples", "found");
    cr_assert_str_eq(verdicts_of(outcome), "f", "%s\n%s%s", property, outcome.out, outcome.err);
    return scratch_values(text_of(query_at(outcome, 0), "counterexample"), NULL);
}

Test(property_faults, a_very_narrow_range_is_not_taken_for_a_constant)
{
    scratch_text("step.qnn", "qnn 1\ninput x float32 shape 1\nmap y x thresholds 1e-12f\n"
                             "output y float32\nend\n");
    const double *x = counterexample("step.qnn", "(assert (<= 0 X_0 1.5e-12)) (assert (>= Y_0 1))");
    cr_expect(x[0] >= 1e-12F && x[0] <= 1.5e-12);
    x = counterexample("step.qnn", "(assert (<= 0.9e-12 X_0 3e-12)) (assert (<= Y_0 0))");
    cr_expect(x[0] >= 0.9e-12 && x[0] < 1e-12F);
    expect_verified("step.qnn", "(assert (<= 0 X_0 0.9e-12)) (assert (>= Y_0 1))");
}

Test(property_faults, eps_0_is_the_sample_and_nothing_else)
{
    static const char *const engines[] = {"auto",   "interval", "deeppoly", "enumerate",
                                          "branch", "mip",      "sat"};
    write_rows("close.npy", QV_FLOAT32, 2, (double[]){0.125, 0x1.fffffep-4, 0.125, 0.125});
    for (size_t k = 0; k < sizeof engines / sizeof *engines; k++) {
        expect_verdicts("vvmv", DUELS, "--eps", "0", "--engine", engines[k]);
        expect_verdicts("vm", "quantised.qnn", "--inputs", "close.npy", "--eps", "0", "--engine",
                        engines[k]);
    }
}

Test(property_faults, every_case_of_a_disjunction_counts)
{
    static const char *const outputs[][2] = {
        {"(>= Y_0 2)", "(>= Y_0 1)"}, {"(<= Y_1 -1)", "(<= Y_1 0)"}, {"(<= Y_0 -1)", "(<= Y_0 0)"}};
    for (int open = 0; open <= 3; open++) {
        char by_output[256];
        char by_input[256];
        snprintf(by_output, sizeof by_output, UNIT_BOX "(assert (or %s %s %s))",
                 outputs[0][open == 0], outputs[1][open == 1], outputs[2][open == 2]);
        snprintf(by_input, sizeof by_input,
                 "(assert (= X_1 0)) (assert (or (<= 0 X_0 1) (<= 10 X_0 11) (<= 20 X_0 21)))"
                 "(assert (<= %d.5 Y_0 %d))",
                 10 * open, 10 * open + 5);
        if (open == 3) {
            expect_verified("float.qnn", by_output);
            expect_verified("float.qnn", by_input);
            continue;
        }
        cr_expect_eq(counterexample("float.qnn", by_output)[open == 1], open == 0);
        double x = counterexample("float.qnn", by_input)[0];
        cr_expect(x >= 10 * open + 0.5 && x <= 10 * open + 1);
    }
}

Test(property_faults, a_witness_meets_one_whole_case)
{
    /* Each box reaches only the other's outputs, and the gap between them reaches both. */
    expect_verified("int8.qnn", "(assert (or (and (<= 0 X_0 10) (>= Y_0 15))"
                                "            (and (<= 20 X_0 30) (<= Y_0 15))))");
    expect_verified("int8.qnn", "(assert (<= 0 X_0 9)) (assert (<= 0 X_1 9))"
                                "(assert (or (and (>= Y_0 5) (>= Y_1 10))"
                                "            (and (>= Y_0 10) (>= Y_1 5))))");
    const double *x =
        counterexample("int8.qnn", "(assert (or (and (<= 0 X_0 10) (>= Y_0 15))"
                                   "  (and (<= 20 X_0 30) (< (+ X_0 X_1) -100) (= Y_0 27))))");
    cr_expect(x[0] == 27 && x[1] == -128);
}

/* 1.1 rounds up to a float32. The box holds reals that a device would read as that float, but no
 * witness can be written down. */
Test(property_faults, the_rounded_edge_of_a_box_is_neither_proved_nor_offered)
{
    scratch_text("p.vnnlib", "(assert (<= 0 X_0 1.1)) (assert (= X_1 0)) (assert (> Y_0 1.1))");
    expect_verdicts("u", "float.qnn", "--vnnlib", "p.vnnlib", "--timeout", "0.2");
    const double *x = counterexample(
        "float.qnn", "(assert (<= 0 X_0 1.1)) (assert (= X_1 0)) (assert (> Y_0 1.0999999))");
    cr_expect_eq(x[0], nextafterf(1.1F, 0));
}

Test(property_faults, a_tie_is_decided_by_strictness_and_exact_decimals)
{
#define AROUND_TEN "int8.qnn", "--inputs", "x.npy", "--select", "0", "--eps", "2", "--assert"
    expect_verdicts("v", AROUND_TEN, "y[0] >= 8");
    expect_verdicts("f", AROUND_TEN, "y[0] > 8");
    expect_verdicts("v", AROUND_TEN, "0.1 * y[0] - 0.1 * y[1] >= 0.6");
    expect_verdicts("f", AROUND_TEN, "0.1 * y[0] - 0.1 * y[1] > 0.6");
    expect_verdicts("v", AROUND_TEN, "y[0] == x[0]");
    expect_verdicts("f", AROUND_TEN, "y[0] < 12 or y[1] < 2");
}

/* Without `seconds`, the arguments are those of prepare_instance.sh. */
static int run_script(const char *name, const char *version, const char *model, const char *seconds)
{
    char path[4096];
    snprintf(path, sizeof path, SOURCE_DIR "/scripts/vnncomp/%s", name);
    const char *words[] = {path,    version, "test", model, "p.vnnlib", seconds ? "result" : NULL,
                           seconds, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "stdout", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, 2, "stderr", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    setenv("QVERIFY", PROGRAM, 1);
    pid_t pid;
    cr_assert_eq(posix_spawn(&pid, path, &actions, NULL, (char **)words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return program_wait(pid).status;
}

static void expect_result(const char *model, const char *property, const char *result)
{
    scratch_text("p.vnnlib", property);
    cr_expect_eq(run_script("run_instance.sh", "v1", model, "20.5"), 0, "%s",
                 scratch_read("stderr"));
    cr_expect_str_eq(scratch_read("result"), result, "%s", scratch_read("result"));
}

Test(property_faults, the_competition_scripts_write_its_result_file)
{
    expect_result("float.qnn", UNIT_BOX "(assert (>= Y_0 2))", "unsat\n");
    expect_result("float.qnn", "(assert (= X_0 0.1)) (assert (= X_1 -2)) (assert (>= Y_0 Y_1))",
                  "sat\n((X_0 0.10000000149011612)\n (X_1 -2)\n"
                  " (Y_0 0.10000000149011612)\n (Y_1 -2))\n");
    expect_result("int8.qnn", "(assert (= Y_0 -128)) (assert (= X_1 5))",
                  "sat\n((X_0 -128)\n (X_1 5)\n (Y_0 -128)\n (Y_1 5))\n");
    expect_result("float.qnn",
                  "(assert (<= 1.09999 X_0 1.1)) (assert (= X_1 0)) (assert (> Y_0 1.1))",
                  "unknown\n");
    expect_result("float.qnn", "(assert", "error\n");
    cr_expect_eq(run_script("prepare_instance.sh", "v1", "float.qnn", NULL), 0);
    cr_expect_neq(run_script("prepare_instance.sh", "v1", "absent.onnx", NULL), 0);
    cr_expect_neq(run_script("run_instance.sh", "v2", "float.qnn", "20"), 0);
}
