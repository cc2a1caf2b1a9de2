#include "cli/models.h"

TestSuite(verify, .init = write_duels, .fini = scratch_leave);

Test(verify, records_follow_the_format)
{
    struct outcome outcome = run_json(DUELS, "--eps", "2");
    cr_assert_str_eq(verdicts_of(outcome), "vfmf");
    cr_expect_eq(json_array_get(outcome.records, 0), outcome.run);
    cr_expect_eq(number_of(outcome.run, "format"), 1);
    cr_expect_str_eq(text_of(outcome.run, "model"), "int8.qnn");
    cr_expect_eq(strlen(text_of(outcome.run, "model_sha256")), 64);
    cr_expect_str_eq(text_of(outcome.run, "runtime"), "tflite-micro");
    cr_expect_str_eq(text_of(outcome.run, "network"), "file");
    cr_expect_str_eq(text_of(outcome.run, "options.eps"), "2");
    cr_expect_eq(number_of(outcome.run, "range.lsb.lower"), -128);
    const json_t *radius = json_array_get(json_object_get(outcome.run, "radii"), 0);
    cr_expect_eq(number_of(radius, "lsb"), 2);
    cr_expect_float_eq(number_of(radius, "real"), 2.0 / 255, 1e-8);

    const json_t *proved = query_at(outcome, 0);
    cr_expect_eq(number_of(proved, "label"), 0);
    cr_expect_eq(number_of(proved, "eps"), 2);
    cr_expect_str_eq(text_of(proved, "trust"), "sound");
    cr_expect_str_eq(text_of(proved, "engine"), "interval");
    cr_expect_eq(number_of(proved, "margin.lower"), 6);
    cr_expect(number_of(proved, "margin.upper") >= 6 && number_of(proved, "seconds") >= 0);
    cr_expect(json_is_integer(json_object_get(proved, "nodes")));
    cr_expect(json_is_null(json_object_get(proved, "counterexample")));
    cr_expect(json_is_null(json_object_get(proved, "certificate")));
    cr_expect_str_eq(text_of(query_at(outcome, 1), "trust"), "checked");
    cr_expect_eq(number_of(query_at(outcome, 2), "margin.upper"), -3);

    cr_expect_eq(number_of(outcome.summary, "verified"), 1);
    cr_expect_eq(number_of(outcome.summary, "falsified"), 2);
    cr_expect_eq(number_of(outcome.summary, "misclassified"), 1);
    cr_expect_eq(number_of(outcome.summary, "unknown"), 0);
}

Test(verify, exit_status_tells_the_worst_verdict)
{
    cr_expect_eq(run_program("verify", DUELS, "--eps", "2", "--select", "0").status, 0);
    cr_expect_eq(run_program(DUELS, "--eps", "2", "--select", "0:2").status, 1);
    cr_expect_eq(run_program(DUELS, "--eps", "0", "--select", "2").status, 1);
    cr_expect_eq(run_program(DUELS, "--eps=2", "--select=0:2", "--engine=interval").status, 2);
    cr_expect_eq(run_program(DUELS, "--eps=2", "--select=1:3", "--engine=interval").status, 1);
}

Test(verify, people_get_a_table_in_order_and_both_units)
{
    const char *text = run_program(DUELS, "--eps", "1,2", "--jobs", "3").out;
    expect_holds(text, "the file itself");
    expect_holds(text, "2 lsb = 0.00784314 real");
    expect_holds(text, "-128:127 lsb = 0:1 real");
    expect_holds(text, "eps 2 lsb: 1 verified, 2 falsified, 1 misclassified, 0 unknown");
    static const char *const rows[] = {"0     0         1", "0     0         2",
                                       "1     1         1", "1     1         2",
                                       "2     0         1", "3     0         2"};
    for (size_t k = 0; k < sizeof rows / sizeof *rows; k++)
        cr_assert((text = strstr(text, rows[k])), "row '%s' is out of order", rows[k]);
}

Test(verify, ties_labels_and_selections)
{
    expect_verdicts("vvmv", DUELS, "--eps", "0");
    expect_verdicts("vvvv", "int8.qnn", "--inputs", "x.npy", "--eps", "0");
    expect_verdicts("ff", DUELS, "--eps", "5", "--select", "0:2");
    expect_verdicts("vf", DUELS, "--eps", "5", "--select", ":2", "--ties", "first");
    expect_verdicts("f", DUELS, "--eps", "2", "--select", "1", "--ties", "first");
    expect_verdicts("vmv", DUELS, "--eps", "0", "--select", "3,2:,0");
}

