#include "cli/shell.h"

TestSuite(gate, .init = write_duels, .fini = scratch_leave);

/* At radius 1 the rows are verified, verified, misclassified and falsified. */
#define TOP "gate 1\nmodel = int8.qnn\ninputs = x.npy\nlabels = labels.npy\n"

static struct outcome gate(const char *text)
{
    scratch_text("r.gate", text);
    return run_program("gate", "r.gate", "--jobs", "1");
}

#define expect_gate(wanted, words, text)                               \
    do {                                                               \
        struct outcome seen = gate(text);                              \
        cr_expect_eq(seen.status, wanted, "%s%s", seen.out, seen.err); \
        expect_holds((wanted) == 3 ? seen.err : seen.out, words);      \
    } while (0)

Test(gate, holds_each_limit_at_its_edge)
{
    expect_gate(0, "PASSED: 4 of 4",
                TOP "[a]\neps = 1\nmin-verified = 50%\nmax-falsified = 1 sample\n"
                    "max-misclassified = 25%\nmax-unknown = 0\n");
    expect_gate(1, "2 of 4 verified", TOP "[a]\neps = 1\nmin-verified = 50.1%\n");
    expect_gate(1, "FAIL  min-verified at 2", TOP "[a]\neps = 1, 2\nmin-verified = 2 samples\n");
    expect_gate(1, "row 3 at 1 lsb: falsified",
                TOP "[a]\neps = 1\nmin-verified = 1%\nmax-falsified = 0\n");
    expect_gate(0, "in class 0", TOP "[a]\neps = 1\nmin-verified = 1%\nmin-class-verified = 33%\n");
    expect_gate(1, "in class 0", TOP "[a]\neps = 1\nmin-verified = 1%\nmin-class-verified = 34%\n");
    /* The proved radii are 4, 1, none and 0. */
    expect_gate(0, "up to 1 lsb", TOP "[a]\ncommand = radius\nmin-median-radius = 1\n");
    expect_gate(1, "up to 1 lsb", TOP "[a]\ncommand = radius\nmin-median-radius = 2\n");
}

Test(gate, takes_regions_audits_and_comparisons)
{
    expect_gate(0, "PASSED: 3 of 3",
                TOP "[pixel]\npixels = 1\neps = 3\nselect = 0:2\n[sums]\ncommand = audit\n"
                    "[same]\ncommand = compare\nother = int8.qnn\neps = 1\n");
    scratch_text("swapped.qnn", "qnn 1\ninput x int8 shape 2 batched quantiser 0.003921569f -128\n"
                                "sum y integer 2 dense x\n0 1\n1 0\noutput y int16\nend\n");
    expect_gate(1, "0 of 4 verified", TOP "[a]\ncommand = compare\nother = swapped.qnn\neps = 0\n");
    assert_shell(
        "qverify report r-results/results.jsonl --output - | grep 'class 0 here, and 1 in'");
    expect_gate(1, "matmul: overflow is reachable",
                "gate 1\n[a]\nmodel = " MODELS
                "/fashion.tflite\ncommand = audit\naccumulator-bits = 16\n");
    assert_shell(
        "qverify report r-results/results.jsonl --output - | grep 'overflow</span> reachable'");
}

Test(gate, a_check_leaves_out_the_shared_keys_that_it_cannot_take)
{
    scratch_text("p.vnnlib", "(declare-const X_0 Real)(declare-const X_1 Real)"
                             "(declare-const Y_0 Real)(declare-const Y_1 Real)"
                             "(assert (<= X_0 5))(assert (>= Y_0 6))");
    expect_gate(0, "PASSED: 5 of 5",
                TOP "select = 0\neps = 1\ncertificates = proofs\n[box]\n[file]\nvnnlib = p.vnnlib\n"
                    "[light]\nbrightness = 9\n[pixel]\npixels = 1\n"
                    "[same]\ncommand = compare\nother = int8.qnn\n");
    assert_shell("test -s proofs/box/row0_eps1lsb.qvc && test -s proofs/file/p.qvc");
    expect_gate(3, "--trust checked", TOP "trust = checked\n[light]\nbrightness = 9\n");
}

