/* Operators that reshape, reorder, select or pad. */
#include "read/onnx/reader.h"

#include <string.h>

bool qv_onnx_identity(struct reader *reader, struct value *value, int variant)
{
    (void)reader;
    (void)value;
    (void)variant;
    return true;
}

bool qv_onnx_dropout(struct reader *reader, struct value *value, int variant)
{
    (void)value;
    (void)variant;
    double training = 0;
    return qv_onnx_number_input(reader, 2, &training) &&
           (training == 0 ||
            refuse(reader, "training mode is random; export the model for inference"));
}

static bool check_rank(struct reader *reader, size_t rank)
{
    return rank <= QV_MOST_AXES || refuse(reader, "more than the limit of %d axes", QV_MOST_AXES);
}

bool qv_onnx_shape_from(struct reader *reader, const struct integers *list, struct qv_shape *shape)
{
    if (!check_rank(reader, list->count))
        return false;
    *shape = (struct qv_shape){.rank = list->count};
    for (size_t k = 0; k < list->count; k++) {
        if (list->at[k] < 0)
            return refuse(reader, "a shape has the size %lld", (long long)list->at[k]);
        shape->axis[k] = (size_t)list->at[k];
    }
    return true;
}

bool qv_onnx_reshape(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers sizes;
    struct qv_shape shape;
    size_t open = SIZE_MAX;
    if (!qv_onnx_integers(reader, "shape", 1, &sizes))
        return false;
    for (size_t k = 0; k < sizes.count; k++) {
        if (sizes.at[k] == 0 && k < value->shape.rank && !qv_onnx_int(reader, "allowzero", 0))
            sizes.at[k] = (int64_t)value->shape.axis[k];
        if (sizes.at[k] == -1 && open == SIZE_MAX)
            sizes.at[open = k] = 1;
    }
    if (!qv_onnx_shape_from(reader, &sizes, &shape))
        return false;
    if (open != SIZE_MAX && qv_shape_size(&shape))
        shape.axis[open] = value->size / qv_shape_size(&shape);
    if (qv_shape_size(&shape) != value->size)
        return refuse(reader, "shape %s cannot become %s", qv_onnx_shape_text(&value->shape).text,
                      qv_onnx_shape_text(&shape).text);
    return qv_onnx_set_shape(&reader->lowering, value, &shape);
}

bool qv_onnx_flatten(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    int64_t given = qv_onnx_int(reader, "axis", 1);
    size_t axis = value->shape.rank;
    if (given != (int64_t)axis && !qv_onnx_axis(reader, given, value->shape.rank, &axis))
        return false;
    struct qv_shape shape = {2, {1, 1}};
    for (size_t k = 0; k < value->shape.rank; k++)
        shape.axis[k >= axis] *= value->shape.axis[k];
    return qv_onnx_set_shape(&reader->lowering, value, &shape);
}

bool qv_onnx_squeeze(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers axes;
    bool marked[QV_MOST_AXES] = {0};
    if (!qv_onnx_integers(reader, "axes", 1, &axes) ||
        !qv_onnx_axes(reader, &axes, value->shape.rank, marked))
        return false;
    struct qv_shape shape = {0};
    for (size_t k = 0; k < value->shape.rank; k++) {
        size_t size = value->shape.axis[k];
        if (marked[k] && size != 1)
            return refuse(reader, "axis %zu has %zu entries, not one", k, size);
        if (axes.count ? !marked[k] : size != 1)
            shape.axis[shape.rank++] = size;
    }
    return qv_onnx_set_shape(&reader->lowering, value, &shape);
}

bool qv_onnx_unsqueeze(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers axes;
    bool marked[QV_MOST_AXES] = {0};
    if (!qv_onnx_integers(reader, "axes", 1, &axes))
        return false;
    struct qv_shape shape = {.rank = value->shape.rank + axes.count};
    if (!check_rank(reader, shape.rank) || !qv_onnx_axes(reader, &axes, shape.rank, marked))
        return false;
    for (size_t k = 0, next = 0; k < shape.rank; k++)
        shape.axis[k] = marked[k] ? 1 : value->shape.axis[next++];
    return qv_onnx_set_shape(&reader->lowering, value, &shape);
}

/* onnxruntime transposes the stored weights instead, so the layer that reads them can be fused. */
static bool transpose_origin(struct reader *reader, const struct quantised *origin,
                             const size_t *order, struct value *value)
{
    struct quantised *moved = TAKE(&reader->lowering, struct quantised, 1);
    if (!moved)
        return false;
    *moved = *origin;
    for (size_t k = 0; k < value->shape.rank; k++)
        if ((int64_t)order[k] == origin->axis)
            moved->axis = (int64_t)k;
    value->origin = moved;
    bool transposed = qv_onnx_transpose(&reader->lowering, &moved->stored, order);
    moved->stored.fresh = false;
    return transposed;
}

