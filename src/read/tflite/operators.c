/* The operators that are supported. */
#include "read/tflite/reader.h"

#include <string.h>

enum {
    ANY = TFLITE_NUMBERS,
    BYTES = TFLITE_BYTES,
    LAYER = TFLITE_WEIGHTED | TFLITE_PRODUCT,
    MOVE = TFLITE_WEIGHTED | TFLITE_FOLDS,
    VIEW = MOVE | TFLITE_FOLLOWS,
    CAST = TFLITE_CONVERTS | TFLITE_FOLDS | TFLITE_FOLLOWS,
};

/* Name, lowering, code of its options table, operands, types of activations, traits. */
static const struct tflite_operator operators[] = {
    {"FULLY_CONNECTED", qv_tflite_fully_connected, 8, 2, ANY, LAYER},
    {"CONV_2D", qv_tflite_conv, 1, 2, ANY, LAYER},
    {"DEPTHWISE_CONV_2D", qv_tflite_depthwise, 2, 2, ANY, LAYER},

    {"AVERAGE_POOL_2D", qv_tflite_average_pool, 5, 1, ANY, 0},
    {"MAX_POOL_2D", qv_tflite_max_pool, 5, 1, ANY, 0},
    {"MEAN", qv_tflite_mean, 27, 2, ANY, TFLITE_WEIGHTED},
    {"SUM", qv_tflite_reduce_sum, 27, 2, TFLITE_FLOATS, TFLITE_WEIGHTED},
    {"REDUCE_MAX", qv_tflite_reduce_max, 27, 2, ANY, TFLITE_WEIGHTED},
    {"REDUCE_PROD", qv_tflite_reduce_product, 27, 2, 0, TFLITE_FOLDS | TFLITE_NOT_MICRO},

    {"ADD", qv_tflite_add, 11, 2, ANY, TFLITE_FOLDS},
    {"SUB", qv_tflite_sub, 28, 2, ANY, TFLITE_FOLDS},
    {"MUL", qv_tflite_mul, 21, 2, ANY, TFLITE_FOLDS | TFLITE_PRODUCT},
    {"MAXIMUM", qv_tflite_maximum, 0, 2, ANY, TFLITE_PRODUCT},
    {"MINIMUM", qv_tflite_minimum, 0, 2, ANY, TFLITE_PRODUCT},
    {"PRELU", qv_tflite_prelu, 0, 2, TFLITE_FLOATS | BYTES, TFLITE_WEIGHTED},

    {"RELU", qv_tflite_relu, 0, 1, ANY, 0},
    {"RELU6", qv_tflite_relu6, 0, 1, ANY, 0},
    {"RELU_N1_TO_1", qv_tflite_relu_n1_to_1, 0, 1, ANY, TFLITE_NOT_MICRO},
    {"RELU_0_TO_1", qv_tflite_relu_0_to_1, 0, 1, ANY, TFLITE_NOT_MICRO},
    {"LEAKY_RELU", qv_tflite_leaky_relu, 75, 1, ANY, 0},
    {"LOGISTIC", qv_tflite_logistic, 0, 1, BYTES, 0},
    {"TANH", qv_tflite_tanh, 0, 1, BYTES, 0},
    {"HARD_SWISH", qv_tflite_hard_swish, 0, 1, BYTES, 0},
    {"SOFTMAX", qv_tflite_softmax, 9, 1, ANY, TFLITE_SCORING},
    {"QUANTIZE", qv_tflite_quantize, 0, 1, ANY, CAST},
    {"DEQUANTIZE", qv_tflite_dequantize, 0, 1, ANY, CAST},

    {"SHAPE", qv_tflite_shape, 0, 1, ANY, TFLITE_MEASURES | TFLITE_CONVERTS},
    {"RESHAPE", qv_tflite_reshape, 17, 1, ANY, VIEW},
    {"SQUEEZE", qv_tflite_squeeze, 30, 1, ANY, VIEW},
    {"EXPAND_DIMS", qv_tflite_expand_dims, 0, 2, ANY, VIEW},

    {"TRANSPOSE", qv_tflite_transpose, 0, 2, ANY, MOVE},
    {"PAD", qv_tflite_pad, 0, 2, ANY, MOVE},
    {"PADV2", qv_tflite_pad, 0, 3, ANY, MOVE},
    {"TILE", qv_tflite_tile, 0, 2, ANY, MOVE | TFLITE_NOT_MICRO},
    {"RESIZE_NEAREST_NEIGHBOR", qv_tflite_resize_nearest, 74, 2, ANY, TFLITE_WEIGHTED},
    {"SPACE_TO_BATCH_ND", qv_tflite_space_to_batch, 0, 3, ANY, TFLITE_WEIGHTED},
    {"BATCH_TO_SPACE_ND", qv_tflite_batch_to_space, 0, 3, ANY, TFLITE_WEIGHTED},
    {"CONCATENATION", qv_tflite_concatenation, 10, 1, ANY, TFLITE_FOLDS | TFLITE_JOINS},
    {"PACK", qv_tflite_pack, 59, 1, ANY, TFLITE_FOLDS | TFLITE_JOINS},
    {"SLICE", qv_tflite_slice, 0, 3, ANY, MOVE},
    {"STRIDED_SLICE", qv_tflite_strided_slice, 32, 4, ANY, MOVE},
    {"SPLIT", qv_tflite_split, 0, 2, ANY, TFLITE_FOLDS | TFLITE_SEPARATES},
    {"SPLIT_V", qv_tflite_split_v, 0, 3, ANY, MOVE | TFLITE_SEPARATES},
    {"UNPACK", qv_tflite_unpack, 64, 1, ANY, MOVE | TFLITE_SEPARATES},
    {"GATHER", qv_tflite_gather, 23, 2, ANY, MOVE},
};

const struct tflite_operator *qv_tflite_operator(const struct tflite_op *op)
{
    for (size_t k = 0; k < QV_COUNT(operators); k++)
        if (strcmp(operators[k].name, op->name) == 0)
            return &operators[k];
    return NULL;
}

bool qv_tflite_on_micro(const struct tflite_reader *reader, const struct tflite_op *op)
{
    enum qv_runtime runtime = reader->graph->runtime;
    unsigned traits = qv_tflite_operator(op)->traits;
    bool legacy = op->outputs[0]->type == TFLITE_UINT8 && !(traits & TFLITE_FOLLOWS);
    return runtime != QV_TFLITE_REFERENCE && runtime != QV_REAL && !legacy &&
           !(traits & TFLITE_NOT_MICRO);
}
