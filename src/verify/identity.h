/* What a run was asked, by content and not by path, so that results can be continued, joined and
 * compared wherever their files lie. */
#ifndef QV_VERIFY_IDENTITY_H
#define QV_VERIFY_IDENTITY_H

#include "verify/plan.h"

#include <jansson.h>

/* The start of the SHA-256 of a row as its file stores it. */
struct qv_sample_id {
    char text[17];
};
struct qv_sample_id qv_identity_of_sample(const struct qv_inputs *inputs, size_t row);

/* The SHA-256 of the selected samples, of their labels, and of each other file that the plan's
 * options read, by the option's name. NULL if memory runs out. */
json_t *qv_identity_digests(const struct qv_plan *plan);

/* What may differ between two run records that still count as alike. */
enum qv_leeway {
    QV_LEEWAY_SHARD = 1 << 0,
    QV_LEEWAY_EVIDENCE = 1 << 1, /* where counterexamples and certificates go */
    QV_LEEWAY_ROWS = 1 << 2,     /* --select */
    QV_LEEWAY_SEARCH = 1 << 3,   /* the version, and the options that steer engines */
    QV_LEEWAY_RELEASE = 1 << 4,  /* the network, the samples and the radii */
};

/* Fails with the first difference, as "another ... (this, not that)". */
bool qv_identity_check(const json_t *run, const json_t *wanted, unsigned leeway,
                       struct qv_error *error);

#endif
