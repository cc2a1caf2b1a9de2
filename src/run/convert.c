#include "run/convert.h"

#include "base/vector.h"

#include <string.h>

/* The types that have loops of their own: X(id, type, whole) */
#define COMMON_TYPES(X, ...)                 \
    X(QV_INT8, int8_t, true, __VA_ARGS__)    \
    X(QV_UINT8, uint8_t, true, __VA_ARGS__)  \
    X(QV_INT16, int16_t, true, __VA_ARGS__)  \
    X(QV_INT32, int32_t, true, __VA_ARGS__)  \
    X(QV_FLOAT32, float, false, __VA_ARGS__) \
    X(QV_FLOAT64, double, false, __VA_ARGS__)

#define LOOP(to_id, to_type, to_whole, from_type, from_whole)                            \
    case to_id:                                                                          \
        for (size_t i = 0; i < count; i++) {                                             \
            from_type x;                                                                 \
            memcpy(&x, source + i * sizeof x, sizeof x);                                 \
            to_type y = (to_whole) || (from_whole)                                       \
                            ? (to_type)(int32_t)((uint32_t)(int32_t)x + (uint32_t)shift) \
                            : (to_type)x;                                                \
            memcpy(result + i * sizeof y, &y, sizeof y);                                 \
        }                                                                                \
        return true;

#define CONVERTER(name, type, whole)                                                   \
    QV_VECTORISED static bool name(const char *restrict source, enum qv_type to,       \
                                   char *restrict result, size_t count, int32_t shift) \
    {                                                                                  \
        switch (to) {                                                                  \
            COMMON_TYPES(LOOP, type, whole)                                            \
        default:                                                                       \
            return false;                                                              \
        }                                                                              \
    }

CONVERTER(from_int8, int8_t, true)
CONVERTER(from_uint8, uint8_t, true)
CONVERTER(from_int16, int16_t, true)
CONVERTER(from_int32, int32_t, true)
CONVERTER(from_float32, float, false)
CONVERTER(from_float64, double, false)

static bool convert_common(enum qv_type from, const void *source, enum qv_type to, void *result,
                           size_t count, int32_t shift)
{
    switch (from) {
    case QV_INT8:
        return from_int8(source, to, result, count, shift);
    case QV_UINT8:
        return from_uint8(source, to, result, count, shift);
    case QV_INT16:
        return from_int16(source, to, result, count, shift);
    case QV_INT32:
        return from_int32(source, to, result, count, shift);
    case QV_FLOAT32:
        return from_float32(source, to, result, count, shift);
    case QV_FLOAT64:
        return from_float64(source, to, result, count, shift);
    default:
        return false;
    }
}

void qv_convert(enum qv_type from, const void *source, enum qv_type to, void *result, size_t count,
                int32_t shift)
{
    enum { BLOCK = 256 };
    if (convert_common(from, source, to, result, count, shift))
        return;
    for (size_t done = 0; done < count; done += BLOCK) {
        double values[BLOCK];
        size_t part = count - done < BLOCK ? count - done : BLOCK;
        qv_type_load(from, (const char *)source + done * qv_type_size(from), part, values);
        for (size_t i = 0; i < part; i++)
            values[i] += shift;
        qv_type_store(to, values, part, (char *)result + done * qv_type_size(to));
    }
}
