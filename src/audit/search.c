/* An overflow is an ordinary query on the network up to the sum: can some element leave its limit?
 */
#include "audit/audit.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>

enum { ATTACKED = 8, MOST_SUSPECTS = 4096 };

/* An end of an element's range that lies beyond the limit. */
struct suspect {
    double room; /* below 0 */
    struct qv_summand summand;
    struct qv_comparison comparison;
};

struct overflow_search {
    struct qv_audit *audit;
    struct qv_audit_layer *layer;
    struct qv_arena arena;
    struct qv_graph *graph; /* ends at the sum, which cannot wrap */
    size_t count;
    struct qv_violation *violations; /* the likeliest first */
};

static int compare_suspects(const void *a, const void *b)
{
    return qv_compare_doubles(&((const struct suspect *)a)->room,
                              &((const struct suspect *)b)->room);
}

static bool list_suspects(struct overflow_search *search, size_t size)
{
    struct qv_range limit = search->layer->limit;
    struct suspect *suspects = QV_NEW(&search->arena, struct suspect, 2 * size);
    for (uint32_t i = 0; suspects && i < size; i++) {
        struct qv_range range = qv_ranges_at(search->layer->ranges, search->layer->node, i);
        if (range.upper > limit.upper)
            suspects[search->count++] = (struct suspect){
                limit.upper - range.upper, {false, i, -1}, {1, NULL, limit.upper + 1, false}};
        if (range.lower < limit.lower)
            suspects[search->count++] = (struct suspect){
                range.lower - limit.lower, {false, i, 1}, {1, NULL, 1 - limit.lower, false}};
    }
    search->violations = QV_NEW(&search->arena, struct qv_violation, search->count);
    if (!suspects || !search->violations)
        return false;
    qsort(suspects, search->count, sizeof *suspects, compare_suspects);
    for (size_t k = 0; k < search->count; k++) {
        suspects[k].comparison.summands = &suspects[k].summand;
        search->violations[k] = (struct qv_violation){1, &suspects[k].comparison};
    }
    return true;
}

static bool cut_graph(struct overflow_search *search, const struct qv_graph *whole)
{
    struct qv_graph *graph = search->graph = qv_graph_borrow(whole);
    if (!graph)
        return false;
    struct qv_node *sum = &graph->nodes[search->layer->node];
    sum->affine.bits = sum->affine.headroom = 0;
    graph->head = (struct qv_head){0};
    graph->output = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {sum->size}}};
    return qv_graph_finish(graph, search->layer->node, &(struct qv_error){0});
}

static void keep_witness(const struct overflow_search *search, const struct qv_query *query)
{
    struct qv_audit_layer *layer = search->layer;
    const struct qv_graph *graph = search->graph;
    qv_query_recall(query);
    const double *sums = query->values[qv_graph_last(graph)];
    for (size_t i = 1; i < graph->nodes[qv_graph_last(graph)].size; i++)
        if (fabs(sums[i] + 0.5) > fabs(sums[layer->element] + 0.5))
            layer->element = i;
    layer->reached = sums[layer->element];
    layer->input =
        qv_arena_copy(&search->audit->arena, query->best, graph->nodes[0].size, sizeof(double));
    if (layer->input)
        layer->overflow.outcome = QV_OUTCOME_FALSIFIED;
}

/* Asks about the first `count` suspects. */
static void ask(const struct overflow_search *search, const struct qv_lineup *lineup, size_t count,
                double deadline)
{
    const struct qv_plan *plan = search->audit->plan;
    const struct qv_ranges *ranges = search->layer->ranges;
    struct qv_audit_layer *layer = search->layer;
    struct qv_property property = {.violation_count = count, .violations = search->violations};
    struct qv_query *query =
        qv_query_new(search->graph, (struct qv_box){ranges->lower[0], ranges->upper[0]}, &property);
    if (!query)
        return;
    query->settings = plan->settings;
    query->threads = qv_options_jobs(plan->options);
    query->random.state = plan->options->seed.whole;
    struct qv_turns turns = {.query = query,
                             .deadline = deadline,
                             .trust = plan->trust,
                             .engine = &(const char *){NULL},
                             .margin = &layer->overflow.margin};
    qv_lineup_run(lineup, &turns);
    if (query->falsified) {
        keep_witness(search, query);
    } else if (count == search->count && qv_query_done(query) && query->trust >= plan->trust) {
        layer->overflow.outcome = QV_OUTCOME_VERIFIED;
        layer->accumulator = qv_range_meet(layer->accumulator, layer->limit);
    } else if (count < search->count && qv_query_done(query)) {
        snprintf(layer->overflow.reason, sizeof layer->overflow.reason,
                 "too many of its sums come near the limit to prove them all");
    } else {
        qv_finding_explain(&layer->overflow, &turns);
    }
    qv_query_free(query);
}

static void decide(const struct overflow_search *search, double deadline)
{
    const struct qv_lineup *lineup = &search->audit->plan->lineup;
    struct qv_finding *overflow = &search->layer->overflow;
    struct qv_lineup attack = {1, {qv_engine_find("attack")}};
    if (!lineup->count)
        ask(search, &attack, search->count < ATTACKED ? search->count : ATTACKED, deadline);
    if (overflow->outcome != QV_OUTCOME_UNKNOWN)
        return;
    ask(search, lineup, search->count < MOST_SUSPECTS ? search->count : MOST_SUSPECTS, deadline);
}

void qv_audit_search(struct qv_audit *audit, struct qv_audit_layer *layer, double deadline)
{
    const struct qv_graph *graph = layer->graph;
    size_t open = 0;
    for (const struct qv_audit_layer *later = layer; later < audit->layers + audit->count; later++)
        open += later->overflow.timed_out;
    double now = qv_now();
    if (!layer->overflow.timed_out || now >= deadline)
        return;
    struct overflow_search search = {.audit = audit, .layer = layer};
    snprintf(layer->overflow.reason, sizeof layer->overflow.reason, "out of memory");
    if (list_suspects(&search, graph->nodes[layer->node].size) && cut_graph(&search, graph))
        decide(&search, now + (deadline - now) / (double)open);
    qv_graph_free(search.graph);
    qv_arena_release(&search.arena);
}