Test(verify, an_unknown_has_a_reason_and_a_margin)
{
    const json_t *query = query_at(
        run_json(DUELS, "--eps", "2", "--select", "0", "--engine", "attack", "--timeout", "0.05"),
        0);
    cr_expect_str_eq(text_of(query, "verdict"), "unknown");
    cr_expect_str_neq(text_of(query, "reason"), "");
    cr_expect(json_is_null(json_object_get(query, "trust")));
    cr_expect(number_of(query, "margin.lower") <= 6 && number_of(query, "margin.upper") >= 6);
    query = query_at(run_json(DUELS, "--eps", "2", "--select", "0", "--timeout", "1e-9"), 0);
    cr_expect_str_eq(text_of(query, "reason"), "timeout");
}

Test(verify, the_record_names_the_engine_that_decided)
{
    struct outcome outcome = run_json(DUELS, "--eps", "2", "--engine", "deeppoly,attack");
    cr_expect_str_eq(text_of(query_at(outcome, 0), "engine"), "deeppoly");
    cr_expect_str_eq(text_of(query_at(outcome, 1), "engine"), "attack");
    cr_expect_str_eq(text_of(query_at(outcome, 2), "engine"), "sample");
}

Test(verify, a_region_that_can_overflow_is_never_verified)
{
    /* The sum passes 2^31 - 1 once x[0] passes 20, and the class never depends on it. */
    scratch_text("wide.qnn",
                 "qnn 1\ninput x int8 shape 2\n"
                 "sum wide integer 2 accumulator 32 bias 2147483627 0 dense x\n1 0\n0 0\n"
                 "map y wide thresholds 1000\noutput y int8\nend\n");
    expect_verdicts("v", "wide.qnn", "--inputs", "x.npy", "--select", "0", "--eps", "10");
    static const char *const engines[] = {"auto",   "interval", "deeppoly", "enumerate",
                                          "branch", "mip",      "sat",      "learn"};
    for (size_t k = 0; k < sizeof engines / sizeof *engines; k++) {
        struct outcome outcome = run_json("wide.qnn", "--inputs", "x.npy", "--select", "0", "--eps",
                                          "11", "--engine", engines[k], "--timeout", "0.2");
        cr_expect_eq(outcome.status, 2);
        expect_holds(text_of(query_at(outcome, 0), "reason"), "overflow");
        expect_holds(text_of(query_at(outcome, 0), "reason"), "wide");
    }
    struct outcome outcome = run_program("run", "wide.qnn", "--inputs", "x.npy");
    cr_expect_eq(outcome.status, 2);
    expect_holds(outcome.err, "row 3 in wide");
}

Test(verify, verdicts_depend_on_neither_jobs_nor_selection)
{
#define ATTACK FASHION, "--eps", "3", "--engine", "deeppoly,attack", "--seed", "7"
    struct outcome all = run_json(ATTACK, "--select", "0:12", "--jobs", "1");
    struct outcome some = run_json(ATTACK, "--select", "6:12", "--jobs", "3");
    cr_assert_str_eq(verdicts_of(all) + 6, verdicts_of(some));
    for (size_t k = 0; k < 6; k++)
        cr_expect(json_equal(json_object_get(query_at(all, 6 + k), "margin"),
                             json_object_get(query_at(some, k), "margin")));
}

Test(verify, assertions_replace_the_class)
{
#define FIRST "int8.qnn", "--inputs", "x.npy", "--select", "0", "--eps", "2"
    expect_verdicts("v", FIRST, "--assert", "y[0] >= 8");
    expect_verdicts("f", FIRST, "--assert", "y[0] > 8");
    expect_verdicts("f", FIRST, "--assert", "y[0] >= 8", "--assert", "y[1] <= 1");
    expect_verdicts("m", FIRST, "--assert", "y[0] - y[1] < 0.5");
    /* Behind the quantiser, x would be 3 where it is 0.75. */
    expect_verdicts("v", "quantised.qnn", "--inputs", "real.npy", "--eps", "0.125", "--assert",
                    "x[0] <= 0.875");
}

static void write_boxes(const char *second)
{
    char text[512];
    snprintf(text, sizeof text,
             "(declare-const X_0 Real)(declare-const X_1 Real)\n"
             "(declare-const Y_0 Real)(declare-const Y_1 Real)\n"
             "(assert (>= X_1 0))(assert (<= X_1 1))\n"
             "(assert (or (and (>= X_0 2) (<= X_0 3)) (and %s) (and (>= X_0 7) (<= X_0 8))))\n"
             "(assert (<= Y_0 Y_1))\n",
             second);
    scratch_text("boxes.vnnlib", text);
}

