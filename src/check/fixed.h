/* Integer arithmetic on numbers that arrive as doubles. A double is a whole number times a power of
 * two, and nothing here rounds but in the direction that its name says. */
#ifndef QV_CHECK_FIXED_H
#define QV_CHECK_FIXED_H

#include "base/range.h"

#include <stdint.h>
#include <string.h>

__extension__ typedef __int128 qv_wide;

/* No variable's fixed-point value lies beyond QV_FIXED_LIMIT. A result of QV_FIXED_HUGE in
 * magnitude stands for any that is at least as large. */
enum { QV_FIXED_BITS = 38, QV_MOST_SCALE = 100 };
#define QV_FIXED_LIMIT ((int64_t)1 << 42)
#define QV_FIXED_HUGE ((qv_wide)1 << 120)

static inline qv_wide qv_wide_min(qv_wide a, qv_wide b)
{
    return a < b ? a : b;
}

static inline qv_wide qv_wide_max(qv_wide a, qv_wide b)
{
    return a > b ? a : b;
}

static inline qv_wide qv_wide_abs(qv_wide a)
{
    qv_wide sign = a >> 127; /* a branch on it would be mispredicted half of the time */
    return (a ^ sign) - sign;
}

/* The bits of the magnitude. */
static inline int qv_wide_bits(qv_wide a)
{
    uint64_t high = (uint64_t)(qv_wide_abs(a) >> 64);
    uint64_t low = (uint64_t)qv_wide_abs(a);
    return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

/* floor(a * 2^shift) */
static inline qv_wide qv_shift_floor(qv_wide a, int shift)
{
    if (shift <= 0 || a == 0)
        return a >> (shift < -127 || a == 0 ? 127 : -shift);
    if (qv_wide_bits(a) + shift > 120)
        return a < 0 ? -QV_FIXED_HUGE : QV_FIXED_HUGE;
    return a * ((qv_wide)1 << shift);
}

static inline qv_wide qv_shift_ceiling(qv_wide a, int shift)
{
    return -qv_shift_floor(-a, shift);
}

struct qv_dyadic {
    int64_t whole;
    int exponent;
};

/* An infinity comes out as 2^1024. */
static inline struct qv_dyadic qv_dyadic_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int biased = (int)(bits >> 52 & 2047);
    int64_t whole = (int64_t)(bits & ((1ULL << 52) - 1)) | (int64_t)(biased > 0) << 52;
    return (struct qv_dyadic){bits >> 63 ? -whole : whole, (biased ? biased : 1) - 1075};
}

/* floor(value * factor * 2^shift) */
static inline qv_wide qv_times_floor(double value, int64_t factor, int shift)
{
    struct qv_dyadic parts = qv_dyadic_of(value);
    return qv_shift_floor((qv_wide)parts.whole * factor, parts.exponent + shift);
}

static inline qv_wide qv_times_ceiling(double value, int64_t factor, int shift)
{
    return -qv_times_floor(-value, factor, shift);
}

/* 2^exponent, for one from -1022 to 1023. Multiplying by it is exact, short of underflow. */
static inline double qv_two_to(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A double that is at most a * 2^shift. */
static inline double qv_double_below(qv_wide a, int shift)
{
    int dropped = qv_wide_bits(a) > 52 ? qv_wide_bits(a) - 52 : 0;
    return (double)(int64_t)(a >> dropped) * qv_two_to(shift + dropped);
}

#endif
