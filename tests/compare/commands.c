#include "base/arena.h"
#include "cli/models.h"
#include "qverify.h"
#include "support/corpus.h"
#include "support/manual.h"

#include <stdio.h>

TestSuite(compare_command, .init = write_duels, .fini = scratch_leave);

static const char *const runtimes[] = {"tflite-micro", "tflite-reference", "tflite-micro-f64",
                                       "cmsis-nn", "cmsis-nn-single"};

Test(compare_command, gives_the_same_real_input_to_both)
{
    /* 0.75 and 0.25 are two steps apart, and meet once they are within a step of each other. */
#define ROUNDED "compare", "float.qnn", "quantised.qnn", "--inputs", "real.npy"
    expect_verdicts("v", ROUNDED, "--eps", "0.1");
    scratch_text("bytes.qnn", "qnn 1\ninput x uint8 shape 2 quantiser 0.003921569f 0\n"
                              "sum y integer 2 dense x zero 128\n1 0\n0 1\noutput y int16\nend\n");
    expect_verdicts("v", "compare", "int8.qnn", "bytes.qnn", "--tolerance", "0");
    expect_verdicts("v", "compare", "int8.qnn", "float.qnn", "--inputs", "x.npy", "--select", "0",
                    "--eps", "4");
    struct outcome seen = run_json(ROUNDED, "--eps", "0.4", "--counterexamples", "out");
    cr_assert_eq(seen.status, 1, "%s%s", seen.out, seen.err);
    const double *x = scratch_values("out/row0_eps0.4real.npy", NULL);
    cr_expect(x[1] > x[0] && round(4 * x[1]) == round(4 * x[0]));

    cr_assert_eq(run_program("compare", "float.qnn", "int8.qnn", "--range", "0:1",
                             "--counterexamples", "out")
                     .status,
                 1);
    x = scratch_values("out/row0.npy", NULL);
    const double *steps = scratch_values("out/row0_other.npy", NULL);
    cr_expect(x[1] > x[0] && steps[0] == steps[1] && fabs(steps[0] + 128 - 255 * x[0]) < 0.501);
}

Test(compare_command, matches_the_axes_of_images)
{
    scratch_text("cells.qnn", "qnn 1\ninput x int8 shape 2 2 3 layout hwc\n"
                              "sum y integer 2 sparse x\n1:1\n9:1\noutput y int16\nend\n");
    scratch_text("planes.qnn", "qnn 1\ninput x int8 shape 3 2 2 layout chw\n"
                               "sum y integer 2 sparse x\n4:1\n3:1\noutput y int16\nend\n");
    expect_verdicts("v", "compare", "cells.qnn", "planes.qnn", "--tolerance", "0");
    expect_verdicts("v", "compare", "planes.qnn", "cells.qnn", "--tolerance", "0");
}

Test(compare_command, refuses_outputs_in_different_orders)
{
    scratch_text("cells.qnn", "qnn 1\ninput x int8 shape 2 2 3 layout hwc\n"
                              "output x int8 shape 2 2 3\nend\n");
    scratch_text("planes.qnn", "qnn 1\ninput x int8 shape 3 2 2 layout chw\n"
                               "output x int8 shape 3 2 2\nend\n");
    assert_refused("different orders", "compare", "cells.qnn", "planes.qnn", "--tolerance", "0");
    expect_verdicts("v", "compare", "cells.qnn", "cells.qnn", "--tolerance", "0");
}

Test(compare_command, shares_what_is_the_same)
{
    struct outcome seen =
        run_json("compare", MODELS "/fashion.tflite", MODELS "/fashion.tflite", "--runtime", "any");
    cr_expect_str_eq(verdicts_of(seen), "v", "%s", seen.err);
    cr_expect_str_eq(text_of(query_at(seen, 0), "engine"), "identical");
}

