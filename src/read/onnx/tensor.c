/* Constant tensors, from the model or from files in its folder. */
#include "base/digest.h"
#include "read/onnx/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw tensors are little-endian");

static const struct {
    bool known;
    enum qv_type stored;
} types[] = {
    [TYPE_FLOAT] = {true, QV_FLOAT32}, [TYPE_DOUBLE] = {true, QV_FLOAT64},
    [TYPE_UINT8] = {true, QV_UINT8},   [TYPE_INT8] = {true, QV_INT8},
    [TYPE_UINT16] = {true, QV_UINT16}, [TYPE_INT16] = {true, QV_INT16},
    [TYPE_UINT32] = {true, QV_UINT32}, [TYPE_INT32] = {true, QV_INT32},
    [TYPE_UINT64] = {true, QV_UINT64}, [TYPE_INT64] = {true, QV_INT64},
    [TYPE_UINT4] = {true, QV_UINT8},   [TYPE_INT4] = {true, QV_INT8},
    [TYPE_BOOL] = {true, QV_UINT8},
};

bool qv_onnx_type(struct reader *reader, int64_t number, enum type *type)
{
    if (number < 0 || number >= (int64_t)QV_COUNT(types) || !types[number].known)
        return refuse(reader,
                      "element type %lld%s is not supported; float32, float64 and integers are",
                      (long long)number, number == 10 ? " (float16)" : "");
    *type = (enum type)number;
    return true;
}

enum qv_type qv_onnx_port_type(enum type type)
{
    return types[type].stored;
}

struct qv_range qv_onnx_type_range(enum type type)
{
    if (type == TYPE_UINT4 || type == TYPE_BOOL)
        return (struct qv_range){0, type == TYPE_BOOL ? 1 : 15};
    return type == TYPE_INT4 ? (struct qv_range){-8, 7} : qv_type_range(types[type].stored);
}

double *qv_onnx_constant(struct reader *reader, enum type type, const struct qv_shape *shape,
                         struct value *value)
{
    static const double placeholder;
    *value = (struct value){.type = type, .name = value->name, .data = &placeholder};
    if (!qv_onnx_set_shape(&reader->lowering, value, shape))
        return NULL;
    double *data = TAKE(&reader->lowering, double, value->size);
    value->data = data;
    return data;
}

static bool packed_in_pairs(enum type type)
{
    return type == TYPE_UINT4 || type == TYPE_INT4;
}

static const char *entry(const Onnx__TensorProto *tensor, const char *key)
{
    for (size_t k = 0; k < tensor->n_external_data; k++)
        if (tensor->external_data[k]->key && !strcmp(tensor->external_data[k]->key, key))
            return tensor->external_data[k]->value;
    return NULL;
}

static bool entry_number(const Onnx__TensorProto *tensor, const char *key, size_t *number)
{
    const char *text = entry(tensor, key);
    if (!text)
        return true;
    char *end;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && *number <= INT64_MAX / 2;
}

/* Links are resolved first, so that none leads out of the folder. */
static int open_beside(struct reader *reader, const char *location)
{
    const char *model = reader->options->path;
    const char *slash = strrchr(model, '/');
    int length = slash ? (int)(slash - model) + 1 : 0;
    char path[2 * PATH_MAX];
    char folder[PATH_MAX];
    char file[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.", length, model);
    bool found = realpath(path, folder) != NULL;
    snprintf(path, sizeof path, "%.*s./%.*s", length, model, PATH_MAX, location);
    found = found && realpath(path, file);
    size_t prefix = found && folder[1] ? strlen(folder) : 0;
    if (*location == '/' ||
        (found && (strncmp(file, folder, prefix) != 0 || file[prefix] != '/'))) {
        (void)refuse(reader, "external data \"%.200s\" lies outside the model's folder", location);
        return -1;
    }
    int descriptor = found ? open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW) : -1;
    if (descriptor < 0)
        (void)refuse(reader, "external data \"%.200s\": %s", location, strerror(errno));
    return descriptor;
}

static bool read_part(struct reader *reader, int descriptor, size_t offset, struct qv_bytes *bytes)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        offset + bytes->size > (size_t)status.st_size)
        return refuse(reader, "the file of external data is too short");
    qv_onnx_allow(&reader->lowering, bytes->size);
    uint8_t *data = TAKE(&reader->lowering, uint8_t, bytes->size);
    bytes->data = data;
    return data && (pread(descriptor, data, bytes->size, (off_t)offset) == (ssize_t)bytes->size ||
                    refuse(reader, "the external data could not be read"));
}

