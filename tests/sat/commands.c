/* The engines for binarized networks and export to DIMACS, as a user runs them. */
#include "base/arena.h"
#include "base/random.h"
#include "support/corpus.h"
#include "support/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

TestSuite(sat_commands, .init = scratch_enter, .fini = scratch_leave);

#define SPARSE CORPUS "/bnn/sparse/"
#define SPARSE_MODEL(name, range)                                                                 \
    SPARSE name ".onnx", "--inputs", SPARSE name ".x.npy", "--labels", SPARSE name ".labels.npy", \
        "--integer-inputs", "--range", range, "--jobs", "1"

/* Checks every query against the corpus's table. */
static void check_rows(struct outcome outcome, const char *model, size_t count)
{
    const char *table = scratch_read(SPARSE "expected.csv");
    cr_assert_eq(json_array_size(outcome.queries), count, "%s", outcome.err);
    for (size_t k = 0; k < count; k++) {
        const json_t *query = query_at(outcome, k);
        char row[128];
        snprintf(row, sizeof row, "\n%s.onnx,%.0f,%.0f,%.0f,%s,", model, number_of(query, "index"),
                 number_of(query, "label"), number_of(query, "eps"), text_of(query, "verdict"));
        cr_expect_not_null(strstr(table, row), "%s", row);
        cr_expect_str_neq(text_of(query, "verdict"), "unknown");
    }
}

Test(sat_commands, auto_decides_the_sparse_models)
{
    need_corpus();
    check_rows(run_json(SPARSE_MODEL("conv_small", "0:31"), "--eps", "2,3", "--select", "0:40"),
               "conv_small", 80);
    check_rows(run_json(SPARSE_MODEL("mlp_sparse", "0:15"), "--eps", "1,2", "--select", "0:24"),
               "mlp_sparse", 48);
    check_rows(run_json(SPARSE_MODEL("mlp_dense", "0:31"), "--eps", "1", "--select", "17:32"),
               "mlp_dense", 15);
}

Test(sat_commands, each_search_decides_them_alone)
{
    need_corpus();
    static const char *const engines[] = {"sat", "learn"};
    for (size_t k = 0; k < QV_COUNT(engines); k++)
        check_rows(run_json(SPARSE_MODEL("conv_small", "0:31"), "--eps", "2", "--select", "20:40",
                            "--engine", engines[k]),
                   "conv_small", 20);
}

#define FINN CORPUS "/bnn/qonnx/TFC"

Test(sat_commands, finn_agrees_with_enumeration)
{
    need_corpus();
    static const char *const engines[] = {"enumerate", "sat", "learn", "auto"};
    const char *truth = NULL;
    for (size_t k = 0; k < QV_COUNT(engines); k++) {
        const char *verdicts = verdicts_of(run_json(
            FINN "_1W1A.onnx", "--inputs", FINN "_1W1A.x.npy", "--labels", FINN ".labels.npy",
            "--range", "0:1", "--eps", "6/255real", "--select", "0:40", "--engine", engines[k]));
        truth = truth ? truth : verdicts;
        cr_expect_str_eq(verdicts, truth, "%s", engines[k]);
    }
    cr_expect(strchr(truth, 'v') && strchr(truth, 'f') && !strchr(truth, 'u'), "%s", truth);
}

#define SIGNS CORPUS "/bnn/traffic_signs/"

Test(sat_commands, auto_breaks_a_traffic_sign_on_real_inputs)
{
    need_corpus();
    struct outcome outcome =
        run_json(SIGNS "onnx/3_30_30_QConv_16_3_QConv_32_2_Dense_43_ep_30.onnx.gz", "--vnnlib",
                 SIGNS "vnnlib/model_30_idx_8258_eps_5.00000.vnnlib.gz");
    cr_assert_str_eq(verdicts_of(outcome), "f");
    cr_assert_str_eq(text_of(query_at(outcome, 0), "engine"), "binary");
}

Test(sat_commands, two_bit_finn_agrees_with_enumeration)
{
    need_corpus();
#define TWO_BITS                                                                                \
    FINN "_1W2A.onnx", "--inputs", FINN "_1W2A.x.npy", "--range", "0:1", "--eps", "12/255real", \
        "--select", "52,55,57,61,62,64"
    const char *truth = verdicts_of(run_json(TWO_BITS, "--engine", "enumerate"));
    cr_expect(strchr(truth, 'v') && !strchr(truth, 'u'), "%s", truth);
    cr_expect_str_eq(verdicts_of(run_json(TWO_BITS, "--engine", "binary")), truth);
}

