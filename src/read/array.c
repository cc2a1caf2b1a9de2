#include "read/array.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t bytes_of(const struct qv_shape *shape, size_t element_size)
{
    size_t bytes;
    return __builtin_mul_overflow(qv_shape_size(shape), element_size, &bytes) ? SIZE_MAX : bytes;
}

size_t qv_array_bytes(const struct qv_array *array)
{
    return bytes_of(&array->shape, qv_type_size(array->type));
}

bool qv_array_allocate(struct qv_array *array, struct qv_error *error)
{
    size_t bytes = qv_array_bytes(array);
    if (bytes > QV_MOST_ARRAY_BYTES)
        return qv_fail(error, "an array of shape %s is larger than the limit of %zu GiB",
                       qv_shape_tuple(&array->shape).text, QV_MOST_ARRAY_BYTES >> 30);
    array->data = malloc(bytes + 1);
    return array->data || qv_fail_memory(error);
}

void qv_array_adopt(struct qv_array *array, struct qv_bytes *bytes, size_t offset)
{
    array->data = memmove((void *)bytes->data, bytes->data + offset, bytes->size - offset);
    *bytes = (struct qv_bytes){0};
}

bool qv_array_check_size(const struct qv_shape *shape, size_t element_size, size_t available,
                         struct qv_error *error)
{
    size_t needed = bytes_of(shape, element_size);
    if (needed > available)
        return qv_fail(error, "truncated: the header claims shape %s, but only %zu bytes follow it",
                       qv_shape_tuple(shape).text, available);
    if (needed < available)
        return qv_fail(error, "%zu more bytes follow the array of shape %s", available - needed,
                       qv_shape_tuple(shape).text);
    return true;
}

void qv_array_to_host_order(void *data, size_t count, size_t element_size, bool big_endian)
{
    if (element_size == 1 || big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        return;
    uint8_t *element = data;
    for (size_t i = 0; i < count; i++, element += element_size)
        for (size_t low = 0, high = element_size - 1; low < high; low++, high--) {
            uint8_t byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
}

double qv_array_at(const struct qv_array *array, size_t index)
{
    double value;
    qv_type_load(array->type, (char *)array->data + index * qv_type_size(array->type), 1, &value);
    return value;
}

void qv_array_release(struct qv_array *array)
{
    free(array->data);
    *array = (struct qv_array){0};
}

struct qv_shape_tuple qv_shape_tuple(const struct qv_shape *shape)
{
    struct qv_shape_tuple tuple = {"("};
    size_t used = 1;
    for (size_t i = 0; i < shape->rank; i++)
        used += (size_t)snprintf(tuple.text + used, sizeof tuple.text - used, "%s%zu",
                                 i ? ", " : "", shape->axis[i]);
    snprintf(tuple.text + used, sizeof tuple.text - used, "%s)", shape->rank == 1 ? "," : "");
    return tuple;
}

float qv_float16_value(unsigned bits)
{
    unsigned exponent = bits >> 10 & 31;
    unsigned fraction = bits & 1023;
    float magnitude = fraction ? NAN : INFINITY;
    if (exponent == 0)
        magnitude = (float)fraction * 0x1p-24F;
    else if (exponent < 31)
        magnitude = (float)(1024 + fraction) * 0x1p-25F * (float)(1U << exponent);
    return bits >> 15 & 1 ? -magnitude : magnitude;
}
