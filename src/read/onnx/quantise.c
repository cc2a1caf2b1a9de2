/* QuantizeLinear and DequantizeLinear. */
#include "read/onnx/quantised.h"

static bool check_parameters(struct reader *reader, const struct quantised *quantised)
{
    const struct value *scale = &quantised->scale;
    if (scale->type != TYPE_FLOAT || !scale->size || scale->shape.rank > 1 ||
        type_float(quantised->zero.type) || !quantised->zero.size ||
        qv_onnx_int(reader, "block_size", 0) || qv_onnx_int(reader, "precision", 0) > TYPE_FLOAT)
        return refuse(reader, "it needs float32 scales and integer zero points, for the whole "
                              "tensor or along one axis");
    for (size_t i = 0; i < scale->size; i++)
        if (!(scale->data[i] >= FLT_MIN && scale->data[i] <= FLT_MAX))
            return refuse(reader, "a scale is %g, not a positive normal number", scale->data[i]);
    return true;
}

bool qv_onnx_parameters(struct reader *reader, size_t k, enum type type,
                        struct quantised *quantised)
{
    static const double nothing = 0;
    quantised->zero = qv_onnx_scalar(&nothing);
    quantised->zero.type = type;
    quantised->axis = qv_onnx_int(reader, "axis", 1);
    quantised->node = reader->node;
    return qv_onnx_constant_input(reader, k, &quantised->scale) &&
           (!qv_onnx_has_input(reader, k + 1) ||
            qv_onnx_constant_input(reader, k + 1, &quantised->zero)) &&
           check_parameters(reader, quantised);
}

bool qv_onnx_target_of(struct reader *reader, const Onnx__NodeProto *node, struct quantised *target)
{
    const Onnx__NodeProto *current = reader->node;
    enum type type;
    reader->node = node;
    int64_t given = qv_onnx_int(reader, "output_dtype", 0);
    bool read = qv_onnx_type(reader, given ? given : TYPE_UINT8, &type) &&
                qv_onnx_parameters(reader, 1, type, target);
    reader->node = current;
    return read && (qv_onnx_type_range(target->zero.type).upper <= UINT16_MAX ||
                    refuse(reader, "it gives integers of at most 16 bits"));
}

/* Shapes the scale and zero point to broadcast against a value. */
static bool spread(struct reader *reader, struct quantised *quantised, const struct value *value)
{
    size_t axis = 0;
    return (per_tensor(quantised) ||
            qv_onnx_axis(reader, quantised->axis, value->shape.rank, &axis)) &&
           qv_onnx_along(reader, &quantised->scale, value, axis) &&
           qv_onnx_along(reader, &quantised->zero, value, axis);
}

static void note_meaning(struct value *value, const struct quantised *quantised)
{
    if (!per_tensor(quantised))
        return;
    value->stored_scale = scale_of(quantised);
    value->stored_zero = zero_of(quantised);
}

void qv_onnx_note_stored(struct reader *reader, const struct quantised *source)
{
    const struct value *stored = &source->stored;
    struct qv_port *port = &reader->lowering.graph->input;
    if (stored->data || stored->sum || stored->node || stored->chain.count || !per_tensor(source) ||
        !qv_type_integer(port->type))
        return;
    port->scale = scale_of(source);
    port->zero = zero_of(source);
}

static bool round_and_clip(struct reader *reader, struct value *value, const struct value *zero,
                           const struct quantised *target)
{
    struct lowering *lowering = &reader->lowering;
    enum type type = target->zero.type;
    struct qv_range range = qv_onnx_type_range(type);
    struct step clip = {STEP_CLIP, list_of(range.lower), list_of(range.upper), .quantises = true};
    if (!qv_onnx_push(lowering, value, (struct step){STEP_HALF_EVEN, .quantises = true}) ||
        !qv_onnx_push_with(lowering, value, (struct step){STEP_ADD, .quantises = true}, zero,
                           NULL) ||
        !qv_onnx_push(lowering, value, clip))
        return false;
    value->type = type;
    note_meaning(value, target);
    return true;
}

bool qv_onnx_saturate(struct reader *reader, struct value *value, double zero,
                      const struct quantised *target)
{
    struct value addend = qv_onnx_scalar(&zero);
    return round_and_clip(reader, value, &addend, target);
}

bool qv_onnx_quantise(struct reader *reader, struct value *value, const struct quantised *target)
{
    struct quantised spread_out = *target;
    if (value->type != TYPE_FLOAT)
        return refuse(reader, "it takes float32");
    qv_onnx_note_quantiser(reader, value, &target->scale, &target->zero);
    return spread(reader, &spread_out, value) &&
           qv_onnx_push_with(&reader->lowering, value,
                             (struct step){STEP_DIVIDE, .quantises = true}, &spread_out.scale,
                             NULL) &&
           round_and_clip(reader, value, &spread_out.zero, target);
}

bool qv_onnx_dequantise(struct reader *reader, const struct quantised *source, struct value *value)
{
    struct quantised spread_out = *source;
    *value = source->stored;
    if (type_float(value->type) || value->type != source->zero.type)
        return refuse(reader, "it takes integers of the type of their zero point");
    if (!reader->lowering.single && !reader->lowering.ideal)
        return refuse(reader, "float32 and float64 activations in one model are not supported");
    value->type = TYPE_FLOAT;
    return spread(reader, &spread_out, value) &&
           qv_onnx_from_levels(reader, value, &spread_out.scale, &spread_out.zero);
}

bool qv_onnx_same_parameters(const struct quantised *a, const struct quantised *b)
{
    return per_tensor(a) && per_tensor(b) && scale_of(a) == scale_of(b) &&
           zero_of(a) == zero_of(b) && a->zero.type == b->zero.type;
}

bool qv_onnx_quantize_linear(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct quantised target;
    const struct quantised *source = value->data ? NULL : value->origin;
    if (!qv_onnx_target_of(reader, reader->node, &target))
        return false;
    if (source && qv_onnx_same_parameters(source, &target)) {
        *value = source->stored;
        return true;
    }
    if (qv_onnx_pairs_merge(reader, &target))
        return refuse(reader, "onnxruntime merges it with the pair before it, at another scale; "
                              "remove one pair, or use --runtime real");
    return qv_onnx_quantise(reader, value, &target);
}

bool qv_onnx_dequantize_linear(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct quantised *source = TAKE(&reader->lowering, struct quantised, 1);
    const struct slot *slot = qv_onnx_slot(reader, reader->node->output[0]);
    if (!source || !qv_onnx_parameters(reader, 1, value->type, source))
        return false;
    if (!value->data && slot && slot->readers > 1 && !qv_onnx_settle(&reader->lowering, value))
        return false;
    source->stored = *value;
    if (!qv_onnx_dequantise(reader, source, value))
        return false;
    source->axis += source->axis < 0 ? (int64_t)value->shape.rank : 0;
    value->origin = source;
    note_meaning(value, source);
    qv_onnx_note_stored(reader, source);
    return true;
}
