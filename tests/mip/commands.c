/* --engine mip, export and ablate, as a user runs them. */
#include "support/corpus.h"
#include "support/program.h"
#include "verify/ablation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(mip_commands, .init = scratch_enter, .fini = scratch_leave);

#define FOUR_BITS MODELS "/ablation/4bit.qnn"

static const json_t *setting_named(struct outcome outcome, const char *name)
{
    for (size_t k = 0; k < json_array_size(outcome.records); k++) {
        const json_t *record = json_array_get(outcome.records, k);
        if (strcmp(text_of(record, "type"), "setting") == 0 &&
            strcmp(text_of(record, "setting"), name) == 0)
            return record;
    }
    cr_assert_fail("no setting %s", name);
    return NULL;
}

Test(mip_commands, every_setting_gets_the_needles_right)
{
    static const char *const formulations[] = {"bigm", "ideal", "extended"};
    static const char *const placements[] = {"none", "root", "tree"};
    need_corpus();
    const char *table = scratch_read(CORPUS "/needles/expected.csv");
    for (int n = 0; n < 9; n++) {
        char model[sizeof CORPUS + 48];
        char inputs[sizeof CORPUS + 48];
        snprintf(model, sizeof model, CORPUS "/needles/needle%02d.tflite", n);
        snprintf(inputs, sizeof inputs, CORPUS "/needles/needle%02d.x.npy", n);
        char expected[9] = "";
        for (const char *line = table; (line = strstr(line + 1, strrchr(model, '/') + 1));)
            expected[strlen(expected)] = strpbrk(strchr(line, ','), "vf")[0];
        struct outcome outcome =
            run_json(model, "--inputs", inputs, "--eps", "2", "--engine", "mip", "--warm-start",
                     "off", "--formulation", formulations[n % 3], "--step-binaries",
                     n % 3 == 2 ? "2" : "16", "--cuts", placements[n / 3]);
        cr_assert_str_eq(verdicts_of(outcome), expected, "needle %d", n);
    }
}

Test(mip_commands, gives_up_on_a_model_that_is_too_large)
{
    scratch_text("wide.qnn", "qnn 1\ninput x int8 shape 250000\nsum a integer 250000\n"
                             "conv x image 500 500 1 kernel 5 5 pad 2 2\n"
                             "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1\nmap r a\nrelu\n"
                             "max y r\nimage 500 500 1 kernel 500 500\noutput y int32\nend\n");
    double *zeros = calloc(250000, sizeof *zeros);
    scratch_npy("x.npy", QV_INT8, (struct qv_shape){2, {1, 250000}}, zeros);
    free(zeros);
    struct outcome outcome = run_json("wide.qnn", "--inputs", "x.npy", "--eps", "1", "--assert",
                                      "y[0] <= 20", "--engine", "mip");
    cr_assert_str_eq(verdicts_of(outcome), "u");
    cr_assert_not_null(strstr(text_of(query_at(outcome, 0), "reason"), "too large"));
}

Test(mip_commands, ablate_compares_cut_placements)
{
    struct outcome outcome = run_json("ablate", FOUR_BITS, "--select", "1,5,7", "--eps", "6",
                                      "--csv", "a.csv", "--svg", "a.svg");
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_eq(json_array_size(outcome.queries), 9);
    const json_t *none = setting_named(outcome, "cuts=none");
    const json_t *root = setting_named(outcome, "cuts=root");
    const json_t *tree = setting_named(outcome, "cuts=tree");
    cr_assert_eq(number_of(none, "common"), 3);
    cr_assert_eq(number_of(none, "root_cuts") + number_of(none, "tree_cuts"), 0);
    cr_assert(number_of(root, "root_cuts") > 0 && number_of(root, "tree_cuts") == 0);
    cr_assert_gt(number_of(tree, "tree_cuts"), 0);
    cr_assert_gt(number_of(root, "root_bound"), number_of(none, "root_bound"));
    cr_assert_eq(number_of(none, "root_gap_closed"), 0);
    cr_assert_gt(number_of(root, "root_gap_closed"), 0.01);
    cr_assert_not_null(strstr(scratch_read("a.csv"), "\ncuts=tree,tree,3,"));
    cr_assert_not_null(strstr(scratch_read("a.svg"), "cuts=root (3)</text>"));
}

