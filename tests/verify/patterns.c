/* Patches, pixels and brightness against brute force with the exact evaluator. */
#include "cli/models.h"
#include "ir/evaluate.h"
#include "support/graphs.h"
#include "verify/estimate.h"

#include <stdio.h>
#include <stdlib.h>

TestSuite(patterns, .init = write_duels, .fini = scratch_leave);

enum {
    HEIGHT = 3,
    WIDTH = 4,
    POSITIONS = HEIGHT * WIDTH,
    CHANNELS = 2,
    SIZE = POSITIONS * CHANNELS
};
enum { TOP = 3, CLASSES = 3, ROWS = 6 };
enum form { DENSE, CONVOLUTION, FLOATS, FORMS };

static void put_weights(FILE *file, struct qv_random *random, size_t rows, size_t length)
{
    for (size_t k = 0; k < rows * length; k++)
        fprintf(file, "%d%c", qv_random_between(random, -3, 3), (k + 1) % length ? ' ' : '\n');
}

static struct qv_model write_model(enum form form, struct qv_random *random)
{
    FILE *file = fopen("net.qnn", "w");
    size_t hidden = form == CONVOLUTION ? 2 * POSITIONS : 6;
    const char *kind = form == FLOATS ? "real" : "integer";
    fprintf(file, "qnn 1\ninput x uint8 shape 3 4 2 layout hwc range 0 %d\nsum a %s %zu ", TOP,
            kind, hidden);
    fputs(form == CONVOLUTION ? "conv x image 3 4 2 kernel 3 3 pad 1 1\n" : "dense x\n", file);
    put_weights(file, random, form == CONVOLUTION ? 2 : hidden, form == CONVOLUTION ? 18 : SIZE);
    fputs(form == FLOATS ? "map h a relu\n" : "map h a rescale-double factor 0.4 clamp 0 15\n",
          file);
    fprintf(file, "sum y %s %d dense h\n", kind, CLASSES);
    put_weights(file, random, CLASSES, hidden);
    fputs(form == FLOATS ? "bias 20.25 0 -0.5\noutput y float32\nend\n"
                         : "bias 20 0 0\noutput y int32\nend\n",
          file);
    fclose(file);
    return model_from_file("net.qnn");
}

struct brute {
    const struct qv_graph *graph;
    double **values;
    const double *sample;
    double eps, least;
    size_t label;
};

static void judge(struct brute *brute)
{
    qv_evaluate(brute->graph, brute->values);
    const double *scores = brute->values[qv_graph_last(brute->graph)];
    for (size_t j = 0; j < CLASSES; j++)
        if (j != brute->label)
            brute->least = fmin(brute->least, scores[brute->label] - scores[j]);
}

static void vary(struct brute *brute, unsigned positions, size_t i)
{
    while (i < SIZE && !(positions >> i / CHANNELS & 1))
        i++;
    if (i == SIZE) {
        judge(brute);
        return;
    }
    for (int value = 0; value <= TOP; value++)
        if (fabs(value - brute->sample[i]) <= brute->eps) {
            brute->values[0][i] = value;
            vary(brute, positions, i + 1);
        }
    brute->values[0][i] = brute->sample[i];
}

static bool is_allowed(const char *option, unsigned positions)
{
    int corner = __builtin_ctz(positions);
    if (strcmp(option, "--pixels") == 0)
        return __builtin_popcount(positions) == 2;
    return corner % WIDTH < WIDTH - 1 && positions == (3U | 3U << WIDTH) << corner;
}

static double least_margin(struct brute brute, const char *option)
{
    memcpy(brute.values[0], brute.sample, SIZE * sizeof(double));
    qv_evaluate(brute.graph, brute.values);
    brute.label = qv_argmax(brute.values[qv_graph_last(brute.graph)], CLASSES);
    brute.least = INFINITY;
    bool brightness = strcmp(option, "--brightness") == 0;
    for (unsigned positions = 1; !brightness && positions < 1U << POSITIONS; positions++)
        if (is_allowed(option, positions))
            vary(&brute, positions, 0);
    for (int offset = -2; brightness && offset <= 2; offset++) {
        for (size_t i = 0; i < SIZE; i++)
            brute.values[0][i] = qv_clamp(brute.sample[i] + offset, 0, TOP);
        judge(&brute);
    }
    return brute.least;
}