static void expect_reason(struct outcome outcome, const char *words)
{
    cr_assert_str_eq(verdicts_of(outcome), "u", "%s", outcome.err);
    const char *reason = text_of(query_at(outcome, 0), "reason");
    cr_expect_not_null(strstr(reason, words), "%s", reason);
}

#define DIFFERENCE(input, sum) "qnn 1\ninput x " input " shape 2\nsum a " sum " 1\ndense x\n1 -1\n"

Test(sat_commands, refuses_what_has_no_small_encoding)
{
    scratch_text("wide.qnn", DIFFERENCE("int16", "integer") "output a int32\nend\n");
    scratch_text("real.qnn", DIFFERENCE("float32", "real") "output a float32\nend\n");
    scratch_text("bent.qnn", DIFFERENCE("int16", "real") "map r a\nrelu\noutput r float32\nend\n");
    scratch_npy("i.npy", QV_INT16, (struct qv_shape){2, {1, 2}}, (double[]){0, 0});
    scratch_npy("f.npy", QV_FLOAT32, (struct qv_shape){2, {1, 2}}, (double[]){0, 0});
#define ASK "--assert", "y[0] <= 0.5", "--engine", "sat"
    expect_reason(run_json("wide.qnn", "--inputs", "i.npy", "--eps", "600", ASK), "1024 steps");
    expect_reason(run_json("real.qnn", "--inputs", "f.npy", "--eps", "0.9", ASK), "whole inputs");
    expect_reason(run_json("bent.qnn", "--inputs", "i.npy", "--eps", "2", ASK), "step activations");
    assert_refused("1024 steps", "export", "wide.qnn", "--inputs", "i.npy", "--eps", "600",
                   "--assert", "y[0] <= 0.5", "--output", "a.cnf");
}

/* No input exceeds 1 as evaluated, but the error band of the sum reaches past the limit. */
Test(sat_commands, a_limit_within_rounding_is_not_proved)
{
    scratch_text("edge.qnn", "qnn 1\ninput x uint8 shape 2\nsum a real 1\ndense x\n0.25 0.25\n"
                             "output a float32\nend\n");
    scratch_npy("x.npy", QV_UINT8, (struct qv_shape){2, {1, 2}}, (double[]){1, 1});
    expect_reason(run_json("edge.qnn", "--inputs", "x.npy", "--eps", "1", "--assert",
                           "y[0] <= 1.00000001", "--engine", "learn"),
                  "within the rounding");
}

static size_t count_reusers(struct outcome outcome)
{
    size_t count = 0;
    for (size_t k = 0; k < json_array_size(outcome.queries); k++)
        count += number_of(query_at(outcome, k), "solver_reuses") > 0;
    return count;
}

#define FINN_BY_ENGINE                                                                       \
    FINN "_1W1A.onnx", "--inputs", FINN "_1W1A.x.npy", "--range", "0:1", "--select", "0:20", \
        "--engine"

Test(sat_commands, verdicts_do_not_depend_on_the_order_of_radii_or_on_jobs)
{
    need_corpus();
    const char *rising = "4/255real,5/255real,6/255real";
    const char *falling = "6/255real,5/255real,4/255real";
    const char *truth = verdicts_of(run_json(FINN_BY_ENGINE, "enumerate", "--eps", rising));
    struct outcome reusing = run_json(FINN_BY_ENGINE, "sat", "--eps", falling, "--jobs", "1");
    cr_expect_gt(count_reusers(reusing), 0);
    cr_expect_str_eq(verdicts_of(reusing), truth);
    cr_expect_str_eq(verdicts_of(run_json(FINN_BY_ENGINE, "sat", "--eps", falling, "--jobs", "3")),
                     truth);
    cr_expect_str_eq(verdicts_of(run_json(FINN_BY_ENGINE, "sat", "--eps", rising, "--jobs", "1")),
                     truth);
}

static struct outcome find_radius(const char *engine)
{
    return run_json("radius", FINN "_1W1A.onnx", "--inputs", FINN "_1W1A.x.npy", "--range", "0:1",
                    "--eps", "12/255real", "--select", "11:12", "--engine", engine);
}

