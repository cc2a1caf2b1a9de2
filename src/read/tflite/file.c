/* The tensors and operators of the first subgraph, with every index and size checked. */
#include "read/array.h"
#include "read/tflite/reader.h"

#include <stdio.h>
#include <string.h>

enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4, MODEL_METADATA = 6 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTISATION,
    TENSOR_STATEFUL
};
enum { TENSOR_SPARSITY = 6, TENSOR_SIGNATURE, TENSOR_EXTERNAL = 10 };
enum { QUANTISATION_SCALES = 2, QUANTISATION_ZEROS, QUANTISATION_DETAILS, QUANTISATION_AXIS = 6 };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS_TYPE, OPERATOR_OPTIONS };
enum { CODE_SHORT, CODE_CUSTOM, CODE_LONG = 3 };
enum { METADATA_NAME };
enum { SCHEMA_VERSION = 3, CUSTOM_CODE = 32, LONGEST_NAME = 80 };

bool qv_tflite_intact(struct tflite_reader *reader)
{
    if (!reader->file.corrupt)
        return true;
    /* Any earlier complaint was about zeros that stood in for the missing data. */
    *reader->error = (struct qv_error){0};
    return qv_fail(reader->error, "the TFLite file is truncated or corrupt: an offset or index "
                                  "points outside it");
}

/* A printable copy. Converters join the names of fused layers with ';', and the first will do. */
static const char *load_name(struct tflite_reader *reader, struct qv_flat_vector text,
                             const char *prefix, size_t index)
{
    char name[2 * LONGEST_NAME];
    size_t length =
        (size_t)snprintf(name, sizeof name, text.count ? "%s" : "%s#%zu", prefix, index);
    for (size_t i = 0; i < text.count && i < LONGEST_NAME; i++) {
        uint8_t letter = qv_flat_data(text)[i];
        if (letter == ';' && i > 0)
            break;
        name[length++] = (char)(letter >= ' ' && letter <= '~' ? letter : '?');
    }
    char *copy = TFLITE_KEEP(reader, char, length + 1);
    return copy ? memcpy(copy, name, length) : NULL;
}

static bool load_shape(struct tflite_reader *reader, struct qv_flat_vector axes,
                       struct tflite_tensor *tensor)
{
    if (axes.count > QV_MOST_AXES)
        return qv_fail(reader->error, "it has %zu axes, and the limit is %d", axes.count,
                       QV_MOST_AXES);
    tensor->shape.rank = axes.count;
    double span = 1; /* which an empty axis does not hide */
    for (size_t k = 0; k < axes.count; k++) {
        if (qv_flat_integer_at(axes, k) < 0)
            return qv_fail(reader->error, "axis %zu has a negative size", k);
        tensor->shape.axis[k] = (size_t)qv_flat_integer_at(axes, k);
        span *= qv_max((double)tensor->shape.axis[k], 1);
    }
    tensor->size = qv_shape_size(&tensor->shape);
    if (span > QV_MOST_WEIGHTS)
        return qv_fail(reader->error, "it has more than the limit of %d values", QV_MOST_WEIGHTS);
    return true;
}

static bool load_quantisation(struct tflite_reader *reader, struct qv_flat_table table,
                              struct tflite_tensor *tensor)
{
    tensor->scales = qv_flat_list(table, QUANTISATION_SCALES, 4);
    tensor->zeros = qv_flat_list(table, QUANTISATION_ZEROS, 8);
    tensor->quantised_axis = qv_flat_integer(table, QUANTISATION_AXIS, 4, 0);
    if (qv_flat_integer(table, QUANTISATION_DETAILS, 1, 0))
        tensor->oddity = "block-wise or custom quantisation";
    if (!tensor->scales.count || qv_tflite_is(tensor, TFLITE_FLOATS | 1 << TFLITE_FLOAT16))
        return true;
    if (tensor->zeros.count != tensor->scales.count && tensor->zeros.count != 1)
        return qv_fail(reader->error, "it has %zu scales and %zu zero points", tensor->scales.count,
                       tensor->zeros.count);
    int64_t zero = qv_flat_integer_at(tensor->zeros, 0);
    struct qv_range range = qv_type_range(qv_tflite_type(tensor));
    if ((double)zero < range.lower || (double)zero > range.upper || zero != (int32_t)zero)
        return qv_fail(reader->error, "its zero point %lld does not fit %s", (long long)zero,
                       qv_tflite_type_name(tensor->type));
    tensor->scale = qv_flat_float_at(tensor->scales, 0);
    tensor->zero = (int32_t)zero;
    return true;
}

