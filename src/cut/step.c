/* The step-activation family.
 *
 * Shift each product so that t_i = w_i x_i - min(w_i L_i, w_i U_i) lies in [0, r_i], and let cap_k
 * be the most that the t_i can add up to on piece k. Then for every set I of inputs
 *
 *     sum_I t_i <= sum_k z_k min(r(I), cap_k),    where r(I) = sum_I r_i.
 *
 * The right side is concave in r(I), so the most violated I is a prefix of the inputs in falling
 * order of t_i / r_i, and it does not end within a run of equal ratios. At a vertex of a relaxation
 * nearly all ratios are 0 or 1, and only the others need sorting. The family on the lower ends is
 * this one with every sign changed. */
#include "cut/cut.h"

#include <stdlib.h>

struct separation {
    const struct qv_cut_point *point;
    const double *weight;
    const struct qv_range *sums;
    int side;
    double least; /* of side * weight . x over the box */
};

static double least_product(const struct separation *separation, size_t i)
{
    double weight = separation->side * separation->weight[i];
    return qv_min(weight * separation->point->lower[i], weight * separation->point->upper[i]);
}

static double cap(const struct separation *separation, size_t k)
{
    const struct qv_range *sum = &separation->sums[k];
    return (separation->side > 0 ? sum->upper : -sum->lower) - separation->least;
}

static int by_falling_key(const void *a, const void *b)
{
    double first = ((const struct qv_cut_item *)a)->key;
    double second = ((const struct qv_cut_item *)b)->key;
    return (first < second) - (first > second);
}

/* Lists the inputs with t_i > 0 in order, with t_i / r_i as key and r_i as mass. */
static size_t order_inputs(struct separation *separation, struct qv_cut_item *items)
{
    const struct qv_cut_point *point = separation->point;
    size_t count = 0;
    size_t full = 0;
    for (size_t i = 0; i < point->inputs; i++) {
        double least = least_product(separation, i);
        double reach = fabs(separation->weight[i]) * (point->upper[i] - point->lower[i]);
        double t = separation->side * separation->weight[i] * point->x[i] - least;
        separation->least += least;
        if (t <= 0 || reach <= 0)
            continue;
        struct qv_cut_item item = {qv_min(t / reach, 1), reach, i};
        items[count++] = item;
        if (item.key == 1) {
            items[count - 1] = items[full];
            items[full++] = item;
        }
    }
    qsort(items + full, count - full, sizeof *items, by_falling_key);
    return count;
}

static size_t best_prefix(const struct separation *separation, const struct qv_cut_item *items,
                          size_t count)
{
    const struct qv_cut_point *point = separation->point;
    size_t passed = 0;   /* pieces whose cap is below r(I) */
    double capped = 0;   /* their part of the right side */
    double uncapped = 1; /* the z of the others */
    double left = 0;
    double reach = 0;
    double most = -INFINITY;
    size_t best = 0;
    for (size_t length = 0;; length++) {
        for (; passed < point->pieces; passed++) {
            size_t k = separation->side > 0 ? passed : point->pieces - 1 - passed;
            if (cap(separation, k) >= reach)
                break;
            capped += point->z[k] * cap(separation, k);
            uncapped -= point->z[k];
        }
        double violation = left - capped - uncapped * reach;
        if (violation > most) {
            most = violation;
            best = length;
        }
        if (length == count)
            return best;
        left += items[length].key * items[length].mass;
        reach += items[length].mass;
    }
}

double qv_cut_step(const struct qv_cut_point *point, const double *weight,
                   const struct qv_range *sums, int side, struct qv_cut_item *scratch,
                   struct qv_cut cut)
{
    struct separation separation = {point, weight, sums, side, 0};
    size_t length = best_prefix(&separation, scratch, order_inputs(&separation, scratch));
    double reach = 0;
    double shift = 0;
    for (size_t i = 0; i < point->inputs; i++)
        cut.input[i] = 0;
    for (size_t j = 0; j < length; j++) {
        size_t i = scratch[j].index;
        cut.input[i] = -side * weight[i];
        reach += scratch[j].mass;
        shift += least_product(&separation, i);
    }
    for (size_t k = 0; k < point->pieces; k++)
        cut.piece[k] = shift + qv_min(reach, cap(&separation, k));
    return qv_cut_value(point, cut);
}
