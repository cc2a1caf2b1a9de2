/* Memory that is freed all at once.
 *
 * A failed allocation gives NULL and is remembered, so a caller may take all its arrays and then
 * ask qv_arena_failed once. A zeroed struct is an empty arena without a limit. */
#ifndef QV_BASE_ARENA_H
#define QV_BASE_ARENA_H

#include <stdbool.h>
#include <stddef.h>

enum { QV_ALIGNMENT = 64 };

struct qv_arena {
    struct qv_arena_block *blocks;
    char *next;
    size_t left;
    size_t used;
    size_t limit; /* bytes; 0 for none */
    bool failed;
};

/* Zeroed, aligned to QV_ALIGNMENT and padded to a multiple of it. A count of 0 is allowed. */
void *qv_arena_take(struct qv_arena *arena, size_t count, size_t size);
void *qv_arena_copy(struct qv_arena *arena, const void *data, size_t count, size_t size);
char *qv_arena_text(struct qv_arena *arena, const char *text, size_t length);

/* Makes room for item `count` of an array that was only ever grown here, one item at a time,
 * from NULL. Returns the array, which may have moved. */
void *qv_arena_grow(struct qv_arena *arena, void *items, size_t count, size_t size);

/* Frees everything and leaves an empty arena with the same limit. */
void qv_arena_release(struct qv_arena *arena);

static inline bool qv_arena_failed(const struct qv_arena *arena)
{
    return arena->failed;
}

#define QV_NEW(arena, type, count) ((type *)qv_arena_take(arena, count, sizeof(type)))
#define QV_COUNT(array) (sizeof(array) / sizeof *(array))

#endif
