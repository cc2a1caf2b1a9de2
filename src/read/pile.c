#include "read/pile.h"

#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

static bool reserve(struct qv_pile *pile, size_t bytes, struct qv_error *error)
{
    if (bytes <= pile->capacity)
        return true;
    if (bytes > QV_MOST_ARRAY_BYTES)
        return qv_fail(error, "the values exceed the limit of %zu GiB", QV_MOST_ARRAY_BYTES >> 30);
    size_t capacity = bytes + bytes / 2;
    void *data = realloc(pile->array.data, capacity);
    if (!data)
        return qv_fail_memory(error);
    qv_file_prepare_buffer(data, capacity);
    pile->array.data = data;
    pile->capacity = capacity;
    return true;
}

bool qv_pile_add_array(struct qv_pile *pile, const struct qv_array *array, struct qv_error *error)
{
    size_t count = pile->array.shape.axis[0];
    size_t used = count * qv_type_size(array->type);
    if (!reserve(pile, used + qv_array_bytes(array), error))
        return false;
    memcpy((char *)pile->array.data + used, array->data, qv_array_bytes(array));
    pile->array.type = array->type;
    pile->array.shape = (struct qv_shape){1, {count + qv_shape_size(&array->shape)}};
    return true;
}

QV_VECTORISED static void survey(struct qv_pile *pile, const double *values, size_t count)
{
    double lower = pile->range.lower;
    double upper = pile->range.upper;
    size_t fractions = 0;
#pragma omp simd reduction(min : lower) reduction(max : upper) reduction(+ : fractions)
    for (size_t i = 0; i < count; i++) {
        lower = qv_min(values[i], lower);
        upper = qv_max(values[i], upper);
        fractions += values[i] != floor(values[i]);
    }
    pile->range = (struct qv_range){lower, upper};
    pile->fractions |= fractions > 0;
}

static enum qv_type narrowest_type(const struct qv_pile *pile)
{
    for (enum qv_type type = 0; !pile->fractions && qv_type_integer(type); type++)
        if (qv_range_inside(pile->range, qv_type_range(type)))
            return type;
    return QV_FLOAT64;
}

/* In place and from the end, since the new type is never the smaller. */
static void widen(struct qv_array *array, enum qv_type type)
{
    enum { BLOCK = 512 };
    double block[BLOCK];
    char *data = array->data;
    for (size_t left = array->shape.axis[0]; left > 0;) {
        size_t count = left < BLOCK ? left : BLOCK;
        left -= count;
        qv_type_load(array->type, data + left * qv_type_size(array->type), count, block);
        qv_type_store(type, block, count, data + left * qv_type_size(type));
    }
    array->type = type;
}

bool qv_pile_add_numbers(struct qv_pile *pile, const double *values, size_t count,
                         struct qv_error *error)
{
    size_t before = pile->array.shape.axis[0];
    if (before == 0)
        pile->range = QV_NOTHING;
    survey(pile, values, count);
    enum qv_type type = narrowest_type(pile);
    if (!reserve(pile, (before + count) * qv_type_size(type), error))
        return false;
    if (type != pile->array.type)
        widen(&pile->array, type);
    qv_type_store(type, values, count, (char *)pile->array.data + before * qv_type_size(type));
    pile->array.shape = (struct qv_shape){1, {before + count}};
    return true;
}
