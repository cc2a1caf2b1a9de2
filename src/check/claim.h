/* A certificate, taken apart. docs/certificates.md states the format. */
#ifndef QV_CHECK_CLAIM_H
#define QV_CHECK_CLAIM_H

#include "base/file.h"
#include "ir/loop_deploy.h"
#include "ir/property.h"
#include "proof/format.h"

/* One box and property, under some runtimes. */
struct qv_claim_part {
    unsigned runtimes; /* a bit for each */
    size_t seen_count; /* ranges from calibration, one per node; an empty one for none */
    struct qv_range *seen;

    struct qv_property property;
    size_t outputs_read; /* one more than the highest index */
    size_t size;         /* inputs */
    enum qv_type type;   /* in which the file holds them */
    struct qv_box region;
    const double *centre;  /* or NULL */
    const double *witness; /* of a broken property */

    /* Of one that holds. */
    enum qv_front_kind front;
    size_t hoist_count;
    qv_id *hoists;
    struct qv_bytes steps;
};

struct qv_claim {
    struct qv_arena arena;
    char sha256[65];
    enum qv_claim_kind kind;

    /* How the model's file is understood. */
    bool integer_inputs;
    struct qv_range input_range;
    struct qv_iteration iteration; /* a count of 0 for the fixed point */
    const char *bits;              /* as for --bits; empty for none */
    struct qv_bytes origin;        /* these fields, as stored */

    size_t part_count;
    struct qv_claim_part *parts;
};

/* Whether the bytes begin as a certificate of this version does. Says why not. */
bool qv_claim_recognise(struct qv_bytes bytes, struct qv_error *error);

/* The claim points into the bytes. Release its arena even on failure. */
bool qv_claim_parse(struct qv_bytes bytes, struct qv_claim *claim, struct qv_error *error);

/* Checks one part on the network that the claim describes. Rejections are QV_FAULT_INPUT. */
bool qv_claim_check_part(const struct qv_graph *graph, const struct qv_claim_part *part,
                         struct qv_error *error);

#endif