Test(gate, nothing_passes_vacuously)
{
    expect_gate(1, "needs 100%", TOP "[a]\neps = 1\nmax-unknown = 0\n");
    expect_gate(3, "has no check", TOP "eps = 1\n");
    expect_gate(3, "line 7: min-verified = 0% could never fail",
                TOP "[a]\neps = 1\nmin-verified = 0%\n");
    expect_gate(3, "could never fail", TOP "[a]\neps = 1\nmax-unknown = 100%\n");
    expect_gate(3, "neither a share", TOP "[a]\neps = 1\nmin-verified = 1\n");
    expect_gate(3, "neither a share", TOP "[a]\neps = 1\nmin-verified = 0.8\n");
    expect_gate(3, "line 7, for [a]: --select", TOP "[a]\neps = 1\nselect = 2:2\n");
    expect_gate(3, "needs min-median-radius", TOP "[a]\ncommand = radius\n");
    expect_gate(3, "needs a baseline", TOP "[a]\neps = 1\nmax-regressions = 0\n");
    expect_gate(3, "line 5: no check takes min-median",
                TOP "min-median-radius = 1\n[a]\neps = 1\n");
    expect_gate(1, "not about classes",
                TOP "[a]\neps = 0\nassert = y[0] >= 0\nmin-class-verified = 1%\n");
}

Test(gate, a_slip_names_its_line_and_costs_no_results)
{
    expect_gate(0, "PASSED", TOP "[a]\neps = 1\nselect = 0\n");
    const char *results = scratch_read("r-results/checks/a.jsonl");
    expect_gate(3, "r.gate: line 7: there is no key 'min-verfied'; did you mean min-verified?",
                TOP "[a]\neps = 1\nmin-verfied = 5%\n");
    expect_gate(3, "line 6: there is no key 'esp'; did you mean eps?", TOP "[a]\nesp = 1\n");
    expect_gate(3, "line 7: eps is already given on line 6", TOP "[a]\neps = 1\neps = 2\n");
    expect_gate(3, "line 6: 'eps: 1' is neither", TOP "[a]\neps: 1\n");
    expect_gate(3, "line 6: --ties", TOP "[a]\nties = last\n");
    expect_gate(3, "line 6: shard belongs on the command line", TOP "[a]\nshard = 1/2\n");
    expect_gate(3, "line 6: verify does not take vary", TOP "[a]\nvary = cuts=none\n");
    expect_gate(3, "line 6: the command is", TOP "[a]\ncommand = run\n");
    expect_gate(3, "line 7, for [A]: the check on line 5", TOP "[a]\neps = 1\n[A]\neps = 1\n");
    expect_gate(3, "line 9, for [b]: no.npy", TOP "[a]\neps = 2\n[b]\neps = 1\ninputs = no.npy\n");
    expect_gate(3, "line 1: 'gate 2' is not supported", "gate 2\n");
    expect_gate(3, "starts with the line 'gate 1'", "model = int8.qnn\n");
    cr_expect_str_eq(scratch_read("r-results/checks/a.jsonl"), results);
}

Test(gate, reads_a_file_as_people_save_it_from_any_folder)
{
    assert_shell("mkdir ci");
    scratch_text(
        "ci/r.gate",
        "\xef\xbb\xbf# for the release\r\ngate 1\r\n\r\nModel = \"../int8.qnn\"  # ships\r\n"
        "\t--inputs=../x.npy\r\n[ first two ]\r\neps\xc2\xa0= 0 , 1 lsb\r\nselect = 0:2\r\n"
        "assert = y[0] >= -1\r\nassert = 'y[1] >= -1'\r\nMin_Verified = 100 %");
    struct outcome outcome = run_program("gate", "ci/r.gate", "--json", "-");
    cr_expect_eq(outcome.status, 0, "%s", outcome.err);
    cr_expect_str_eq(verdicts_of(outcome), "vvvv");
    cr_expect_str_eq(text_of(outcome.run, "check"), "first two");
    cr_expect_eq(
        json_array_size(json_object_get(json_object_get(outcome.run, "options"), "assert")), 2);
}

