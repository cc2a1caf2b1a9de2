/* Passes that grow fourfold, in turns with the search on the ranges that they leave. */
#include "refine/refine.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "bound/methods.h"
#include "branch/branch.h"
#include "refine/pass.h"

enum { FIRST_NODES = 4000, GROWTH = 4 };

/* With fewer layers, or no more inputs, the search does better alone. With just so many layers it
 * starts, for some seconds per multiplication in the network. */
enum { FEWEST_LAYERS = 3, MOST_SPLIT_INPUTS = 32 };
#define HEAD_START 2e-7

/* A pass pays if it closes this share of the gap. The search then gets a short turn, and otherwise
 * a long one, relative to the pass. */
#define WORTHWHILE 0.12
#define SHORT_TURN 0.15
#define LONG_TURN 8

/* The most of the time that optc2v gets. */
#define CUT_SHARE 0.3

static bool over(const struct qv_query *query)
{
    return qv_query_done(query) || qv_query_expired(query);
}

/* False if the engine stopped early, as it can do no more. */
static bool run_for(struct qv_query *query, void (*engine)(struct qv_query *), double seconds)
{
    double deadline = query->deadline;
    query->deadline = qv_min(qv_now() + seconds, deadline);
    engine(query);
    bool cut_short = qv_query_expired(query);
    query->deadline = deadline;
    return cut_short;
}

/* False if there is no more to do. */
static bool search_for(struct qv_query *query, double seconds)
{
    return !over(query) && run_for(query, qv_branch_run, seconds) && !over(query);
}

static bool has_windows(const struct qv_graph *graph)
{
    for (const struct qv_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (node->kind == QV_MAX ||
            (node->kind == QV_AFFINE && node->affine.term_count && !node->affine.terms->row_start &&
             qv_window_taps(&node->affine.terms->window) > 1))
            return true;
    return false;
}

/* A neuron of a convolution or a pool has few inputs, so the cuts on their box pay in every layer.
 */
static bool cut_windows(struct qv_query *query)
{
    double start = qv_now();
    run_for(query, qv_optc2v_run, CUT_SHARE * (query->deadline - start));
    return search_for(query, LONG_TURN * (qv_now() - start));
}

static void take_turns(struct qv_query *query)
{
    double gap = qv_refine_pass(query, 0);
    double nodes = FIRST_NODES;
    double long_turn = 0;
    while (!over(query)) {
        double start = qv_now();
        double before = gap;
        gap = isnan(gap) ? gap : qv_refine_pass(query, nodes);
        /* An unknown reports DeepPoly's margin, which gains much from the new ranges. */
        if (nodes > FIRST_NODES && !over(query))
            qv_deeppoly_run(query);
        double seconds = qv_now() - start;
        bool paid = gap < (1 - WORTHWHILE) * before;
        /* The search starts afresh, so its turns grow even if the passes have run out of nodes. */
        long_turn = paid ? long_turn : qv_max(LONG_TURN * seconds, GROWTH * long_turn);
        double turn = paid ? SHORT_TURN * seconds : long_turn;

        /* The last pass is sized to end in time. A smaller one would gain nothing, and nor would a
         * shorter turn after a pass that has not paid. */
        double rest = query->deadline - qv_now() - turn;
        double growth = 0.85 * rest / seconds;
        bool last = growth <= 1 || isnan(gap) || (!paid && rest < turn);
        if (!search_for(query, last ? INFINITY : turn))
            return;
        nodes *= growth > 3 * GROWTH ? GROWTH : growth;
    }
}

/* The maps that something other than the output reads. */
static size_t hidden_layers(const struct qv_graph *graph)
{
    size_t layers = 0;
    for (qv_id id = 1; id < qv_graph_last(graph); id++)
        layers += graph->nodes[id].kind == QV_MAP && graph->nodes[id + 1].kind != QV_MAP;
    return layers;
}

void qv_refine_run(struct qv_query *query)
{
    if (qv_query_declines_loops(query))
        return;
    if (!query->narrowed)
        qv_deeppoly_run(query);
    bool shallow = hidden_layers(query->graph) <= FEWEST_LAYERS;
    if (over(query) || (shallow && !search_for(query, HEAD_START * query->graph->products)))
        return;
    if (!has_windows(query->graph) || cut_windows(query))
        take_turns(query);
}

bool qv_refine_suits(const struct qv_query *query)
{
    size_t inputs = qv_ranges_varying(&query->ranges, query->graph, 0);
    return inputs > MOST_SPLIT_INPUTS && hidden_layers(query->graph) >= FEWEST_LAYERS;
}
