/* One thread's work on one box at a time. */
#ifndef QV_BISECT_WORKER_H
#define QV_BISECT_WORKER_H

#include "bisect/bound.h"
#include "bisect/fold.h"

#include <pthread.h>

/* With more than this in boxes and folds, workers stay depth first. With twice as much they make no
 * new folds. */
#define QV_BISECT_MOST_BYTES ((size_t)192 << 20)

/* What the workers on one query share. */
struct qv_bisect_common {
    struct qv_bisect_net net;
    atomic_size_t bytes; /* of all boxes and folds */
    atomic_bool stop;
    pthread_mutex_t lock; /* guards the query and all that follows */
    bool *abandoned;      /* per aim: a box was dropped while open */
    size_t abandoned_boxes;
};

struct qv_bisect_worker {
    struct qv_arena arena;
    struct qv_bisect_common *common;
    struct qv_bisect_bounder bounder;
    struct qv_bisect_folder folder;
    uint64_t boxes, evaluations;
    float least_promise; /* of the points that it offered */
    double *input;

    /* points.c */
    struct qv_runner *runner;
    double *inputs, *outputs;
    qv_id *overflow;
};

/* NULL if memory runs out. */
struct qv_bisect_worker *qv_bisect_worker_new(struct qv_bisect_common *common);
void qv_bisect_worker_free(struct qv_bisect_worker *worker);

/* Takes a box over, and returns what is left of it: NULL, or its two halves as a list with the more
 * promising one first. */
struct qv_bisect_box *qv_bisect_worker_step(struct qv_bisect_worker *worker,
                                            struct qv_bisect_box *box);

/* points.c: offers the input that has these values where it is free. */
void qv_bisect_points_offer(struct qv_bisect_worker *worker, const double *free);

/* Whether a box has so few inputs that qv_bisect_points_settle should have it. */
bool qv_bisect_points_few(const struct qv_bisect_net *net, const struct qv_bisect_box *box);

/* Tries every input of such a box. True if none breaks the property, however floats round. */
bool qv_bisect_points_settle(struct qv_bisect_worker *worker, const struct qv_bisect_box *box);

#endif
