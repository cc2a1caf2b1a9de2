#ifndef QV_BASE_CLOCK_H
#define QV_BASE_CLOCK_H

#include <time.h>

/* Seconds on a clock that only moves forward, the same in every process. */
static inline double qv_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* The moment at which a fraction of the time up to a deadline will have passed. */
static inline double qv_partway(double deadline, double fraction)
{
    double now = qv_now();
    return now + fraction * (deadline - now);
}

/* Seconds that the calling thread has run. */
static inline double qv_thread_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

#endif
