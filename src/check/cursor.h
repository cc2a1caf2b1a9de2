/* Reading the fields of a certificate. A field that is cut off or out of range reads as 0 and marks
 * the cursor, which then reads no further, so a caller need only look before it acts. */
#ifndef QV_CHECK_CURSOR_H
#define QV_CHECK_CURSOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "certificates are little-endian");

struct qv_cursor {
    const uint8_t *at, *end;
    const char *fault; /* NULL while all is well */
};

static inline int qv_cursor_fail(struct qv_cursor *cursor, const char *fault)
{
    cursor->fault = cursor->fault ? cursor->fault : fault;
    cursor->end = cursor->at;
    return 0;
}

/* NULL if there are not so many. */
static inline const uint8_t *qv_cursor_bytes(struct qv_cursor *cursor, size_t count)
{
    if (count > (size_t)(cursor->end - cursor->at)) {
        qv_cursor_fail(cursor, "the file is cut short");
        return NULL;
    }
    cursor->at += count;
    return cursor->at - count;
}

/* A whole number below `limit`. */
static inline uint64_t qv_cursor_whole(struct qv_cursor *cursor, uint64_t limit)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 63; shift += 7) {
        const uint8_t *byte = qv_cursor_bytes(cursor, 1);
        if (!byte)
            return 0;
        value |= (uint64_t)(*byte & 127) << shift;
        if (*byte < 128 && value < limit)
            return value;
        if (*byte < 128)
            break;
    }
    return (uint64_t)qv_cursor_fail(cursor, "a number is out of range");
}

/* How many items follow, given that each takes a byte or more. */
static inline size_t qv_cursor_count(struct qv_cursor *cursor)
{
    return qv_cursor_whole(cursor, (uint64_t)(cursor->end - cursor->at));
}

/* The next number of a list, which is stored as a stride from the last. */
static inline uint32_t qv_cursor_next(struct qv_cursor *cursor, uint32_t *last, size_t limit)
{
    uint64_t stride = qv_cursor_whole(cursor, (uint64_t)1 << 34);
    uint64_t next = stride & 1 ? *last - (stride + 1) / 2 : *last + stride / 2;
    *last = next < limit ? (uint32_t)next
                         : (uint32_t)qv_cursor_fail(cursor, "a number is out of range");
    return *last;
}

/* May be infinite. */
static inline double qv_cursor_double(struct qv_cursor *cursor)
{
    double value = 0;
    const uint8_t *bytes = qv_cursor_bytes(cursor, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    return isnan(value) ? qv_cursor_fail(cursor, "a number is NaN") : value;
}

/* The upper `size` bytes of a finite float32. */
static inline float qv_cursor_float(struct qv_cursor *cursor, size_t size)
{
    float value = 0;
    const uint8_t *bytes = qv_cursor_bytes(cursor, size);
    if (bytes)
        memcpy((char *)&value + sizeof value - size, bytes, size);
    return isfinite(value) ? value : (float)qv_cursor_fail(cursor, "a number is not finite");
}

#endif
