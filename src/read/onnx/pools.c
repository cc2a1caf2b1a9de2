/* Windows over images: their geometry, pools and reductions. */
#include "read/onnx/reader.h"

#include <string.h>

struct geometry {
    struct integers strides, dilations, pads;
    const char *automatic;
};

static bool read_geometry(struct reader *reader, size_t axes, struct geometry *geometry)
{
    geometry->automatic = qv_onnx_text(reader, "auto_pad", "NOTSET");
    if (!qv_onnx_integers(reader, "strides", NO_INPUT, &geometry->strides) ||
        !qv_onnx_integers(reader, "dilations", NO_INPUT, &geometry->dilations) ||
        !qv_onnx_integers(reader, "pads", NO_INPUT, &geometry->pads))
        return false;
    return ((!geometry->strides.count || geometry->strides.count == axes) &&
            (!geometry->dilations.count || geometry->dilations.count == axes) &&
            (!geometry->pads.count || geometry->pads.count == 2 * axes)) ||
           refuse(reader, "strides, dilations or pads do not fit %zu axes", axes);
}

static bool within(int64_t number, int64_t least)
{
    return number >= least && number <= MOST_ACTIVATION_ELEMENTS;
}

static bool lay_axis(struct reader *reader, const struct geometry *geometry,
                     const struct integers *kernel, size_t k, int64_t size, struct qv_axis *axis)
{
    int64_t stride = geometry->strides.count ? geometry->strides.at[k] : 1;
    int64_t dilation = geometry->dilations.count ? geometry->dilations.at[k] : 1;
    int64_t before = geometry->pads.at[k];
    int64_t after = geometry->pads.at[kernel->count + k];
    if (!within(kernel->at[k], 1) || !within(stride, 1) || !within(dilation, 1) ||
        !within(before, 0) || !within(after, 0) || !within((kernel->at[k] - 1) * dilation, 0))
        return refuse(reader, "a kernel, stride, dilation or pad is out of range");
    int64_t reach = (kernel->at[k] - 1) * dilation + 1;
    const char *automatic = geometry->automatic;
    bool lower = !strcmp(automatic, "SAME_LOWER");
    if (lower || !strcmp(automatic, "SAME_UPPER")) {
        int64_t total = (size - 1) / stride * stride + reach - size;
        if (dilation > 1 || total < -1)
            return refuse(reader,
                          "runtimes disagree on auto_pad=%s with this dilation or stride; "
                          "give explicit pads",
                          automatic);
        total = total > 0 ? total : 0;
        before = (total + lower) / 2;
        after = total - before;
    } else if (!strcmp(automatic, "VALID")) {
        before = after = 0;
    } else if (*automatic && strcmp(automatic, "NOTSET") != 0) {
        return refuse(reader, "auto_pad=%s is not supported", automatic);
    }
    int64_t room = size + before + after - reach;
    if (room < 0)
        return refuse(reader, "the kernel is larger than the image");
    int64_t count = room / stride + 1;
    if (qv_onnx_int(reader, "ceil_mode", 0) && room % stride && count * stride < size + before)
        count++;
    *axis = (struct qv_axis){(uint32_t)size,     (uint32_t)kernel->at[k], (uint32_t)stride,
                             (uint32_t)dilation, (uint32_t)before,        (uint32_t)count};
    return true;
}

bool qv_onnx_window(struct reader *reader, struct value *image, const struct integers *kernel,
                    size_t filters, struct qv_window *window, struct value *result)
{
    struct lowering *lowering = &reader->lowering;
    struct qv_shape shape = image->shape;
    struct geometry geometry;
    if (image->data || shape.rank < 3 || shape.rank > 4 || shape.axis[0] != 1 ||
        kernel->count != shape.rank - 2)
        return refuse(reader, "it is supported on one image with 1 or 2 spatial axes, not on %s",
                      qv_onnx_shape_text(&shape).text);
    if (!read_geometry(reader, kernel->count, &geometry))
        return false;
    *window = qv_window_pointwise(1, shape.axis[1]);
    reader->first_channels = reader->first_channels ? reader->first_channels : shape.axis[1];
    size_t last = shape.rank - 1;
    for (size_t k = 0; k < kernel->count; k++) {
        struct qv_axis *axis = k + 1 < kernel->count ? &window->y : &window->x;
        if (!lay_axis(reader, &geometry, kernel, k, (int64_t)image->shape.axis[k + 2], axis))
            return false;
        shape.axis[k + 1] = axis->count;
    }
    shape.axis[last] = filters;
    *result = (struct value){.type = image->type, .name = image->name};
    return qv_onnx_set_shape(lowering, result, &shape) &&
           qv_onnx_spend(lowering, (double)result->size * (double)qv_window_taps(window) / 4) &&
           qv_onnx_move_axis(lowering, result, last, 1) &&
           qv_onnx_move_axis(lowering, image, 1, last) && qv_onnx_arrange(lowering, image);
}