static void check_counterexample(const struct brute *brute, const char *option, const double *input)
{
    unsigned changed = 0;
    for (size_t i = 0; i < SIZE; i++) {
        cr_assert(fabs(input[i] - brute->sample[i]) <= brute->eps);
        changed |= (unsigned)(input[i] != brute->sample[i]) << i / CHANNELS;
    }
    bool covered = strcmp(option, "--brightness") == 0;
    for (unsigned positions = 1; positions < 1U << POSITIONS; positions++)
        covered |= !(changed & ~positions) && is_allowed(option, positions);
    cr_assert(covered, "%s: positions %x", option, changed);
}

static void check_run(struct brute brute, const char *option, const char *engine,
                      const double *samples, const double *margins, size_t *seen)
{
    bool brightness = strcmp(option, "--brightness") == 0;
    struct outcome outcome = run_json("net.qnn", "--inputs", "rows.npy", option, "2", "--engine",
                                      engine, "--jobs", "1", "--counterexamples", "found",
                                      brightness ? "--seed" : "--eps", brute.eps == 1 ? "1" : "3");
    cr_assert(json_array_size(outcome.queries) == ROWS, "%s", outcome.err);
    for (size_t row = 0; row < ROWS; row++) {
        const json_t *query = query_at(outcome, row);
        char verdict = verdicts_of(outcome)[row];
        bool partial = strcmp(engine, "deeppoly") == 0;
        cr_assert(strchr(margins[row] > 0 ? "v" : "fm", verdict) || (partial && verdict == 'u'),
                  "%s %s row %zu: margin %g\n%s", option, engine, row, margins[row], outcome.out);
        cr_assert(!(number_of(query, "margin.lower") > margins[row]) &&
                      !(number_of(query, "margin.upper") < margins[row]),
                  "%s %s row %zu: margin %g\n%s", option, engine, row, margins[row], outcome.out);
        if (verdict == 'v' && brute.graph->integer && strcmp(engine, "enumerate") == 0)
            cr_assert(number_of(query, "margin.lower") == margins[row]);
        brute.sample = samples + row * SIZE;
        if (verdict == 'f')
            check_counterexample(&brute, option,
                                 scratch_values(text_of(query, "counterexample"), NULL));
        seen[0] += verdict == 'v';
        seen[1] += verdict == 'f';
    }
}

Test(patterns, agree_with_brute_force)
{
    static const char *const options[] = {"--patch", "--pixels", "--brightness"};
    static const char *const engines[] = {"auto", "enumerate", "deeppoly", "deeppoly,branch"};
    size_t seen[QV_COUNT(options)][2] = {{0}};
    for (uint64_t seed = 0; seed < (uint64_t)2 * FORMS; seed++) {
        struct qv_random random = {seed};
        struct qv_arena arena = {0};
        struct qv_model model = write_model((enum form)(seed % FORMS), &random);
        double samples[ROWS * SIZE];
        double margins[ROWS];
        for (size_t i = 0; i < QV_COUNT(samples); i++)
            samples[i] = qv_random_between(&random, 0, TOP);
        scratch_npy("rows.npy", QV_UINT8, (struct qv_shape){2, {ROWS, SIZE}}, samples);
        for (size_t k = 0; k < QV_COUNT(options); k++) {
            struct brute brute = {.graph = model.graph,
                                  .values = qv_values_new(model.graph, &arena),
                                  .eps = k == 2                    ? 2
                                         : k == 1 && seed >= FORMS ? TOP
                                                                   : 1};
            for (size_t row = 0; row < ROWS; row++) {
                brute.sample = samples + row * SIZE;
                margins[row] = least_margin(brute, options[k]);
            }
            for (size_t e = 0; e < QV_COUNT(engines); e++)
                check_run(brute, options[k], engines[e], samples, margins, seen[k]);
        }
        qv_model_release(&model);
        qv_arena_release(&arena);
    }
    for (size_t k = 0; k < QV_COUNT(options); k++)
        cr_expect(seen[k][0] >= 10 && seen[k][1] >= 10, "%s: %zu, %zu", options[k], seen[k][0],
                  seen[k][1]);
}

