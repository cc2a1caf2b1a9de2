/* Two zero bytes, a type code, the rank, the axes and the elements, all big-endian. */
#include "read/idx.h"

static enum qv_type type_of(uint8_t code)
{
    switch (code) {
    case 0x08:
        return QV_UINT8;
    case 0x09:
        return QV_INT8;
    case 0x0B:
        return QV_INT16;
    case 0x0C:
        return QV_INT32;
    case 0x0D:
        return QV_FLOAT32;
    case 0x0E:
        return QV_FLOAT64;
    default:
        return QV_TYPE_COUNT;
    }
}

bool qv_idx_recognise(struct qv_bytes bytes)
{
    return bytes.size >= 4 && !bytes.data[0] && !bytes.data[1] &&
           type_of(bytes.data[2]) != QV_TYPE_COUNT;
}

/* Points the array at the elements as they are stored. */
static bool describe(const struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error)
{
    if (!qv_idx_recognise(*bytes))
        return qv_fail(error, "not an IDX file");
    size_t rank = bytes->data[3];
    size_t offset = 4 + 4 * rank;
    if (rank > QV_MOST_AXES)
        return qv_fail(error, "has more than %d axes", QV_MOST_AXES);
    if (offset > bytes->size)
        return qv_fail(error, "the IDX header is truncated");
    array->type = type_of(bytes->data[2]);
    array->shape.rank = rank;
    for (size_t i = 0; i < 4 * rank; i++)
        array->shape.axis[i / 4] = array->shape.axis[i / 4] << 8 | bytes->data[4 + i];
    if (!qv_array_check_size(&array->shape, qv_type_size(array->type), bytes->size - offset, error))
        return false;
    array->data = (void *)(bytes->data + offset);
    return true;
}

bool qv_idx_view(struct qv_bytes bytes, struct qv_array *array)
{
    *array = (struct qv_array){0};
    return describe(&bytes, array, &(struct qv_error){0}) && qv_type_size(array->type) == 1;
}

static bool decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error)
{
    if (!describe(bytes, array, error))
        return false;
    size_t size = qv_type_size(array->type);
    qv_array_adopt(array, bytes, (size_t)((const uint8_t *)array->data - bytes->data));
    qv_array_to_host_order(array->data, qv_shape_size(&array->shape), size, true);
    return true;
}

bool qv_idx_decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error)
{
    *array = (struct qv_array){0};
    bool decoded = decode(bytes, array, error);
    qv_file_release(bytes);
    return decoded;
}
