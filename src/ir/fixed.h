/* gemmlowp's fixed-point functions, on which the quantized softmax, logistic and tanh rest.
 * Results have 31 fractional bits, and INT32_MAX stands for 1. */
#ifndef QV_IR_FIXED_H
#define QV_IR_FIXED_H

#include <stdint.h>

/* exp(x) for x <= 0 with 26 or 27 fractional bits. */
int64_t qv_fixed_exponential(int64_t x, int fractional_bits);

/* 1 / (1 + x) for x in [0, 1) with 31 fractional bits. */
int64_t qv_fixed_reciprocal(int64_t x);

/* For x with 27 fractional bits. */
int64_t qv_fixed_logistic(int64_t x);
int64_t qv_fixed_tanh(int64_t x);

#endif
