#include "check/unit.h"

#include "base/vector.h"

#include <stdlib.h>
#include <string.h>

/* Rules come in groups that one vector holds. */
enum { GROUP = 16 };
enum { SILENT = INT32_MIN, AT_ONCE = INT32_MAX };

/* The side whose rise takes from the room of a gate's rule for 1, or with `half` for 0. */
static uint32_t losing_side(struct qv_gate_addend addend, uint32_t half)
{
    return 2 * addend.variable + ((addend.weight > 0) != half);
}

/* Lists each variable's uses, which are the groups that read it, or only counts them. */
static void list_uses(struct qv_propagator *unit, uint32_t *next, uint32_t *last_group)
{
    const struct qv_gates *gates = unit->gates;
    memset(last_group, 0xff, gates->count * sizeof *last_group);
    for (uint32_t rule = 0; rule < 2 * (gates->count - gates->first_gate); rule += 2) {
        const struct qv_gate_variable *gate = &gates->variables[gates->first_gate + rule / 2];
        for (uint32_t k = 0; k < gate->count; k++) {
            struct qv_gate_addend addend = gate->addends[k];
            next[addend.variable] += last_group[addend.variable] != rule / GROUP;
            last_group[addend.variable] = rule / GROUP;
            size_t use = next[addend.variable] - 1;
            for (uint32_t half = 0; unit->losses && half < 2; half++) {
                unit->use_group[use] = rule / GROUP;
                unit->losses[(2 * use + losing_side(addend, half) % 2) * GROUP + rule % GROUP +
                             half] = abs(addend.weight);
            }
        }
    }
}

bool qv_unit_init(struct qv_propagator *unit, struct qv_gates *gates)
{
    struct qv_arena *arena = &gates->arena;
    size_t sides = 2 * (size_t)gates->count;
    size_t rules = sides - 2 * (size_t)gates->first_gate;
    *unit =
        (struct qv_propagator){.gates = gates, .groups = (uint32_t)((rules + GROUP - 1) / GROUP)};
    size_t lanes = (size_t)unit->groups * GROUP;
    unit->bytes = (2 * lanes + sides) * sizeof(int32_t);
    unit->slack = qv_arena_take(arena, 1, unit->bytes);
    unit->use_start = QV_NEW(arena, uint32_t, gates->count + 1);
    unit->watches = QV_NEW(arena, struct qv_lemma_watch *, sides);
    unit->risen = QV_NEW(arena, uint32_t, sides);
    unit->waiting = QV_NEW(arena, bool, sides);
    uint32_t *next = QV_NEW(arena, uint32_t, gates->count);
    uint32_t *last_group = QV_NEW(arena, uint32_t, gates->count);
    if (qv_arena_failed(arena))
        return false;
    unit->alarm = unit->slack + lanes;
    unit->low = unit->alarm + lanes;
    for (size_t rule = 0; rule < rules; rule++)
        unit->slack[rule] = gates->variables[gates->first_gate + rule / 2].room[rule % 2];
    list_uses(unit, next, last_group);
    for (uint32_t v = 0; v < gates->count; v++) {
        unit->use_start[v + 1] = unit->use_start[v] + next[v];
        next[v] = unit->use_start[v];
    }
    unit->use_group = QV_NEW(arena, uint32_t, unit->use_start[gates->count]);
    unit->losses = QV_NEW(arena, int32_t, 2 * (size_t)GROUP * unit->use_start[gates->count]);
    if (qv_arena_failed(arena))
        return false;
    list_uses(unit, next, last_group);
    return true;
}

QV_INLINE bool raise_side(struct qv_propagator *unit, struct qv_gate_literal literal)
{
    uint32_t side = literal.side;
    int32_t rise = literal.least - unit->low[side];
    if (rise <= 0 || rise > qv_unit_width(unit, side / 2))
        return rise <= 0;
    unit->low[side] = literal.least;
    for (size_t use = unit->use_start[side / 2], end = unit->use_start[side / 2 + 1]; use < end;
         use++) {
        int32_t *slack = unit->slack + (size_t)unit->use_group[use] * GROUP;
        const int32_t *losses = unit->losses + (2 * use + side % 2) * GROUP;
#pragma omp simd
        for (int lane = 0; lane < GROUP; lane++)
            slack[lane] -= rise * losses[lane];
    }
    if (side / 2 >= unit->gates->first_gate) {
        unit->alarm[side - 2 * unit->gates->first_gate] = AT_ONCE;
        unit->alarm[(side ^ 1) - 2 * unit->gates->first_gate] = SILENT;
    }
    if (unit->watches[side] && !unit->waiting[side]) {
        unit->waiting[side] = true;
        unit->risen[unit->risen_count++] = side;
    }
    return true;
}

QV_VECTORISED static bool assume(struct qv_propagator *unit, struct qv_gate_literal literal)
{
    return raise_side(unit, literal);
}

