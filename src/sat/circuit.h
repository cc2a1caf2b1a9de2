/* A query as a circuit of threshold gates, which is all that the engines of this folder see.
 *
 * Whatever the ranges fix, and whatever no open goal reads, is left out. Each variable is a whole
 * number from 0 to `most`: first the inputs, counted from the lower end of their range, then the
 * gates, each after all that its sum reads. Every input of the region extends to an assignment
 * that obeys all gates, so a goal whose gate cannot be 1 is out of reach. */
#ifndef QV_SAT_CIRCUIT_H
#define QV_SAT_CIRCUIT_H

#include "ir/query.h"

enum {
    QV_CIRCUIT_MOST_NODES = 512,       /* of the graph; lowering recurses through them */
    QV_CIRCUIT_MOST_STEPS = 1024,      /* that one input or neuron spans in the region */
    QV_CIRCUIT_MOST_ADDENDS = 1 << 23, /* of all sums, counted once per gate */
    QV_CIRCUIT_MOST_SPAN = 1 << 29,    /* of one sum */
};

#define QV_NO_GATE UINT32_MAX

struct qv_addend {
    uint32_t variable;
    int32_t weight;
};

/* No variable occurs twice, and no weight is 0. */
struct qv_circuit_sum {
    struct qv_addend *addends;
    uint32_t count;
    uint32_t first_gate; /* the earliest variable that reads it, or QV_NO_GATE */
    int32_t lower, upper;
    qv_id node; /* and element that its gates compare, unless it is a goal's */
    uint32_t index;
};

/* A gate is 0 while its sum is below `least` and 1 from `sure` on. The two differ only where
 * float rounding may go either way, and in between the gate is free. */
struct qv_circuit_variable {
    int32_t most;
    uint32_t source; /* an input's element of node 0, or a gate's sum */
    int32_t least, sure;
    uint32_t next_gate; /* on the same sum, or QV_NO_GATE */
    double threshold;   /* a gate is 1 where its sum's element reaches this */
};

struct qv_circuit {
    struct qv_arena arena;
    struct qv_query *query;
    uint32_t input_count, variable_count, sum_count;
    struct qv_circuit_variable *variables;
    struct qv_circuit_sum *sums;
    size_t addend_count;          /* counted once per gate */
    uint32_t *goal_gate;          /* per goal of the query; QV_NO_GATE for those that were closed */
    double *point;                /* room for one input of the graph */
    struct qv_sat_record *record; /* set by a search whose proof is wanted; see sat/record.h */
};

/* Lowers the open goals, and closes those that turn out to be out of reach. False, with the
 * query's reason set, if there is no such circuit or it is too large. Release it either way. */
bool qv_circuit_build(struct qv_circuit *circuit, struct qv_query *query);
void qv_circuit_release(struct qv_circuit *circuit);

/* The ways in which a variable may have to move for a goal's gate to be 1. A gate that need not
 * rise is never asked to be 1, so the half of its definition that would justify that can go. */
enum { QV_RISE = 1, QV_FALL = 2 };

/* Adds one goal's needs to `directions`, which has an entry per variable. */
void qv_circuit_direct(const struct qv_circuit *circuit, size_t goal, uint8_t *directions);

/* Whether every solution is a counterexample. */
bool qv_circuit_exact(const struct qv_circuit *circuit);

/* Offers the input that the first `input_count` values stand for. True if it falsifies. */
bool qv_circuit_offer(const struct qv_circuit *circuit, const int32_t *values);

/* The same for a solver's solution. If that fails to replay, says why the goal stays open. */
bool qv_circuit_offer_solution(const struct qv_circuit *circuit, const int32_t *values);

/* Sets the gates from the inputs. */
void qv_circuit_evaluate(const struct qv_circuit *circuit, int32_t *values);

/* The value of every variable at the query's best input so far. */
void qv_circuit_evaluate_best(const struct qv_circuit *circuit, int32_t *values);

/* What a goal's sum must gain from `values` on, as a share of all that it can gain. */
double qv_circuit_distance(const struct qv_circuit *circuit, size_t goal, const int32_t *values);

/* The open goals by their distance from the best input, whose values it writes. NULL, with a count
 * of 0, if the circuit's arena runs out. */
size_t *qv_circuit_rank_goals(struct qv_circuit *circuit, int32_t *values, size_t *count);

static inline int32_t qv_sum_value(const struct qv_circuit_sum *sum, const int32_t *values)
{
    int32_t total = 0;
    for (uint32_t k = 0; k < sum->count; k++)
        total += sum->addends[k].weight * values[sum->addends[k].variable];
    return total;
}

static inline const struct qv_circuit_sum *qv_circuit_sum(const struct qv_circuit *circuit,
                                                          uint32_t gate)
{
    return &circuit->sums[circuit->variables[gate].source];
}

static inline bool qv_circuit_open(const struct qv_circuit *circuit, size_t goal)
{
    return !circuit->query->goals[goal].closed;
}

#endif
