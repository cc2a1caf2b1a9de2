/* Linear expressions with exact rational coefficients, for the parsers of properties.
 *
 * Decimal constants are not doubles, and rounding them changes answers: with doubles,
 * 0.1 * y > 1 holds at y = 10. So nothing is rounded until a comparison is complete.
 *
 * Addends lie on a stack, and an expression is a run of them: a sum is two runs side by side. */
#ifndef QV_READ_LINEAR_H
#define QV_READ_LINEAR_H

#include "ir/property.h"
#include "read/decimal.h"

/* A zeroed struct is empty. */
struct qv_linear {
    size_t count; /* lower it to drop expressions */
    size_t capacity;
    struct qv_linear_addend *addends;
    size_t work;
};

struct qv_run {
    size_t from, to;
};

/* A real number between doubles: down + rest, with `rest` 0 only if it is `down` itself. */
struct qv_edge {
    double down, rest;
};

bool qv_linear_push_number(struct qv_linear *linear, const struct qv_decimal *number,
                           struct qv_error *error);
bool qv_linear_push_variable(struct qv_linear *linear, bool input, size_t index,
                             struct qv_error *error);

/* Negates everything from `from` on. */
void qv_linear_negate(struct qv_linear *linear, size_t from);

/* Replaces the last two expressions, which start at `left` and `right`, by their product or their
 * quotient. Fails if that is not linear. */
bool qv_linear_multiply(struct qv_linear *linear, size_t left, size_t right, bool divide,
                        struct qv_error *error);

/* Pushes `smaller` - `larger`, with one addend for each variable in it, scaled by a positive factor
 * so that the weights are doubles. Only where no factor does that, because they have over 15
 * digits, are they rounded to the nearest. The constant is not pushed but returned. */
bool qv_linear_difference(struct qv_linear *linear, struct qv_run smaller, struct qv_run larger,
                          struct qv_edge *constant, struct qv_error *error);

/* Turns the whole stack, which is one expression, into one addend for each variable, times
 * above / below. That factor makes the weights small whole numbers if any does, and is else 1. */
bool qv_linear_reduce(struct qv_linear *linear, double *above, double *below, double *constant,
                      struct qv_error *error);

/* An addend of either result. */
struct qv_summand qv_linear_summand(const struct qv_linear *linear, size_t position);

void qv_linear_release(struct qv_linear *linear);

#endif
