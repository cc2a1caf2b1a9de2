#include "base/matrix.h"

#include <math.h>

struct qv_matrix qv_matrix_new(struct qv_arena *arena, size_t rows, size_t columns)
{
    size_t stride = qv_matrix_padded(columns);
    return (struct qv_matrix){rows, columns, stride, QV_NEW(arena, double, rows *stride)};
}

void qv_matrix_transpose(const struct qv_matrix *matrix, struct qv_matrix *result)
{
    for (size_t i = 0; i < matrix->rows; i++)
        for (size_t j = 0; j < matrix->columns; j++)
            qv_matrix_row(result, j)[i] = qv_matrix_row(matrix, i)[j];
}

void qv_matrix_multiply(const struct qv_matrix *left, const struct qv_matrix *right,
                        struct qv_matrix *result)
{
    QV_KERNEL_FOR(qv_simd_choose(QV_SIMD_AVX512), qv_matrix_product)(left, right, result);
}

void qv_matrix_combine(const struct qv_matrix *matrix, const double *weights, double *result)
{
    qv_matrix_multiply(&(struct qv_matrix){1, matrix->rows, 0, (double *)weights}, matrix,
                       &(struct qv_matrix){1, matrix->columns, 0, result});
}

QV_INLINE double dot(const double *a, const double *b, size_t count, bool absolute)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t j = 0; j < count; j++)
        sum += (absolute ? fabs(a[j]) : a[j]) * b[j];
    return sum;
}

QV_VECTORISED QV_FUSED static void apply(const struct qv_matrix *matrix, const double *vector,
                                         double *result, bool absolute)
{
    for (size_t i = 0; i < matrix->rows; i++)
        result[i] = absolute ? dot(qv_matrix_row(matrix, i), vector, matrix->columns, true)
                             : dot(qv_matrix_row(matrix, i), vector, matrix->columns, false);
}

void qv_matrix_apply(const struct qv_matrix *matrix, const double *vector, double *result)
{
    apply(matrix, vector, result, false);
}

void qv_matrix_apply_absolute(const struct qv_matrix *matrix, const double *vector, double *result)
{
    apply(matrix, vector, result, true);
}

double qv_vector_dot(const double *a, const double *b, size_t count)
{
    double sum;
    apply(&(struct qv_matrix){1, count, 0, (double *)a}, b, &sum, false);
    return sum;
}

QV_VECTORISED static double length(const double *vector, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t j = 0; j < count; j++)
        sum += fabs(vector[j]);
    return sum;
}

double qv_vector_length(const double *vector, size_t count)
{
    return length(vector, count);
}

QV_INLINE void add(double *restrict sum, double factor, const double *vector, size_t count)
{
#pragma omp simd
    for (size_t j = 0; j < count; j++)
        sum[j] += factor * vector[j];
}

QV_VECTORISED QV_FUSED static void add_any(double *sum, double factor, const double *vector,
                                           size_t count)
{
    add(sum, factor, vector, count);
}

void qv_vector_add(double *sum, double factor, const double *vector, size_t count)
{
    add_any(sum, factor, vector, count);
}

QV_INLINE void swap(double *a, double *b)
{
    double kept = *a;
    *a = *b;
    *b = kept;
}

/* One step of Gauss-Jordan elimination, after which column k holds a column of the inverse. */
QV_VECTORISED QV_FUSED static void eliminate(struct qv_matrix matrix, size_t k)
{
    size_t width = qv_matrix_padded(matrix.columns);
    double *pivot = qv_matrix_row(&matrix, k);
    double inverse = 1 / pivot[k];
    pivot[k] = 1;
    for (size_t j = 0; j < width; j++)
        pivot[j] *= inverse;
    for (size_t i = 0; i < matrix.rows; i++) {
        double *row = qv_matrix_row(&matrix, i);
        double factor = row[k];
        if (i == k || factor == 0)
            continue;
        add(row, -factor, pivot, width);
        row[k] = -factor * inverse;
    }
}

bool qv_matrix_invert(struct qv_matrix *matrix, size_t *order)
{
    size_t size = matrix->rows;
    for (size_t k = 0; k < size; k++) {
        size_t best = k;
        for (size_t i = k + 1; i < size; i++)
            if (fabs(qv_matrix_row(matrix, i)[k]) > fabs(qv_matrix_row(matrix, best)[k]))
                best = i;
        if (!isnormal(qv_matrix_row(matrix, best)[k]))
            return false;
        order[k] = best;
        for (size_t j = 0; best != k && j < size; j++)
            swap(&qv_matrix_row(matrix, k)[j], &qv_matrix_row(matrix, best)[j]);
        eliminate(*matrix, k);
    }
    for (size_t k = size; k-- > 0;)
        for (size_t i = 0; order[k] != k && i < size; i++)
            swap(&qv_matrix_row(matrix, i)[k], &qv_matrix_row(matrix, i)[order[k]]);
    return true;
}
