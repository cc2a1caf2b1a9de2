/* Vectors of floats, for kernels that are written once and compiled for each instruction set.
 *
 * The build compiles the files in `kernel_sources` once per level. There QV_KERNEL(name) gives a
 * function its level's name and qv_vector is that level's register. */
#ifndef QV_BASE_SIMD_H
#define QV_BASE_SIMD_H

#include "base/vector.h"

#include <stddef.h>
#include <stdint.h>

#if defined(QV_KERNELS_AVX512)
#define QV_KERNEL(name) name##_avx512
#define QV_FLOATS 16
#elif defined(QV_KERNELS_AVX2)
#define QV_KERNEL(name) name##_avx2
#define QV_FLOATS 8
#else
#define QV_KERNEL(name) name##_portable
#define QV_FLOATS 4
#endif

#if QV_FLOATS > 4
#include <immintrin.h>
#endif

typedef float qv_vector __attribute__((vector_size(4 * QV_FLOATS)));
typedef int32_t qv_mask __attribute__((vector_size(4 * QV_FLOATS)));

typedef double qv_doubles __attribute__((vector_size(4 * QV_FLOATS)));

/* The vector at an address that is aligned to it. */
#define QV_AT(address) (*(qv_vector *)(address))

QV_INLINE qv_vector qv_all(float value)
{
    return value - (qv_vector){0};
}

QV_INLINE qv_vector qv_pick(qv_mask mask, qv_vector yes, qv_vector no)
{
#if QV_FLOATS == 8
    return _mm256_blendv_ps(no, yes, (qv_vector)mask);
#else
    return (qv_vector)((mask & (qv_mask)yes) | (~mask & (qv_mask)no));
#endif
}

QV_INLINE qv_vector qv_keep(qv_mask mask, qv_vector value)
{
    return (qv_vector)(mask & (qv_mask)value);
}

/* These give `b` where either is NaN. */
QV_INLINE qv_vector qv_least(qv_vector a, qv_vector b)
{
#if QV_FLOATS == 16
    return _mm512_min_ps(a, b);
#elif QV_FLOATS == 8
    return _mm256_min_ps(a, b);
#else
    return qv_pick(a < b, a, b);
#endif
}

QV_INLINE qv_vector qv_most(qv_vector a, qv_vector b)
{
#if QV_FLOATS == 16
    return _mm512_max_ps(a, b);
#elif QV_FLOATS == 8
    return _mm256_max_ps(a, b);
#else
    return qv_pick(a > b, a, b);
#endif
}

QV_INLINE qv_vector qv_within(qv_vector value, qv_vector lower, qv_vector upper)
{
    return qv_least(qv_most(value, lower), upper);
}

QV_INLINE qv_vector qv_magnitude(qv_vector value)
{
    return (qv_vector)((qv_mask)value & INT32_MAX);
}

QV_INLINE qv_vector qv_root(qv_vector value)
{
    for (int lane = 0; lane < QV_FLOATS; lane++)
        value[lane] = __builtin_sqrtf(value[lane]);
    return value;
}

QV_INLINE qv_vector qv_floor(qv_vector value)
{
#if QV_FLOATS == 16
    return _mm512_floor_ps(value);
#elif QV_FLOATS == 8
    return _mm256_floor_ps(value);
#else
    for (int lane = 0; lane < QV_FLOATS; lane++)
        value[lane] = __builtin_floorf(value[lane]);
    return value;
#endif
}

QV_INLINE float qv_total(qv_vector value)
{
#if QV_FLOATS == 16
    return _mm512_reduce_add_ps(value);
#elif QV_FLOATS == 8
    __m128 half = _mm256_castps256_ps128(value) + _mm256_extractf128_ps(value, 1);
    return (half[0] + half[2]) + (half[1] + half[3]);
#else
    return (value[0] + value[2]) + (value[1] + value[3]);
#endif
}

/* Adds x to *a and y to *b in the lanes where `test` is positive. */
QV_INLINE void qv_add_where_positive(qv_vector test, qv_vector *a, qv_vector x, qv_vector *b,
                                     qv_vector y)
{
#if QV_FLOATS == 16
    __mmask16 mask = _mm512_cmp_ps_mask(test, qv_all(0), _CMP_GT_OQ);
    *a = _mm512_mask_add_ps(*a, mask, *a, x);
    *b = _mm512_mask_add_ps(*b, mask, *b, y);
#else
    *a += qv_keep(test > 0, x);
    *b += qv_keep(test > 0, y);
#endif
}

/* Bit k is set where lane k is not 0. */
QV_INLINE unsigned qv_nonzero(qv_vector value)
{
#if QV_FLOATS == 16
    return _mm512_cmp_ps_mask(value, qv_all(0), _CMP_NEQ_UQ);
#elif QV_FLOATS == 8
    return (unsigned)_mm256_movemask_ps((qv_vector)(value != 0));
#else
    unsigned bits = 0;
    for (int lane = 0; lane < QV_FLOATS; lane++)
        bits |= (unsigned)(value[lane] != 0) << lane;
    return bits;
#endif
}

/* Appends the lanes that are not 0, and their positions counted from `first`, to two lists that
 * have room for a whole vector more. Returns the new length. */
QV_INLINE size_t qv_append_nonzero(qv_vector value, uint32_t first, float *values,
                                   uint32_t *positions, size_t length)
{
    unsigned bits = qv_nonzero(value);
#if QV_FLOATS == 16
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    lanes = _mm512_add_epi32(lanes, _mm512_set1_epi32((int)first));
    _mm512_storeu_si512(positions + length, _mm512_maskz_compress_epi32((__mmask16)bits, lanes));
    _mm512_storeu_ps(values + length, _mm512_maskz_compress_ps((__mmask16)bits, value));
    return length + (size_t)__builtin_popcount(bits);
#else
    for (; bits; bits &= bits - 1) {
        positions[length] = first + (uint32_t)__builtin_ctz(bits);
        values[length++] = value[__builtin_ctz(bits)];
    }
    return length;
#endif
}

QV_INLINE qv_doubles qv_doubles_magnitude(qv_doubles value)
{
    typedef int64_t bits __attribute__((vector_size(sizeof value)));
    return (qv_doubles)((bits)value & INT64_MAX);
}

QV_INLINE qv_doubles qv_widen(const float *aligned)
{
#if QV_FLOATS == 16
    return _mm512_cvtps_pd(_mm256_load_ps(aligned));
#elif QV_FLOATS == 8
    return _mm256_cvtps_pd(_mm_load_ps(aligned));
#else
    return (qv_doubles){aligned[0], aligned[1]};
#endif
}

#endif
