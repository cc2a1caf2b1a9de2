/* PNG images as arrays of shape (height, width, channels). */
#ifndef QV_READ_PNG_H
#define QV_READ_PNG_H

#include "base/arena.h"
#include "read/array.h"

bool qv_png_recognise(struct qv_bytes bytes);

/* Gives the stored values as uint8 or uint16, with no gamma correction. They must number `size`,
 * once an opaque alpha channel is dropped and grey is taken as RGB or the reverse. */
bool qv_png_decode(struct qv_bytes bytes, size_t size, struct qv_array *image,
                   struct qv_error *error);

/* Writes a uint8 image of 1 to 4 channels: grey, grey and alpha, RGB or RGBA. */
bool qv_png_write(const char *path, const struct qv_array *image, struct qv_error *error);

/* The same into an arena. False if memory runs out. */
bool qv_png_encode(const struct qv_array *image, struct qv_bytes *bytes, struct qv_arena *arena);

#endif
