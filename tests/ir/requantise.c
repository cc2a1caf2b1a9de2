#include "ir/requantise.h"

#include "ir/evaluate.h"
#include "read/npy.h"
#include "support/corpus.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <stdio.h>
#include <string.h>

enum { INPUTS = 24 };

struct inputs {
    double *values;
    size_t count;
};

static struct qv_graph *narrowed(const struct qv_graph *graph, const char *text)
{
    struct qv_bits bits;
    struct qv_graph *result;
    struct qv_error error = {0};
    cr_assert(qv_bits_parse(text, &bits, &error) && qv_requantise(graph, &bits, &result, &error),
              "%s", error.message);
    return result;
}

static void check_refused(const struct qv_graph *graph, const char *text, const char *cause)
{
    struct qv_bits bits;
    struct qv_graph *result;
    struct qv_error error = {0};
    cr_assert_not(qv_bits_parse(text, &bits, &error) &&
                      qv_requantise(graph, &bits, &result, &error),
                  "%s", text);
    cr_assert(error.fault == QV_FAULT_INPUT && strstr(error.message, cause), "%s", error.message);
}

static void calibrate(struct qv_graph *graph, struct inputs inputs)
{
    struct qv_error error = {0};
    cr_assert(qv_calibrate(graph, inputs.values, inputs.count, &error), "%s", error.message);
}

static struct inputs inputs_of(struct qv_graph *graph, const struct qv_array *array, size_t most)
{
    size_t count = array->shape.axis[0] < most ? array->shape.axis[0] : most;
    double *values = QV_NEW(&graph->arena, double, count * graph->nodes[0].size);
    qv_type_load(array->type, array->data, count * graph->nodes[0].size, values);
    return (struct inputs){values, count};
}

static struct inputs random_inputs(struct qv_graph *graph, int most)
{
    struct qv_random random = {7};
    double *values = QV_NEW(&graph->arena, double, INPUTS * graph->nodes[0].size);
    for (size_t i = 0; i < INPUTS * graph->nodes[0].size; i++)
        values[i] = qv_random_between(&random, -most, most);
    return (struct inputs){values, INPUTS};
}

static const double *scores(const struct qv_graph *graph, double **values, const double *input)
{
    memcpy(values[0], input, graph->nodes[0].size * sizeof *input);
    qv_evaluate(graph, values);
    return values[graph->count - 1];
}

/* The root mean square change of the scores, over their own spread. */
static double distortion(const struct qv_graph *old, const struct qv_graph *new,
                         struct inputs inputs)
{
    struct qv_arena arena = {0};
    double **old_values = qv_values_new(old, &arena);
    double **new_values = qv_values_new(new, &arena);
    size_t size = old->nodes[old->count - 1].size;
    double change = 0;
    double total = 0;
    double squares = 0;
    for (size_t k = 0; k < inputs.count; k++) {
        const double *before = scores(old, old_values, inputs.values + k * old->nodes[0].size);
        const double *after = scores(new, new_values, inputs.values + k * old->nodes[0].size);
        for (size_t i = 0; i < size; i++) {
            change += (after[i] - before[i]) * (after[i] - before[i]);
            total += before[i];
            squares += before[i] * before[i];
        }
    }
    qv_arena_release(&arena);
    return change ? sqrt(change / (squares - total * total / (double)(inputs.count * size))) : 0;
}

/* Nothing is left to narrow, the ports are the old ones, and it can be saved. */
static void check_result(const struct qv_graph *old, struct qv_graph *new, const char *bits)
{
    cr_assert_null(narrowed(new, bits), "--bits %s twice changes the network again", bits);
    cr_assert(qv_layer_count(new) == qv_layer_count(old) &&
              new->input.type == old->input.type &&new->output.type ==
                  old->output.type &&new->head.softmax ==
                  old->head.softmax &&qv_range_inside(old->nodes[0].range, new->nodes[0].range));
    check_round_trip(&(struct qv_model){.graph = new});
}

/* A letter for each node: Input, integer Sum, Real sum, map of rules (Q), other Table, Max. */
static void check_outline(const struct qv_graph *graph, const char *expected)
{
    char outline[64] = "";
    for (size_t n = 0; n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        bool rules = true;
        for (size_t k = 0; node->kind == QV_MAP && k < node->map.period; k++)
            rules &= node->map.tables[k].rule.rounding != QV_ROUND_NONE;
        outline[n] = (char[]){'I', node->integer ? 'S' : 'R', rules ? 'Q' : 'T', 'M'}[node->kind];
    }
    cr_assert_str_eq(outline, expected);
}

static double largest_weight(const struct qv_node *node)
{
    double largest = 0;
    for (size_t k = 0; k < qv_term_weight_count(node->affine.terms, node->size); k++)
        largest = fmax(largest, fabs(node->affine.terms->weight[k]));
    return largest;
}

static bool same_weights(const struct qv_node *a, const struct qv_node *b)
{
    return memcmp(a->affine.terms->weight, b->affine.terms->weight,
                  qv_term_weight_count(a->affine.terms, a->size) * sizeof(double)) == 0;
}

