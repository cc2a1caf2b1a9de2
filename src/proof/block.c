/* The tree of blocks. It can be as deep as a search, so no walk of it recurses. */
#include "proof/block.h"

#include <stdlib.h>

/* What a float sum's band gains, as a share of its mass, to leave room for the checker's rounding.
 */
#define SPARE 0x1p-20

struct qv_proof *qv_proof_new(struct qv_query *query)
{
    const struct qv_graph *graph = query->graph;
    struct qv_proof *proof = calloc(1, sizeof *proof + graph->count * sizeof *proof->first);
    if (!proof)
        return NULL;
    proof->graph = graph;
    proof->root.proof = proof;
    uint64_t count = 0;
    for (size_t n = 0; n < graph->count; n++) {
        proof->first[n] = (uint32_t)count;
        count += graph->nodes[n].size * (qv_proof_helpers_of(&graph->nodes[n]) + 1);
    }
    proof->spoilt = count > UINT32_MAX;
    if (!graph->integer)
        qv_ranges_spare(&query->ranges, graph, SPARE);
    return query->proof = proof;
}

void qv_proof_free(struct qv_proof *proof)
{
    if (proof)
        qv_proof_clear(&proof->root);
    free(proof);
}

void qv_proof_spoil(struct qv_proof *proof)
{
    proof->spoilt = true;
}

uint32_t qv_proof_helper(const struct qv_proof *proof, qv_id node, size_t index, size_t helper)
{
    return proof->first[node] +
           (uint32_t)(index * qv_proof_helpers_of(&proof->graph->nodes[node]) + helper);
}

uint32_t qv_proof_element(const struct qv_proof *proof, qv_id node, size_t index)
{
    return qv_proof_helper(proof, node, proof->graph->nodes[node].size, index);
}

struct qv_proof_block *qv_proof_root(struct qv_proof *proof)
{
    return proof ? &proof->root : NULL;
}

static bool may_hold(struct qv_proof *proof, size_t more)
{
    if (atomic_fetch_add(&proof->held, more) + more > QV_MOST_CERTIFICATE_BYTES)
        proof->spoilt = true;
    return !proof->spoilt;
}

struct qv_proof_block *qv_proof_draft(struct qv_proof *proof)
{
    if (!proof)
        return NULL;
    struct qv_proof_block *block = may_hold(proof, sizeof *block) ? calloc(1, sizeof *block) : NULL;
    if (block)
        block->proof = proof;
    else
        proof->spoilt = true;
    return block;
}

bool qv_proof_reserve(struct qv_proof_block *block, size_t count)
{
    if (!block)
        return false;
    struct qv_buffer *steps = &block->steps;
    if (count <= steps->capacity - steps->size)
        return true;
    size_t capacity = steps->size + steps->size / 2 + count + 64;
    uint8_t *data =
        may_hold(block->proof, capacity - steps->capacity) ? realloc(steps->data, capacity) : NULL;
    if (!data) {
        block->proof->spoilt = true;
        return false;
    }
    *steps = (struct qv_buffer){data, steps->size, capacity};
    return true;
}

void qv_proof_clear(struct qv_proof_block *block)
{
    for (struct qv_proof_block *at = block; at;) {
        if (at->first) {
            at = at->first;
            continue;
        }
        at->proof->held -= at->steps.capacity;
        free(at->steps.data);
        if (at == block) {
            at->steps = (struct qv_buffer){0};
            return;
        }
        struct qv_proof_block *parent = at->parent;
        parent->first = at->next;
        at->proof->held -= sizeof *at;
        free(at);
        at = parent;
    }
}

void qv_proof_discard(struct qv_proof_block *draft)
{
    qv_proof_clear(draft);
    if (draft)
        draft->proof->held -= sizeof *draft;
    free(draft);
}

void qv_proof_adopt(struct qv_proof_block *block, struct qv_proof_block *draft)
{
    if (!block || !draft) {
        qv_proof_discard(draft);
        return;
    }
    draft->parent = block;
    draft->place = block->steps.size;
    *(block->first ? &block->last->next : &block->first) = draft;
    block->last = draft;
}

/* Strings the steps together, and only counts them without `bytes`. */
static size_t gather(const struct qv_proof *proof, uint8_t *bytes)
{
    size_t size = 0;
    size_t done = 0;
    const struct qv_proof_block *inner = proof->root.first;
    for (const struct qv_proof_block *at = &proof->root; at;) {
        size_t end = inner ? inner->place : at->steps.size;
        if (bytes && end > done)
            memcpy(bytes + size, at->steps.data + done, end - done);
        size += end - done;
        done = inner ? 0 : at->place;
        const struct qv_proof_block *next = inner ? inner->first : at->next;
        at = inner ? inner : at->parent;
        inner = next;
    }
    if (bytes)
        bytes[size] = QV_PROOF_END;
    return size + 1;
}

size_t qv_proof_size(const struct qv_proof *proof)
{
    return proof->spoilt ? 0 : gather(proof, NULL);
}

void qv_proof_copy(const struct qv_proof *proof, uint8_t *bytes)
{
    gather(proof, bytes);
}
