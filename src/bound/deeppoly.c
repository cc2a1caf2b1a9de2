#include "bound/deeppoly.h"

#include "base/clock.h"
#include "bound/deeppoly_sweep.h"

/* A cautious guess at the speed of a backward pass, for planning. */
#define WORK_PER_SECOND 3e8
#define MOST_BYTES ((size_t)640 << 20)

/* Whether a narrower range could give a table better lines, or give the cuts of the next layer a
 * smaller box. */
static bool matters(const struct qv_deeppoly *deeppoly, const struct qv_table *table,
                    struct qv_range range)
{
    size_t piece = qv_table_find(table, range.lower);
    bool cuts =
        deeppoly->sweep.method == QV_BOUNDS_FASTC2V || deeppoly->sweep.method == QV_BOUNDS_OPTC2V;
    return piece != qv_table_find(table, range.upper) ||
           (cuts && table->slope && table->slope[piece] != 0);
}

/* Lists the elements of a sum whose ranges matter to a later neuron, or to an overflow. */
static size_t list_targets(struct qv_deeppoly *deeppoly, qv_id id)
{
    const struct qv_graph *graph = deeppoly->graph;
    size_t size = graph->nodes[id].size;
    struct qv_range limit = qv_node_limit(&graph->nodes[id]);
    bool softmax = id == qv_graph_last(graph) && graph->head.softmax != QV_SOFTMAX_NONE;
    for (size_t i = 0; i < size; i++)
        deeppoly->wanted[i] =
            softmax || !qv_range_inside(qv_ranges_at(deeppoly->ranges, id, i), limit);
    for (size_t n = id + 1; n < graph->count; n++) {
        const struct qv_node *user = &graph->nodes[n];
        if (user->kind == QV_AFFINE || qv_node_source(user, 0) != id)
            continue;
        for (size_t i = 0; i < size; i++)
            deeppoly->wanted[i] |=
                user->kind == QV_MAX ||
                matters(deeppoly, qv_node_table(user, i), qv_ranges_at(deeppoly->ranges, id, i));
    }
    size_t count = 0;
    for (uint32_t i = 0; i < size; i++)
        if (deeppoly->wanted[i] && deeppoly->ranges->lower[id][i] < deeppoly->ranges->upper[id][i])
            deeppoly->targets[count++] = i;
    return count;
}

/* Writes the step for one lane's bound on an element, if it narrows that: from below in an even
 * lane, else from above. `multiple` is that of the row of the goal which the sweep is within. */
static void record_end(struct qv_deeppoly *deeppoly, int lane, qv_id id, size_t index, double bound,
                       double multiple)
{
    struct qv_range range = qv_ranges_at(deeppoly->ranges, id, index);
    if (!qv_deeppoly_traced(deeppoly) || !(bound > (lane % 2 ? -range.upper : range.lower)))
        return;
    struct qv_proof *proof = deeppoly->query->proof;
    struct qv_proof_factor fact = {QV_FACT_ROW(0), (float)multiple};
    qv_trace_write(deeppoly->trace, lane,
                   multiple > 0 ? deeppoly->sweep.within : qv_proof_root(proof),
                   (struct qv_proof_bound){.flags = lane % 2 ? QV_BOUND_MOST : QV_BOUND_LEAST,
                                           .target = qv_proof_element(proof, id, index),
                                           .fact_count = multiple > 0,
                                           .facts = &fact});
}

static void narrow_element(struct qv_deeppoly *deeppoly, qv_id id, size_t index, double lower,
                           double upper)
{
    struct qv_range range = {lower, upper};
    if (deeppoly->graph->nodes[id].integer)
        range = (struct qv_range){ceil(lower), floor(upper)};
    qv_ranges_narrow(deeppoly->ranges, id, index, range);
}

static double narrow_batch(struct qv_deeppoly *deeppoly, qv_id id, const uint32_t *targets,
                           size_t count, qv_id stop)
{
    count = count < QV_LANES / 2 ? count : QV_LANES / 2;
    for (size_t k = 0; k < count; k++) {
        qv_deeppoly_seed(deeppoly, 2 * (int)k, id, targets[k], 1);
        qv_deeppoly_seed(deeppoly, 2 * (int)k + 1, id, targets[k], -1);
    }
    double bounds[QV_LANES];
    if (!deeppoly->choosing)
        qv_proof_narrow(qv_proof_root(deeppoly->query->proof), id, targets, count, stop);
    double work = qv_deeppoly_bound(deeppoly, stop, 1, bounds);
    for (int lane = 0; lane < 2 * (int)count; lane++)
        record_end(deeppoly, lane, id, targets[lane / 2], bounds[lane], 0);
    for (size_t k = 0; k < count; k++)
        narrow_element(deeppoly, id, targets[k], bounds[2 * k], -bounds[2 * k + 1]);
    return work;
}

