/* Linear rows on the inputs of a box, of which a counterexample has each at most 0. */
#ifndef QV_BISECT_SIMPLEX_H
#define QV_BISECT_SIMPLEX_H

#include "bisect/net.h"

enum { QV_BISECT_MOST_CUTS = QV_BISECT_MOST_ROWS + 2 * QV_BISECT_LANES };

struct qv_bisect_cuts {
    size_t inputs, count;
    double *rows; /* per cut, a weight for each input and then the constant */

    /* Left by qv_bisect_cuts_refute. */
    double *point;  /* of the box, where the largest row is least */
    double *shares; /* per cut, its multiplier in the best mix */
    double *mix;    /* those multiples added up, as a row */
    double least;   /* of the mix over the box */

    double *tableau, *scale;
    uint32_t *basic, *resting;
};

/* Memory comes from the arena, which the caller asks whether it sufficed. */
void qv_bisect_cuts_init(struct qv_bisect_cuts *cuts, size_t inputs, struct qv_arena *arena);

/* Room for one more row. */
static inline double *qv_bisect_cuts_add(struct qv_bisect_cuts *cuts)
{
    return cuts->rows + cuts->count++ * (cuts->inputs + 1);
}

/* True only if no point of the box meets all rows, of which there must be one at least. */
bool qv_bisect_cuts_refute(struct qv_bisect_cuts *cuts, const struct qv_range *box);

/* After a failed refutation, narrows the box without losing any point that meets all rows. */
void qv_bisect_cuts_clip(const struct qv_bisect_cuts *cuts, struct qv_range *box);

#endif
