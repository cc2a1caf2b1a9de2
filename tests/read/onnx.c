/* The models of scripts/fixtures/onnx_cases.py, against onnxruntime and the qonnx executor. */
#include "read/onnx.h"
#include "read/onnx_check.h"
#include "support/graphs.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define EXACT 0
#define FLOAT 1e-5
#define A_STEP 0.1 /* float32 rounding may move a quantised value */

struct fixture {
    const char *name, *nodes;
    double tolerance;
};

static void check_as(const char *model_name, const struct fixture *fixture,
                     struct qv_read_options options)
{
    char path[3][512];
    snprintf(path[0], sizeof path[0], ONNX_DATA "%s.onnx", model_name);
    snprintf(path[1], sizeof path[1], ONNX_DATA "%s.x.npy", fixture->name);
    snprintf(path[2], sizeof path[2], ONNX_DATA "%s.y.npy", fixture->name);
    struct qv_model model = read_onnx(path[0], options);
    if (fixture->nodes)
        expect_nodes(model.graph, fixture->nodes, path[0]);
    expect_outputs(model.graph, path[1], path[2], 0, fixture->tolerance);
    check_round_trip(&model);
    qv_model_release(&model);
}

static void check_all(const struct fixture *fixtures, size_t count, struct qv_read_options options)
{
    for (size_t k = 0; k < count; k++)
        check_as(fixtures[k].name, &fixtures[k], options);
}

static const struct fixture floats[] = {
    {"float_cnn", "iaamxa", FLOAT},   {"float_residual", NULL, FLOAT},
    {"float_sequence", NULL, FLOAT},  {"shapes", NULL, EXACT},
    {"padded_maximum", NULL, EXACT},  {"old_opset", NULL, FLOAT},
    {"float64_floor", "iaMa", 1e-12}, {"log_softmax", NULL, FLOAT},
};

Test(onnx, float_networks_match_onnxruntime)
{
    check_all(floats, QV_COUNT(floats), ANY_INPUTS);
}

Test(onnx, ideal_arithmetic_is_near_the_runtime)
{
    static const struct fixture quantised[] = {
        {"qdq_uint8", NULL, A_STEP}, {"qlinear", NULL, A_STEP}, {"qonnx_binary", NULL, FLOAT}};
    struct qv_read_options ideal = {true, QV_REAL, .input_range = QV_EVERYTHING};
    check_all(floats, QV_COUNT(floats), ideal);
    check_all(quantised, QV_COUNT(quantised), ideal);
}

static const struct fixture exact_sums[] = {
    {"fixed_point", "IAMAM", EXACT},      {"dyadic", "IAAMAM", EXACT},
    {"binarized", "IAAXMAMA", EXACT},     {"sign_of_sum", "IMAM", EXACT},
    {"qonnx_thresholds", "IAAMA", EXACT},
};

Test(onnx, exact_float_sums_become_integer_nodes)
{
    check_all(exact_sums, QV_COUNT(exact_sums), WHOLE_INPUTS(0, 15));
}

Test(onnx, whole_inputs_without_a_range_get_one_that_keeps_sums_exact)
{
    for (size_t k = 0; k < 3; k++)
        check_as(exact_sums[k].name, &exact_sums[k], WHOLE_INPUTS(-INFINITY, INFINITY));
    struct qv_model model = read_onnx(ONNX_DATA "dyadic.onnx", WHOLE_INPUTS(-INFINITY, INFINITY));
    cr_expect_geq(model.graph->nodes[0].range.upper, 255);
    for (size_t n = 0; n < model.graph->count; n++)
        cr_expect_leq(qv_range_magnitude(model.graph->nodes[n].range), 0x1p24);
    qv_model_release(&model);
}

Test(onnx, sums_that_may_round_stay_real)
{
    check_as("dyadic", &(struct fixture){"dyadic", "iaamaM", FLOAT}, ANY_INPUTS);
    check_as("dyadic", &(struct fixture){"dyadic", "IAamaM", FLOAT}, WHOLE_INPUTS(0, 1e6));
    check_as("cancelled_divisor", &(struct fixture){"cancelled_divisor", "Ia", FLOAT},
             WHOLE_INPUTS(0, 15));
    check_as("fused_tie", &(struct fixture){"fused_tie", "IMaM", 1}, WHOLE_INPUTS(0, 15));
}

