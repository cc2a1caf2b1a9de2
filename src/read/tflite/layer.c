/* The layers with trained weights. Each is one sum, and then its rescaling or activation. */
#include "read/tflite/reader.h"

#include <string.h>

enum { WINDOW_PADDING, WINDOW_STRIDE_X, WINDOW_STRIDE_Y };
enum { PADDING_SAME, PADDING_VALID };
enum { DENSE_ACTIVATION, DENSE_FORMAT, DENSE_KEEP_AXES, DENSE_BIAS_TYPE = 4, DENSE_SPEC };
enum { CONV_ACTIVATION = 3, CONV_DILATION_X, CONV_DILATION_Y, CONV_BIAS_TYPE };
enum { DEPTHWISE_MULTIPLIER = 3, DEPTHWISE_ACTIVATION, DEPTHWISE_DILATION_X, DEPTHWISE_DILATION_Y };

struct layer {
    const struct tflite_tensor *input;
    struct tflite_tensor *weights, *bias;
    struct qv_term term;
    int activation_field;
    bool dense;
    bool filters_last; /* in the file's weights; otherwise they are the first axis */
    bool narrow_asked; /* the options ask for a sum of 32 bits even on int16 */
    bool wide;         /* the sum has 64 bits */
};

static bool complete_axis(struct qv_axis *axis, size_t size, size_t stride, bool same)
{
    axis->size = (uint32_t)size;
    axis->stride = (uint32_t)stride;
    /* The kernels keep these in 16 bits. */
    if (axis->kernel < 1 || axis->kernel > INT32_MAX || axis->stride < 1 ||
        axis->stride > INT16_MAX || axis->dilation < 1 || axis->dilation > INT16_MAX)
        return false;
    int64_t reach = (int64_t)(axis->kernel - 1) * axis->dilation + 1;
    int64_t count = ((int64_t)size + axis->stride - (same ? 1 : reach)) / axis->stride;
    int64_t excess = (count - 1) * axis->stride + reach - (int64_t)size;
    axis->count = (uint32_t)count;
    axis->pad = excess > 0 ? (uint32_t)(excess / 2) : 0;
    return count > 0 && excess / 2 <= INT16_MAX;
}

bool qv_tflite_window(struct tflite_reader *reader, const struct tflite_op *op, size_t filters,
                      struct qv_window *window)
{
    const struct qv_shape *shape = &op->inputs[0]->shape;
    if (shape->rank != 4)
        return qv_fail(reader->error, "its input needs 4 axes, and has %zu", shape->rank);
    int padding = qv_tflite_flag(op, WINDOW_PADDING);
    bool same = padding == PADDING_SAME;
    if ((!same && padding != PADDING_VALID) ||
        !complete_axis(&window->y, shape->axis[1], qv_tflite_option(op, WINDOW_STRIDE_Y, 0),
                       same) ||
        !complete_axis(&window->x, shape->axis[2], qv_tflite_option(op, WINDOW_STRIDE_X, 0), same))
        return qv_fail(reader->error, "its kernel, stride, dilation or padding is out of range");
    window->channels = (uint32_t)shape->axis[3];
    struct qv_shape result = {
        4, {shape->axis[0], window->y.count, window->x.count, filters ? filters : shape->axis[3]}};
    if (shape->axis[0] != 1) {
        /* Images that lie one below the other are one image to a window that is one row high. */
        if (window->y.kernel != 1 || window->y.stride != 1)
            return qv_fail(reader->error,
                           "a batch of %zu images is not supported; convert the "
                           "model with a fixed batch size of 1",
                           shape->axis[0]);
        window->y.size = window->y.count = (uint32_t)(shape->axis[0] * shape->axis[1]);
    }
    return qv_tflite_set_shape(reader, op->outputs[0], &result);
}

static bool check_types(struct tflite_reader *reader, const struct layer *layer)
{
    enum tflite_type type = layer->input->type;
    unsigned weights = type == TFLITE_FLOAT32 || type == TFLITE_UINT8
                           ? 1U << type
                           : 1 << TFLITE_INT8 | 1 << TFLITE_INT4;
    unsigned bias = type == TFLITE_FLOAT32 ? TFLITE_FLOATS
                    : type != TFLITE_INT16 ? 1 << TFLITE_INT32
                    : layer->filters_last  ? 1 << TFLITE_INT64
                                           : TFLITE_INDICES;
    if (!qv_tflite_is(layer->weights, weights))
        return qv_fail(reader->error, "%s weights on %s activations are not supported",
                       qv_tflite_type_name(layer->weights->type), qv_tflite_type_name(type));
    if (layer->bias && !qv_tflite_is(layer->bias, bias))
        return qv_fail(reader->error, "a bias of %s on %s activations is not supported",
                       qv_tflite_type_name(layer->bias->type), qv_tflite_type_name(type));
    if (layer->bias && layer->bias->size != layer->term.filters)
        return qv_fail(reader->error, "it has %zu biases for %u channels", layer->bias->size,
                       layer->term.filters);
    return true;
}

