/* The format is a magic string, a version, a Python dictionary as text, and the elements. */
#include "read/npy.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, MOST_HEADER_BYTES = 10000, HEADER_ALIGNMENT = 64 };

struct header {
    char kind; /* NumPy's letter */
    size_t element_size;
    bool big_endian, column_major;
    struct qv_shape shape;
    size_t data_offset;
};

static char kind_of(enum qv_type type)
{
    return qv_type_name(type)[0];
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* The text after 'key': in the dictionary, or "" if there is none. */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *at = strstr(dictionary, key);
    if (!at)
        return "";
    at += strlen(key);
    if (*at != '\'' && *at != '"')
        return "";
    at = skip_blanks(at + 1);
    return *at == ':' ? skip_blanks(at + 1) : "";
}

static bool parse_element(const char *text, struct header *header, struct qv_error *error)
{
    if (*text == '[')
        return qv_fail(error, "holds records with named fields; save a plain array of numbers");
    if (*text != '\'' && *text != '"')
        return qv_fail(error, "the .npy header has no 'descr'");
    char quote = *text++;
    header->big_endian = *text == '>' || (*text != '<' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    if (*text && strchr("<>|=", *text))
        text++;
    header->kind = *text;
    if (*text == 'O')
        return qv_fail(error, "holds pickled Python objects; save a plain array of numbers");
    if (*text == 'U' || *text == 'S')
        return qv_fail(error, "holds text; save a plain array of numbers");
    if (!*text || !strchr("biuf", *text))
        return qv_fail(error, "holds neither integers, floats nor booleans");
    char *end;
    header->element_size = strtoul(text + 1, &end, 10);
    return *end == quote || qv_fail(error, "the .npy header's 'descr' is corrupt");
}

static bool parse_shape(const char *text, struct qv_shape *shape, struct qv_error *error)
{
    if (*text != '(')
        return qv_fail(error, "the .npy header has no 'shape'");
    text = skip_blanks(text + 1);
    while (isdigit((unsigned char)*text)) {
        if (shape->rank == QV_MOST_AXES)
            return qv_fail(error, "has more than %d axes", QV_MOST_AXES);
        char *end;
        shape->axis[shape->rank++] = strtoull(text, &end, 10);
        text = skip_blanks(end + (*end == 'L')); /* as Python 2 wrote long integers */
        if (*text != ',')
            break;
        text = skip_blanks(text + 1);
    }
    return *text == ')' || qv_fail(error, "the .npy header's 'shape' is corrupt");
}

static bool parse_header(struct qv_bytes bytes, struct header *header, struct qv_error *error)
{
    if (!qv_npy_recognise(bytes))
        return qv_fail(error, "not a .npy file");
    if (bytes.size < MAGIC_SIZE + 6)
        return qv_fail(error, "the .npy header is truncated");
    unsigned version = bytes.data[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return qv_fail(error, ".npy version %u is not supported; 1 to 3 are", version);
    size_t start = MAGIC_SIZE + 2 + (version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t i = start; i > MAGIC_SIZE + 2; i--)
        length = length << 8 | bytes.data[i - 1];
    if (length > bytes.size - start)
        return qv_fail(error, "the .npy header is truncated");
    if (length > MOST_HEADER_BYTES)
        return qv_fail(error, "the .npy header is longer than %d bytes", MOST_HEADER_BYTES);
    header->data_offset = start + length;

    char dictionary[MOST_HEADER_BYTES + 1];
    memcpy(dictionary, bytes.data + start, length);
    dictionary[length] = 0;
    const char *order = value_of(dictionary, "fortran_order");
    header->column_major = strncmp(order, "True", 4) == 0;
    if (!header->column_major && strncmp(order, "False", 5) != 0)
        return qv_fail(error, "the .npy header has no 'fortran_order'");
    return parse_element(value_of(dictionary, "descr"), header, error) &&
           parse_shape(value_of(dictionary, "shape"), &header->shape, error);
}

static bool choose_type(const struct header *header, enum qv_type *type, struct qv_error *error)
{
    char kind = header->kind;
    size_t size = header->element_size;
    if (kind == 'b' && size == 1)
        kind = 'u';
    else if (kind == 'f' && size == 2)
        size = sizeof(float);
    else if (kind == 'f' && size == sizeof(long double))
        size = sizeof(double);
    for (*type = 0; *type < QV_TYPE_COUNT; (*type)++)
        if (kind_of(*type) == kind && qv_type_size(*type) == size)
            return true;
    return qv_fail(error, "the dtype '%c%zu' is not supported", header->kind, header->element_size);
}

/* For the two float formats that no qv_type holds. */
static bool convert_floats(const uint8_t *stored, size_t element_size, struct qv_array *array,
                           struct qv_error *error)
{
    if (!qv_array_allocate(array, error))
        return false;
    size_t count = qv_shape_size(&array->shape);
    for (size_t i = 0; i < count; i++, stored += element_size)
        if (array->type == QV_FLOAT32) {
            uint16_t half;
            memcpy(&half, stored, sizeof half);
            ((float *)array->data)[i] = qv_float16_value(half);
        } else {
            long double wide;
            memcpy(&wide, stored, sizeof wide);
            ((double *)array->data)[i] = (double)wide;
        }
    return true;
}

/* Reads `from` in its own order, with an odometer whose first axis turns fastest. */
static void transpose(const struct qv_array *from, uint8_t *to)
{
    const struct qv_shape *shape = &from->shape;
    size_t size = qv_type_size(from->type);
    size_t stride[QV_MOST_AXES];
    size_t position[QV_MOST_AXES] = {0};
    size_t total = size;
    for (size_t axis = shape->rank; axis-- > 0;) {
        stride[axis] = total;
        total *= shape->axis[axis];
    }
    for (size_t source = 0, target = 0; source < total; source += size) {
        memcpy(to + target, (const uint8_t *)from->data + source, size);
        for (size_t axis = 0; axis < shape->rank; axis++) {
            target += stride[axis];
            if (++position[axis] < shape->axis[axis])
                break;
            target -= stride[axis] * position[axis];
            position[axis] = 0;
        }
    }
}

static bool make_row_major(struct qv_array *array, struct qv_error *error)
{
    struct qv_array ordered = *array;
    if (!qv_array_allocate(&ordered, error))
        return false;
    transpose(array, ordered.data);
    qv_array_release(array);
    *array = ordered;
    return true;
}

static bool describe(struct qv_bytes bytes, struct header *header, enum qv_type *type,
                     struct qv_error *error)
{
    return parse_header(bytes, header, error) && choose_type(header, type, error) &&
           qv_array_check_size(&header->shape, header->element_size,
                               bytes.size - header->data_offset, error);
}

bool qv_npy_view(struct qv_bytes bytes, struct qv_array *array)
{
    struct header header = {0};
    if (!describe(bytes, &header, &array->type, &(struct qv_error){0}))
        return false;
    array->shape = header.shape;
    array->data = (void *)(bytes.data + header.data_offset);
    return header.element_size == qv_type_size(array->type) && !header.column_major &&
           (header.element_size == 1 ||
            header.big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__));
}

static bool decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error)
{
    struct header header = {0};
    if (!describe(*bytes, &header, &array->type, error))
        return false;
    array->shape = header.shape;
    uint8_t *stored = (uint8_t *)bytes->data + header.data_offset;
    qv_array_to_host_order(stored, qv_shape_size(&header.shape), header.element_size,
                           header.big_endian);
    if (header.element_size == qv_type_size(array->type))
        qv_array_adopt(array, bytes, header.data_offset);
    else if (!convert_floats(stored, header.element_size, array, error))
        return false;
    return !header.column_major || make_row_major(array, error);
}

