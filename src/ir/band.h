/* How far a REAL sum may lie from the exact sum of its products. */
#ifndef QV_IR_BAND_H
#define QV_IR_BAND_H

#include "ir/graph.h"

/* At most `relative` times the sum of the magnitudes of the products and the constant, plus
 * `absolute`, as long as no partial sum overflows. */
struct qv_band {
    double relative, absolute;
};

/* A float32 sum of n products, in any order, fused or not, errs by at most ((1 + u)^k - 1) times
 * the sum of their magnitudes, with u = 2^-24 and k = n + 1 (Higham, Accuracy and Stability of
 * Numerical Algorithms, section 3.1). Four more cover rounded weights and sources, and a division
 * in place of a product. Underflow, flushed or not, loses at most FLT_MIN per operation. */
static inline struct qv_band qv_band_of(const struct qv_graph *graph,
                                        const struct qv_affine *affine)
{
    double operations = (double)affine->longest_row + affine->roundings + 5;
    struct qv_band band = {4 * (graph->noise + operations * 0x1p-52), DBL_MIN};
    if (qv_graph_float32(graph)) {
        band.relative += expm1(operations * 0x1p-24);
        band.absolute = affine->band + 2 * operations * FLT_MIN;
    }
    return band;
}

#endif
