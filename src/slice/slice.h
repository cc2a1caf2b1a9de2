/* The part of a network that varies in one region, flattened for search.
 *
 * What is left after constants are folded is a list of variables: the free inputs, then neurons,
 * each a table applied to a sum of earlier variables. A maximum becomes a chain of ReLUs. Variables
 * come in stages that read earlier stages only, and each stage is padded to whole groups of
 * QV_WIDTH with variables that are always 0.
 *
 * Weights are float32 and act on centred values:
 *     |(sum - sum_centre) - weights * (value - value_centre)| <= band
 * holds for every input of the region, whatever was rounded on the way here. */
#ifndef QV_SLICE_SLICE_H
#define QV_SLICE_SLICE_H

#include "base/vector.h"
#include "ir/query.h"
#include "slice/tiles.h"

struct qv_variable {
    const struct qv_table *table; /* NULL for an input or padding */
    qv_id node;                   /* QV_NO_NODE for padding */
    uint32_t index;
    bool integer;          /* the sum is whole; an input is its own sum */
    struct qv_range range; /* of the sum */
    double sum_centre, value_centre;
    double band;
    double mass;   /* at least the sum of the magnitudes of its centred products */
    uint32_t link; /* in the chain of a maximum, the position of the member that it adds */
};

/* The members that an element of a MAX node was unfolded with, in their order. */
struct qv_chain {
    qv_id node;
    uint32_t index;
    size_t count;
    const uint32_t *members;
};

/* The value that a sum can take nearest to a centred one. */
static inline double qv_variable_sum(const struct qv_variable *variable, float centred)
{
    double sum = variable->sum_centre + centred;
    return qv_clamp(variable->integer ? rint(sum) : sum, variable->range.lower,
                    variable->range.upper);
}

/* A goal on the slice: a counterexample has some level at which no row exceeds its room. Two scores
 * meet at a level of the last staircase, which puts a row on each accumulator; other goals have one
 * level. The levels come in cases, within which the room changes evenly. */
struct qv_target {
    struct qv_goal *goal;
    size_t rows, levels;
    float *weight;                /* [row][variable], on centred values */
    size_t first_read;            /* no row reads a group of variables before this one */
    double *room;                 /* [level][row] */
    double *mass;                 /* per row */
    double *scale;                /* per row: brings the rows to like units */
    const struct qv_row *lowered; /* the rows over the graph */
    double *meets_at;             /* per level, the label's score; NULL unless two scores meet */
    size_t case_count;
    struct qv_levels {
        size_t first, last;
    } cases[QV_MOST_CASES];
};

/* By how much the rows' centred sums are short of room, in their common units, at the best level,
 * which it finds by walking from `level`. The target is reached where
 * that is not positive. */
float qv_target_shortfall(const struct qv_target *target, const float *sums, size_t *level);

struct qv_slice {
    struct qv_arena arena;
    const struct qv_query *query;
    enum qv_simd simd;
    size_t count;  /* variables, padding included */
    size_t inputs; /* the first stage */
    size_t stage_count;
    size_t *stage_start; /* and two more for the end */
    struct qv_variable *variables;
    struct qv_tiles forward;  /* per group of sums, the variables that they read */
    struct qv_tiles backward; /* per group of variables, the sums that read them */
    /* Per variable, where the forward tiles hold its weights. */
    uint32_t *use_start;
    struct qv_use {
        uint32_t first; /* variable of the group */
        uint32_t position;
    } * uses;
    /* Every first sum reads every input and nothing else does, so those tiles are whole. */
    bool dense;
    double noise; /* the relative error of a sum in double over the variables */

    bool integer_inputs;
    float *grain; /* per first sum: how far the least move of a typical input takes it */

    size_t chain_count; /* only kept for a proof */
    struct qv_chain *chains;

    size_t most_rows;
    size_t target_count; /* the goals that were open */
    struct qv_target *targets;
};

/* NULL if the slice would be too large, or the graph has a loop. The query must outlive it. */
struct qv_slice *qv_slice_new(struct qv_query *query);
void qv_slice_free(struct qv_slice *slice);

/* The model's input for centred values of the slice's inputs. */
void qv_slice_lift(const struct qv_slice *slice, const float *values, double *input);

#endif
