#include "base/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

static bool read_all(gzFile file, size_t capacity, size_t limit, struct qv_bytes *bytes,
                     struct qv_error *error)
{
    for (;; capacity = 2 * capacity < limit ? 2 * capacity : limit + 1) {
        uint8_t *data = realloc((void *)bytes->data, capacity + 1);
        if (!data)
            return qv_fail_memory(error);
        bytes->data = data;
        bytes->size += gzfread(data + bytes->size, 1, capacity - bytes->size, file);
        data[bytes->size] = 0;
        int status;
        gzerror(file, &status);
        if (status == Z_ERRNO)
            return qv_fail(error, "%s", strerror(errno));
        if (status != Z_OK)
            return qv_fail(error, "the gzip data is truncated or corrupt");
        if (bytes->size > limit)
            return qv_fail(error, "larger than the limit of %zu MiB", limit >> 20);
        if (bytes->size < capacity)
            return true;
    }
}

bool qv_file_read(const char *path, size_t limit, struct qv_bytes *bytes, struct qv_error *error)
{
    *bytes = (struct qv_bytes){0};
    struct stat status;
    if (stat(path, &status) != 0)
        return qv_fail(error, "%s: %s", path, strerror(errno));
    if ((size_t)status.st_size > limit)
        return qv_fail(error, "%s: larger than the limit of %zu MiB", path, limit >> 20);
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return qv_fail(error, "%s: %s", path, strerror(errno));
    bool read = read_all(file, (size_t)status.st_size + 1, limit, bytes, error);
    gzclose(file);
    if (!read)
        qv_file_release(bytes);
    return read || qv_fail_in(error, "%s", path);
}

void qv_file_release(struct qv_bytes *bytes)
{
    free((void *)bytes->data);
    *bytes = (struct qv_bytes){0};
}
