#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer every allocation is its own block, so that overruns are seen. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define SEPARATE_BLOCKS
#endif
#endif
#if defined(SEPARATE_BLOCKS) || defined(__SANITIZE_ADDRESS__)
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 1 << 15 };
#endif

struct qv_arena_block {
    struct qv_arena_block *previous;
};

static size_t round_up(size_t bytes)
{
    return (bytes + QV_ALIGNMENT - 1) & ~(size_t)(QV_ALIGNMENT - 1);
}

static char *add_block(struct qv_arena *arena, size_t bytes)
{
    struct qv_arena_block *block = calloc(1, bytes + QV_ALIGNMENT);
    if (!block) {
        arena->failed = true;
        return NULL;
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    return (char *)block + (round_up((uintptr_t)(block + 1)) - (uintptr_t)block);
}

void *qv_arena_take(struct qv_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4 ||
        (arena->limit && arena->used + bytes > arena->limit)) {
        arena->failed = true;
        return NULL;
    }
    bytes = round_up(bytes ? bytes : 1);
    arena->used += bytes;
    if (bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (bytes > arena->left) {
        char *fresh = add_block(arena, BLOCK_BYTES);
        if (!fresh)
            return NULL;
        arena->next = fresh;
        arena->left = BLOCK_BYTES;
    }
    arena->next += bytes;
    arena->left -= bytes;
    return arena->next - bytes;
}

void *qv_arena_copy(struct qv_arena *arena, const void *data, size_t count, size_t size)
{
    void *copy = qv_arena_take(arena, count, size);
    if (copy && count)
        memcpy(copy, data, count * size);
    return copy;
}

char *qv_arena_text(struct qv_arena *arena, const char *text, size_t length)
{
    char *copy = qv_arena_take(arena, length + 1, 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

void *qv_arena_grow(struct qv_arena *arena, void *items, size_t count, size_t size)
{
    enum { FIRST = 8 };
    bool full = count == 0 || (count >= FIRST && (count & (count - 1)) == 0);
    if (!full)
        return items;
    void *larger = qv_arena_take(arena, count ? 2 * count : FIRST, size);
    if (larger && count)
        memcpy(larger, items, count * size);
    return larger;
}

void qv_arena_release(struct qv_arena *arena)
{
    for (struct qv_arena_block *block = arena->blocks, *previous; block; block = previous) {
        previous = block->previous;
        free(block);
    }
    *arena = (struct qv_arena){.limit = arena->limit};
}
