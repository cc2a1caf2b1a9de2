/* The greatest common divisor and the least common multiple. */
#ifndef QV_BASE_DIVISOR_H
#define QV_BASE_DIVISOR_H

#include <stddef.h>

static inline size_t qv_common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* One of the two must be positive. */
static inline size_t qv_common_multiple(size_t a, size_t b)
{
    return a / qv_common_divisor(a, b) * b;
}

#endif
