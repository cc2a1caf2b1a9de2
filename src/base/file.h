#ifndef QV_BASE_FILE_H
#define QV_BASE_FILE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct qv_bytes {
    const uint8_t *data;
    size_t size;
};

/* Reads a whole file of at most `limit` bytes, unpacking gzip. A zero byte follows the data.
 * The caller frees it with qv_file_release. Messages name the path. */
bool qv_file_read(const char *path, size_t limit, struct qv_bytes *bytes, struct qv_error *error);
void qv_file_release(struct qv_bytes *bytes);

/* Opens a new file beside `target`, to be renamed to it once it is whole. Its name is fixed, so
 * that the next run clears away what a killed one left. The caller frees `*path`, also on failure.
 * Gives -1 and errno, which is EEXIST if another process is writing either file. */
int qv_file_create_part(const char *target, unsigned mode, char **path);

/* Makes a large block from malloc quicker to fill. */
void qv_file_prepare_buffer(void *buffer, size_t size);

/* Refuses compressed data that grows as only a decompression bomb does. */
bool qv_file_check_unpacking(size_t packed, size_t unpacked, struct qv_error *error);

/* Checks a stream of zlib's after a read that has brought it to `size` bytes. */
struct gzFile_s;
bool qv_file_check_reading(struct gzFile_s *file, size_t size, size_t limit,
                           struct qv_error *error);

#endif