/* A node's share of the time that is left. */
static double seconds_for(const struct qv_deeppoly *deeppoly, qv_id id)
{
    return (deeppoly->query->deadline - qv_now()) /
           qv_max(1, (double)(deeppoly->graph->count - id) / 4);
}

/* The earliest node that this one's share of the time lets substitution reach, judged by a batch
 * from its middle. */
static qv_id plan_stop(struct qv_deeppoly *deeppoly, qv_id id, size_t count)
{
    const struct qv_graph *graph = deeppoly->graph;
    double batches = ceil(2.0 * (double)count / QV_LANES);
    double budget = seconds_for(deeppoly, id) * WORK_PER_SECOND;
    if (batches * graph->products <= budget)
        return 0;
    qv_id stop = 0;
    while (stop + 4 < id && batches * narrow_batch(deeppoly, id, deeppoly->targets + count / 2,
                                                   count - count / 2, stop) >
                                budget)
        stop += (id - stop + 3) / 4;
    return stop;
}

/* Intervals are exact for a sum of elements that vary independently. */
static bool reads_only_input(const struct qv_graph *graph, const struct qv_node *node)
{
    if (node->affine.term_count != 1)
        return node->affine.term_count == 0;
    qv_id source = node->affine.terms[0].source;
    while (graph->nodes[source].kind == QV_MAP)
        source = graph->nodes[source].map.source;
    return source == 0;
}

/* Bounds what still matters again with chosen multipliers, while half of the node's time lasts. */
static void narrow_by_choice(struct qv_deeppoly *deeppoly, qv_id id)
{
    double end = qv_now() + seconds_for(deeppoly, id) / 2;
    size_t count = list_targets(deeppoly, id);
    deeppoly->choosing = count && qv_chooser_extend(deeppoly->chooser, id);
    for (size_t done = 0; deeppoly->choosing && done < count && qv_now() < end;
         done += QV_LANES / 2)
        narrow_batch(deeppoly, id, deeppoly->targets + done, count - done, 0);
    deeppoly->choosing = false;
}

/* Returns whether it tried to narrow anything. */
static bool narrow_sum(struct qv_deeppoly *deeppoly, qv_id id)
{
    const struct qv_node *node = &deeppoly->graph->nodes[id];
    if (node->kind != QV_AFFINE ||
        (!deeppoly->ranges->subset && reads_only_input(deeppoly->graph, node)))
        return false;
    size_t count = list_targets(deeppoly, id);
    qv_id stop = count ? plan_stop(deeppoly, id, count) : 0;
    for (size_t done = 0; done < count && !qv_query_expired(deeppoly->query); done += QV_LANES / 2)
        narrow_batch(deeppoly, id, deeppoly->targets + done, count - done, stop);
    if (deeppoly->chooser && stop == 0)
        narrow_by_choice(deeppoly, id);
    return count > 0;
}

static bool prepare(struct qv_deeppoly *deeppoly, struct qv_query *query, struct qv_sweep sweep)
{
    const struct qv_graph *graph = query->graph;
    *deeppoly = (struct qv_deeppoly){query, graph, &query->ranges, .arena = {.limit = MOST_BYTES},
                                     .sweep = sweep};
    size_t largest = 0;
    for (size_t n = 0; n < graph->count; n++)
        largest = graph->nodes[n].size > largest ? graph->nodes[n].size : largest;
    struct qv_arena *arena = &deeppoly->arena;
    deeppoly->wanted = QV_NEW(arena, bool, largest);
    deeppoly->targets = QV_NEW(arena, uint32_t, largest);
    deeppoly->recorded = QV_NEW(arena, bool, query->goal_count);
    for (size_t g = 0; deeppoly->recorded && g < query->goal_count; g++)
        deeppoly->recorded[g] = query->goals[g].closed;
    deeppoly->lines = QV_NEW(arena, struct qv_lines, graph->count);
    deeppoly->backward = qv_backward_new(graph, &query->ranges, deeppoly->lines, arena);
    if (deeppoly->backward && sweep.method != QV_BOUNDS_DEEPPOLY)
        deeppoly->chooser = qv_chooser_new(query, deeppoly->lines, sweep.method, arena);
    if (deeppoly->chooser && query->proof)
        deeppoly->trace = qv_trace_new(query, deeppoly->backward, arena);
    return !qv_arena_failed(arena);
}

