/* The answer to one query. It is plain data, which passes from a worker to its parent. */
#ifndef QV_VERIFY_RESULT_H
#define QV_VERIFY_RESULT_H

#include "ir/query.h"
#include "verify/units.h"

#define QV_OUTCOMES(X)                           \
    X(QV_OUTCOME_VERIFIED, "verified")           \
    X(QV_OUTCOME_FALSIFIED, "falsified")         \
    X(QV_OUTCOME_MISCLASSIFIED, "misclassified") \
    X(QV_OUTCOME_UNKNOWN, "unknown")

enum qv_outcome {
#define X(id, name) id,
    QV_OUTCOMES(X)
#undef X
        QV_OUTCOME_COUNT
};

static inline const char *qv_outcome_name(enum qv_outcome outcome)
{
#define X(id, name) [id] = (name),
    static const char *const names[] = {QV_OUTCOMES(X)};
#undef X
    return names[outcome];
}

static inline const char *qv_trust_name(enum qv_trust trust)
{
    return trust == QV_TRUST_SOLVER ? "solver" : trust == QV_TRUST_SOUND ? "sound" : "checked";
}

#define QV_NO_LABEL SIZE_MAX
enum { QV_REASON_BYTES = 200 };

/* What random inputs say of an unknown query. It is no proof. */
struct qv_estimate {
    uint64_t draws;    /* 0 if there is no estimate */
    uint64_t doubtful; /* overflow, or break the property only within rounding; they count as bad */
    double share;      /* of bad inputs, at most, with the plan's confidence */
};

struct qv_result {
    size_t number; /* in its plan */
    size_t row, label;
    struct qv_radius radius; /* NaN for a VNN-LIB property */

    enum qv_outcome outcome;
    enum qv_trust trust;          /* unless it is unknown */
    const char *engine;           /* that decided, or ran last; a static string */
    const char *runtime;          /* the same, for whose arithmetic it is */
    char reason[QV_REASON_BYTES]; /* why it is unknown */
    bool timed_out;               /* so more time may help */
    bool counterexample;          /* one comes with it */
    bool certificate;             /* one was written; see verify/certify.h */
    int unwritten;                /* the number of the error that kept it from that, or 0 */

    double seconds, cpu_seconds;
    struct qv_range margin;
    struct qv_estimate estimate;
    struct qv_counters counters;
    struct qv_root root; /* of a query in one part */

    double proved, broken; /* of a radius search; NaN where there is none */

    /* Of optimize, in the objective's own units. Its points come in place of a counterexample. */
    double value, bound;
    size_t points;

    /* Of compare. `rival` is the other model's class where the two differ. */
    struct qv_range difference;
    size_t rival;
    const char *other_runtime;
};

/* Where a worker puts its answer. The result always tells the truth about what is known so far,
 * since it is all that is left if the worker is lost. */
struct qv_desk {
    struct qv_result result;
    unsigned threads;       /* that it may use; rises as other workers run out of work */
    double *counterexample; /* room for one input */
};

#endif