/* The first score is 2.5 less the sum of 100 inputs, which have no other bound than 1. */
Test(patterns, one_pass_of_bounds_covers_all_sets_of_positions)
{
    FILE *file = fopen("sum.qnn", "w");
    fputs("qnn 1\ninput x float32 shape 10 10 range 0 1\nsum y real 1 dense x\n", file);
    for (int i = 0; i < 100; i++)
        fputs("1 ", file);
    fputs("\noutput y float32\nend\n", file);
    fclose(file);
    scratch_npy("zeros.npy", QV_FLOAT32, (struct qv_shape){2, {1, 100}}, (double[100]){0});
#define SUM "sum.qnn", "--inputs", "zeros.npy", "--assert", "y[0] <= 8.5"
    struct outcome outcome = run_json(SUM, "--pixels", "8");
    cr_expect(verdicts_of(outcome)[0] == 'v' && number_of(query_at(outcome, 0), "nodes") == 1);
    cr_expect_str_eq(text_of(outcome.run, "region.kind"), "pixels");
    expect_verdicts("f", SUM, "--pixels", "9");
    expect_verdicts("v", SUM, "--patch", "2");
    expect_verdicts("f", SUM, "--patch", "3");
    expect_verdicts("v", SUM, "--patch", "8", "--grid", "1x100");
    expect_verdicts("vf", SUM, "--patch", "3", "--eps", "0.94,0.95");
    expect_verdicts("vf", SUM, "--brightness", "0.084,0.086");
    expect_holds(run_program(SUM, "--patch", "2").out, "any one 2x2 window of 10x10 positions");
}

Test(patterns, layout_says_where_the_channels_of_a_pixel_are)
{
    /* The sum of the three planes at one position. */
#define PLANES "planes.qnn", "--pixels", "1", "--eps", "1", "--assert", "y[0] < 3", "--inputs"
    scratch_text("planes.qnn", "qnn 1\ninput x int8 shape 3 2 2\n"
                               "sum y integer 1 sparse x\n0:1 4:1 8:1\noutput y int16\nend\n");
    scratch_npy("chw.npy", QV_INT8, (struct qv_shape){4, {1, 3, 2, 2}}, (double[12]){0});
    scratch_npy("hwc.npy", QV_INT8, (struct qv_shape){4, {1, 2, 2, 3}}, (double[12]){0});
    expect_verdicts("f", PLANES, "chw.npy", "--layout", "chw");
    expect_verdicts("f", PLANES, "hwc.npy", "--layout", "hwc");
    expect_verdicts("f", PLANES, "hwc.npy", "--layout", "hwc", "--grid", "2x2x3");
    expect_verdicts("v", PLANES, "chw.npy", "--layout", "hwc");
    cr_assert_eq(
        run_program("convert", PLANES, "hwc.npy", "--layout", "hwc", "--output", "kept.qnn").status,
        0);
    expect_verdicts("f", "kept.qnn");
}

Test(patterns, convert_keeps_the_positions_that_the_samples_gave)
{
    /* The two channels of one position, in planes of 5x5. */
    scratch_text("flat.qnn", "qnn 1\ninput x int8 shape 50\nsum y integer 1 sparse x\n0:1 25:1\n"
                             "output y int16\nend\n");
    scratch_npy("z.npy", QV_INT8, (struct qv_shape){4, {1, 2, 5, 5}}, (double[50]){0});
#define FLAT "flat.qnn", "--inputs", "z.npy", "--pixels", "1", "--eps", "1", "--assert", "y[0] < 2"
    expect_verdicts("f", FLAT);
    cr_assert_eq(run_program("convert", FLAT, "--output", "kept.qnn").status, 0);
    expect_verdicts("f", "kept.qnn");
}

Test(patterns, float_inputs_move_together_under_brightness)
{
    expect_verdicts("v", "float.qnn", "--inputs", "real.npy", "--brightness", "5");
    expect_verdicts("v", "float.qnn", "--inputs", "real.npy", "--brightness", "5", "--runtime",
                    "real");
    expect_verdicts("vf", "float.qnn", "--inputs", "real.npy", "--brightness", "0.74,0.76",
                    "--range", "0:1");
    /* These lie on different steps, but share one for offsets from -0.12 to -0.1 and 0.13 to 0.15.
     */
    write_rows("near.npy", QV_FLOAT32, 1, (double[]){0.225, -0.005});
    expect_verdicts("vf", "quantised.qnn", "--inputs", "near.npy", "--brightness", "0.099,0.101");
}

