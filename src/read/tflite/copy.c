#include "read/tflite/copy.h"

struct tflite_walk qv_tflite_walk(struct tflite_tensor *operand, const struct qv_shape *shape)
{
    struct tflite_walk walk = {.operand = operand, .rank = shape->rank};
    int64_t stride = 1;
    for (size_t k = shape->rank; k-- > 0;) {
        int64_t extent = (int64_t)shape->axis[k];
        walk.track[k] = (struct tflite_track){
            .count = extent, .extent = extent, .stride = stride, .step = 1, .repeat = 1};
        stride *= extent;
    }
    return walk;
}

struct qv_shape qv_tflite_walk_shape(const struct tflite_walk *walk)
{
    struct qv_shape shape = {.rank = walk->rank};
    for (size_t k = 0; k < walk->rank; k++)
        shape.axis[k] = (size_t)walk->track[k].count;
    return shape;
}

struct tflite_walk qv_tflite_broadcast(struct tflite_tensor *operand, const struct qv_shape *shape)
{
    struct qv_shape padded = {.rank = shape->rank};
    size_t missing = shape->rank - operand->shape.rank;
    for (size_t k = 0; k < shape->rank; k++)
        padded.axis[k] = k < missing ? 1 : operand->shape.axis[k - missing];
    struct tflite_walk walk = qv_tflite_walk(operand, &padded);
    for (size_t k = 0; k < shape->rank; k++) {
        walk.track[k].count = (int64_t)shape->axis[k];
        walk.track[k].step = padded.axis[k] != 1;
    }
    return walk;
}

/* The element of the operand that an element of the result reads, or -1. */
static int64_t locate(const struct tflite_walk *walk, int64_t element)
{
    int64_t source = 0;
    for (size_t k = walk->rank; k-- > 0;) {
        const struct tflite_track *track = &walk->track[k];
        int64_t position = element % track->count;
        element /= track->count;
        position = track->picks ? (int64_t)track->picks[position]
                                : track->start + track->step * (position / track->repeat);
        if (track->wraps)
            position %= track->extent;
        if (position < 0 || position >= track->extent)
            return -1;
        source += position * track->stride;
    }
    return source;
}

static bool copy_constant(struct tflite_reader *reader, const struct tflite_walk *walk, size_t size,
                          double *values)
{
    const double *source = qv_tflite_values(reader, walk->operand);
    for (size_t i = 0; source && i < size; i++) {
        int64_t from = locate(walk, (int64_t)i);
        if (from >= 0)
            values[i] = source[from];
    }
    return source != NULL;
}

/* Clears the bias wherever the term has a weight. */
static bool make_term(struct tflite_reader *reader, const struct tflite_walk *walk, size_t size,
                      double *bias, struct qv_term *term)
{
    uint32_t *row_start = TFLITE_KEEP(reader, uint32_t, size + 1);
    if (!row_start)
        return false;
    for (size_t i = 0; i < size; i++)
        row_start[i + 1] = row_start[i] + (locate(walk, (int64_t)i) >= 0);
    uint32_t *column = TFLITE_KEEP(reader, uint32_t, row_start[size]);
    double *weight = TFLITE_KEEP(reader, double, row_start[size]);
    for (size_t i = 0; column && weight && i < size; i++)
        if (row_start[i + 1] > row_start[i]) {
            column[row_start[i]] = (uint32_t)locate(walk, (int64_t)i);
            weight[row_start[i]] = 1;
            bias[i] = 0;
        }
    *term = (struct qv_term){
        .source = walk->operand->node, .weight = weight, .row_start = row_start, .column = column};
    return column && weight;
}

static bool keeps_order(const struct tflite_walk *walk, size_t size)
{
    if (!qv_tflite_varies(walk->operand) || walk->operand->size != size)
        return false;
    int64_t stride = 1;
    for (size_t k = walk->rank; k-- > 0; stride *= walk->track[k].count) {
        const struct tflite_track *track = &walk->track[k];
        bool straight = track->step == 1 && track->repeat == 1 && track->stride == stride;
        if (track->picks || track->start != 0 || track->count != track->extent ||
            (track->count > 1 && !straight))
            return false;
    }
    return true;
}

static bool add_copies(struct tflite_reader *reader, const struct tflite_walk *walks, size_t count,
                       double *bias, struct tflite_tensor *result)
{
    struct qv_term *terms = TFLITE_KEEP(reader, struct qv_term, count);
    struct qv_node node = {.kind = QV_AFFINE,
                           .name = result->name,
                           .size = result->size,
                           .integer = result->type != TFLITE_FLOAT32,
                           .affine = {.terms = terms}};
    for (size_t k = 0; k < count; k++)
        if (!terms ||
            (qv_tflite_varies(walks[k].operand) &&
             !make_term(reader, &walks[k], node.size, bias, &terms[node.affine.term_count++])))
            return false;
    for (size_t i = 0; i < node.size; i++)
        if (bias[i] != 0) {
            node.affine.period = node.size;
            node.affine.bias = bias;
        }
    return qv_tflite_bind(reader, result, qv_graph_add(reader->graph, &node, reader->error));
}

bool qv_tflite_copy(struct tflite_reader *reader, const struct tflite_walk *walks, size_t count,
                    double fill, const struct qv_shape *shape, struct tflite_tensor *result)
{
    if (!qv_tflite_set_shape(reader, result, shape))
        return false;
    size_t size = result->size;
    if (count * size > QV_MOST_GRAPH_ELEMENTS)
        return qv_fail(reader->error, "it joins too many tensors for their size");
    for (size_t k = 0; k < count; k++)
        if (walks[k].operand->type != result->type)
            return qv_fail(reader->error, "'%s' is not of its result's type",
                           walks[k].operand->name);
    if (count == 1 && keeps_order(walks, size))
        return qv_tflite_bind(reader, result, walks->operand->node);
    bool varies = qv_tflite_varies(result);
    double *values =
        varies ? TFLITE_KEEP(reader, double, size) : TFLITE_BORROW(reader, double, size);
    if (!values)
        return false;
    for (size_t i = 0; i < size; i++)
        values[i] = fill;
    for (size_t k = 0; k < count; k++)
        if (!qv_tflite_varies(walks[k].operand) && !copy_constant(reader, &walks[k], size, values))
            return false;
    result->values = varies ? NULL : values;
    return !varies || add_copies(reader, walks, count, values, result);
}
