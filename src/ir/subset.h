/* Inputs that differ from one centre at a few positions only: a union of boxes.
 * A position is a cell of the input's grid, with all its channels. */
#ifndef QV_IR_SUBSET_H
#define QV_IR_SUBSET_H

#include "base/random.h"
#include "ir/property.h"

struct qv_grid {
    size_t height, width, channels;
    bool planar; /* the channels are the first axis */
};

static inline size_t qv_grid_positions(const struct qv_grid *grid)
{
    return grid->height * grid->width;
}

static inline size_t qv_grid_input(const struct qv_grid *grid, size_t position, size_t channel)
{
    return grid->planar ? channel * qv_grid_positions(grid) + position
                        : position * grid->channels + channel;
}

/* Any `picks` of the numbers from `first` to just before `end`. */
struct qv_span {
    uint32_t first, end, picks;
};

struct qv_subset {
    struct qv_grid grid;
    const double *centre;

    /* With a window, two spans pick its top row and its left column. Otherwise `tall` is 0, and the
     * spans, which do not overlap, pick positions. */
    size_t tall, wide;
    size_t span_count;
    struct qv_span *spans;

    /* Or, for bounds alone and in place of all the above: the inputs that respect these groups. */
    size_t group_count;
    const struct qv_one_hot *groups;
};

/* A choice is the numbers that the spans pick, in their order, and gives one box. */
size_t qv_subset_picks(const struct qv_subset *subset);
double qv_subset_boxes(const struct qv_subset *subset);
void qv_subset_first(const struct qv_subset *subset, uint32_t *choice);
bool qv_subset_next(const struct qv_subset *subset, uint32_t *choice);

/* Every choice is equally likely, but a span's numbers come in any order. */
void qv_subset_draw(const struct qv_subset *subset, struct qv_random *random, uint32_t *choice);

/* Positions that one box frees. */
size_t qv_subset_freed(const struct qv_subset *subset);

/* Lists the inputs that a choice frees, position by position; with NULL, all that some choice
 * frees. Gives their number. */
size_t qv_subset_inputs(const struct qv_subset *subset, const uint32_t *choice, uint32_t *inputs);

#endif
