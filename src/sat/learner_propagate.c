/* The trail of the native search, and what follows from it by rules and clauses. */
#include "sat/learner.h"

#include <assert.h>
#include <stdlib.h>

/* The literals that a step makes true lie two apart. */
static qv_literal first_literal(const struct qv_learner *learner,
                                const struct qv_learner_step *step)
{
    int32_t least = step->side % 2 ? step->to : step->from + 1;
    return qv_learner_literal(learner, (struct qv_bound){step->side, least});
}

static void set_truth(struct qv_learner *learner, const struct qv_learner_step *step, int8_t truth)
{
    qv_literal literal = first_literal(learner, step);
    for (int32_t k = step->to - step->from; k > 0; k--, literal += 2) {
        learner->truth[literal] = truth;
        learner->truth[literal ^ 1] = (int8_t)-truth;
    }
}

void qv_learner_assign(struct qv_learner *learner, struct qv_bound bound, uint32_t reason)
{
    qv_side side = bound.side;
    assert(bound.least > learner->low[side]);
    assert(bound.least - learner->low[side] <= qv_learner_width(learner, side / 2));
    struct qv_learner_step *step = &learner->trail[learner->trail_size];
    *step = (struct qv_learner_step){
        side, learner->low[side], bound.least, learner->last_step[side], reason, learner->level};
    learner->last_step[side] = learner->trail_size++;
    learner->low[side] = bound.least;
    set_truth(learner, step, 1);
}

/* No addend of a rule in force may lose more than the slack. The slack may lag behind the bounds,
 * which only makes this weaker until those are propagated. */
static void tighten(struct qv_learner *learner, uint32_t number)
{
    const struct qv_inequality *rule = &learner->rules[number];
    int32_t slack = learner->counters[number].slack;
    learner->work += rule->count;
    for (uint32_t k = 0; k < rule->count; k++) {
        struct qv_addend addend = rule->addends[k];
        int32_t width = qv_learner_width(learner, addend.variable);
        if (abs(addend.weight) * width <= slack)
            continue;
        qv_side side = qv_losing_side(rule, addend) ^ 1;
        int32_t least = learner->low[side] + width - slack / abs(addend.weight);
        qv_learner_assign(learner, (struct qv_bound){side, least}, 2 * number + 1);
    }
}

/* False on a conflict. */
static bool check_rule(struct qv_learner *learner, uint32_t number)
{
    qv_literal guard = learner->rules[number].guard;
    int32_t slack = learner->counters[number].slack;
    if (slack < 0 && learner->truth[guard] == 0)
        qv_learner_assign(learner, learner->bounds[guard ^ 1], 2 * number + 1);
    else if (slack >= 0 && slack < learner->widest[number] && learner->truth[guard] > 0)
        tighten(learner, number);
    return slack >= 0 || learner->truth[guard] < 0;
}

/* A rule needs a look when it can no longer hold; or sooner once it is in force, and never once
 * its guard is false. */
static void set_alarms(struct qv_learner *learner, qv_side side, bool assigned)
{
    uint32_t own = learner->guard_rule[side];
    uint32_t other = learner->guard_rule[side ^ 1];
    if (own != QV_NONE)
        learner->counters[own].alarm = assigned ? learner->widest[own] : 0;
    if (other != QV_NONE)
        learner->counters[other].alarm = assigned ? INT32_MIN : 0;
}

/* Every loss is counted even after a conflict, so that a step is undone whole. */
static uint32_t propagate_rules(struct qv_learner *learner, const struct qv_learner_step *step)
{
    const struct qv_use *use = learner->uses + learner->use_start[step->side];
    const struct qv_use *end = learner->uses + learner->use_start[step->side + 1];
    struct qv_counter *counters = learner->counters;
    int32_t rise = step->to - step->from;
    uint32_t conflict = QV_NONE;
    learner->work += (uint64_t)(end - use) + 16;
    for (; use < end; use++) {
        struct qv_counter *counter = &counters[use->rule];
        counter->slack -= use->weight * rise;
        if (counter->slack < counter->alarm && conflict == QV_NONE &&
            !check_rule(learner, use->rule))
            conflict = 2 * use->rule + 1;
    }
    set_alarms(learner, step->side, true);
    uint32_t own = learner->guard_rule[step->side];
    if (conflict == QV_NONE && own != QV_NONE && !check_rule(learner, own))
        conflict = 2 * own + 1;
    return conflict;
}

