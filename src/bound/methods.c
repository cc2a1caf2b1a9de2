#include "bound/methods.h"

#include "bound/deeppoly.h"

#include <string.h>

/* Each method starts from the ranges of the cheaper ones that it extends. Those often close every
 * goal, and they leave it fewer neurons to bound. */
static void climb(struct qv_query *query, enum qv_bounds top, bool close)
{
    for (enum qv_bounds method = QV_BOUNDS_DEEPPOLY; method <= top; method++) {
        bool extended = method == QV_BOUNDS_DEEPPOLY ||
                        (method == QV_BOUNDS_FASTC2V && top == QV_BOUNDS_OPTC2V);
        bool narrow = !(query->narrowed >> method & 1);
        if (close && qv_query_done(query) && qv_query_overflow(query) == QV_NO_NODE)
            return;
        if (method == top ? narrow || close : narrow && extended)
            qv_deeppoly_sweep(query, (struct qv_sweep){method, narrow, close, NULL});
    }
}

void qv_bounds_narrow(struct qv_query *query)
{
    enum qv_bounds bounds = (enum qv_bounds)query->settings.bounds;
    climb(query, bounds == QV_BOUNDS_AUTO ? QV_BOUNDS_DEEPPOLY : bounds, false);
}

void qv_fastc2v_run(struct qv_query *query)
{
    climb(query, QV_BOUNDS_FASTC2V, true);
}

/* With another method's ranges, only the goals get a linear program. */
static void run_programs(struct qv_query *query, enum qv_bounds method)
{
    if (query->settings.bounds == QV_BOUNDS_AUTO || query->settings.bounds == (int)method) {
        climb(query, method, true);
        return;
    }
    qv_bounds_narrow(query);
    qv_deeppoly_sweep(query, (struct qv_sweep){method, .close = true});
}

void qv_lp_run(struct qv_query *query)
{
    run_programs(query, QV_BOUNDS_LP);
}

/* The last sum that neurons of a hidden layer read, or 0. */
static qv_id last_hidden_sum(const struct qv_graph *graph)
{
    qv_id id = qv_graph_last(graph);
    while (id > 0 && graph->nodes[id].kind != QV_AFFINE)
        id--;
    while (id > 0 && graph->nodes[id].kind == QV_AFFINE)
        id--;
    while (id > 0 && graph->nodes[id].kind != QV_AFFINE)
        id--;
    return id;
}

/* Tries a goal again on ranges of its own, which need to hold only where it is reached. */
static bool close_within(const struct qv_query *query, const struct qv_goal *goal, qv_id sum)
{
    const struct qv_graph *graph = query->graph;
    struct qv_arena arena = {0};
    struct qv_goal own = *goal;
    struct qv_query trial = *query;
    struct qv_proof_block *block = qv_proof_draft(query->proof);
    trial.goals = &own;
    trial.goal_count = 1;
    if (qv_ranges_init(&trial.ranges, graph, &arena)) {
        for (qv_id id = 0; id < graph->count; id++) {
            size_t bytes = graph->nodes[id].size * sizeof(double);
            memcpy(trial.ranges.lower[id], query->ranges.lower[id], bytes);
            memcpy(trial.ranges.upper[id], query->ranges.upper[id], bytes);
            if (query->ranges.band[id])
                memcpy(trial.ranges.band[id], query->ranges.band[id], bytes);
        }
        qv_deeppoly_assume(&trial, sum, block);
    }
    if (own.closed)
        qv_proof_goal(qv_proof_root(query->proof), (size_t)(goal - query->goals), block);
    else
        qv_proof_discard(block);
    qv_arena_release(&arena);
    return own.closed;
}

/* The farthest goal goes first, as the others are no use while it stays open. */
static void close_near_misses(struct qv_query *query)
{
    qv_id sum = last_hidden_sum(query->graph);
    while (sum && !qv_query_done(query) && !qv_query_expired(query)) {
        struct qv_goal *farthest = NULL;
        for (struct qv_goal *goal = query->goals; goal < query->goals + query->goal_count; goal++)
            if (!goal->closed && (!farthest || goal->bound < farthest->bound))
                farthest = goal;
        if (!farthest || farthest->row_count != 1 ||
            !(farthest->bound < 0 && isfinite(farthest->bound)) ||
            !close_within(query, farthest, sum))
            return;
        qv_query_close(query, farthest, QV_TRUST_SOUND);
    }
}

void qv_optc2v_run(struct qv_query *query)
{
    run_programs(query, QV_BOUNDS_OPTC2V);
    if (query->settings.bounds == QV_BOUNDS_AUTO && !query->graph->loops &&
        qv_query_overflow(query) == QV_NO_NODE)
        close_near_misses(query);
}
