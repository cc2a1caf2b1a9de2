/* From the model's file to the network that a claim is about. */
#ifndef QV_CHECK_ORIGIN_H
#define QV_CHECK_ORIGIN_H

#include "check/claim.h"
#include "read/model.h"

/* A model's bytes, and the network that was last made of them under each runtime. */
struct qv_origin {
    const char *path; /* or NULL */
    struct qv_bytes bytes;
    struct qv_origin_network {
        struct qv_model model;
        struct qv_unrolled unrolled;
        struct qv_graph *requantised;
        const struct qv_graph *graph; /* whichever is meant; NULL if there is none */
        struct qv_bytes origin;       /* what it was made by, in the model's arena */
        struct qv_bytes seen;
    } networks[QV_RUNTIME_COUNT];
};

/* Frees the networks, but not the bytes. */
void qv_origin_release(struct qv_origin *origin);

/* Checks a whole claim against the model. */
bool qv_origin_check(struct qv_origin *origin, const struct qv_claim *claim,
                     struct qv_error *error);

#endif
