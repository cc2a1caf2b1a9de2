/* Adding multiples of rows of whole weights to coefficients: where the checker spends its time. */
#ifndef QV_CHECK_ROWS_H
#define QV_CHECK_ROWS_H

#include "base/vector.h"

#include <stddef.h>
#include <stdint.h>

enum { QV_MOST_ROWS = 32 };

struct qv_row_batch {
    size_t count;
    int fraction; /* bits of the multipliers */
    int64_t multiplier[QV_MOST_ROWS];
    const int32_t *weight[QV_MOST_ROWS];
};

/* target[k] += floor(sum of multiplier[r] * weight[r][k] / 2^fraction). The sum must fit. */
QV_DECLARE_KERNEL(void, qv_rows_add, const struct qv_row_batch *rows, size_t length,
                  int64_t *target);

#endif
