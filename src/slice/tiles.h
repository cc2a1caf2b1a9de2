/* A sparse matrix stored for vector instructions. Each group of QV_WIDTH rows lists the columns
 * that any of them reads, with a vector of weights for each. Dense layers, convolutions and
 * residual sums all fill such tiles well, so one kernel serves them. */
#ifndef QV_SLICE_TILES_H
#define QV_SLICE_TILES_H

#include "base/arena.h"

#include <stdint.h>

enum { QV_WIDTH = 16 };

typedef float qv_floats[QV_WIDTH];

struct qv_tiles {
    uint32_t *start;  /* per group, and one more */
    uint32_t *column; /* increasing within a group */
    qv_floats *weight;
};

/* The transpose of a square matrix of `groups` groups. Rows before `whole` keep their zeros. False
 * if memory runs out. */
bool qv_tiles_transpose(struct qv_tiles *to, const struct qv_tiles *from, size_t groups,
                        size_t whole, struct qv_arena *arena);

#endif
