/* SPACE_TO_BATCH_ND and its inverse. With a dynamic batch, converters write a dilated convolution
 * as a plain one between the two. Each position within a block of cells gets an image of its own.
 */
#include "read/tflite/copy.h"

/* One axis of the spacious side, which is padded or cropped to a whole number of blocks. */
struct blocking {
    int64_t block, before, after;
    int64_t cells, blocks;
};

/* A signal is an image of one row. */
static bool read_blocking(struct tflite_reader *reader, const struct tflite_op *op,
                          struct blocking *axes)
{
    size_t rank = op->inputs[0]->shape.rank;
    int64_t block[2] = {1, 1};
    int64_t margin[4] = {0};
    if (rank != 3 && rank != 4)
        return qv_fail(reader->error, "its input needs 3 or 4 axes, and has %zu", rank);
    size_t given = rank - 2;
    if (!qv_tflite_integers(reader, op->inputs[1], given, given, block + 2 - given) ||
        !qv_tflite_integers(reader, op->inputs[2], 2 * given, 2 * given, margin + 4 - 2 * given))
        return false;
    for (size_t k = 0; k < 2; k++) {
        int64_t size = k + given < 2 ? 1 : (int64_t)op->inputs[0]->shape.axis[k + given - 1];
        axes[k] = (struct blocking){block[k], margin[2 * k], margin[2 * k + 1], size, size};
        if (block[k] < 1 || axes[k].before < 0 || axes[k].after < 0)
            return qv_fail(reader->error, "its blocks or margins are out of range");
    }
    return true;
}

static bool shape_result(struct tflite_reader *reader, const struct tflite_op *op, int64_t images,
                         int64_t rows, int64_t columns)
{
    struct qv_shape shape = op->inputs[0]->shape;
    shape.axis[shape.rank - 3] = (size_t)rows;
    shape.axis[shape.rank - 2] = (size_t)columns;
    shape.axis[0] = (size_t)images;
    return qv_tflite_set_shape(reader, op->outputs[0], &shape);
}

/* The cell on the batched side that holds a cell of the spacious side. */
static int64_t batched_cell(const struct blocking *axes, int64_t cell)
{
    int64_t y = cell / axes[1].cells + axes[0].before;
    int64_t x = cell % axes[1].cells + axes[1].before;
    int64_t image = y % axes[0].block * axes[1].block + x % axes[1].block;
    return (image * axes[0].blocks + y / axes[0].block) * axes[1].blocks + x / axes[1].block;
}

static bool move_cells(struct tflite_reader *reader, const struct tflite_op *op,
                       const struct blocking *axes, bool to_batch)
{
    struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    size_t channels = input->shape.axis[input->shape.rank - 1];
    size_t count = result->size / channels;
    double *picks = TFLITE_BORROW(reader, double, count);
    if (!picks)
        return false;
    for (size_t i = 0; i < count; i++)
        picks[i] = to_batch ? -1 : (double)batched_cell(axes, (int64_t)i);
    for (size_t i = 0; to_batch && i < input->size / channels; i++)
        picks[batched_cell(axes, (int64_t)i)] = (double)i;
    struct tflite_walk walk =
        qv_tflite_walk(input, &(struct qv_shape){2, {input->size / channels, channels}});
    walk.track[0].count = (int64_t)count;
    walk.track[0].picks = picks;
    return qv_tflite_copy(reader, &walk, 1, result->zero, &result->shape, result);
}

bool qv_tflite_space_to_batch(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct blocking axes[2];
    if (!read_blocking(reader, op, axes))
        return false;
    for (struct blocking *axis = axes; axis < axes + 2; axis++) {
        int64_t padded = axis->before + axis->cells + axis->after;
        axis->blocks = padded / axis->block;
        if (padded % axis->block || op->inputs[0]->shape.axis[0] != 1)
            return qv_fail(reader->error, "its input must be one image that its blocks divide");
        if (padded > axis->cells && qv_tflite_on_micro(reader, op))
            return qv_fail(reader->error,
                           "TFLite Micro pads here with an undefined value; convert the model with "
                           "a fixed batch size of 1, or choose tflite-reference");
    }
    return shape_result(reader, op, axes[0].block * axes[1].block, axes[0].blocks,
                        axes[1].blocks) &&
           move_cells(reader, op, axes, true);
}

bool qv_tflite_batch_to_space(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct blocking axes[2];
    if (!read_blocking(reader, op, axes))
        return false;
    for (struct blocking *axis = axes; axis < axes + 2; axis++) {
        axis->cells = axis->blocks * axis->block - axis->before - axis->after;
        if (axis->cells < 1 ||
            (int64_t)op->inputs[0]->shape.axis[0] != axes[0].block * axes[1].block)
            return qv_fail(reader->error, "its result must be one image");
    }
    return shape_result(reader, op, 1, axes[0].cells, axes[1].cells) &&
           move_cells(reader, op, axes, false);
}
