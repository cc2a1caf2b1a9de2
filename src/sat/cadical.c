/* The engine `sat`, and the only file that sees CaDiCaL.
 *
 * One solver takes the goals in turn, each as an assumption with a growing share of conflicts, so
 * that an easy counterexample does not wait behind a hard proof. A goal's clauses are only added
 * when its first turn comes. Most counterexamples lie at a corner of the region, where the clauses
 * are far fewer, so a solver for the corners alone has a short try first.
 *
 * The solver for the whole region can be kept for a later query on a box within it. All that its
 * circuit takes for constant or unread is so in that box too, and the box enters as assumptions
 * alone, so every learnt clause stays true of the whole region. Inputs have all their literals
 * whichever directions are encoded, and a later goal adds the directions that it lacks. */
#include "base/clock.h"
#include "bound/methods.h"
#include "sat/encode.h"
#include "sat/sat.h"

#include <ccadical.h>
#include <stdlib.h>
#include <string.h>

enum { SATISFIABLE = 10, UNSATISFIABLE = 20 };
enum { FIRST_CONFLICTS = 1000, CORNER_CONFLICTS = 8000, CORNER_GOALS = 2 };

/* How many times a query's own circuit a kept one may be; docs/sat.md has the measurement. */
enum { MOST_EXCESS = 2 };

struct qv_sat_solver {
    CCaDiCaL *cadical;
    struct qv_circuit circuit; /* its query is the one being answered, and dangles in between */
    struct qv_arena borrowed;  /* holds the circuit's arrays, once it has taken them over */
    struct qv_encoder encoder;
    int32_t *values;

    /* What the circuit was built for. */
    const struct qv_graph *graph;
    struct qv_property property;
    struct qv_box region;
};

static void add_literal(void *solver, int literal)
{
    ccadical_add(solver, literal);
}

static int expired(void *query)
{
    return qv_query_expired(query);
}

/* The query's range of an input, counted as the circuit counts it. */
static struct qv_range asked_range(const struct qv_sat_solver *solver, uint32_t input)
{
    uint32_t element = solver->circuit.variables[input].source;
    struct qv_range range = qv_ranges_at(&solver->circuit.query->ranges, 0, element);
    double origin = solver->region.lower[element];
    return (struct qv_range){range.lower - origin, range.upper - origin};
}

/* Counts them from the lower end of the query's box. */
static void read_inputs(struct qv_sat_solver *solver)
{
    for (uint32_t v = 0; v < solver->circuit.input_count; v++) {
        solver->values[v] = -(int32_t)asked_range(solver, v).lower;
        /* Versions disagree on the value of a negative literal. */
        for (int32_t k = 0; k < solver->circuit.variables[v].most; k++) {
            int literal = solver->encoder.above[v][k];
            solver->values[v] += (ccadical_val(solver->cadical, abs(literal)) > 0) == (literal > 0);
        }
    }
}

/* False if the query's box leaves all inputs of the circuit free. */
static bool assume_box(const struct qv_sat_solver *solver)
{
    bool narrower = false;
    for (uint32_t v = 0; v < solver->circuit.input_count; v++) {
        struct qv_range range = asked_range(solver, v);
        int32_t most = solver->circuit.variables[v].most;
        if (range.lower > 0)
            ccadical_assume(solver->cadical, solver->encoder.above[v][(size_t)range.lower - 1]);
        if (range.upper < most)
            ccadical_assume(solver->cadical, -solver->encoder.above[v][(size_t)range.upper]);
        narrower |= range.upper - range.lower < most;
    }
    return narrower;
}

/* False if the goal needs no further turn. */
static bool take_turn(struct qv_sat_solver *solver, size_t goal, int conflicts)
{
    struct qv_encoder *encoder = &solver->encoder;
    struct qv_circuit *circuit = &solver->circuit;
    int literal = encoder->above[circuit->goal_gate[goal]][0];
    bool narrower = assume_box(solver);
    ccadical_assume(solver->cadical, literal);
    ccadical_limit(solver->cadical, "conflicts", conflicts);
    int answer = ccadical_solve(solver->cadical);
    if (answer == UNSATISFIABLE) {
        if (!narrower)
            qv_cnf_clause(&encoder->cnf, -literal, 0, 0, 0);
        if (!encoder->corners)
            qv_query_close(circuit->query, &circuit->query->goals[goal], QV_TRUST_SOUND);
    } else if (answer == SATISFIABLE) {
        read_inputs(solver);
        (encoder->corners ? qv_circuit_offer : qv_circuit_offer_solution)(circuit, solver->values);
    }
    return answer != SATISFIABLE && answer != UNSATISFIABLE;
}

