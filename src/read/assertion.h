/* The expressions of --assert: linear comparisons over the outputs y[j] and the inputs x[i], such
 * as "y[0] - 2*y[1] < 0.5" or "10 <= y[2] <= 20", joined by "and", "or", "not" and brackets. */
#ifndef QV_READ_ASSERTION_H
#define QV_READ_ASSERTION_H

#include "ir/property.h"

/* Sets the violations of `property`, at least one, to the ways in which any of the `count` texts
 * can be false, and leaves its other fields alone. They live in `arena`. Messages quote the text
 * and give the column. */
bool qv_assertions_parse(const char *const *texts, size_t count, size_t input_count,
                         size_t output_count, struct qv_arena *arena, struct qv_property *property,
                         struct qv_error *error);

/* The same for the ways in which all the texts can be true. One may have no comparison. */
bool qv_constraints_parse(const char *const *texts, size_t count, size_t input_count,
                          size_t output_count, struct qv_arena *arena, struct qv_property *property,
                          struct qv_error *error);

/* A linear expression: form * below / above + constant. The form has whole weights without a common
 * divisor where small ones will do. */
struct qv_objective {
    struct qv_comparison form;
    double above, below, constant;
};

bool qv_objective_parse(const char *text, size_t input_count, size_t output_count,
                        struct qv_arena *arena, struct qv_objective *objective,
                        struct qv_error *error);

#endif
