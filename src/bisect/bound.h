/* Bounding one box: what is closed, what is left of it, and where to split that. */
#ifndef QV_BISECT_BOUND_H
#define QV_BISECT_BOUND_H

#include "bisect/box.h"
#include "bisect/simplex.h"
#include "proof/proof.h"

/* A variable's centred value lies between two lines on its centred sum. Their offsets have room for
 * the rounding of a pass. */
struct qv_bisect_lines {
    float low_slope, low_offset, high_slope, high_offset;
    float gap;         /* the most between them */
    bool bends;        /* within the box */
    bool turns;        /* a ReLU that bends: any lower slope from 0 to 1 is right */
    uint32_t position; /* among the live variables */
};

/* The sums that one pass bounded, and how much each live variable before them counted there. */
struct qv_bisect_batch {
    uint32_t stage, count;
    uint32_t variables[QV_BISECT_LANES / 2];
    void *coefficients;
};

/* What is known of a box that stays open. Points are centred. */
struct qv_bisect_outlook {
    size_t bending;  /* variables */
    float shortfall; /* from 0, of the bound on the hardest aim */
    float noise;     /* what bands took from that bound */
    float swing;     /* what a smaller box could add to it at most */
    float promise;   /* at `point`, the least over the open aims of the largest row */
    double point[QV_BISECT_MOST_INPUTS];
    float gain[QV_BISECT_MOST_INPUTS]; /* expected from splitting each input */
};

/* The room that one thread needs. The `void` arrays hold vectors. */
struct qv_bisect_bounder {
    const struct qv_bisect_net *net;
    struct qv_bisect_box *box;
    struct qv_random random;
    struct qv_bisect_lines *lines; /* per variable */
    uint32_t *live, *live_start;   /* per stage, the variables that are not always 0 */
    uint32_t *live_at;             /* their rows of the fold's weights */
    uint32_t *at;                  /* the variable of each multiplier */
    size_t *at_start;              /* per stage, its first multiplier */
    uint32_t *listed;
    void *multipliers, *coefficients, *slopes, *values, *sums, *blame;
    size_t batch_count;
    struct qv_bisect_batch *batches;
    void *batch_coefficients;
    double *row_cuts; /* per row of the fold, a row on the inputs that is never above it */
    float *row_least; /* its least value */
    struct qv_bisect_cuts cuts;
    struct qv_range sides[QV_BISECT_MOST_INPUTS]; /* centred */
    struct qv_bisect_outlook outlook;
    void *mixes; /* per row of one aim, its multiple in each lane */
    /* For record.c. */
    struct qv_proof_slopes *recorded;
    struct qv_bisect_claim {
        struct qv_proof_block *block; /* NULL unless this box has closed the aim */
        bool turned;                  /* it sets slopes of its own */
    } * claims;
    bool turned; /* the checker's slopes are no longer those of the lines */

    double *forms; /* for cases.c */
};

/* Memory comes from the arena, which the caller asks whether it sufficed. */
void qv_bisect_bounder_init(struct qv_bisect_bounder *bounder, const struct qv_bisect_net *net,
                            struct qv_arena *arena);

/* The lines of a variable that is not a ReLU about 0. */
struct qv_bisect_lines qv_bisect_lines_draw(const struct qv_bisect_net *net,
                                            const struct qv_bisect_box *box, size_t v);

/* Takes up a box, and narrows the ranges of its variables. */
QV_DECLARE_KERNEL(void, qv_bisect_narrow, struct qv_bisect_bounder *bounder,
                  struct qv_bisect_box *box);

/* After that, closes what aims it can and clips the box. True if one stays open; see the outlook.
 */
QV_DECLARE_KERNEL(bool, qv_bisect_refute, struct qv_bisect_bounder *bounder);

/* A step of that. Evaluates points near that of the cuts, notes the best in the outlook, and turns
 * the ReLUs' lower lines in each lane to suit that lane's point. */
QV_DECLARE_KERNEL(void, qv_bisect_sample, struct qv_bisect_bounder *bounder,
                  const struct qv_range *sides);

/* Another. Sets the outlook's `swing` and `gain` from the coefficients of the last pass. */
QV_DECLARE_KERNEL(void, qv_bisect_blame, struct qv_bisect_bounder *bounder,
                  const struct qv_range *sides);

/* After qv_bisect_refute, tries each piece of the few variables that bend. True if no
 * counterexample in the box reaches the aim. Otherwise the outlook may have a better point. */
bool qv_bisect_cases_refute(struct qv_bisect_bounder *bounder, size_t aim);

#endif
