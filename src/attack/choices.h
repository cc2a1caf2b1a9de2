/* The values that each input of a box can take, as far as a graph tells them apart: whole numbers
 * or float32 values, and only one per step where all that reads the input is a staircase. */
#ifndef QV_ATTACK_CHOICES_H
#define QV_ATTACK_CHOICES_H

#include "ir/property.h"

struct qv_choices {
    const struct qv_graph *graph;
    struct qv_box box;
    const struct qv_node *stairs; /* the one node that tells inputs apart, or NULL */
};

struct qv_choices qv_choices_of(const struct qv_graph *graph, const struct qv_property *property,
                                struct qv_box box);

/* Infinite for a range of ideal reals. */
double qv_choices_count(const struct qv_choices *choices, size_t i);

/* Choice k of input i, in rising order. */
double qv_choices_value(const struct qv_choices *choices, size_t i, uint64_t k);

#endif
