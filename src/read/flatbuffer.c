#include "read/flatbuffer.h"

#include <string.h>

static bool holds(struct qv_flatbuffer *buffer, uint64_t at, uint64_t size)
{
    bool inside = at <= buffer->bytes.size && size <= buffer->bytes.size - at;
    buffer->corrupt |= !inside;
    return inside;
}

static uint64_t load(struct qv_flatbuffer *buffer, size_t at, size_t width)
{
    uint64_t value = 0;
    for (size_t k = holds(buffer, at, width) ? width : 0; k-- > 0;)
        value = value << 8 | buffer->bytes.data[at + k];
    return value;
}

static int64_t load_signed(struct qv_flatbuffer *buffer, size_t at, size_t width)
{
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((load(buffer, at, width) ^ sign) - sign);
}

static float load_float(struct qv_flatbuffer *buffer, size_t at)
{
    uint32_t bits = (uint32_t)load(buffer, at, sizeof bits);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Where the offset stored at `at` leads, or 0. Offsets point forward, so there are no cycles. */
static size_t follow(struct qv_flatbuffer *buffer, size_t at)
{
    uint64_t offset = load(buffer, at, 4);
    buffer->corrupt |= offset == 0;
    return offset && holds(buffer, at + offset, 4) ? (size_t)(at + offset) : 0;
}

/* Where a field is stored, or 0. */
static size_t find(struct qv_flat_table table, int field)
{
    if (!table.at)
        return 0;
    size_t index = table.at - (size_t)load_signed(table.buffer, table.at, 4);
    size_t entry = 4 + 2 * (size_t)field;
    if (entry + 2 > load(table.buffer, index, 2))
        return 0;
    size_t offset = load(table.buffer, index + entry, 2);
    return offset ? table.at + offset : 0;
}

struct qv_flat_table qv_flat_root(struct qv_flatbuffer *buffer)
{
    return (struct qv_flat_table){buffer, follow(buffer, 0)};
}

int64_t qv_flat_integer(struct qv_flat_table table, int field, size_t width, int64_t otherwise)
{
    size_t at = find(table, field);
    return at ? load_signed(table.buffer, at, width) : otherwise;
}

float qv_flat_float(struct qv_flat_table table, int field)
{
    size_t at = find(table, field);
    return at ? load_float(table.buffer, at) : 0;
}

struct qv_flat_table qv_flat_child(struct qv_flat_table table, int field)
{
    size_t at = find(table, field);
    return (struct qv_flat_table){table.buffer, at ? follow(table.buffer, at) : 0};
}

struct qv_flat_vector qv_flat_list(struct qv_flat_table table, int field, size_t width)
{
    size_t at = qv_flat_child(table, field).at;
    uint64_t count = at ? load(table.buffer, at, 4) : 0;
    if (!at || !holds(table.buffer, at + 4, count * width))
        return (struct qv_flat_vector){table.buffer, 0, 0, width};
    return (struct qv_flat_vector){table.buffer, at + 4, (size_t)count, width};
}

static size_t item(struct qv_flat_vector vector, size_t index)
{
    return index < vector.count ? vector.at + index * vector.width : SIZE_MAX;
}

int64_t qv_flat_integer_at(struct qv_flat_vector vector, size_t index)
{
    return load_signed(vector.buffer, item(vector, index), vector.width);
}

float qv_flat_float_at(struct qv_flat_vector vector, size_t index)
{
    return load_float(vector.buffer, item(vector, index));
}

struct qv_flat_table qv_flat_child_at(struct qv_flat_vector vector, size_t index)
{
    return (struct qv_flat_table){vector.buffer, follow(vector.buffer, item(vector, index))};
}
