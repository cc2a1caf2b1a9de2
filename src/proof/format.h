/* The constants of a certificate, which the writer and the checker share. docs/certificates.md
 * states the format. */
#ifndef QV_PROOF_FORMAT_H
#define QV_PROOF_FORMAT_H

#include "ir/graph.h"

#define QV_CERTIFICATE_MAGIC "qvcert\r\n"
enum { QV_CERTIFICATE_VERSION = 1 };
#define QV_MOST_CERTIFICATE_BYTES ((size_t)1 << 30)

enum qv_claim_kind { QV_CLAIM_HOLDS, QV_CLAIM_BROKEN };

/* What stands in for a staircase on the input: nothing, its levels, or its pieces' numbers. */
enum qv_front_kind { QV_FRONT_NONE, QV_FRONT_LEVELS, QV_FRONT_PIECES };

/* These numbers are stored, so a new step takes one that was never used. */
enum qv_proof_step {
    QV_PROOF_END = 0,
    QV_PROOF_GOAL = 1,
    QV_PROOF_BELOW = 2,
    QV_PROOF_FROM = 3,
    QV_PROOF_PROPAGATE = 4,
    QV_PROOF_NARROW = 5,
    QV_PROOF_SLOPES = 6,
    QV_PROOF_BOUND = 7,
    QV_PROOF_LOWER = 8,
    QV_PROOF_RAISE = 9,
    QV_PROOF_CLIP = 10,
    QV_PROOF_MEET = 11,
    QV_PROOF_CHAIN = 12,
    QV_PROOF_POINTS = 13,
    QV_PROOF_CLAUSES = 14,
    QV_PROOF_ENCLOSE = 15,
    QV_PROOF_PASSES = 16,
    QV_PROOF_STEP_COUNT
};

/* What comes next in a goal's lemmas of QV_PROOF_CLAUSES. A clause adds its size to the last. */
enum { QV_LEMMA_END, QV_LEMMA_REDUCE, QV_LEMMA_CLAUSE = QV_LEMMA_REDUCE };

/* Two bits for each slope of QV_PROOF_PASSES. Only one that is given takes a float. */
enum { QV_SLOPE_GIVEN, QV_SLOPE_ZERO, QV_SLOPE_ONE, QV_SLOPE_SAME };

/* The flags of QV_PROOF_BOUND. */
enum { QV_BOUND_LINES = 1, QV_BOUND_LEAST = 2, QV_BOUND_MOST = 4, QV_BOUND_KNEES = 8 };
enum { QV_BOUND_TARGET = QV_BOUND_LEAST | QV_BOUND_MOST };

/* A fact says that a linear form is at most 0. It is a row of the goal, or the last result of
 * QV_PROOF_MEET in its block. */
enum { QV_FACT_MEETING = 0, QV_MOST_FACTS = 1 << 14 };
#define QV_FACT_ROW(row) ((uint32_t)(row) + 1)

/* Variables are numbered node by node: first the helpers of each element in turn, then the
 * elements. This is how many helpers one element has. */
static inline size_t qv_proof_helpers_of(const struct qv_node *node)
{
    return node->kind == QV_MAX ? 2 * qv_window_taps(&node->pool.window) : node->kind == QV_LOOP;
}

#endif
