/* What onnxruntime makes of float operators between DequantizeLinear and QuantizeLinear.
 *
 * It fuses them into integer operators where the types allow, and that changes results. Where it is
 * certain to, the integer operator is modelled exactly. Otherwise the operator stays in floats with
 * a band that covers both. Rewrites that no narrow band covers are refused. */
#include "read/onnx/quantised.h"

/* A search that is cut short cannot say that the runtime fuses nothing, so the operator is refused.
 */
static bool may_hop(struct reader *reader, int hop)
{
    reader->too_far |= hop >= MOST_HOPS;
    return hop < MOST_HOPS;
}

/* Operators that the runtime may remove, or move past a quantiser. */
static bool movable(struct reader *reader, const Onnx__NodeProto *node)
{
    static const char *const names[] = {"Cast",  "Dropout", "Identity",  "Reshape",
                                        "Slice", "Squeeze", "Transpose", "Unsqueeze"};
    for (size_t k = 0; k < QV_COUNT(names); k++)
        if (qv_onnx_is(node, names[k]))
            return true;
    bool adds = qv_onnx_is(node, "Add") || qv_onnx_is(node, "Sub");
    bool scales = qv_onnx_is(node, "Mul") || qv_onnx_is(node, "Div");
    return (adds || scales) &&
           (qv_onnx_peek(reader, node, 0) == scales || qv_onnx_peek(reader, node, 1) == scales);
}

/* Operators across which the runtime copies a quantiser, and padding that it moves into the
 * current operator. */
static bool transparent(struct reader *reader, const Onnx__NodeProto *node)
{
    bool takes_pads = qv_onnx_is(reader->node, "Conv") || qv_onnx_is(reader->node, "AveragePool");
    return qv_onnx_is(node, "MaxPool") || (takes_pads && qv_onnx_is(node, "Pad")) ||
           movable(reader, node);
}

static bool clips(const Onnx__NodeProto *node)
{
    return qv_onnx_is(node, "Relu") || qv_onnx_is(node, "Clip");
}

typedef bool passable(struct reader *reader, const Onnx__NodeProto *node);

/* The nearest operator before input k of a node that cannot be passed, or NULL. */
static const Onnx__NodeProto *operator_behind(struct reader *reader, const Onnx__NodeProto *node,
                                              size_t k, passable *passes)
{
    node = qv_onnx_producer(reader, node, k);
    for (int hop = 0; node && passes(reader, node) && may_hop(reader, hop); hop++)
        node = qv_onnx_producer(reader, node, !isnan(qv_onnx_peek(reader, node, 0)));
    return node;
}

static const struct quantised *origin_of(const struct reader *reader, const Onnx__NodeProto *node)
{
    const struct slot *slot =
        qv_onnx_is(node, "DequantizeLinear") ? qv_onnx_slot(reader, node->output[0]) : NULL;
    return slot ? slot->value.origin : NULL;
}

/* The DequantizeLinear that may end up directly before input k, or NULL. */
static const struct quantised *source_behind(struct reader *reader, size_t k)
{
    return origin_of(reader, operator_behind(reader, reader->node, k, transparent));
}

/* The QuantizeLinear that may end up directly after a node, or NULL. */
static const Onnx__NodeProto *quantiser_ahead(struct reader *reader, const Onnx__NodeProto *node)
{
    for (int hop = 0; node && may_hop(reader, hop); hop++) {
        const struct slot *slot = node->n_output ? qv_onnx_slot(reader, node->output[0]) : NULL;
        node = slot ? slot->quantiser ? slot->quantiser : slot->consumer : NULL;
        if (!transparent(reader, node) && !clips(node))
            break;
    }
    return qv_onnx_is(node, "QuantizeLinear") ? node : NULL;
}

/* The runtime replaces two pairs in a row by one pair with a scale of its own choosing. */
bool qv_onnx_pairs_merge(struct reader *reader, const struct quantised *target)
{
    const struct quantised *source =
        origin_of(reader, operator_behind(reader, reader->node, 0, movable));
    if (!reader->lowering.optimising || !source || source->stored.data ||
        source->zero.type != target->zero.type || qv_onnx_same_parameters(source, target))
        return false;
    const Onnx__NodeProto *next = qv_onnx_slot(reader, reader->node->output[0])->consumer;
    return qv_onnx_is(operator_behind(reader, source->node, 0, movable), "QuantizeLinear") &&
           qv_onnx_sole_reader(reader, source->node) &&
           (qv_onnx_is(next, "DequantizeLinear") || movable(reader, next));
}

enum stored_as { STORED_UNSIGNED, STORED_SIGNED, STORED_OTHER };

/* On x86 the runtime turns a pair of int8 QuantizeLinear and DequantizeLinear into uint8 if the
 * result has one reader, and its integer operators want uint8. */
