/* Arrays that own their data, as the readers of sample files give them. */
#ifndef QV_READ_ARRAY_H
#define QV_READ_ARRAY_H

#include "base/file.h"
#include "base/type.h"

#define QV_MOST_ARRAY_BYTES ((size_t)1 << 34)

/* Gives an array of a known type and shape its data, uninitialised. */
bool qv_array_allocate(struct qv_array *array, struct qv_error *error);

/* Makes the bytes from `offset` on the data of an array of a known type and shape, without a
 * second copy, and leaves `bytes` empty. They must hold the whole array. */
void qv_array_adopt(struct qv_array *array, struct qv_bytes *bytes, size_t offset);

/* Fails unless `available` is exactly the size of the shape's elements. */
bool qv_array_check_size(const struct qv_shape *shape, size_t element_size, size_t available,
                         struct qv_error *error);

/* Brings packed elements of the given byte order into the host's. */
void qv_array_to_host_order(void *data, size_t count, size_t element_size, bool big_endian);

/* SIZE_MAX if that overflows. */
size_t qv_array_bytes(const struct qv_array *array);

double qv_array_at(const struct qv_array *array, size_t index);
void qv_array_release(struct qv_array *array);

/* A shape as NumPy prints it, such as "(28, 28)" or "(10,)". */
struct qv_shape_tuple {
    char text[QV_MOST_AXES * 22 + 4];
};
struct qv_shape_tuple qv_shape_tuple(const struct qv_shape *shape);

/* The number that 16 bits of IEEE half precision stand for. */
float qv_float16_value(unsigned bits);

#endif
