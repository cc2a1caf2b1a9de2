#include "zonotope/basis.h"

#include <string.h>

enum { FITTING_STEPS = 2 };

struct qv_zonotope_basis qv_zonotope_basis_new(struct qv_arena *arena,
                                               const struct qv_zonotope *like)
{
    size_t size = like->generators.rows;
    size_t room = like->generators.stride + size + 1;
    struct qv_zonotope_basis basis = {
        .vectors = qv_matrix_new(arena, size, size),
        .extent = QV_NEW(arena, double, size),
        .columns = qv_matrix_new(arena, size, room),
        .coordinates = qv_matrix_new(arena, size, room),
        .square = {qv_matrix_new(arena, size, size), qv_matrix_new(arena, size, size)},
        .sums = QV_NEW(arena, double, size)};
    for (size_t i = 0; basis.vectors.at && i < size; i++)
        qv_matrix_row(&basis.vectors, i)[i] = 1;
    return basis;
}

static const double *own_generators(const struct qv_zonotope *zonotope, size_t dimension)
{
    return qv_matrix_row(&zonotope->generators, dimension) + zonotope->shared;
}

/* Gram-Schmidt, twice over. */
static void orthonormalise(const struct qv_matrix *vectors)
{
    size_t size = vectors->rows;
    for (size_t i = 0; i < size; i++) {
        double *vector = qv_matrix_row(vectors, i);
        for (size_t step = 0; step < 2 * i; step++) {
            const double *earlier = qv_matrix_row(vectors, step % i);
            qv_vector_add(vector, -qv_vector_dot(vector, earlier, size), earlier, size);
        }
        double norm = sqrt(qv_vector_dot(vector, vector, size));
        for (size_t k = 0; k < size; k++)
            vector[k] /= norm;
    }
}

static double measure_defect(struct qv_zonotope_basis *basis)
{
    size_t size = basis->vectors.rows;
    qv_matrix_transpose(&basis->vectors, &basis->square[0]);
    qv_matrix_multiply(&basis->vectors, &basis->square[0], &basis->square[1]);
    double defect = 0;
    for (size_t i = 0; i < size; i++) {
        qv_matrix_row(&basis->square[1], i)[i] -= 1;
        double sum = qv_vector_length(qv_matrix_row(&basis->square[1], i), size);
        defect = isnan(sum) ? INFINITY : qv_max(sum, defect);
    }
    return 2 * defect + (double)(size * (size + 2)) * 0x1p-50;
}

/* Orthogonal iteration on the covariance, from the last basis. A little of the identity keeps the
 * vectors independent where the generators span less. */
void qv_zonotope_basis_fit(struct qv_zonotope_basis *basis, const struct qv_zonotope *zonotope,
                           size_t count)
{
    size_t size = basis->vectors.rows;
    struct qv_matrix *covariance = &basis->square[0];
    double trace = FLT_MIN;
    for (size_t i = 0; i < size; i++) {
        for (size_t j = 0; j <= i; j++)
            qv_matrix_row(covariance, i)[j] = qv_matrix_row(covariance, j)[i] =
                qv_vector_dot(own_generators(zonotope, i), own_generators(zonotope, j), count);
        trace += qv_matrix_row(covariance, i)[i];
    }
    if (!(trace < FLT_MAX))
        return;
    for (size_t i = 0; i < size; i++)
        qv_matrix_row(covariance, i)[i] += 0x1p-20 * trace;
    for (int step = 0; step < FITTING_STEPS; step++) {
        qv_matrix_multiply(&basis->vectors, covariance, &basis->square[1]);
        orthonormalise(&basis->square[1]);
        memcpy(basis->vectors.at, basis->square[1].at,
               size * basis->vectors.stride * sizeof(double));
    }
    basis->defect = measure_defect(basis);
}

static void pad_columns(struct qv_zonotope_basis *basis, size_t count)
{
    basis->columns.columns = basis->coordinates.columns = count;
    for (size_t i = 0; i < basis->columns.rows; i++)
        for (size_t k = count; k < qv_matrix_padded(count); k++)
            qv_matrix_row(&basis->columns, i)[k] = 0;
}