Test(patterns, a_free_float_reaches_every_step_of_its_quantiser)
{
    struct outcome outcome = run_json("quantised.qnn", "--inputs", "real.npy", "--pixels", "1",
                                      "--assert", "y[0] < 127", "--counterexamples", "found");
    cr_assert_str_eq(verdicts_of(outcome), "f");
    const double *input = scratch_values(text_of(query_at(outcome, 0), "counterexample"), NULL);
    cr_expect(input[0] >= 31.625 && input[0] <= 32 && input[1] == 0.25);
    expect_verdicts("v", "quantised.qnn", "--inputs", "real.npy", "--pixels", "1", "--assert",
                    "y[0] + y[1] <= 130");
}

Test(patterns, radius_and_convert_take_them)
{
    struct outcome outcome = run_json("radius", DUELS, "--select", "0", "--pixels", "1");
    cr_expect(number_of(query_at(outcome, 0), "proved_eps") == 9, "%s", outcome.out);
    outcome = run_json("radius", DUELS, "--select", "0", "--brightness", "255");
    cr_expect(number_of(query_at(outcome, 0), "broken_eps") == 127, "%s", outcome.out);
    run_program("convert", DUELS, "--pixels", "1", "--eps", "4", "--output", "asks.qnn");
    expect_verdicts("vfmf", "asks.qnn");
    expect_verdicts("vvmf", "asks.qnn", "--brightness", "4");
}

/* Each thread evaluates the sample itself at most once. */
Test(patterns, threads_share_an_enumeration_without_gaps)
{
#define SHARED FASHION, "--select", "2", "--pixels", "1", "--engine", "enumerate", "--jobs"
    const json_t *alone = query_at(run_json(SHARED, "1"), 0);
    const json_t *shared = query_at(run_json(SHARED, "3"), 0);
    cr_assert_str_eq(text_of(shared, "verdict"), "verified");
    cr_expect(number_of(alone, "evaluations") == 784 * 255 + 1);
    cr_expect(fabs(number_of(shared, "evaluations") - (784 * 255 + 2)) <= 1);
    cr_expect(number_of(shared, "margin.lower") == number_of(alone, "margin.lower"));
}

Test(patterns, slips_are_refused)
{
    assert_refused("two regions", DUELS, "--patch", "1", "--pixels", "1");
    assert_refused("its own radius", DUELS, "--brightness", "1", "--eps", "1");
    assert_refused("not from 1 to 2", DUELS, "--pixels", "0");
    assert_refused("not from 1 to 2", DUELS, "--patch", "3");
    assert_refused("does not hold", DUELS, "--patch", "1", "--grid", "2x2");
    assert_refused("neither is given", DUELS, "--eps", "1", "--grid", "1x2");
    assert_refused("--range 0:1", "float.qnn", "--inputs", "real.npy", "--patch", "1");
    assert_refused("certificates", DUELS, "--patch", "1", "--trust", "checked");
    assert_refused("certificates cover one box", DUELS, "--patch", "1", "--certificates", "proofs");
    assert_refused("between 0 and 1", DUELS, "--eps", "1", "--estimate", "9", "--confidence", "99");
}

/* The expected values are scipy.stats.beta.ppf(confidence, bad + 1, draws - bad). */
Test(patterns, the_estimate_is_the_exact_binomial_bound)
{
    cr_expect(fabs(qv_estimate_share(1000, 0, 0.99) - 0.004594582648473) < 1e-12);
    cr_expect(fabs(qv_estimate_share(100, 5, 0.95) - 0.1022533776433) < 1e-10);
    cr_expect(fabs(qv_estimate_share(1000000, 3000, 0.999) - 0.003172866019897) < 1e-10);
}

Test(patterns, an_estimate_is_no_proof_but_can_falsify)
{
    struct outcome outcome = run_json(DUELS, "--select", "0,1", "--eps", "4", "--engine",
                                      "interval", "--estimate", "1000", "--certificates", "proofs");
    cr_expect(*text_of(query_at(outcome, 1), "certificate"));
    cr_expect_str_eq(verdicts_of(outcome), "vf");
    cr_expect_str_eq(text_of(query_at(outcome, 1), "engine"), "estimate");
    outcome = run_json(DUELS, "--select", "0", "--pixels", "1", "--eps", "9", "--engine", "attack",
                       "--estimate", "1000");
    cr_expect(outcome.status == 2 && verdicts_of(outcome)[0] == 'u');
    cr_expect(fabs(number_of(query_at(outcome, 0), "estimate.share_at_most") - 0.004594582648473) <
              1e-12);
}