bool qv_onnx_permute(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers given;
    bool marked[QV_MOST_AXES] = {0};
    size_t order[QV_MOST_AXES] = {0};
    size_t rank = value->shape.rank;
    if (!qv_onnx_integers(reader, "perm", NO_INPUT, &given) ||
        !qv_onnx_axes(reader, &given, rank, marked))
        return false;
    if (given.given && given.count != rank)
        return refuse(reader, "perm does not name all %zu axes", rank);
    for (size_t k = 0; k < rank; k++)
        order[k] = given.given ? (size_t)(given.at[k] + (int64_t)rank) % rank : rank - 1 - k;
    const struct quantised *origin = value->data ? value->origin : NULL;
    return qv_onnx_transpose(&reader->lowering, value, order) &&
           (!origin || transpose_origin(reader, origin, order, value));
}

static size_t size_from(const struct qv_shape *shape, size_t axis)
{
    size_t size = 1;
    for (size_t k = axis; k < shape->rank; k++)
        size *= shape->axis[k];
    return size;
}

/* Room for the source of each element of a result, once its shape is known to be within limits. */
static uint32_t *sources_for(struct reader *reader, const struct value *value,
                             const struct qv_shape *shape)
{
    struct value result = *value;
    return qv_onnx_set_shape(&reader->lowering, &result, shape)
               ? TAKE(&reader->lowering, uint32_t, result.size)
               : NULL;
}

bool qv_onnx_join(struct reader *reader, struct value *parts, size_t count, struct value *result)
{
    size_t axis;
    if (!qv_onnx_axis(reader, qv_onnx_int(reader, "axis", 1), parts->shape.rank, &axis))
        return false;
    struct qv_shape shape = parts->shape;
    for (size_t k = 1; k < count; k++) {
        if (parts[k].type != parts->type ||
            !qv_shape_joinable(&parts->shape, &parts[k].shape, axis))
            return refuse(reader, "its inputs differ in type or shape");
        shape.axis[axis] += parts[k].shape.axis[axis];
    }
    uint32_t *from = sources_for(reader, parts, &shape);
    if (!from)
        return false;
    size_t row = size_from(&shape, axis);
    for (size_t k = 0, first = 0, offset = 0; k < count; first += parts[k++].size) {
        size_t width = size_from(&parts[k].shape, axis);
        for (size_t i = 0; i < parts[k].size; i++)
            from[i / width * row + offset + i % width] = (uint32_t)(first + i);
        offset += width;
    }
    return qv_onnx_gather(&reader->lowering, parts, count, from, 0, &shape, result);
}

bool qv_onnx_concat(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    size_t count = reader->node->n_input;
    struct value *parts = TAKE(&reader->lowering, struct value, count);
    for (size_t k = 0; parts && k < count; k++)
        if (!qv_onnx_input(reader, k, &parts[k]))
            return false;
    return parts && qv_onnx_join(reader, parts, count, value);
}

static int64_t slice_end(int64_t given, int64_t size, int64_t least, int64_t most)
{
    int64_t place = given < 0 ? given + size : given;
    return place > most ? most : place < least ? least : place;
}

