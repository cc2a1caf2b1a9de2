/* The values that each input of a box can take, as far as a graph tells them apart: whole numbers
 * or float32 values, and only one per step where all that reads the input is a staircase. */
#ifndef QV_ATTACK_ALPHABET_H
#define QV_ATTACK_ALPHABET_H

#include "ir/property.h"

struct qv_alphabet {
    const struct qv_graph *graph;
    struct qv_box box;
    const struct qv_node *stairs; /* the one node that tells inputs apart, or NULL */
};

struct qv_alphabet qv_alphabet_of(const struct qv_graph *graph, const struct qv_property *property,
                                  struct qv_box box);

/* Infinite for a range of ideal reals. */
double qv_alphabet_count(const struct qv_alphabet *alphabet, size_t i);

/* Value k of input i, in rising order. */
double qv_alphabet_value(const struct qv_alphabet *alphabet, size_t i, uint64_t k);

#endif