bool qv_unit_assume(struct qv_propagator *unit, struct qv_gate_literal literal)
{
    return assume(unit, literal);
}

/* A rule without slack cannot be in force. In one that is, no addend may lose more than the slack.
 */
QV_INLINE bool follow_rule(struct qv_propagator *unit, uint32_t rule)
{
    uint32_t guard = 2 * unit->gates->first_gate + rule;
    int32_t slack = unit->slack[rule];
    if (slack < 0) {
        bool possible = raise_side(unit, (struct qv_gate_literal){guard ^ 1, 1});
        unit->alarm[rule] = unit->alarm[rule ^ 1] = SILENT;
        return possible;
    }
    const struct qv_gate_variable *gate = &unit->gates->variables[guard / 2];
    int32_t widest = 0;
    for (uint32_t k = 0; unit->low[guard] > 0 && k < gate->count; k++) {
        struct qv_gate_addend addend = gate->addends[k];
        int32_t weight = abs(addend.weight);
        int32_t width = qv_unit_width(unit, addend.variable);
        if (weight * width > slack) {
            uint32_t side = losing_side(addend, rule % 2) ^ 1;
            raise_side(unit,
                       (struct qv_gate_literal){side, unit->low[side] + width - slack / weight});
            width = slack / weight;
        }
        widest = weight * width > widest ? weight * width : widest;
    }
    unit->alarm[rule] = widest;
    return true;
}

static void link_watch(struct qv_propagator *unit, struct qv_lemma *lemma, size_t k)
{
    struct qv_lemma_watch **list = &unit->watches[lemma->literals[k].side];
    lemma->watches[k] = (struct qv_lemma_watch){*list, lemma};
    *list = &lemma->watches[k];
}

/* Once all but one literal of a lemma hold, that one cannot. */
static bool follow_lemmas(struct qv_propagator *unit, uint32_t side)
{
    for (struct qv_lemma_watch **link = &unit->watches[side], *watch; (watch = *link);) {
        struct qv_lemma *lemma = watch->lemma;
        struct qv_gate_literal *literals = lemma->literals;
        size_t own = (size_t)(watch - lemma->watches);
        struct qv_gate_literal denial = qv_gates_not(unit->gates, literals[!own]);
        bool idle = !qv_unit_holds(unit, literals[own]) || qv_unit_holds(unit, denial);
        uint32_t k = 2;
        while (!idle && k < lemma->size && qv_unit_holds(unit, literals[k]))
            k++;
        if (idle || k == lemma->size) {
            if (!idle && !assume(unit, denial))
                return false;
            link = &watch->next;
            continue;
        }
        struct qv_gate_literal held = literals[own];
        literals[own] = literals[k];
        literals[k] = held;
        *link = watch->next;
        link_watch(unit, lemma, own);
    }
    return true;
}

/* A bit for each rule of a group whose slack is below its alarm. */
QV_INLINE uint32_t due_rules(const int32_t *slack, const int32_t *alarm)
{
    uint32_t due = 0;
    for (uint32_t lane = 0; lane < GROUP; lane++)
        due |= -(uint32_t)(slack[lane] < alarm[lane]) & 1U << lane;
    return due;
}

/* One pass, in the order of the gates. Sets `again` if it may have left work behind it. */
QV_VECTORISED static bool follow_rules(struct qv_propagator *unit, bool *again)
{
    for (uint32_t first = 0; first < unit->groups * GROUP; first += GROUP)
        for (uint32_t due; (due = due_rules(unit->slack + first, unit->alarm + first));)
            for (; due; due &= due - 1) {
                uint32_t rule = first + (uint32_t)__builtin_ctz(due);
                *again |= unit->slack[rule] >= 0;
                if (!follow_rule(unit, rule))
                    return false;
            }
    return true;
}

bool qv_unit_propagate(struct qv_propagator *unit)
{
    for (bool again = true; again || unit->risen_count;) {
        while (unit->risen_count) {
            uint32_t side = unit->risen[--unit->risen_count];
            unit->waiting[side] = false;
            if (!follow_lemmas(unit, side))
                return false;
        }
        again = false;
        if (!follow_rules(unit, &again))
            return false;
    }
    return true;
}

void qv_unit_save(const struct qv_propagator *unit, void *saved)
{
    memcpy(saved, unit->slack, unit->bytes);
}

void qv_unit_restore(struct qv_propagator *unit, const void *saved)
{
    memcpy(unit->slack, saved, unit->bytes);
    while (unit->risen_count)
        unit->waiting[unit->risen[--unit->risen_count]] = false;
}

void qv_unit_watch(struct qv_propagator *unit, struct qv_lemma *lemma)
{
    link_watch(unit, lemma, 0);
    link_watch(unit, lemma, 1);
}

void qv_unit_forget_watches(struct qv_propagator *unit)
{
    memset(unit->watches, 0, 2 * (size_t)unit->gates->count * sizeof(struct qv_lemma_watch *));
}
