/* The step CLAUSES: goals are refuted by unit propagation on the checker's own gates.
 *
 * A goal's lemmas are clauses over atoms. Each must follow by propagation from its negation, and
 * the goal's rows must then propagate to a conflict. Other goals are refuted together, by halving
 * the inputs until propagation denies a row of each. */
#include "check/unit.h"

#include <stdlib.h>

/* An input has at most 1025 values, so 11 halvings fix it. */
enum { MOST_HALVED_INPUTS = 64, MOST_DEPTH = 11 * MOST_HALVED_INPUTS + 1 };
#define MOST_BYTES ((size_t)1 << 31)

struct listed_goal {
    struct qv_check_goal *goal;
    bool halved;
    struct qv_gate_literal *rows;
};

struct refutation {
    struct qv_checker *checker;
    bool active; /* otherwise the step is only read */
    struct qv_arena arena;
    struct qv_gates gates;
    struct qv_propagator unit;
    void *start, *root; /* states: before any goal, and with one goal and its lemmas so far */

    size_t goal_count, atom_count;
    struct listed_goal *goals;
    struct qv_gate_literal *atoms; /* each followed by its negation */

    size_t lemma_count, lemma_room;
    struct qv_lemma **lemmas; /* of two literals or more; NULL for one that is not watched */

    size_t input_count;
    uint32_t inputs[MOST_HALVED_INPUTS];
    uint64_t mass[MOST_HALVED_INPUTS];
    void *saved[MOST_DEPTH];
};

static bool going(const struct refutation *refutation)
{
    return !refutation->checker->cursor.fault && !refutation->checker->error->fault;
}

static bool have_memory(const struct refutation *refutation)
{
    return (!qv_arena_failed(&refutation->arena) && !qv_arena_failed(&refutation->gates.arena)) ||
           qv_reject(refutation->checker, "the gates are too many or too large for the checker");
}

static bool read_goals(struct refutation *refutation)
{
    struct qv_checker *checker = refutation->checker;
    refutation->goal_count = qv_cursor_count(&checker->cursor);
    refutation->goals = QV_NEW(&refutation->arena, struct listed_goal, refutation->goal_count);
    for (size_t g = 0; g < refutation->goal_count && have_memory(refutation); g++) {
        struct listed_goal *listed = &refutation->goals[g];
        uint64_t code = qv_cursor_whole(&checker->cursor,
                                        refutation->active ? 2 * checker->goal_count : UINT64_MAX);
        listed->halved = code % 2;
        if (!refutation->active || !going(refutation))
            continue;
        listed->goal = &checker->goals[code / 2];
        listed->rows = QV_NEW(&refutation->arena, struct qv_gate_literal, listed->goal->count);
        for (size_t r = 0; listed->rows && r < listed->goal->count; r++)
            listed->rows[r] = qv_gates_row(&refutation->gates, &listed->goal->rows[r]);
    }
    return have_memory(refutation) && going(refutation);
}

/* An atom on an input is a bound on its variable, and needs no gate. What an atom means never
 * matters to soundness, so one on a helper is simply true. */
static struct qv_gate_literal atom_of(struct qv_gates *gates, uint32_t v, double threshold)
{
    const struct qv_checker *checker = gates->checker;
    qv_id id = checker->variables[v].node;
    struct qv_range range = qv_check_range(checker, v);
    uint32_t input = id == 0 ? qv_gates_input(gates, v) : 0;
    if (input && threshold > range.lower && threshold <= range.upper)
        return (struct qv_gate_literal){2 * input, (int32_t)(ceil(threshold) - range.lower)};
    if (v < checker->nodes[id].values)
        return (struct qv_gate_literal){0, 0};
    return qv_gates_reach(gates, id, v - checker->nodes[id].values, threshold);
}

static bool read_atoms(struct refutation *refutation)
{
    struct qv_checker *checker = refutation->checker;
    size_t count = refutation->atom_count = qv_cursor_count(&checker->cursor);
    struct qv_gate_literal *atoms = refutation->atoms =
        QV_NEW(&refutation->arena, struct qv_gate_literal, 2 * count);
    for (size_t a = 0; a < count && have_memory(refutation) && going(refutation); a++) {
        uint32_t v = (uint32_t)qv_cursor_whole(&checker->cursor, checker->count);
        double threshold = qv_cursor_double(&checker->cursor);
        if (!refutation->active)
            continue;
        atoms[2 * a] = atom_of(&refutation->gates, v, threshold);
        atoms[2 * a + 1] = qv_gates_not(&refutation->gates, atoms[2 * a]);
    }
    return have_memory(refutation) && going(refutation);
}

