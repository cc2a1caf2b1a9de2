/* How a proof is held while it is recorded. */
#ifndef QV_PROOF_BLOCK_H
#define QV_PROOF_BLOCK_H

#include "proof/buffer.h"
#include "proof/proof.h"

#include <stdatomic.h>

struct qv_proof_block {
    struct qv_proof *proof;
    struct qv_buffer steps;
    struct qv_proof_block *parent, *first, *last, *next;
    size_t place; /* in its parent's steps */
};

struct qv_proof {
    const struct qv_graph *graph;
    struct qv_proof_block root;
    atomic_size_t held; /* bytes */
    atomic_bool spoilt;
    uint32_t first[]; /* variable of each node */
};

/* Makes room for `count` more bytes. False for a NULL block or a spoilt proof. */
bool qv_proof_reserve(struct qv_proof_block *block, size_t count);

#endif
