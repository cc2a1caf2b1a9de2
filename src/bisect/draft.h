/* The units of a net before they have their places. */
#ifndef QV_BISECT_DRAFT_H
#define QV_BISECT_DRAFT_H

#include "bisect/net.h"

struct qv_bisect_product {
    uint32_t source;
    double weight;
};

struct qv_bisect_sketch {
    struct qv_bisect_unit unit;
    size_t count;
    const struct qv_bisect_product *products;
};

/* Units come after those that they read: first the inputs and the 1, and the rows last. */
struct qv_bisect_draft {
    struct qv_arena arena;
    struct qv_arena *lasting; /* for what the aims point to */
    bool has_maximum;
    size_t inputs, first_row, count, aim_count;
    struct qv_bisect_sketch *sketches;
    struct qv_bisect_aim *aims;
};

/* False if memory runs out or a limit is passed. Release the arena either way. */
bool qv_bisect_draft_init(struct qv_bisect_draft *draft, struct qv_query *query,
                          struct qv_arena *lasting);

#endif
