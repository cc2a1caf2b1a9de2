/* The family for the maximum of d lines (Anderson, Huchette, Ma, Tjandraatmadja and Vielma,
 * Mathematical Programming, 2020). For any slopes a_i,
 *
 *     y <= sum_i a_i x_i + sum_k z_k (b_k + sum_i max((w_ki - a_i) L_i, (w_ki - a_i) U_i)).
 *
 * Input i's part is convex in a_i with kinks at the w_ki. Its derivative is x_i - L_i less
 * (U_i - L_i) times the z of the pieces with w_ki > a_i, so the best a_i is a weighted quantile. */
#include "cut/cut.h"

double qv_cut_max(const struct qv_cut_point *point, const double *weight, const double *bias,
                  struct qv_cut_item *scratch, struct qv_cut cut)
{
    for (size_t k = 0; k < point->pieces; k++)
        cut.piece[k] = bias[k];
    for (size_t i = 0; i < point->inputs; i++) {
        double lower = point->lower[i];
        double upper = point->upper[i];
        for (size_t k = 0; k < point->pieces; k++)
            scratch[k] = (struct qv_cut_item){weight[k * point->inputs + i],
                                              point->z[k] * (upper - lower), k};
        cut.input[i] = qv_cut_quantile(scratch, point->pieces, point->x[i] - lower);
        for (size_t k = 0; k < point->pieces; k++) {
            double rest = weight[k * point->inputs + i] - cut.input[i];
            cut.piece[k] += qv_max(rest * lower, rest * upper);
        }
    }
    return qv_cut_value(point, cut);
}
