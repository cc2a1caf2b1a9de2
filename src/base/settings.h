/* What steers the engines, and what they count. One row declares each. */
#ifndef QV_BASE_SETTINGS_H
#define QV_BASE_SETTINGS_H

#include <stdint.h>

/* X(name, initial, least, most, choices, help). With `choices`, words joined by '|', the value is
 * the position of a word. Each row is also the option --name, with '-' for '_'. */
#define QV_SETTINGS(X)                                       \
    X(bounds, QV_BOUNDS_DEEPPOLY, 0, 1, "interval|deeppoly", \
      "where mip and sat get their neuron bounds")

enum { QV_BOUNDS_INTERVAL, QV_BOUNDS_DEEPPOLY };

struct qv_settings {
#define X(name, initial, least, most, choices, help) int name;
    QV_SETTINGS(X)
#undef X
};

static inline struct qv_settings qv_settings_initial(void)
{
#define X(name, initial, least, most, choices, help) .name = (initial),
    return (struct qv_settings){QV_SETTINGS(X)};
#undef X
}

/* X(name, help) */
#define QV_COUNTERS(X)       \
    X(nodes, "search nodes") \
    X(evaluations, "inputs evaluated exactly")

struct qv_counters {
#define X(name, help) uint64_t name;
    QV_COUNTERS(X)
#undef X
};

#endif