static void take_turns(struct qv_sat_solver *solver, struct qv_query *query, size_t *goals,
                       size_t count)
{
    solver->circuit.query = query;
    ccadical_set_terminate(solver->cadical, query, expired);
    int most = solver->encoder.corners ? CORNER_CONFLICTS : 1 << 29;
    for (int conflicts = FIRST_CONFLICTS; count; conflicts *= conflicts < most ? 2 : 1) {
        size_t kept = 0;
        for (size_t k = 0; k < count; k++) {
            if (query->falsified || qv_query_expired(query) ||
                !qv_encoder_add_goal(&solver->encoder, goals[k]))
                return;
            if (take_turn(solver, goals[k], conflicts))
                goals[kept++] = goals[k];
        }
        count = solver->encoder.corners && conflicts >= most ? 0 : kept;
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
        const struct qv_circuit_sum *sum = qv_circuit_sum(circuit, gate);
        for (uint32_t k = 0; k < sum->count; k++)
            favour[sum->addends[k].variable] +=
                favour[gate] * sum->addends[k].weight / (sum->upper - sum->lower);
    }
    for (uint32_t v = 0; v < circuit->input_count; v++)
        values[v] = favour[v] > 0 ? circuit->variables[v].most : 0;
    qv_circuit_evaluate(circuit, values);
    return true;
}

void qv_sat_solver_free(struct qv_sat_solver *solver)
{
    if (!solver)
        return;
    ccadical_release(solver->cadical);
    qv_circuit_release(&solver->circuit);
    qv_arena_release(&solver->borrowed);
    free(solver);
}

/* Borrows the circuit's arrays, and allocates from an arena of its own. NULL if it is refused. */
static struct qv_sat_solver *new_solver(const struct qv_circuit *circuit, size_t first_goal,
                                        bool corners)
{
    const struct qv_query *query = circuit->query;
    struct qv_sat_solver *solver = malloc(sizeof *solver);
    if (!solver)
        return NULL;
    CCaDiCaL *cadical = ccadical_init();
    ccadical_set_option(cadical, "quiet", 1);
    ccadical_set_option(cadical, "stabilizeonly", 1);
    ccadical_set_option(cadical, "reverse", 1); /* decide the inputs first */
    *solver = (struct qv_sat_solver){.cadical = cadical,
                                     .circuit = *circuit,
                                     .encoder = {.circuit = &solver->circuit,
                                                 .cnf = {.sink = add_literal, .context = cadical},
                                                 .corners = corners},
                                     .graph = query->graph,
                                     .property = query->property};
    struct qv_arena *arena = &solver->circuit.arena;
    size_t size = query->graph->nodes[0].size;
    *arena = (struct qv_arena){.limit = circuit->arena.limit};
    solver->values = QV_NEW(arena, int32_t, circuit->variable_count);
    solver->region.lower = qv_arena_copy(arena, query->ranges.lower[0], size, sizeof(double));
    solver->region.upper = qv_arena_copy(arena, query->ranges.upper[0], size, sizeof(double));
    if (!qv_arena_failed(arena) && choose_phases(&solver->circuit, first_goal, solver->values) &&
        qv_encoder_init(&solver->encoder, solver->values))
        return solver;
    qv_sat_solver_free(solver);
    return NULL;
}

