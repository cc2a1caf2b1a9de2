/* Exact rational expressions. Their values live in a pool that is freed at once. */
#ifndef QV_CHECK_RATIONAL_H
#define QV_CHECK_RATIONAL_H

#include "ir/property.h"

#include <gmp.h>

enum { QV_MOST_RATIONALS = 64 };

struct qv_rationals {
    size_t used, made;
    mpq_t item[QV_MOST_RATIONALS];
};

void qv_rationals_release(struct qv_rationals *pool);

/* Of a finite double. */
mpq_ptr qv_rational(struct qv_rationals *pool, double value);

/* a + b, a - b, a * b or a / b. */
mpq_ptr qv_rational_of(struct qv_rationals *pool, mpq_srcptr a, char operation, mpq_srcptr b);

/* The least double that is not below a value, held within 2^900 of 0. */
double qv_rational_above(struct qv_rationals *pool, mpq_srcptr value);

/* At least the logarithm of a positive number. */
mpq_ptr qv_rational_log_above(struct qv_rationals *pool, mpq_srcptr value);

/* sum += weight * value */
void qv_rational_add_product(struct qv_rationals *pool, mpq_ptr sum, double weight, double value);

/* Whether the property is broken by every input and all scores within the boxes. */
bool qv_always_broken(struct qv_rationals *pool, const struct qv_property *property,
                      struct qv_box input, struct qv_box scores, size_t size);

#endif
