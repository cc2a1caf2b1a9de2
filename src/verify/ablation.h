/* The same queries under every combination of some options' values. */
#ifndef QV_VERIFY_ABLATION_H
#define QV_VERIFY_ABLATION_H

#include "verify/options.h"
#include "verify/result.h"

enum { QV_MOST_VARIED = 8, QV_MOST_VARIANTS = 256 };

struct qv_variant {
    const char *values[QV_MOST_VARIED];
    const char *name; /* such as "bits=4 cuts=root" */
    /* Variants with the same number differ only in how they search, so they must agree. */
    size_t question;
    struct qv_result *results; /* by query number */
};

struct qv_ablation {
    struct qv_arena arena;
    size_t option_count;
    const char *options[QV_MOST_VARIED];
    size_t count;
    struct qv_variant *variants;
    size_t query_count;
};

/* Reads the values of --vary. The caller releases the arena even on failure. */
bool qv_ablation_init(struct qv_ablation *ablation, const char *const *texts, size_t count,
                      struct qv_error *error);

/* A copy of the options with a variant's values, which the caller frees; or NULL. */
struct qv_options *qv_ablation_options(const struct qv_ablation *ablation, size_t variant,
                                       const struct qv_options *options, struct qv_error *error);

/* Makes room for the results. False if memory runs out. */
bool qv_ablation_expect(struct qv_ablation *ablation, size_t query_count);

/* X(name, heading). Times leave out the measurement of the root bound. */
#define QV_EFFORTS(X)                 \
    X(seconds, "seconds")             \
    X(cpu_seconds, "CPU s")           \
    X(nodes, "nodes")                 \
    X(lp_iterations, "LP iterations") \
    X(root_cuts, "root cuts")         \
    X(tree_cuts, "tree cuts")         \
    X(separation_seconds, "separation s")

struct qv_effort {
#define X(name, heading) double name;
    QV_EFFORTS(X)
#undef X
};

struct qv_effort qv_effort_of(const struct qv_result *result);

static inline bool qv_result_decided(const struct qv_result *result)
{
    return result->outcome == QV_OUTCOME_VERIFIED || result->outcome == QV_OUTCOME_FALSIFIED;
}

struct qv_score {
    double decided, verified, falsified, misclassified, unknown;
    struct qv_effort all;

    /* The queries that every variant of its question decided. */
    double common_count;
    struct qv_effort common;

    /* Medians, or NaN. The gap runs from the weakest uncut bound of any variant of the question to
     * the least margin that any of them reached. */
    double root_bound, gap_closed;
};

/* False if memory runs out. */
bool qv_ablation_score(const struct qv_ablation *ablation, size_t variant, struct qv_score *score);

/* Fails as an internal error if two variants of a question contradict each other. */
bool qv_ablation_check(const struct qv_ablation *ablation, struct qv_error *error);

#endif
