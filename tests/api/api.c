#include "qverify.h"

#include "cli/models.h"

#include <unistd.h>

TestSuite(api, .init = write_duels, .fini = scratch_leave);

struct seen {
    char verdicts[8];
    double lower[8], proved[8], counterexample[2];
    size_t count, stop_after;
};

static int note(const qverify_result *result, void *context)
{
    struct seen *seen = context;
    size_t row = (size_t)qverify_result_number(result, "index");
    seen->verdicts[row] = "vfmu"[qverify_result_verdict(result)];
    cr_expect_eq(qverify_result_text(result, "verdict")[0], seen->verdicts[row]);
    cr_expect(!qverify_result_text(result, "nothing") &&
              isnan(qverify_result_number(result, "no.thing")));
    seen->lower[row] = qverify_result_number(result, "margin.lower");
    seen->proved[row] = qverify_result_number(result, "proved_eps");
    if (row == 1 && qverify_result_counterexample(result))
        memcpy(seen->counterexample, qverify_result_counterexample(result),
               sizeof seen->counterexample);
    return ++seen->count == seen->stop_after;
}

Test(api, runs_batches_as_the_real_runtime_does)
{
    struct qv_array form;
    const double *inputs = scratch_values(MODELS "/fashion.x.npy", NULL);
    const double *expected = scratch_values(MODELS "/fashion.y.npy", &form);
    double outputs[20 * 10];
    qverify *handle = qverify_new();
    cr_assert_eq(qverify_load(handle, MODELS "/fashion.tflite"), QVERIFY_OK);
    cr_assert(qverify_input_size(handle) == 784 && qverify_output_size(handle) == 10);
    cr_assert_eq(qverify_run(handle, inputs, 20, outputs), QVERIFY_OK, "%s", qverify_error(handle));
    cr_expect_arr_eq(outputs, expected, sizeof outputs);
    qverify_set(handle, "bits", "3");
    cr_assert_eq(qverify_run(handle, inputs, 20, outputs), QVERIFY_OK, "%s", qverify_error(handle));
    cr_expect_arr_neq(outputs, expected, sizeof outputs);
    qverify_free(handle);
}

Test(api, runs_packed_values)
{
    qverify *handle = qverify_new();
    int16_t scores[2];
    cr_expect_null(qverify_input_type(handle));
    cr_expect_eq(qverify_run_packed(handle, (int8_t[]){0, 0}, 1, scores), QVERIFY_BAD_INPUT);
    cr_assert_eq(qverify_load(handle, "int8.qnn"), QVERIFY_OK);
    cr_expect_str_eq(qverify_input_type(handle), "int8");
    cr_assert_str_eq(qverify_output_type(handle), "int16");
    cr_assert_eq(qverify_run_packed(handle, (int8_t[]){-128, 7}, 1, scores), QVERIFY_OK);
    cr_expect(scores[0] == -128 && scores[1] == 7);
    qverify_set(handle, "range", "0:9");
    cr_expect_eq(qverify_run_packed(handle, (int8_t[]){-128, 7}, 1, scores), QVERIFY_BAD_INPUT);

    float reals[2];
    qverify_set(handle, "range", NULL);
    cr_assert_eq(qverify_load(handle, "float.qnn"), QVERIFY_OK);
    cr_assert_eq(qverify_run_packed(handle, (float[]){0.5F, -FLT_MAX}, 1, reals), QVERIFY_OK);
    cr_expect(reals[0] == 0.5F && reals[1] == -FLT_MAX);
    cr_expect_eq(qverify_run_packed(handle, (float[]){0, NAN}, 1, reals), QVERIFY_BAD_INPUT);
    cr_expect_eq(qverify_run_packed(handle, (float[]){-INFINITY, 0}, 1, reals), QVERIFY_BAD_INPUT);
    qverify_free(handle);
}

Test(api, verifies_samples_from_memory_or_a_file)
{
    qverify *handle = qverify_new();
    struct seen seen = {0};
    cr_assert_eq(qverify_load(handle, "int8.qnn"), QVERIFY_OK);
    unlink("int8.qnn");
    qverify_set(handle, "eps", "2");
    qverify_set_samples(handle, (double[]){10, 0, 0, 4, 0, 3}, (int32_t[]){0, 1, 0}, 3);
    cr_assert_eq(qverify_verify(handle, note, &seen), QVERIFY_OK, "%s", qverify_error(handle));
    cr_expect_str_eq(seen.verdicts, "vfm");
    cr_expect(seen.lower[0] == 6 && seen.counterexample[0] == 2 && seen.counterexample[1] == 2);

    seen = (struct seen){0};
    qverify_set(handle, "eps", NULL);
    qverify_set(handle, "inputs", "x.npy");
    cr_assert_eq(qverify_radius(handle, note, &seen), QVERIFY_OK, "%s", qverify_error(handle));
    cr_expect_arr_eq(seen.proved, ((double[]){4, 1, 1, 0}), 4 * sizeof(double));

    seen = (struct seen){.stop_after = 2};
    cr_expect(qverify_radius(handle, note, &seen) == QVERIFY_OK && seen.count == 2);
    qverify_free(handle);
}

Test(api, failures_are_statuses_with_a_message)
{
    qverify *handle = qverify_new();
    double outputs[2];
    cr_expect_eq(qverify_verify(handle, note, NULL), QVERIFY_BAD_INPUT);
    cr_expect_eq(qverify_load(handle, "missing.qnn"), QVERIFY_BAD_INPUT);
    expect_holds(qverify_error(handle), "missing.qnn");
    cr_expect_eq(qverify_set(handle, "colour", "red"), QVERIFY_BAD_INPUT);
    cr_expect_eq(qverify_set(handle, "json", "out"), QVERIFY_BAD_INPUT);
    cr_expect_eq(qverify_load(handle, "int8.qnn"), QVERIFY_OK);
    cr_expect_str_eq(qverify_error(handle), "");
    cr_expect_eq(qverify_verify(handle, note, NULL), QVERIFY_BAD_INPUT);
    static const double bad[][2] = {{128, 0}, {0.5, 0}, {NAN, 0}};
    qverify_set(handle, "eps", "1");
    for (size_t k = 0; k < 3; k++) {
        cr_expect_eq(qverify_run(handle, bad[k], 1, outputs), QVERIFY_BAD_INPUT);
        qverify_set_samples(handle, bad[k], NULL, 1);
        cr_expect_eq(qverify_verify(handle, note, NULL), QVERIFY_BAD_INPUT);
    }
    qverify_free(handle);
    qverify_free(NULL);
}
