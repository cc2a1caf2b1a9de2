/* The corpus's ONNX models against the outputs stored beside them. */
#include "ir/evaluate.h"
#include "read/npy.h"
#include "read/onnx_check.h"
#include "support/corpus.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

TestSuite(onnx_corpus, .init = need_corpus);

struct family {
    const char *pattern;
    size_t count;
    const char *cut; /* the arrays' paths start as the model's does, up to this */
    const char *x, *y;
    double tolerance;
    bool exact; /* no node rounds */
    size_t rows;
};

static void check_family(struct family family, struct qv_read_options options)
{
    glob_t found;
    cr_assert_eq(glob(family.pattern, GLOB_BRACE, NULL, &found), 0, "%s", family.pattern);
    cr_expect_eq(found.gl_pathc, family.count, "%s", family.pattern);
    for (size_t k = 0; k < found.gl_pathc; k++) {
        const char *path = found.gl_pathv[k];
        int stem = (int)(strstr(path, family.cut) - path);
        char x[1024];
        char y[1024];
        snprintf(x, sizeof x, "%.*s%s", stem, path, family.x);
        snprintf(y, sizeof y, "%.*s%s", stem, path, family.y);
        struct qv_model model = read_onnx(path, options);
        cr_expect(model.graph->integer || !family.exact, "%s is not exact", path);
        if (strstr(y, "logits"))
            model.graph->head.softmax = QV_SOFTMAX_NONE;
        expect_outputs(model.graph, x, y, family.rows, family.tolerance);
        qv_model_release(&model);
    }
    globfree(&found);
}

static struct family beside(const char *pattern, size_t count, double tolerance, bool exact)
{
    return (struct family){pattern, count, ".onnx", ".x.npy", ".y.npy", tolerance, exact, 0};
}

Test(onnx_corpus, int8_models_match_bit_for_bit)
{
    check_family(beside(CORPUS "/onnx-int8/*_q*.onnx", 19, 0, true), ANY_INPUTS);
    check_family(beside(CORPUS "/onnx-int8/*_float.onnx", 2, 1e-5, false), ANY_INPUTS);
}

Test(onnx_corpus, fixed_point_models_match_bit_for_bit)
{
    struct family family = {
        CORPUS "/fixedpoint/*/model.onnx", 13, "model.onnx", "x.npy", "y.npy", .exact = true};
    check_family(family, WHOLE_INPUTS(0, 255));
    family.exact = false;
    family.rows = 20;
    check_family(family, ANY_INPUTS);
}

Test(onnx_corpus, sparse_binarized_models_match_bit_for_bit)
{
    check_family(beside(CORPUS "/bnn/sparse/*.onnx", 3, 0, true),
                 WHOLE_INPUTS(-INFINITY, INFINITY));
}

Test(onnx_corpus, qonnx_models_match)
{
    check_family(beside(CORPUS "/bnn/qonnx/TFC*.onnx", 3, 0, true), ANY_INPUTS);
    check_family(beside(CORPUS "/bnn/qonnx/{kws,unsw}*.onnx", 2, 1e-5, false), ANY_INPUTS);
}

Test(onnx_corpus, traffic_sign_models_match)
{
    struct family family = beside(CORPUS "/bnn/traffic_signs/onnx/*.onnx.gz", 3, 1e-6, false);
    family.rows = 1;
    check_family(family, ANY_INPUTS);
    family.y = ".logits.npy";
    family.tolerance = 0;
    family.rows = 4;
    check_family(family, WHOLE_INPUTS(0, 255));
}

Test(onnx_corpus, float_networks_alternate_sums_and_maps)
{
    static const char *const cases[][2] = {
        {CORPUS "/float/mnist_6x100.onnx", "iamamamamamam"},
        {CORPUS "/float/cifar10_convsmall.onnx", "iaamamama"},
        {CORPUS "/vnncomp/acasxu/ACASXU_run2a_1_1_batch_2000.onnx", "iamamamamamama"},
        {CORPUS "/vnncomp/maxpool/Convnet_maxpool.onnx", "iamxa"},
        {CORPUS "/vnncomp/mnistfc/mnist-net_256x2.onnx", "iamama"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_model model = read_onnx(cases[k][0], ANY_INPUTS);
        expect_nodes(model.graph, cases[k][1], cases[k][0]);
        qv_model_release(&model);
    }
}

/* The images are bytes with the channels last; the networks take pixel / 255 with them first. */
static void check_eran(const char *name, const char *images)
{
    char path[1024];
    struct qv_array x;
    struct qv_array y;
    struct qv_error error = {0};
    struct qv_arena arena = {0};
    snprintf(path, sizeof path, CORPUS "/float/%s_out.npy", name);
    cr_assert(qv_npy_read(path, &y, &error) && qv_npy_read(images, &x, &error), "%s",
              error.message);
    snprintf(path, sizeof path, CORPUS "/float/%s.onnx", name);
    struct qv_model model = read_onnx(path, ANY_INPUTS);
    double **values = qv_values_new(model.graph, &arena);
    size_t size = model.graph->nodes[0].size;
    size_t channels = model.graph->input.shape.axis[0];
    for (size_t row = 0; row < 100; row++) {
        for (size_t i = 0; i < size; i++)
            values[0][i % channels * (size / channels) + i / channels] =
                (float)qv_array_at(&x, row * size + i) / 255;
        qv_evaluate(model.graph, values);
        for (size_t j = 0; j < 10; j++)
            cr_assert_float_eq(values[qv_graph_last(model.graph)][j], qv_array_at(&y, row * 10 + j),
                               1e-4, "%s, row %zu", name, row);
    }
    qv_arena_release(&arena);
    qv_array_release(&x);
    qv_array_release(&y);
    qv_model_release(&model);
}

Test(onnx_corpus, float_networks_match)
{
    static const char *const names[] = {"mnist_6x100", "mnist_9x100", "mnist_6x200", "mnist_9x200",
                                        "mnist_convsmall"};
    for (size_t k = 0; k < QV_COUNT(names); k++)
        check_eran(names[k], CORPUS "/data/mnist_x.npy");
    check_eran("cifar10_convsmall", CORPUS "/data/cifar10_x.npy");
}
