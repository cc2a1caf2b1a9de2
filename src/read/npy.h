/* NumPy's .npy files. An array that was read owns its data: free it with qv_array_release. */
#ifndef QV_READ_NPY_H
#define QV_READ_NPY_H

#include "read/array.h"

#include <stdio.h>

/* Gives a row-major array in host byte order, whatever the file's order. Booleans become uint8,
 * float16 becomes float32 and long double becomes float64. Unpacks gzip. Messages name the path. */
bool qv_npy_read(const char *path, struct qv_array *array, struct qv_error *error);

bool qv_npy_recognise(struct qv_bytes bytes);

/* As qv_npy_read, on bytes from qv_file_read. Uses them up, even on failure. */
bool qv_npy_decode(struct qv_bytes *bytes, struct qv_array *array, struct qv_error *error);

/* The array where it lies in the bytes. False unless they are a sound .npy that needs no
 * conversion. */
bool qv_npy_view(struct qv_bytes bytes, struct qv_array *array);

/* For a caller that writes the elements itself. The array's data is not read. */
void qv_npy_write_header(FILE *file, const struct qv_array *array);

bool qv_npy_write(const char *path, const struct qv_array *array, struct qv_error *error);

#endif