static enum stored_as stored_as(struct reader *reader, const Onnx__NodeProto *quantiser,
                                const struct quantised *quantised)
{
    if (!per_tensor(quantised) || !type_byte(quantised->zero.type))
        return STORED_OTHER;
    if (quantised->zero.type == TYPE_UINT8)
        return STORED_UNSIGNED;
    if (quantised->stored.data)
        return STORED_SIGNED;
    const Onnx__NodeProto *partner =
        qv_onnx_is(quantiser, "QuantizeLinear") ? qv_onnx_sole_reader(reader, quantiser) : NULL;
    if (!qv_onnx_is(partner, "DequantizeLinear") || quantiser->n_input < 3 ||
        partner->n_input < 3 || !partner->n_output)
        return STORED_OTHER;
    const struct slot *result = qv_onnx_slot(reader, partner->output[0]);
    double ours = qv_onnx_peek(reader, quantiser, 2);
    return result && result->readers == 1 && result->uses <= 1 &&
                   ours == qv_onnx_peek(reader, partner, 2)
               ? STORED_UNSIGNED
               : STORED_OTHER;
}

static enum stored_as source_stored_as(struct reader *reader, const struct quantised *source)
{
    return source ? stored_as(reader, qv_onnx_producer(reader, source->node, 0), source)
                  : STORED_OTHER;
}

static struct operand operand_of(const struct quantised *quantised)
{
    return (struct operand){*quantised, quantised->zero.type == TYPE_INT8 ? 128 : 0};
}

/* The quantiser that follows the current node. */
struct sink {
    const Onnx__NodeProto *node; /* NULL if there is none */
    struct quantised target;
    bool adjacent; /* at most a Relu or Clip lies between, and nothing else reads on the way */
    bool fuses;    /* what lies between changes nothing, and the type is right */
};

/* Whether a Relu or Clip only cuts what the quantiser would. */
static bool redundant(struct reader *reader, const Onnx__NodeProto *clip,
                      const struct quantised *target)
{
    struct qv_range range = qv_onnx_type_range(target->zero.type);
    if (qv_onnx_is(clip, "Relu"))
        return zero_of(target) == range.lower;
    float scale = (float)scale_of(target);
    return rintf((float)qv_onnx_peek(reader, clip, 1) / scale) + zero_of(target) <= range.lower &&
           rintf((float)qv_onnx_peek(reader, clip, 2) / scale) + zero_of(target) >= range.upper;
}

static bool find_sink(struct reader *reader, const Onnx__NodeProto *from, struct sink *sink)
{
    *sink = (struct sink){.node = quantiser_ahead(reader, from)};
    if (!sink->node)
        return true;
    if (!qv_onnx_target_of(reader, sink->node, &sink->target))
        return false;
    const Onnx__NodeProto *next = qv_onnx_sole_reader(reader, reader->node);
    const Onnx__NodeProto *clip = clips(next) ? next : NULL;
    sink->adjacent = (clip ? qv_onnx_sole_reader(reader, clip) : next) == sink->node;
    sink->fuses = sink->adjacent &&
                  stored_as(reader, sink->node, &sink->target) == STORED_UNSIGNED &&
                  (!clip || redundant(reader, clip, &sink->target));
    return true;
}

/* The fused result is that of the quantiser. Nothing else reads what lies between. */
static bool bind_fused(struct reader *reader, const struct sink *sink, struct value *value)
{
    struct value result = *value;
    return qv_onnx_bind(reader, sink->node, &result);
}

static bool float_layer(struct reader *reader, struct value *value, enum layer_kind kind)
{
    static qv_onnx_lowering *const lower[] = {qv_onnx_matmul, qv_onnx_gemm, qv_onnx_convolution};
    return lower[kind](reader, value, 0);
}

struct quantised_layer {
    enum layer_kind kind;
    const struct quantised *x, *weights;
    bool by_filter; /* the weights have one scale, or one per filter */
    struct sink sink;

    bool biased, bias_fuses;
    struct value bias; /* as the integers that the fused layer adds */
    double bias_error; /* between that and the float bias */
};

static double product_scale(const struct quantised_layer *layer, size_t filter)
{
    const struct value *scale = &layer->weights->scale;
    return (float)scale_of(layer->x) * (float)scale->data[filter % scale->size];
}

/* The fused layer ignores the scale of an int32 bias. */
static bool read_integer_bias(struct reader *reader, struct quantised_layer *layer,
                              const struct quantised *bias)
{
    struct list zeros = {.period = bias->zero.size, .at = bias->zero.data};
    bool fits = qv_range_magnitude(qv_onnx_list_range(&zeros)) == 0;
    for (size_t i = 0; i < bias->stored.size; i++) {
        double gap = fabs(bias->scale.data[i % bias->scale.size] - product_scale(layer, i));
        fits &= gap <= 1e-3 * product_scale(layer, i);
        layer->bias_error = qv_max(layer->bias_error, gap * fabs(bias->stored.data[i]));
    }
    layer->bias = bias->stored;
    layer->bias_fuses = true;
    return fits ||
           refuse(reader, "onnxruntime may ignore that the scale of its bias is not that of "
                          "input times weights; correct it, or use --runtime real");
}

