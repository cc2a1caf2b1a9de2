/* The fixed point lies within the first ranges by strong monotonicity. If it lies within some
 * ranges, then each of its neurons lies in its triangle, so it lies within the next. One may stop
 * after any round. */
#include "equilibrium/linear.h"

#include "equilibrium/narrow.h"

enum {
    MOST_ROUNDS = 60,
    NARROWED = 1 << 16, /* in query->narrowed, above the bits of --bounds */
};

/* Another round follows one that took this share off the neurons' triangles. */
#define WORTHWHILE 0.003

static double total_height(struct qv_spans spans, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        if (qv_spans_straddle(spans, i))
            total += qv_spans_height(spans, i);
    return total;
}

static void bound_goals(struct qv_system *system, const struct qv_narrower *narrower,
                        struct qv_claim *claim, bool closed_too)
{
    struct qv_query *query = system->query;
    struct qv_spans spans = {system->lower, system->upper};
    for (size_t g = 0; g < query->goal_count && !qv_query_expired(query); g++) {
        struct qv_goal *goal = &query->goals[g];
        if (goal->closed && !closed_too)
            continue;
        qv_system_aim(system, goal);
        for (size_t r = 0; r < goal->row_count && system->neurons + r < system->size; r++) {
            qv_narrower_substitute(narrower, r, claim);
            qv_query_raise(query, goal, qv_claim_least(system, spans, claim));
        }
    }
}

static void narrow_system(struct qv_system *system, bool hasty)
{
    struct qv_query *query = system->query;
    struct qv_spans spans = {system->lower, system->upper};
    struct qv_narrower narrower = qv_narrower_new(system, &system->arena);
    struct qv_claim claim = qv_claim_new(system, &system->arena);
    if (qv_arena_failed(&system->arena)) {
        qv_query_give_up(query, "out of memory");
        return;
    }
    double before = INFINITY;
    for (int round = 0; !qv_query_expired(query) && qv_narrower_slant(&narrower, spans); round++) {
        double height = total_height(spans, system->neurons);
        bool last = round == MOST_ROUNDS || !(height < before * (1 - WORTHWHILE));
        if (last || (hasty && round > 0))
            bound_goals(system, &narrower, &claim, !hasty);
        if (last || (hasty && qv_query_done(query)) || !qv_narrower_run(&narrower, spans, NULL))
            break;
        before = height;
    }
    qv_system_publish(system);
    query->narrowed |= NARROWED;
}

static void narrow_fully(struct qv_system *system)
{
    narrow_system(system, false);
}

static void narrow_hastily(struct qv_system *system)
{
    narrow_system(system, true);
}

void qv_linear_run(struct qv_query *query)
{
    qv_system_visit(query, narrow_fully);
}

void qv_linear_glance(struct qv_query *query)
{
    qv_system_visit(query, narrow_hastily);
}

struct qv_system *qv_linear_prepare(struct qv_query *query)
{
    if (!query->graph->loops || !(query->narrowed & NARROWED))
        qv_linear_glance(query);
    if (!query->graph->loops || qv_query_done(query) || qv_query_expired(query))
        return NULL;
    qv_id id = qv_graph_last(query->graph);
    while (query->graph->nodes[id].kind != QV_LOOP)
        id--;
    return qv_system_new(query, id);
}
