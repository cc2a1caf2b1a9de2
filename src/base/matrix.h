/* Dense matrices of doubles. Sums may be fused and taken in any order. */
#ifndef QV_BASE_MATRIX_H
#define QV_BASE_MATRIX_H

#include "base/arena.h"
#include "base/vector.h"

/* Rows are aligned, and padded with zeros to a multiple of this many values. So is any vector that
 * comes from an arena. */
enum { QV_MATRIX_GRAIN = QV_ALIGNMENT / sizeof(double) };

struct qv_matrix {
    size_t rows, columns, stride;
    double *at;
};

static inline size_t qv_matrix_padded(size_t count)
{
    return (count + QV_MATRIX_GRAIN - 1) / QV_MATRIX_GRAIN * QV_MATRIX_GRAIN;
}

static inline double *qv_matrix_row(const struct qv_matrix *matrix, size_t row)
{
    return matrix->at + row * matrix->stride;
}

/* Of zeros. The caller asks the arena whether it failed. */
struct qv_matrix qv_matrix_new(struct qv_arena *arena, size_t rows, size_t columns);

void qv_matrix_transpose(const struct qv_matrix *matrix, struct qv_matrix *result);

/* result = left * right, in room that neither of them uses. */
void qv_matrix_multiply(const struct qv_matrix *left, const struct qv_matrix *right,
                        struct qv_matrix *result);

/* result = the sum of the rows, each times its weight. The result must be aligned and padded. */
void qv_matrix_combine(const struct qv_matrix *matrix, const double *weights, double *result);

/* result = matrix * vector, and the same with the magnitudes of the matrix. */
void qv_matrix_apply(const struct qv_matrix *matrix, const double *vector, double *result);
void qv_matrix_apply_absolute(const struct qv_matrix *matrix, const double *vector, double *result);

/* Inverts in place, with no promise of accuracy. `order` is room for a number per row. False if the
 * matrix is singular as far as doubles can tell. */
bool qv_matrix_invert(struct qv_matrix *matrix, size_t *order);

double qv_vector_dot(const double *a, const double *b, size_t count);

/* The sum of the magnitudes. */
double qv_vector_length(const double *vector, size_t count);

/* sum += factor * vector. */
void qv_vector_add(double *sum, double factor, const double *vector, size_t count);

QV_DECLARE_KERNEL(void, qv_matrix_product, const struct qv_matrix *left,
                  const struct qv_matrix *right, struct qv_matrix *result);

#endif