/* Bounds the coordinates of every point of the zonotope that the columns generate. With B the
 * vectors, those of a column d are (B B')^-1 B d, and (B B')^-1 differs from I by at most
 * defect / (1 - defect) in each row sum. No entry of B exceeds 2 while the defect is below 1/2. */
static void bound_coordinates(struct qv_zonotope_basis *basis, double *sums)
{
    size_t size = basis->vectors.rows;
    size_t count = basis->columns.columns;
    double noise = (double)(size + count + 16) * 0x1p-51;
    double mass = 0;
    double largest = 0;
    qv_matrix_multiply(&basis->vectors, &basis->columns, &basis->coordinates);
    for (size_t i = 0; i < size; i++)
        mass += qv_vector_length(qv_matrix_row(&basis->columns, i), count);
    for (size_t i = 0; i < size; i++) {
        sums[i] = qv_vector_length(qv_matrix_row(&basis->coordinates, i), count) + 4 * noise * mass;
        largest = qv_max(sums[i], largest);
    }
    for (size_t i = 0; i < size; i++)
        sums[i] = basis->defect < 0.5 ? sums[i] + 2 * basis->defect * largest + FLT_MIN : INFINITY;
}

void qv_zonotope_consolidate(struct qv_zonotope *zonotope, size_t count,
                             struct qv_zonotope_basis *basis, struct qv_zonotope_growth growth)
{
    size_t size = basis->vectors.rows;
    size_t rest = qv_zonotope_own(zonotope) - count;
    for (size_t i = 0; i < size; i++)
        memcpy(qv_matrix_row(&basis->columns, i), own_generators(zonotope, i),
               count * sizeof(double));
    pad_columns(basis, count);
    bound_coordinates(basis, basis->extent);
    for (size_t k = 0; k < size; k++)
        basis->extent[k] = qv_above(basis->extent[k] * (1 + growth.relative) + growth.absolute);
    for (size_t i = 0; i < size; i++) {
        double *own = qv_matrix_row(&zonotope->generators, i) + zonotope->shared;
        memmove(own + size, own + count, rest * sizeof *own);
        for (size_t k = 0; k < size; k++)
            own[k] = qv_matrix_row(&basis->vectors, k)[i] * basis->extent[k];
        /* Twice what the products were rounded by, so that the exact ones lie within half of it. */
        zonotope->box[i] = qv_above(zonotope->box[i] + 0x1p-51 * qv_vector_length(own, size));
    }
    qv_zonotope_resize(zonotope, zonotope->shared + size + rest);
    qv_zonotope_measure(zonotope);
}

/* The outer box takes what it can of the inner one. The rest of that, the differences between the
 * centres and between the shared generators, and the inner generators must fit the extents. */
bool qv_zonotope_contains(const struct qv_zonotope *outer, struct qv_zonotope_basis *basis,
                          const struct qv_zonotope *inner)
{
    size_t size = basis->vectors.rows;
    size_t count = inner->generators.columns;
    for (size_t i = 0; i < size; i++) {
        double *row = qv_matrix_row(&basis->columns, i);
        double room = outer->box[i] - 0x1p-51 * qv_vector_length(own_generators(outer, i), size);
        memcpy(row, qv_matrix_row(&inner->generators, i), count * sizeof *row);
        qv_vector_add(row, -1, qv_matrix_row(&outer->generators, i), outer->shared);
        memset(row + count, 0, size * sizeof *row);
        row[count + i] = qv_max(0, inner->box[i] - qv_max(0, qv_below(room)));
        row[count + size] = inner->centre[i] - outer->centre[i];
    }
    pad_columns(basis, count + size + 1);
    bound_coordinates(basis, basis->sums);
    for (size_t k = 0; k < size; k++)
        if (!(basis->sums[k] <= basis->extent[k] && isfinite(basis->extent[k])))
            return false;
    return true;
}
