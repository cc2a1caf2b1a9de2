#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { STEP_BYTES = 1 << 24, ALWAYS_UNPACKED_BYTES = 1 << 26, MOST_GROWTH = 100 };
enum { HUGE_PAGE_BYTES = 1 << 21 };

bool qv_file_check_unpacking(size_t packed, size_t unpacked, struct qv_error *error)
{
    return unpacked <= ALWAYS_UNPACKED_BYTES || unpacked / MOST_GROWTH <= packed ||
           qv_fail(error,
                   "unpacks to over %d MiB and over %d times its size; if that is meant, unpack it "
                   "first",
                   ALWAYS_UNPACKED_BYTES >> 20, MOST_GROWTH);
}

/* Filling fresh memory costs several times more in page faults than in copying. The advice covers
 * the pages at both ends too, since splitting the mapping would make realloc copy it. */
void qv_file_prepare_buffer(void *buffer, size_t size)
{
    size_t offset = (uintptr_t)buffer % (size_t)sysconf(_SC_PAGESIZE);
    if (size >= HUGE_PAGE_BYTES)
        madvise((char *)buffer - offset, size + offset, MADV_HUGEPAGE);
}

bool qv_file_check_reading(gzFile file, size_t size, size_t limit, struct qv_error *error)
{
    int status;
    gzerror(file, &status);
    if (status == Z_ERRNO)
        return qv_fail(error, "%s", strerror(errno));
    if (status != Z_OK)
        return qv_fail(error, "the gzip data is truncated or corrupt");
    if (size > limit)
        return qv_fail(error, "larger than the limit of %zu MiB", limit >> 20);
    return gzdirect(file) || qv_file_check_unpacking((size_t)gzoffset(file), size, error);
}

static bool read_all(gzFile file, size_t capacity, size_t limit, struct qv_bytes *bytes,
                     struct qv_error *error)
{
    for (;;) {
        uint8_t *data = realloc((void *)bytes->data, capacity + 1);
        if (!data)
            return qv_fail_memory(error);
        qv_file_prepare_buffer(data, capacity + 1);
        bytes->data = data;
        size_t wanted = capacity - bytes->size < STEP_BYTES ? capacity - bytes->size : STEP_BYTES;
        size_t got = gzfread(data + bytes->size, 1, wanted, file);
        bytes->size += got;
        data[bytes->size] = 0;
        if (!qv_file_check_reading(file, bytes->size, limit, error))
            return false;
        if (got < wanted)
            return true;
        if (bytes->size == capacity)
            capacity = 2 * capacity < limit ? 2 * capacity : limit + 1;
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

/* A writer holds a lock for as long as it lives. Its workers do not inherit that. */
static bool is_being_written(const char *path)
{
    struct flock lock = {.l_type = F_WRLCK};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool locked = file >= 0 && fcntl(file, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
    if (file >= 0)
        close(file);
    return locked;
}

int qv_file_create_part(const char *target, unsigned mode, char **path)
{
    if (asprintf(path, "%s.qverify-part", target) < 0) {
        *path = NULL;
        return -1;
    }
    if (is_being_written(*path) || is_being_written(target)) {
        errno = EEXIST;
        return -1;
    }
    unlink(*path);
    int file = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0)
        fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK});
    return file;
}
