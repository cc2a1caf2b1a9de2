/* The engine `sat`, and the only file that sees CaDiCaL.
 *
 * One solver takes the goals in turn, each as an assumption with a growing share of conflicts, so
 * that an easy counterexample does not wait behind a hard proof. A goal's clauses are only added
 * when its first turn comes. Most counterexamples lie at a corner of the region, where the clauses
 * are far fewer, so a solver for the corners alone has a short try first. */
#include "base/clock.h"
#include "bound/deeppoly.h"
#include "sat/encode.h"
#include "sat/sat.h"

#include <ccadical.h>
#include <stdlib.h>

enum { SATISFIABLE = 10, UNSATISFIABLE = 20 };
enum { FIRST_CONFLICTS = 1000, CORNER_CONFLICTS = 8000, CORNER_GOALS = 2 };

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

struct attempt {
    CCaDiCaL *solver;
    struct qv_encoder encoder;
    int32_t *values;
};

/* False if the goal needs no further turn. */
static bool take_turn(struct attempt *attempt, size_t goal, int conflicts)
{
    struct qv_encoder *encoder = &attempt->encoder;
    struct qv_circuit *circuit = encoder->circuit;
    int literal = encoder->above[circuit->goal_gate[goal]][0];
    ccadical_assume(attempt->solver, literal);
    ccadical_limit(attempt->solver, "conflicts", conflicts);
    int answer = ccadical_solve(attempt->solver);
    if (answer == UNSATISFIABLE) {
        qv_cnf_clause(&encoder->cnf, -literal, 0, 0, 0);
        if (!encoder->corners)
            qv_query_close(circuit->query, &circuit->query->goals[goal], QV_TRUST_SOUND);
    } else if (answer == SATISFIABLE) {
        read_inputs(attempt->solver, encoder, attempt->values);
        (encoder->corners ? qv_circuit_offer : qv_circuit_offer_solution)(circuit, attempt->values);
    }
    return answer != SATISFIABLE && answer != UNSATISFIABLE;
}

static void take_turns(struct attempt *attempt, size_t *goals, size_t count)
{
    const struct qv_query *query = attempt->encoder.circuit->query;
    int most = attempt->encoder.corners ? CORNER_CONFLICTS : 1 << 29;
    for (int conflicts = FIRST_CONFLICTS; count; conflicts *= conflicts < most ? 2 : 1) {
        size_t kept = 0;
        for (size_t k = 0; k < count; k++) {
            if (query->falsified || qv_query_expired(query) ||
                !qv_encoder_add_goal(&attempt->encoder, goals[k]))
                return;
            if (take_turn(attempt, goals[k], conflicts))
                goals[kept++] = goals[k];
        }
        count = attempt->encoder.corners && conflicts >= most ? 0 : kept;
    }
}

/* First phases after Jeroslow and Wang: each input starts at the end that its paths to the goal
 * favour, where a weight counts by its share of its sum's range. */
static bool choose_phases(struct qv_circuit *circuit, size_t goal, int32_t *values)
{
    double *favour = QV_NEW(&circuit->arena, double, circuit->variable_count);
    if (!favour)
        return false;
    favour[circuit->goal_gate[goal]] = 1;
    for (uint32_t gate = circuit->variable_count; gate-- > circuit->input_count;) {
        const struct qv_sum *sum = qv_circuit_sum(circuit, gate);
        for (uint32_t k = 0; k < sum->count; k++)
            favour[sum->addends[k].variable] +=
                favour[gate] * sum->addends[k].weight / (sum->upper - sum->lower);
    }
    for (uint32_t v = 0; v < circuit->input_count; v++)
        values[v] = favour[v] > 0 ? circuit->variables[v].most : 0;
    qv_circuit_evaluate(circuit, values);
    return true;
}

static void solve(struct qv_circuit *circuit, bool corners)
{
    int32_t *values = QV_NEW(&circuit->arena, int32_t, circuit->variable_count);
    size_t count = 0;
    size_t *goals = values ? qv_circuit_rank_goals(circuit, values, &count) : NULL;
    if (!count || !choose_phases(circuit, goals[0], values))
        return;
    CCaDiCaL *solver = ccadical_init();
    ccadical_set_option(solver, "quiet", 1);
    ccadical_set_option(solver, "stabilizeonly", 1);
    ccadical_set_option(solver, "reverse", 1); /* decide the inputs first */
    ccadical_set_terminate(solver, circuit->query, expired);
    struct attempt attempt = {
        solver,
        {.circuit = circuit, .cnf = {.sink = add_literal, .context = solver}, .corners = corners},
        values};
    if (qv_encoder_init(&attempt.encoder, values))
        take_turns(&attempt, goals, corners && count > CORNER_GOALS ? CORNER_GOALS : count);
    ccadical_release(solver);
}

static bool corners_are_fewer(const struct qv_circuit *circuit)
{
    size_t steps = 0;
    for (size_t v = 0; v < circuit->input_count; v++)
        steps += (size_t)circuit->variables[v].most;
    return circuit->addend_count > 1000 && 2 * steps > 3 * (size_t)circuit->input_count;
}

void qv_sat_run(struct qv_query *query)
{
    if (query->settings.bounds == QV_BOUNDS_DEEPPOLY)
        qv_deeppoly_narrow(query);
    qv_query_close_by_ranges(query);
    if (qv_query_done(query))
        return;
    struct qv_circuit circuit;
    if (qv_circuit_build(&circuit, query)) {
        double deadline = query->deadline;
        query->deadline = (qv_now() + deadline) / 2;
        if (corners_are_fewer(&circuit))
            solve(&circuit, true);
        query->deadline = deadline;
        if (!qv_query_done(query))
            solve(&circuit, false);
    }
    qv_circuit_release(&circuit);
}
