/* Strong monotonicity, in integers.
 *
 * Let S be the symmetric part of I - W. For any matrix L, S = L L' + E, and L L' is positive
 * semidefinite. So by Gershgorin's theorem no eigenvalue of S is below the least, over the rows of
 * E, of the diagonal entry less the magnitudes of the others. L is only a guess. */
#include "check/loop.h"
#include "ir/loop.h"

enum { FACTOR_BITS = 52 };

/* Cholesky's factor of S less the reader's bound, which leaves E near a multiple of I. Gives its
 * scale. */
static int guess_factor(const struct qv_node *node, struct qv_matrix *factor, int64_t *whole)
{
    double largest = FLT_MIN;
    qv_loop_factorise(node->loop.columns, node->loop.monotonicity, factor);
    for (size_t i = 0; i < node->size; i++)
        largest = qv_max(qv_loop_operator(node, i, i), largest);
    int scale = FACTOR_BITS - 1 - ilogb(sqrt(largest));
    for (size_t i = 0; i < node->size; i++)
        for (size_t j = 0; j <= i; j++)
            whole[i * node->size + j] =
                (int64_t)qv_clamp(ldexp(qv_matrix_row(factor, i)[j], scale), -0x1p53, 0x1p53);
    return scale;
}

/* E_ij * 2^(2 scale), for j <= i, rounded down by less than 3. False if it is too large to hold. */
static bool find_remainder(const struct qv_node *node, const int64_t *factor, int scale, size_t i,
                           size_t j, qv_wide *remainder)
{
    size_t size = node->size;
    const qv_wide parts[] = {qv_times_floor(i == j, 1, 2 * scale),
                             qv_times_floor(-node->loop.weight[j * size + i], 1, 2 * scale - 1),
                             qv_times_floor(-node->loop.weight[i * size + j], 1, 2 * scale - 1)};
    bool fits = true;
    *remainder = 0;
    for (size_t k = 0; k < QV_COUNT(parts); k++) {
        fits &= qv_wide_abs(parts[k]) < QV_FIXED_HUGE;
        *remainder += parts[k];
    }
    for (size_t k = 0; k <= j; k++)
        *remainder -= (qv_wide)factor[i * size + k] * factor[j * size + k];
    return fits && qv_wide_bits(*remainder) < 112;
}

double qv_check_monotonicity(const struct qv_node *node, struct qv_arena *arena)
{
    size_t size = node->size;
    struct qv_matrix guess = qv_matrix_new(arena, size, size);
    int64_t *factor = QV_NEW(arena, int64_t, size * size);
    qv_wide *rows = QV_NEW(arena, qv_wide, size);
    if (qv_arena_failed(arena))
        return 0;
    int scale = guess_factor(node, &guess, factor);
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j <= i; j++) {
            qv_wide remainder;
            if (!find_remainder(node, factor, scale, i, j, &remainder))
                return 0;
            rows[i] += i == j ? remainder : -qv_wide_abs(remainder) - 3;
            rows[j] -= i == j ? 0 : qv_wide_abs(remainder) + 3;
        }
    qv_wide least = rows[0];
    for (size_t i = 1; i < size; i++)
        least = qv_wide_min(least, rows[i]);
    return least > 0 ? qv_double_below(least, -2 * scale) : 0;
}