/* Whether a solver can answer the query of this circuit. */
static bool covers(const struct qv_sat_solver *solver, const struct qv_circuit *circuit)
{
    const struct qv_query *query = circuit->query;
    const struct qv_property *a = &solver->property;
    const struct qv_property *b = &query->property;
    if (solver->graph != query->graph || a->logits != b->logits || a->label != b->label ||
        a->ties_first != b->ties_first || a->violation_count != b->violation_count ||
        a->violations != b->violations)
        return false;
    for (size_t i = 0; i < query->graph->nodes[0].size; i++)
        if (query->ranges.lower[0][i] < solver->region.lower[i] ||
            query->ranges.upper[0][i] > solver->region.upper[i])
            return false;
    for (size_t g = 0; g < query->goal_count; g++)
        if (qv_circuit_open(circuit, g) && solver->circuit.goal_gate[g] == QV_NO_GATE)
            return false;
    return true;
}

static size_t *rank_goals(struct qv_circuit *circuit, size_t *count)
{
    int32_t *values = QV_NEW(&circuit->arena, int32_t, circuit->variable_count);
    *count = 0;
    return values ? qv_circuit_rank_goals(circuit, values, count) : NULL;
}

static bool corners_are_fewer(const struct qv_circuit *circuit)
{
    size_t steps = 0;
    for (size_t v = 0; v < circuit->input_count; v++)
        steps += (size_t)circuit->variables[v].most;
    return circuit->addend_count > 1000 && 2 * steps > 3 * (size_t)circuit->input_count;
}

static void search_corners(struct qv_circuit *circuit)
{
    struct qv_query *query = circuit->query;
    double deadline = query->deadline;
    query->deadline = (qv_now() + deadline) / 2;
    size_t count;
    size_t *goals = rank_goals(circuit, &count);
    struct qv_sat_solver *solver = count ? new_solver(circuit, goals[0], true) : NULL;
    if (solver)
        take_turns(solver, query, goals, count < CORNER_GOALS ? count : CORNER_GOALS);
    qv_sat_solver_free(solver);
    query->deadline = deadline;
}

/* Where a solution may fail to replay, the verdict would hang on which one a solver meets first,
 * and so on what it was asked before. Such a circuit shares no solver. */
static void search_region(struct qv_circuit *circuit)
{
    struct qv_query *query = circuit->query;
    size_t count;
    size_t *goals = rank_goals(circuit, &count);
    if (!count)
        return;
    bool shares =
        query->kept_solver && qv_circuit_exact(circuit) && qv_query_overflow(query) == QV_NO_NODE;
    struct qv_sat_solver *unshared = NULL;
    struct qv_sat_solver **solver = shares ? query->kept_solver : &unshared;
    if (*solver && (*solver)->circuit.addend_count <= MOST_EXCESS * circuit->addend_count &&
        covers(*solver, circuit)) {
        query->counters.solver_reuses++;
    } else {
        qv_sat_solver_free(*solver);
        *solver = new_solver(circuit, goals[0], false);
        if (!*solver)
            return;
        (*solver)->borrowed = circuit->arena;
        circuit->arena = (struct qv_arena){0};
    }
    take_turns(*solver, query, goals, count);
    qv_sat_solver_free(unshared);
}

static void solve(struct qv_query *query)
{
    struct qv_circuit circuit;
    if (qv_circuit_build(&circuit, query)) {
        if (corners_are_fewer(&circuit))
            search_corners(&circuit);
        if (!qv_query_done(query))
            search_region(&circuit);
    }
    qv_circuit_release(&circuit);
}

/* CaDiCaL's own proof is over the counters of the encoding, which the checker would have to trust
 * or derive. So what it refutes is refuted again over the gates alone, which is much quicker. */
static void solve_with_proof(struct qv_query *query)
{
    size_t count = query->goal_count;
    const struct qv_goal *goals = qv_arena_copy(&query->arena, query->goals, count, sizeof *goals);
    if (!goals) {
        qv_query_give_up(query, "out of memory");
        return;
    }
    solve(query);
    bool refuted = qv_query_done(query) && !query->falsified;
    memcpy(query->goals, goals, count * sizeof *goals);
    if (refuted)
        qv_binary_prove(query);
}

void qv_sat_run(struct qv_query *query)
{
    qv_bounds_narrow(query);
    qv_query_close_by_ranges(query);
    if (!qv_query_done(query))
        (query->proof ? solve_with_proof : solve)(query);
}
