/* A box of inputs in the search, and the network that is left within it. */
#ifndef QV_BISECT_BOX_H
#define QV_BISECT_BOX_H

#include "bisect/net.h"

#include <stdatomic.h>

/* A unit that a fold keeps. Its sum and value are counted from these centres. */
struct qv_bisect_variable {
    uint32_t unit;
    bool relu; /* then both centres are 0 */
    double sum_centre, value_centre;
};

/* The net within one box, where the units that stay on one line are multiplied out. What is left
 * are the inputs and the 1, the units that bend, and the rows of the open aims, in that order:
 *     |sum[k] - the sum over v of weight[v * stride + k] * value[v]| <= band[k]
 * holds for every input of the box. A band has room for the rounding of a float32 pass too: `slop`
 * times its own size and the largest magnitudes of its products.
 *
 * A fold never changes, and the boxes inside its own share it. */
struct qv_bisect_fold {
    atomic_size_t users;
    size_t bytes;
    unsigned depth;          /* of its box */
    unsigned thorough_depth; /* of the last box at which lines were kept too, to narrow them */
    bool thorough;
    size_t count, stride, stage_count;
    float slop;
    uint32_t *stage_start; /* and one more for the end */
    uint32_t *last_reader; /* per stage after the first: the last with a weight on it, or itself */
    uint32_t *first_row;   /* per open aim */
    struct qv_bisect_variable *variables;
    struct qv_range *ranges; /* of the sum of every unit of the net */
    float *weight, *band;
};

struct qv_bisect_box {
    struct qv_bisect_box *next;
    struct qv_bisect_fold *fold;  /* NULL at first */
    struct qv_proof_block *block; /* that must refute it, if a proof is recorded */
    size_t bytes;
    unsigned depth;
    float rank;             /* the least is searched first */
    struct qv_range *sides; /* per input */
    float *lower, *upper;   /* per variable of the fold, of its centred sum */
    bool *open;             /* per aim: a counterexample in the box may still reach it */
};

/* These give NULL if memory runs out. `bytes` counts what all boxes and folds hold. */
struct qv_bisect_box *qv_bisect_box_root(const struct qv_bisect_net *net, atomic_size_t *bytes);
struct qv_bisect_box *qv_bisect_box_copy(const struct qv_bisect_net *net,
                                         const struct qv_bisect_box *box, atomic_size_t *bytes);
/* The same box on a new fold, which it takes over even on failure. */
struct qv_bisect_box *qv_bisect_box_move(const struct qv_bisect_net *net,
                                         const struct qv_bisect_box *box,
                                         struct qv_bisect_fold *fold, atomic_size_t *bytes);
void qv_bisect_box_free(struct qv_bisect_box *box, atomic_size_t *bytes);

/* Room for `count` variables, with nothing in it yet. */
struct qv_bisect_fold *qv_bisect_fold_new(const struct qv_bisect_net *net, size_t count);

/* The range of a variable's sum as the graph counts it, rounded outward. */
static inline struct qv_range qv_bisect_box_range(const struct qv_bisect_net *net,
                                                  const struct qv_bisect_box *box, size_t v)
{
    const struct qv_bisect_variable *variable = &box->fold->variables[v];
    struct qv_range range = {box->lower[v], box->upper[v]};
    if (!variable->relu)
        range = (struct qv_range){qv_below(variable->sum_centre + range.lower),
                                  qv_above(variable->sum_centre + range.upper)};
    if (net->units[variable->unit].integer)
        range = (struct qv_range){ceil(range.lower), floor(range.upper)};
    range = qv_range_meet(range, box->fold->ranges[variable->unit]);
    return qv_range_empty(range) ? box->fold->ranges[variable->unit] : range;
}

/* A float that is not above, or not below, every real number that rounds to a double. */
static inline float qv_bisect_below(double value)
{
    return (float)(value - (fabs(value) * 0x1p-23 + FLT_MIN));
}

static inline float qv_bisect_above(double value)
{
    return -qv_bisect_below(-value);
}

#endif
