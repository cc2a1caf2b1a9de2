/* onnxruntime's integer operators. Files name them directly, or as float operators between
 * DequantizeLinear and QuantizeLinear that the runtime fuses. */
#ifndef QV_READ_ONNX_QUANTISED_H
#define QV_READ_ONNX_QUANTISED_H

#include "read/onnx/reader.h"

static inline bool type_byte(enum type type)
{
    return type == TYPE_UINT8 || type == TYPE_INT8;
}

static inline bool per_tensor(const struct quantised *quantised)
{
    return quantised->scale.size == 1 && quantised->zero.size == 1;
}

static inline double scale_of(const struct quantised *quantised)
{
    return quantised->scale.data[0];
}

static inline double zero_of(const struct quantised *quantised)
{
    return quantised->zero.data[0];
}

/* quantise.c */

/* Reads a scale and a zero point from inputs k and k + 1. An absent zero point is 0 of `type`. */
bool qv_onnx_parameters(struct reader *reader, size_t k, enum type type,
                        struct quantised *quantised);

/* The same for a QuantizeLinear node, which need not be the current one. */
bool qv_onnx_target_of(struct reader *reader, const Onnx__NodeProto *node,
                       struct quantised *target);

bool qv_onnx_same_parameters(const struct quantised *a, const struct quantised *b);
bool qv_onnx_quantise(struct reader *reader, struct value *value, const struct quantised *target);
bool qv_onnx_dequantise(struct reader *reader, const struct quantised *source, struct value *value);

/* Rounds to even, adds `zero` and saturates to the target's type. */
bool qv_onnx_saturate(struct reader *reader, struct value *value, double zero,
                      const struct quantised *target);

/* Records what the integers of the model's input mean, if these are they. */
void qv_onnx_note_stored(struct reader *reader, const struct quantised *source);

qv_onnx_lowering qv_onnx_quantize_linear, qv_onnx_dequantize_linear;

/* integer_layers.c */

enum layer_kind { KIND_MATMUL, KIND_GEMM, KIND_CONVOLUTION };

/* The axis of a layer's weights along which its filters run. */
size_t qv_onnx_filter_axis(const struct reader *reader, enum layer_kind kind,
                           const struct value *weights);

/* `bias` holds integers and may be NULL. Without a target the result is in floats. */
bool qv_onnx_integer_layer(struct reader *reader, enum layer_kind kind, const struct quantised *x,
                           const struct quantised *weights, const struct value *bias,
                           const struct quantised *target, struct value *result);

void qv_onnx_note_products(struct reader *reader, const struct value *weights, size_t filter_axis);

qv_onnx_lowering qv_onnx_qlinear_layer, qv_onnx_qgemm, qv_onnx_accumulate;

/* integer_ops.c. `shift` is 128 where the runtime turns int8 into uint8 first. */

struct operand {
    struct quantised quantised;
    double shift;
};

/* Whether the rule of QLinearAdd or QLinearMul is known for these operands. */
bool qv_onnx_pair_known(enum arithmetic kind, const struct operand *a, const struct operand *b);
bool qv_onnx_integer_pair(struct reader *reader, enum arithmetic kind, struct operand a,
                          struct operand b, const struct operand *target, struct value *result);

/* In floats, with room for what the integer operator may give. `reach` is the sum of the scales. */
bool qv_onnx_float_pair(struct reader *reader, enum arithmetic kind, struct value *a,
                        struct value *b, double reach);

/* Adds to a pending sum the error of adding zero points before rounding. */
void qv_onnx_allow_for_zeros(const struct reader *reader, struct value *value, double reach);

bool qv_onnx_integer_mean(struct reader *reader, const struct quantised *x,
                          const struct quantised *target, struct value *result);
/* QLinearAveragePool. `value` comes in as the dequantised `x`. */
bool qv_onnx_integer_average(struct reader *reader, const struct quantised *x,
                             const struct operand *target, struct value *value);
bool qv_onnx_integer_softmax(struct reader *reader, struct value *value,
                             const struct quantised *target);

enum wrapped { WRAPPED_POOL, WRAPPED_GLOBAL_POOL, WRAPPED_LEAK, WRAPPED_SIGMOID, WRAPPED_SOFTMAX };
qv_onnx_lowering qv_onnx_qlinear_pair, qv_onnx_qlinear_unary, qv_onnx_qlinear_concat;

/* fusion.c: the float operators that onnxruntime may replace. */

/* Whether the current QuantizeLinear may be merged with an earlier one of another scale. */
bool qv_onnx_pairs_merge(struct reader *reader, const struct quantised *target);

qv_onnx_lowering qv_onnx_layer, qv_onnx_pair, qv_onnx_average, qv_onnx_final_softmax;

#endif
