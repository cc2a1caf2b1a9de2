/* The kernels in plain C, for any processor. This file also says what each primitive means. */
#define LANES 4
#define TARGET
#include "run/level_vectors.h"

#define LEVEL qv_kernels_portable
#define WIDEST 2

typedef uint8_t octets __attribute__((vector_size(sizeof(words))));

#define EACH_LANE(value)               \
    words result = {0};                \
    for (int i = 0; i < LANES; i++)    \
        result[i] = (uint32_t)(value); \
    return result

HELPER words load_bytes(const char *from)
{
    EACH_LANE((uint8_t)from[i]);
}

/* Of words from 0 to 255. */
HELPER void store_bytes(char *to, words vector)
{
    for (int i = 0; i < LANES; i++)
        to[i] = (char)vector[i];
}

/* Clamps the signed words of four vectors to 0 to 255, and gives them as bytes in order. */
HELPER words narrow(const words *vectors)
{
    uint8_t result[sizeof(words)];
    for (size_t i = 0; i < sizeof result; i++) {
        int32_t x = (int32_t)vectors[i / LANES][i % LANES];
        result[i] = (uint8_t)(x < 0 ? 0 : x > UINT8_MAX ? UINT8_MAX : x);
    }
    return load(result);
}

HELPER words clamp_bytes(words x, words low, words high)
{
    words below = (words)((octets)x < (octets)low);
    words above = (words)((octets)x > (octets)high);
    return (low & below) | (high & above) | (x & ~(below | above));
}

/* Adds the two products of signed halves. */
HELPER words dot_halves(words sum, words a, words b)
{
    words low = (words)((integers)(a << 16) >> 16) * (words)((integers)(b << 16) >> 16);
    return sum + low + (words)((integers)a >> 16) * (words)((integers)b >> 16);
}

/* Of the signed low halves. */
HELPER pairs multiply_low(pairs a, pairs b)
{
    return (pairs){(uint64_t)((int64_t)(int32_t)a[0] * (int32_t)b[0]),
                   (uint64_t)((int64_t)(int32_t)a[1] * (int32_t)b[1])};
}

/* The high halves of `low` and `high` as the halves of one pair. */
HELPER words high_halves(pairs low, pairs high)
{
    return (words)(low >> 32 | high >> 32 << 32);
}

/* a > b ? yes : no, as signed integers; so are the next two. */
HELPER words if_above(words a, words b, words yes, words no)
{
    words above = (words)((integers)a > (integers)b);
    return (yes & above) | (no & ~above);
}

HELPER words least(words a, words b)
{
    return if_above(a, b, b, a);
}

HELPER words greatest(words a, words b)
{
    return if_above(a, b, a, b);
}

/* Bit i is set if lane i is not 0. */
HELPER unsigned nonzero_lanes(words x)
{
    unsigned bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= (unsigned)(x[i] != 0) << i;
    return bits;
}

HELPER words gather(const uint32_t *list, words index)
{
    EACH_LANE(list[index[i]]);
}

/* The same by the low four bits of the index. */
HELPER words look_up_nibble(const uint32_t *list, words index)
{
    return gather(list, index & 15);
}

/* The same for a list of 256. */
HELPER words look_up_byte(const uint32_t *list, words index)
{
    return gather(list, index);
}

#include "run/level_kernels.h"
