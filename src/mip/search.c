#include "mip/search.h"

#include "mip/adviser.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_EXCLUSIONS = 256 };

struct search {
    struct qv_arena arena;
    struct qv_query *query;
    struct qv_counters *counters;
    struct qv_listener listener;
    double *input;
    size_t exclusion_count;
    struct qv_exclusion exclusions[MOST_EXCLUSIONS];

    struct qv_encoding encoding;
    struct qv_adviser adviser;
};

static void offer(struct search *search, const double *solution)
{
    struct qv_query *query = search->query;
    double before = query->best_margin;
    memcpy(search->input, query->best, query->graph->nodes[0].size * sizeof *search->input);
    qv_encoding_input(&search->encoding, solution, search->input);
    if (qv_query_offer(query, search->input) || query->best_margin < before)
        search->listener.notify(search->listener.context, query);
}

static bool float_softmax(const struct qv_query *query)
{
    return !query->property.logits && query->graph->head.softmax == QV_SOFTMAX_FLOAT;
}

/* Whether inputs can be ruled out one by one: they are whole, and the device computes just what the
 * evaluator does. */
static bool replay_settles(const struct qv_query *query)
{
    return query->graph->integer && query->graph->nodes[0].integer && !float_softmax(query);
}

/* Whether a node holds just the input that was offered last. */
static bool replayed_all(const struct search *search, const struct qv_relaxation *relaxation)
{
    const struct qv_query *query = search->query;
    if (!replay_settles(query) || query->overflowed != QV_NO_NODE)
        return false;
    for (size_t i = 0; i < query->graph->nodes[0].size; i++) {
        int column = search->encoding.values[0][i].column;
        if (column == QV_NONE ? query->ranges.lower[0][i] < query->ranges.upper[0][i]
                              : relaxation->lower[column] < relaxation->upper[column])
            return false;
    }
    return true;
}

/* The rounded point of a relaxation is often a counterexample, long before the search gets to it.
 */
static const struct qv_advice *advise(void *context, const struct qv_relaxation *relaxation)
{
    static const struct qv_advice stop = {.infeasible = true};
    struct search *search = context;
    if (relaxation->round == 0)
        offer(search, relaxation->value);
    return search->query->falsified || (relaxation->round == 0 && replayed_all(search, relaxation))
               ? &stop
               : qv_adviser_run(&search->adviser, relaxation);
}

/* CBC loses a solution that costs exactly the cutoff, so that lies above 0 by more than its errors,
 * and below 1 if the cost is whole. The search for a real point that replays keeps as far below. */
static double choose_cutoff(const struct qv_encoding *encoding, const struct qv_goal *goal)
{
    const struct qv_program *program = &encoding->program;
    double reach = 0;
    for (int c = 0; c < program->count; c++)
        reach += fabs(program->columns[c].cost) *
                 (program->columns[c].range.upper - program->columns[c].range.lower);
    bool whole = true;
    for (size_t r = 0; r < goal->row_count; r++)
        whole &= goal->rows[r].integer;
    if (whole)
        return qv_min(0.01 + 1e-5 * reach, 0.5);
    return (encoding->request.inner ? -1 : 1) * (1e-6 + 1e-5 * reach);
}

static enum qv_answer call_solver(struct search *search, double cutoff)
{
    const struct qv_program *program = &search->encoding.program;
    double *solution = QV_NEW(&search->encoding.arena, double, (size_t)program->count);
    double *start = QV_NEW(&search->encoding.arena, double, (size_t)program->count);
    enum qv_answer answer = QV_ANSWER_FAILED;
    if (qv_adviser_init(&search->adviser, &search->encoding, cutoff, search->counters) &&
        solution && start) {
        qv_query_recall(search->query);
        qv_encoding_solution(&search->encoding, search->query->values, start);
        struct qv_search plan = {cutoff, search->query->settings.strong_branching, start, advise,
                                 search};
        struct qv_solver *solver = qv_solver_new(program, search->counters);
        answer = qv_solver_search(solver, &plan, solution);
        qv_solver_free(solver);
    }
    qv_adviser_release(&search->adviser);
    if (answer == QV_ANSWER_FOUND)
        offer(search, solution);
    if (answer == QV_ANSWER_FAILED)
        qv_query_give_up(search->query, "the solver failed");
    return search->query->falsified ? QV_ANSWER_FOUND : answer;
}

/* A point that is found has been offered, so query->values holds its evaluation. */
static enum qv_answer solve(struct search *search, const struct qv_goal *goal, bool inner)
{
    struct qv_encoding *encoding = &search->encoding;
    struct qv_request request = {search->query,      1,     goal, search->exclusion_count,
                                 search->exclusions, inner, false};
    enum qv_answer answer = QV_ANSWER_FAILED;
    if (qv_encoding_make(encoding, &request))
        qv_encoding_aim(encoding, goal);
    if (!qv_encoding_check(encoding))
        qv_query_give_up(search->query, "%s", encoding->refusal);
    else if (encoding->program.infeasible)
        answer = QV_ANSWER_NONE;
    else
        answer = call_solver(search, choose_cutoff(encoding, goal));
    qv_encoding_release(encoding);
    return answer;
}

