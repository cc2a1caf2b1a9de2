/* The element types of tensors in files. */
#ifndef QV_BASE_TYPE_H
#define QV_BASE_TYPE_H

#include "base/range.h"

#include <stddef.h>
#include <stdint.h>

#define QV_TYPES(X)                                           \
    X(QV_INT8, "int8", int8_t, true, INT8_MIN, INT8_MAX)      \
    X(QV_UINT8, "uint8", uint8_t, true, 0, UINT8_MAX)         \
    X(QV_INT16, "int16", int16_t, true, INT16_MIN, INT16_MAX) \
    X(QV_UINT16, "uint16", uint16_t, true, 0, UINT16_MAX)     \
    X(QV_INT32, "int32", int32_t, true, INT32_MIN, INT32_MAX) \
    X(QV_UINT32, "uint32", uint32_t, true, 0, UINT32_MAX)     \
    X(QV_INT64, "int64", int64_t, true, -0x1p53, 0x1p53)      \
    X(QV_UINT64, "uint64", uint64_t, true, 0, 0x1p53)         \
    X(QV_FLOAT32, "float32", float, false, -FLT_MAX, FLT_MAX) \
    X(QV_FLOAT64, "float64", double, false, -DBL_MAX, DBL_MAX)

enum qv_type {
#define X(id, name, type, whole, least, most) id,
    QV_TYPES(X)
#undef X
        QV_TYPE_COUNT
};

const char *qv_type_name(enum qv_type type);
size_t qv_type_size(enum qv_type type);
bool qv_type_integer(enum qv_type type);

/* The values of the type that a double holds exactly. */
struct qv_range qv_type_range(enum qv_type type);

/* The first of int8, uint8, int16, int32 and int64 that holds a range; else QV_TYPE_COUNT. */
enum qv_type qv_type_holding(struct qv_range range);

/* Convert between doubles and packed values in host byte order, at any alignment.
 * Values that are stored must lie in the type's range. */
void qv_type_load(enum qv_type type, const void *packed, size_t count, double *values);
void qv_type_store(enum qv_type type, const double *values, size_t count, void *packed);

enum { QV_MOST_AXES = 8 };

struct qv_shape {
    size_t rank;
    size_t axis[QV_MOST_AXES];
};

/* The number of elements, or SIZE_MAX if that overflows. */
size_t qv_shape_size(const struct qv_shape *shape);

/* The axes from `first` on, without those of size 1. */
struct qv_shape qv_shape_squeeze(const struct qv_shape *shape, size_t first);

/* Whether arrays of these shapes can be joined along an axis. */
bool qv_shape_joinable(const struct qv_shape *a, const struct qv_shape *b, size_t axis);

/* A row-major array of packed values. */
struct qv_array {
    enum qv_type type;
    struct qv_shape shape;
    void *data;
};

#endif
