/* The fields of a certificate as bytes. The caller has made room for each. */
#ifndef QV_PROOF_BUFFER_H
#define QV_PROOF_BUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "certificates are little-endian");

enum { QV_LONGEST_WHOLE = 10 };

struct qv_buffer {
    uint8_t *data;
    size_t size, capacity;
};

static inline void qv_buffer_bytes(struct qv_buffer *buffer, const void *bytes, size_t count)
{
    if (count)
        memcpy(buffer->data + buffer->size, bytes, count);
    buffer->size += count;
}

static inline void qv_buffer_whole(struct qv_buffer *buffer, uint64_t value)
{
    for (; value >= 128; value >>= 7)
        buffer->data[buffer->size++] = (uint8_t)(value | 128);
    buffer->data[buffer->size++] = (uint8_t)value;
}

#endif