Test(sat_commands, radius_reuses_a_solver_and_agrees_with_enumeration)
{
    need_corpus();
    const json_t *sat = query_at(find_radius("sat"), 0);
    const json_t *truth = query_at(find_radius("enumerate"), 0);
    cr_expect_gt(number_of(sat, "solver_reuses"), 0);
    cr_expect_str_eq(text_of(sat, "verdict"), "verified");
    cr_expect_str_eq(text_of(truth, "verdict"), "verified");
    cr_expect_lt(number_of(sat, "proved_eps"), number_of(truth, "broken_eps"));
    cr_expect_lt(number_of(truth, "proved_eps"), number_of(sat, "broken_eps"));
}

/* The exit status of the cadical program; its output goes to "solution". */
static int run_cadical(void)
{
    /* NOLINTNEXTLINE(cert-env33-c): a fixed command */
    int status = WEXITSTATUS(system("cadical -q -t 20 a.cnf > solution 2> /dev/null"));
    if (status == 127)
        cr_skip_test("the cadical program is not there");
    return status;
}

static bool is_true(const char *solution, long literal)
{
    char word[32];
    snprintf(word, sizeof word, " %ld", literal);
    for (const char *at = solution; (at = strstr(at + 1, word));)
        if (strchr(" \n", at[strlen(word)]))
            return true;
    return false;
}

/* Follows the map in the file's comments. Gives the number of inputs. */
static size_t decode(double *input)
{
    const char *solution = scratch_read("solution");
    size_t count = 0;
    for (const char *line = scratch_read("a.cnf"); (line = strstr(line + 1, "\nc input "));) {
        char *at;
        long index = strtol(line + strlen("\nc input "), &at, 10);
        if (*at != ' ')
            continue;
        input[index] = strtod(at, &at);
        while (*at == ' ')
            input[index] += is_true(solution, strtol(at, &at, 10));
        count++;
    }
    return count;
}

enum { INPUTS = 10, NEURONS = 12, SAMPLES = 8 };

/* Seeded ternary weights around one layer of signs, and samples for them. */
static void write_signs(void)
{
    struct qv_random random = {1};
    FILE *file = fopen("signs.qnn", "w");
    cr_assert_not_null(file);
    fprintf(file, "qnn 1\ninput x uint8 shape %d\nsum a integer %d\ndense x", INPUTS, NEURONS);
    for (int k = 0; k < NEURONS * INPUTS; k++)
        fprintf(file, "%c%d", k % INPUTS ? ' ' : '\n', qv_random_between(&random, -1, 1));
    fputs("\nmap h a\nsign\nsum y integer 3\ndense h", file);
    for (int k = 0; k < 3 * NEURONS; k++)
        fprintf(file, "%c%d", k % NEURONS ? ' ' : '\n', qv_random_between(&random, -1, 1));
    fputs("\noutput y int32\nend\n", file);
    cr_assert_eq(fclose(file), 0);
    double samples[SAMPLES * INPUTS];
    for (size_t k = 0; k < QV_COUNT(samples); k++)
        samples[k] = qv_random_between(&random, 0, 20);
    scratch_npy("samples.npy", QV_UINT8, (struct qv_shape){2, {SAMPLES, INPUTS}}, samples);
}

#define AROUND_SAMPLES "signs.qnn", "--inputs", "samples.npy", "--eps", "1", "--ties", "first"

Test(sat_commands, stock_cadical_agrees_with_the_export)
{
    write_signs();
    struct outcome outcome = run_json(AROUND_SAMPLES, "--engine", "enumerate");
    const char *verdicts = verdicts_of(outcome);
    cr_assert(strchr(verdicts, 'v') && strchr(verdicts, 'f'), "%s %s", verdicts, outcome.err);
    for (size_t k = 0; verdicts[k]; k++) {
        char row[] = {(char)('0' + k), 0};
        struct outcome export = run_program("export", AROUND_SAMPLES, "--select", row, "--bounds",
                                            "interval", "--output", "a.cnf");
        cr_assert_eq(export.status, 0, "%s", export.err);
        cr_assert_eq(run_cadical(), verdicts[k] == 'v' ? 20 : 10, "row %zu", k);
        if (verdicts[k] == 'v')
            continue;
        double input[INPUTS];
        cr_assert_eq(decode(input), INPUTS);
        double label = number_of(query_at(outcome, k), "label");
        scratch_npy("x.npy", QV_UINT8, (struct qv_shape){2, {1, INPUTS}}, input);
        scratch_npy("label.npy", QV_UINT8, (struct qv_shape){1, {1}}, &label);
        cr_expect_str_eq(verdicts_of(run_json("signs.qnn", "--inputs", "x.npy", "--labels",
                                              "label.npy", "--eps", "0", "--ties", "first")),
                         "m");
    }
}
