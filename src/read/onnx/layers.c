/* Matrix products and convolutions with constant weights. */
#include "read/onnx/reader.h"

static bool check_operands(struct reader *reader, const struct value *x,
                           const struct value *weights)
{
    if (!weights->data)
        return refuse(reader, "a product of two activations is not supported");
    return (!x->data && weights->size) ||
           refuse(reader, "it needs one activation, and weights that are not empty");
}

/* A scale that varies from cell to cell cannot join weights that the cells share. */
static bool scale_by_channel(struct reader *reader, struct value *source, size_t channels)
{
    return channels % qv_onnx_chain_period(&source->chain, 1) == 0 ||
           qv_onnx_settle_fully(&reader->lowering, source);
}

bool qv_onnx_product_parts(struct reader *reader, const struct value *x,
                           const struct value *weights, bool transposed, struct layer_parts *parts)
{
    struct lowering *lowering = &reader->lowering;
    if (!check_operands(reader, x, weights))
        return false;
    size_t inputs = x->shape.rank ? x->shape.axis[x->shape.rank - 1] : 0;
    size_t rank = weights->shape.rank;
    size_t outputs = rank > 1 ? weights->shape.axis[rank - 1 - transposed] : 1;
    if (!rank || inputs * outputs != weights->size || (rank > 2 && rank > x->shape.rank) ||
        weights->shape.axis[rank > 1 ? rank - 2 + transposed : 0] != inputs)
        return refuse(reader, "shapes %s and %s do not multiply",
                      qv_onnx_shape_text(&x->shape).text, qv_onnx_shape_text(&weights->shape).text);
    size_t rows = x->size / inputs;
    struct value *source = &parts->source;
    *source = *x;
    double *weight = qv_onnx_keep(lowering, weights->size);
    if (!weight || !(rows > 1 ? qv_onnx_arrange : qv_onnx_settle)(lowering, source) ||
        !scale_by_channel(reader, source, inputs))
        return false;
    size_t input_stride = transposed ? 1 : outputs;
    size_t output_stride = transposed ? inputs : 1;
    for (size_t i = 0; i < inputs; i++) {
        double *row = weight + place_of(source, i) * outputs;
        for (size_t j = 0; j < outputs; j++)
            row[j] = weights->data[i * input_stride + j * output_stride];
    }
    parts->addend = (struct addend){source, qv_term_dense(0, inputs, outputs, weight)};
    parts->addend.term.window = qv_window_pointwise(rows, inputs);
    parts->addend.term.trained = true;

    struct qv_shape shape = x->shape;
    parts->filter_axis = shape.rank - 1;
    shape.axis[parts->filter_axis] = outputs;
    shape.rank -= rank == 1;
    parts->result = (struct value){.type = x->type, .name = x->name};
    return qv_onnx_set_shape(lowering, &parts->result, &shape);
}

bool qv_onnx_convolution_parts(struct reader *reader, const struct value *x,
                               const struct value *weights, struct layer_parts *parts)
{
    const struct qv_shape *shape = &weights->shape;
    int64_t groups = qv_onnx_int(reader, "group", 1);
    if (!check_operands(reader, x, weights))
        return false;
    if (shape->rank < 3 || shape->rank != x->shape.rank || groups < 1 ||
        groups > QV_MOST_ELEMENTS || shape->axis[0] % (size_t)groups ||
        shape->axis[1] * (size_t)groups != x->shape.axis[1])
        return refuse(reader, "weights %s in %lld groups do not fit an input %s",
                      qv_onnx_shape_text(shape).text, (long long)groups,
                      qv_onnx_shape_text(&x->shape).text);
    size_t filters = shape->axis[0];
    size_t depth = shape->axis[1];
    size_t taps = weights->size / filters / depth;
    struct integers kernel = {.count = shape->rank - 2};
    for (size_t k = 0; k < kernel.count; k++)
        kernel.at[k] = (int64_t)shape->axis[k + 2];
    double *weight = qv_onnx_keep(&reader->lowering, weights->size);
    parts->source = *x;
    parts->filter_axis = 1;
    parts->addend = (struct addend){&parts->source,
                                    {.trained = true,
                                     .weight = weight,
                                     .groups = (uint32_t)groups,
                                     .filters = (uint32_t)filters}};
    if (!weight || !qv_onnx_window(reader, &parts->source, &kernel, filters,
                                   &parts->addend.term.window, &parts->result))
        return false;
    /* The graph adds up the weights anew for each cell at the border. */
    const struct qv_window *window = &parts->addend.term.window;
    double border = qv_min(window->x.count, 2.0 * window->x.kernel * window->x.dilation);
    if (!qv_onnx_spend(&reader->lowering, (double)weights->size * window->y.count * border / 2))
        return false;
    for (size_t f = 0; f < filters; f++)
        for (size_t c = 0; c < depth; c++)
            for (size_t tap = 0; tap < taps; tap++)
                weight[(tap * depth + c) * filters + f] =
                    weights->data[(f * depth + c) * taps + tap];
    return scale_by_channel(reader, &parts->source, x->shape.axis[1]);
}