/* Assumes the literals and propagates. True at a conflict. */
static bool conflicts(struct qv_propagator *unit, const struct qv_gate_literal *literals,
                      size_t count)
{
    for (size_t k = 0; k < count; k++)
        if (!qv_unit_assume(unit, literals[k]))
            return true;
    return !qv_unit_propagate(unit);
}

/* Checks a lemma and brings it into force. Gives it back if it must be watched, and else frees it.
 */
static struct qv_lemma *admit(struct refutation *refutation, struct qv_lemma *lemma, bool *refuted)
{
    struct qv_propagator *unit = &refutation->unit;
    if (!conflicts(unit, lemma->literals, lemma->size))
        qv_reject(refutation->checker, "a clause does not follow by unit propagation");
    qv_unit_restore(unit, refutation->root);
    uint32_t open = 0;
    for (uint32_t k = 0; k < lemma->size; k++)
        if (!qv_unit_holds(unit, lemma->literals[k]))
            lemma->literals[open++] = lemma->literals[k];
    lemma->size = open;
    if (open > 1) {
        qv_unit_watch(unit, lemma);
        return lemma;
    }
    struct qv_gate_literal denial = qv_gates_not(unit->gates, lemma->literals[0]);
    *refuted = open == 0 || conflicts(unit, &denial, 1);
    qv_unit_save(unit, refutation->root);
    free(lemma);
    return NULL;
}

/* NULL on failure. */
static struct qv_lemma *read_lemma(struct refutation *refutation, size_t size)
{
    struct qv_lemma *lemma = malloc(sizeof *lemma + size * sizeof *lemma->literals);
    refutation->arena.failed |= !lemma;
    for (size_t k = 0; lemma && k < size; k++) {
        uint64_t code = qv_cursor_whole(&refutation->checker->cursor, 2 * refutation->atom_count);
        if (!going(refutation)) {
            free(lemma);
            return NULL;
        }
        lemma->literals[k] = refutation->atoms[code ^ 1];
        lemma->size = (uint32_t)k + 1;
    }
    return lemma;
}

static void take_lemma(struct refutation *refutation, size_t size, bool *refuted)
{
    if (refutation->lemma_count == refutation->lemma_room) {
        size_t room = 2 * refutation->lemma_room + 1024;
        struct qv_lemma **lemmas = QV_NEW(&refutation->arena, struct qv_lemma *, room);
        if (!lemmas)
            return;
        for (size_t k = 0; k < refutation->lemma_count; k++)
            lemmas[k] = refutation->lemmas[k];
        refutation->lemmas = lemmas;
        refutation->lemma_room = room;
    }
    struct qv_lemma *lemma = read_lemma(refutation, size);
    if (lemma && !*refuted) {
        lemma = admit(refutation, lemma, refuted);
    } else {
        free(lemma);
        lemma = NULL;
    }
    if (size > 1)
        refutation->lemmas[refutation->lemma_count++] = lemma;
}

/* Keeps the lemmas that the certificate names, or with `all` drops every one. */
static void drop_lemmas(struct refutation *refutation, bool all)
{
    size_t kept = 0;
    if (refutation->active)
        qv_unit_forget_watches(&refutation->unit);
    for (size_t k = 0; k < refutation->lemma_count; k++) {
        struct qv_lemma *lemma = refutation->lemmas[k];
        if (all || !qv_cursor_whole(&refutation->checker->cursor, 2)) {
            free(lemma);
            continue;
        }
        refutation->lemmas[kept++] = lemma;
        if (lemma)
            qv_unit_watch(&refutation->unit, lemma);
    }
    refutation->lemma_count = kept;
}

static bool follow_lemmas(struct refutation *refutation, const struct listed_goal *listed)
{
    struct qv_cursor *cursor = &refutation->checker->cursor;
    bool refuted = !refutation->active;
    if (!refuted) {
        qv_unit_restore(&refutation->unit, refutation->start);
        refuted = conflicts(&refutation->unit, listed->rows, listed->goal->count);
        qv_unit_save(&refutation->unit, refutation->root);
    }
    while (have_memory(refutation) && going(refutation)) {
        size_t code = qv_cursor_count(cursor);
        if (code == QV_LEMMA_END)
            break;
        if (code == QV_LEMMA_REDUCE)
            drop_lemmas(refutation, false);
        else
            take_lemma(refutation, code - QV_LEMMA_CLAUSE, &refuted);
    }
    drop_lemmas(refutation, true);
    return going(refutation) &&
           (refuted || qv_reject(refutation->checker, "the clauses do not refute their goal"));
}

