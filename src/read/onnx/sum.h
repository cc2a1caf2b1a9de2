/* What the making of sums and the folding of steps into them share. */
#ifndef QV_READ_ONNX_SUM_H
#define QV_READ_ONNX_SUM_H

#include "read/onnx/value.h"

/* Multiples of a power of two add up exactly, in any order, while they stay within this many. */
static inline double exact_limit(const struct lowering *lowering)
{
    return lowering->single ? 0x1p24 : 0x1p50;
}

/* Units within these bounds keep an exact sum clear of underflow and overflow. */
static inline bool unit_safe(double unit)
{
    return fabs(unit) >= 0x1p-100 && fabs(unit) <= 0x1p70;
}

static inline double *weights_of(const struct qv_term *term)
{
    return (double *)term->weight;
}

/* A real sum of the addends' terms as they are. */
struct sum *qv_onnx_begin_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                              const struct value *result);

#endif
