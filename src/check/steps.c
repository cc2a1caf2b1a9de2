/* Following a proof: its blocks, and the table of the steps within them. */
#include "check/loop.h"

#include <stdlib.h>

enum { MOST_DEPTH = 1 << 20 };

struct block {
    enum qv_proof_step step; /* that opened it */
    bool skipped;            /* the one around it was already refuted */
    uint32_t subject;        /* a goal or a variable */
    double threshold;
    size_t mark;
};

static bool step_propagate(struct qv_checker *checker)
{
    qv_check_propagate(checker, qv_graph_last(checker->graph));
    return true;
}

/* Each reads its fields, and acts unless the block is refuted. False rejects the proof. */
static bool (*const steps[QV_PROOF_STEP_COUNT])(struct qv_checker *) = {
    [QV_PROOF_PROPAGATE] = step_propagate, [QV_PROOF_NARROW] = qv_step_narrow,
    [QV_PROOF_SLOPES] = qv_step_slopes,    [QV_PROOF_BOUND] = qv_step_bound,
    [QV_PROOF_LOWER] = qv_step_lower,      [QV_PROOF_RAISE] = qv_step_raise,
    [QV_PROOF_CLIP] = qv_step_clip,        [QV_PROOF_MEET] = qv_step_meet,
    [QV_PROOF_CHAIN] = qv_step_chain,      [QV_PROOF_POINTS] = qv_step_points,
    [QV_PROOF_CLAUSES] = qv_step_clauses,  [QV_PROOF_ENCLOSE] = qv_step_enclose,
    [QV_PROOF_PASSES] = qv_step_passes,
};

static bool open_block(struct qv_checker *checker, struct block *block)
{
    bool goal = block->step == QV_PROOF_GOAL;
    block->subject =
        (uint32_t)qv_cursor_whole(&checker->cursor, goal ? UINT32_MAX : checker->count);
    block->threshold = goal ? 0 : qv_cursor_double(&checker->cursor);
    block->skipped = !qv_check_active(checker) || !qv_check_prepare_goals(checker) ||
                     (goal && !qv_check_propagate(checker, qv_graph_last(checker->graph)));
    if (block->skipped)
        return true;
    if (goal && (checker->goal || block->subject >= checker->goal_count))
        return qv_reject(checker, "goal %u does not exist, or lies within another", block->subject);
    if (!goal && !qv_check_reach(checker, block->subject))
        return false;
    block->mark = qv_check_open(checker);
    if (goal)
        qv_check_assume_goal(checker, &checker->goals[block->subject]);
    else
        qv_check_assume(checker, block->subject, block->step == QV_PROOF_BELOW, block->threshold);
    return true;
}

static bool demand_refuted(struct qv_checker *checker)
{
    if (checker->refuted || qv_check_settled(checker))
        return true;
    if (checker->goal)
        return qv_reject(checker, "a leaf of goal %zu stays open",
                         (size_t)(checker->goal - checker->goals));
    return qv_reject(checker, checker->error->fault || qv_check_no_overflow(checker)
                                  ? "a goal stays open"
                                  : "an overflow is not ruled out");
}

static bool close_block(struct qv_checker *checker, const struct block *block)
{
    if (block->skipped)
        return true;
    if (!demand_refuted(checker))
        return false;
    qv_check_undo(checker, block->mark);
    if (block->step != QV_PROOF_GOAL) {
        qv_check_assume(checker, block->subject, block->step == QV_PROOF_FROM, block->threshold);
        return true;
    }
    if (!checker->goal->closed)
        checker->goal->closed = checker->depth + 1;
    checker->goal = NULL;
    return true;
}

static bool follow(struct qv_checker *checker, struct block *blocks, size_t capacity)
{
    for (size_t open = 0;;) {
        enum qv_proof_step step = qv_cursor_whole(&checker->cursor, QV_PROOF_STEP_COUNT);
        bool opens = step == QV_PROOF_GOAL || step == QV_PROOF_BELOW || step == QV_PROOF_FROM;
        if (checker->cursor.fault)
            return qv_reject(checker, "%s", checker->cursor.fault);
        if (step == QV_PROOF_END && !open)
            return demand_refuted(checker) && !checker->error->fault &&
                   (checker->cursor.at == checker->cursor.end ||
                    qv_reject(checker, "steps follow the end of the proof"));
        if (opens && open == capacity)
            return qv_reject(checker, "blocks are nested more than %zu deep", capacity);
        if (opens)
            blocks[open].step = step;
        bool taken = opens                  ? open_block(checker, &blocks[open++])
                     : step == QV_PROOF_END ? close_block(checker, &blocks[--open])
                     : steps[step]          ? steps[step](checker)
                                            : qv_reject(checker, "step %d is unknown", step);
        if (!taken || checker->error->fault)
            return qv_reject(checker, "%s",
                             checker->cursor.fault ? checker->cursor.fault : "the step fails");
    }
}

bool qv_check_proof(struct qv_checker *checker)
{
    size_t capacity = (size_t)(checker->cursor.end - checker->cursor.at) / 2 + 1;
    capacity = capacity < MOST_DEPTH ? capacity : MOST_DEPTH;
    struct block *blocks = malloc(capacity * sizeof *blocks);
    bool proved = blocks ? follow(checker, blocks, capacity) : qv_fail_memory(checker->error);
    free(blocks);
    return proved;
}
