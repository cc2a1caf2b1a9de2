/* The operators that are supported. */
#include "read/tflite_reader.h"

#include <string.h>

enum {
    LAYER = TFLITE_WEIGHTED | TFLITE_PRODUCT,
    VIEW = TFLITE_WEIGHTED | TFLITE_FOLDS | TFLITE_FOLLOWS,
    CAST = TFLITE_CONVERTS | TFLITE_FOLDS | TFLITE_FOLLOWS,
};

/* Name, lowering, code of its options table, operands, types of activations, traits. */
static const struct tflite_operator operators[] = {
    {"FULLY_CONNECTED", qv_tflite_fully_connected, 8, 2, TFLITE_NUMBERS, LAYER},
    {"CONV_2D", qv_tflite_conv, 1, 2, TFLITE_NUMBERS, LAYER},
    {"DEPTHWISE_CONV_2D", qv_tflite_depthwise, 2, 2, TFLITE_NUMBERS, LAYER},
    {"AVERAGE_POOL_2D", qv_tflite_average_pool, 5, 1, TFLITE_NUMBERS, 0},
    {"MAX_POOL_2D", qv_tflite_max_pool, 5, 1, TFLITE_NUMBERS, 0},
    {"RESHAPE", qv_tflite_reshape, 17, 1, TFLITE_NUMBERS, VIEW},
    {"QUANTIZE", qv_tflite_quantize, 0, 1, TFLITE_NUMBERS, CAST},
    {"DEQUANTIZE", qv_tflite_dequantize, 0, 1, TFLITE_NUMBERS, CAST},
    {"SOFTMAX", qv_tflite_softmax, 9, 1, TFLITE_FLOATS | TFLITE_BYTES, TFLITE_SCORING},
};

const struct tflite_operator *qv_tflite_operator(const struct tflite_op *op)
{
    for (size_t k = 0; k < QV_COUNT(operators); k++)
        if (strcmp(operators[k].name, op->name) == 0)
            return &operators[k];
    return NULL;
}
