/* The verdicts are those of the VNN-COMP tools. */
#include "support/corpus.h"
#include "support/program.h"

#include <stdio.h>

TestSuite(acasxu, .init = scratch_enter, .fini = scratch_leave);

Test(acasxu, gets_the_verdicts_of_the_competition_under_both_arithmetics)
{
    static const struct {
        const char *network;
        int property;
        const char *verdict;
    } instances[] = {{"1_1", 1, "v"}, {"1_8", 2, "v"}, {"1_5", 2, "f"},  {"1_1", 3, "v"},
                     {"1_1", 5, "v"}, {"2_9", 8, "f"}, {"4_5", 10, "v"}, {"5_3", 2, "f"}};
    need_corpus();
    for (size_t k = 0; k < 2 * sizeof instances / sizeof *instances; k++) {
        char model[sizeof CORPUS + 100];
        char property[sizeof CORPUS + 100];
        snprintf(model, sizeof model, CORPUS "/vnncomp/acasxu/ACASXU_run2a_%s_batch_2000.onnx",
                 instances[k / 2].network);
        snprintf(property, sizeof property, CORPUS "/vnncomp/acasxu/prop_%d.vnnlib",
                 instances[k / 2].property);
        struct outcome outcome = run_json("verify", model, "--vnnlib", property, "--runtime",
                                          k % 2 ? "real" : "onnxruntime");
        cr_assert_str_eq(verdicts_of(outcome), instances[k / 2].verdict, "%s, %s", model, property);
    }
}
