/* IDX, the format of the MNIST files. */
#ifndef QV_READ_IDX_H
#define QV_READ_IDX_H

#include "read/array.h"

bool qv_idx_recognise(struct qv_bytes bytes);

/* Uses the bytes up, even on failure. */
bool qv_idx_decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error);

/* The array where it lies in the bytes. False unless they are sound and its elements are bytes. */
bool qv_idx_view(struct qv_bytes bytes, struct qv_array *array);

#endif