bool qv_npy_recognise(struct qv_bytes bytes)
{
    return bytes.size >= MAGIC_SIZE && memcmp(bytes.data, magic, MAGIC_SIZE) == 0;
}

bool qv_npy_decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error)
{
    *array = (struct qv_array){0};
    bool decoded = decode(bytes, array, error);
    qv_file_release(bytes);
    if (!decoded)
        qv_array_release(array);
    return decoded;
}

bool qv_npy_read(const char *path, struct qv_array *array, struct qv_error *error)
{
    *array = (struct qv_array){0};
    struct qv_bytes bytes;
    if (!qv_file_read(path, QV_MOST_ARRAY_BYTES, &bytes, error))
        return false;
    return qv_npy_decode(&bytes, array, error) || qv_fail_in(error, "%s", path);
}

void qv_npy_write_header(FILE *file, const struct qv_array *array)
{
    size_t size = qv_type_size(array->type);
    const char *order = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ">" : "<";
    char dictionary[sizeof(struct qv_shape_tuple) + 64];
    int used = snprintf(dictionary, sizeof dictionary,
                        "{'descr': '%s%c%zu', 'fortran_order': False, 'shape': %s, }",
                        size == 1 ? "|" : order, kind_of(array->type), size,
                        qv_shape_tuple(&array->shape).text);
    int start = MAGIC_SIZE + 4;
    int length = ((start + used) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT - start;
    fprintf(file, "%s%c%c%c%c%-*s\n", magic, 1, 0, length & 255, length >> 8, length - 1,
            dictionary);
}

bool qv_npy_write(const char *path, const struct qv_array *array, struct qv_error *error)
{
    FILE *file = fopen(path, "wbe");
    if (!file)
        return qv_fail(error, "%s: %s", path, strerror(errno));
    qv_npy_write_header(file, array);
    size_t bytes = qv_array_bytes(array);
    bool written = (bytes == 0 || fwrite(array->data, 1, bytes, file) == bytes) && !ferror(file);
    written &= fclose(file) == 0;
    return written || qv_fail(error, "%s: %s", path, strerror(errno));
}