Test(mip_commands, ablate_keeps_names_as_text)
{
    cr_assert_eq(symlink(MODELS "/ablation/8bit.qnn", "<a&b>.qnn"), 0);
    struct outcome outcome = run_program("ablate", "<a&b>.qnn", "--select", "0", "--eps", "0",
                                         "--vary", "bits=8/8,4,8", "--csv", "-", "--svg", "a.svg");
    cr_assert_eq(outcome.status, 0, "%s", outcome.err);
    cr_assert_not_null(strstr(outcome.out, "\n\"bits=8,4,8\",\"8,4,8\",1,"));
    cr_assert_not_null(strstr(scratch_read("a.svg"), "&#60;a&#38;b&#62;.qnn"));
}

Test(mip_commands, a_disagreement_on_one_question_is_an_internal_error)
{
    static const char *const vary[] = {"bits=2/4", "cuts=none/root"};
    struct qv_ablation ablation;
    struct qv_error error = {0};
    cr_assert(qv_ablation_init(&ablation, vary, 2, &error) && qv_ablation_expect(&ablation, 1));
    for (size_t v = 0; v < 4; v++)
        ablation.variants[v].results->outcome = v < 2 ? QV_OUTCOME_VERIFIED : QV_OUTCOME_FALSIFIED;
    cr_assert(qv_ablation_check(&ablation, &error));
    ablation.variants[1].results->outcome = QV_OUTCOME_FALSIFIED;
    cr_assert_not(qv_ablation_check(&ablation, &error));
    cr_assert_eq(error.fault, QV_FAULT_INTERNAL);
    cr_assert_not_null(strstr(error.message, "bits=2 cuts=root says falsified"));
    qv_arena_release(&ablation.arena);
}

Test(mip_commands, refusals)
{
    assert_refused("its values", "ablate", FOUR_BITS, "--vary", "cuts");
    assert_refused("did you mean --cuts", "ablate", FOUR_BITS, "--vary", "cut=none");
    assert_refused("'leaf' is not one of", "ablate", FOUR_BITS, "--vary", "cuts=none/leaf");
    assert_refused("given twice", "ablate", FOUR_BITS, "--vary", "cuts=none/none");
    assert_refused("can vary", "ablate", FOUR_BITS, "--vary", "select=0/1");
    assert_refused("their own file", "ablate", FOUR_BITS, "--csv", "-", "--json", "-");
    assert_refused("F.mps or F.lp", "export", FOUR_BITS, "--select", "0", "--output", "q.txt");
    assert_refused("one query", "export", FOUR_BITS, "--output", "q.lp");
}

/* What the cbc program writes of an exported query, or NULL without that program. */
static const char *solved_by_cbc(const char *assertion, const char *path)
{
    cr_assert_eq(run_program("export", "m.qnn", "--assert", assertion, "--output", path).status, 0);
    char command[128];
    snprintf(command, sizeof command, "cbc %s preprocess off solve solution s.txt >log 2>&1", path);
    /* NOLINTNEXTLINE(cert-env33-c): the command is this test's own */
    return system(command) == 0 ? scratch_read("s.txt") : NULL;
}

/* Half the distance from x0 to x1 rounds to 4 only at (13, 6), and never to more. */
Test(mip_commands, cbc_reads_what_export_writes)
{
    static const char *const paths[] = {"q.mps", "q.lp"};
    scratch_text("m.qnn", "qnn 1\noption eps 3\ninput x int8 shape 3\nsum d integer 2\ndense x\n"
                          "1 -1 0\n-1 1 0\nmap q d\nrescale-single factor 0.5 clamp 0 15\n"
                          "sum y integer 1\ndense q\n1 1\noutput y int32\nsamples\n10 9 -5\nend\n");
    for (size_t k = 0; k < QV_COUNT(paths); k++) {
        const char *solution = solved_by_cbc("y[0] <= 3", paths[k]);
        if (!solution)
            cr_skip_test("the cbc program is not there");
        cr_assert(strncmp(solution, "Optimal", 7) == 0, "%s", solution);
        cr_assert_eq(strtod(strstr(solution, " x0 ") + 4, NULL), 13);
        cr_assert_eq(strtod(strstr(solution, " x1 ") + 4, NULL), 6);
        cr_assert_not_null(strstr(solved_by_cbc("y[0] <= 4", paths[k]), "nfeasible"));
    }
}
