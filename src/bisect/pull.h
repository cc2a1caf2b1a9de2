/* The one product that every pass of the search is made of, for kernels. Each lane of a vector is
 * another function that is bounded, or another point that is evaluated. */
#ifndef QV_BISECT_PULL_H
#define QV_BISECT_PULL_H

#include "base/simd.h"

enum { QV_PULLED = 4 };

/* Unrolled, so that the sums stay in registers. */
#define QV_EACH_PULLED _Pragma("GCC unroll 4") for (size_t j = 0; j < QV_PULLED; j++)

/* total[j] = the sum over k of weights[j][at[k]] * values[k] */
QV_INLINE void qv_bisect_pull(const float *const weights[QV_PULLED], const uint32_t *at,
                              const qv_vector *values, size_t count, qv_vector total[QV_PULLED])
{
    qv_vector even[QV_PULLED];
    qv_vector odd[QV_PULLED];
    QV_EACH_PULLED even[j] = odd[j] = qv_all(0);
    size_t k = 0;
    for (; k + 2 <= count; k += 2)
        QV_EACH_PULLED
        {
            even[j] += weights[j][at[k]] * values[k];
            odd[j] += weights[j][at[k + 1]] * values[k + 1];
        }
    if (k < count)
        QV_EACH_PULLED even[j] += weights[j][at[k]] * values[k];
    QV_EACH_PULLED total[j] = even[j] + odd[j];
}

/* The start of each of the next few listed rows. The last one repeats where the list ends. */
QV_INLINE void qv_bisect_rows(const float *matrix, size_t stride, const uint32_t *list, size_t left,
                              const float *rows[QV_PULLED])
{
    QV_EACH_PULLED rows[j] = matrix + list[j < left ? j : left - 1] * stride;
}

/* `value` in one lane, and 0 in the others. */
QV_INLINE qv_vector qv_bisect_lane(size_t lane, float value)
{
    qv_mask lanes;
    for (int k = 0; k < QV_FLOATS; k++)
        lanes[k] = k;
    return qv_keep(lanes == (int32_t)lane, qv_all(value));
}

#endif
