/* Learning from a conflict, up to the first unique implication point.
 *
 * The conflict rests on a set of bounds, each marked at the step that reached it. A step may have
 * gone further than the conflict needs, and then only the weaker bound is explained and learned. */
#include "sat/record.h"

#include <assert.h>
#include <stdlib.h>

enum { UNJUDGED, IMPLIED, NEEDED };

static uint32_t step_of(const struct qv_learner *learner, struct qv_bound bound)
{
    uint32_t step = learner->last_step[bound.side];
    while (learner->trail[step].from >= bound.least)
        step = learner->trail[step].previous;
    return step;
}

static void add_cause(struct qv_learner *learner, struct qv_bound bound)
{
    uint32_t step = step_of(learner, bound);
    if (learner->trail[step].level > 0)
        learner->causes[learner->cause_count++] = (struct qv_cause){step, bound.least};
}

static void explain_clause(struct qv_learner *learner, struct qv_clause *clause, bool conflict)
{
    learner->work += clause->size;
    for (uint32_t k = !conflict; k < clause->size; k++)
        add_cause(learner, learner->bounds[clause->literals[k] ^ 1]);
}

/* The bound that a side had before a step. */
static int32_t low_before(const struct qv_learner *learner, qv_side side, uint32_t step)
{
    uint32_t last = learner->last_step[side];
    if (last < step || last == QV_NONE)
        return learner->low[side];
    while (learner->trail[last].previous != QV_NONE && learner->trail[last].previous >= step)
        last = learner->trail[last].previous;
    return learner->trail[last].from;
}

/* The losses before step `before` exceed the rule's room, if `denied` fails too. Those beyond what
 * it takes are left out, unless the conflict rests on them anyway. */
static void explain_rule(struct qv_learner *learner, const struct qv_inequality *rule,
                         uint32_t before, struct qv_bound denied)
{
    struct qv_loss *losses = learner->losses;
    uint32_t count = 0;
    int32_t spare = -rule->room - 1;
    for (uint32_t k = 0; k < rule->count; k++) {
        struct qv_addend addend = rule->addends[k];
        qv_side side = qv_losing_side(rule, addend);
        bool own = (side ^ 1) == denied.side;
        int32_t lost = own ? learner->variables[addend.variable].most - denied.least + 1
                           : low_before(learner, side, before);
        spare += abs(addend.weight) * lost;
        losses[count] = (struct qv_loss){{side, lost}, abs(addend.weight)};
        count += lost && !own;
    }
    assert(spare >= 0);
    learner->work += 2 * (uint64_t)rule->count;
    for (uint32_t k = 0; k < count; k++) {
        struct qv_bound bound = losses[k].bound;
        if (spare >= losses[k].weight) {
            uint32_t step = step_of(learner, bound);
            int32_t least = bound.least - spare / losses[k].weight;
            int32_t known = learner->trail[step].level ? learner->needed[step] : bound.least;
            least = least > known ? least : known < bound.least ? known : bound.least;
            spare -= (bound.least - least) * losses[k].weight;
            bound.least = least;
        }
        if (bound.least > 0)
            add_cause(learner, bound);
    }
    if (denied.side != (learner->bounds[rule->guard].side ^ 1))
        add_cause(learner, learner->bounds[rule->guard]);
}

/* Appends the causes of a bound that a step reached. */
static void explain(struct qv_learner *learner, struct qv_cause cause)
{
    const struct qv_learner_step *step = &learner->trail[cause.step];
    if (step->reason % 2)
        explain_rule(learner, &learner->rules[step->reason / 2], cause.step,
                     (struct qv_bound){step->side, cause.least});
    else
        explain_clause(learner, qv_learner_clause(learner, step->reason / 2), false);
}

/* Moves the causes into the conflict. Gives how many new steps of this level it rests on. */
static uint32_t mark_causes(struct qv_learner *learner)
{
    uint32_t fresh = 0;
    for (uint32_t k = 0; k < learner->cause_count; k++) {
        struct qv_cause cause = learner->causes[k];
        const struct qv_learner_step *step = &learner->trail[cause.step];
        if (!learner->needed[cause.step]) {
            learner->marked[learner->marked_count++] = cause.step;
            fresh += step->level == learner->level;
            qv_learner_bump(learner, step->side / 2);
        }
        if (learner->needed[cause.step] < cause.least)
            learner->needed[cause.step] = cause.least;
    }
    learner->cause_count = 0;
    return fresh;
}

static void note_use(struct qv_learner *learner, uint32_t reason)
{
    if (reason % 2 == 0)
        qv_learner_clause(learner, reason / 2)->used = 1;
}

/* Resolves until one step of this level is left, and gives that. */
static uint32_t resolve(struct qv_learner *learner)
{
    uint32_t open = mark_causes(learner);
    for (uint32_t step = learner->trail_size;;) {
        while (!learner->needed[--step])
            continue;
        if (--open == 0)
            return step;
        note_use(learner, learner->trail[step].reason);
        explain(learner, (struct qv_cause){step, learner->needed[step]});
        learner->needed[step] = 0;
        open += mark_causes(learner);
    }
}

