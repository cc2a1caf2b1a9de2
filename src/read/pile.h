/* A flat array that grows, for files that do not say how much they hold. */
#ifndef QV_READ_PILE_H
#define QV_READ_PILE_H

#include "read/array.h"
#include "read/store.h"

/* A zeroed struct is empty. Free it with qv_array_release on `array`. */
struct qv_pile {
    struct qv_array array; /* of one axis */
    size_t capacity;       /* bytes */

    /* If it is given, many elements move here, and the array's data holds only the newest. */
    struct qv_store *store;
    size_t stored;

    /* Kept by qv_pile_add_numbers. */
    struct qv_range range;
    bool fractions;
};

/* Appends an array of the same type as all before it. */
bool qv_pile_add_array(struct qv_pile *pile, const struct qv_array *array, struct qv_error *error);

/* Appends numbers, and keeps the pile in the narrowest integer type that holds them all, or else
 * in float64. */
bool qv_pile_add_numbers(struct qv_pile *pile, const double *values, size_t count,
                         struct qv_error *error);

/* Makes the array whole. If the store has taken elements it is then sealed, and owns the data. */
bool qv_pile_finish(struct qv_pile *pile, struct qv_error *error);

#endif