/* Large files keep their data after the FlatBuffer, at an offset above 1. */
static struct qv_bytes load_buffer(struct tflite_reader *reader, struct qv_flat_table buffer)
{
    struct qv_bytes file = reader->file.bytes;
    uint64_t offset = (uint64_t)qv_flat_integer(buffer, BUFFER_OFFSET, 8, 0);
    uint64_t size = (uint64_t)qv_flat_integer(buffer, BUFFER_SIZE, 8, 0);
    struct qv_flat_vector data = qv_flat_list(buffer, BUFFER_DATA, 1);
    if (offset <= 1 || data.count)
        return (struct qv_bytes){qv_flat_data(data), data.count};
    if (offset <= file.size && size <= file.size - offset)
        return (struct qv_bytes){file.data + offset, (size_t)size};
    reader->file.corrupt = true;
    return (struct qv_bytes){0};
}

static bool load_tensor(struct tflite_reader *reader, struct qv_flat_table table,
                        struct qv_flat_vector buffers, struct tflite_tensor *tensor)
{
    tensor->type = (uint8_t)qv_flat_integer(table, TENSOR_TYPE, 1, 0);
    tensor->node = QV_NO_NODE;
    size_t buffer = (uint32_t)qv_flat_integer(table, TENSOR_BUFFER, 4, 0);
    if (buffer)
        tensor->data = load_buffer(reader, qv_flat_child_at(buffers, buffer));
    if (qv_flat_integer(table, TENSOR_STATEFUL, 1, 0))
        tensor->oddity = "state kept between runs";
    if (qv_flat_child(table, TENSOR_SPARSITY).at)
        tensor->oddity = "a sparse tensor";
    if (qv_flat_integer(table, TENSOR_EXTERNAL, 4, 0))
        tensor->oddity = "data in another file";
    if (!load_shape(reader, qv_flat_list(table, TENSOR_SHAPE, 4), tensor))
        return false;
    struct qv_flat_vector signature = qv_flat_list(table, TENSOR_SIGNATURE, 4);
    for (size_t k = 0; k < signature.count && k < QV_MOST_AXES; k++)
        tensor->dynamic |= (unsigned)(qv_flat_integer_at(signature, k) < 0) << k;
    if (tensor->data.size || tensor->size == 0 || tensor->oddity)
        tensor->origin = TFLITE_CONSTANT;
    return load_quantisation(reader, qv_flat_child(table, TENSOR_QUANTISATION), tensor);
}

static bool load_tensors(struct tflite_reader *reader, struct qv_flat_vector list,
                         struct qv_flat_vector buffers)
{
    reader->tensor_count = list.count;
    reader->tensors = TFLITE_BORROW(reader, struct tflite_tensor, list.count);
    for (size_t i = 0; reader->tensors && i < list.count; i++) {
        struct tflite_tensor *tensor = &reader->tensors[i];
        struct qv_flat_table table = qv_flat_child_at(list, i);
        tensor->name = load_name(reader, qv_flat_list(table, TENSOR_NAME, 1), "", i);
        if (!tensor->name)
            return false;
        if (!load_tensor(reader, table, buffers, tensor))
            return qv_fail_in(reader->error, "tensor '%s'", tensor->name);
    }
    return reader->tensors != NULL;
}

static struct tflite_tensor **load_operands(struct tflite_reader *reader,
                                            struct qv_flat_table table, int field, bool optional,
                                            size_t *count)
{
    struct qv_flat_vector list = qv_flat_list(table, field, 4);
    if (list.count > TFLITE_MOST_OPERANDS) {
        qv_fail(reader->error, "a list of %zu inputs or outputs is beyond the limit of %d",
                list.count, TFLITE_MOST_OPERANDS);
        return NULL;
    }
    struct tflite_tensor **tensors = TFLITE_BORROW(reader, struct tflite_tensor *, list.count);
    for (size_t k = 0; tensors && k < list.count; k++) {
        int64_t index = qv_flat_integer_at(list, k);
        if (index == -1 && optional)
            continue;
        if ((uint64_t)index >= reader->tensor_count) {
            reader->file.corrupt = true;
            return NULL;
        }
        tensors[k] = &reader->tensors[index];
    }
    *count = list.count;
    return tensors;
}

static bool load_op(struct tflite_reader *reader, struct qv_flat_table table,
                    struct qv_flat_vector codes, struct tflite_op *op)
{
    struct qv_flat_table code =
        qv_flat_child_at(codes, (size_t)qv_flat_integer(table, OPERATOR_CODE, 4, 0));
    int64_t brief = qv_flat_integer(code, CODE_SHORT, 1, 0);
    int64_t full = qv_flat_integer(code, CODE_LONG, 4, 0);
    op->code = brief > full ? brief : full;
    op->name = qv_tflite_code_name(op->code);
    if (op->code == CUSTOM_CODE)
        op->name = load_name(reader, qv_flat_list(code, CODE_CUSTOM, 1), "custom operator ", 0);
    else if (!op->name)
        op->name =
            load_name(reader, (struct qv_flat_vector){0}, "builtin operator ", (uint32_t)op->code);
    op->options_type = qv_flat_integer(table, OPERATOR_OPTIONS_TYPE, 1, 0);
    op->options = qv_flat_child(table, OPERATOR_OPTIONS);
    op->inputs = load_operands(reader, table, OPERATOR_INPUTS, true, &op->input_count);
    op->outputs = load_operands(reader, table, OPERATOR_OUTPUTS, false, &op->output_count);
    return op->name && op->inputs && op->outputs;
}

