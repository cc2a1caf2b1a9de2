#include "read/qnn.h"

#include "ir/evaluate.h"
#include "support/corpus.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <ctype.h>
#include <string.h>

#define VERSION1 SOURCE_DIR "/tests/data/qnn/version1.qnn"

static const struct qv_read_options plain = {.input_range = {-INFINITY, INFINITY}};

static char *file_text(const char *path)
{
    struct qv_bytes bytes;
    struct qv_error error = {0};
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error), "%s", error.message);
    char *text = strdup((const char *)bytes.data);
    qv_file_release(&bytes);
    return text;
}

/* The message, or nothing if the text is read. The copy lets a sanitiser see any overrun. */
static struct qv_error refusal(const char *text, size_t size, const struct qv_read_options *options)
{
    struct qv_model model = {0};
    struct qv_error error = {0};
    uint8_t *copy = malloc(size + !size);
    memcpy(copy, text, size);
    bool read = qv_qnn_read((struct qv_bytes){copy, size}, options, &model, &error);
    if (error.fault != (read ? QV_FAULT_NONE : QV_FAULT_INPUT))
        cr_assert_fail("%s", error.message);
    qv_model_release(&model);
    free(copy);
    return error;
}

/* `expected` holds every node after the input, and then the outputs. */
static void check_values(const struct qv_model *model, size_t sample, const double *expected)
{
    const struct qv_graph *graph = model->graph;
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    size_t size = graph->nodes[0].size;
    size_t bytes = size * qv_type_size(model->samples.type);
    qv_type_load(model->samples.type, (char *)model->samples.data + sample * bytes, size,
                 values[0]);
    qv_evaluate(graph, values);
    for (size_t n = 1; n < graph->count; n++)
        for (size_t i = 0; i < graph->nodes[n].size; i++)
            cr_assert_eq(values[n][i], *expected++, "node %zu, element %zu", n, i);
    qv_id last = qv_graph_last(graph);
    qv_head_apply(&graph->head, values[last], graph->nodes[last].size, values[last]);
    for (size_t i = 0; i < graph->nodes[last].size; i++)
        cr_assert_eq(values[last][i], expected[i], "output %zu", i);
    qv_arena_release(&arena);
}

static void check_version1_values(const struct qv_model *model)
{
    static const double by_hand[] = {1,    -1,    2,    -1,  3,  -1,     4,   -5,  5,   -2,   1,
                                     -2,   1,     0,    2,   -1, 5,      0,   2,   -1,  2.75, 0.25,
                                     4.25, -4.75, 2.75, 0.5, 1,  -2.375, 0.5, 0.5, 128, 128};
    check_values(model, 0, by_hand);
}

Test(qnn, version_1_keeps_its_meaning)
{
    struct qv_model model = model_from_file(VERSION1);
    const struct qv_graph *graph = model.graph;
    const struct qv_node *nodes = graph->nodes;
    check_version1_values(&model);
    cr_assert_str_eq(model.format, "qnn");
    cr_assert_eq(graph->runtime, QV_ONNXRUNTIME);
    cr_assert_str_eq(model.notes[0], "a \"note\" with a \\, a\ttab and # no comment");
    cr_assert_eq(model.option_count, 3);
    cr_assert_str_eq(model.options[0].value, "1,2");
    cr_assert_str_eq(model.options[1].value, "y[0] >= 100");
    cr_assert_str_eq(model.options[2].name, "integer-inputs");
    cr_assert(graph->input.type == QV_FLOAT32 && graph->input.shape.rank == 3 &&
              graph->input.batched && graph->input.layout == QV_LAYOUT_HWC &&
              graph->input.scale == 0.1F && graph->input.zero == -3);
    cr_assert(nodes[0].integer && nodes[0].range.lower == -100 && nodes[0].range.upper == 100);
    cr_assert(nodes[1].affine.bits == 32 && nodes[1].affine.headroom == 3 &&
              nodes[1].affine.terms->trained);
    cr_assert(nodes[2].scale == 0.25 && nodes[2].zero == -1 && nodes[2].calibrated &&
              nodes[2].seen.lower == -2 && nodes[2].seen.upper == 5);
    cr_assert_str_eq(nodes[3].name, "p");
    cr_assert_str_eq(nodes[4].name, "any text;1");
    cr_assert(nodes[4].affine.terms[0].trained && !nodes[4].affine.terms[1].trained);
    cr_assert(nodes[6].affine.band == 1e-9 && nodes[6].affine.roundings == 4);
    cr_assert(graph->output.type == QV_UINT8 && graph->output.shape.rank == 2);
    cr_assert(model.samples.shape.axis[0] == 2 && ((float *)model.samples.data)[6] == -7);
    cr_assert(model.labels.type == QV_INT64 && ((int64_t *)model.labels.data)[0] == 1);
    check_round_trip(&model);
    qv_model_release(&model);

    model = model_from_file(SOURCE_DIR "/tests/data/qnn/version1_softmax.qnn");
    check_values(&model, 0, (double[]){1, 3, 2, 2, 0, 0});
    cr_assert(model.graph->runtime == QV_TFLITE_MICRO &&
              model.graph->input.layout == QV_LAYOUT_CHW);
    check_round_trip(&model);
    qv_model_release(&model);
}

