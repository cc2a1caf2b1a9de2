/* Minimising over a network. Heuristics supply points, and the engines decide whether there is a
 * feasible point below some value, until that value meets the best point. */
#ifndef QV_OPTIMIZE_OPTIMIZE_H
#define QV_OPTIMIZE_OPTIMIZE_H

#include "optimize/problem.h"

/* The best distinct feasible points so far, each evaluated exactly, from the best down. */
struct qv_optimum {
    size_t count;
    double *values; /* the caller's room for as many as are wanted */
    double *points;

    double bound;     /* no feasible point lies below; infinite if there is none at all */
    bool settled;     /* the points are proved to be the best */
    bool swept;       /* by going through the space */
    char reason[160]; /* why not, unless for lack of time */
    struct qv_counters counters;
};

enum qv_sweeping { QV_SWEEP_NEVER, QV_SWEEP_IF_FASTER, QV_SWEEP_ALWAYS };

struct qv_optimizer {
    struct qv_settings settings;
    struct qv_random random;
    double deadline;
    enum qv_sweeping sweeping; /* whether to go through a countable space point by point */
    const double *start;       /* a point to begin from, or NULL */

    void *context;
    /* Runs the engines until a deadline. Only proofs that are trusted enough may close goals. */
    void (*decide)(void *context, struct qv_query *query, double deadline);
    /* Called after each gain. */
    void (*publish)(void *context, const struct qv_optimum *optimum);
};

void qv_optimize(const struct qv_problem *problem, const struct qv_optimizer *optimizer,
                 struct qv_optimum *optimum);

#endif
