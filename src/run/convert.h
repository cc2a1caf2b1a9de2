#ifndef QV_RUN_CONVERT_H
#define QV_RUN_CONVERT_H

#include "base/type.h"

/* Converts exactly `count` packed values, at any alignment, and adds `shift` to each. The results
 * must fit their type, but may round to float32. A shift needs QV_UINT8 on one side, and values
 * that int32 holds. */
void qv_convert(enum qv_type from, const void *source, enum qv_type to, void *result, size_t count,
                int32_t shift);

/* Takes each byte as a position in a list of 256 packed values. */
void qv_convert_listed(const uint8_t *source, const void *list, enum qv_type type, void *result,
                       size_t count);

#endif
