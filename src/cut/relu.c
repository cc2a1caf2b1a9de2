/* The ideal ReLU family (Anderson, Huchette, Tjandraatmadja and Vielma, IPCO 2019). For every set I
 * of inputs, with each product w_i x_i between least_i and most_i,
 *
 *     y <= sum_I (w_i x_i - least_i z_0) + (b + sum_{not I} most_i) z_1.
 *
 * Each input chooses its side of I alone. */
#include "cut/cut.h"

#include <assert.h>

double qv_cut_relu(const struct qv_cut_point *point, const double *weight, double bias,
                   struct qv_cut cut)
{
    assert(point->pieces == 2);
    double off = 0;
    double on = bias;
    for (size_t i = 0; i < point->inputs; i++) {
        double least = qv_min(weight[i] * point->lower[i], weight[i] * point->upper[i]);
        double most = qv_max(weight[i] * point->lower[i], weight[i] * point->upper[i]);
        bool inside = weight[i] * point->x[i] - least * point->z[0] < most * point->z[1];
        cut.input[i] = inside ? weight[i] : 0;
        off -= inside ? least : 0;
        on += inside ? 0 : most;
    }
    cut.piece[0] = off;
    cut.piece[1] = on;
    return qv_cut_value(point, cut);
}
