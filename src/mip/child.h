/* Work that may crash or hang, done in a process that can be killed. */
#ifndef QV_MIP_CHILD_H
#define QV_MIP_CHILD_H

#include <stddef.h>

enum qv_ending {
    QV_CHILD_RETURNED,
    QV_CHILD_LATE,
    QV_CHILD_TOO_LARGE,
    QV_CHILD_CRASHED,
    QV_CHILD_NOT_STARTED,
};

struct qv_child {
    /* Runs on a copy of this process, which prints nothing and dies with the calling thread. */
    void (*work)(void *context, void *shared);
    void *context;

    /* The work sees a copy of these bytes, which is copied back however it ends. */
    void *shared;
    size_t size;

    double deadline;   /* on qv_now's clock */
    size_t most_bytes; /* resident */
};

enum qv_ending qv_child_run(const struct qv_child *child);

/* Ends the work from within, as if it had returned. */
_Noreturn void qv_child_return(void *shared);

#endif
