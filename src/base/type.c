#include "base/type.h"

#include <string.h>

static const struct {
    const char *name;
    size_t size;
    bool integer;
    struct qv_range range;
} types[] = {
#define X(id, name, type, whole, least, most) [id] = {name, sizeof(type), whole, {least, most}},
    QV_TYPES(X)
#undef X
};

const char *qv_type_name(enum qv_type type)
{
    return types[type].name;
}

size_t qv_type_size(enum qv_type type)
{
    return types[type].size;
}

bool qv_type_integer(enum qv_type type)
{
    return types[type].integer;
}

struct qv_range qv_type_range(enum qv_type type)
{
    return types[type].range;
}

enum qv_type qv_type_holding(struct qv_range range)
{
    static const enum qv_type whole[] = {QV_INT8, QV_UINT8, QV_INT16, QV_INT32, QV_INT64};
    for (size_t k = 0; k < sizeof whole / sizeof *whole; k++)
        if (qv_range_inside(range, types[whole[k]].range))
            return whole[k];
    return QV_TYPE_COUNT;
}

void qv_type_load(enum qv_type type, const void *packed, size_t count, double *values)
{
    switch (type) {
#define X(id, name, type, whole, least, most)                                      \
    case id:                                                                       \
        for (size_t i = 0; i < count; i++) {                                       \
            type value;                                                            \
            memcpy(&value, (const char *)packed + i * sizeof value, sizeof value); \
            values[i] = (double)value;                                             \
        }                                                                          \
        break;
        QV_TYPES(X)
#undef X
    case QV_TYPE_COUNT:
        break;
    }
}

void qv_type_store(enum qv_type type, const double *values, size_t count, void *packed)
{
    switch (type) {
#define X(id, name, type, whole, least, most)                                \
    case id:                                                                 \
        for (size_t i = 0; i < count; i++) {                                 \
            type value = (type)values[i];                                    \
            memcpy((char *)packed + i * sizeof value, &value, sizeof value); \
        }                                                                    \
        break;
        QV_TYPES(X)
#undef X
    case QV_TYPE_COUNT:
        break;
    }
}

size_t qv_shape_size(const struct qv_shape *shape)
{
    size_t size = 1;
    for (size_t i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(size, shape->axis[i], &size))
            return SIZE_MAX;
    return size;
}

/* Without the axes before `first`, and those of length 1. */
struct qv_shape qv_shape_squeeze(const struct qv_shape *shape, size_t first)
{
    struct qv_shape squeezed = {0};
    for (size_t k = first; k < shape->rank; k++)
        if (shape->axis[k] != 1)
            squeezed.axis[squeezed.rank++] = shape->axis[k];
    return squeezed;
}

bool qv_shape_joinable(const struct qv_shape *a, const struct qv_shape *b, size_t axis)
{
    for (size_t k = 0; k < a->rank; k++)
        if (k != axis && a->axis[k] != b->axis[k])
            return false;
    return a->rank == b->rank;
}
