/* A TFLite model written out as an array in C or C++ source, as firmware embeds it. */
#ifndef QV_READ_C_ARRAY_H
#define QV_READ_C_ARRAY_H

#include "base/file.h"

/* Whether the text has an array that begins as a TFLite model does. */
bool qv_c_array_matches(struct qv_bytes text);

/* Gives the bytes of that array, of which there must be only one. The caller frees them with
 * qv_file_release, even on failure. Messages name the line. */
bool qv_c_array_read(struct qv_bytes text, struct qv_bytes *bytes, struct qv_error *error);

#endif
