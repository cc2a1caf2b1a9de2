/* Linear forms over the variables of check/gates.h, in integers and rounded outward. */
#ifndef QV_CHECK_GATES_FORM_H
#define QV_CHECK_GATES_FORM_H

#include "check/gates.h"

/* A value lies in 2^exponent * (the parts + [low, high]). */
struct qv_gate_form {
    int exponent;
    int64_t low, high;
    double size; /* about the sum of the magnitudes of all that, with the power of two */
    uint32_t count;
    struct qv_gate_part {
        uint32_t variable;
        int64_t weight;
    } * parts;
};

struct qv_gate_term {
    const struct qv_gate_form *form;
    double factor;
};

/* The number 1; any number from -1 to 1; any from 0 to 1. */
extern const struct qv_gate_form qv_gate_one, qv_gate_noise, qv_gate_share;

/* Gives its number, or 0 if the arena has failed. */
uint32_t qv_gates_add(struct qv_gates *gates, struct qv_gate_variable variable);

/* The value of a side. */
const struct qv_gate_form *qv_gates_side(struct qv_gates *gates, uint32_t side);

/* Is exact on whole numbers that stay below 2^58. */
const struct qv_gate_form *qv_gates_combine(struct qv_gates *gates,
                                            const struct qv_gate_term *terms, size_t count);

/* "The value reaches the threshold", as a new gate unless the form decides it. */
struct qv_gate_literal qv_gates_compare(struct qv_gates *gates, const struct qv_gate_form *form,
                                        double threshold);

#endif