/* Only the kernels for one weight scale subtract a zero point from the weights. */
static bool check_scales(struct tflite_reader *reader, const struct layer *layer)
{
    const struct tflite_tensor *weights = layer->weights;
    size_t count = weights->scales.count;
    bool legacy = weights->type == TFLITE_UINT8;
    int64_t axis = layer->filters_last ? 3 : 0;
    if (count != 1 && (legacy || count != layer->term.filters || weights->quantised_axis != axis))
        return qv_fail(reader->error, "its weights need one scale%s, and have %zu",
                       legacy ? "" : " or one for each channel of the result", count);
    bool offset = legacy || (layer->dense && count == 1 && layer->input->type == TFLITE_INT8);
    for (size_t k = 0; !offset && k < weights->zeros.count; k++)
        if (qv_flat_integer_at(weights->zeros, k) != 0)
            return qv_fail(reader->error, "its weights need a zero point of 0");
    return true;
}

static bool load_weights(struct tflite_reader *reader, struct layer *layer)
{
    const double *stored = qv_tflite_values(reader, layer->weights);
    double *weight = stored ? TFLITE_KEEP(reader, double, layer->weights->size) : NULL;
    if (!weight)
        return false;
    size_t filters = layer->term.filters;
    size_t row = layer->weights->size / filters;
    for (size_t k = 0; k < row; k++)
        for (size_t f = 0; f < filters; f++)
            weight[k * filters + f] =
                stored[layer->filters_last ? k * filters + f : f * row + k] - layer->weights->zero;
    layer->term.weight = weight;
    layer->term.trained = true;
    return true;
}

/* Whether another operand lies in some of the same bytes of the file. */
static bool is_shared(const struct tflite_reader *reader, struct qv_bytes data)
{
    size_t uses = 0;
    for (const struct tflite_op *op = reader->ops; op < reader->ops + reader->op_count; op++)
        for (size_t k = 0; k < op->input_count; k++) {
            const struct tflite_tensor *other = op->inputs[k];
            uses += other && other->data.size && other->data.data < data.data + data.size &&
                    data.data < other->data.data + other->data.size;
        }
    return uses > 1;
}

static bool note_storage(struct tflite_reader *reader, const struct layer *layer)
{
    const struct tflite_tensor *weights = layer->weights;
    struct qv_model *model = reader->model;
    struct qv_arena *arena = &reader->graph->arena;
    if (weights->type == TFLITE_FLOAT32 || !weights->data.size)
        return true;
    struct qv_stored_weights stored = {
        .weight = layer->term.weight,
        .name = qv_arena_text(arena, weights->name, strlen(weights->name)),
        .shape = weights->shape,
        .filters_last = layer->filters_last,
        .offset = (size_t)(weights->data.data - reader->file.bytes.data),
        .bits = weights->type == TFLITE_INT4 ? 4 : 8,
        .is_signed = weights->type != TFLITE_UINT8,
        .zero = weights->zero,
        .shared = is_shared(reader, weights->data)};
    struct qv_stored_weights *list =
        qv_arena_grow(arena, model->stored, model->stored_count, sizeof stored);
    if (!list || !stored.name)
        return qv_fail_memory(reader->error);
    model->stored = list;
    list[model->stored_count++] = stored;
    return true;
}

static bool load_bias(struct tflite_reader *reader, const struct layer *layer,
                      struct qv_affine *affine)
{
    if (!layer->bias)
        return true;
    const double *stored = qv_tflite_values(reader, layer->bias);
    double *bias = stored ? TFLITE_KEEP(reader, double, layer->bias->size) : NULL;
    for (size_t f = 0; bias && f < layer->bias->size; f++)
        bias[f] = stored[f];
    affine->period = layer->bias->size;
    affine->bias = bias;
    return bias != NULL;
}