/* Narrows the nodes in order and draws their lines. False if time or memory ran out first. */
static bool sweep(struct qv_deeppoly *deeppoly)
{
    bool narrowed = false;
    for (qv_id id = 0; id < deeppoly->graph->count; id++) {
        if (narrowed)
            qv_ranges_step(deeppoly->ranges, deeppoly->graph, id);
        if (qv_query_expired(deeppoly->query) ||
            !qv_lines_draw(deeppoly->lines, deeppoly->graph, deeppoly->ranges, id,
                           &deeppoly->arena))
            return false;
        narrowed |= deeppoly->sweep.narrow && narrow_sum(deeppoly, id);
    }
    return true;
}

/* Narrows a sum for those inputs alone that reach a goal. There its row is at most 0, so adding any
 * positive multiple of the row to a function leaves a lower bound true. The multiple makes the
 * row's own gap cost a fixed part of the range. */
static void narrow_within(struct qv_deeppoly *deeppoly, qv_id id, const struct qv_goal *goal)
{
    const struct qv_row *row = goal->rows;
    size_t count = 2 * list_targets(deeppoly, id);
    deeppoly->choosing = qv_chooser_extend(deeppoly->chooser, (qv_id)deeppoly->graph->count);
    for (size_t done = 0; deeppoly->choosing && done < count && !qv_query_expired(deeppoly->query);
         done += QV_LANES) {
        int used = count - done < QV_LANES ? (int)(count - done) : QV_LANES;
        const uint32_t *targets = deeppoly->targets + done / 2;
        double multiples[QV_LANES];
        double bounds[QV_LANES];
        for (int lane = 0; lane < used; lane++) {
            struct qv_range range = qv_ranges_at(deeppoly->ranges, id, targets[lane / 2]);
            double multiple = multiples[lane] = exp2(
                qv_clamp(floor(log2((range.lower - range.upper) / (6 * goal->bound))), -60, 60));
            qv_deeppoly_seed(deeppoly, lane, id, targets[lane / 2], lane % 2 ? -1 : 1);
            for (size_t k = 0; k < row->count; k++)
                qv_deeppoly_seed(deeppoly, lane, row->entries[k].node, row->entries[k].index,
                                 multiple * row->entries[k].weight);
        }
        qv_deeppoly_bound(deeppoly, 0, 1, bounds);
        for (int lane = 0; lane < used; lane++) {
            bounds[lane] = qv_below(bounds[lane] + multiples[lane] * row->constant);
            record_end(deeppoly, lane, id, targets[lane / 2], bounds[lane], multiples[lane]);
            if (lane % 2)
                narrow_element(deeppoly, id, targets[lane / 2], bounds[lane - 1], -bounds[lane]);
        }
    }
}

void qv_deeppoly_assume(struct qv_query *query, qv_id id, struct qv_proof_block *block)
{
    struct qv_deeppoly deeppoly;
    struct qv_sweep what = {QV_BOUNDS_OPTC2V, .within = block};
    if (prepare(&deeppoly, query, what) && sweep(&deeppoly))
        narrow_within(&deeppoly, id, query->goals);
    qv_arena_release(&deeppoly.arena);
    qv_ranges_propagate(&query->ranges, query->graph, id + 1);
    qv_proof_propagate(block);
    if (prepare(&deeppoly, query, what) && sweep(&deeppoly))
        qv_deeppoly_close_again(&deeppoly);
    qv_arena_release(&deeppoly.arena);
}

void qv_deeppoly_sweep(struct qv_query *query, struct qv_sweep what)
{
    struct qv_deeppoly deeppoly;
    if (qv_query_declines_loops(query))
        return;
    if (prepare(&deeppoly, query, what) && sweep(&deeppoly) && what.close)
        qv_deeppoly_close(&deeppoly);
    query->narrowed |= (unsigned)what.narrow << what.method;
    if (qv_arena_failed(&deeppoly.arena))
        qv_query_give_up(query, "the bounds need more than %zu MiB", MOST_BYTES >> 20);
    qv_arena_release(&deeppoly.arena);
}

void qv_deeppoly_narrow(struct qv_query *query)
{
    qv_deeppoly_sweep(query, (struct qv_sweep){QV_BOUNDS_DEEPPOLY, .narrow = true});
}

void qv_deeppoly_run(struct qv_query *query)
{
    qv_deeppoly_sweep(query, (struct qv_sweep){QV_BOUNDS_DEEPPOLY, .narrow = true, .close = true});
}