static bool finish(struct reader *reader, struct layer_parts *parts, enum layer layer,
                   struct value *value)
{
    if (!type_float(parts->result.type))
        return refuse(reader, "it is supported on floats, not on integer tensors");
    *value = parts->result;
    return qv_onnx_sum(&reader->lowering, &parts->addend, 1, layer, value);
}

/* Swaps the last two axes, if there are two. */
static bool flip(struct reader *reader, struct value *value)
{
    size_t rank = value->shape.rank;
    return rank < 2 || qv_onnx_move_axis(&reader->lowering, value, rank - 1, rank - 2);
}

/* With the weights on the left, W x is the transpose of x' W'. */
static bool multiply(struct reader *reader, struct value *a, struct value *b, bool flip_a,
                     bool flip_b)
{
    struct layer_parts parts;
    if (b->data)
        return (!flip_a || flip(reader, a)) &&
               qv_onnx_product_parts(reader, a, b, flip_b, &parts) &&
               finish(reader, &parts, LAYER_PRODUCT, a);
    bool matrices = a->shape.rank > 1 && b->shape.rank > 1;
    b->name = a->name;
    return (flip_b || flip(reader, b)) &&
           qv_onnx_product_parts(reader, b, a, !flip_a && a->shape.rank > 1, &parts) &&
           finish(reader, &parts, LAYER_PRODUCT, a) && (!matrices || flip(reader, a));
}

bool qv_onnx_matmul(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct value other;
    return qv_onnx_input(reader, 1, &other) && multiply(reader, value, &other, false, false);
}

static bool add_bias(struct reader *reader, struct value *value, const struct value *bias)
{
    return qv_onnx_push_with(&reader->lowering, value, (struct step){STEP_ADD, .fused = true}, bias,
                             NULL);
}

bool qv_onnx_gemm(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct lowering *lowering = &reader->lowering;
    struct value other;
    struct value bias;
    if (!qv_onnx_input(reader, 1, &other))
        return false;
    if (value->shape.rank != 2 || other.shape.rank != 2)
        return refuse(reader, "it takes matrices, not shapes %s and %s",
                      qv_onnx_shape_text(&value->shape).text,
                      qv_onnx_shape_text(&other.shape).text);
    struct step alpha = {STEP_MULTIPLY, list_of(qv_onnx_float(reader, "alpha", 1)), .fused = true};
    struct step beta = {STEP_MULTIPLY, .a = list_of(qv_onnx_float(reader, "beta", 1))};
    if (!multiply(reader, value, &other, qv_onnx_int(reader, "transA", 0),
                  qv_onnx_int(reader, "transB", 0)) ||
        !qv_onnx_push(lowering, value, alpha))
        return false;
    return !qv_onnx_has_input(reader, 2) ||
           (qv_onnx_constant_input(reader, 2, &bias) && qv_onnx_push(lowering, &bias, beta) &&
            add_bias(reader, value, &bias));
}

bool qv_onnx_convolution(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct value weights;
    struct value bias;
    struct layer_parts parts;
    if (!qv_onnx_input(reader, 1, &weights) ||
        !qv_onnx_convolution_parts(reader, value, &weights, &parts) ||
        !finish(reader, &parts, LAYER_CONVOLUTION, value))
        return false;
    return !qv_onnx_has_input(reader, 2) ||
           (qv_onnx_constant_input(reader, 2, &bias) && qv_onnx_along(reader, &bias, value, 1) &&
            add_bias(reader, value, &bias));
}