Test(verify, every_part_of_a_vnnlib_file_must_hold)
{
    static const char *const models[] = {"float.qnn", "quantised.qnn", "int8.qnn"};
    for (size_t k = 0; k < sizeof models / sizeof *models; k++) {
        write_boxes("(>= X_0 4) (<= X_0 5)");
        expect_verdicts("v", models[k], "--vnnlib", "boxes.vnnlib");
        write_boxes(k == 2 ? "(>= X_0 1) (<= X_0 1)" : "(>= X_0 0.5) (<= X_0 1.5)");
        struct outcome outcome =
            run_json(models[k], "--vnnlib", "boxes.vnnlib", "--counterexamples", "found");
        cr_assert_str_eq(text_of(query_at(outcome, 0), "counterexample"), "found/boxes.npy");
        const double *x = scratch_values("found/boxes.npy", NULL);
        cr_expect(x[0] >= 0.5 && x[0] <= 1.5 && x[1] >= 0 && x[1] <= 1);
        cr_expect(k == 1 ? round(4 * x[0]) <= round(4 * x[1]) : x[0] <= x[1]);
    }
}

Test(verify, scores_are_read_after_or_before_the_softmax)
{
    /* So flat a softmax gives logits that differ by 1 the same output. */
    scratch_text("soft.qnn", "qnn 1\ninput x int8 shape 2\nsum y integer 2 dense x\n1 0\n0 1\n"
                             "output y int8 softmax int8 1073741824 16\nend\n");
    expect_verdicts("m", "soft.qnn", "--inputs", "x.npy", "--select", "3", "--eps", "0");
    expect_verdicts("v", "soft.qnn", "--inputs", "x.npy", "--select", "3", "--eps", "0", "--scores",
                    "logits");
}

Test(verify, options_override_what_a_model_carries)
{
    scratch_text("carries.qnn", DUEL_INT8
                 "option eps 2\noption range 0:20\nsamples\n10 0\n0 4\nlabels 0 1\nend\n");
    expect_verdicts("vf", "carries.qnn");
    expect_verdicts("vv", "carries.qnn", "--eps", "1");
    struct outcome outcome = run_json("carries.qnn", "--eps", "1/255real");
    cr_expect_eq(number_of(outcome.run, "range.lsb.upper"), 20);
    expect_verdicts("vvvv", "carries.qnn", "--inputs", "x.npy", "--eps", "0", "--range", "0:127");
    scratch_text("greedy.qnn", DUEL_INT8 "option json notes.txt\nend\n");
    assert_refused("cannot carry --json", "greedy.qnn");
}

Test(verify, any_runtime_means_each_of_them)
{
    static const char *const runtimes[] = {"tflite-micro", "tflite-reference", "cmsis-nn",
                                           "cmsis-nn-single"};
#define POINTS MODELS "/fashion.tflite", "--inputs", MODELS "/fashion.x.npy", "--scores", "logits"
    const double *scores[4];
    struct qv_array form;
    for (size_t k = 0; k < 4; k++) {
        run_program("run", POINTS, "--runtime", runtimes[k], "--output", "y.npy");
        scores[k] = scratch_values("y.npy", &form);
    }
    /* Pin an output on which double and single rounding differ to what the default gives. */
    size_t at = 0;
    while (at < qv_shape_size(&form.shape) && scores[0][at] == scores[3][at])
        at++;
    cr_assert_lt(at, qv_shape_size(&form.shape));
    char row[32];
    char pin[64];
    snprintf(row, sizeof row, "%zu", at / 10);
    snprintf(pin, sizeof pin, "%g <= y[%zu] <= %g", scores[0][at], at % 10, scores[0][at]);
    expect_verdicts("v", POINTS, "--select", row, "--eps", "0", "--assert", pin);
    struct outcome outcome =
        run_json(POINTS, "--select", row, "--eps", "0", "--assert", pin, "--runtime", "any");
    cr_expect_str_eq(verdicts_of(outcome), "m");
    cr_expect_str_eq(text_of(outcome.run, "runtime"), "any");
    size_t first = 1;
    while (scores[first][at] == scores[0][at])
        first++;
    cr_expect_str_eq(text_of(query_at(outcome, 0), "runtime"), runtimes[first]);
    assert_refused("must name one", "run", POINTS, "--runtime", "any");
}