/* Whether a bound follows from those that the conflict rests on at earlier steps. */
static bool implied(struct qv_learner *learner, struct qv_cause cause, int depth)
{
    const struct qv_learner_step *step = &learner->trail[cause.step];
    if (step->reason == QV_NONE || learner->level_stamp[step->level] != learner->conflicts)
        return false;
    uint32_t first = learner->cause_count;
    explain(learner, cause);
    bool follows = true;
    for (uint32_t k = first; follows && k < learner->cause_count; k++) {
        uint32_t earlier = learner->causes[k].step;
        if (learner->needed[earlier] >= learner->causes[k].least)
            continue;
        if (learner->verdicts[earlier] == UNJUDGED && depth < QV_MINIMISE_DEPTH) {
            struct qv_cause whole = {earlier, learner->trail[earlier].to};
            learner->verdicts[earlier] = implied(learner, whole, depth + 1) ? IMPLIED : NEEDED;
            learner->judged[learner->judged_count++] = earlier;
        }
        follows = learner->verdicts[earlier] == IMPLIED;
    }
    learner->cause_count = first;
    return follows;
}

/* Whether the conflict also rests on a later, and so stronger, bound on the same side. */
static bool superseded(const struct qv_learner *learner, uint32_t step)
{
    uint32_t later = learner->last_step[learner->trail[step].side];
    while (later != step && !learner->needed[later])
        later = learner->trail[later].previous;
    return later != step;
}

static qv_literal negation(const struct qv_learner *learner, uint32_t step)
{
    struct qv_bound bound = {learner->trail[step].side, learner->needed[step]};
    return qv_learner_literal(learner, bound) ^ 1;
}

struct lesson {
    uint32_t size, glue;
    uint32_t level; /* at which it asserts its first literal */
};

static struct lesson make_clause(struct qv_learner *learner, uint32_t point)
{
    uint32_t count = 0;
    for (uint32_t k = 0; k < learner->marked_count; k++) {
        uint32_t step = learner->marked[k];
        if (step == point || !learner->needed[step])
            continue;
        if (superseded(learner, step)) {
            learner->needed[step] = 0;
        } else {
            learner->marked[count++] = step;
            learner->level_stamp[learner->trail[step].level] = learner->conflicts;
        }
    }
    struct lesson lesson = {1, 0, 0};
    learner->learned[0] = negation(learner, point);
    for (uint32_t k = 0; k < count; k++) {
        uint32_t step = learner->marked[k];
        if (implied(learner, (struct qv_cause){step, learner->needed[step]}, 1))
            continue;
        learner->learned[lesson.size++] = negation(learner, step);
        if (learner->trail[step].level > lesson.level) {
            lesson.level = learner->trail[step].level;
            learner->learned[lesson.size - 1] = learner->learned[1];
            learner->learned[1] = negation(learner, step);
        }
    }
    for (uint32_t k = 0; k < count; k++) {
        uint64_t *stamp = &learner->level_stamp[learner->trail[learner->marked[k]].level];
        lesson.glue += *stamp != 0;
        *stamp = 0;
        learner->needed[learner->marked[k]] = 0;
    }
    while (learner->judged_count)
        learner->verdicts[learner->judged[--learner->judged_count]] = UNJUDGED;
    learner->needed[point] = 0;
    learner->marked_count = 0;
    return lesson;
}

void qv_learner_analyse(struct qv_learner *learner, uint32_t conflict)
{
    learner->conflicts++;
    note_use(learner, conflict);
    if (conflict % 2)
        explain_rule(learner, &learner->rules[conflict / 2], learner->propagated,
                     (struct qv_bound){QV_NONE, 0});
    else
        explain_clause(learner, qv_learner_clause(learner, conflict / 2), true);

    /* A short explanation may lie wholly below this level. */
    uint32_t level = 0;
    for (uint32_t k = 0; k < learner->cause_count; k++)
        if (learner->trail[learner->causes[k].step].level > level)
            level = learner->trail[learner->causes[k].step].level;
    if (level == 0) {
        learner->refuted = true;
        return;
    }
    qv_learner_backtrack(learner, level);

    struct lesson lesson = make_clause(learner, resolve(learner));
    qv_sat_record_clause(learner, lesson.size);
    qv_learner_backtrack(learner, lesson.level);
    uint32_t reason = QV_NONE;
    if (lesson.size > 1)
        reason = qv_learner_add_clause(learner, learner->learned, lesson.size, lesson.glue);
    qv_learner_assign(learner, learner->bounds[learner->learned[0]], reason);
    learner->fast_glue += (lesson.glue - learner->fast_glue) / 32;
    learner->slow_glue +=
        (lesson.glue - learner->slow_glue) / qv_min((double)learner->conflicts, 4096);
    learner->bump *= 1.08F;
}
