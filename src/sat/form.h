/* Linear forms over a circuit's variables, and the gates that compare them with a threshold. */
#ifndef QV_SAT_FORM_H
#define QV_SAT_FORM_H

#include "sat/circuit.h"

struct qv_part {
    uint32_t variable;
    double weight;
};

/* A value lies within `error` of the constant plus the parts. */
struct qv_form {
    double constant, error;
    uint32_t count;

    /* Once it has been compared: the parts are `unit` times this sum, and `error` covers the
     * difference. A unit of 0 means not yet. */
    uint32_t sum;
    double unit;

    struct qv_part parts[];
};

struct qv_scaled_form {
    const struct qv_form *form;
    double factor;
};

/* The value constant + sign * gate, which is 0 or 1. The sign is 0 if it is known. */
struct qv_bit {
    uint32_t gate;
    int8_t constant, sign;
};

/* After the first refusal every function here gives NULL or a known bit, and does nothing. */
struct qv_former {
    struct qv_circuit *circuit;
    struct qv_arena arena; /* of the forms, which the circuit does not need */
    uint32_t *place;       /* per variable: 1 + its position in the form being added up, or 0 */
    bool refused;
};

void qv_former_refuse(struct qv_former *former, const char *reason);

/* Zeroed memory from the former's arena; refuses if there is none. */
void *qv_former_take(struct qv_former *former, size_t count, size_t size);

/* Gives the new variable's number. */
uint32_t qv_former_add_variable(struct qv_former *former, struct qv_circuit_variable variable);

/* A form of 0 with room for `room` parts. */
struct qv_form *qv_form_new(struct qv_former *former, size_t room);

/* constant + the scaled forms. Unless the caller knows it to be `exact`, the error also covers the
 * rounding of this arithmetic. */
struct qv_form *qv_form_combine(struct qv_former *former, double constant,
                                const struct qv_scaled_form *forms, size_t count, bool exact);

/* The form of one bit. */
struct qv_form *qv_form_of_bit(struct qv_former *former, struct qv_bit bit);

/* Whether the value is at least the threshold. */
struct qv_bit qv_form_at_least(struct qv_former *former, struct qv_form *form, double threshold);

/* The same as a gate of its own that is 1 if so, even where the answer is known. */
uint32_t qv_form_gate(struct qv_former *former, struct qv_form *form, double threshold);

static inline struct qv_bit qv_bit_known(bool value)
{
    return (struct qv_bit){QV_NO_GATE, (int8_t)value, 0};
}

static inline struct qv_bit qv_bit_not(struct qv_bit bit)
{
    return (struct qv_bit){bit.gate, (int8_t)(1 - bit.constant), (int8_t)-bit.sign};
}

#endif