Test(qnn, the_manuals_example_gives_its_scores)
{
    char *page = file_text(SOURCE_DIR "/docs/qnn.md");
    char *text = strstr(page, "```qnn\n") + strlen("```qnn");
    *strstr(text, "```") = 0;
    struct qv_model model = model_from_text(text);
    check_values(&model, 0, (double[]){-2, 2, 0, 1, 9, 1, 9, 1});
    check_values(&model, 1, (double[]){-50, 50, 0, 15, -5, 15, -5, 15});
    qv_model_release(&model);
    free(page);
}

/* For other seeds the maker edits nodes after their ranges are derived. */
Test(qnn, random_networks_come_back_exactly)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (uint64_t seed = 3; seed < 80; seed += 4) {
            struct instance instance = instance_new(family, seed);
            check_round_trip(&(struct qv_model){.graph = instance.graph});
            instance_free(&instance);
        }
}

static void visit_round_trip(const char *path, struct qv_model *model)
{
    (void)path;
    check_round_trip(model);
}

Test(qnn, shipped_models_come_back_exactly)
{
    cr_assert_eq(each_model(SOURCE_DIR "/models/{,ablation/}*.{qnn,tflite}", visit_round_trip), 12);
}

Test(qnn, corpus_models_come_back_exactly)
{
    need_corpus();
    cr_assert_geq(each_model(CORPUS "/tflite/{,ops/}*.tflite", visit_round_trip), 40);
    cr_assert_geq(each_model(CORPUS
                             "/{onnx-int8/*,bnn/*/*,fixedpoint/*_32_*/*,float/mnist_c*}.onnx",
                             visit_round_trip),
                  14);
}

Test(qnn, names_that_cannot_be_labels_survive)
{
    static const char *const names[] = {"same", "SAME", "%1", "", "two words\n\"\xc3\xa9\\",
                                        "9",    NULL};
    struct qv_model model = model_from_file(VERSION1);
    for (size_t n = 0; n < model.graph->count; n++)
        model.graph->nodes[n].name = names[n];
    model.options[0].value = "Mixed # Case";
    check_round_trip(&model);
    qv_model_release(&model);
}

Test(qnn, editors_do_not_change_the_meaning)
{
    static const char *const line_ends[] = {"\r\n", "\r", " \t\n\n", "# remark\n"};
    char *text = file_text(VERSION1);
    for (size_t k = 0; k < QV_COUNT(line_ends); k++) {
        char *variant = malloc(10 * strlen(text));
        char *end = stpcpy(variant, k % 2 ? "" : "\xef\xbb\xbf");
        for (const char *at = text; at[1]; at++)
            if (*at == '\n')
                end = stpcpy(end, line_ends[k]);
            else
                *end++ = (char)(*at == ' ' && k == 1 ? '\t' : k == 2 ? toupper(*at) : *at);
        *end = 0;
        struct qv_model model = model_from_text(variant);
        check_version1_values(&model);
        qv_model_release(&model);
        free(variant);
    }
    free(text);
}

Test(qnn, every_truncation_is_refused)
{
    char *text = file_text(VERSION1);
    size_t whole = strlen(text) - strlen("\n");
    size_t size = 0;
    while (refusal(text, size, &plain).fault != QV_FAULT_NONE)
        size++;
    cr_assert_eq(size, whole);
    cr_assert_not_null(strstr(refusal(text, whole - 4, &plain).message, "cut short"));
    free(text);
}

#define START "qnn 1\ninput x int8 shape 2\n"
#define DONE START "output x int8\n"

