/* Closed ranges of doubles, and the outward steps that keep them true. */
#ifndef QV_BASE_RANGE_H
#define QV_BASE_RANGE_H

#include <float.h>
#include <math.h>
#include <stdbool.h>

struct qv_range {
    double lower, upper;
};

#define QV_EVERYTHING ((struct qv_range){-INFINITY, INFINITY})
#define QV_NOTHING ((struct qv_range){INFINITY, -INFINITY})

/* Unlike fmin and fmax these compile to one instruction. They give `b` if either is NaN. */
static inline double qv_min(double a, double b)
{
    return a < b ? a : b;
}

static inline double qv_max(double a, double b)
{
    return a > b ? a : b;
}

static inline double qv_clamp(double value, double lower, double upper)
{
    return qv_min(qv_max(value, lower), upper);
}

/* Rising order, for qsort. */
static inline int qv_compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Below, or above, every real number that rounds to the finite `value`. */
static inline double qv_below(double value)
{
    return value - (fabs(value) * 0x1p-51 + DBL_MIN);
}

static inline double qv_above(double value)
{
    return value + (fabs(value) * 0x1p-51 + DBL_MIN);
}

/* The nearest float32 that is not above, or not below, a value. */
static inline float qv_float32_floor(double value)
{
    float near = (float)value;
    return near > value ? nextafterf(near, -INFINITY) : near;
}

static inline float qv_float32_ceiling(double value)
{
    return -qv_float32_floor(-value);
}

static inline bool qv_range_empty(struct qv_range range)
{
    return range.lower > range.upper;
}

static inline bool qv_range_inside(struct qv_range inner, struct qv_range outer)
{
    return inner.lower >= outer.lower && inner.upper <= outer.upper;
}

static inline struct qv_range qv_range_meet(struct qv_range a, struct qv_range b)
{
    return (struct qv_range){qv_max(a.lower, b.lower), qv_min(a.upper, b.upper)};
}

static inline struct qv_range qv_range_cover(struct qv_range range, double value)
{
    return (struct qv_range){qv_min(range.lower, value), qv_max(range.upper, value)};
}

static inline double qv_range_magnitude(struct qv_range range)
{
    return qv_max(fabs(range.lower), fabs(range.upper));
}

#endif
