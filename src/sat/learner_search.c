/* The loop of the native search: propagate, learn, restart, decide. */
#include "sat/learner.h"

enum { LOOK_AT_CLOCK = 1 << 18 }; /* in work */

/* Steers a variable towards its phase, one bound at a time. */
static void decide(struct qv_learner *learner, uint32_t v)
{
    const struct qv_learner_variable *variable = &learner->variables[v];
    int32_t lower = learner->low[2 * (size_t)v];
    int32_t upper = lower + qv_learner_width(learner, v);
    struct qv_bound bound = {2 * v, variable->phase < upper ? variable->phase : upper};
    if (variable->phase <= lower)
        bound = (struct qv_bound){2 * v + 1, variable->most - lower};
    learner->level_start[learner->level++] = learner->trail_size;
    qv_learner_assign(learner, bound, QV_NONE);
}

static bool restart_due(const struct qv_learner *learner)
{
    return learner->conflicts >= learner->next_restart &&
           (learner->fast_glue > learner->slow_glue ||
            learner->conflicts >= learner->next_reduction);
}

static void restart(struct qv_learner *learner)
{
    qv_learner_backtrack(learner, 0);
    learner->next_restart = learner->conflicts + 10;
    if (learner->conflicts >= learner->next_reduction) {
        if (learner->conflicts)
            qv_learner_reduce(learner);
        learner->next_reduction = learner->conflicts + 2000 + 100 * learner->reductions++;
    }
}

static void read_solution(const struct qv_learner *learner, int32_t *values)
{
    for (size_t v = 0; v < learner->circuit->input_count; v++)
        values[v] = learner->variables[v].most ? learner->low[2 * v] : learner->variables[v].phase;
}

enum qv_learner_answer qv_learner_search(struct qv_learner *learner, uint64_t work, int32_t *values)
{
    uint64_t next_look = learner->work + LOOK_AT_CLOCK;
    for (uint64_t end = learner->work + work; !learner->refuted && learner->work <= end;) {
        if (learner->work >= next_look) {
            if (qv_query_expired(learner->circuit->query))
                break;
            next_look = learner->work + LOOK_AT_CLOCK;
        }
        uint32_t conflict = qv_learner_propagate(learner);
        if (learner->failed)
            return QV_EXHAUSTED;
        if (conflict != QV_NONE) {
            qv_learner_analyse(learner, conflict);
        } else if (restart_due(learner)) {
            restart(learner);
        } else {
            uint32_t variable = qv_learner_pick(learner);
            if (variable == QV_NONE) {
                read_solution(learner, values);
                return QV_REACHED;
            }
            decide(learner, variable);
        }
    }
    return learner->refuted ? QV_REFUTED : QV_UNDECIDED;
}
