#include "read/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { UNPACKING_BYTES = 1 << 16, NEIGHBOUR_BYTES = 1 << 21 };

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

/* A container may have no folder to write in, and then memory has to do. */
static int create_unnamed(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/qverify-XXXXXX", temporary_folder());
    int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return memfd_create("qverify", MFD_CLOEXEC);
    unlink(path);
    return file;
}

static bool write_all(int file, const uint8_t *data, size_t size, struct qv_error *error)
{
    while (size) {
        ssize_t written = file < 0 ? -1 : write(file, data, size);
        if (written < 0 && errno != EINTR)
            return qv_fail(error, "cannot unpack it in %s: %s; TMPDIR names another folder",
                           temporary_folder(), strerror(errno));
        data += written > 0 ? written : 0;
        size -= written > 0 ? (size_t)written : 0;
    }
    return true;
}

static bool hold(struct qv_store *store, const void *data, size_t size, struct qv_error *error)
{
    uint8_t *held = realloc((void *)store->bytes.data, store->bytes.size + size + 1);
    if (!held)
        return qv_fail_memory(error);
    memcpy(held + store->bytes.size, data, size);
    store->bytes = (struct qv_bytes){held, store->bytes.size + size};
    held[store->bytes.size] = 0;
    return true;
}

bool qv_store_append(struct qv_store *store, const void *data, size_t size, struct qv_error *error)
{
    if (!store->on_disk && store->bytes.size + size <= QV_STORE_HELD_BYTES)
        return hold(store, data, size, error);
    if (!store->on_disk) {
        struct qv_bytes held = store->bytes;
        *store = (struct qv_store){.bytes.size = held.size, .on_disk = true};
        store->file = create_unnamed();
        bool moved = write_all(store->file, held.data, held.size, error);
        qv_file_release(&held);
        if (!moved)
            return false;
    }
    store->bytes.size += size;
    return write_all(store->file, data, size, error);
}

/* The file is laid over a blank mapping that is one byte longer, for the zero at the end. */
bool qv_store_seal(struct qv_store *store, struct qv_error *error)
{
    if (!store->on_disk)
        return hold(store, "", 0, error);
    struct stat status;
    size_t size = store->bytes.size;
    void *data = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return qv_fail_memory(error);
    store->bytes.data = data;
    if (mmap(data, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, store->file, 0) == MAP_FAILED ||
        fstat(store->file, &status) != 0)
        return qv_fail(error, "%s", strerror(errno));
    store->modified = status.st_mtim;
    return true;
}

static bool unpack(struct qv_store *store, gzFile file, size_t limit, struct qv_error *error)
{
    uint8_t block[UNPACKING_BYTES];
    for (size_t got = sizeof block; got == sizeof block;) {
        got = gzfread(block, 1, sizeof block, file);
        if (!qv_file_check_reading(file, store->bytes.size + got, limit, error) ||
            !qv_store_append(store, block, got, error))
            return false;
    }
    return true;
}

/* Uses up the descriptor. */
static bool fill(struct qv_store *store, int file, size_t limit, struct qv_error *error)
{
    struct stat status;
    uint8_t start[2];
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size > QV_STORE_HELD_BYTES &&
        pread(file, start, sizeof start, 0) == sizeof start &&
        memcmp(start, "\x1f\x8b", sizeof start) != 0) {
        *store =
            (struct qv_store){.bytes.size = (size_t)status.st_size, .on_disk = true, .file = file};
        return store->bytes.size <= limit ||
               qv_fail(error, "larger than the limit of %zu MiB", limit >> 20);
    }
    gzFile packed = gzdopen(file, "rb");
    if (!packed) {
        close(file);
        return qv_fail_memory(error);
    }
    bool unpacked = unpack(store, packed, limit, error);
    gzclose(packed);
    return unpacked;
}

bool qv_store_open(struct qv_store *store, const char *path, size_t limit, struct qv_error *error)
{
    *store = (struct qv_store){0};
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return qv_fail(error, "%s: %s", path, strerror(errno));
    if (fill(store, file, limit, error) && qv_store_seal(store, error))
        return true;
    qv_store_release(store);
    return qv_fail_in(error, "%s", path);
}

void qv_store_release(struct qv_store *store)
{
    if (!store->on_disk)
        qv_file_release(&store->bytes);
    if (store->on_disk && store->bytes.data)
        munmap((void *)store->bytes.data, store->bytes.size + 1);
    if (store->on_disk && store->file >= 0)
        close(store->file);
    *store = (struct qv_store){0};
}

bool qv_store_take(struct qv_store *store, struct qv_bytes *bytes, struct qv_error *error)
{
    *bytes = store->bytes;
    if (!store->on_disk) {
        *store = (struct qv_store){0};
        return true;
    }
    uint8_t *copy = malloc(bytes->size + 1);
    if (copy) {
        qv_file_prepare_buffer(copy, bytes->size);
        memmove(copy, qv_store_view(store, bytes->data, bytes->size, copy), bytes->size);
        copy[bytes->size] = 0;
    }
    bytes->data = copy;
    qv_store_release(store);
    return copy || qv_fail_memory(error);
}

const void *qv_store_view(const struct qv_store *store, const void *at, size_t size, void *room)
{
    if (!store->on_disk)
        return at;
    off_t offset = (const uint8_t *)at - store->bytes.data;
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(store->file, (char *)room + done, size - done, offset + (off_t)done);
        if (got < 0)
            return at;
        /* The file was cut short, which qv_store_changed tells. Its mapping would fault. */
        if (got == 0)
            return memset(room, 0, size);
        done += (size_t)got;
    }
    return room;
}

void qv_store_pass(const struct qv_store *store, const void *at, size_t *mark)
{
    if (!store || !store->on_disk)
        return;
    size_t offset = (size_t)((const uint8_t *)at - store->bytes.data);
    offset -= offset % QV_STORE_HELD_BYTES;
    /* A fault maps its neighbours too, those behind the mark among them. */
    size_t from = *mark > NEIGHBOUR_BYTES ? *mark - NEIGHBOUR_BYTES : 0;
    if (offset > *mark)
        madvise((void *)(store->bytes.data + from), offset - from, MADV_DONTNEED);
    *mark = offset;
}

bool qv_store_changed(const struct qv_store *store)
{
    struct stat status;
    return store->on_disk &&
           (fstat(store->file, &status) != 0 || (size_t)status.st_size != store->bytes.size ||
            status.st_mtim.tv_sec != store->modified.tv_sec ||
            status.st_mtim.tv_nsec != store->modified.tv_nsec);
}
