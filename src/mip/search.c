#include "mip/search.h"

#include "ir/rank.h"

#include <stdlib.h>

enum { MOST_EXCLUSIONS = 256 };

struct search {
    struct qv_arena arena;
    const struct qv_session *session;
    struct qv_query *query;
    size_t exclusion_count;
    struct qv_exclusion exclusions[MOST_EXCLUSIONS];
};

static enum qv_solver_answer solve(const struct search *search, const struct qv_goal *goal,
                                   bool inner)
{
    struct qv_request request = {.query = search->query,
                                 .goal_count = 1,
                                 .goals = goal,
                                 .exclusion_count = search->exclusion_count,
                                 .exclusions = search->exclusions,
                                 .inner = inner};
    return qv_attempt_run(search->session, &request);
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
    size_t size = qv_graph_output_size(query->graph);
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

/* The input that was offered last did not falsify. Rules out its logits if a softmax hid that
 * from the goal, and otherwise the input itself. */
static bool exclude(struct search *search)
{
    const struct qv_query *query = search->query;
    const struct qv_graph *graph = query->graph;
    qv_id id = qv_graph_last(graph);
    /* Under ideal arithmetic an input may break the property without that being confirmed. */
    if (qv_property_judge(&query->property, query->values[0], query->scores, graph->nodes[id].size)
            .broken)
        return false;
    if (graph->head.softmax == QV_SOFTMAX_NONE || query->property.logits ||
        !graph->nodes[id].integer || qv_property_reads_input(&query->property) ||
        excluded(search, id))
        id = 0;
    if (search->exclusion_count == MOST_EXCLUSIONS || excluded(search, id) ||
        (id == 0 && !qv_replay_settles(query)))
        return false;
    size_t size = graph->nodes[id].size;
    double *lower = qv_arena_copy(&search->arena, query->values[id], size, sizeof *lower);
    double *upper = qv_arena_copy(&search->arena, query->values[id], size, sizeof *upper);
    double *scratch = QV_NEW(&search->arena, double, 2 * size);
    if (qv_arena_failed(&search->arena) ||
        (qv_softmax_rounds(query) && !holds_on(query, (struct qv_box){lower, upper}, scratch)))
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
        enum qv_solver_answer answer = solve(search, part, false);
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
    search->session->notify(search->session->context, query);
}

static void order_goals(struct qv_query *query, struct qv_rank *turns)
{
    qv_query_recall(query);
    for (size_t g = 0; g < query->goal_count; g++)
        turns[g] = (struct qv_rank){qv_goal_value(&query->goals[g], query->values), g};
    qsort(turns, query->goal_count, sizeof *turns, qv_rank_compare);
}

void qv_mip_search(const struct qv_session *session)
{
    struct qv_query *query = session->query;
    struct search search = {.session = session, .query = query};
    struct qv_rank *turns = QV_NEW(&search.arena, struct qv_rank, query->goal_count);
    if (turns)
        order_goals(query, turns);
    for (size_t t = 0; turns && t < query->goal_count && !query->falsified; t++)
        if (!query->goals[turns[t].goal].closed)
            decide_goal(&search, &query->goals[turns[t].goal]);
    qv_arena_release(&search.arena);
}
