/* A recorded proof, put straight to the checker. */
#ifndef TESTS_SUPPORT_PROOFS_H
#define TESTS_SUPPORT_PROOFS_H

#include "check/checker.h"
#include "proof/proof.h"

#include <stdlib.h>

/* Whether it proves a property over a box of the graph that it was recorded on. */
static inline bool proof_shows(const struct qv_proof *proof, const struct qv_graph *graph,
                               struct qv_box box, const struct qv_property *property,
                               struct qv_error *error)
{
    size_t size = qv_proof_size(proof);
    uint8_t *steps = malloc(size + 1);
    struct qv_checker checker;
    if (size > 0)
        qv_proof_copy(proof, steps);
    bool proved = qv_checker_init(&checker, graph, box, property, error);
    checker.cursor = (struct qv_cursor){steps, steps + size, NULL};
    proved = proved && qv_check_proof(&checker);
    qv_checker_release(&checker);
    free(steps);
    return proved;
}

#endif
