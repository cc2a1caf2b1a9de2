/* Numbers as people write them in options. */
#ifndef QV_VERIFY_NUMBERS_H
#define QV_VERIFY_NUMBERS_H

#include "base/arena.h"
#include "base/error.h"

#include <stdint.h>

/* Kept apart, since a product with a rounded 1/255 differs from a division by 255. */
struct qv_fraction {
    double above, below;
};

/* Each reads the start of a text and returns what follows, or NULL. A number is finite and
 * decimal, or a fraction of two such as 2/255. */
const char *qv_fraction_scan(const char *text, struct qv_fraction *fraction);
const char *qv_number_scan(const char *text, double *number);
const char *qv_whole_scan(const char *text, uint64_t *whole);

/* How many items a list joined by commas has. */
size_t qv_list_length(const char *text);

/* The rows that --select names among `total`, in order and each once. NULL selects all. */
bool qv_selection_parse(const char *text, size_t total, struct qv_arena *arena, size_t **rows,
                        size_t *count, struct qv_error *error);

#endif