Test(onnx, a_rounding_shift_is_one_rule_for_the_layer)
{
    struct qv_model model = read_onnx(ONNX_DATA "fixed_point.onnx", WHOLE_INPUTS(0, 15));
    cr_expect_eq(model.graph->runtime, QV_ONNXRUNTIME);
    cr_expect_eq(model.graph->nodes[2].map.period, 1);
    cr_expect_eq(model.graph->nodes[2].map.tables->rule.rounding, QV_ROUND_SINGLE);
    qv_model_release(&model);
}

/* The inputs are the float32 values on both sides of every step, and the least ones around 0. */
Test(onnx, thresholds_lie_on_the_right_side_of_float32_boundaries)
{
    static const struct fixture fixtures[] = {{"sign_of_zero", "iM", EXACT},
                                              {"floor_boundary", "iM", EXACT},
                                              {"quantise_boundary", "iM", EXACT},
                                              {"qonnx_roundings", NULL, EXACT}};
    check_all(fixtures, QV_COUNT(fixtures), ANY_INPUTS);
}

Test(onnx, the_sign_of_zero_is_zero)
{
    struct qv_model model = read_onnx(ONNX_DATA "sign_of_zero.onnx", ANY_INPUTS);
    const struct qv_table *sign = model.graph->nodes[1].map.tables;
    cr_expect_eq(qv_table_apply(sign, -0.0, true), 0);
    struct qv_range image = qv_table_image(sign, (struct qv_range){0, 1});
    cr_expect(image.lower == 0 && image.upper == 1);
    qv_model_release(&model);
}

Test(onnx, fused_operators_match_bit_for_bit)
{
    static const struct fixture fixtures[] = {{"qdq_uint8", "iMAAMAMMAMAm", EXACT},
                                              {"qdq_int8", "iMAAMXAMAMm", EXACT},
                                              {"qdq_average", NULL, EXACT},
                                              {"qdq_whole_average", "iMAAMm", EXACT},
                                              {"qlinear", NULL, EXACT},
                                              {"qlinear_pool", NULL, EXACT},
                                              {"integer_product", "IA", EXACT}};
    check_all(fixtures, QV_COUNT(fixtures), ANY_INPUTS);
}

Test(onnx, layers_that_may_not_fuse_carry_a_band)
{
    static const struct fixture fixtures[] = {{"qdq_int8_branch", "iMAaMAaMAAaMAm", A_STEP},
                                              {"qdq_unfused", "iMAaMmaMa", A_STEP}};
    check_all(fixtures, QV_COUNT(fixtures), ANY_INPUTS);
}

Test(onnx, qonnx_matches_its_executor)
{
    static const struct fixture fixtures[] = {{"qonnx_binary", "iMAMAm", EXACT},
                                              {"qonnx_scaled", "iMAaMAMa", FLOAT}};
    check_all(fixtures, QV_COUNT(fixtures), ANY_INPUTS);
}

Test(onnx, external_data_is_read_from_the_folder)
{
    check_as("external", &floats[0], ANY_INPUTS);
}

Test(onnx, ports_describe_the_tensors)
{
    struct qv_model model = read_onnx(ONNX_DATA "qdq_uint8.onnx", ANY_INPUTS);
    const struct qv_port *port = &model.graph->input;
    cr_expect(port->type == QV_FLOAT32 && port->batched && port->layout == QV_LAYOUT_CHW);
    cr_expect(port->shape.rank == 3 && port->shape.axis[0] == 2 && port->shape.axis[2] == 4);
    cr_expect(port->scale == 0.02F && port->zero == 101);
    cr_expect(model.graph->output.scale == 0.043F && model.graph->output.zero == 61);
    qv_model_release(&model);

    model = read_onnx(ONNX_DATA "qlinear.onnx", ANY_INPUTS);
    port = &model.graph->input;
    cr_expect(port->type == QV_UINT8 && port->scale == 0.02F && port->zero == 128);
    cr_expect(model.graph->output.type == QV_UINT8 && model.graph->output.scale == 0.05F);
    qv_model_release(&model);
}