/* The runtime rounds a float bias to the scale of the products. */
static bool read_float_bias(struct reader *reader, struct quantised_layer *layer,
                            const struct value *bias)
{
    double *whole = qv_onnx_constant(reader, TYPE_INT32, &bias->shape, &layer->bias);
    layer->bias_fuses = bias->shape.rank == 1;
    for (size_t i = 0; whole && i < bias->size; i++) {
        whole[i] = rintf((float)bias->data[i] / (float)product_scale(layer, i));
        if (!(fabs(whole[i]) <= INT32_MAX))
            return refuse(reader, "its bias overflows when onnxruntime rounds it to int32");
        layer->bias_error =
            qv_max(layer->bias_error, fabs(whole[i] * product_scale(layer, i) - bias->data[i]));
    }
    return whole != NULL;
}

static bool read_bias(struct reader *reader, struct quantised_layer *layer)
{
    struct value bias;
    layer->biased = qv_onnx_has_input(reader, 2);
    layer->bias_fuses = !layer->biased;
    if (!layer->biased || !layer->by_filter)
        return true;
    if (!qv_onnx_constant_input(reader, 2, &bias))
        return false;
    if (bias.origin)
        return bias.origin->stored.type != TYPE_INT32 ||
               read_integer_bias(reader, layer, bias.origin);
    return !layer->sink.node || read_float_bias(reader, layer, &bias);
}

static bool layer_fuses(struct reader *reader, const struct quantised_layer *layer,
                        const struct value *x)
{
    return source_stored_as(reader, x->origin) == STORED_UNSIGNED && layer->sink.fuses &&
           type_byte(layer->weights->stored.type) && layer->by_filter && layer->bias_fuses &&
           qv_onnx_float(reader, "alpha", 1) == 1 && qv_onnx_float(reader, "beta", 1) == 1 &&
           !qv_onnx_int(reader, "transA", 0);
}

/* A matrix product and a following Add become one Gemm, whose float bias is rounded too. */
static bool banded_layer(struct reader *reader, struct quantised_layer *layer, struct value *value,
                         bool gains_bias)
{
    const struct value *weights = &layer->weights->stored;
    for (size_t i = 0; gains_bias && i < layer->weights->scale.size; i++)
        layer->bias_error = qv_max(layer->bias_error, 0.501 * product_scale(layer, i));
    if (type_byte(weights->type) && type_byte(layer->x->zero.type))
        qv_onnx_note_products(reader, weights, qv_onnx_filter_axis(reader, layer->kind, weights));
    if (!float_layer(reader, value, layer->kind))
        return false;
    reader->unfused = true;
    double alpha = fabs(qv_onnx_float(reader, "alpha", 1));
    double beta = fabs(qv_onnx_float(reader, "beta", 1));
    value->sum->band = layer->bias_error * qv_max(1, beta) / qv_clamp(alpha, FLT_MIN, 1);
    value->sum->roundings += 4;
    value->sum->exact &=
        layer->bias_error == 0 &&
        (!layer->sink.node || !per_tensor(&layer->sink.target) ||
         qv_onnx_grain(scale_of(&layer->sink.target)) == scale_of(&layer->sink.target));
    return true;
}

/* The last of the operators that the runtime may fold into the current layer's float weights. */
static const Onnx__NodeProto *last_folded(struct reader *reader)
{
    const Onnx__NodeProto *node = reader->node;
    for (int hop = 0; may_hop(reader, hop); hop++) {
        const Onnx__NodeProto *next = qv_onnx_sole_reader(reader, node);
        bool linear = qv_onnx_is(next, "BatchNormalization") || qv_onnx_is(next, "Add") ||
                      qv_onnx_is(next, "Mul");
        bool constant = false;
        for (size_t k = 0; linear && k < next->n_input; k++) {
            const struct slot *slot = qv_onnx_slot(reader, next->input[k]);
            constant |= slot && (slot->initializer || slot->value.data);
        }
        if (!constant)
            break;
        node = next;
    }
    return node;
}

