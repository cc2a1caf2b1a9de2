/* The engines `learn` and `binary`: turns of the native search on each goal, and for `binary` also
 * of the attack and of splitting the inputs.
 *
 * Turns are measured in work, not time, so a seed repeats its run. They start at about the cost of
 * building the circuit and double, which keeps easy queries quick whichever side decides them. */
#include "sat/ascent.h"
#include "sat/record.h"
#include "sat/sat.h"
#include "sat/split.h"
#include "sat/swarm.h"

/* Searches beyond this many, or fewer on a large circuit, wait for a place. That bounds memory. */
enum { MOST_SEARCHES = 16 };
#define LONGEST_TURN ((uint64_t)1 << 24)

struct contest {
    struct qv_circuit circuit;
    size_t *goals; /* that a search may still decide, nearest first */
    size_t count;
    struct qv_learner *learners[MOST_SEARCHES]; /* for the first of them */
    int32_t *values;
};

static bool over(const struct contest *contest)
{
    const struct qv_query *query = contest->circuit.query;
    return qv_query_done(query) || qv_query_expired(query);
}

static void retire(struct contest *contest, size_t place)
{
    qv_learner_free(contest->learners[place]);
    contest->count--;
    for (size_t k = place; k < contest->count; k++)
        contest->goals[k] = contest->goals[k + 1];
    for (size_t k = place; k < MOST_SEARCHES; k++)
        contest->learners[k] = k + 1 < MOST_SEARCHES ? contest->learners[k + 1] : NULL;
}

/* False if the goal needs no further turn. */
static bool search_goal(struct contest *contest, size_t place, uint64_t work)
{
    struct qv_circuit *circuit = &contest->circuit;
    struct qv_query *query = circuit->query;
    size_t goal = contest->goals[place];
    struct qv_learner **learner = &contest->learners[place];
    if (!*learner)
        *learner = qv_learner_new(circuit, goal, contest->values);
    enum qv_learner_answer answer = QV_EXHAUSTED;
    if (*learner) {
        uint64_t before = (*learner)->conflicts;
        answer = qv_learner_search(*learner, work, contest->values);
        query->counters.nodes += (*learner)->conflicts - before;
    }
    if (answer == QV_REFUTED)
        qv_query_close(query, &query->goals[goal], QV_TRUST_SOUND);
    else if (answer == QV_REACHED)
        qv_circuit_offer_solution(circuit, contest->values);
    else if (answer == QV_EXHAUSTED)
        qv_query_give_up(query, "the search ran out of memory");
    return answer == QV_UNDECIDED;
}

/* Gives `work` to each goal. A proof needs them all, so with `eager` the first that holds out ends
 * the turn. */
static void search(struct contest *contest, uint64_t work, bool eager)
{
    size_t places = 2 * (size_t)QV_CIRCUIT_MOST_ADDENDS / (contest->circuit.addend_count + 1) + 1;
    places = places < MOST_SEARCHES ? places : MOST_SEARCHES;
    for (size_t k = 0; k < contest->count && k < places && !over(contest);) {
        if (!search_goal(contest, k, work))
            retire(contest, k);
        else if (eager)
            return;
        else
            k++;
    }
}

static bool start(struct contest *contest, struct qv_query *query)
{
    struct qv_circuit *circuit = &contest->circuit;
    struct qv_sat_record *record = qv_sat_record_new(circuit, query);
    bool built = qv_circuit_build(circuit, query);
    circuit->record = record;
    if (!built)
        return false;
    contest->values = QV_NEW(&circuit->arena, int32_t, circuit->variable_count);
    if (contest->values)
        contest->goals = qv_circuit_rank_goals(circuit, contest->values, &contest->count);
    if (!contest->goals)
        qv_query_give_up(query, "out of memory");
    return contest->goals != NULL;
}

static void finish(struct contest *contest)
{
    for (size_t k = 0; k < MOST_SEARCHES; k++)
        qv_learner_free(contest->learners[k]);
    qv_sat_record_finish(contest->circuit.record);
    qv_circuit_release(&contest->circuit);
}

static uint64_t longer(uint64_t work)
{
    return work < LONGEST_TURN ? 2 * work : work;
}

void qv_learn_run(struct qv_query *query)
{
    struct contest contest = {0};
    qv_query_close_by_ranges(query);
    if (!qv_query_done(query) && start(&contest, query))
        for (uint64_t work = 1 << 16; contest.count && !over(&contest); work = longer(work))
            search(&contest, work, false);
    finish(&contest);
}

/* The attack finds nearly all that it ever will in its first flights, so the search's share grows.
 * A goal that needs most of what its sum can gain is probably out of reach, and then the search
 * goes first. */
static void alternate(struct contest *contest, bool attack)
{
    enum { FIRST_STEPS = 16, MOST_STEPS = 256, EAGER_ROUNDS = 3, SPLIT_SHARE = 8 };
    struct qv_circuit *circuit = &contest->circuit;
    uint64_t step = circuit->addend_count + 8 * (uint64_t)circuit->variable_count;
    if (contest->count && qv_circuit_distance(circuit, contest->goals[0], contest->values) > 0.7)
        search(contest, 3 * step, true);
    if (over(contest))
        return;
    struct qv_swarm *swarm = attack ? qv_swarm_new(circuit, contest->goals, contest->count) : NULL;
    struct qv_splitter *splitter = NULL;
    int steps = FIRST_STEPS;
    for (uint64_t round = 0; contest->count && !over(contest); round++) {
        bool eager = round < EAGER_ROUNDS;
        if (swarm)
            qv_swarm_fly(swarm, steps);
        if (swarm && !eager)
            qv_swarm_offer_best(swarm);
        uint64_t work = (uint64_t)steps * step * (8 + round) / 16;
        if (round == 0 && !over(contest))
            splitter = qv_splitter_new(circuit);
        if (splitter && !over(contest) && !qv_splitter_search(splitter, SPLIT_SHARE * work))
            splitter = NULL;
        search(contest, eager ? work : work / contest->count, eager);
        steps *= steps < MOST_STEPS ? 2 : 1;
    }
}

void qv_binary_run(struct qv_query *query)
{
    struct contest contest = {0};
    qv_query_close_by_ranges(query);
    if (qv_query_done(query))
        return;
    if (start(&contest, query))
        alternate(&contest, true);
    else
        qv_ascent_run(query, 1 << 10);
    finish(&contest);
}

void qv_binary_prove(struct qv_query *query)
{
    struct contest contest = {0};
    if (start(&contest, query))
        alternate(&contest, false);
    finish(&contest);
}

bool qv_binary_suits(const struct qv_query *query)
{
    enum { MOST_LEVELS = 4 };
    const struct qv_graph *graph = query->graph;
    size_t coarse = 0;
    size_t fine = 0;
    qv_id last_sum = qv_graph_last(graph);
    while (last_sum > 0 && graph->nodes[last_sum].kind != QV_AFFINE)
        last_sum--;
    for (qv_id id = 1; id < last_sum; id++) {
        const struct qv_node *node = &graph->nodes[id];
        if (node->kind != QV_MAP || node->map.source == 0)
            continue;
        const struct qv_table *table = node->map.tables;
        if (table->slope)
            return false;
        *(table->pieces <= MOST_LEVELS ? &coarse : &fine) += node->size;
    }
    return coarse > fine;
}
