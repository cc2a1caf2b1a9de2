/* A query as a list of units, each a table on a sum of earlier ones.
 *
 * Unlike a slice it keeps each sum of the graph apart, with the rule for its float32 error. That
 * error shrinks with the values, so a small box can have a far smaller band than the region. */
#ifndef QV_BISECT_NET_H
#define QV_BISECT_NET_H

#include "base/vector.h"
#include "ir/query.h"

enum {
    QV_BISECT_MOST_INPUTS = 64,
    QV_BISECT_MOST_UNITS = 4096,
    QV_BISECT_MOST_ROWS = 64, /* of one aim */
    QV_BISECT_LANES = 16,     /* in the widest vector of floats */
};

struct qv_bisect_unit {
    const struct qv_table *table; /* NULL if the value is the sum */
    bool relu;
    bool integer; /* the sum is whole */
    /* Its sum and its value are this element of these nodes, or else they are QV_NO_NODE. */
    qv_id sum_node, node;
    uint32_t index;
    struct qv_range range; /* of the sum; an input is its own sum */
    /* The sum lies within error + rate * (the magnitudes of its products) of those products plus
     * the constant. */
    double constant, error, rate;
};

/* Units that read earlier stages only, and the weights by which later units read them. Unit
 * first + v has the weight [v * stride + k] in the sum of unit k, for end <= k < reach. */
struct qv_bisect_stage {
    size_t first, end, reach, stride;
    double *exact;
    float *weight;
};

/* One way to reach a goal: the sums of some units are all at most 0. */
struct qv_bisect_aim {
    struct qv_goal *goal;
    size_t first, rows;
    const struct qv_row *lowered; /* those sums over the graph, as slice/levels.h has them */
    /* Where two scores meet: the first is below `ceiling` and not below that of the aim before. The
     * third row, if any, is the first two times `scale`. */
    bool meeting;
    double ceiling, scale[2];
};

/* The first stage has the free inputs and then a unit that is always 1. The last has the rows. */
struct qv_bisect_net {
    struct qv_query *query;
    enum qv_simd simd;
    size_t inputs, count, stage_count, aim_count;
    struct qv_bisect_unit *units;
    struct qv_bisect_stage *stages;
    struct qv_bisect_aim *aims; /* of the goals that were open */
    bool all_relu;              /* no other table bends in the region */
    bool has_maximum;           /* of elements that vary */
    double underflow;           /* at least what a float32 pass can lose to that */
};

/* False for a graph with a loop, past a limit above, or if memory runs out. The query must outlive
 * the net. */
bool qv_bisect_net_init(struct qv_bisect_net *net, struct qv_query *query, struct qv_arena *arena);

static inline size_t qv_bisect_padded(size_t count)
{
    return (count + QV_BISECT_LANES - 1) / QV_BISECT_LANES * QV_BISECT_LANES;
}

#endif
