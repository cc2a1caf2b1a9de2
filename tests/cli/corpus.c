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
