/* A recorded proof, put straight to the checker. */
#ifndef TESTS_SUPPORT_PROOFS_H
#define TESTS_SUPPORT_PROOFS_H

#include "base/file.h"
#include "check/checker.h"
#include "proof/proof.h"

#include <stdlib.h>

/* The caller frees them. */
static inline struct qv_bytes proof_steps(const struct qv_proof *proof)
{
    size_t size = qv_proof_size(proof);
    uint8_t *steps = malloc(size + 1);
    if (size > 0)
        qv_proof_copy(proof, steps);
    return (struct qv_bytes){steps, size};
}

/* Whether they prove a property over a box of the graph that they were recorded on. */
static inline bool steps_show(struct qv_bytes steps, const struct qv_graph *graph,
                              struct qv_box box, const struct qv_property *property,
                              struct qv_error *error)
{
    struct qv_checker checker;
    bool proved = qv_checker_init(&checker, graph, box, property, error);
    checker.cursor = (struct qv_cursor){steps.data, steps.data + steps.size, NULL};
    proved = proved && qv_check_proof(&checker);
    qv_checker_release(&checker);
    return proved;
}

static inline bool proof_shows(const struct qv_proof *proof, const struct qv_graph *graph,
                               struct qv_box box, const struct qv_property *property,
                               struct qv_error *error)
{
    struct qv_bytes steps = proof_steps(proof);
    bool proved = steps_show(steps, graph, box, property, error);
    free((void *)steps.data);
    return proved;
}

#endif