bool qv_onnx_slice(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers starts, ends, axes, steps;
    bool marked[QV_MOST_AXES] = {0};
    if (!qv_onnx_integers(reader, "starts", 1, &starts) ||
        !qv_onnx_integers(reader, "ends", 2, &ends) ||
        !qv_onnx_integers(reader, "axes", 3, &axes) || !qv_onnx_integers(reader, NULL, 4, &steps) ||
        !qv_onnx_axes(reader, &axes, value->shape.rank, marked))
        return false;
    if (ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        return refuse(reader, "starts, ends, axes and steps differ in length");
    struct qv_shape shape = value->shape;
    int64_t stride[QV_MOST_AXES];
    int64_t first = 0;
    qv_onnx_strides(&shape, stride);
    for (size_t k = 0; k < starts.count; k++) {
        size_t axis;
        int64_t step = steps.given ? steps.at[k] : 1;
        if (!qv_onnx_axis(reader, axes.given ? axes.at[k] : (int64_t)k, shape.rank, &axis))
            return false;
        if (step == 0)
            return refuse(reader, "a step is 0");
        int64_t size = (int64_t)shape.axis[axis];
        int64_t back = step < 0;
        int64_t start = slice_end(starts.at[k], size, 0, size - back);
        int64_t end = slice_end(ends.at[k], size, -back, size - back);
        int64_t span = back ? start - end : end - start;
        shape.axis[axis] = size && span > 0 ? (size_t)((span - 1) / (back ? -step : step)) + 1 : 0;
        first += start * stride[axis];
        stride[axis] *= shape.axis[axis] > 1 ? step : 0;
    }
    uint32_t *from = qv_onnx_strided(&reader->lowering, &shape, stride, first);
    return from && qv_onnx_gather(&reader->lowering, value, 1, from, 0, &shape, value);
}

bool qv_onnx_take_along(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct value picks;
    size_t axis;
    if (!qv_onnx_constant_input(reader, 1, &picks) ||
        !qv_onnx_axis(reader, qv_onnx_int(reader, "axis", 0), value->shape.rank, &axis) ||
        !check_rank(reader, value->shape.rank + picks.shape.rank - 1))
        return false;
    struct qv_shape shape = value->shape;
    shape.rank = axis;
    for (size_t k = 0; k < picks.shape.rank; k++)
        shape.axis[shape.rank++] = picks.shape.axis[k];
    for (size_t k = axis + 1; k < value->shape.rank; k++)
        shape.axis[shape.rank++] = value->shape.axis[k];
    uint32_t *from = sources_for(reader, value, &shape);
    size_t inner = size_from(&value->shape, axis + 1);
    size_t size = value->shape.axis[axis];
    for (size_t i = 0, count = qv_shape_size(&shape); from && i < count; i++) {
        double given = picks.data[i / inner % picks.size];
        if (!(given >= -(double)size && given < (double)size) || given != floor(given))
            return refuse(reader, "index %g lies outside an axis of %zu", given, size);
        size_t place = (size_t)(given < 0 ? given + (double)size : given);
        from[i] = (uint32_t)((i / inner / picks.size * size + place) * inner + i % inner);
    }
    return from && qv_onnx_gather(&reader->lowering, value, 1, from, 0, &shape, value);
}

bool qv_onnx_expand(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct integers sizes;
    struct qv_shape shape;
    return qv_onnx_integers(reader, NULL, 1, &sizes) &&
           qv_onnx_shape_from(reader, &sizes, &shape) &&
           qv_onnx_broadcast(&reader->lowering, &value->shape, &shape, &shape) &&
           qv_onnx_stretch(reader, value, &shape);
}

enum padding { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP, PAD_COUNT };

/* The entry that fills a place on an axis, or -1 for the constant. */
static int64_t padded_place(enum padding mode, int64_t place, int64_t size)
{
    if (place >= 0 && place < size)
        return place;
    if (mode == PAD_CONSTANT || size == 0)
        return -1;
    if (mode == PAD_EDGE || size == 1)
        return place < 0 ? 0 : size - 1;
    int64_t period = mode == PAD_WRAP ? size : 2 * size - 2;
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

static bool read_pads(struct reader *reader, enum padding mode, struct qv_shape *shape,
                      int64_t *before)
{
    struct integers pads, axes;
    bool marked[QV_MOST_AXES] = {0};
    if (!qv_onnx_integers(reader, reader->opset < 2 ? "paddings" : "pads", 1, &pads) ||
        !qv_onnx_integers(reader, NULL, 3, &axes) ||
        !qv_onnx_axes(reader, &axes, shape->rank, marked))
        return false;
    size_t count = axes.given ? axes.count : shape->rank;
    if (pads.count != 2 * count)
        return refuse(reader, "%zu pads do not fit %zu axes", pads.count, count);
    for (size_t k = 0; k < count; k++) {
        size_t axis = axes.given ? (size_t)(axes.at[k] + (int64_t)shape->rank) % shape->rank : k;
        int64_t size = (int64_t)shape->axis[axis] + pads.at[k] + pads.at[count + k];
        if (size < 0 || (mode != PAD_CONSTANT && (pads.at[k] < 0 || pads.at[count + k] < 0)))
            return refuse(reader, "negative pads need mode=constant, and must leave something");
        before[axis] = pads.at[k];
        shape->axis[axis] = (size_t)size;
    }
    return true;
}

bool qv_onnx_pad(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    static const char *const modes[] = {"constant", "edge", "reflect", "wrap"};
    const char *name = qv_onnx_text(reader, "mode", "constant");
    enum padding mode = PAD_CONSTANT;
    while (mode < PAD_COUNT && strcmp(name, modes[mode]) != 0)
        mode++;
    if (mode == PAD_COUNT)
        return refuse(reader, "mode=%s is not supported", name);
    double fill = qv_onnx_float(reader, "value", 0);
    struct qv_shape shape = value->shape;
    int64_t before[QV_MOST_AXES] = {0};
    int64_t stride[QV_MOST_AXES];
    qv_onnx_strides(&shape, stride);
    if (!qv_onnx_number_input(reader, 2, &fill) || !read_pads(reader, mode, &shape, before))
        return false;
    uint32_t *from = sources_for(reader, value, &shape);
    size_t count = qv_shape_size(&shape);
    if (!from || !qv_onnx_spend(&reader->lowering, (double)(count * shape.rank)))
        return false;
    for (size_t i = 0; i < count; i++)
        for (size_t k = shape.rank, rest = i; k-- > 0 && from[i] != NO_ELEMENT;
             rest /= shape.axis[k]) {
            int64_t place = padded_place(mode, (int64_t)(rest % shape.axis[k]) - before[k],
                                         (int64_t)value->shape.axis[k]);
            from[i] = place < 0 ? NO_ELEMENT : from[i] + (uint32_t)(place * stride[k]);
        }
    return qv_onnx_gather(&reader->lowering, value, 1, from, fill, &shape, value);
}