Test(compare_command, sees_through_conversions_of_input_and_output)
{
    need_corpus();
    static const char *const others[] = {CORPUS "/tflite/fashion_mlp_uint8io.tflite",
                                         CORPUS "/tflite/fashion_mlp_floatio.tflite"};
#define PLAIN CORPUS "/tflite/fashion_mlp_int8.tflite"
    for (size_t k = 0; k < QV_COUNT(others); k++) {
        expect_verdicts("v", "compare", PLAIN, others[k], "--timeout", "5");
        expect_verdicts("v", "compare", others[k], PLAIN, "--range", "0:1real", "--timeout", "5");
    }
    expect_verdicts("v", "compare", PLAIN, others[0], "--tolerance", "0", "--timeout", "5");
}

Test(compare_command, takes_the_fixed_point_as_the_other_of_its_iterations)
{
#define STEPS \
    "compare", MODELS "/equilibrium.qnn", "--select", "0", "--eps", "0", "--tolerance", "0.01"
    expect_verdicts("f", STEPS, "--iterations", "1");
    expect_verdicts("v", STEPS, "--iterations", "40");
}

Test(compare_command, refuses_slips)
{
    assert_refused("nothing to compare", "compare", "int8.qnn");
    assert_refused("no region", "compare", "float.qnn", "int8.qnn");
    assert_refused("2 and 784 input values", "compare", "int8.qnn", MODELS "/model.qnn");
    assert_refused("missing.qnn", "compare", "int8.qnn", "missing.qnn");
    assert_refused("not an amount", "compare", "int8.qnn", "int8.qnn", "--tolerance", "-1");
    assert_refused("overwrite", "compare", "int8.qnn", "float.qnn", "--json", "float.qnn");
    assert_refused("Add --inputs", "compare", "int8.qnn", "int8.qnn", "--pixels", "1");
}

Test(compare_command, runs_the_examples_of_the_manual)
{
    expect_holds(run_manual_block(SOURCE_DIR "/docs/compare.md", 0), "5 verified, 0 falsified");
    expect_holds(run_manual_block(SOURCE_DIR "/docs/compare.md", 1), "5 verified, 0 falsified");
}

static int note_verdict(const qverify_result *result, void *context)
{
    *(qverify_verdict *)context = qverify_result_verdict(result);
    return 0;
}

Test(compare_command, is_in_the_library)
{
    qverify_verdict verdict = QVERIFY_UNKNOWN;
    qverify *handle = qverify_new();
    cr_assert(!qverify_load(handle, "int8.qnn") && !qverify_set(handle, "other", "quantised.qnn") &&
              !qverify_compare(handle, note_verdict, &verdict));
    cr_expect_eq(verdict, QVERIFY_FALSIFIED);
    qverify_free(handle);
}

/* Merges the verdicts under one more runtime into those under all. */
static void merge(char *all, const char *verdicts)
{
    for (size_t k = 0; verdicts[k]; k++)
        all[k] = all[k] == 'f' || verdicts[k] != 'v' ? 'f' : 'v';
}

Test(compare_command, any_runtime_is_each_runtime_enumerated)
{
    need_corpus();
    size_t disputed = 0;
    for (int model = 0; model < 9; model++) {
        char paths[3][sizeof CORPUS + 64];
        static const char *const ends[] = {"tflite", "x.npy", "labels.npy"};
        for (size_t k = 0; k < 3; k++)
            snprintf(paths[k], sizeof paths[k], CORPUS "/needles/needle%02d.%s", model, ends[k]);
#define REGIONS paths[0], "--inputs", paths[1], "--labels", paths[2], "--eps", "1,2"
#define AGAINST "compare", REGIONS, "--other-runtime", "tflite-micro"
        char all[3][17] = {""};
        for (size_t r = 0; r < QV_COUNT(runtimes); r++) {
#define ENUMERATED "--runtime", runtimes[r], "--engine", "enumerate"
            const char *verdicts = verdicts_of(run_json(REGIONS, ENUMERATED));
            merge(all[0], verdicts);
            disputed += strcmp(all[0], verdicts) != 0;
            merge(all[1], verdicts_of(run_json(AGAINST, ENUMERATED)));
        }
        merge(all[2],
              verdicts_of(run_json(REGIONS, "--runtime", "any", "--engine", "deeppoly,branch")));
        cr_expect_str_eq(all[2], all[0], "needle %d", model);
        expect_verdicts(all[1], AGAINST, "--runtime", "any");
    }
    cr_expect_gt(disputed, 0);
}