bool qv_onnx_layer(struct reader *reader, struct value *value, int variant)
{
    struct value weights;
    if (!qv_onnx_input(reader, 1, &weights))
        return false;
    if (!reader->lowering.optimising || !weights.data || value->data)
        return float_layer(reader, value, variant);
    struct quantised_layer layer = {variant, source_behind(reader, 0), .weights = weights.origin};
    bool untransposed = variant != KIND_CONVOLUTION && !qv_onnx_int(reader, "transB", 0);
    if (!layer.x && untransposed && source_behind(reader, 1))
        return refuse(reader, "with only its weights quantised, onnxruntime rescales its input at "
                              "run time; quantise the input too, or use --runtime real");
    if (!layer.x || !per_tensor(layer.x))
        return float_layer(reader, value, variant);
    const Onnx__NodeProto *next = qv_onnx_sole_reader(reader, reader->node);
    bool gains_bias =
        variant == KIND_MATMUL && qv_onnx_is(next, "Add") && quantiser_ahead(reader, next);
    if (!find_sink(reader, gains_bias ? next : reader->node, &layer.sink))
        return false;
    const Onnx__NodeProto *last = last_folded(reader);
    if (!layer.weights && quantiser_ahead(reader, last) &&
        (variant != KIND_MATMUL || last != reader->node))
        return refuse(reader, "onnxruntime quantises its float weights when it loads the model; "
                              "store them quantised, or use --runtime real");
    if (!layer.weights)
        return float_layer(reader, value, variant);
    layer.by_filter =
        per_tensor(layer.weights) ||
        layer.weights->axis == (int64_t)qv_onnx_filter_axis(reader, variant, &weights);
    if (!read_bias(reader, &layer))
        return false;
    if (!layer_fuses(reader, &layer, value))
        return banded_layer(reader, &layer, value, gains_bias);
    return qv_onnx_integer_layer(reader, variant, value->origin, layer.weights,
                                 layer.biased ? &layer.bias : NULL, &layer.sink.target, value) &&
           bind_fused(reader, &layer.sink, value);
}

bool qv_onnx_pair(struct reader *reader, struct value *value, int variant)
{
    const struct quantised *a = source_behind(reader, 0);
    const struct quantised *b = source_behind(reader, 1);
    struct sink sink = {0};
    struct value other;
    if (reader->lowering.optimising && a && b && !find_sink(reader, reader->node, &sink))
        return false;
    if (!sink.node || !type_byte(a->zero.type) || !type_byte(b->zero.type))
        return qv_onnx_arithmetic(reader, value, variant);
    if (!qv_onnx_input(reader, 1, &other))
        return false;
    enum stored_as first = source_stored_as(reader, value->origin);
    enum stored_as second = source_stored_as(reader, other.origin);
    if (first != second && first != STORED_OTHER && second != STORED_OTHER)
        return qv_onnx_arithmetic(reader, value, variant);
    struct operand operands[] = {operand_of(a), operand_of(b), operand_of(&sink.target)};
    if (first == STORED_UNSIGNED && second == STORED_UNSIGNED && sink.fuses &&
        qv_onnx_pair_known(variant, &operands[0], &operands[1]))
        return qv_onnx_integer_pair(reader, variant, operands[0], operands[1], &operands[2],
                                    value) &&
               bind_fused(reader, &sink, value);
    return qv_onnx_float_pair(reader, variant, value, &other,
                              scale_of(a) + scale_of(b) + scale_of(&sink.target));
}

/* AveragePool, or with `variant` GlobalAveragePool. */
bool qv_onnx_average(struct reader *reader, struct value *value, int variant)
{
    const struct quantised *x = source_behind(reader, 0);
    struct sink sink = {0};
    if (reader->lowering.optimising && x && !find_sink(reader, reader->node, &sink))
        return false;
    if (sink.fuses && source_stored_as(reader, value->origin) == STORED_UNSIGNED) {
        struct operand target = operand_of(&sink.target);
        return (variant ? qv_onnx_integer_mean(reader, x, &sink.target, value)
                        : qv_onnx_integer_average(reader, x, &target, value)) &&
               bind_fused(reader, &sink, value);
    }
    if (!(variant ? qv_onnx_global_pool : qv_onnx_pool)(reader, value, POOL_MEAN))
        return false;
    if (sink.node) {
        reader->unfused = true;
        qv_onnx_allow_for_zeros(reader, value, scale_of(x) + scale_of(&sink.target));
    }
    return true;
}

bool qv_onnx_final_softmax(struct reader *reader, struct value *value, int variant)
{
    struct sink sink = {0};
    if (reader->lowering.optimising && source_behind(reader, 0) &&
        !find_sink(reader, reader->node, &sink))
        return false;
    if (sink.fuses && source_stored_as(reader, value->origin) == STORED_UNSIGNED)
        return qv_onnx_integer_softmax(reader, value, &sink.target) &&
               bind_fused(reader, &sink, value);
    if (sink.node && type_byte(sink.target.zero.type) &&
        qv_onnx_grain(scale_of(&sink.target)) != scale_of(&sink.target))
        return refuse(reader, "its result depends on whether onnxruntime fuses it; give it uint8 "
                              "on both sides, or use --runtime real");
    return qv_onnx_softmax(reader, value, variant);
}
