/* Matrix products and convolutions that accumulate in 32 bits. */
#include "read/onnx/quantised.h"

size_t qv_onnx_filter_axis(const struct reader *reader, enum layer_kind kind,
                           const struct value *weights)
{
    bool first = kind == KIND_CONVOLUTION || !weights->shape.rank ||
                 (kind == KIND_GEMM && qv_onnx_int(reader, "transB", 0));
    return first ? 0 : weights->shape.rank - 1;
}

/* Without VNNI, two products of a uint8 and an int8 are added with saturation at 16 bits. Which two
 * depends on how the weights are packed, so any two of one filter count. */
void qv_onnx_note_products(struct reader *reader, const struct value *weights, size_t filter_axis)
{
    reader->integer_products = true;
    if (weights->type != TYPE_INT8 || !weights->size || reader->can_saturate)
        return;
    size_t filters = weights->shape.rank > 1 ? weights->shape.axis[filter_axis] : 1;
    size_t length = weights->size / filters;
    for (size_t f = 0; f < filters; f++) {
        struct qv_range seen = {0, 0};
        for (size_t i = 0; i < length; i++) {
            double weight = weights->data[filter_axis ? i * filters + f : f * length + i];
            reader->can_saturate |= UINT8_MAX * (weight + seen.upper) > INT16_MAX ||
                                    UINT8_MAX * (weight + seen.lower) < INT16_MIN;
            seen = qv_range_cover(seen, weight);
        }
    }
}

static bool centre(struct reader *reader, enum layer_kind kind, const struct quantised *weights,
                   struct value *centred)
{
    static const double unit = 1;
    struct value one = qv_onnx_scalar(&unit);
    struct value zero = weights->zero;
    *centred = weights->stored;
    if (!centred->data)
        return refuse(reader, "its second operand must be constant weights");
    size_t axis = qv_onnx_filter_axis(reader, kind, centred);
    qv_onnx_note_products(reader, centred, axis);
    return qv_onnx_along(reader, &zero, centred, axis) &&
           qv_onnx_from_levels(reader, centred, &one, &zero);
}

static bool accumulate(struct reader *reader, enum layer_kind kind, const struct quantised *x,
                       const struct quantised *weights, struct value *result, size_t *filter_axis)
{
    struct value source = x->stored;
    struct value centred;
    struct layer_parts parts;
    if (!type_byte(source.type) || !type_byte(weights->stored.type) || !per_tensor(x) ||
        source.type != x->zero.type || weights->stored.type != weights->zero.type)
        return refuse(reader,
                      "it takes 8-bit integers, with one scale and zero point for its input");
    if (qv_onnx_int(reader, "transA", 0) || (kind == KIND_GEMM && weights->stored.shape.rank != 2))
        return refuse(reader, "it takes a matrix of weights, and transA=0");
    source.name = result->name;
    qv_onnx_note_stored(reader, x);
    bool flipped = kind == KIND_GEMM && qv_onnx_int(reader, "transB", 0);
    if (!centre(reader, kind, weights, &centred) ||
        !(kind == KIND_CONVOLUTION
              ? qv_onnx_convolution_parts(reader, &source, &centred, &parts)
              : qv_onnx_product_parts(reader, &source, &centred, flipped, &parts)) ||
        !qv_onnx_settle_fully(&reader->lowering, &parts.source))
        return false;
    struct qv_node *node = &reader->lowering.graph->nodes[parts.source.node];
    node->scale = scale_of(x);
    node->zero = parts.addend.term.zero = zero_of(x);
    *result = parts.result;
    *filter_axis = parts.filter_axis;
    result->type = TYPE_INT32;
    return qv_onnx_integer_sum(&reader->lowering, &parts.addend, 1, 32, result);
}

