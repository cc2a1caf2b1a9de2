/* The table of operators, and the walk that lists whatever cannot be read. */
#include "read/onnx/quantised.h"

#include <stdio.h>
#include <string.h>

enum domain { STANDARD = 1, MICROSOFT = 2, QONNX = 4 };

struct operator_row {
    const char *name;
    unsigned domains;
    size_t least_inputs, most_inputs;
    qv_onnx_lowering *lower;
    int variant;
    const char *attributes; /* any other is refused */
};

#define MANY QV_MOST_TERMS
#define LEGACY "axis broadcast consumed_inputs"
#define WINDOW "auto_pad dilations kernel_shape pads strides"
#define REDUCE "axes keepdims noop_with_empty_axes"

/* clang-format off */
static const struct operator_row operators[] = {
    {"Abs", STANDARD, 1, 1, qv_onnx_abs, 0, "consumed_inputs"},
    {"Add", STANDARD, 2, 2, qv_onnx_pair, ARITHMETIC_ADD, LEGACY},
    {"AveragePool", STANDARD, 1, 1, qv_onnx_average, 0, WINDOW " ceil_mode count_include_pad"},
    {"BatchNormalization", STANDARD, 5, 5, qv_onnx_batch_norm, 0,
     "consumed_inputs epsilon is_test momentum spatial training_mode"},
    {"Cast", STANDARD, 1, 1, qv_onnx_cast, 0, "round_mode saturate to"},
    {"CastLike", STANDARD, 2, 2, qv_onnx_cast, 1, "round_mode saturate"},
    {"Ceil", STANDARD, 1, 1, qv_onnx_unary, STEP_CEIL, "consumed_inputs"},
    {"Clip", STANDARD, 1, 3, qv_onnx_clip, 0, "consumed_inputs max min"},
    {"Concat", STANDARD, 1, MANY, qv_onnx_concat, 0, "axis"},
    {"Constant", STANDARD, 0, 0, qv_onnx_constant_node, 0,
     "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", STANDARD, 1, 1, qv_onnx_constant_of_shape, 0, "value"},
    {"Conv", STANDARD, 2, 3, qv_onnx_layer, KIND_CONVOLUTION, WINDOW " group"},
    {"Div", STANDARD, 2, 2, qv_onnx_arithmetic, ARITHMETIC_DIVIDE, LEGACY},
    {"Dropout", STANDARD, 1, 3, qv_onnx_dropout, 0, "consumed_inputs is_test ratio seed"},
    {"Equal", STANDARD, 2, 2, qv_onnx_folded, FOLDED_EQUAL, ""},
    {"Expand", STANDARD, 2, 2, qv_onnx_expand, 0, ""},
    {"Flatten", STANDARD, 1, 1, qv_onnx_flatten, 0, "axis"},
    {"Floor", STANDARD, 1, 1, qv_onnx_unary, STEP_FLOOR, "consumed_inputs"},
    {"Gather", STANDARD, 2, 2, qv_onnx_take_along, 0, "axis"},
    {"Gemm", STANDARD, 2, 3, qv_onnx_layer, KIND_GEMM, "alpha beta broadcast transA transB"},
    {"GlobalAveragePool", STANDARD, 1, 1, qv_onnx_average, 1, ""},
    {"GlobalMaxPool", STANDARD, 1, 1, qv_onnx_global_pool, POOL_MAX, ""},
    {"Greater", STANDARD, 2, 2, qv_onnx_compare, COMPARE_ABOVE, ""},
    {"GreaterOrEqual", STANDARD, 2, 2, qv_onnx_compare, COMPARE_AT_LEAST, ""},
    {"Identity", STANDARD, 1, 1, qv_onnx_identity, 0, ""},
    {"LeakyRelu", STANDARD, 1, 1, qv_onnx_leaky_relu, 0, "alpha consumed_inputs"},
    {"Less", STANDARD, 2, 2, qv_onnx_compare, COMPARE_BELOW, ""},
    {"LessOrEqual", STANDARD, 2, 2, qv_onnx_compare, COMPARE_AT_MOST, ""},
    {"MatMul", STANDARD, 2, 2, qv_onnx_layer, KIND_MATMUL, ""},
    {"Max", STANDARD, 1, MANY, qv_onnx_extreme, EXTREME_MAX, "consumed_inputs"},
    {"MaxPool", STANDARD, 1, 1, qv_onnx_pool, POOL_MAX, WINDOW " ceil_mode storage_order"},
    {"Min", STANDARD, 1, MANY, qv_onnx_extreme, EXTREME_MIN, "consumed_inputs"},
    {"Mul", STANDARD, 2, 2, qv_onnx_pair, ARITHMETIC_MULTIPLY, LEGACY},
    {"Neg", STANDARD, 1, 1, qv_onnx_negate, 0, "consumed_inputs"},
    {"PRelu", STANDARD, 2, 2, qv_onnx_leaky_relu, 1, "consumed_inputs"},
    {"Pad", STANDARD, 1, 4, qv_onnx_pad, 0, "mode paddings pads value"},
    {"Pow", STANDARD, 2, 2, qv_onnx_folded, FOLDED_POWER, ""},
    {"Reciprocal", STANDARD, 1, 1, qv_onnx_folded, FOLDED_RECIPROCAL, ""},
    {"ReduceMax", STANDARD, 1, 2, qv_onnx_reduce, POOL_MAX, REDUCE},
    {"ReduceMean", STANDARD, 1, 2, qv_onnx_reduce, POOL_MEAN, REDUCE},
    {"ReduceSum", STANDARD, 1, 2, qv_onnx_reduce, POOL_SUM, REDUCE},
    {"Relu", STANDARD, 1, 1, qv_onnx_relu, 0, "consumed_inputs"},
    {"Reshape", STANDARD, 1, 2, qv_onnx_reshape, 0, "allowzero consumed_inputs shape"},
    {"Round", STANDARD, 1, 1, qv_onnx_unary, STEP_HALF_EVEN, ""},
    {"Shape", STANDARD, 1, 1, qv_onnx_shape, 0, "end start"},
    {"Sigmoid", STANDARD, 1, 1, qv_onnx_unary, STEP_SIGMOID, "consumed_inputs"},
    {"Sign", STANDARD, 1, 1, qv_onnx_unary, STEP_SIGN, ""},
    {"Slice", STANDARD, 1, 5, qv_onnx_slice, 0, "axes ends starts"},
    {"LogSoftmax", STANDARD, 1, 1, qv_onnx_softmax, 1, "axis"},
    {"Softmax", STANDARD, 1, 1, qv_onnx_final_softmax, 0, "axis"},
    {"Sqrt", STANDARD, 1, 1, qv_onnx_folded, FOLDED_ROOT, ""},
    {"Squeeze", STANDARD, 1, 2, qv_onnx_squeeze, 0, "axes"},
    {"Sub", STANDARD, 2, 2, qv_onnx_arithmetic, ARITHMETIC_SUBTRACT, LEGACY},
    {"Sum", STANDARD, 1, MANY, qv_onnx_arithmetic, ARITHMETIC_ADD, "consumed_inputs"},
    {"Tanh", STANDARD, 1, 1, qv_onnx_unary, STEP_TANH, "consumed_inputs"},
    {"Transpose", STANDARD, 1, 1, qv_onnx_permute, 0, "perm"},
    {"Unsqueeze", STANDARD, 1, 2, qv_onnx_unsqueeze, 0, "axes"},
    {"Where", STANDARD, 3, 3, qv_onnx_where, 0, ""},

    {"ConvInteger", STANDARD, 2, 4, qv_onnx_accumulate, KIND_CONVOLUTION, WINDOW " group"},
    {"DequantizeLinear", STANDARD | MICROSOFT, 2, 3, qv_onnx_dequantize_linear, 0,
     "axis block_size"},
    {"MatMulInteger", STANDARD, 2, 4, qv_onnx_accumulate, KIND_MATMUL, ""},
    {"QGemm", MICROSOFT, 6, 9, qv_onnx_qgemm, KIND_GEMM, "alpha transA transB"},
    {"QLinearAdd", MICROSOFT, 7, 8, qv_onnx_qlinear_pair, ARITHMETIC_ADD, ""},
    {"QLinearAveragePool", MICROSOFT, 4, 5, qv_onnx_qlinear_unary, WRAPPED_POOL,
     WINDOW " ceil_mode channels_last count_include_pad"},
    {"QLinearConcat", MICROSOFT, 5, MANY, qv_onnx_qlinear_concat, 0, "axis"},
    {"QLinearConv", STANDARD, 8, 9, qv_onnx_qlinear_layer, KIND_CONVOLUTION, WINDOW " group"},
    {"QLinearGlobalAveragePool", MICROSOFT, 5, 5, qv_onnx_qlinear_unary, WRAPPED_GLOBAL_POOL,
     "channels_last"},
    {"QLinearLeakyRelu", MICROSOFT, 4, 5, qv_onnx_qlinear_unary, WRAPPED_LEAK, "alpha"},
    {"QLinearMatMul", STANDARD, 8, 8, qv_onnx_qlinear_layer, KIND_MATMUL, ""},
    {"QLinearMul", MICROSOFT, 7, 8, qv_onnx_qlinear_pair, ARITHMETIC_MULTIPLY, ""},
    {"QLinearSigmoid", MICROSOFT, 4, 5, qv_onnx_qlinear_unary, WRAPPED_SIGMOID, ""},
    {"QLinearSoftmax", MICROSOFT, 4, 5, qv_onnx_qlinear_unary, WRAPPED_SOFTMAX, "axis opset"},
    {"QuantizeLinear", STANDARD | MICROSOFT, 2, 3, qv_onnx_quantize_linear, 0,
     "axis block_size output_dtype precision saturate"},

    {"BipolarQuant", QONNX, 2, 2, qv_onnx_bipolar_quant, 0, ""},
    {"IntQuant", QONNX, 4, 4, qv_onnx_quant, 0, "narrow rounding_mode signed"},
    {"MultiThreshold", QONNX, 2, 2, qv_onnx_multi_threshold, 0,
     "data_layout out_bias out_dtype out_scale"},
    {"Quant", QONNX, 4, 4, qv_onnx_quant, 0, "narrow rounding_mode signed"},
    {"Trunc", QONNX, 5, 6, qv_onnx_trunc, 0, "narrow rounding_mode signed"},
};
/* clang-format on */