Test(gate, takes_words_in_any_letter_case_and_paths_as_they_are)
{
    assert_shell("cp int8.qnn Int8.QNN");
    expect_gate(0, "PASSED",
                "GATE 1\nmodel = Int8.QNN\ninputs = x.npy\nlabels = missing.npy\n[a]\n"
                "command = Verify\nlabels = None\nselect = 0:2\neps = 1 LSB\nties = First\n"
                "engine = Interval, DeepPoly\ntrust = CHECKED\nmin-verified = 2 Samples\n");
}

Test(gate, takes_results_whose_options_have_lone_capitals)
{
    assert_shell("qverify int8.qnn --inputs x.npy --labels labels.npy --eps 1E0 --select 0:2 "
                 "--json made.jsonl");
    expect_gate(0, "PASSED", TOP "[a]\neps = 1E0\nselect = 0:2\nresults = made.jsonl\n");
    assert_shell("qverify int8.qnn --inputs x.npy --labels labels.npy --eps 1lsb --select 0:2 "
                 "--pixels 1 --grid 1X2 --json made.jsonl");
    expect_gate(0, "PASSED",
                TOP
                "[a]\neps = 1 LSB\nselect = 0:2\npixels = 1\ngrid = 1X2\nresults = made.jsonl\n");
}

#define LENIENT "min-verified = 1%\nbaseline = last.jsonl\n"

Test(gate, finds_regressions_by_the_samples_contents)
{
    expect_gate(
        0, "PASSED",
        TOP "min-verified = 1%\n[a]\neps = 1\n[r]\ncommand = radius\nmin-median-radius = 0.5\n");
    expect_gate(3, "would overwrite it", TOP "baseline = r-results/results.jsonl\n[a]\neps = 1\n");
    assert_shell("cp r-results/results.jsonl last.jsonl");
    expect_gate(0, "0 regressed of the 4", TOP LENIENT "[a]\neps = 1\n");
    expect_gate(1, "has none of these queries", TOP LENIENT "[a]\neps = 0\n");
    expect_gate(1, "has none of these queries", TOP LENIENT "[a]\neps = 1\nties = first\n");
    expect_gate(0, "PASSED: 1 of 1", TOP LENIENT "[new]\neps = 1\nbaseline = none\n");

    /* The next model doubles the first score's weight on the second input, and the rows move. */
    scratch_text("int8.qnn", "qnn 1\ninput x int8 shape 2 batched quantiser 0.003921569f -128\n"
                             "sum y integer 2 dense x\n1 1\n0 1\noutput y int16\nend\n");
    write_rows("x.npy", QV_INT8, 3, (double[]){50, 0, 10, 0, 0, 4});
    scratch_npy("labels.npy", QV_INT64, (struct qv_shape){1, {3}}, (double[]){0, 0, 1});
    expect_gate(1, "row 2 at 1 lsb: was verified, is misclassified", TOP LENIENT "[a]\neps = 1\n");
    expect_gate(0, "1 regressed of the 2",
                TOP LENIENT "[a]\neps = 1\nmax-regressions = 1 sample\n");
    expect_gate(1, "row 2: the proved radius was 1, is -",
                TOP "baseline = last.jsonl\n[r]\ncommand = radius\nmin-median-radius = 1\n");
    assert_shell("sed -i 3d last.jsonl");
    expect_gate(3, "last.jsonl is not finished", TOP LENIENT "[a]\neps = 1\n");
}

