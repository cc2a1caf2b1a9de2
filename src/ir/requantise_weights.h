/* Putting the weights of a sum on a grid, one unit for each channel of its result. */
#ifndef QV_IR_REQUANTISE_WEIGHTS_H
#define QV_IR_REQUANTISE_WEIGHTS_H

#include "ir/graph.h"

/* A node of the new graph whose value v stands for scale * v + offset of an old one. */
struct qv_view {
    qv_id id;
    double scale, offset; /* the scale is positive */
};

struct qv_sum_job {
    const struct qv_node *node;
    const struct qv_view *views; /* by old id */
    int width;                   /* for trained weights, or else for all; 0 keeps the weights */
    bool integer;                /* the new sum is INTEGER */
    bool whole_units;
};

/* Element i of the old sum is about unit[i % period] * (the terms + bias[i]). */
struct qv_new_sum {
    struct qv_term *terms;
    size_t period;
    double *unit;
    double *bias; /* not yet rounded */
};

/* Whether each channel's trained weights are multiples of one unit that `width` bits can count. */
bool qv_weights_fit(const struct qv_node *node, int width);

/* The terms live in `kept` and the rest in `scratch`. False if either runs out. */
bool qv_weights_convert(const struct qv_sum_job *job, struct qv_new_sum *sum, struct qv_arena *kept,
                        struct qv_arena *scratch);

/* A copy with arrays of its own; the caller asks the arena whether it failed. */
struct qv_term qv_term_copy(const struct qv_term *term, size_t size, struct qv_arena *arena);

/* The greatest common divisor, and the least common multiple. */
size_t qv_common_divisor(size_t a, size_t b);
size_t qv_common_period(size_t a, size_t b);

#endif
