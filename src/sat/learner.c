/* Setting up the native search for one goal: only the halves of gates that the goal needs. */
#include "sat/learner.h"

#include <stdlib.h>

/* An input that every rule wants at the same end goes there, which costs no rule anything. Like a
 * variable that the goal does not read, it gets no literals. */
static bool number_literals(struct qv_learner *learner, const int32_t *phases)
{
    const struct qv_circuit *circuit = learner->circuit;
    for (size_t v = 0; v < circuit->variable_count; v++) {
        uint8_t direction = learner->directions[v];
        int32_t most = circuit->variables[v].most;
        bool open = v < circuit->input_count ? direction == (QV_RISE | QV_FALL) : direction != 0;
        learner->variables[v] = (struct qv_learner_variable){
            .first = learner->literal_count,
            .most = open * most,
            .phase = open || !direction ? phases[v] : (direction == QV_RISE) * most,
            .heap_place = QV_NONE};
        learner->literal_count += 2 * (uint32_t)(open * most);
        learner->last_step[2 * v] = learner->last_step[2 * v + 1] = QV_NONE;
        learner->guard_rule[2 * v] = learner->guard_rule[2 * v + 1] = QV_NONE;
    }
    learner->bounds = QV_NEW(&learner->arena, struct qv_bound, learner->literal_count);
    for (uint32_t v = 0; learner->bounds && v < circuit->variable_count; v++) {
        const struct qv_learner_variable *variable = &learner->variables[v];
        struct qv_bound *bound = &learner->bounds[variable->first];
        for (int32_t k = 0; k < variable->most; k++) {
            *bound++ = (struct qv_bound){2 * v, k + 1};
            *bound++ = (struct qv_bound){2 * v + 1, variable->most - k};
        }
    }
    return learner->bounds != NULL;
}

static void add_rule(struct qv_learner *learner, uint32_t gate, bool flip)
{
    const struct qv_circuit_variable *variable = &learner->circuit->variables[gate];
    const struct qv_circuit_sum *sum = qv_circuit_sum(learner->circuit, gate);
    struct qv_inequality rule = {
        sum->addends, sum->count, flip, learner->variables[gate].first + flip,
        flip ? variable->sure - 1 - sum->lower : sum->upper - variable->least};
    int32_t widest = 0;
    for (uint32_t k = 0; k < rule.count; k++) {
        struct qv_addend addend = rule.addends[k];
        int32_t loss = abs(addend.weight) * learner->variables[addend.variable].most;
        widest = loss > widest ? loss : widest;
        learner->use_start[qv_losing_side(&rule, addend)] += loss > 0;
    }
    learner->guard_rule[2 * gate + flip] = learner->rule_count;
    learner->widest[learner->rule_count] = widest;
    learner->counters[learner->rule_count].slack = rule.room;
    learner->rules[learner->rule_count++] = rule;
}

static bool add_rules(struct qv_learner *learner)
{
    const struct qv_circuit *circuit = learner->circuit;
    size_t sides = 2 * (size_t)circuit->variable_count;
    for (uint32_t gate = circuit->input_count; gate < circuit->variable_count; gate++) {
        if (learner->directions[gate] & QV_RISE)
            add_rule(learner, gate, false);
        if (learner->directions[gate] & QV_FALL)
            add_rule(learner, gate, true);
    }
    for (size_t side = 0; side < sides; side++)
        learner->use_start[side + 1] += learner->use_start[side];
    learner->work = learner->use_start[sides];
    learner->uses = QV_NEW(&learner->arena, struct qv_use, learner->use_start[sides]);
    for (uint32_t r = learner->rule_count; learner->uses && r-- > 0;) {
        const struct qv_inequality rule = learner->rules[r];
        for (uint32_t k = 0; k < rule.count; k++) {
            struct qv_addend addend = rule.addends[k];
            if (learner->variables[addend.variable].most)
                learner->uses[--learner->use_start[qv_losing_side(&rule, addend)]] =
                    (struct qv_use){r, abs(addend.weight)};
        }
    }
    return learner->uses != NULL;
}

static bool take_memory(struct qv_learner *learner, size_t goal, const int32_t *phases)
{
    struct qv_arena *arena = &learner->arena;
    size_t count = learner->circuit->variable_count;
    size_t gates = count - learner->circuit->input_count;
    learner->variables = QV_NEW(arena, struct qv_learner_variable, count);
    learner->directions = QV_NEW(arena, uint8_t, count);
    learner->heap = QV_NEW(arena, uint32_t, count);
    learner->low = QV_NEW(arena, int32_t, 2 * count);
    learner->last_step = QV_NEW(arena, uint32_t, 2 * count);
    learner->guard_rule = QV_NEW(arena, uint32_t, 2 * count);
    learner->use_start = QV_NEW(arena, uint32_t, 2 * count + 1);
    learner->rules = QV_NEW(arena, struct qv_inequality, 2 * gates);
    learner->counters = QV_NEW(arena, struct qv_counter, 2 * gates);
    learner->widest = QV_NEW(arena, int32_t, 2 * gates);
    if (qv_arena_failed(arena))
        return false;
    qv_circuit_direct(learner->circuit, goal, learner->directions);
    if (!number_literals(learner, phases) || !add_rules(learner))
        return false;
    size_t steps = learner->literal_count / 2 + 1;
    learner->truth = QV_NEW(arena, int8_t, learner->literal_count);
    learner->watches = QV_NEW(arena, struct qv_watches, learner->literal_count);
    learner->trail = QV_NEW(arena, struct qv_learner_step, steps);
    learner->level_start = QV_NEW(arena, uint32_t, steps);
    learner->level_stamp = QV_NEW(arena, uint64_t, steps);
    learner->needed = QV_NEW(arena, int32_t, steps);
    learner->verdicts = QV_NEW(arena, uint8_t, steps);
    learner->marked = QV_NEW(arena, uint32_t, steps);
    learner->judged = QV_NEW(arena, uint32_t, steps);
    learner->losses = QV_NEW(arena, struct qv_loss, steps);
    learner->learned = QV_NEW(arena, qv_literal, steps);
    learner->causes = QV_NEW(arena, struct qv_cause, (QV_MINIMISE_DEPTH + 1) * steps);
    return !qv_arena_failed(arena);
}

/* Until conflicts say otherwise, later gates come first and inputs last. */
static void start(struct qv_learner *learner, size_t goal)
{
    const struct qv_circuit *circuit = learner->circuit;
    for (uint32_t v = circuit->variable_count; v-- > 0;)
        if (learner->variables[v].most) {
            learner->variables[v].activity = v < circuit->input_count ? 0 : 1e-6F * (float)v;
            qv_learner_enqueue(learner, v);
        }
    qv_learner_assign(learner, (struct qv_bound){2 * circuit->goal_gate[goal], 1}, QV_NONE);
}

struct qv_learner *qv_learner_new(const struct qv_circuit *circuit, size_t goal,
                                  const int32_t *phases)
{
    struct qv_learner *learner = calloc(1, sizeof *learner);
    if (!learner)
        return NULL;
    learner->circuit = circuit;
    learner->goal = goal;
    learner->arena.limit = circuit->arena.limit;
    learner->bump = 1;
    if (!take_memory(learner, goal, phases)) {
        qv_learner_free(learner);
        return NULL;
    }
    start(learner, goal);
    return learner;
}

void qv_learner_free(struct qv_learner *learner)
{
    if (!learner)
        return;
    for (size_t k = 0; learner->store && k < learner->literal_count; k++)
        free(learner->watches[k].items);
    free(learner->store);
    qv_arena_release(&learner->arena);
    free(learner);
}
