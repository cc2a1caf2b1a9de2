/* The fixed point of a LOOP node: z = relu(W z + s).
 *
 * With M = I - W and the slack w = M z - s, that says z >= 0, w >= 0 and z_i w_i = 0. Two such
 * pairs have (z - z')'(w - w') <= 0, so m |z - z'|^2 <= (z - z')'(s - s') if M is m-strongly
 * monotone. Hence z is unique, and moves by at most |s - s'| / m in the Euclidean norm. */
#ifndef QV_IR_LOOP_H
#define QV_IR_LOOP_H

#include "base/matrix.h"
#include "ir/ranges.h"

/* For qv_graph_add: proves strong monotonicity and derives the rest of the node. */
bool qv_loop_check(struct qv_graph *graph, struct qv_node *node, struct qv_error *error);

/* Solves as nearly as doubles can. False if that fails; `z` is then only finite and not negative.
 */
bool qv_loop_solve(const struct qv_node *node, const double *source, double *z);

/* Covers the fixed points of a box of sources, rounding outward with a share to spare, and lowers
 * the bounds in `slack`. */
void qv_loop_enclose(const struct qv_node *node, const double *source_lower,
                     const double *source_upper, double spare, double *lower, double *upper,
                     double *slack);

/* Cholesky's lower factor of the symmetric part of M, less `shift` on the diagonal. False if the
 * method breaks down. */
bool qv_loop_factorise(const struct qv_matrix *columns, double shift,
                       const struct qv_matrix *factor);

/* source += the implicit gradient: `result` through the derivative of the fixed point at z. */
void qv_loop_pull(const struct qv_node *node, const double *z, const double *result,
                  double *source);

/* M_ij, to the nearest double. */
static inline double qv_loop_operator(const struct qv_node *node, size_t i, size_t j)
{
    return qv_matrix_row(node->loop.columns, j)[i];
}

/* A positive factor near 1 / M_ii. With it z_i = relu(z_i - factor * w_i), and that sum hardly
 * reads z_i itself. It is a float32. */
static inline double qv_loop_balance(const struct qv_node *node, size_t i)
{
    return (float)qv_clamp(1 / qv_loop_operator(node, i, i), FLT_MIN, FLT_MAX);
}

#endif
