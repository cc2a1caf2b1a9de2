/* Bytes that may be too many to hold in memory.
 *
 * A few are held. Many stay in their own file, or in an unnamed one under TMPDIR if they had to be
 * unpacked or converted, and that file is mapped. So they can always be addressed, but a reader
 * that goes through all of them should use qv_store_view or qv_store_pass, which keep memory flat.
 */
#ifndef QV_READ_STORE_H
#define QV_READ_STORE_H

#include "base/file.h"

#include <time.h>

enum { QV_STORE_HELD_BYTES = 1 << 18 };

/* A zeroed struct is empty. */
struct qv_store {
    struct qv_bytes bytes; /* once it is sealed; a zero byte follows them */
    bool on_disk;
    int file;
    struct timespec modified;
};

/* The sealed contents of a file, unpacking gzip. Messages name the path. On failure there is
 * nothing to release. */
bool qv_store_open(struct qv_store *store, const char *path, size_t limit, struct qv_error *error);
void qv_store_release(struct qv_store *store);

bool qv_store_append(struct qv_store *store, const void *data, size_t size, struct qv_error *error);
bool qv_store_seal(struct qv_store *store, struct qv_error *error);

/* Empties a sealed store into bytes like those of qv_file_read. */
bool qv_store_take(struct qv_store *store, struct qv_bytes *bytes, struct qv_error *error);

/* The `size` bytes at an address within the store: in place, or copied to `room`. An empty store
 * gives any address back. */
const void *qv_store_view(const struct qv_store *store, const void *at, size_t size, void *room);

/* Tells how far a reader has come, so that the pages behind it are given back. `mark` starts at 0.
 */
void qv_store_pass(const struct qv_store *store, const void *at, size_t *mark);

/* Whether the file was written to since it was opened, which voids what was read of it. */
bool qv_store_changed(const struct qv_store *store);

#endif