/* A zero point and a positive scale per channel keep the order of values, so they stay pending. */
static bool take_maximum(struct reader *reader, struct value *source,
                         const struct qv_window *window, struct value *result)
{
    struct lowering *lowering = &reader->lowering;
    size_t period = qv_onnx_chain_period(&source->chain, 1);
    bool keeps_order = window->channels % period == 0;
    for (size_t i = 0; i < period; i++)
        keeps_order &= qv_onnx_scale(source, i) > 0;
    if (!keeps_order && !qv_onnx_settle_fully(lowering, source))
        return false;
    result->chain = source->chain;
    const struct qv_node *from = &lowering->graph->nodes[source->node];
    return qv_onnx_add_node(lowering, result,
                            (struct qv_node){.kind = QV_MAX,
                                             .scale = from->scale,
                                             .zero = from->zero,
                                             .pool = {source->node, *window}});
}

static bool window_term(struct reader *reader, struct value *source, const struct qv_window *window,
                        struct addend *addend)
{
    size_t count = qv_window_taps(window) * window->channels;
    double *weight = qv_onnx_keep(&reader->lowering, count);
    if (!weight)
        return false;
    *addend = (struct addend){source, qv_term_window_sum(0, window, 1, weight)};
    return window->channels % qv_onnx_chain_period(&source->chain, 1) == 0 ||
           qv_onnx_settle_fully(&reader->lowering, source);
}

/* The number of cells that each window averages. */
static bool divisors(struct reader *reader, const struct qv_window *window, struct list *list)
{
    *list = list_of((double)qv_window_taps(window));
    if (qv_onnx_int(reader, "count_include_pad", 0))
        return true;
    size_t size = qv_window_cells(window) * window->channels;
    double *count = TAKE(&reader->lowering, double, size);
    for (size_t i = 0; count && i < size; i++) {
        struct qv_tap tap = qv_tap_first(window, i / window->channels);
        count[i] = tap.valid ? (double)((tap.y_end - tap.y) * (tap.x_end - tap.x)) : 0;
    }
    *list = count ? qv_onnx_list_shortest(count, size) : *list;
    return count != NULL;
}

static bool pool_with(struct reader *reader, struct value *source, const struct qv_window *window,
                      enum pooling pooling, struct value *result)
{
    struct addend addend;
    if (pooling == POOL_MAX)
        return take_maximum(reader, source, window, result);
    if (!type_float(source->type))
        return refuse(reader, "it is supported on floats, not on integer tensors");
    struct step divide = {STEP_DIVIDE, .a = list_of(1), .quantises = pooling == POOL_QUANTISED_MEAN,
                          .fused = pooling == POOL_MEAN};
    return (pooling == POOL_SUM || divisors(reader, window, &divide.a)) &&
           window_term(reader, source, window, &addend) &&
           qv_onnx_sum(&reader->lowering, &addend, 1, LAYER_OTHER, result) &&
           qv_onnx_push(&reader->lowering, result, divide);
}

/* Whether ceil_mode lets a window reach beyond the padding. */
static bool overhangs(const struct qv_axis *axis, const struct integers *pads, size_t from_end)
{
    int64_t after = pads->count > 2 * from_end ? pads->at[pads->count - 1 - from_end] : 0;
    return (int64_t)(axis->count - 1) * axis->stride +
               (int64_t)(axis->kernel - 1) * axis->dilation >=
           axis->pad + axis->size + after;
}

