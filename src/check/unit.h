/* Unit propagation on the rules of the gates, and on lemmas that have been checked.
 *
 * A state is a lower bound on each side. A bound is only ever raised to what a rule or a lemma
 * demands given the others, so a conflict shows that no input of the region meets the assumptions.
 */
#ifndef QV_CHECK_UNIT_H
#define QV_CHECK_UNIT_H

#include "check/gates.h"

/* A clause, stated as literals that cannot all hold. It watches the first two. */
struct qv_lemma {
    struct qv_lemma_watch {
        struct qv_lemma_watch *next;
        struct qv_lemma *lemma;
    } watches[2];
    uint32_t size;
    struct qv_gate_literal literals[];
};

struct qv_propagator {
    const struct qv_gates *gates;

    /* The state, in one block of `bytes` that begins at `slack`. Rule r holds where side
     * 2 * first_gate + r is 1. */
    size_t bytes;
    int32_t *slack; /* per rule: its room, less what its sum has lost */
    int32_t *alarm; /* per rule: a lower slack may have consequences */
    int32_t *low;   /* per side */

    uint32_t groups;     /* of rules */
    uint32_t *use_start; /* per variable, and one more */
    uint32_t *use_group;
    int32_t *losses; /* [use][side][rule of the group] */

    struct qv_lemma_watch **watches; /* per side */
    uint32_t *risen, risen_count;    /* sides whose lemmas wait for a look */
    bool *waiting;                   /* per side */
};

/* Takes its memory from the gates, to which none may be added later. False if that runs out. */
bool qv_unit_init(struct qv_propagator *unit, struct qv_gates *gates);

/* These are false at a conflict. The state is then void until a saved one is restored. */
bool qv_unit_assume(struct qv_propagator *unit, struct qv_gate_literal literal);
bool qv_unit_propagate(struct qv_propagator *unit);

/* The state must have been propagated. */
void qv_unit_save(const struct qv_propagator *unit, void *saved);
void qv_unit_restore(struct qv_propagator *unit, const void *saved);

/* For a lemma with at least two literals. */
void qv_unit_watch(struct qv_propagator *unit, struct qv_lemma *lemma);
void qv_unit_forget_watches(struct qv_propagator *unit);

static inline bool qv_unit_holds(const struct qv_propagator *unit, struct qv_gate_literal literal)
{
    return unit->low[literal.side] >= literal.least;
}

/* How far a variable can still move. */
static inline int32_t qv_unit_width(const struct qv_propagator *unit, size_t variable)
{
    return unit->gates->variables[variable].most - unit->low[2 * variable] -
           unit->low[2 * variable + 1];
}

#endif