/* Whether two networks' classes differ on some input of a pattern, and their scores by how much. */
struct pair {
    const struct qv_graph *graphs[2];
    double **values[2];
    double input[SIZE];
    bool differ;
    double most;
};

static void judge_pair(struct pair *pair)
{
    const double *scores[2];
    for (size_t side = 0; side < 2; side++) {
        memcpy(pair->values[side][0], pair->input, sizeof pair->input);
        qv_evaluate(pair->graphs[side], pair->values[side]);
        scores[side] = pair->values[side][qv_graph_last(pair->graphs[side])];
    }
    pair->differ |= qv_argmax(scores[0], CLASSES) != qv_argmax(scores[1], CLASSES);
    for (size_t j = 0; j < CLASSES; j++)
        pair->most = fmax(pair->most, fabs(scores[0][j] - scores[1][j]));
}

static void survey_pair(struct pair *pair, const double *sample, bool brightness)
{
    enum { LEVELS = TOP + 1 };
    pair->differ = false;
    pair->most = 0;
    for (int k = 0; k < (brightness ? 3 : POSITIONS * LEVELS * LEVELS); k++) {
        for (size_t i = 0; i < SIZE; i++)
            pair->input[i] = qv_clamp(sample[i] + (brightness ? k - 1 : 0), 0, TOP);
        size_t at = (size_t)k / LEVELS / LEVELS * CHANNELS;
        if (!brightness) {
            pair->input[at] = k % LEVELS;
            pair->input[at + 1] = k / LEVELS % LEVELS;
        }
        judge_pair(pair);
    }
}

static void check_comparison(struct pair *pair, const double *samples, bool brightness,
                             size_t *seen)
{
#define COMPARE                                                               \
    "compare", "net.qnn", "other.qnn", "--inputs", "rows.npy", "--jobs", "1", \
        brightness ? "--brightness" : "--pixels", "1"
    struct outcome classes = run_json(COMPARE);
    struct outcome scores = run_json(COMPARE, "--tolerance", "6");
    for (size_t row = 0; row < ROWS; row++) {
        survey_pair(pair, samples + row * SIZE, brightness);
        cr_assert_eq(verdicts_of(classes)[row], pair->differ ? 'f' : 'v', "%s%s", classes.out,
                     classes.err);
        cr_assert_eq(verdicts_of(scores)[row], pair->most > 6 ? 'f' : 'v', "%s%s", scores.out,
                     scores.err);
        cr_assert(!(number_of(query_at(scores, row), "difference.lower") > pair->most) &&
                  !(number_of(query_at(scores, row), "difference.upper") < pair->most));
        seen[pair->differ]++;
        seen[2 + (pair->most > 6)]++;
    }
}

Test(patterns, compare_agrees_with_brute_force)
{
    size_t seen[4] = {0};
    for (uint64_t seed = 0; seed < 4; seed++) {
        struct qv_random random = {seed};
        struct qv_arena arena = {0};
        struct qv_model first = write_model(seed % 2 ? CONVOLUTION : DENSE, &random);
        char *text =
            qv_arena_text(&arena, scratch_read("net.qnn"), strlen(scratch_read("net.qnn")));
        strstr(text, "factor 0.4")[strlen("factor 0.")] = '5';
        scratch_text("other.qnn", text);
        struct qv_model second = model_from_file("other.qnn");
        struct pair pair = {
            .graphs = {first.graph, second.graph},
            .values = {qv_values_new(first.graph, &arena), qv_values_new(second.graph, &arena)}};
        double samples[ROWS * SIZE];
        for (size_t i = 0; i < QV_COUNT(samples); i++)
            samples[i] = qv_random_between(&random, 0, TOP);
        scratch_npy("rows.npy", QV_UINT8, (struct qv_shape){2, {ROWS, SIZE}}, samples);
        check_comparison(&pair, samples, false, seen);
        check_comparison(&pair, samples, true, seen);
        qv_model_release(&first);
        qv_model_release(&second);
        qv_arena_release(&arena);
    }
    cr_expect(seen[0] && seen[1] && seen[2] && seen[3]);
}
