/* Operators that move, repeat or pad stored values without changing them. */
#include "read/tflite/copy.h"

enum { JOIN_AXIS, JOIN_ACTIVATION, PACK_AXIS = 1, RESIZE_ALIGN_CORNERS = 0 };

static bool copy_walk(struct tflite_reader *reader, const struct tflite_op *op,
                      const struct tflite_walk *walk, double fill)
{
    struct qv_shape shape = qv_tflite_walk_shape(walk);
    return qv_tflite_copy(reader, walk, 1, fill, &shape, op->outputs[0]);
}

bool qv_tflite_transpose(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_walk straight = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    struct tflite_walk walk = straight;
    int64_t order[QV_MOST_AXES];
    if (!qv_tflite_integers(reader, op->inputs[1], walk.rank, walk.rank, order))
        return false;
    unsigned seen = 0;
    for (size_t k = 0, axis; k < walk.rank; k++) {
        if (!qv_tflite_axis(reader, order[k], walk.rank, &axis))
            return false;
        if (seen >> axis & 1)
            return qv_fail(reader->error, "it takes axis %zu twice", axis);
        seen |= 1U << axis;
        walk.track[k] = straight.track[axis];
    }
    return copy_walk(reader, op, &walk, 0);
}

static bool read_fill(struct tflite_reader *reader, const struct tflite_op *op, double *fill)
{
    struct tflite_tensor *given = op->input_count > 2 ? op->inputs[2] : NULL;
    *fill = op->outputs[0]->zero;
    if (!given)
        return true;
    if (given->size != 1 || given->type != op->outputs[0]->type)
        return qv_fail(reader->error, "its padding must be one value of the result's type");
    const double *values = qv_tflite_values(reader, given);
    *fill = values ? values[0] : 0;
    return values != NULL;
}

bool qv_tflite_pad(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    struct tflite_walk walk = qv_tflite_walk(input, &input->shape);
    int64_t pads[2 * QV_MOST_AXES];
    double fill;
    if (!qv_tflite_integers(reader, op->inputs[1], 2 * walk.rank, 2 * walk.rank, pads) ||
        !read_fill(reader, op, &fill))
        return false;
    for (size_t k = 0; k < walk.rank; k++) {
        if (pads[2 * k] < 0 || pads[2 * k + 1] < 0)
            return qv_fail(reader->error, "its padding is negative");
        walk.track[k].start = -pads[2 * k];
        walk.track[k].count += pads[2 * k] + pads[2 * k + 1];
    }
    if (walk.rank == 4 && walk.track[0].count == 1 && walk.track[3].count == walk.track[3].extent &&
        qv_tflite_varies(input) && qv_tflite_same_units(input, result) && fill == input->zero) {
        result->unpadded = input;
        result->pad_top = (uint32_t)pads[2];
        result->pad_left = (uint32_t)pads[4];
    }
    return copy_walk(reader, op, &walk, fill);
}

bool qv_tflite_tile(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_walk walk = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    int64_t times[QV_MOST_AXES];
    if (!qv_tflite_integers(reader, op->inputs[1], walk.rank, walk.rank, times))
        return false;
    for (size_t k = 0; k < walk.rank; k++) {
        walk.track[k].count *= times[k];
        walk.track[k].wraps = true;
    }
    return copy_walk(reader, op, &walk, 0);
}

/* The kernel finds each source cell in float32, which is exact for a power of two. */
bool qv_tflite_resize_nearest(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_walk walk = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    int64_t sizes[2];
    if (!qv_tflite_integers(reader, op->inputs[1], 2, 2, sizes))
        return false;
    for (size_t k = 0; k < 2; k++) {
        struct tflite_track *track = &walk.track[k + 1];
        track->count = sizes[k];
        track->repeat = walk.rank == 4 ? sizes[k] / track->extent : 0;
        if (track->repeat < 1 || track->repeat & (track->repeat - 1) ||
            track->repeat * track->extent != sizes[k] || qv_tflite_flag(op, RESIZE_ALIGN_CORNERS))
            return qv_fail(reader->error, "only enlarging an image by powers of two, without "
                                          "aligned corners, is supported");
    }
    return copy_walk(reader, op, &walk, 0);
}

/* Lays the operands one after another along an axis, which `stack` first gives to each. */
static bool join(struct tflite_reader *reader, const struct tflite_op *op, int64_t given,
                 bool stack)
{
    struct tflite_walk *walks = TFLITE_BORROW(reader, struct tflite_walk, op->input_count);
    struct qv_shape joined = {0};
    size_t axis = 0;
    int64_t length = 0;
    for (size_t k = 0; walks && k < op->input_count; k++) {
        struct tflite_tensor *operand = op->inputs[k];
        if (!operand || !qv_tflite_same_units(operand, op->outputs[0]))
            return qv_fail(reader->error,
                           "operand %zu needs the scale and zero point of the result", k);
        struct qv_shape shape = operand->shape;
        if (!(stack ? qv_tflite_insert_axis(reader, &shape, given, &axis)
                    : qv_tflite_axis(reader, given, shape.rank, &axis)))
            return false;
        if (k > 0 && !qv_shape_joinable(&shape, &joined, axis))
            return qv_fail(reader->error, "the shapes of its operands do not fit together");
        joined = shape;
        walks[k] = qv_tflite_walk(operand, &shape);
        walks[k].track[axis].start = -length;
        length += (int64_t)shape.axis[axis];
    }
    for (size_t k = 0; walks && k < op->input_count; k++)
        walks[k].track[axis].count = length;
    joined.axis[axis] = (size_t)length;
    return walks && qv_tflite_copy(reader, walks, op->input_count, 0, &joined, op->outputs[0]);
}

bool qv_tflite_concatenation(struct tflite_reader *reader, const struct tflite_op *op)
{
    if (qv_tflite_flag(op, JOIN_ACTIVATION))
        return qv_fail(reader->error, "a fused activation is not supported here");
    return join(reader, op, qv_tflite_option(op, JOIN_AXIS, 0), false);
}

bool qv_tflite_pack(struct tflite_reader *reader, const struct tflite_op *op)
{
    return join(reader, op, qv_tflite_option(op, PACK_AXIS, 0), true);
}
