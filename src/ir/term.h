/* One linear map of one node: weights times (source - zero). */
#ifndef QV_IR_TERM_H
#define QV_IR_TERM_H

#include "ir/window.h"

/* A node's position in its graph. */
typedef uint32_t qv_id;
#define QV_NO_NODE UINT32_MAX

/* A term is a grouped convolution unless `row_start` is set. That covers a dense layer (one cell,
 * one tap), a factor per channel (one tap, a group per channel) and a window sum. Taps outside the
 * source add nothing, as if it were padded with `zero`. */
struct qv_term {
    qv_id source;
    double zero;  /* 0 in a REAL node */
    bool trained; /* weights of a layer, which --bits requantises; not pooling or a residual sum */

    /* Convolution: [tap][source channel within its group][result channel]. Sparse: by rows. */
    const double *weight;

    struct qv_window window;
    uint32_t groups;
    uint32_t filters; /* channels of the result */

    const uint32_t *row_start; /* one per element of the result, and one more */
    const uint32_t *column;
};

struct qv_term qv_term_dense(qv_id source, size_t inputs, size_t outputs, const double *weight);

/* Element i is multiplied by weight[i % period]. */
struct qv_term qv_term_each(qv_id source, size_t size, size_t period, const double *weight);

/* Each channel is added up over a window. `weight` is room for a number per tap and channel, which
 * are all set to the factor. */
struct qv_term qv_term_window_sum(qv_id source, const struct qv_window *window, double factor,
                                  double *weight);

bool qv_term_is_dense(const struct qv_term *term);
bool qv_term_is_each(const struct qv_term *term);

/* In these, `size` is the number of elements of the result. */
size_t qv_term_weight_count(const struct qv_term *term, size_t size);
size_t qv_term_longest_row(const struct qv_term *term, size_t size);

/* Writes the non-zero weights of one element of the result, and returns how many there are. */
size_t qv_term_row(const struct qv_term *term, size_t row, uint32_t *column, double *weight);

/* sum += weights * source, leaving out `zero`. Products are added in the order of the weights. */
enum qv_product {
    QV_PRODUCT_DOUBLE,
    QV_PRODUCT_FLOAT32,  /* each weight, product and partial sum is rounded to float32 */
    QV_PRODUCT_ABSOLUTE, /* with the weights' magnitudes, in double */
};
void qv_term_apply(const struct qv_term *term, enum qv_product product, const double *source,
                   double *sum, size_t size);

/* source += the transposed weights times `result`, as for a gradient. */
void qv_term_pull(const struct qv_term *term, const double *result, double *source, size_t size);

#endif
