#include "check/rows.h"

#include "base/simd.h"

enum { WIDTH = QV_FLOATS / 2, MOST_VECTORS = 4 };
typedef int64_t sums __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
typedef uint64_t parts __attribute__((vector_size(8 * WIDTH))); /* of sums, which may wrap */

/* AVX2 multiplies only 32 bits by 32, so the multiplier is taken as low + high * 2^32. */
QV_INLINE parts times(int64_t multiplier, const int32_t *weight)
{
#if QV_FLOATS == 16
    return (parts)_mm512_cvtepi32_epi64(_mm256_loadu_si256((const void *)weight)) *
           (uint64_t)multiplier;
#elif QV_FLOATS == 8
    __m256i wide = _mm256_cvtepi32_epi64(_mm_loadu_si128((const void *)weight));
    __m256i low = _mm256_set1_epi64x(multiplier);
    __m256i high = _mm256_set1_epi64x((multiplier - (int32_t)multiplier) >> 32);
    return (parts)_mm256_mul_epi32(wide, low) + ((parts)_mm256_mul_epi32(wide, high) << 32);
#else
    return (parts)(sums){multiplier * weight[0], multiplier * weight[1]};
#endif
}

/* Takes the columns from `done` on, that many vectors at a time, and says how far it got. */
QV_INLINE size_t add_vectors(const struct qv_row_batch *rows, size_t done, size_t length,
                             int64_t *target, size_t vectors)
{
    for (; done + vectors * WIDTH <= length; done += vectors * WIDTH) {
        parts total[MOST_VECTORS] = {{0}};
        for (size_t r = 0; r < rows->count; r++) {
#pragma GCC unroll 4
            for (size_t k = 0; k < vectors; k++)
                total[k] += times(rows->multiplier[r], rows->weight[r] + done + k * WIDTH);
        }
#pragma GCC unroll 4
        for (size_t k = 0; k < vectors; k++)
            ((sums *)(target + done))[k] += (sums)total[k] >> rows->fraction;
    }
    return done;
}

void QV_KERNEL(qv_rows_add)(const struct qv_row_batch *rows, size_t length, int64_t *target)
{
    size_t done = add_vectors(rows, 0, length, target, MOST_VECTORS);
    for (done = add_vectors(rows, done, length, target, 1); done < length; done++) {
        int64_t total = 0;
        for (size_t r = 0; r < rows->count; r++)
            total += rows->multiplier[r] * rows->weight[r][done];
        target[done] += total >> rows->fraction;
    }
}
