/* A final softmax. It is evaluated exactly, and proved through the logits. */
#ifndef QV_IR_HEAD_H
#define QV_IR_HEAD_H

#include "ir/table.h"

enum qv_softmax {
    QV_SOFTMAX_NONE,
    QV_SOFTMAX_FLOAT,     /* float32 softmax of beta * logits */
    QV_SOFTMAX_INT8,      /* TFLite's fixed-point softmax: 256 * p - 128 */
    QV_SOFTMAX_INT16,     /* TFLite's interpolated softmax: 32768 * p */
    QV_SOFTMAX_INT16_F64, /* the same, with its tables made in float64 */
};

struct qv_head {
    enum qv_softmax softmax;
    size_t width;                 /* logits in one softmax; divides the output's size */
    float beta;                   /* FLOAT */
    bool logarithm;               /* FLOAT, without `after`: the results are log-probabilities */
    int32_t multiplier, exponent; /* of beta * input scale * 2^26 for INT8, * 6553.5 for INT16 */
    struct qv_table *after;       /* a rising staircase applied to each result, or NULL */
};

/* Checks the head against the node that it reads, and prepares its table. */
bool qv_head_prepare(struct qv_head *head, size_t size, bool integer, struct qv_range logits,
                     struct qv_arena *arena, struct qv_error *error);

/* What a softmax can give, before the table that follows it. */
struct qv_range qv_head_results(const struct qv_head *head);

/* Without a softmax this copies. */
void qv_head_apply(const struct qv_head *head, const double *logits, size_t size, double *output);

/* The same for many rows: an int8 softmax looks its exponentials up, by distance from the top. */
struct qv_exponentials {
    int32_t below[256];
};
void qv_head_tabulate(const struct qv_head *head, struct qv_exponentials *exponentials);
void qv_head_apply_tabulated(const struct qv_head *head, const struct qv_exponentials *exponentials,
                             const double *logits, size_t size, double *output);

/* The results are near the real softmax of rate * logits: each probability within `tolerance`. */
double qv_head_rate(const struct qv_head *head);
double qv_head_tolerance(const struct qv_head *head);

/* Covers the real probabilities that can give an output in a range, and the other way round. */
struct qv_range qv_head_probabilities(const struct qv_head *head, struct qv_range outputs);
struct qv_range qv_head_outputs(const struct qv_head *head, struct qv_range probabilities);

/* Covers the outputs for every vector of logits in a box. */
void qv_head_enclose(const struct qv_head *head, const double *least, const double *most,
                     size_t size, double *lower, double *upper);

/* If the top logit leads a rival by at least this, its output is larger; or, without `strict`, not
 * smaller. With `over_all` it must lead every other logit so far, and less is enough. Infinite if
 * no lead is enough. */
double qv_head_gap(const struct qv_head *head, bool strict, bool over_all);

#endif
