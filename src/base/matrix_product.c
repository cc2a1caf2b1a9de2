/* The product of two matrices, in tiles that stay in registers. */
#include "base/matrix.h"
#include "base/simd.h"

enum {
    LANES = sizeof(qv_doubles) / sizeof(double),
    TILE_ROWS = 4,
    TILE_VECTORS = QV_FLOATS == 16 ? 4 : 2,
    ROW_VECTORS = 8, /* of a row on its own */
};

struct product {
    const struct qv_matrix *left, *right;
    struct qv_matrix *result;
};

QV_INLINE void tile(struct product product, size_t row, size_t column, size_t rows, size_t vectors)
{
    qv_doubles sum[TILE_ROWS][ROW_VECTORS] = {0};
    const double *left = qv_matrix_row(product.left, row);
    for (size_t k = 0; k < product.right->rows; k++) {
        const qv_doubles *right = (const qv_doubles *)(qv_matrix_row(product.right, k) + column);
#pragma GCC unroll 4
        for (size_t r = 0; r < rows; r++)
#pragma GCC unroll 8
            for (size_t v = 0; v < vectors; v++)
                sum[r][v] += left[r * product.left->stride + k] * right[v];
    }
#pragma GCC unroll 4
    for (size_t r = 0; r < rows; r++)
#pragma GCC unroll 8
        for (size_t v = 0; v < vectors; v++)
            ((qv_doubles *)(qv_matrix_row(product.result, row + r) + column))[v] = sum[r][v];
}

void QV_KERNEL(qv_matrix_product)(const struct qv_matrix *left, const struct qv_matrix *right,
                                  struct qv_matrix *result)
{
    struct product product = {left, right, result};
    size_t width = qv_matrix_padded(right->columns);
    size_t tiled = left->rows / TILE_ROWS * TILE_ROWS;
    size_t column = 0;
#define STRIPS(vectors, first, last, rows)                                               \
    for (; column + (size_t)(vectors)*LANES <= width; column += (size_t)(vectors)*LANES) \
        for (size_t row = (first); row < (last); row += (rows))                          \
    tile(product, row, column, rows, vectors)
    STRIPS(TILE_VECTORS, 0, tiled, TILE_ROWS);
    STRIPS(1, 0, tiled, TILE_ROWS);
    column = 0;
    STRIPS(ROW_VECTORS, tiled, left->rows, 1);
    STRIPS(3, tiled, left->rows, 1);
    STRIPS(1, tiled, left->rows, 1);
#undef STRIPS
}
