/* The product of tiles and values, for kernels. */
#ifndef QV_SLICE_MULTIPLY_H
#define QV_SLICE_MULTIPLY_H

#include "base/simd.h"
#include "slice/slice.h"

/* The sum over k of factor(k) * the vector at weight(k), in enough chains to hide the latency. */
#define QV_SUM_PRODUCTS(count, factor, weight)                                             \
    qv_vector part[4] = {{0}};                                                             \
    size_t done = 0;                                                                       \
    for (; done + 4 <= (count); done += 4)                                                 \
        _Pragma("GCC unroll 4") for (size_t k = done; k < done + 4; k++) part[k - done] += \
            (factor)*QV_AT(weight);                                                        \
    for (size_t k = done; k < (count); k++)                                                \
        part[0] += (factor)*QV_AT(weight);                                                 \
    return (part[0] + part[1]) + (part[2] + part[3])

/* QV_FLOATS rows, from `row` on, times the values. */
QV_INLINE qv_vector qv_multiply(const struct qv_tiles *tiles, size_t row, const float *values)
{
    size_t start = tiles->start[row / QV_WIDTH];
    size_t count = tiles->start[row / QV_WIDTH + 1] - start;
    const uint32_t *column = tiles->column + start;
    const float *weight = (const float *)(tiles->weight + start) + row % QV_WIDTH;
    QV_SUM_PRODUCTS(count, values[column[k]], weight + k * QV_WIDTH);
}

/* The same for a few values, listed with their positions in the tile. */
QV_INLINE qv_vector qv_multiply_listed(const struct qv_tiles *tiles, size_t row,
                                       const float *values, const uint32_t *positions, size_t count)
{
    const float *weight =
        (const float *)(tiles->weight + tiles->start[row / QV_WIDTH]) + row % QV_WIDTH;
    QV_SUM_PRODUCTS(count, values[k], weight + (size_t)positions[k] * QV_WIDTH);
}

QV_INLINE float qv_row_times(const struct qv_slice *slice, const struct qv_target *target,
                             size_t row, const float *values)
{
    qv_vector sum = {0};
    for (size_t v = target->first_read; v < slice->count; v += QV_FLOATS)
        sum += QV_AT(target->weight + row * slice->count + v) * QV_AT(values + v);
    return qv_total(sum);
}

/* Runs a statement for each vector of first sums that reads an input, with `v` its first variable
 * and `w` the input's weights there. */
#define QV_EACH_USE(slice, input, v, w, ...)                                        \
    for (size_t use = (slice)->use_start[input];                                    \
         use < (slice)->use_start[(input) + 1] &&                                   \
         (slice)->uses[use].first < (slice)->stage_start[2];                        \
         use++)                                                                     \
        for (size_t part = 0; part < QV_WIDTH; part += QV_FLOATS) {                 \
            const size_t v = (slice)->uses[use].first + part;                       \
            const qv_vector w =                                                     \
                QV_AT((slice)->forward.weight[(slice)->uses[use].position] + part); \
            __VA_ARGS__;                                                            \
        }

#endif