/* The kernels for a 64-bit sum round the multiplier to 15 bits, and the product once. */
static bool shorten(struct tflite_reader *reader, struct qv_rule *rule)
{
    rule->multiplier = qv_tflite_shorten(rule->multiplier);
    rule->rounding = QV_ROUND_SINGLE;
    return rule->exponent < 8 ||
           qv_fail(reader->error, "its scales give a factor of 128 or more on a 64-bit sum");
}

static qv_id rescale(struct tflite_reader *reader, const struct tflite_op *op,
                     const struct layer *layer, struct qv_affine affine, struct qv_range clamp)
{
    const struct tflite_tensor *input = layer->input;
    size_t period = layer->weights->scales.count;
    bool legacy = input->type == TFLITE_UINT8;
    bool narrow_product =
        period == 1 && (layer->dense || legacy) && qv_tflite_narrow(reader, op, TFLITE_IN_BOTH);
    struct qv_table *tables = TFLITE_KEEP(reader, struct qv_table, period);
    if (!tables)
        return QV_NO_NODE;
    for (size_t k = 0; k < period; k++) {
        double product = (double)input->scale * qv_flat_float_at(layer->weights->scales, k);
        double factor = (narrow_product ? (float)product : product) / (double)op->outputs[0]->scale;
        if (!qv_tflite_rule(reader, op, legacy ? QV_ROUND_DOUBLE : qv_tflite_rounding(reader),
                            factor, clamp, &tables[k].rule) ||
            (layer->wide && !shorten(reader, &tables[k].rule)))
            return QV_NO_NODE;
    }
    affine.bits = layer->wide ? 64 : 32;
    qv_id result = qv_tflite_rescale(reader, op, affine, tables, period);
    if (result != QV_NO_NODE && period == 1)
        reader->graph->nodes[result - 1].scale = (double)input->scale * layer->weights->scale;
    return result;
}

/* The runtimes tell the width of a sum of int16 values in different ways, and those that would
 * misread the bias are refused. */
static bool choose_width(struct tflite_reader *reader, const struct tflite_op *op,
                         struct layer *layer)
{
    enum qv_runtime runtime = reader->graph->runtime;
    layer->wide = layer->bias ? layer->bias->type != TFLITE_INT32 : !layer->narrow_asked;
    if (!qv_tflite_on_micro(reader, op) && layer->wide == layer->narrow_asked)
        return qv_fail(reader->error, "its bias is not of the type that its options name");
    if (runtime != QV_CMSIS_NN && runtime != QV_CMSIS_NN_SINGLE)
        return true;
    if (layer->dense && !layer->wide)
        return qv_fail(reader->error, "CMSIS-NN has no 32-bit sum for it on int16");
    if (!layer->dense && !layer->filters_last && !layer->bias && layer->wide)
        return qv_fail(reader->error, "on int16 it needs a bias, or its rounding under CMSIS-NN "
                                      "depends on how the firmware registers the kernel");
    return !layer->dense || layer->weights->scales.count == 1 ||
           qv_tflite_stand_in(reader, "int16 FULLY_CONNECTED with a scale per channel on CMSIS-NN");
}

static bool lower_layer(struct tflite_reader *reader, const struct tflite_op *op,
                        struct layer *layer)
{
    layer->bias = op->input_count > 2 ? op->inputs[2] : NULL;
    if (layer->input->type == TFLITE_INT16 && !choose_width(reader, op, layer))
        return false;
    layer->term.source = layer->input->node;
    layer->term.zero = layer->input->zero;
    bool real = layer->input->type == TFLITE_FLOAT32;
    struct qv_affine affine = {.term_count = 1, .terms = &layer->term};
    struct qv_range clamp;
    if (!check_types(reader, layer) || !(real || check_scales(reader, layer)) ||
        !load_weights(reader, layer) || !note_storage(reader, layer) ||
        !load_bias(reader, layer, &affine) ||
        !qv_tflite_activation(reader, op, layer->activation_field, &clamp))
        return false;
    qv_id result = real
                       ? qv_tflite_clip(reader, op, qv_tflite_sum(reader, op, false, affine), clamp)
                       : rescale(reader, op, layer, affine, clamp);
    return qv_tflite_bind(reader, op->outputs[0], result);
}

