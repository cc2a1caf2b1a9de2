/* Separators: given a point of a relaxation, the member of a family of valid inequalities that is
 * tightest there. They are pure functions, and they only propose; the caller judges the violation.
 *
 * A neuron reads inputs x in a box and lies on one of its pieces. z[k] is 1 on piece k and 0 on the
 * others; at the point to separate the z are at least 0 and sum to 1. Each separator writes the
 * linear form `input . x + piece . z` and returns its value at the point. All arithmetic rounds to
 * nearest, so a caller that claims a sound bound must derive the constants again. */
#ifndef QV_CUT_CUT_H
#define QV_CUT_CUT_H

#include "base/range.h"

#include <stddef.h>
#include <stdint.h>

struct qv_cut_point {
    size_t inputs;
    const double *x;
    const double *lower, *upper;
    size_t pieces;
    const double *z;
};

struct qv_cut {
    double *input; /* one per input */
    double *piece; /* one per piece */
};

/* An item of the caller's scratch. */
struct qv_cut_item {
    double key, mass;
    size_t index;
};

/* On piece k, weight . x lies in sums[k], and both ends of those rise with k. The form is at least
 * 0. `side` is 1 for the family that uses the upper ends and -1 for the lower. Together they give
 * the convex hull in (x, z). Scratch: one item per input. O(n log n + K). */
double qv_cut_step(const struct qv_cut_point *point, const double *weight,
                   const struct qv_range *sums, int side, struct qv_cut_item *scratch,
                   struct qv_cut cut);

/* Two pieces: y <= 0 on the first and y <= weight . x + bias on the second. The form is at least y.
 * With y >= 0 and y >= weight . x + bias this is the ideal formulation of ReLU. O(n). */
double qv_cut_relu(const struct qv_cut_point *point, const double *weight, double bias,
                   struct qv_cut cut);

/* y <= weight[k] . x + bias[k] on piece k, with weight[k][i] at weight[k * inputs + i]. The form is
 * at least y. With y >= each line this is a hereditarily sharp formulation of their maximum.
 * Scratch: one item per piece. O(d n) expected. */
double qv_cut_max(const struct qv_cut_point *point, const double *weight, const double *bias,
                  struct qv_cut_item *scratch, struct qv_cut cut);

/* The same where the inputs are one-hot groups, in place of a box: group g holds the inputs from
 * start[g] up to start[g + 1], which are at least 0 and sum to 1. */
struct qv_cut_groups {
    size_t count;
    const size_t *start;
};

/* The items of scratch that qv_cut_simplex needs, for groups of at most `largest` inputs. */
size_t qv_cut_simplex_scratch(size_t largest, size_t pieces);
double qv_cut_simplex(const struct qv_cut_point *point, struct qv_cut_groups groups,
                      const double *weight, const double *bias, struct qv_cut_item *scratch,
                      struct qv_cut cut);

/* A ReLU of a sum, for the separator in cut/hinge.h. The count is even. */
struct qv_cut_hinge {
    size_t count;
    const struct qv_cut_product {
        uint32_t column;
        float weight, magnitude, sign;
    } * products;
    float top;
};

/* Reorders items, and finds the largest key at which the mass of the items with at least that key
 * reaches `mass`; or else the least key. Expected linear time. */
double qv_cut_quantile(struct qv_cut_item *items, size_t count, double mass);

/* The form's value at the point. */
double qv_cut_value(const struct qv_cut_point *point, struct qv_cut cut);

#endif
