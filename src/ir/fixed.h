/* The fixed-point functions on which TFLite's quantized softmax, logistic and tanh rest. */
#ifndef QV_IR_FIXED_H
#define QV_IR_FIXED_H

#include <stdbool.h>
#include <stdint.h>

/* These four are gemmlowp's. Results have 31 fractional bits, and INT32_MAX stands for 1. */

/* exp(x) for x <= 0 with 26 or 27 fractional bits. */
int64_t qv_fixed_exponential(int64_t x, int fractional_bits);

/* 1 / (1 + x) for x in [0, 1) with 31 fractional bits. */
int64_t qv_fixed_reciprocal(int64_t x);

/* For x with 27 fractional bits. */
int64_t qv_fixed_logistic(int64_t x);
int64_t qv_fixed_tanh(int64_t x);

/* These interpolate in tables that were made in float32 or in float64. The int16 range of x stands
 * for [-10, 0] in exp(x) and for [0, 1] in 1 / (1 + x), and results have 15 fractional bits. */
int32_t qv_fixed_exponential16(int32_t x, bool float32);
int32_t qv_fixed_reciprocal16(int32_t x, bool float32);

#endif
