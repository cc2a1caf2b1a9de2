/* The two LAPACK routines that CBC calls, for the dense corner of a basis.
 *
 * With these the program links CBC statically and loads no BLAS, whose start-up and threads would
 * cost every run more than most queries take. Matrices are square and stored by columns. */
#include "base/vector.h"

#include <math.h>
#include <stddef.h>

#define LAPACK_ROUTINE __attribute__((visibility("hidden"))) void

LAPACK_ROUTINE dgetrf_(const int *rows, const int *columns, double *matrix, const int *stride,
                       int *pivots, int *info);
LAPACK_ROUTINE dgetrs_(const char *transpose, const int *size, const int *count,
                       const double *matrix, const int *stride, const int *pivots, double *sides,
                       const int *side_stride, int *info);

QV_INLINE void subtract(double *restrict from, const double *restrict column, double factor,
                        size_t count)
{
    for (size_t i = 0; factor != 0 && i < count; i++)
        from[i] -= factor * column[i];
}

QV_INLINE double dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

QV_INLINE void swap(double *values, size_t a, size_t b)
{
    double kept = values[a];
    values[a] = values[b];
    values[b] = kept;
}

/* Gaussian elimination with partial pivoting. Gives the first zero pivot, from 1, or 0. */
QV_VECTORISED static int factorise(size_t size, double *matrix, size_t stride, int *pivots)
{
    for (size_t k = 0; k < size; k++) {
        double *column = matrix + k * stride;
        size_t pivot = k;
        for (size_t i = k + 1; i < size; i++)
            pivot = fabs(column[i]) > fabs(column[pivot]) ? i : pivot;
        pivots[k] = (int)pivot + 1;
        if (column[pivot] == 0)
            return (int)k + 1;
        for (size_t j = 0; pivot != k && j < size; j++)
            swap(matrix + j * stride, k, pivot);
        for (size_t i = k + 1; i < size; i++)
            column[i] /= column[k];
        for (size_t j = k + 1; j < size; j++)
            subtract(matrix + j * stride + k + 1, column + k + 1, matrix[j * stride + k],
                     size - k - 1);
    }
    return 0;
}

QV_VECTORISED static void solve(size_t size, const double *matrix, size_t stride, const int *pivots,
                                double *side)
{
    for (size_t k = 0; k < size; k++)
        swap(side, k, (size_t)pivots[k] - 1);
    for (size_t k = 0; k < size; k++)
        subtract(side + k + 1, matrix + k * stride + k + 1, side[k], size - k - 1);
    for (size_t k = size; k-- > 0;) {
        side[k] /= matrix[k * stride + k];
        subtract(side, matrix + k * stride, side[k], k);
    }
}

QV_VECTORISED static void solve_transposed(size_t size, const double *matrix, size_t stride,
                                           const int *pivots, double *side)
{
    for (size_t k = 0; k < size; k++)
        side[k] = (side[k] - dot(matrix + k * stride, side, k)) / matrix[k * stride + k];
    for (size_t k = size; k-- > 0;)
        side[k] -= dot(matrix + k * stride + k + 1, side + k + 1, size - k - 1);
    for (size_t k = size; k-- > 0;)
        swap(side, k, (size_t)pivots[k] - 1);
}

void dgetrf_(const int *rows, const int *columns, double *matrix, const int *stride, int *pivots,
             int *info)
{
    *info = *rows == *columns ? factorise((size_t)*rows, matrix, (size_t)*stride, pivots) : -1;
}

void dgetrs_(const char *transpose, const int *size, const int *count, const double *matrix,
             const int *stride, const int *pivots, double *sides, const int *side_stride, int *info)
{
    for (int s = 0; s < *count; s++)
        (*transpose == 'N' ? solve : solve_transposed)((size_t)*size, matrix, (size_t)*stride,
                                                       pivots, sides + (ptrdiff_t)s * *side_stride);
    *info = 0;
}
