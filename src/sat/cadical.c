/* The engine `sat`, and the only file that sees CaDiCaL.
 *
 * One solver takes the goals in turn, each as an assumption with a growing share of conflicts, so
 * that an easy counterexample does not wait behind a hard proof. A goal's clauses are only added
 * when its first turn comes. */
#include "bound/deeppoly.h"
#include "sat/encode.h"
#include "sat/sat.h"

#include <ccadical.h>
#include <stdlib.h>

enum { SATISFIABLE = 10, UNSATISFIABLE = 20 };

static void add_literal(void *solver, int literal)
{
    ccadical_add(solver, literal);
}

static int expired(void *query)
{
    return qv_query_expired(query);
}

static void read_inputs(CCaDiCaL *solver, const struct qv_encoder *encoder, int32_t *values)
{
    const struct qv_circuit *circuit = encoder->circuit;
    for (uint32_t v = 0; v < circuit->input_count; v++) {
        values[v] = 0;
        /* Versions disagree on the value of a negative literal. */
        for (int32_t k = 0; k < circuit->variables[v].most; k++) {
            int literal = encoder->above[v][k];
            values[v] += (ccadical_val(solver, abs(literal)) > 0) == (literal > 0);
        }
    }
}

/* False if the goal needs no further turn. */
static bool take_turn(CCaDiCaL *solver, struct qv_encoder *encoder, size_t goal, int conflicts,
                      int32_t *values)
{
    struct qv_circuit *circuit = encoder->circuit;
    int literal = encoder->above[circuit->goal_gate[goal]][0];
    ccadical_assume(solver, literal);
    ccadical_limit(solver, "conflicts", conflicts);
    int answer = ccadical_solve(solver);
    if (answer == UNSATISFIABLE) {
        qv_query_close(circuit->query, &circuit->query->goals[goal], QV_TRUST_SOUND);
        qv_cnf_clause(&encoder->cnf, -literal, 0, 0, 0);
    } else if (answer == SATISFIABLE) {
        read_inputs(solver, encoder, values);
        qv_circuit_offer_solution(circuit, values);
    }
    return answer != SATISFIABLE && answer != UNSATISFIABLE;
}

static void solve(CCaDiCaL *solver, struct qv_circuit *circuit)
{
    struct qv_query *query = circuit->query;
    struct qv_encoder encoder;
    int32_t *values = QV_NEW(&circuit->arena, int32_t, circuit->variable_count);
    size_t count = 0;
    size_t *goals = values ? qv_circuit_rank_goals(circuit, values, &count) : NULL;
    if (!qv_encoder_init(&encoder, circuit, add_literal, solver))
        return;
    for (int conflicts = 1000; count; conflicts += conflicts < 1 << 28 ? conflicts : 0) {
        size_t kept = 0;
        for (size_t k = 0; k < count; k++) {
            if (query->falsified || qv_query_expired(query) ||
                !qv_encoder_add_goal(&encoder, goals[k]))
                return;
            if (take_turn(solver, &encoder, goals[k], conflicts, values))
                goals[kept++] = goals[k];
        }
        count = kept;
    }
}

void qv_sat_run(struct qv_query *query)
{
    if (query->settings.bounds == QV_BOUNDS_DEEPPOLY)
        qv_deeppoly_narrow(query);
    qv_query_close_by_ranges(query);
    if (qv_query_done(query))
        return;
    struct qv_circuit circuit;
    if (qv_circuit_build(&circuit, query) && !qv_query_done(query)) {
        CCaDiCaL *solver = ccadical_init();
        ccadical_set_option(solver, "quiet", 1);
        ccadical_set_option(solver, "stabilizeonly", 1);
        ccadical_set_terminate(solver, query, expired);
        solve(solver, &circuit);
        ccadical_release(solver);
    }
    qv_circuit_release(&circuit);
}
