/* The vector types of one instruction set, whose file has defined LANES and TARGET. */
#ifndef QV_RUN_LEVEL_VECTORS_H
#define QV_RUN_LEVEL_VECTORS_H

#include "base/vector.h"
#include "run/step.h"

#include <string.h>

#define HELPER TARGET QV_INLINE
#define KERNEL TARGET static
#define UNROLLED _Pragma("GCC unroll 16")

typedef uint32_t words __attribute__((vector_size(4 * LANES))); /* arithmetic wraps */
typedef int32_t integers __attribute__((vector_size(4 * LANES)));
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint64_t pairs __attribute__((vector_size(4 * LANES)));

HELPER words load(const void *from)
{
    words vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

HELPER void store(void *to, words vector)
{
    memcpy(to, &vector, sizeof vector);
}

HELPER words broadcast(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (words){0} + word;
}

HELPER words to_floats(words whole)
{
    return (words) __builtin_convertvector((integers)whole, floats);
}

#endif
