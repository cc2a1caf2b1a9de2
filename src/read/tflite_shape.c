/* Operators that change only the shape, and so add no node. */
#include "read/tflite_reader.h"

bool qv_tflite_reshape(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    if (input->size != result->size || !qv_tflite_varies(input))
        return qv_fail(reader->error, "the shape does not hold %zu values", input->size);
    result->head = input->head;
    return qv_tflite_bind(reader, result, input->node);
}
