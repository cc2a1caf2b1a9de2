/* Reading FlatBuffers without trusting them.
 *
 * Every load is checked against the end of the buffer. One that fails gives zero and marks the
 * buffer as corrupt, so a caller may read on and ask once. An absent table has only defaults, and
 * an absent vector is empty. */
#ifndef QV_READ_FLATBUFFER_H
#define QV_READ_FLATBUFFER_H

#include "base/file.h"

struct qv_flatbuffer {
    struct qv_bytes bytes;
    bool corrupt;
};

struct qv_flat_table {
    struct qv_flatbuffer *buffer;
    size_t at; /* 0 if absent */
};

/* Its `count` items lie inside the buffer. */
struct qv_flat_vector {
    struct qv_flatbuffer *buffer;
    size_t at, count, width;
};

struct qv_flat_table qv_flat_root(struct qv_flatbuffer *buffer);

/* Fields are named by their position in the schema. Integers are signed and `width` bytes wide. */
int64_t qv_flat_integer(struct qv_flat_table table, int field, size_t width, int64_t otherwise);
float qv_flat_float(struct qv_flat_table table, int field);
struct qv_flat_table qv_flat_child(struct qv_flat_table table, int field);
struct qv_flat_vector qv_flat_list(struct qv_flat_table table, int field, size_t width);

/* An index past the end is a corruption too. */
int64_t qv_flat_integer_at(struct qv_flat_vector vector, size_t index);
float qv_flat_float_at(struct qv_flat_vector vector, size_t index);
struct qv_flat_table qv_flat_child_at(struct qv_flat_vector vector, size_t index);

static inline const uint8_t *qv_flat_data(struct qv_flat_vector vector)
{
    return vector.buffer->bytes.data + vector.at;
}

#endif