static bool excluded(const struct search *search, qv_id id)
{
    const double *values = search->query->values[id];
    for (size_t e = 0; e < search->exclusion_count; e++) {
        const struct qv_exclusion *exclusion = &search->exclusions[e];
        bool inside = exclusion->node == id;
        for (size_t i = 0; inside && i < search->query->graph->nodes[id].size; i++)
            inside = values[i] >= exclusion->box.lower[i] && values[i] <= exclusion->box.upper[i];
        if (inside)
            return true;
    }
    return false;
}

static bool holds_on(const struct qv_query *query, struct qv_box logits, double *scratch)
{
    size_t size = query->graph->nodes[qv_graph_last(query->graph)].size;
    qv_head_enclose(&query->graph->head, logits.lower, logits.upper, size, scratch, scratch + size);
    return qv_property_broken(&query->property,
                              (struct qv_box){query->ranges.lower[0], query->ranges.upper[0]},
                              (struct qv_box){scratch, scratch + size}, size) == QV_NEVER;
}

/* Moves each end of a box of logits out as far as the softmax's enclosure keeps the property. */
static void grow_box(const struct qv_query *query, double *lower, double *upper, double *scratch)
{
    qv_id last = qv_graph_last(query->graph);
    for (size_t k = 0; k < 2 * query->graph->nodes[last].size; k++) {
        double *end = k % 2 ? &upper[k / 2] : &lower[k / 2];
        double kept = *end;
        double move = (k % 2 ? query->ranges.upper : query->ranges.lower)[last][k / 2] - kept;
        while (move != 0) {
            *end = kept + move;
            if (holds_on(query, (struct qv_box){lower, upper}, scratch))
                break;
            *end = kept;
            move = trunc(move / 2);
        }
    }
}

/* The input that was offered last keeps the property. Rules out its logits if a softmax hid that
 * from the goal, and otherwise the input itself. */
static bool exclude(struct search *search)
{
    const struct qv_query *query = search->query;
    const struct qv_graph *graph = query->graph;
    qv_id id = qv_graph_last(graph);
    if (graph->head.softmax == QV_SOFTMAX_NONE || query->property.logits ||
        !graph->nodes[id].integer || qv_property_reads_input(&query->property) ||
        excluded(search, id))
        id = 0;
    if (search->exclusion_count == MOST_EXCLUSIONS || excluded(search, id) ||
        (id == 0 && !replay_settles(query)))
        return false;
    size_t size = graph->nodes[id].size;
    double *lower = qv_arena_copy(&search->arena, query->values[id], size, sizeof *lower);
    double *upper = qv_arena_copy(&search->arena, query->values[id], size, sizeof *upper);
    double *scratch = QV_NEW(&search->arena, double, 2 * size);
    if (qv_arena_failed(&search->arena) ||
        (float_softmax(query) && !holds_on(query, (struct qv_box){lower, upper}, scratch)))
        return false;
    if (id != 0)
        grow_box(query, lower, upper, scratch);
    search->exclusions[search->exclusion_count++] = (struct qv_exclusion){id, {lower, upper}};
    return true;
}

/* True if no counterexample reaches the case. */
static bool close_case(struct search *search, const struct qv_goal *part)
{
    struct qv_query *query = search->query;
    for (;;) {
        enum qv_answer answer = solve(search, part, false);
        if (answer != QV_ANSWER_FOUND || query->falsified || query->overflowed != QV_NO_NODE)
            return answer == QV_ANSWER_NONE;
        if (!exclude(search))
            break;
    }
    qv_query_give_up(query, "the solver's point keeps the property when it is replayed");
    if (!query->graph->integer || !query->graph->nodes[0].integer)
        solve(search, part, true);
    return false;
}

static void decide_goal(struct search *search, struct qv_goal *goal)
{
    struct qv_query *query = search->query;
    struct qv_goal cases[QV_MOST_CASES];
    size_t count = qv_goal_split(query->graph, &query->ranges, goal, &search->arena, cases);
    bool closed = count != SIZE_MAX;
    for (size_t c = 0; count != SIZE_MAX && c < count && !query->falsified; c++)
        closed &= close_case(search, &cases[c]);
    if (closed && !query->falsified)
        qv_query_close(query, goal, QV_TRUST_SOLVER);
    search->listener.notify(search->listener.context, query);
}

struct turn {
    double distance;
    size_t goal;
};

static int by_distance(const void *a, const void *b)
{
    const struct turn *first = a;
    const struct turn *second = b;
    if (first->distance != second->distance)
        return first->distance < second->distance ? -1 : 1;
    return first->goal < second->goal ? -1 : 1;
}

static void order_goals(struct qv_query *query, struct turn *turns)
{
    qv_query_recall(query);
    for (size_t g = 0; g < query->goal_count; g++)
        turns[g] = (struct turn){qv_goal_value(&query->goals[g], query->values), g};
    qsort(turns, query->goal_count, sizeof *turns, by_distance);
}

void qv_mip_search(struct qv_query *query, struct qv_counters *counters,
                   struct qv_listener listener)
{
    struct search search = {.query = query, .counters = counters, .listener = listener};
    struct turn *turns = QV_NEW(&search.arena, struct turn, query->goal_count);
    search.input = QV_NEW(&search.arena, double, query->graph->nodes[0].size);
    if (turns && search.input) {
        order_goals(query, turns);
        for (size_t t = 0; t < query->goal_count && !query->falsified; t++)
            if (!query->goals[turns[t].goal].closed)
                decide_goal(&search, &query->goals[turns[t].goal]);
    }
    qv_arena_release(&search.arena);
}