/* Moves the watch off a false second literal, if the clause has another that is not false. */
static bool move_watch(struct qv_learner *learner, struct qv_clause *clause, uint32_t place)
{
    qv_literal *literals = clause->literals;
    uint32_t k = 2;
    while (k < clause->size && learner->truth[literals[k]] < 0)
        k++;
    learner->work += k + 8;
    if (k == clause->size)
        return false;
    qv_literal next = literals[k];
    literals[k] = literals[1];
    literals[1] = next;
    qv_learner_watch(learner, next, (struct qv_watch){literals[0], place});
    return true;
}

static uint32_t propagate_clauses(struct qv_learner *learner, qv_literal falsified)
{
    struct qv_watches *watches = &learner->watches[falsified];
    struct qv_watch *items = watches->items;
    uint32_t conflict = QV_NONE;
    uint32_t kept = 0;
    learner->work += 2 * (uint64_t)watches->count;
    for (uint32_t w = 0, count = watches->count; w < count; w++) {
        struct qv_watch watch = items[kept++] = items[w];
        if (learner->truth[watch.blocker] > 0 || conflict != QV_NONE)
            continue;
        struct qv_clause *clause = qv_learner_clause(learner, watch.clause);
        qv_literal other = clause->literals[0] ^ clause->literals[1] ^ falsified;
        clause->literals[0] = items[kept - 1].blocker = other;
        clause->literals[1] = falsified;
        if (learner->truth[other] > 0)
            continue;
        if (move_watch(learner, clause, watch.clause))
            kept--;
        else if (learner->truth[other] == 0)
            qv_learner_assign(learner, learner->bounds[other], 2 * watch.clause);
        else
            conflict = 2 * watch.clause;
    }
    watches->count = kept;
    return conflict;
}

uint32_t qv_learner_propagate(struct qv_learner *learner)
{
    uint32_t conflict = QV_NONE;
    while (conflict == QV_NONE && learner->propagated < learner->trail_size) {
        const struct qv_learner_step *step = &learner->trail[learner->propagated++];
        conflict = propagate_rules(learner, step);
        qv_literal literal = first_literal(learner, step);
        for (int32_t k = step->to - step->from; k > 0 && conflict == QV_NONE; k--, literal += 2)
            conflict = propagate_clauses(learner, literal ^ 1);
    }
    return conflict;
}

static void undo_rules(struct qv_learner *learner, const struct qv_learner_step *step)
{
    const struct qv_use *end = learner->uses + learner->use_start[step->side + 1];
    struct qv_counter *counters = learner->counters;
    int32_t rise = step->to - step->from;
    for (const struct qv_use *use = learner->uses + learner->use_start[step->side]; use < end;
         use++)
        counters[use->rule].slack += use->weight * rise;
    set_alarms(learner, step->side, false);
}

void qv_learner_backtrack(struct qv_learner *learner, uint32_t level)
{
    if (level >= learner->level)
        return;
    while (learner->trail_size > learner->level_start[level]) {
        const struct qv_learner_step *step = &learner->trail[--learner->trail_size];
        struct qv_learner_variable *variable = &learner->variables[step->side / 2];
        if (learner->trail_size < learner->propagated)
            undo_rules(learner, step);
        if (step->side % 2 == 0 && variable->phase < step->to)
            variable->phase = step->to;
        if (step->side % 2 == 1 && variable->phase > variable->most - step->to)
            variable->phase = variable->most - step->to;
        learner->low[step->side] = step->from;
        learner->last_step[step->side] = step->previous;
        set_truth(learner, step, 0);
        qv_learner_enqueue(learner, step->side / 2);
    }
    learner->propagated = learner->trail_size;
    learner->level = level;
}
