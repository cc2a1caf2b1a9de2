/* Whether two networks agree on a box of inputs: in their classes, or within a tolerance. */
#ifndef QV_COMPARE_COMPARE_H
#define QV_COMPARE_COMPARE_H

#include "compare/product.h"
#include "ir/query.h"

/* What agreeing means. A class is the first of the highest scores. */
struct qv_agreement {
    bool logits;
    bool classes; /* or else |weight[1] * b - weight[0] * a + offset| <= limit for each output */
    double weight[2], offset, limit;
    bool whole; /* that difference is */

    /* A score's real value is scale * (score - zero), and `unit` times that difference. */
    double scale[2], zero[2], unit;
    double softmax_error; /* of both together: how far a real value may lie from the true softmax */
};

/* A tolerance counts real units, or with `steps` those of the first network's scores. It is NaN for
 * classes. */
bool qv_agreement_init(struct qv_agreement *agreement, const struct qv_product_graph *product,
                       bool logits, double tolerance, bool steps, struct qv_error *error);

struct qv_comparer {
    const struct qv_product_graph *product;
    const struct qv_agreement *agreement;
    struct qv_box region,
        witness;          /* a proof covers the first, and a difference lies in the second */
    const double *sample; /* or NULL */

    struct qv_settings settings;
    struct qv_random random;
    double deadline;
    bool may_guess, may_enumerate;

    /* Runs the engines until a deadline. Only proofs that are trusted enough may close goals. */
    void (*decide)(void *context, struct qv_query *query, double deadline);
    void *context;
};

struct qv_comparison_result {
    enum qv_verdict verdict;
    const char *method;         /* that decided, or NULL if the engines did */
    char reason[160];           /* for an unknown; empty for lack of time */
    double *input;              /* the caller's room for where they differ */
    size_t classes[2];          /* there, or else at the sample */
    struct qv_range difference; /* bounds the largest one, in real units; only with a tolerance */
    struct qv_counters counters;
};

void qv_compare(const struct qv_comparer *comparer, struct qv_comparison_result *result);

#endif