bool qv_tflite_fully_connected(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct layer layer = {.input = op->inputs[0],
                          .weights = op->inputs[1],
                          .activation_field = DENSE_ACTIVATION,
                          .dense = true,
                          .narrow_asked = qv_tflite_flag(op, DENSE_BIAS_TYPE) == TFLITE_INT32};
    const struct qv_shape *weights = &layer.weights->shape;
    if (qv_tflite_flag(op, DENSE_FORMAT) || qv_flat_child(op->options, DENSE_SPEC).at)
        return qv_fail(reader->error, "shuffled or specially quantized weights are not supported");
    if (weights->rank != 2 || !layer.weights->size || layer.input->size % weights->axis[1])
        return qv_fail(reader->error, "its weights do not fit an input of %zu values",
                       layer.input->size);
    size_t rows = layer.input->size / weights->axis[1];
    struct qv_shape result = {2, {rows, weights->axis[0]}};
    if (qv_tflite_flag(op, DENSE_KEEP_AXES)) {
        result = layer.input->shape;
        if (!result.rank || result.axis[result.rank - 1] != weights->axis[1])
            return qv_fail(reader->error, "its weights do not fit the last axis of its input");
        result.axis[result.rank - 1] = weights->axis[0];
    }
    layer.term = (struct qv_term){.window = qv_window_pointwise(rows, weights->axis[1]),
                                  .groups = 1,
                                  .filters = (uint32_t)weights->axis[0]};
    return qv_tflite_set_shape(reader, op->outputs[0], &result) && lower_layer(reader, op, &layer);
}

/* Moves an axis onto the cells inside a padding. False if some window would then miss them. */
static bool unpad_axis(struct qv_axis *axis, size_t size, uint32_t before)
{
    axis->size = (uint32_t)size;
    axis->pad += before;
    return axis->pad <= (uint64_t)(axis->kernel - 1) * axis->dilation &&
           (uint64_t)(axis->count - 1) * axis->stride < size + axis->pad;
}

/* Reads through an explicit padding, which is what a convolution assumes outside its source. */
static void skip_padding(struct layer *layer)
{
    const struct tflite_tensor *padded = layer->input;
    const struct tflite_tensor *image = padded->unpadded;
    struct qv_window window = layer->term.window;
    if (image && unpad_axis(&window.y, image->shape.axis[1], padded->pad_top) &&
        unpad_axis(&window.x, image->shape.axis[2], padded->pad_left)) {
        layer->input = image;
        layer->term.window = window;
    }
}

/* `dilation` is the field for x, and that for y follows it. */
static bool lower_convolution(struct tflite_reader *reader, const struct tflite_op *op,
                              struct layer *layer, int dilation)
{
    const struct qv_shape *weights = &layer->weights->shape;
    if (weights->rank != 4 || !layer->weights->size)
        return qv_fail(reader->error, "its weights need 4 axes, none of them empty");
    struct qv_term *term = &layer->term;
    term->filters = (uint32_t)weights->axis[layer->filters_last ? 3 : 0];
    term->window.y.kernel = (uint32_t)weights->axis[1];
    term->window.x.kernel = (uint32_t)weights->axis[2];
    term->window.x.dilation = (uint32_t)qv_tflite_option(op, dilation, 1);
    term->window.y.dilation = (uint32_t)qv_tflite_option(op, dilation + 1, 1);
    if (!qv_tflite_window(reader, op, term->filters, &term->window))
        return false;
    size_t depth = weights->axis[layer->filters_last ? 0 : 3];
    term->groups = (uint32_t)(term->window.channels / depth);
    if (!term->groups || term->window.channels % depth || term->filters % term->groups ||
        (layer->filters_last && depth != 1))
        return qv_fail(reader->error, "its weights do not fit an input of %u channels",
                       term->window.channels);
    skip_padding(layer);
    return lower_layer(reader, op, layer);
}

bool qv_tflite_conv(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct layer layer = {.input = op->inputs[0],
                          .weights = op->inputs[1],
                          .activation_field = CONV_ACTIVATION,
                          .narrow_asked = qv_tflite_flag(op, CONV_BIAS_TYPE) == TFLITE_INT32};
    return lower_convolution(reader, op, &layer, CONV_DILATION_X);
}

bool qv_tflite_depthwise(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct layer layer = {.input = op->inputs[0],
                          .weights = op->inputs[1],
                          .activation_field = DEPTHWISE_ACTIVATION,
                          .filters_last = true};
    if (!lower_convolution(reader, op, &layer, DEPTHWISE_DILATION_X))
        return false;
    /* TFLite works the multiplier out, and TFLite Micro believes the options. */
    int32_t stated = qv_tflite_option(op, DEPTHWISE_MULTIPLIER, 0);
    return (int64_t)stated * layer.term.groups == layer.term.filters ||
           !qv_tflite_on_micro(reader, op) ||
           qv_fail(reader->error, "its depth multiplier of %d does not fit its weights", stated);
}
