/* The fixed point lies within the first ranges by strong monotonicity. If it lies within some
 * ranges, then each of its neurons lies in its triangle, so it lies within the next. One may stop
 * after any round. */
#include "equilibrium/linear.h"

#include "equilibrium/inflate.h"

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

static void bound_goal(struct qv_system *system, const struct qv_narrower *narrower,
                       struct qv_loop_claim *claim, size_t number)
{
    struct qv_query *query = system->query;
    struct qv_goal *goal = &query->goals[number];
    qv_system_aim(system, goal);
    for (size_t r = 0; r < system->rows; r++) {
        qv_narrower_substitute(narrower, r, claim);
        double least =
            qv_loop_claim_least(system, (struct qv_spans){system->lower, system->upper}, claim);
        if (least > 0 && !goal->closed && query->proof) {
            struct qv_proof_block *draft = qv_proof_draft(query->proof);
            qv_system_record_refutation(draft, system, claim);
            qv_proof_goal(qv_proof_root(query->proof), number, draft);
        }
        qv_query_raise(query, goal, least);
    }
}

static void narrow_system(struct qv_system *system, bool hasty)
{
    struct qv_query *query = system->query;
    struct qv_spans spans = {system->lower, system->upper};
    struct qv_narrower narrower = qv_narrower_new(system, &system->arena);
    struct qv_loop_claim claim = qv_loop_claim_new(system, &system->arena);
    if (qv_arena_failed(&system->arena)) {
        qv_query_give_up(query, "out of memory");
        return;
    }
    narrower.thorough = !hasty;
    double before = INFINITY;
    for (int round = 0; !qv_query_expired(query) && qv_narrower_slant(&narrower, spans); round++) {
        if (round == 0 && !(query->proof && query->narrowed & NARROWED) &&
            qv_inflate_run(system, &narrower))
            continue;
        double height = total_height(spans, system->neurons);
        bool last = round == MOST_ROUNDS || !(height < before * (1 - WORTHWHILE));
        for (size_t g = 0; (last || (hasty && round > 0)) && g < query->goal_count; g++)
            if (!(hasty && query->goals[g].closed) && !qv_query_expired(query))
                bound_goal(system, &narrower, &claim, g);
        if (last || (hasty && qv_query_done(query)) ||
            !qv_narrower_run(&narrower, spans, NULL, qv_proof_root(query->proof)))
            break;
        qv_system_reckon(system, spans.lower, spans.upper);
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