bool qv_onnx_pool(struct reader *reader, struct value *value, int variant)
{
    struct integers kernel, pads;
    struct qv_window window;
    struct value source = *value;
    if (!qv_onnx_integers(reader, "kernel_shape", NO_INPUT, &kernel) ||
        !qv_onnx_integers(reader, "pads", NO_INPUT, &pads) ||
        !qv_onnx_window(reader, &source, &kernel, source.shape.axis[1], &window, value))
        return false;
    if (qv_onnx_int(reader, "count_include_pad", 0) && qv_onnx_int(reader, "ceil_mode", 0) &&
        (overhangs(&window.x, &pads, 0) || overhangs(&window.y, &pads, 1)))
        return refuse(reader, "runtimes disagree on ceil_mode=1 with count_include_pad=1");
    return pool_with(reader, &source, &window, variant, value);
}

bool qv_onnx_pool_is_global(struct reader *reader, const struct qv_shape *image, bool *global)
{
    struct integers kernel;
    struct geometry geometry;
    if (!qv_onnx_integers(reader, "kernel_shape", NO_INPUT, &kernel))
        return false;
    *global = kernel.count + 2 == image->rank;
    if (*global && !read_geometry(reader, kernel.count, &geometry))
        return false;
    for (size_t k = 0; *global && k < kernel.count; k++) {
        struct qv_axis axis;
        if (!lay_axis(reader, &geometry, &kernel, k, (int64_t)image->axis[k + 2], &axis))
            return false;
        *global = axis.kernel == axis.size && axis.count == 1 && axis.pad == 0 &&
                  geometry.pads.at[kernel.count + k] == 0;
    }
    return true;
}

/* Puts the reduced axes first, as the cells of one window whose channels are the other axes. */
static bool reduction_window(struct reader *reader, struct value *source, const bool *reduced,
                             bool keep_axes, struct qv_window *window, struct value *result)
{
    size_t order[QV_MOST_AXES];
    size_t count = 0;
    struct qv_shape shape = {0};
    if (source->data)
        return refuse(reader, "it is not supported on constants");
    for (size_t k = 0; k < source->shape.rank; k++)
        if (reduced[k])
            order[count++] = k;
    for (size_t k = 0; k < source->shape.rank; k++) {
        if (!reduced[k])
            order[count++] = k;
        if (!reduced[k] || keep_axes)
            shape.axis[shape.rank++] = reduced[k] ? 1 : source->shape.axis[k];
    }
    *result = (struct value){.type = source->type, .name = source->name};
    if (!qv_onnx_set_shape(&reader->lowering, result, &shape))
        return false;
    *window = qv_window_pointwise(source->size / result->size, result->size);
    window->x.kernel = window->x.size;
    window->x.count = 1;
    return qv_onnx_transpose(&reader->lowering, source, order) &&
           qv_onnx_arrange(&reader->lowering, source);
}

static const bool spatial[QV_MOST_AXES] = {false, false, true, true, true, true, true, true};

bool qv_onnx_global_pool(struct reader *reader, struct value *value, int variant)
{
    struct value source = *value;
    struct qv_window window;
    return reduction_window(reader, &source, spatial, true, &window, value) &&
           pool_with(reader, &source, &window, variant, value);
}

bool qv_onnx_channel_totals(struct reader *reader, struct value *value, double zero)
{
    struct value source = *value;
    struct qv_window window;
    struct addend addend;
    if (!reduction_window(reader, &source, spatial, true, &window, value) ||
        !qv_onnx_settle_fully(&reader->lowering, &source) ||
        !window_term(reader, &source, &window, &addend))
        return false;
    addend.term.zero = zero;
    return qv_onnx_integer_sum(&reader->lowering, &addend, 1, 32, value);
}

bool qv_onnx_reduce(struct reader *reader, struct value *value, int variant)
{
    struct integers axes;
    bool reduced[QV_MOST_AXES] = {0};
    struct value source = *value;
    struct qv_window window;
    if (!qv_onnx_integers(reader, "axes", 1, &axes) ||
        !qv_onnx_axes(reader, &axes, value->shape.rank, reduced))
        return false;
    if (!axes.count && qv_onnx_int(reader, "noop_with_empty_axes", 0))
        return true;
    for (size_t k = 0; !axes.count && k < QV_MOST_AXES; k++)
        reduced[k] = true;
    return reduction_window(reader, &source, reduced, qv_onnx_int(reader, "keepdims", 1), &window,
                            value) &&
           pool_with(reader, &source, &window, variant, value);
}