static const char *text_of(const char *text)
{
    return text ? text : "";
}

static unsigned domain_of(const Onnx__NodeProto *node)
{
    static const struct {
        const char *name;
        enum domain domain;
    } domains[] = {{"", STANDARD},
                   {"ai.onnx", STANDARD},
                   {"com.microsoft", MICROSOFT},
                   {"qonnx.custom_op.general", QONNX},
                   {"finn.custom_op.general", QONNX},
                   {"onnx.brevitas", QONNX}};
    for (size_t k = 0; k < QV_COUNT(domains); k++)
        if (!strcmp(text_of(node->domain), domains[k].name))
            return domains[k].domain;
    return 0;
}

bool qv_onnx_is_qonnx(const Onnx__GraphProto *graph)
{
    for (size_t n = 0; n < graph->n_node; n++)
        if (domain_of(graph->node[n]) == QONNX)
            return true;
    return false;
}

static bool listed(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; *at; at += strspn(at, " ")) {
        size_t span = strcspn(at, " ");
        if (span == length && !strncmp(at, word, length))
            return true;
        at += span;
    }
    return false;
}

static const struct operator_row *find_row(struct reader *reader)
{
    const Onnx__NodeProto *node = reader->node;
    const struct operator_row *row = operators;
    while (row < operators + QV_COUNT(operators) &&
           !(qv_onnx_is(node, row->name) && row->domains & domain_of(node)))
        row++;
    if (row == operators + QV_COUNT(operators)) {
        (void)refuse(reader, "the operator is not supported%s%.60s",
                     *text_of(node->domain) ? " in domain " : "", text_of(node->domain));
        return NULL;
    }
    for (size_t k = 0; k < node->n_attribute; k++)
        if (!listed(row->attributes, text_of(node->attribute[k]->name)))
            (void)refuse(reader, "attribute %.60s is not supported",
                         text_of(node->attribute[k]->name));
    if (node->n_input < row->least_inputs || node->n_input > row->most_inputs)
        (void)refuse(reader, "it has %zu inputs, not %zu to %zu", node->n_input, row->least_inputs,
                     row->most_inputs);
    if (!*node->output[0])
        (void)refuse(reader, "its first output has no name");
    for (size_t k = 1; k < node->n_output; k++) {
        const struct slot *slot = qv_onnx_slot(reader, node->output[k]);
        if (slot && (slot->needed || qv_onnx_is(node, "BatchNormalization")))
            (void)refuse(reader, "only its first output is supported");
    }
    return reader->lowering.error->fault ? NULL : row;
}

