/* What a check demands of its results. */
#ifndef QV_CLI_RELEASE_LIMIT_H
#define QV_CLI_RELEASE_LIMIT_H

#include "base/error.h"

#include <stddef.h>

/* X(id, key, the commands that have it) */
#define QV_LIMITS(X)                                                      \
    X(QV_MIN_VERIFIED, "min-verified", "verify|compare")                  \
    X(QV_MIN_CLASS_VERIFIED, "min-class-verified", "verify")              \
    X(QV_MAX_FALSIFIED, "max-falsified", "verify|compare")                \
    X(QV_MAX_MISCLASSIFIED, "max-misclassified", "verify|compare|radius") \
    X(QV_MAX_UNKNOWN, "max-unknown", "verify|compare|radius")             \
    X(QV_MAX_REGRESSIONS, "max-regressions", "verify|compare|radius")     \
    X(QV_MIN_MEDIAN_RADIUS, "min-median-radius", "radius")

enum qv_limit_kind {
#define X(id, key, commands) id,
    QV_LIMITS(X)
#undef X
        QV_LIMIT_COUNT
};

struct qv_limit {
    const char *text; /* NULL if there is no such limit */
    double amount;
    bool percent;
};

const char *qv_limit_key(enum qv_limit_kind kind);
bool qv_limit_applies(enum qv_limit_kind kind, const char *command);

/* Refuses a limit that no result could break. The text must outlive it. */
bool qv_limit_parse(enum qv_limit_kind kind, const char *text, struct qv_limit *limit,
                    struct qv_error *error);

bool qv_limit_holds(enum qv_limit_kind kind, const struct qv_limit *limit, size_t count,
                    size_t total);

#endif
