/* Numbered tasks on forked workers, so that a crash or an overrun costs one task.
 *
 * A worker lives for many tasks and takes the next one itself, so a task costs one write to a pipe.
 * Workers, and whatever they fork, die with the calling thread. */
#ifndef QV_VERIFY_WORKERS_H
#define QV_VERIFY_WORKERS_H

#include "verify/result.h"

/* Called in the parent. Either function stops the work by returning false. After a pause has
 * stopped it, the results that were already finished still come. */
struct qv_observer {
    void *context;
    /* In any order. The counterexample is NULL without one. */
    bool (*result)(void *context, const struct qv_result *result, const double *counterexample);
    /* Before each wait, which lasts a tenth of a second at most. May be NULL. */
    bool (*pause)(void *context);
};

struct qv_work {
    size_t count;
    unsigned cores;
    double timeout;    /* for each task */
    size_t input_size; /* of a counterexample */

    /* Called in a worker. It fills the desk's result, but for the time taken. */
    void (*run)(void *context, size_t task, double deadline, struct qv_desk *desk);
    void *context;

    /* Leaves out the tasks for which it is false. May be NULL. */
    bool (*wanted)(const void *context, size_t task);
};

/* True when every task has its result, or the observer has stopped the work. */
bool qv_workers_run(const struct qv_work *work, const struct qv_observer *observer,
                    struct qv_error *error);

#endif
