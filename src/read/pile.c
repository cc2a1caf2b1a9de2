#include "read/pile.h"

#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

enum { BLOCK = 2048 };

static bool reserve(struct qv_pile *pile, size_t bytes, struct qv_error *error)
{
    if (bytes + pile->stored * qv_type_size(pile->array.type) > QV_MOST_ARRAY_BYTES)
        return qv_fail(error, "the values exceed the limit of %zu GiB", QV_MOST_ARRAY_BYTES >> 30);
    if (bytes <= pile->capacity)
        return true;
    size_t capacity = bytes + bytes / 2;
    void *data = realloc(pile->array.data, capacity);
    if (!data)
        return qv_fail_memory(error);
    qv_file_prepare_buffer(data, capacity);
    pile->array.data = data;
    pile->capacity = capacity;
    return true;
}

static size_t held_count(const struct qv_pile *pile)
{
    return pile->array.shape.axis[0] - pile->stored;
}

/* Moves the elements in memory to the store, if they take more than `least` bytes. */
static bool unload(struct qv_pile *pile, size_t least, struct qv_error *error)
{
    size_t bytes = held_count(pile) * qv_type_size(pile->array.type);
    if (!pile->store || bytes <= least)
        return true;
    pile->stored = pile->array.shape.axis[0];
    return qv_store_append(pile->store, pile->array.data, bytes, error);
}

bool qv_pile_finish(struct qv_pile *pile, struct qv_error *error)
{
    if (!pile->stored)
        return true;
    bool sealed = unload(pile, 0, error) && qv_store_seal(pile->store, error);
    free(pile->array.data);
    pile->array.data = (void *)pile->store->bytes.data;
    return sealed;
}

bool qv_pile_add_array(struct qv_pile *pile, const struct qv_array *array, struct qv_error *error)
{
    size_t count = pile->array.shape.axis[0];
    size_t used = held_count(pile) * qv_type_size(array->type);
    if (!reserve(pile, used + qv_array_bytes(array), error))
        return false;
    memcpy((char *)pile->array.data + used, array->data, qv_array_bytes(array));
    pile->array.type = array->type;
    pile->array.shape = (struct qv_shape){1, {count + qv_shape_size(&array->shape)}};
    return unload(pile, QV_STORE_HELD_BYTES, error);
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

static bool widen_stored(struct qv_pile *pile, enum qv_type type, struct qv_error *error)
{
    double block[BLOCK];
    double room[BLOCK];
    size_t size = qv_type_size(pile->array.type);
    struct qv_store narrow = *pile->store;
    *pile->store = (struct qv_store){0};
    bool widened = qv_store_seal(&narrow, error);
    for (size_t done = 0; widened && done < pile->stored; done += BLOCK) {
        size_t count = pile->stored - done < BLOCK ? pile->stored - done : BLOCK;
        qv_type_load(pile->array.type,
                     qv_store_view(&narrow, narrow.bytes.data + done * size, count * size, room),
                     count, block);
        qv_type_store(type, block, count, room);
        widened = qv_store_append(pile->store, room, count * qv_type_size(type), error);
    }
    qv_store_release(&narrow);
    return widened;
}

/* In place and from the end, since the new type is never the smaller. */
static void widen(struct qv_array *array, size_t held, enum qv_type type)
{
    double block[BLOCK];
    char *data = array->data;
    for (size_t left = held; left > 0;) {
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
    size_t held = held_count(pile);
    if (!reserve(pile, (held + count) * qv_type_size(type), error) ||
        (type != pile->array.type && pile->stored && !widen_stored(pile, type, error)))
        return false;
    if (type != pile->array.type)
        widen(&pile->array, held, type);
    qv_type_store(type, values, count, (char *)pile->array.data + held * qv_type_size(type));
    pile->array.shape = (struct qv_shape){1, {before + count}};
    return unload(pile, QV_STORE_HELD_BYTES, error);
}
