/* The hull of relu(w . x + b) over a box, without its binary (Tjandraatmadja, Anderson, Huchette,
 * Ma, Patel and Vielma, NeurIPS 2020), for kernels that separate a point in every lane.
 *
 * With the box scaled to [-1, 1], and `top` the most of w . x + b on it, any shares in [0, 1] give
 *
 *     relu(w . x + b) <= sum_i s_i (w_i x_i + |w_i|) + max(0, top - 2 sum_i s_i |w_i|).
 *
 * The lowest of these at a point fills the shares in the order of rising sign(w_i) x_i, until the
 * last term is just 0. Here nothing is sorted. Each input has a key, a multiple of its x_i that all
 * neurons share, and s_i = clamp(level - sign(w_i) key_i, 0, 1), which leaves one level to find per
 * neuron. Inputs with nearly equal keys fill together, and that averages the facets that tie. */
#ifndef QV_CUT_HINGE_H
#define QV_CUT_HINGE_H

#include "base/simd.h"
#include "cut/cut.h"

/* Input i has its keys at keys[i * stride], and its values at x[i]. */
struct qv_cut_keys {
    const float *keys;
    size_t stride;
};

QV_INLINE qv_vector qv_cut_filling(struct qv_cut_product product, struct qv_cut_keys keys,
                                   qv_vector level)
{
    return level - product.sign * QV_AT(keys.keys + product.column * keys.stride);
}

/* The sums of s_i |w_i| and of s_i w_i x_i, and the rates at which they rise with the level. */
struct qv_cut_sums {
    qv_vector mass, mass_rate, value, value_rate;
};

/* Without `x` it leaves the values out. */
QV_INLINE struct qv_cut_sums qv_cut_hinge_sums(const struct qv_cut_hinge *hinge,
                                               struct qv_cut_keys keys, qv_vector level,
                                               const qv_vector *x)
{
    struct qv_cut_sums part[2] = {0};
    for (size_t k = 0; k < hinge->count; k += 2)
#pragma GCC unroll 2
        for (size_t p = 0; p < 2; p++) {
            struct qv_cut_product product = hinge->products[k + p];
            qv_vector filling = qv_cut_filling(product, keys, level);
            qv_vector share = qv_within(filling, qv_all(0), qv_all(1));
            qv_vector value = x ? product.weight * x[product.column] : qv_all(0);
            part[p].mass += share * product.magnitude;
            part[p].value += share * value;
            qv_add_where_positive(filling - filling * filling, &part[p].mass_rate,
                                  qv_all(product.magnitude), &part[p].value_rate, value);
        }
    return (struct qv_cut_sums){part[0].mass + part[1].mass, part[0].mass_rate + part[1].mass_rate,
                                part[0].value + part[1].value,
                                part[0].value_rate + part[1].value_rate};
}

/* Newton's step towards the level at which the last term is just 0. */
QV_INLINE qv_vector qv_cut_hinge_step(const struct qv_cut_hinge *hinge, struct qv_cut_sums sums)
{
    return (hinge->top / 2 - sums.mass) / (sums.mass_rate + 0x1p-20F * hinge->top);
}

/* Finds that level in the `wanted` lanes, within `reach` of a guess. */
QV_INLINE qv_vector qv_cut_hinge_level(const struct qv_cut_hinge *hinge, struct qv_cut_keys keys,
                                       qv_vector level, float reach, qv_mask wanted)
{
    qv_vector lower = level - reach;
    qv_vector upper = level + reach;
    for (int round = 0; round < 12; round++) {
        qv_vector step = qv_cut_hinge_step(hinge, qv_cut_hinge_sums(hinge, keys, level, NULL));
        qv_mask close = qv_magnitude(step) < 0.05F;
        lower = qv_pick(step > 0, level, lower);
        upper = qv_pick(step < 0, level, upper);
        level += step;
        level = qv_pick(close | ((level > lower) & (level < upper)), level, (lower + upper) / 2);
        if (!qv_nonzero(qv_keep(wanted & ~close, qv_all(1))))
            break;
    }
    return level;
}

/* The cut's value at the point, once the level has moved by a small `step`. */
QV_INLINE qv_vector qv_cut_hinge_value(const struct qv_cut_hinge *hinge, struct qv_cut_sums sums,
                                       qv_vector step)
{
    qv_vector mass = sums.mass + step * sums.mass_rate;
    return sums.value + step * sums.value_rate + qv_most(mass, hinge->top - mass);
}

/* Adds `factor` times the cut's coefficients to those of its inputs. */
QV_INLINE void qv_cut_hinge_pull(const struct qv_cut_hinge *hinge, struct qv_cut_keys keys,
                                 qv_vector level, qv_vector factor, qv_vector *coefficients)
{
    const struct qv_cut_product *end = hinge->products + hinge->count;
    for (const struct qv_cut_product *product = hinge->products; product < end; product++)
        coefficients[product->column] +=
            factor * product->weight *
            qv_within(qv_cut_filling(*product, keys, level), qv_all(0), qv_all(1));
}

#endif