static bool read_external(struct reader *reader, const Onnx__TensorProto *tensor,
                          struct qv_bytes *bytes)
{
    const char *location = entry(tensor, "location");
    size_t offset = 0;
    size_t length = bytes->size;
    if (!reader->options->path)
        return refuse(reader, "external data needs a model that is read from a file");
    if (!location || !entry_number(tensor, "offset", &offset) ||
        !entry_number(tensor, "length", &length) || length != bytes->size)
        return refuse(reader, "the location, offset or length of its external data is wrong");
    int descriptor = open_beside(reader, location);
    if (descriptor < 0)
        return false;
    bool read = read_part(reader, descriptor, offset, bytes);
    close(descriptor);
    if (read)
        qv_digest_extend(reader->external_sha256, bytes->data, bytes->size);
    return read;
}

/* The typed field that holds a tensor without raw data. */
static size_t typed_field(const Onnx__TensorProto *tensor, enum type type, enum qv_type *stored,
                          const void **data)
{
    *stored = type == TYPE_UINT32 ? QV_UINT64 : types[type].stored;
    switch (*stored) {
    case QV_FLOAT32:
        *data = tensor->float_data;
        return tensor->n_float_data;
    case QV_FLOAT64:
        *data = tensor->double_data;
        return tensor->n_double_data;
    case QV_INT64:
        *data = tensor->int64_data;
        return tensor->n_int64_data;
    case QV_UINT64:
        *data = tensor->uint64_data;
        return tensor->n_uint64_data;
    default:
        *stored = QV_INT32;
        *data = tensor->int32_data;
        return tensor->n_int32_data;
    }
}

static void unpack_pairs(double *values, size_t count, bool is_signed)
{
    for (size_t i = count; i-- > 0;) {
        unsigned half = (unsigned)(int64_t)values[i / 2] >> (i % 2 * 4) & 15;
        values[i] = is_signed && half > 7 ? half - 16.0 : half;
    }
}

static bool read_tensor(struct reader *reader, const Onnx__TensorProto *tensor, struct value *value)
{
    static const double placeholder;
    struct qv_shape shape = {.rank = tensor->n_dims};
    *value = (struct value){.name = tensor->name, .data = &placeholder};
    if (shape.rank > QV_MOST_AXES || tensor->segment)
        return refuse(reader, "it is split, or has more than the limit of %d axes", QV_MOST_AXES);
    for (size_t k = 0; k < shape.rank; k++)
        shape.axis[k] = (size_t)tensor->dims[k];
    if (!qv_onnx_type(reader, tensor->data_type, &value->type) ||
        !qv_onnx_set_shape(&reader->lowering, value, &shape))
        return false;

    enum type type = value->type;
    enum qv_type stored = types[type].stored;
    size_t count = packed_in_pairs(type) ? (value->size + 1) / 2 : value->size;
    struct qv_bytes raw = {tensor->raw_data.data, count * qv_type_size(stored)};
    const void *packed = raw.data;
    if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        if (!read_external(reader, tensor, &raw))
            return false;
        packed = raw.data;
    } else if (tensor->has_raw_data ? tensor->raw_data.len != raw.size
                                    : typed_field(tensor, type, &stored, &packed) != count) {
        return refuse(reader, "its data does not fit its shape %s",
                      qv_onnx_shape_text(&shape).text);
    }
    double *data = qv_onnx_constant(reader, type, &shape, value);
    if (!data)
        return false;
    qv_type_load(stored, packed, count, data);
    if (packed_in_pairs(type))
        unpack_pairs(data, value->size, type == TYPE_INT4);
    struct list all = {.period = value->size, .at = data};
    return stored != QV_INT32 ||
           qv_range_inside(qv_onnx_list_range(&all), qv_onnx_type_range(type)) ||
           refuse(reader, "a value does not fit its type");
}

bool qv_onnx_tensor(struct reader *reader, const Onnx__TensorProto *tensor, struct value *value)
{
    return read_tensor(reader, tensor, value) ||
           qv_fail_in(reader->lowering.error, "tensor \"%.200s\"",
                      tensor->name ? tensor->name : "");
}
