#include "cli/models.h"

#include "support/corpus.h"

#include <stdlib.h>

TestSuite(cli_corpus, .init = scratch_enter, .fini = scratch_leave);

Test(cli_corpus, auto_finds_every_needle)
{
    need_corpus();
    size_t count = 0;
    const char *line = scratch_read(CORPUS "/needles/expected.csv");
    for (; (line = strchr(line, '\n')) && *++line; count++) {
        char name[32], row[8], eps[8], margin[8], verdict[16], paths[3][512];
        cr_assert_eq(sscanf(line, "%31[^,.]%*[^,],%7[^,],%*[^,],%7[^,],%15[a-z],%7[-0-9]", name,
                            row, eps, verdict, margin),
                     5);
        static const char *const endings[] = {"tflite", "x.npy", "labels.npy"};
        for (size_t k = 0; k < 3; k++)
            snprintf(paths[k], sizeof paths[k], CORPUS "/needles/%s.%s", name, endings[k]);
        struct outcome outcome = run_json(paths[0], "--inputs", paths[1], "--labels", paths[2],
                                          "--select", row, "--eps", eps, "--jobs", "1");
        const json_t *query = query_at(outcome, 0);
        cr_expect_str_eq(text_of(query, "verdict"), verdict, "%s row %s: %s", name, row,
                         outcome.out);
        cr_expect_not(number_of(query, "margin.lower") > strtod(margin, NULL));
        cr_expect_not(number_of(query, "margin.upper") < strtod(margin, NULL));
    }
    cr_expect_eq(count, 72);
}

#define FIXED CORPUS "/fixedpoint/"

/* The table names test images, which are some of the rows of a folder of samples. */
static void check_known_counterexamples(const char *table, const char *model, const char *eps)
{
    const char *folder = strstr(model, "fashion") ? FIXED "samples_fashion" : FIXED "samples_mnist";
    char paths[4][512], rows[4096] = "";
    static const char *const names[] = {"x", "label", "index"};
    for (size_t k = 0; k < 3; k++)
        snprintf(paths[k], sizeof paths[k], "%s/%s.npy", folder, names[k]);
    snprintf(paths[3], sizeof paths[3], FIXED "%s/model.onnx", model);
    struct qv_array form;
    const double *images = scratch_values(paths[2], &form);
    for (const char *line = table; (line = strchr(line, '\n')) && *++line;) {
        char text[128], name[32], image[8], radius[8];
        snprintf(text, sizeof text, "%.*s", (int)strcspn(line, "\n"), line);
        cr_assert_eq(sscanf(text, "%*[^,],%31[^,],%7[^,],%*[^,],%7[^,]", name, image, radius), 3);
        if (!strstr(text, "falsified") || strcmp(name, model) != 0 || strcmp(radius, eps) != 0)
            continue;
        for (size_t row = 0; row < form.shape.axis[0]; row++)
            if (images[row] == strtod(image, NULL))
                snprintf(rows + strlen(rows), sizeof rows - strlen(rows), ",%zu", row);
    }
    cr_assert(rows[0], "%s has no counterexample at eps %s", model, eps);
    /* An attack would settle most rows before a false proof had its chance. */
    static const char *const engines[] = {"auto", "deeppoly", "branch"};
    for (size_t k = 0; k < 3; k++) {
        struct outcome outcome =
            run_json(paths[3], "--inputs", paths[0], "--labels", paths[1], "--select", rows + 1,
                     "--integer-inputs", "--range", "0:255", "--ties", "first", "--eps", eps,
                     "--engine", engines[k], "--timeout", "0.05", "--jobs", "1");
        const char *verdicts = verdicts_of(outcome);
        cr_expect(verdicts[0] && !strpbrk(verdicts, "vm"), "%s%s", outcome.out, outcome.err);
    }
}

Test(cli_corpus, fixed_point_queries_with_a_known_counterexample_are_never_verified)
{
    need_corpus();
    static const char *const groups[][2] = {{"fashion_64_q6", "3"},  {"mnist_64_q6", "4"},
                                            {"mnist_64_q8", "4"},    {"mnist_100_q4", "4"},
                                            {"mnist_64_32_q4", "2"}, {"mnist_64_32_q10", "4"}};
    const char *table = scratch_read(FIXED "instances_qvip.csv");
    for (size_t k = 0; k < sizeof groups / sizeof *groups; k++)
        check_known_counterexamples(table, groups[k][0], groups[k][1]);
}

Test(cli_corpus, float_and_uint8_ports_change_no_verdict)
{
    need_corpus();
#define MLP(kind)                                                                           \
    CORPUS "/tflite/fashion_mlp_" kind ".tflite", "--inputs", CORPUS "/data/fashion_x.npy", \
        "--scale", "1/255", "--select", "0:16", "--eps", "4lsb", "--engine", "deeppoly"
    const char *plain = verdicts_of(run_json(MLP("int8")));
    cr_assert(strchr(plain, 'v') && strchr(plain, 'u'));
    expect_verdicts(plain, MLP("floatio"));
    expect_verdicts(plain, MLP("uint8io"));
}

Test(cli_corpus, an_unsupported_model_is_refused_by_name)
{
    need_corpus();
    assert_refused("UNIDIRECTIONAL_SEQUENCE_LSTM", "inspect",
                   CORPUS "/tflite/trained_lstm_int8.tflite");
}

/* CBC or HiGHS decided these, or a replayed attack did. */
Test(cli_corpus, the_search_agrees_with_the_solvers_on_fixed_point_queries)
{
    need_corpus();
    struct qv_array form;
    const double *images = scratch_values(FIXED "samples_mnist/index.npy", &form);
    size_t searched = 0;
    for (const char *line = scratch_read(FIXED "expected.csv");
         (line = strchr(line, '\n')) && *++line;) {
        char name[32], image[8], eps[8], verdict[16], path[512], row[24];
        cr_assert_eq(
            sscanf(line, "%31[^,],%7[^,],%*[^,],%7[^,],%15[a-z]", name, image, eps, verdict), 4);
        if (strstr(name, "fashion") || strcmp(verdict, "unknown") == 0)
            continue;
        size_t at = 0;
        while (images[at] != strtod(image, NULL))
            at++;
        snprintf(row, sizeof row, "%zu", at);
        snprintf(path, sizeof path, FIXED "%s/model.onnx", name);
        struct outcome outcome = run_json(path, "--inputs", FIXED "samples_mnist/x.npy", "--labels",
                                          FIXED "samples_mnist/label.npy", "--select", row,
                                          "--integer-inputs", "--range", "0:255", "--ties", "first",
                                          "--eps", eps, "--engine", "branch", "--jobs", "2");
        cr_expect_str_eq(text_of(query_at(outcome, 0), "verdict"), verdict, "%s image %s", name,
                         image);
        searched += number_of(query_at(outcome, 0), "nodes") > 0;
    }
    cr_expect_geq(searched, 5);
}