static bool inputs_failed(const struct reader *reader)
{
    for (size_t k = 0; k < reader->node->n_input; k++) {
        const struct slot *slot = qv_onnx_slot(reader, reader->node->input[k]);
        if (slot && slot->failed)
            return true;
    }
    return false;
}

static bool lower_node(struct reader *reader)
{
    const Onnx__NodeProto *node = reader->node;
    const struct operator_row *row = find_row(reader);
    struct value value = {0};
    if (!row || inputs_failed(reader) || (node->n_input && !qv_onnx_input(reader, 0, &value)))
        return false;
    value.name = node->output[0];
    reader->too_far = false;
    if (!row->lower(reader, &value, row->variant))
        return false;
    if (reader->too_far)
        return refuse(reader,
                      "more than the limit of %d operators that the runtime may remove or fold lie "
                      "next to it",
                      MOST_HOPS);
    return qv_onnx_bind(reader, node, &value);
}

enum { MOST_COMPLAINTS = 32 };

/* Operators of one type that fail in the same way share a line. */
struct complaints {
    size_t count;
    struct complaint {
        const Onnx__NodeProto *first;
        size_t others;
        char cause[320];
    } at[MOST_COMPLAINTS];
};

static void complain(struct complaints *complaints, const Onnx__NodeProto *node, const char *cause)
{
    struct complaint fresh = {.first = node};
    snprintf(fresh.cause, sizeof fresh.cause, "%.*s", (int)sizeof fresh.cause - 1, cause);
    for (struct complaint *old = complaints->at; old < complaints->at + complaints->count; old++)
        if (qv_onnx_is(old->first, text_of(node->op_type)) && !strcmp(old->cause, fresh.cause)) {
            old->others++;
            return;
        }
    if (complaints->count < MOST_COMPLAINTS)
        complaints->at[complaints->count++] = fresh;
}