Test(gate, takes_a_baseline_of_format_1)
{
    scratch_text("r.gate",
                 "gate 1\nmodel = " MODELS "/fashion.tflite\ninputs = " MODELS "/fashion.csv\n"
                 "scale = 1/255\n[a]\neps = 2\nselect = 0:8\nmin-verified = 80%\n");
    struct outcome outcome = run_program("gate", "r.gate", "--baseline", FORMAT_1 "rows0to5.jsonl");
    cr_expect_eq(outcome.status, 0, "%s", outcome.err);
    expect_holds(outcome.out, "0 regressed of the 6");
}

Test(gate, judges_results_from_elsewhere_only_if_they_are_its_own)
{
    assert_shell("for i in 1 2; do qverify int8.qnn --inputs x.npy --labels labels.npy --eps 1 "
                 "--shard $i/2 --json $i.jsonl || :; done; qverify merge ?.jsonl --json all || :");
    expect_gate(0, "2 of 4 verified", TOP "[a]\neps = 1\nresults = all\nmin-verified = 50%\n");
    expect_gate(3, "another --eps", TOP "[a]\neps = 2\nresults = all\nmin-verified = 50%\n");
    expect_gate(3, "another --shard", TOP "[a]\neps = 1\nresults = 2.jsonl\nmin-verified = 50%\n");
}

Test(gate, writes_junit_in_which_names_stay_text)
{
    expect_gate(1, "FAILED: 1 of 2",
                TOP "min-verified = 50%\n[<b a=\"&\">\x01\xff]]]\neps = 1,2\n");
    assert_shell("ask() { test \"$(xmllint --xpath \"$1\" r-results/junit.xml)\" = \"$2\"; }\n"
                 "ask 'string(//testsuite/@name)' '<b a=\"&\">\xef\xbf\xbd\xef\xbf\xbd]]'\n"
                 "ask 'concat(count(//testcase), count(//failure), /*/@tests, /*/@failures)' 2121\n"
                 "ask 'string(//failure/../@name)' 'min-verified at 2 lsb'");
    assert_refused("overwrite the model", "gate", "r.gate", "--junit", "int8.qnn");
    assert_refused("overwrite what gate reads", "gate", "r.gate", "--json", "r.gate");
}

Test(gate, a_check_that_cannot_finish_is_an_error_in_junit)
{
    expect_gate(0, "PASSED", TOP "select = 0\n[a]\neps = 1\n[b]\neps = 2\n");
    assert_shell("ln -sf /dev/full r-results/checks/b.log");
    assert_refused("b.log", "gate", "r.gate");
    const char *junit = scratch_read("r-results/junit.xml");
    expect_holds(junit, "tests=\"2\" failures=\"0\" errors=\"1\"");
    cr_expect_str_eq(scratch_read("r-results/results.jsonl"), "");
    assert_shell("rm r-results/checks/b.log; qverify gate r.gate --resume\n"
                 "grep '1 of 1 results' r-results/checks/a.log");
    scratch_text("r.gate", TOP "select = 0\n[a]\neps = 1\n[b]\neps = 3\n");
    assert_refused("another --eps", "gate", "r.gate", "--resume");
    expect_holds(scratch_read("r-results/results.jsonl"), "\"passed\":true");
}

Test(gate, the_walk_through_in_the_docs_works)
{
    cr_assert_eq(symlink(MODELS, "models"), 0);
    assert_shell("awk '/^```sh/ && !done {on = 1; next} /^```/ && on {on = 0; done = 1} on' "
                 "'" SOURCE_DIR "/docs/release.md' >steps; bash -e steps");
    cr_expect_leq(count_of(scratch_read("steps"), "\nqverify ") + 1, 5);
    expect_holds(scratch_read("shell.log"), "PASSED");
    expect_holds(scratch_read("report.html"), "The gate passed.");
    expect_holds(scratch_read("counterexamples.h"), "counterexamples_cases");
}
