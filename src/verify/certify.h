/* Putting certificates together, checking them under --trust checked, and writing their files. */
#ifndef QV_VERIFY_CERTIFY_H
#define QV_VERIFY_CERTIFY_H

#include "proof/proof.h"
#include "verify/plan.h"
#include "verify/result.h"

/* One box and property under one runtime. */
struct qv_query_part {
    size_t number;
    const struct qv_profile *profile;
    const struct qv_vnnlib_part *question;
    const struct qv_front *front; /* if engines work behind it */
    const double *sample;         /* NULL for a VNN-LIB property */
};

static inline bool qv_plan_certifies(const struct qv_plan *plan)
{
    return plan->options->certificates.text || plan->trust == QV_TRUST_CHECKED;
}

/* Holds the parts of one query at a time. NULL if memory runs out. */
struct qv_certifier *qv_certifier_new(const struct qv_plan *plan, size_t part_count);
void qv_certifier_free(struct qv_certifier *certifier);

/* Forgets the last query. */
void qv_certifier_clear(struct qv_certifier *certifier);

/* Keeps the proof of a part, and under --trust checked has the checker accept it first. On failure
 * the part has none, and the error says why. */
bool qv_certifier_keep_proof(struct qv_certifier *certifier, const struct qv_query_part *part,
                             const struct qv_proof *proof, struct qv_error *error);

/* Makes the certificate of a query whose parts have all been verified. */
void qv_certifier_join(struct qv_certifier *certifier);

/* Makes the certificate of a query that an input breaks. A search for a radius keeps its proof. */
void qv_certifier_refute(struct qv_certifier *certifier, const struct qv_query_part *part,
                         const double *input);

/* The certificate that was made last, which is empty if there is none. */
struct qv_bytes qv_certifier_bytes(const struct qv_certifier *certifier);

/* Under --certificates, writes that to its file and notes in the result how it went. */
void qv_certifier_write(const struct qv_certifier *certifier, struct qv_result *result);

/* Of a result's certificate. The caller frees it. NULL if memory runs out. */
char *qv_certificate_path(const struct qv_plan *plan, const struct qv_result *result);

#endif
