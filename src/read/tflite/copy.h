/* Results whose every element is a copy of an operand's element, or a constant. */
#ifndef QV_READ_TFLITE_COPY_H
#define QV_READ_TFLITE_COPY_H

#include "read/tflite/reader.h"

/* Position p along one axis of a result reads position start + step * (p / repeat) along one axis
 * of an operand, or picks[p]. Outside the operand it reads nothing, unless it wraps. */
struct tflite_track {
    int64_t count;          /* positions of the result */
    int64_t extent, stride; /* of the operand's axis */
    int64_t start, step, repeat;
    const double *picks;
    bool wraps;
};

struct tflite_walk {
    struct tflite_tensor *operand;
    size_t rank;
    struct tflite_track track[QV_MOST_AXES];
};

/* Reads all of an operand in order, as if it had the given shape. */
struct tflite_walk qv_tflite_walk(struct tflite_tensor *operand, const struct qv_shape *shape);
struct qv_shape qv_tflite_walk_shape(const struct tflite_walk *walk);

/* Reads an operand once for each element of a shape to which it broadcasts. */
struct tflite_walk qv_tflite_broadcast(struct tflite_tensor *operand, const struct qv_shape *shape);

/* Gives `result` its shape and fills it from walks of that size, which must not overlap. What none
 * of them reaches is `fill`. */
bool qv_tflite_copy(struct tflite_reader *reader, const struct tflite_walk *walks, size_t count,
                    double fill, const struct qv_shape *shape, struct tflite_tensor *result);

#endif
