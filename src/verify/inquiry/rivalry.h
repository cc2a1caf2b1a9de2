/* What compare is asked: the second model, paired with the first under each runtime. */
#ifndef QV_VERIFY_INQUIRY_RIVALRY_H
#define QV_VERIFY_INQUIRY_RIVALRY_H

#include "compare/compare.h"
#include "verify/inquiry/inquiry.h"

struct qv_match {
    const char *runtimes[2];
    struct qv_graph *adapter;
    struct qv_product_graph product;
    struct qv_agreement agreement;
    struct qv_profile alone[2]; /* for a pattern: each side's graph, and its front */
};

struct qv_rivalry {
    struct qv_source source; /* has no bytes of its own if it is the first model's */
    bool own_bytes;
    size_t other_count;
    struct qv_plan *others[QV_RUNTIME_COUNT]; /* the second model under each of its runtimes */

    size_t match_count; /* that differ from each other */
    struct qv_match matches[QV_RUNTIME_COUNT * QV_RUNTIME_COUNT];
};

/* Sets plan->rivalry, once the first network and the samples are known. */
bool qv_rivalry_read(struct qv_plan *plan, struct qv_error *error);
void qv_rivalry_release(struct qv_rivalry *rivalry);

/* The value of --other-runtime that is in force. */
static inline const char *qv_rivalry_runtime(const struct qv_rivalry *rivalry)
{
    return rivalry->other_count > 1 ? "any" : qv_subject_runtime(&rivalry->others[0]->subject);
}

/* The second model's input for one of the first's, or NULL if memory runs out. */
const double *qv_rivalry_input(const struct qv_rivalry *rivalry, const double *input,
                               struct qv_arena *arena);

/* Compares a match on one box, or on the plan's pattern. A difference is left on the desk. */
void qv_match_compare(struct qv_inquiry *inquiry, const struct qv_match *match,
                      const struct qv_region *region, double deadline,
                      struct qv_comparison_result *found);
void qv_match_survey(struct qv_inquiry *inquiry, const struct qv_match *match, double deadline,
                     struct qv_comparison_result *found);

/* Answers one query. */
void qv_rivalry_decide(const struct qv_plan *plan, size_t number, double deadline,
                       struct qv_desk *desk);

#endif
