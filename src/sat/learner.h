/* The state of the native clause-learning search, shared by its parts.
 *
 * It knows two kinds of constraint. A clause is a disjunction of bounds on variables. A rule says
 * that a gate's literal implies one side of its sum, and is propagated by counting; the clause
 * behind such a step is only made when a conflict needs it. An input moves by a whole bound at a
 * time, so its width costs nothing in the rules. */
#ifndef QV_SAT_LEARNER_H
#define QV_SAT_LEARNER_H

#include "sat/circuit.h"

/* Side 2v is variable v and side 2v + 1 is most - v, so every bound is a lower bound on a side.
 * A literal is one such bound, and literal ^ 1 is its negation. */
typedef uint32_t qv_side;
typedef uint32_t qv_literal;

#define QV_NONE UINT32_MAX

enum { QV_MINIMISE_DEPTH = 2 };

struct qv_bound {
    qv_side side;
    int32_t least;
};

/* guard implies that the addends reach a threshold. With `flip` they are negated. */
struct qv_inequality {
    const struct qv_addend *addends;
    uint32_t count;
    bool flip;
    qv_literal guard;
    int32_t room; /* how much the sum can lose from its largest value and still do */
};

/* What propagation touches of a rule. */
struct qv_counter {
    int32_t slack; /* its room, less the losses that have been propagated */
    int32_t alarm; /* a slack below this needs a look */
};

/* A rule that loses `weight` whenever a side rises by 1. */
struct qv_use {
    uint32_t rule;
    int32_t weight;
};

struct qv_clause {
    uint32_t size;
    uint16_t glue;
    uint16_t used; /* in a conflict, since the last reduction */
    qv_literal literals[];
};

struct qv_watch {
    qv_literal blocker;
    uint32_t clause;
};

struct qv_watches {
    struct qv_watch *items;
    uint32_t count, capacity;
};

/* A reason is 2 * rule + 1, or 2 * the clause's place in `store`; QV_NONE for a decision. */
struct qv_learner_step {
    qv_side side;
    int32_t from, to;
    uint32_t previous; /* step on the same side, or QV_NONE */
    uint32_t reason;
    uint32_t level;
};

struct qv_learner_variable {
    qv_literal first; /* literal first + 2k says that it is above k */
    int32_t most;
    int32_t phase; /* the value that decisions steer to */
    uint32_t heap_place;
    float activity;
};

struct qv_learner {
    struct qv_arena arena;
    const struct qv_circuit *circuit;
    size_t goal;
    bool refuted, failed; /* failed: out of memory */

    struct qv_learner_variable *variables;
    uint8_t *directions;
    int32_t *low;        /* per side */
    uint32_t *last_step; /* per side */
    uint32_t *use_start; /* per side, and one more */
    struct qv_use *uses;

    uint32_t literal_count;
    struct qv_bound *bounds; /* per literal */
    int8_t *truth;           /* per literal: 1, -1 or 0 */
    struct qv_watches *watches;

    uint32_t rule_count;
    struct qv_inequality *rules;
    struct qv_counter *counters;
    int32_t *widest;      /* per rule: the most that one addend can lose */
    uint32_t *guard_rule; /* per side: the rule that it guards, or QV_NONE */

    uint32_t *store; /* the clauses, one after another */
    size_t store_size, store_capacity;

    struct qv_learner_step *trail;
    uint32_t trail_size, propagated;
    uint32_t *level_start;
    uint32_t level;

    /* Conflict analysis. */
    int32_t *needed;   /* per step: the bound that the conflict rests on, or 0 */
    uint8_t *verdicts; /* per step, while a clause is minimised */
    uint32_t *marked, marked_count;
    uint32_t *judged, judged_count;
    struct qv_cause *causes;
    uint32_t cause_count;
    struct qv_loss *losses;
    qv_literal *learned;
    uint64_t *level_stamp;

    /* Decisions and restarts. */
    uint32_t *heap, heap_size;
    float bump;
    double fast_glue, slow_glue;
    uint64_t conflicts, next_restart, next_reduction, reductions;
    uint64_t work; /* roughly, in memory accesses */
};

/* A bound that was reached at a step of the trail. */
struct qv_cause {
    uint32_t step;
    int32_t least;
};

struct qv_loss {
    struct qv_bound bound;
    int32_t weight;
};

/* learner.c. The learner asks whether one goal's gate can be 1. NULL if memory runs out. */
struct qv_learner *qv_learner_new(const struct qv_circuit *circuit, size_t goal,
                                  const int32_t *phases);
void qv_learner_free(struct qv_learner *learner);

/* learner_search.c. Goes on for about `work` more. After QV_REACHED the solution is in `values`. */
enum qv_learner_answer { QV_UNDECIDED, QV_REACHED, QV_REFUTED, QV_EXHAUSTED };
enum qv_learner_answer qv_learner_search(struct qv_learner *learner, uint64_t work,
                                         int32_t *values);

/* learner_propagate.c */
void qv_learner_assign(struct qv_learner *learner, struct qv_bound bound, uint32_t reason);
void qv_learner_backtrack(struct qv_learner *learner, uint32_t level);

/* Gives the reason that is in conflict, or QV_NONE. */
uint32_t qv_learner_propagate(struct qv_learner *learner);

/* learner_analyse.c. Learns from a conflict above level 0, jumps back and asserts what it learned.
 */
void qv_learner_analyse(struct qv_learner *learner, uint32_t conflict);

/* learner_clauses.c. Adding gives the clause as a reason, and watches its first two literals. */
uint32_t qv_learner_add_clause(struct qv_learner *learner, const qv_literal *literals,
                               uint32_t size, uint32_t glue);
void qv_learner_watch(struct qv_learner *learner, qv_literal literal, struct qv_watch watch);

/* Drops the less useful half of the clauses. Only at level 0, with all propagated. */
void qv_learner_reduce(struct qv_learner *learner);

/* learner_order.c */
void qv_learner_enqueue(struct qv_learner *learner, uint32_t variable);
void qv_learner_bump(struct qv_learner *learner, uint32_t variable);

/* The most active variable that is not yet fixed, or QV_NONE. */
uint32_t qv_learner_pick(struct qv_learner *learner);

static inline struct qv_clause *qv_learner_clause(const struct qv_learner *learner, uint32_t place)
{
    return (struct qv_clause *)(learner->store + place);
}

static inline qv_literal qv_learner_literal(const struct qv_learner *learner, struct qv_bound bound)
{
    const struct qv_learner_variable *variable = &learner->variables[bound.side / 2];
    return variable->first + (uint32_t)(bound.side % 2 ? 2 * (variable->most - bound.least) + 1
                                                       : 2 * (bound.least - 1));
}

/* How far a variable can still move. */
static inline int32_t qv_learner_width(const struct qv_learner *learner, size_t variable)
{
    return learner->variables[variable].most - learner->low[2 * variable] -
           learner->low[2 * variable + 1];
}

/* The side whose rise is a loss to the rule. */
static inline qv_side qv_losing_side(const struct qv_inequality *rule, struct qv_addend addend)
{
    return 2 * addend.variable + ((addend.weight > 0) != rule->flip);
}

#endif