Test(requantise, widths_are_parsed)
{
    struct qv_bits bits;
    struct qv_error error = {0};
    cr_assert(qv_bits_parse("16, 1,F", &bits, &error));
    cr_assert(bits.count == 3 && bits.width[0] == 16 && bits.width[1] == 1 &&
              bits.width[2] == QV_BITS_KEEP);
    static const char *const wrong[] = {"",   "0",   "17", "-4",  "4,",
                                        ",4", "4.5", "ff", "4 4", "4294967300"};
    for (size_t k = 0; k < QV_COUNT(wrong); k++)
        check_refused(NULL, wrong[k], "1 to 16");
}

Test(requantise, what_is_narrow_enough_is_left_alone)
{
    static const char *const cases[][2] = {
        {"model.qnn", "8"},         {"model.qnn", "16"},        {"model.qnn", "f,8,f"},
        {"fashion.tflite", "8"},    {"binarized.qnn", "1"},     {"ablation/2bit.qnn", "2"},
        {"ablation/4bit.qnn", "4"}, {"ablation/relu.qnn", "f"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        char path[4096];
        snprintf(path, sizeof path, SOURCE_DIR "/models/%s", cases[k][0]);
        struct qv_model model = model_from_file(path);
        cr_assert_null(narrowed(model.graph, cases[k][1]), "%s", cases[k][0]);
        qv_model_release(&model);
    }
}

Test(requantise, a_sign_is_one_bit_and_a_dead_band_is_not)
{
    static const char *const ends[] = {"1e-45f", "0.5"};
    for (size_t k = 0; k < QV_COUNT(ends); k++) {
        char text[256];
        snprintf(text, sizeof text,
                 "qnn 1 input x float32 shape 1 sum a real 1 dense x\n 1\n"
                 "map b a thresholds 0 %s levels -1 0 1\n"
                 "sum c integer 1 dense b\n 1\n output c int32 end",
                 ends[k]);
        struct qv_model model = model_from_text(text);
        struct qv_graph *graph = narrowed(model.graph, "1");
        cr_assert_eq(graph == NULL, k == 0);
        qv_graph_free(graph);
        qv_model_release(&model);
    }
}

Test(requantise, lopsided_weights_and_skipped_levels_fit_the_width_too)
{
    struct qv_model model = model_from_text("qnn 1 input x int8 shape 2\n"
                                            "sum a integer 2 dense x\n -12 1\n 100 -33\n"
                                            "map b a thresholds 0 50 100 levels 0 1 70 200\n"
                                            "sum c integer 1 dense b\n 1 -1\n output c int32 end");
    struct qv_graph *graph = narrowed(model.graph, "4");
    cr_assert(largest_weight(&graph->nodes[1]) == 7 && graph->nodes[2].range.upper <= 15);
    qv_graph_free(graph);
    qv_model_release(&model);
}

Test(requantise, a_list_gives_each_layer_its_width)
{
    struct qv_model model = model_from_file(SOURCE_DIR "/models/model.qnn");
    const struct qv_node *old = model.graph->nodes;
    struct qv_graph *graph = narrowed(model.graph, "8,3,8");
    const struct qv_node *new = graph->nodes;
    check_outline(graph, "ISQSQSQ");
    cr_assert(same_weights(&new[1], &old[1]) &&
              qv_table_same(new[2].map.tables, old[2].map.tables));
    cr_assert(largest_weight(&new[3]) == 3 && new[3].affine.bits == 32 && new[4].range.lower == 0 &&
              new[4].range.upper == 7);
    cr_assert(same_weights(&new[5], &old[5]) && new[6].range.lower == -128 &&
              new[6].range.upper == 127 && new[6].scale == old[6].scale);
    check_refused(model.graph, "8,4", "lists 2 widths and the model has 3 layers");
    qv_model_release(&model);
    check_round_trip(&(struct qv_model){.graph = graph});
    qv_graph_free(graph);
}

Test(requantise, sums_are_integer_where_both_sides_are)
{
    static const char *const cases[][2] = {
        {"8", "IRQSQST"}, {"f,8,8", "IRTRQST"}, {"8,f,8", "IRQRTRT"}, {"8,8,f", "IRQSQR"}};
    struct qv_model model = model_from_file(SOURCE_DIR "/models/ablation/relu.qnn");
    struct inputs inputs = inputs_of(model.graph, &model.samples, INPUTS);
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_graph *graph = narrowed(model.graph, cases[k][0]);
        check_outline(graph, cases[k][1]);
        cr_assert_lt(distortion(model.graph, graph, inputs), 0.02, "%s", cases[k][0]);
        check_result(model.graph, graph, cases[k][0]);
        qv_graph_free(graph);
    }
    qv_model_release(&model);
}