static void expect_note(const char *path, const char *words)
{
    struct qv_model model = read_onnx(path, ANY_INPUTS);
    bool found = false;
    for (size_t k = 0; k < model.note_count; k++)
        found |= strstr(model.notes[k], words) != NULL;
    cr_expect(found, "%s has no note on \"%s\"", path, words);
    qv_model_release(&model);
}

Test(onnx, notes_qualify_the_verdict)
{
    expect_note(ONNX_DATA "qdq_uint8.onnx", "can saturate");
    expect_note(ONNX_DATA "integer_product.onnx", "cannot saturate");
    expect_note(ONNX_DATA "qdq_int8_branch.onnx", "may run in float");
    expect_note(ONNX_DATA "float64_floor.onnx", "float64");
}

static struct qv_error refusal_of(const char *name)
{
    char path[512];
    struct qv_model model;
    struct qv_error error = {0};
    snprintf(path, sizeof path, ONNX_DATA "refused/%s.onnx", name);
    cr_assert_not(qv_model_read(path, &ANY_INPUTS, &model, &error), "%s was read", name);
    cr_assert_eq(error.fault, QV_FAULT_INPUT);
    return error;
}

Test(onnx, refusals_name_the_cause)
{
    static const char *const cases[][2] = {
        {"unsupported", "\n  Mul \"t0\": a product or quotient of two activations"},
        {"unsupported", "\n  Erf \"t1\" and 1 more: the operator is not supported"},
        {"unsupported", "\n  Mystery \"t4\": the operator is not supported in domain example"},
        {"unsupported", "\n  Relu \"t5\": attribute colour"},
        {"weights_only", "only its weights quantised"},
        {"float_weights", "quantises its float weights"},
        {"folded_weights", "quantises its float weights"},
        {"double_pair", "merges it with the pair before"},
        {"parted_pairs", "merges it with the pair before"},
        {"distant_pairs", "more than the limit of 64 operators"},
        {"bias_scale", "scale of its bias"},
        {"inner_softmax", "only at the end"},
        {"outside", "outside the model's folder"},
        {"huge_input", "more than the limit"},
        {"huge_weights", "does not fit its shape"},
        {"huge_constant", "more memory than a file of this size"},
    };
    for (size_t k = 0; k < QV_COUNT(cases); k++) {
        struct qv_error error = refusal_of(cases[k][0]);
        cr_expect(strstr(error.message, cases[k][1]), "%s", error.message);
    }
}

static struct qv_error parse_error(const uint8_t *data, size_t size)
{
    struct qv_model model = {0};
    struct qv_error error = {0};
    qv_onnx_read((struct qv_bytes){data, size}, &ANY_INPUTS, &model, &error);
    qv_model_release(&model);
    return error;
}

/* A graph holds a node, which holds an attribute, which holds a graph. */
Test(onnx, deep_nesting_is_refused_before_it_is_unpacked)
{
    enum { LEVELS = 300000, HEADER = 4 };
    static const uint8_t keys[] = {1 << 3 | 2, 5 << 3 | 2, 6 << 3 | 2};
    static uint8_t file[LEVELS * HEADER];
    for (size_t level = 0; level < LEVELS; level++) {
        size_t length = (LEVELS - 1 - level) * HEADER;
        uint8_t *header = file + level * HEADER;
        header[0] = level ? keys[(level - 1) % 3] : 7 << 3 | 2;
        header[1] = (uint8_t)(length | 128);
        header[2] = (uint8_t)(length >> 7 | 128);
        header[3] = (uint8_t)(length >> 14);
    }
    struct qv_error error = parse_error(file, sizeof file);
    cr_expect(strstr(error.message, "nest deeper"), "%s", error.message);
}

Test(onnx, every_truncation_is_refused)
{
    struct qv_bytes bytes;
    struct qv_error error = {0};
    cr_assert(qv_file_read(ONNX_DATA "fixed_point.onnx", 1 << 20, &bytes, &error));
    for (size_t size = 0; size < bytes.size; size++)
        cr_assert_eq(parse_error(bytes.data, size).fault, QV_FAULT_INPUT, "%zu bytes", size);
    qv_file_release(&bytes);
}