static bool add_bias(struct reader *reader, const struct value *bias, size_t axis,
                     struct value *result)
{
    struct value along = *bias;
    struct list list;
    if (bias->type != TYPE_INT32)
        return refuse(reader, "its bias must be int32");
    return (bias->shape.rank > 1 || qv_onnx_along(reader, &along, result, axis)) &&
           qv_onnx_align(&reader->lowering, &along, result, &list) &&
           qv_onnx_add_bias(&reader->lowering, result->sum, &list);
}

bool qv_onnx_integer_layer(struct reader *reader, enum layer_kind kind, const struct quantised *x,
                           const struct quantised *weights, const struct value *bias,
                           const struct quantised *target, struct value *result)
{
    struct lowering *lowering = &reader->lowering;
    size_t axis;
    if (target && !(per_tensor(target) && type_byte(target->zero.type)))
        return refuse(reader, "it gives 8-bit integers, with one scale and zero point");
    if (!accumulate(reader, kind, x, weights, result, &axis) ||
        (bias && !add_bias(reader, bias, axis, result)))
        return false;
    struct value factor = weights->scale;
    double input = qv_onnx_float(reader, "alpha", 1) * scale_of(x);
    struct step times = {STEP_MULTIPLY, .a = list_of(lowering->ideal ? input : (float)input)};
    struct step over = {STEP_DIVIDE, .a = list_of(target ? scale_of(target) : 1)};
    result->type = TYPE_FLOAT;
    return qv_onnx_push(lowering, &factor, times) && qv_onnx_push(lowering, &factor, over) &&
           qv_onnx_along(reader, &factor, result, axis) &&
           qv_onnx_push_with(lowering, result, (struct step){STEP_MULTIPLY, .quantises = true},
                             &factor, NULL) &&
           (!target || qv_onnx_saturate(reader, result, zero_of(target), target));
}

static bool read_operands(struct reader *reader, struct quantised *x, struct quantised *weights)
{
    return qv_onnx_input(reader, 0, &x->stored) &&
           qv_onnx_parameters(reader, 1, x->stored.type, x) &&
           qv_onnx_input(reader, 3, &weights->stored) &&
           qv_onnx_parameters(reader, 4, weights->stored.type, weights);
}

bool qv_onnx_qlinear_layer(struct reader *reader, struct value *value, int variant)
{
    struct quantised x, weights, target;
    struct value bias;
    bool biased = qv_onnx_has_input(reader, 8);
    return read_operands(reader, &x, &weights) &&
           qv_onnx_parameters(reader, 6, x.stored.type, &target) &&
           (!biased || qv_onnx_constant_input(reader, 8, &bias)) &&
           qv_onnx_integer_layer(reader, variant, &x, &weights, biased ? &bias : NULL, &target,
                                 value);
}

bool qv_onnx_qgemm(struct reader *reader, struct value *value, int variant)
{
    struct quantised x, weights, target;
    struct value bias;
    bool biased = qv_onnx_has_input(reader, 6);
    bool quantised = qv_onnx_has_input(reader, 7);
    return read_operands(reader, &x, &weights) &&
           (!quantised || qv_onnx_parameters(reader, 7, x.stored.type, &target)) &&
           (!biased || qv_onnx_constant_input(reader, 6, &bias)) &&
           qv_onnx_integer_layer(reader, variant, &x, &weights, biased ? &bias : NULL,
                                 quantised ? &target : NULL, value);
}

/* MatMulInteger and ConvInteger, which have zero points but no scales. */
bool qv_onnx_accumulate(struct reader *reader, struct value *value, int variant)
{
    static const double nothing = 0;
    struct quantised operand[2];
    size_t axis;
    for (size_t k = 0; k < 2; k++) {
        operand[k].scale = operand[k].zero = qv_onnx_scalar(&nothing);
        if (!qv_onnx_input(reader, k, &operand[k].stored))
            return false;
        operand[k].zero.type = operand[k].stored.type;
        if (qv_onnx_has_input(reader, k + 2) &&
            !qv_onnx_constant_input(reader, k + 2, &operand[k].zero))
            return false;
    }
    return accumulate(reader, variant, &operand[0], &operand[1], value, &axis);
}
