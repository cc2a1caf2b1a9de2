#include "base/random.h"
#include "bound/deeppoly.h"
#include "cli/models.h"
#include "ir/evaluate.h"
#include "ir/subset.h"
#include "qverify.h"
#include "support/corpus.h"
#include "support/graphs.h"
#include "support/manual.h"

#include <stdio.h>

TestSuite(optimize_command, .init = write_duels, .fini = scratch_leave);

#define expect_optimum(value, ...)                                                              \
    do {                                                                                        \
        struct outcome seen = run_json("optimize", __VA_ARGS__);                                \
        cr_expect_str_eq(text_of(query_at(seen, 0), "status"), "optimal", "%s%s", seen.out,     \
                         seen.err);                                                             \
        cr_expect_float_eq(number_of(query_at(seen, 0), "value"), value, 1e-3, "%s", seen.out); \
    } while (0)

Test(optimize_command, finds_optima_that_can_be_worked_out)
{
    expect_optimum(6, DUELS, "--eps", "2");
    expect_optimum(14, DUELS, "--eps", "2", "--maximize", "margin");
    expect_optimum(255, "int8.qnn", "--maximize", "y[0] - y[1]");
    expect_optimum(5.6, "int8.qnn", "--maximize", "0.1*y[0] + 0.3*x[1] + 1", "--range", "0:20",
                   "--subject-to", "x[0] + 2*y[1] <= 31");
    expect_optimum(12, DUELS, "--maximize", "y[0] + y[1]", "--eps", "2", "--fix", "0");
    expect_optimum(7, "int8.qnn", "--maximize", "y[0]", "--subject-to", "x[0] < 3 or y[0] == 7");
    expect_optimum(1.75, "float.qnn", "--maximize", "2*y[0] + y[1]", "--subject-to",
                   "x[0] + x[1] == 1", "--subject-to", "0 <= x[0] <= 0.75 and 0 <= x[1] <= 1");
    expect_optimum(5.5, "float.qnn", "--maximize", "2*y[0] + y[1]", "--range", "0:2.75",
                   "--integers", "0", "--subject-to", "x[0] + x[1] <= 3.5");
    expect_optimum(2, "quantised.qnn", "--minimize", "y[0]", "--inputs", "real.npy", "--eps",
                   "1lsb");
    /* The quantiser takes 0 to -128 and 1 to 127. */
    expect_optimum(382, "int8.qnn", "--maximize", "2*y[0] - y[1]", "--one-hot", "2");
}

Test(optimize_command, finds_margins_of_dequantised_scores)
{
    scratch_text("tenths.qnn", "qnn 1\ninput x int8 shape 2\nsum s integer 2 dense x\n1 0\n0 1\n"
                               "map q s divide 2 clamp 0 5\n"
                               "map y q thresholds 1 2 3 4 5 levels 0 0.1 0.2 0.35 0.4 0.5\n"
                               "output y float32\nend\n");
#define TENTHS "tenths.qnn", "--inputs", "x.npy", "--select", "0", "--engine", "deeppoly,branch"
    expect_optimum(0.25, TENTHS, "--eps", "1", "--minimize", "y[0] - y[1] - 0.15");
    expect_optimum(0.15, TENTHS, "--eps", "4");
    expect_optimum(-0.3, TENTHS, "--eps", "8");
}

Test(optimize_command, says_when_nothing_is_feasible)
{
    struct outcome seen =
        run_json("optimize", "int8.qnn", "--maximize", "y[0]", "--subject-to", "y[0] + y[1] > 254");
    cr_expect_eq(seen.status, 1);
    cr_expect_str_eq(text_of(query_at(seen, 0), "status"), "infeasible");
}

Test(optimize_command, writes_its_points_and_resumes)
{
#define POINTS                                                                                 \
    "optimize", "int8.qnn", "--maximize", "2*y[0] + y[1]", "--best", "2", "--counterexamples", \
        "out", "--json", "run.jsonl"
    cr_assert_eq(run_program(POINTS).status, 0);
    cr_expect_eq(scratch_values("out/row0.npy", NULL)[1], 127);
    cr_expect_eq(scratch_values("out/row0_best2.npy", NULL)[1], 126);
    struct outcome again = run_program(POINTS, "--resume");
    expect_holds(again.out, "1 of 1 results were there");
}

Test(optimize_command, refuses_slips)
{
#define TOP "optimize", "float.qnn", "--maximize", "y[0]"
    assert_refused("x[0] is unbounded", TOP);
    assert_refused("a real one", TOP, "--range", "0:1", "--best", "2");
    assert_refused("one of --maximize", TOP, "--minimize", "y[1]");
    assert_refused("takes 0 to 1, not 2", TOP, "--range", "0:1", "--fix", "0=2");
    assert_refused("do not make groups of 3", TOP, "--one-hot", "3");
    assert_refused("--subject-to", TOP, "--assert", "y[0] > 0");
    assert_refused("does not take --patch", TOP, "--patch", "1");
    assert_refused("--trust sound", TOP, "--trust", "checked");
    assert_refused("is constant", "optimize", "int8.qnn", "--maximize", "y[0] - y[0]");
    assert_refused("column 6", "optimize", "int8.qnn", "--maximize", "y[0] > 1");
    assert_refused("a margin needs samples", "optimize", "int8.qnn");
}