/* TFLite Micro's compression stores indices in place of weights, and says so only here. */
static bool check_metadata(struct tflite_reader *reader, struct qv_flat_vector metadata)
{
    static const char compressed[] = "COMPRESSION_METADATA";
    for (size_t i = 0; i < metadata.count; i++) {
        struct qv_flat_vector name = qv_flat_list(qv_flat_child_at(metadata, i), METADATA_NAME, 1);
        if (name.count == strlen(compressed) && !memcmp(qv_flat_data(name), compressed, name.count))
            return qv_fail(reader->error, "compressed weights are not supported; give the model "
                                          "as it was before compression");
    }
    return true;
}

bool qv_tflite_load(struct tflite_reader *reader)
{
    struct qv_flat_table model = qv_flat_root(&reader->file);
    int64_t version = qv_flat_integer(model, MODEL_VERSION, 4, 0);
    if (version != SCHEMA_VERSION)
        return qv_fail(reader->error, "the TFLite schema has version %lld, not %d",
                       (long long)version, SCHEMA_VERSION);
    struct qv_flat_table subgraph = qv_flat_child_at(qv_flat_list(model, MODEL_SUBGRAPHS, 4), 0);
    struct qv_flat_vector tensors = qv_flat_list(subgraph, SUBGRAPH_TENSORS, 4);
    struct qv_flat_vector ops = qv_flat_list(subgraph, SUBGRAPH_OPERATORS, 4);
    if (tensors.count > TFLITE_MOST_TENSORS || ops.count > QV_MOST_NODES)
        return qv_fail(reader->error, "the model is beyond the limit of %d tensors or %d operators",
                       TFLITE_MOST_TENSORS, QV_MOST_NODES);
    if (!check_metadata(reader, qv_flat_list(model, MODEL_METADATA, 4)) ||
        !load_tensors(reader, tensors, qv_flat_list(model, MODEL_BUFFERS, 4)))
        return false;
    reader->inputs = load_operands(reader, subgraph, SUBGRAPH_INPUTS, false, &reader->input_count);
    reader->outputs =
        load_operands(reader, subgraph, SUBGRAPH_OUTPUTS, false, &reader->output_count);
    reader->ops = TFLITE_BORROW(reader, struct tflite_op, ops.count);
    if (!reader->inputs || !reader->outputs || !reader->ops)
        return false;
    struct qv_flat_vector codes = qv_flat_list(model, MODEL_CODES, 4);
    for (; reader->op_count < ops.count; reader->op_count++) {
        struct tflite_op *op = &reader->ops[reader->op_count];
        op->index = reader->op_count;
        if (!load_op(reader, qv_flat_child_at(ops, op->index), codes, op))
            return false;
    }
    return qv_tflite_intact(reader);
}

static void decode(const struct tflite_tensor *tensor, double *values)
{
    const uint8_t *data = tensor->data.data;
    if (tensor->type == TFLITE_FLOAT16)
        for (size_t i = 0; i < tensor->size; i++)
            values[i] = qv_float16_value(data[2 * i] | (unsigned)data[2 * i + 1] << 8);
    else if (tensor->type == TFLITE_INT4) /* the low half of a byte comes first */
        for (size_t i = 0; i < tensor->size; i++)
            values[i] = ((data[i / 2] >> (i % 2 * 4) & 15) ^ 8) - 8;
    else
        qv_type_load(qv_tflite_type(tensor), data, tensor->size, values);
}

bool qv_tflite_check_data(struct tflite_reader *reader, const struct tflite_tensor *tensor)
{
    size_t bits = tensor->type == TFLITE_FLOAT16 ? 16
                  : tensor->type == TFLITE_INT4  ? 4
                                                 : 8 * qv_type_size(qv_tflite_type(tensor));
    size_t needed = (tensor->size * bits + 7) / 8;
    return tensor->data.size == needed ||
           qv_fail(reader->error, "tensor '%s' needs %zu bytes of constant data, and has %zu",
                   tensor->name, needed, tensor->data.size);
}

const double *qv_tflite_values(struct tflite_reader *reader, struct tflite_tensor *tensor)
{
    if (tensor->values || !qv_tflite_check_data(reader, tensor))
        return tensor->values;
    double *values = TFLITE_BORROW(reader, double, tensor->size);
    if (values)
        decode(tensor, values);
    return tensor->values = values;
}