Test(requantise, float_activations_need_calibration)
{
    struct qv_model model =
        model_from_text("qnn 1 input x float32 shape 2\n"
                        "sum a real 2 dense x\n 0.31 -1\n 1 0.77\n map hidden a relu\n"
                        "sum b real 1 dense hidden\n 0.9 -0.23\n output b float32 end");
    check_refused(model.graph, "4", "(hidden), which the model does not hold; give typical inputs");
    calibrate(model.graph, (struct inputs){(double[]){100, 0}, 1});
    calibrate(model.graph, (struct inputs){(double[]){0, 1, 48, 0}, 2});
    const struct qv_node *nodes = model.graph->nodes;
    cr_assert(nodes[1].seen.lower == -1 && nodes[2].seen.lower == 0 && nodes[2].seen.upper == 48);
    struct qv_graph *graph = narrowed(model.graph, "4");
    cr_assert_eq(graph->nodes[2].scale, 48 * 5.0 / 8 / 15);
    qv_graph_free(graph);
    qv_model_release(&model);
}

Test(requantise, a_curve_keeps_its_whole_range)
{
    struct qv_model model =
        model_from_text("qnn 1 input x int8 shape 1 sum a integer 1 dense x\n 1\n"
                        "map b a thresholds -90 -9 -2 0 3 10 91 levels 6 5 1 0 2 3 8 9\n"
                        "sum c integer 1 dense b\n 1\n output c int32 end");
    struct qv_graph *graph = narrowed(model.graph, "2");
    static const double cases[][2] = {{-128, 6}, {-10, 6}, {-9, 0}, {-1, 0},
                                      {0, 3},    {9, 3},   {10, 9}};
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    for (size_t k = 0; k < QV_COUNT(cases); k++)
        cr_assert_eq(*scores(graph, values, cases[k]), cases[k][1], "at %g", cases[k][0]);
    qv_arena_release(&arena);
    qv_graph_free(graph);
    qv_model_release(&model);
}

Test(requantise, residual_sums_padding_and_tables_stay_close)
{
    struct qv_model model = model_from_file(SOURCE_DIR "/tests/data/qnn/residual.qnn");
    struct qv_graph *graph = narrowed(model.graph, "7");
    check_outline(graph, "ISQSQSQMSSTST");
    cr_assert_lt(distortion(model.graph, graph, random_inputs(model.graph, 12)), 0.15);
    check_result(model.graph, graph, "7");
    qv_graph_free(graph);
    qv_model_release(&model);
}

Test(requantise, a_branching_float_network_converges_with_the_width)
{
    static const struct {
        const char *bits;
        double most_change;
    } cases[] = {
        {"16", 0.0005}, {"12", 0.005}, {"8", 0.08}, {"12,f,12,12", 0.005}, {"f,12,f,12", 0.005}};
    struct qv_model model = model_from_file(SOURCE_DIR "/tests/data/qnn/branches.qnn");
    struct inputs inputs = random_inputs(model.graph, 9);
    calibrate(model.graph, inputs);
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_graph *graph = narrowed(model.graph, cases[k].bits);
        double change = distortion(model.graph, graph, inputs);
        cr_expect_lt(change, cases[k].most_change, "%s changes by %g", cases[k].bits, change);
        check_result(model.graph, graph, cases[k].bits);
        if (k == 0)
            check_outline(graph, "IQSTMSQSQSQSQST");
        qv_graph_free(graph);
    }
    qv_model_release(&model);
}

Test(requantise, every_family_at_every_width)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        for (uint64_t seed = 3; seed < 32; seed += 4) {
            struct instance instance = instance_new(family, seed);
            calibrate(instance.graph, random_inputs(instance.graph, 6));
            for (int width = 1; width <= QV_MOST_BITS; width += width < 8 ? 1 : 8) {
                char bits[12];
                snprintf(bits, sizeof bits, "%d", width);
                struct qv_graph *graph = narrowed(instance.graph, bits);
                if (graph)
                    check_result(instance.graph, graph, bits);
                qv_graph_free(graph);
            }
            instance_free(&instance);
        }
}

/* Integer models lose one bit, and float ones come down to twelve. */
static void visit_corpus_model(const char *path, struct qv_model *model)
{
    char samples[4096];
    struct qv_array array;
    struct qv_error error = {0};
    snprintf(samples, sizeof samples, "%.*s.x.npy", (int)(strrchr(path, '.') - path), path);
    cr_assert(qv_npy_read(samples, &array, &error), "%s", error.message);
    struct inputs inputs = inputs_of(model->graph, &array, model->graph->products > 1e6 ? 2 : 16);
    qv_array_release(&array);
    bool wide = strstr(path, "_float.") || strstr(path, "16x8");
    if (wide)
        calibrate(model->graph, inputs);
    else
        cr_assert_null(narrowed(model->graph, "8"), "%s", path);
    const char *bits = wide ? "12" : "7";
    struct qv_graph *graph = narrowed(model->graph, bits);
    if (!graph)
        return;
    double change = distortion(model->graph, graph, inputs);
    cr_expect_lt(change, wide ? 0.01 : 0.25, "%s changes by %g", path, change);
    check_result(model->graph, graph, bits);
    qv_graph_free(graph);
}

Test(requantise, corpus_models_stay_close)
{
    need_corpus();
    cr_assert_geq(each_model(CORPUS "/tflite/{,ops/}*.tflite", visit_corpus_model), 40);
    cr_assert_geq(each_model(CORPUS "/onnx-int8/*.onnx", visit_corpus_model), 20);
}
