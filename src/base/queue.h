/* A priority queue: a binary heap, with the least key first. The caller owns the room. */
#ifndef QV_BASE_QUEUE_H
#define QV_BASE_QUEUE_H

#include <stddef.h>

struct qv_queue_entry {
    double key;
    void *item;
};

struct qv_queue {
    size_t count;
    struct qv_queue_entry *entries;
};

/* There must be room for one more entry. */
static inline void qv_queue_push(struct qv_queue *queue, double key, void *item)
{
    struct qv_queue_entry *heap = queue->entries;
    size_t at = queue->count++;
    for (; at && key < heap[(at - 1) / 2].key; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = (struct qv_queue_entry){key, item};
}

/* The queue must not be empty. */
static inline void *qv_queue_pop(struct qv_queue *queue)
{
    struct qv_queue_entry *heap = queue->entries;
    void *first = heap[0].item;
    struct qv_queue_entry last = heap[--queue->count];
    size_t at = 0;
    for (size_t child = 1; child < queue->count; at = child, child = 2 * at + 1) {
        child += child + 1 < queue->count && heap[child + 1].key < heap[child].key;
        if (!(heap[child].key < last.key))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

#endif
