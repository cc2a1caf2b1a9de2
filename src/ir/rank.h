/* The order in which a search takes goals: the nearest first, and ties as they are listed. */
#ifndef QV_IR_RANK_H
#define QV_IR_RANK_H

#include <stddef.h>

struct qv_rank {
    double distance;
    size_t goal;
};

static inline int qv_rank_compare(const void *a, const void *b)
{
    const struct qv_rank *p = a;
    const struct qv_rank *q = b;
    if (p->distance != q->distance)
        return p->distance < q->distance ? -1 : 1;
    return (p->goal > q->goal) - (p->goal < q->goal);
}

#endif
