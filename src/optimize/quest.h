/* One optimisation in progress, and its steps.
 *
 * Points are only claimed by qv_quest_admit, and bounds by decision.c and sweep.c. */
#ifndef QV_OPTIMIZE_QUEST_H
#define QV_OPTIMIZE_QUEST_H

#include "optimize/optimize.h"

enum { QV_QUEST_ROWS = 64 };

/* A point that is nearer to feasible is better, and then one of less value. */
struct qv_merit {
    double excess, value;
};

static inline bool qv_merit_better(struct qv_merit a, struct qv_merit b)
{
    return a.excess < b.excess || (a.excess == b.excess && a.value < b.value);
}

struct qv_quest {
    struct qv_arena arena;
    const struct qv_problem *problem;
    const struct qv_optimizer *optimizer;
    struct qv_optimum *optimum;
    struct qv_random random;
    bool whole; /* the objective */

    /* A batch of points. */
    struct qv_runner *runner;
    double *points, *outputs;
    qv_id overflow[QV_QUEST_ROWS];
    struct qv_merit merits[QV_QUEST_ROWS];
    double row_seconds; /* in the fastest full batch */

    double **values, *scores; /* of one point; `scores` has room for three per output */
    struct qv_ranges ranges;
    double rounding;     /* how far below its value a good point can lie on a device */
    size_t *free_inputs; /* of the witness box */
    size_t free_count;

    /* For each case and form that is a way to lie below a value: one that it cannot reach. */
    double *unreached;
};

/* points.c */
bool qv_quest_init(struct qv_quest *quest);
void qv_quest_release(struct qv_quest *quest);

/* Evaluates the first rows of the batch, and sets their outputs and merits. */
void qv_quest_run(struct qv_quest *quest, size_t count);

/* Evaluates a point of the witness box exactly, and keeps it if it is feasible, new and among the
 * best. Returns its value if it was kept, and else infinity. */
double qv_quest_admit(struct qv_quest *quest, const double *point);

/* The least that a point can be worth in any order of summation; infinite if it cannot be feasible.
 * Its scores are only read if the problem is exact. */
double qv_quest_least_on_device(struct qv_quest *quest, const double *point, const double *scores);

/* The value that a point must beat to be kept. */
static inline double qv_quest_bar(const struct qv_quest *quest)
{
    const struct qv_optimum *optimum = quest->optimum;
    return optimum->count < quest->problem->wanted ? INFINITY : optimum->values[optimum->count - 1];
}

/* Records that no feasible point lies below a value. */
void qv_quest_raise(struct qv_quest *quest, double bound);

/* heuristics.c: `effort` scales the number of steps. */
void qv_heuristics_run(struct qv_quest *quest, int effort, double deadline);
void qv_heuristics_polish(struct qv_quest *quest, const double *point, double deadline);

/* decision.c */
enum qv_reply { QV_REPLY_NONE, QV_REPLY_FOUND, QV_REPLY_OPEN };

/* Bounds the whole space in one pass. */
void qv_decision_root(struct qv_quest *quest, double deadline);

/* Whether there is a feasible point of at most this value. Where several are wanted, those that are
 * kept do not count. */
enum qv_reply qv_decision_ask(struct qv_quest *quest, double most, double deadline);

/* Whether intervals, or with `lines` DeepPoly, show that a tidy box has no such point, kept or not.
 */
bool qv_decision_excludes(struct qv_quest *quest, struct qv_box box, double most, bool lines);

/* sweep.c: true if it got through a countable space, and so has the best points and a bound. */
bool qv_sweep_run(struct qv_quest *quest, double deadline);

#endif