/* The three best of the sequences that start with eight fixed bases and have few C and G after. */
static void best_sequences(double best[4])
{
    enum { FIXED = 8, BASES = 12 };
    static const int start[FIXED] = {0, 3, 2, 0, 1, 3, 2, 2};
    struct qv_model model = model_from_file(MODELS "/binding.qnn");
    struct qv_arena arena = {0};
    double **values = qv_values_new(model.graph, &arena);
    best[0] = best[1] = best[2] = INFINITY;
    for (int code = 0; code < 1 << 2 * (BASES - FIXED); code++) {
        int strong = 0;
        memset(values[0], 0, sizeof(double[4 * BASES]));
        for (int k = 0; k < BASES; k++) {
            int base = k < FIXED ? start[k] : code >> 2 * (k - FIXED) & 3;
            strong += k >= FIXED && (base == 1 || base == 2);
            values[0][4 * k + base] = 1;
        }
        qv_evaluate(model.graph, values);
        best[3] = strong <= 2 ? -values[qv_graph_last(model.graph)][0] : INFINITY;
        qsort(best, 4, sizeof *best, qv_compare_doubles);
    }
    qv_arena_release(&arena);
    qv_model_release(&model);
}

Test(optimize_command, agrees_with_enumeration_on_one_hot_inputs)
{
    static const char *const engines[] = {"auto", "branch", "mip"};
    double best[4];
    best_sequences(best);
    for (size_t e = 0; e < QV_COUNT(engines); e++) {
        struct outcome seen = run_json(
            "optimize", MODELS "/binding.qnn", "--maximize", "y[0]", "--one-hot", "4", "--fix",
            "0,7,10,12,17,23,26,30=1", "--best", "3", "--engine", engines[e], "--subject-to",
            "x[33] + x[34] + x[37] + x[38] + x[41] + x[42] + x[45] + x[46] <= 2");
        cr_assert_eq(seen.status, 0, "%s%s", seen.out, seen.err);
        const json_t *points = json_object_get(query_at(seen, 0), "best");
        for (size_t k = 0; k < 3; k++)
            cr_expect_float_eq(number_of(json_array_get(points, k), "value"), -best[k], 4e-4);
        cr_expect_geq(number_of(query_at(seen, 0), "bound"), -best[0]);
    }
}

Test(optimize_command, runs_the_examples_of_the_manual)
{
    for (int block = 0; block < 3; block++)
        expect_holds(run_manual_block(SOURCE_DIR "/docs/optimize.md", block),
                     " optimal, 0 only bounded, 0 infeasible");
}

static int note_second(const qverify_result *result, void *context)
{
    double *second = context;
    second[1] = qverify_result_point(result, 1, second)[0];
    cr_expect_null(qverify_result_point(result, 2, NULL));
    return 0;
}

Test(optimize_command, is_in_the_library)
{
    double second[2] = {0, 0};
    qverify *handle = qverify_new();
    cr_assert(!qverify_load(handle, "int8.qnn") &&
              !qverify_set(handle, "minimize", "y[0] + 3*y[1]") &&
              !qverify_set(handle, "best", "2") && !qverify_optimize(handle, note_second, second));
    cr_expect(second[0] == -511 && second[1] == -127);
    qverify_free(handle);
}

Test(optimize_command, finds_the_worst_margin_of_every_needle)
{
    need_corpus();
    const char *line = strchr(scratch_read(CORPUS "/needles/expected.csv"), '\n');
    for (int model = 0; model < 9; model++) {
        char paths[3][sizeof CORPUS + 64];
        static const char *const ends[] = {"tflite", "x.npy", "labels.npy"};
        for (size_t k = 0; k < 3; k++)
            snprintf(paths[k], sizeof paths[k], CORPUS "/needles/needle%02d.%s", model, ends[k]);
#define NEEDLES "optimize", paths[0], "--inputs", paths[1], "--labels", paths[2], "--eps", "2"
        struct outcome runs[] = {run_json(NEEDLES), run_json(NEEDLES, "--engine", "branch")};
        for (size_t row = 0; row < 8; row++) {
            const char *end = strchr(line + 1, '\n');
            double margin =
                strtod((const char *)memrchr(line, ',', (size_t)(end - line)) + 1, NULL);
            for (size_t k = 0; k < QV_COUNT(runs); k++)
                cr_expect(number_of(query_at(runs[k], row), "value") == margin &&
                              number_of(query_at(runs[k], row), "bound") == margin,
                          "needle %d, row %zu", model, row);
            line = end;
        }
    }
}

