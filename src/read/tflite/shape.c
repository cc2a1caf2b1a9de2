/* Operators that read or change only a shape, and so add no node. */
#include "read/tflite/reader.h"

#include <string.h>

enum { RESHAPE_SHAPE, SQUEEZE_AXES = 0 };

bool qv_tflite_integers(struct tflite_reader *reader, struct tflite_tensor *tensor, size_t least,
                        size_t most, int64_t *integers)
{
    if (!qv_tflite_is(tensor, TFLITE_INDICES) || tensor->size < least || tensor->size > most)
        return qv_fail(reader->error, "'%s' must hold %s%zu values of int32 or int64", tensor->name,
                       least < most ? "up to " : "", most);
    const double *values = qv_tflite_values(reader, tensor);
    for (size_t i = 0; values && i < tensor->size; i++)
        integers[i] = (int64_t)qv_clamp(values[i], INT32_MIN, INT32_MAX);
    return values != NULL;
}

bool qv_tflite_axis(struct tflite_reader *reader, int64_t given, size_t rank, size_t *axis)
{
    *axis = (size_t)(given < 0 ? given + (int64_t)rank : given);
    return *axis < rank ||
           qv_fail(reader->error, "there is no axis %lld among %zu", (long long)given, rank);
}

bool qv_tflite_insert_axis(struct tflite_reader *reader, struct qv_shape *shape, int64_t given,
                           size_t *axis)
{
    if (shape->rank == QV_MOST_AXES)
        return qv_fail(reader->error, "its result has more than the limit of %d axes",
                       QV_MOST_AXES);
    if (!qv_tflite_axis(reader, given, shape->rank + 1, axis))
        return false;
    memmove(shape->axis + *axis + 1, shape->axis + *axis,
            (shape->rank++ - *axis) * sizeof *shape->axis);
    shape->axis[*axis] = 1;
    return true;
}

struct qv_shape qv_tflite_drop_axes(const struct qv_shape *shape, unsigned mask)
{
    struct qv_shape result = {0};
    for (size_t k = 0; k < shape->rank; k++)
        if (!(mask >> k & 1))
            result.axis[result.rank++] = shape->axis[k];
    return result;
}

static bool view(struct tflite_reader *reader, const struct tflite_op *op,
                 const struct qv_shape *shape)
{
    struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    if (qv_shape_size(shape) != input->size || input->type != result->type)
        return qv_fail(reader->error, "its result does not hold the %zu values of its input",
                       input->size);
    if (!qv_tflite_set_shape(reader, result, shape))
        return false;
    if (!qv_tflite_varies(input)) {
        result->values = qv_tflite_values(reader, input);
        return result->values != NULL;
    }
    result->head = input->head;
    return qv_tflite_bind(reader, result, input->node);
}

/* One size may be -1, for what is left. Sizes that make no sense give a shape that holds nothing.
 */
static struct qv_shape resolve_shape(const int64_t *sizes, size_t rank, size_t elements)
{
    struct qv_shape shape = {.rank = rank};
    size_t open = rank;
    for (size_t k = 0; k < rank; k++) {
        open = sizes[k] == -1 && open == rank ? k : open;
        shape.axis[k] = open == k ? 1 : sizes[k] > 0 ? (size_t)sizes[k] : 0;
    }
    size_t known = qv_shape_size(&shape);
    if (open < rank && known)
        shape.axis[open] = elements / known;
    return shape;
}

/* The shape is in an operand or in the options. Old files give it only with the result. */
bool qv_tflite_reshape(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_tensor *operand = op->input_count > 1 ? op->inputs[1] : NULL;
    struct qv_flat_vector option = qv_flat_list(op->options, RESHAPE_SHAPE, 4);
    int64_t sizes[QV_MOST_AXES] = {0};
    size_t rank = option.count <= QV_MOST_AXES ? option.count : 0;
    for (size_t k = 0; k < rank; k++)
        sizes[k] = qv_flat_integer_at(option, k);
    if (operand && operand->shape.rank == 1) {
        rank = operand->size;
        if (!qv_tflite_integers(reader, operand, 0, QV_MOST_AXES, sizes))
            return false;
    }
    struct qv_shape shape =
        rank ? resolve_shape(sizes, rank, op->inputs[0]->size) : op->outputs[0]->shape;
    return view(reader, op, &shape);
}

bool qv_tflite_squeeze(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct qv_shape *input = &op->inputs[0]->shape;
    struct qv_flat_vector axes = qv_flat_list(op->options, SQUEEZE_AXES, 4);
    unsigned mask = 0;
    for (size_t k = 0; !axes.count && k < input->rank; k++)
        mask |= (unsigned)(input->axis[k] == 1) << k;
    for (size_t k = 0, axis; k < axes.count && k < QV_MOST_AXES; k++) {
        if (!qv_tflite_axis(reader, qv_flat_integer_at(axes, k), input->rank, &axis))
            return false;
        mask |= 1U << axis;
    }
    struct qv_shape shape = qv_tflite_drop_axes(input, mask);
    return view(reader, op, &shape);
}

bool qv_tflite_expand_dims(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct qv_shape shape = op->inputs[0]->shape;
    int64_t given = 0;
    size_t axis;
    return qv_tflite_integers(reader, op->inputs[1], 1, 1, &given) &&
           qv_tflite_insert_axis(reader, &shape, given, &axis) && view(reader, op, &shape);
}

bool qv_tflite_shape(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct qv_shape *shape = &op->inputs[0]->shape;
    if (!qv_tflite_is(op->outputs[0], TFLITE_INDICES))
        return qv_fail(reader->error, "its result must be int32 or int64");
    double *values = TFLITE_BORROW(reader, double, shape->rank);
    for (size_t k = 0; values && k < shape->rank; k++)
        values[k] = (double)shape->axis[k];
    op->outputs[0]->values = values;
    return values &&
           qv_tflite_set_shape(reader, op->outputs[0], &(struct qv_shape){1, {shape->rank}});
}