Test(qnn, faults_name_their_line_and_cause)
{
    static const char *const cases[][2] = {
        {"qnn 3\nloop",
         "line 1: the file is .qnn version 3 and this qverify reads up to version 2"},
        {"qnn 1\r\nruntime xnnpack\r\n", "line 2: expected one of tflite-micro, tflite-reference"},
        {"qnn 1\ninput x int8\nend", "line 3: expected the input's 'shape'"},
        {"qnn 1\ninput x int8 shape 2 range 0 255\n",
         "line 2: the input's range does not fit int8"},
        {"qnn 1\ninput x int8 shape 99999 99999\n", "line 2: node x: a tensor needs 1 to"},
        {"qnn 1\nnote \"open\ninput", "line 2: quoted text must end on its line"},
        {"qnn 1\nnote \"\\x00\"\n", "line 2: text holds no zero byte"},
        {"qnn 1\noption assert y[0] > 1\n", "line 2: an option has one value"},
        {START "sum X integer 1\n", "line 3: expected a label that no other node has"},
        {START "map y z\n", "line 3: expected the label of an earlier node, not 'z'"},
        {START "cycle y x\n",
         "line 3: expected more of this node, or sum, map, max, loop or output"},
        {START "sum y integer 2 dense x\n1 2\n3\n4\n",
         "line 5: this row has 1 weights and needs 2"},
        {START "sum y integer 2 dense x\n1 2\nbias 1\n", "line 5: the weights stop after 1 of 2"},
        {START "sum y integer 1 dense x\n1 2\n3 4\n", "line 5: the weights go on after all 1 rows"},
        {START "sum y integer 1 dense x\n1 0.5\nend", "line 3: node y: weight 1 is 0.5"},
        {START "sum y real 1 dense x\n1 nan\n", "line 4: expected a finite number, not 'nan'"},
        {START "sum y real 1 dense x\n1 1e999\n", "line 4: expected a finite number"},
        {START "sum y real 2\nbias 0,5\n", "line 4: expected numbers with a decimal point"},
        {START "sum y real 2\nbias 1\nbias 2\n", "line 5: 'bias' repeats"},
        {START "sum y real 1 sparse x\n2:1\n", "line 4: the source has elements 0 to 1, not 2"},
        {START "sum y real 1 sparse x\n1: 1\n", "line 4: expected element:weight"},
        {START "sum y real 2 each x 1 2 3\n", "line 3: 3 weights do not repeat evenly"},
        {START "max y x image 1 2 1 kernel 2 2\n", "line 3: the kernel is larger"},
        {START "map y x\nthresholds 2 1\n", "line 4: thresholds must increase"},
        {START "map y x\nthresholds 1 levels 1\n", "line 4: 1 thresholds need 2 levels, not 1"},
        {START "map y x\ndivide 2\nend", "line 5: expected 'clamp LOW HIGH'"},
        {START "map y x\ndivide 0 clamp 0 1\n", "line 4: the rule's multiplier"},
        {START "map y x\n\x1b[2J\n", "not '\\x1b[2J'"},
        {START "output x uint8\nend", "line 3: the output's values do not fit uint8"},
        {DONE "samples\n1 2 3\n", "line 5: this sample has 3 values and needs 2"},
        {DONE "samples\n1 200\n", "line 5: 200 is not a value of the input's type, int8"},
        {DONE "samples\n1 2\nlabels 0 1\n", "line 6: there are 2 labels for the 1 samples"},
        {DONE "samples\n1 2\nlabels 2\n", "line 6: a label is a class from 0 to 1, not 2"},
        {DONE "end\nqnn 1\n", "line 5: expected nothing after 'end'"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_error error = refusal(cases[k][0], strlen(cases[k][0]), &plain);
        cr_expect_not_null(strstr(error.message, cases[k][1]), "%s: %s", cases[k][1],
                           error.message);
    }
    cr_assert_not_null(strstr(refusal("\xff\xfeq\0n\0n\0", 8, &plain).message, "UTF-16"));
}

Test(qnn, only_its_own_runtime_or_reals_can_be_asked_for)
{
    static const char text[] = DONE "end";
    struct qv_read_options options = {.runtime_given = true};
    for (options.runtime = 0; options.runtime < QV_RUNTIME_COUNT; options.runtime++) {
        struct qv_model model;
        struct qv_error error = {0};
        bool read = qv_model_parse((struct qv_bytes){(const uint8_t *)text, strlen(text)}, &options,
                                   &model, &error);
        cr_assert_eq(read, options.runtime == QV_TFLITE_MICRO || options.runtime == QV_REAL);
        cr_assert(read ? model.graph->runtime == options.runtime
                       : strstr(error.message, "convert the original") != NULL);
        qv_model_release(&model);
    }
}

Test(qnn, a_float_input_can_be_limited_to_whole_numbers)
{
    static const char text[] = "qnn 1 input x float32 shape 1 map y x thresholds 0.5\n"
                               "output y int8 end";
    struct qv_read_options options = {.integer_inputs = true, .input_range = {-0.5, 9.5}};
    struct qv_model model;
    struct qv_error error = {0};
    cr_assert(qv_model_parse((struct qv_bytes){(const uint8_t *)text, strlen(text)}, &options,
                             &model, &error));
    const struct qv_node *nodes = model.graph->nodes;
    cr_assert(nodes[0].integer && nodes[0].range.lower == 0 && nodes[0].range.upper == 9);
    cr_assert_eq(nodes[1].map.tables->threshold[0], 1);
    qv_model_release(&model);
}

Test(qnn, a_failed_write_is_reported)
{
    struct qv_model model = model_from_file(VERSION1);
    struct qv_error error = {0};
    char room[64];
    FILE *stream = fmemopen(room, sizeof room, "w");
    cr_assert_not(qv_qnn_write(&model, stream, &error));
    cr_assert_not_null(strstr(error.message, "cannot write"));
    fclose(stream);
    qv_model_release(&model);
}