static bool goals_denied(const struct refutation *refutation)
{
    bool denied = true;
    for (size_t g = 0; denied && g < refutation->goal_count; g++) {
        const struct listed_goal *listed = &refutation->goals[g];
        denied = !listed->halved;
        for (size_t r = 0; !denied && r < listed->goal->count; r++)
            denied =
                qv_unit_holds(&refutation->unit, qv_gates_not(&refutation->gates, listed->rows[r]));
    }
    return denied;
}

/* The input with the most mass times width, or 0 if all are fixed. */
static uint32_t widest_input(const struct refutation *refutation)
{
    uint32_t widest = 0;
    uint64_t most = 0;
    for (size_t k = 0; k < refutation->input_count; k++) {
        uint32_t v = refutation->inputs[k];
        uint64_t reach = refutation->mass[k] * (uint64_t)qv_unit_width(&refutation->unit, v);
        widest = reach > most ? v : widest;
        most = reach > most ? reach : most;
    }
    return widest;
}

/* Whether no input of the present state reaches a halved goal. The state must have been propagated.
 */
static bool halve(struct refutation *refutation, size_t depth)
{
    struct qv_propagator *unit = &refutation->unit;
    while (!goals_denied(refutation)) {
        uint32_t v = widest_input(refutation);
        void **saved = &refutation->saved[depth];
        if (v == 0 || (!*saved && !(*saved = qv_arena_take(&refutation->arena, 1, unit->bytes))))
            return false;
        struct qv_gate_literal upper = {2 * v,
                                        unit->low[2 * (size_t)v] + qv_unit_width(unit, v) / 2 + 1};
        struct qv_gate_literal lower = qv_gates_not(unit->gates, upper);
        qv_unit_save(unit, *saved);
        if (!conflicts(unit, &lower, 1) && !halve(refutation, depth + 1))
            return false;
        qv_unit_restore(unit, *saved);
        if (conflicts(unit, &upper, 1))
            break;
    }
    return true;
}

static bool follow_halving(struct refutation *refutation)
{
    struct qv_checker *checker = refutation->checker;
    refutation->input_count = qv_cursor_whole(&checker->cursor, MOST_HALVED_INPUTS + 1);
    for (size_t k = 0; k < refutation->input_count; k++) {
        size_t index = qv_cursor_whole(&checker->cursor, checker->inputs);
        refutation->inputs[k] = refutation->active ? qv_gates_input(&refutation->gates, index) : 0;
        refutation->mass[k] = qv_cursor_whole(&checker->cursor, (uint64_t)1 << 52);
    }
    if (!refutation->active || !going(refutation))
        return going(refutation);
    qv_unit_restore(&refutation->unit, refutation->start);
    return conflicts(&refutation->unit, NULL, 0) || halve(refutation, 0) ||
           qv_reject(checker, "halving the inputs does not refute their goals");
}

static bool prepare_unit(struct refutation *refutation)
{
    if (refutation->active && qv_unit_init(&refutation->unit, &refutation->gates)) {
        refutation->start =
            qv_arena_copy(&refutation->arena, refutation->unit.slack, 1, refutation->unit.bytes);
        refutation->root = qv_arena_take(&refutation->arena, 1, refutation->unit.bytes);
    }
    return have_memory(refutation);
}

static bool refute(struct refutation *refutation)
{
    struct qv_checker *checker = refutation->checker;
    refutation->active = qv_check_active(checker) && qv_check_prepare_goals(checker) &&
                         qv_check_propagate(checker, qv_graph_last(checker->graph));
    if (refutation->active && !qv_gates_init(&refutation->gates, checker))
        return qv_reject(checker, "the network is too large for the checker's gates");
    if (!read_goals(refutation) || !read_atoms(refutation) || !prepare_unit(refutation))
        return false;
    for (size_t g = 0; g < refutation->goal_count; g++)
        if (!refutation->goals[g].halved && !follow_lemmas(refutation, &refutation->goals[g]))
            return false;
    if (!follow_halving(refutation))
        return false;
    for (size_t g = 0; refutation->active && g < refutation->goal_count; g++)
        if (!refutation->goals[g].goal->closed)
            refutation->goals[g].goal->closed = checker->depth + 1;
    return true;
}

bool qv_step_clauses(struct qv_checker *checker)
{
    struct refutation refutation = {.checker = checker, .arena.limit = MOST_BYTES};
    bool followed = refute(&refutation);
    qv_arena_release(&refutation.gates.arena);
    qv_arena_release(&refutation.arena);
    return followed;
}
