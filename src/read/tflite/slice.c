/* Operators that take parts of a tensor. */
#include "read/tflite/copy.h"

#include <stdlib.h>

enum { SLICE_BEGINS, SLICE_ENDS, SLICE_ELLIPSIS, SLICE_NEW_AXES, SLICE_SHRINKS, SLICE_OFFSET };
enum { UNPACK_AXIS = 1, GATHER_AXIS = 0, GATHER_BATCH_AXES };

static bool copy_part(struct tflite_reader *reader, const struct tflite_walk *walk,
                      unsigned dropped, struct tflite_tensor *result)
{
    for (size_t k = 0; k < walk->rank; k++) {
        const struct tflite_track *track = &walk->track[k];
        int64_t last = track->start + track->step * (track->count - 1);
        if (track->count < 0 ||
            (track->count > 0 && (track->start < 0 || last < 0 || track->start >= track->extent ||
                                  last >= track->extent)))
            return qv_fail(reader->error, "it reads outside axis %zu", k);
    }
    struct qv_shape whole = qv_tflite_walk_shape(walk);
    struct qv_shape shape = qv_tflite_drop_axes(&whole, dropped);
    return qv_tflite_copy(reader, walk, 1, 0, &shape, result);
}

bool qv_tflite_slice(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_walk walk = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    int64_t begin[QV_MOST_AXES];
    int64_t size[QV_MOST_AXES];
    if (!qv_tflite_integers(reader, op->inputs[1], walk.rank, walk.rank, begin) ||
        !qv_tflite_integers(reader, op->inputs[2], walk.rank, walk.rank, size))
        return false;
    for (size_t k = 0; k < walk.rank; k++) {
        walk.track[k].start = begin[k];
        walk.track[k].count = size[k] == -1 ? walk.track[k].extent - begin[k] : size[k];
    }
    return copy_part(reader, &walk, 0, op->outputs[0]);
}

/* As in Python: a negative position counts from the end, and one beyond an end stops there. */
static int64_t bound(const struct tflite_track *track, int64_t position)
{
    int64_t back = track->step < 0;
    position += position < 0 ? track->extent : 0;
    return position < -back                  ? -back
           : position > track->extent - back ? track->extent - back
                                             : position;
}

static void stride_track(struct tflite_track *track, int64_t begin, int64_t end, int64_t step)
{
    track->step = step;
    track->start = bound(track, begin);
    int64_t span = step > 0 ? bound(track, end) - track->start : track->start - bound(track, end);
    track->count = span > 0 ? (span + llabs(step) - 1) / llabs(step) : 0;
}

bool qv_tflite_strided_slice(struct tflite_reader *reader, const struct tflite_op *op)
{
    if (qv_tflite_option(op, SLICE_ELLIPSIS, 0) || qv_tflite_option(op, SLICE_NEW_AXES, 0) ||
        qv_tflite_flag(op, SLICE_OFFSET))
        return qv_fail(reader->error, "an ellipsis, a new axis or an offset is not supported");
    struct tflite_walk walk = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    int64_t begin[QV_MOST_AXES];
    int64_t end[QV_MOST_AXES];
    int64_t step[QV_MOST_AXES];
    size_t given = op->inputs[1]->size;
    if (!qv_tflite_integers(reader, op->inputs[1], 0, walk.rank, begin) ||
        !qv_tflite_integers(reader, op->inputs[2], given, given, end) ||
        !qv_tflite_integers(reader, op->inputs[3], given, given, step))
        return false;
    unsigned shrinks = (unsigned)qv_tflite_option(op, SLICE_SHRINKS, 0) & ((1U << given) - 1);
    for (size_t k = 0; k < given; k++) {
        if (step[k] == 0 || (shrinks >> k & 1 && step[k] < 0))
            return qv_fail(reader->error, "axis %zu cannot have a step of %lld", k,
                           (long long)step[k]);
        if (qv_tflite_option(op, SLICE_BEGINS, 0) >> k & 1)
            begin[k] = step[k] > 0 ? 0 : INT32_MAX;
        if (qv_tflite_option(op, SLICE_ENDS, 0) >> k & 1)
            end[k] = step[k] > 0 ? INT32_MAX : INT32_MIN;
        stride_track(&walk.track[k], begin[k], end[k], step[k]);
        if (shrinks >> k & 1)
            walk.track[k].count = 1;
    }
    return copy_part(reader, &walk, shrinks, op->outputs[0]);
}

/* Each result takes the next part of an axis. With no `sizes` the parts are equal. */
static bool separate(struct tflite_reader *reader, const struct tflite_op *op,
                     struct tflite_tensor *input, int64_t given, const int64_t *sizes, bool drop)
{
    struct tflite_walk walk = qv_tflite_walk(input, &input->shape);
    size_t axis;
    if (!qv_tflite_axis(reader, given, walk.rank, &axis))
        return false;
    struct tflite_track *track = &walk.track[axis];
    int64_t rest = track->extent;
    for (size_t k = 0; sizes && k < op->output_count; k++)
        rest -= sizes[k] == -1 ? 0 : sizes[k];
    for (size_t k = 0; k < op->output_count; k++) {
        track->count = drop             ? 1
                       : !sizes         ? rest / (int64_t)op->output_count
                       : sizes[k] == -1 ? rest
                                        : sizes[k];
        if (!copy_part(reader, &walk, (unsigned)drop << axis, op->outputs[k]))
            return false;
        track->start += track->count;
    }
    return track->start == track->extent ||
           qv_fail(reader->error, "its results do not add up to axis %zu", axis);
}

bool qv_tflite_split(struct tflite_reader *reader, const struct tflite_op *op)
{
    int64_t axis = 0;
    return qv_tflite_integers(reader, op->inputs[0], 1, 1, &axis) &&
           separate(reader, op, op->inputs[1], axis, NULL, false);
}

bool qv_tflite_split_v(struct tflite_reader *reader, const struct tflite_op *op)
{
    int64_t sizes[TFLITE_MOST_OPERANDS];
    int64_t axis = 0;
    return qv_tflite_integers(reader, op->inputs[1], op->output_count, op->output_count, sizes) &&
           qv_tflite_integers(reader, op->inputs[2], 1, 1, &axis) &&
           separate(reader, op, op->inputs[0], axis, sizes, false);
}

bool qv_tflite_unpack(struct tflite_reader *reader, const struct tflite_op *op)
{
    return separate(reader, op, op->inputs[0], qv_tflite_option(op, UNPACK_AXIS, 0), NULL, true);
}

bool qv_tflite_gather(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_walk walk = qv_tflite_walk(op->inputs[0], &op->inputs[0]->shape);
    struct tflite_tensor *indices = op->inputs[1];
    size_t axis;
    if (!qv_tflite_is(indices, TFLITE_INDICES) || indices->shape.rank > 1 ||
        qv_tflite_option(op, GATHER_BATCH_AXES, 0))
        return qv_fail(reader->error, "only one integer index, or a list of them, is supported");
    const double *picks = qv_tflite_values(reader, indices);
    if (!picks || !qv_tflite_axis(reader, qv_tflite_option(op, GATHER_AXIS, 0), walk.rank, &axis))
        return false;
    struct tflite_track *track = &walk.track[axis];
    for (size_t i = 0; i < indices->size; i++)
        if (picks[i] < 0 || picks[i] >= (double)track->extent)
            return qv_fail(reader->error, "it reads outside axis %zu", axis);
    track->picks = picks;
    track->count = (int64_t)indices->size;
    track->step = 0;
    return copy_part(reader, &walk, (unsigned)(indices->shape.rank == 0) << axis, op->outputs[0]);
}
