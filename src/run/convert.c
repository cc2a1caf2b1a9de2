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

QV_INLINE void look_up(const uint8_t *restrict source, const char *restrict list,
                       char *restrict result, size_t count, size_t size)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        size_t byte = source[i];
        /* Vectors would be filled lane by lane, which is slower than doing without. */
        __asm__("" : "+r"(byte));
        memcpy(result + i * size, list + byte * size, size);
    }
}

/* As when pixels are scaled to the very steps of a quantiser. */
static bool counts_up(const uint8_t *list)
{
    bool counts = true;
    for (size_t byte = 0; byte <= UINT8_MAX; byte++)
        counts &= list[byte] == (uint8_t)(list[0] + byte);
    return counts;
}

void qv_convert_listed(const uint8_t *source, const void *list, enum qv_type type, void *result,
                       size_t count)
{
    size_t size = qv_type_size(type);
    if (size == sizeof(uint8_t) && counts_up(list))
        from_uint8((const char *)source, QV_UINT8, result, count, *(const uint8_t *)list);
    else if (size == sizeof(uint8_t))
        look_up(source, list, result, count, sizeof(uint8_t));
    else if (size == sizeof(uint16_t))
        look_up(source, list, result, count, sizeof(uint16_t));
    else if (size == sizeof(uint32_t))
        look_up(source, list, result, count, sizeof(uint32_t));
    else
        look_up(source, list, result, count, size);
}