static bool report(const struct complaints *complaints, struct qv_error *error)
{
    char text[sizeof error->message] = "";
    for (size_t k = 0, used = 0; k < complaints->count; k++, used = strlen(text)) {
        const struct complaint *complaint = &complaints->at[k];
        const Onnx__NodeProto *node = complaint->first;
        char others[40] = "";
        if (complaint->others)
            snprintf(others, sizeof others, " and %zu more", complaint->others);
        snprintf(text + used, sizeof text - used, "\n  %.60s \"%.60s\"%s: %s",
                 text_of(node->op_type), *text_of(node->name) ? node->name : node->output[0],
                 others, complaint->cause);
    }
    return qv_fail(error, "these operators cannot be read:%s", text);
}

/* Whether the output depends on a node that has not yet been lowered, alone or with another. */
static bool awaited(const struct reader *reader, const Onnx__NodeProto *node)
{
    for (size_t k = 0; k < node->n_output; k++) {
        const struct slot *slot = qv_onnx_slot(reader, node->output[k]);
        if (slot && slot->needed && !slot->known && !slot->failed)
            return true;
    }
    return false;
}

static bool reads_constants(const struct reader *reader, const Onnx__NodeProto *node)
{
    for (size_t k = 0; k < node->n_input; k++) {
        const struct slot *slot = qv_onnx_slot(reader, node->input[k]);
        if (slot && !slot->initializer && !slot->value.data)
            return false;
    }
    return true;
}

/* False only for a fault of our own. */
static bool lower_or_complain(struct reader *reader, struct complaints *complaints)
{
    const Onnx__NodeProto *node = reader->node;
    struct qv_error *error = reader->lowering.error;
    if (!awaited(reader, node) || lower_node(reader))
        return true;
    if (error->fault == QV_FAULT_INTERNAL)
        return false;
    if (error->fault)
        complain(complaints, node, error->message);
    error->fault = QV_FAULT_NONE;
    for (size_t k = 0; k < node->n_output; k++) {
        struct slot *slot = qv_onnx_slot(reader, node->output[k]);
        if (slot)
            slot->failed = true;
    }
    return true;
}

/* Constants come first, as a layer looks ahead to the scale of the quantiser that follows it. */
bool qv_onnx_lower_all(struct reader *reader)
{
    const Onnx__GraphProto *graph = reader->model->graph;
    struct complaints complaints = {0};
    for (size_t k = 0; k < 2 * graph->n_node; k++) {
        reader->node = graph->node[k % graph->n_node];
        if ((k >= graph->n_node || reads_constants(reader, reader->node)) &&
            !lower_or_complain(reader, &complaints))
            return false;
        if (reader->lowering.too_wide && reader->may_narrow)
            return false;
    }
    return !complaints.count || report(&complaints, reader->lowering.error);
}
