/* One worker's view of a node of the search tree, and the steps that it takes there.
 *
 * Claims come from shape.c, propagate.c, confirm.c, spend.c, tighten.c and trim.c. The rest only
 * guesses. */
#ifndef QV_BRANCH_SEARCH_H
#define QV_BRANCH_SEARCH_H

#include "ir/hull.h"
#include "slice/slice.h"

/* What a child inherits. It lies in one block of search->bytes, which begins with this header. */
struct qv_state {
    const struct qv_target *target;
    struct qv_levels levels;
    int depth;
    size_t input_splits;
    float pace;     /* scales the steps of the multipliers; 0 before the first */
    float optimism; /* of the last estimate, which leaves out uneven steps and bands */
    double bound;   /* the last one confirmed */
    struct qv_proof_block *block; /* where its steps go, if a proof is recorded */
};

/* The hull of each neuron over its range, centred. Side 0 is the lower boundary, side 1 the upper;
 * each is a chain of QV_VERTICES vertices, some of which may coincide. */
enum { QV_VERTICES = 4 };
struct qv_shape_group {
    qv_floats vertex[2][QV_VERTICES], slope[2][QV_VERTICES - 1], first[2];
};

/* Every point of a neuron lies within `deviation`, vertically, of the hull of its corners. */
struct qv_outline {
    struct qv_range range; /* that this was made for */
    size_t first, last;    /* pieces */
    size_t count;
    struct qv_corner corner[QV_MOST_CORNERS]; /* centred */
    double deviation;
    double counted; /* the deviation that the last confirmed bound allowed for */
    bool uneven;    /* the ramp is worth measuring again */
    struct qv_ramp {
        struct qv_range range, offset; /* there, value - slope * sum lies within offset */
        double slope;
    } ramp;
};

enum { QV_PROBES = 16, QV_FEW_INPUTS = 64 };

struct qv_relax_scratch {
    float *base;      /* the rows' part of each coefficient */
    float *pulled;    /* the multipliers' part */
    float *ahead;     /* the extrapolated point */
    float *gap;       /* between the boundaries of each hull, at its sum */
    float *last_step; /* of each multiplier */
    float *best, *best_rows;
    float *trial[2];
    float *probes; /* [probe][variable]: linearised values at random corners */

    /* A dense first stage is kept up to date from what changed. */
    float *seen_multiplier;
    float *change;
    uint32_t *changed;
    int age;
};

struct qv_tighten_scratch {
    /* Per input: its best corner, the move to the other, and the excess there. */
    float *corner, *move, *slack;
    struct qv_priced {
        float x[QV_MOST_CORNERS], y[QV_MOST_CORNERS], excess[QV_MOST_CORNERS];
        float gain, slope; /* of the node's own multipliers */
        float middle[2];   /* the slope of each boundary there */
        float deviation, band;
        float value_size, sum_size; /* what a unit coefficient can add to rounding errors */
    } * neurons;
    struct qv_pause {
        int length, left; /* rounds */
    } * pauses;           /* per stage */
    qv_floats *coefficient;
    bool *reached; /* per group */
    uint32_t *identity;
    double longest; /* chain of additions in a coefficient */
};

struct qv_search {
    struct qv_arena arena;
    const struct qv_slice *slice;
    struct qv_random random;
    uint64_t nodes;

    /* The node. All of these point into the block at `state`. */
    size_t bytes;
    struct qv_state *state;
    struct qv_range *range; /* of each sum */
    float *multiplier;      /* of each sum */
    float *row_multiplier;  /* on the simplex, before the rows' scales */
    float *agility;         /* scales the steps of each multiplier */
    float *point;    /* inputs: the centred value; neurons: the share of the upper boundary */
    float *price[2]; /* of the last tightening, downward and upward */

    /* From qv_shape_update. */
    struct qv_outline *outlines;
    struct qv_shape_group *shapes;
    float *chord;            /* the slope from end to end of each neuron */
    float *box[2];           /* the inputs' centred ends, rounded outward */
    double *middle, *radius; /* of each centred value */
    bool inputs_whole;       /* the box is the region */
    float inset; /* of the first neurons' bins, in grains; unless 0, nothing is proved */

    /* From qv_probe: the typical movement of each sum and value, and of one target's rows. */
    float *spread, *swing;
    const struct qv_target *measured;
    float row_variance;
    bool probed_whole; /* it measured the whole region */

    /* From qv_relax. */
    float *sum, *value, *row_sum;
    float *gain;       /* the coefficient of each value */
    float temperature; /* the mean worth of an input: its coefficient times its radius */

    /* From qv_confirm: each coefficient again, and each neuron's least over its corners. */
    double *coefficient, *least;

    /* For trace.c. */
    bool recording, bound_recorded;
    uint32_t *neuron_numbers;
    struct qv_proof_factor *factors;
    struct qv_proof_pass *passes;
    size_t passing_stages; /* whose slopes have been written since the bound */

    struct qv_relax_scratch relax;
    struct qv_tighten_scratch tighten;
};

/* Calls a kernel with the slice's instruction set. */
#define QV_STEP(search, name) QV_KERNEL_FOR((search)->slice->simd, name)

/* search.c */
struct qv_search *qv_search_new(const struct qv_slice *slice);
void qv_search_free(struct qv_search *search);
void qv_search_start(struct qv_search *search, const struct qv_target *target,
                     struct qv_levels levels);
void qv_search_load(struct qv_search *search, const void *block);

/* Bounds and tightens the node while that gains. False if it holds no counterexample. */
bool qv_search_bound(struct qv_search *search, int effort);

/* shape.c: passes the ranges on from stage to stage and outlines each neuron. False if a range, or
 * the levels, come out empty. */
bool qv_shape_update(struct qv_search *search);
bool qv_shape_stage(struct qv_search *search, size_t stage);
void qv_shape_inset(struct qv_search *search, float inset);

/* propagate.c, for qv_shape_update. */
QV_DECLARE_KERNEL(bool, qv_propagate_stage, struct qv_search *search, size_t stage);
QV_DECLARE_KERNEL(bool, qv_propagate_rows, struct qv_search *search);

/* probe.c */
QV_DECLARE_KERNEL(void, qv_probe, struct qv_search *search);

/* relax.c: improves the multipliers and the point until its estimate of their bound, which it
 * returns, is more than enough. */
QV_DECLARE_KERNEL(float, qv_relax, struct qv_search *search, int steps, float enough);

/* confirm.c: the bound of the multipliers, rounded down. Above 0 the node has no counterexample. */
QV_DECLARE_KERNEL(double, qv_confirm, struct qv_search *search);

/* tighten.c: after qv_confirm, cuts from the ranges what holds no counterexample. False if that is
 * everything. */
QV_DECLARE_KERNEL(bool, qv_tighten, struct qv_search *search);

/* trim.c: narrows a sum, given that direction * sum + price * excess <= limit with the sum centred.
 */
void qv_trim(struct qv_search *search, size_t v, double direction, double price, double limit);
/* Narrows the inputs by their own excess. False if one comes out empty. */
bool qv_trim_inputs(struct qv_search *search);

#endif