Test(optimize_command, any_runtime_gives_the_best_of_them)
{
    static const char *const runtimes[] = {"tflite-micro", "tflite-reference", "tflite-micro-f64",
                                           "cmsis-nn", "cmsis-nn-single"};
    enum { ROWS = 50 };
#define AROUND                                                      \
    "optimize", FASHION, "--eps", "0", "--scores", "logits", sense, \
        "y[0] + y[1] + y[2] + y[3] + y[4] - y[5] - y[6] - y[7] - y[8] - y[9]"
    size_t differing = 0;
    for (int sign = -1; sign <= 1; sign += 2) {
        const char *sense = sign > 0 ? "--maximize" : "--minimize";
        struct outcome any = run_json(AROUND, "--runtime", "any");
        size_t met[ROWS] = {0};
        for (size_t k = 0; k < QV_COUNT(runtimes); k++) {
            struct outcome one = run_json(AROUND, "--runtime", runtimes[k]);
            for (size_t row = 0; row < ROWS; row++) {
                const json_t *best = query_at(any, row);
                double lead =
                    sign * (number_of(best, "value") - number_of(query_at(one, row), "value"));
                cr_assert(lead >= 0 && number_of(best, "bound") == number_of(best, "value"), "%s%s",
                          any.out, any.err);
                met[row] += lead == 0 && strcmp(text_of(best, "runtime"), runtimes[k]) == 0;
                differing += lead > 0;
            }
        }
        for (size_t row = 0; row < ROWS; row++)
            cr_expect_eq(met[row], 1);
        cr_expect_eq(any.status, 0);
    }
    cr_expect(differing);
}

enum { GROUPS = 8, MEMBERS = 4, HIDDEN = 5, CODES = 1 << 2 * GROUPS };

static void write_grouped(uint64_t seed)
{
    struct qv_random random = {seed};
    FILE *file = fopen("net.qnn", "w");
    fprintf(file, "qnn 1\ninput x uint8 shape %d\nsum a integer %d dense x\n", GROUPS * MEMBERS,
            HIDDEN);
    for (int k = 0; k < HIDDEN * GROUPS * MEMBERS; k++)
        fprintf(file, "%d%c", qv_random_between(&random, -90, 99),
                (k + 1) % (GROUPS * MEMBERS) ? ' ' : '\n');
    fputs("map h a relu\nsum y integer 1 dense h\n3 -2 1 -1 2\noutput y int32\nend\n", file);
    fclose(file);
}

/* The heuristics miss many of so long a list, so a box that is wrongly dismissed leaves a gap. */
Test(optimize_command, bounds_on_groups_dismiss_none_of_the_best)
{
    for (uint64_t seed = 0; seed < 3; seed++) {
        write_grouped(seed);
        struct qv_model model = model_from_file("net.qnn");
        struct qv_arena arena = {0};
        double **values = qv_values_new(model.graph, &arena);
        double *all = QV_NEW(&arena, double, CODES);
        for (int code = 0; code < CODES; code++) {
            for (int i = 0; i < GROUPS * MEMBERS; i++)
                values[0][i] = (code >> 2 * (i / MEMBERS) & 3) == i % MEMBERS;
            qv_evaluate(model.graph, values);
            all[code] = values[qv_graph_last(model.graph)][0];
        }
        qsort(all, CODES, sizeof *all, qv_compare_doubles);
        struct outcome seen = run_json("optimize", "net.qnn", "--minimize", "y[0]", "--one-hot",
                                       "4", "--best", "200", "--engine", "enumerate");
        const json_t *points = json_object_get(query_at(seen, 0), "best");
        cr_assert(seen.status == 0 && json_array_size(points) == 200, "%s", seen.err);
        for (size_t k = 0; k < json_array_size(points); k++)
            cr_assert_eq(number_of(json_array_get(points, k), "value"), all[k], "rank %zu", k);
        qv_arena_release(&arena);
        qv_model_release(&model);
    }
}

/* Without a bend, DeepPoly is exact on a group: y is 1, 2, 4 or 8, where the box allows 0 to 15. */
Test(optimize_command, lines_take_one_member_of_a_group)
{
    struct qv_model model =
        model_from_text("qnn 1\ninput x uint8 shape 4\nsum a integer 2 dense x\n"
                        "51 12 44 8\n50 10 40 0\nmap h a relu\n"
                        "sum y integer 1 dense h\n1 -1\noutput y int32\nend\n");
    struct qv_subset subset = {.group_count = 1,
                               .groups = &(struct qv_one_hot){4, (size_t[]){0, 1, 2, 3}}};
    for (int sign = -1; sign <= 1; sign += 2) {
        struct qv_comparison row = {1, &(struct qv_summand){false, 0, sign}, 0, false};
        struct qv_property property = {.violation_count = 1,
                                       .violations = &(struct qv_violation){1, &row}};
        struct qv_query *query = qv_query_new(
            model.graph, (struct qv_box){(double[4]){0}, (double[]){1, 1, 1, 1}}, &property);
        query->ranges.subset = &subset;
        qv_deeppoly_run(query);
        cr_expect_eq(query->goals->bound, sign > 0 ? 1 : -8, "%g", query->goals->bound);
        qv_query_free(query);
    }
    qv_model_release(&model);
}
