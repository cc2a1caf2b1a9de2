#include "ir/query.h"

#include "base/clock.h"
#include "ir/evaluate.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t score_count(const struct qv_graph *graph)
{
    return qv_graph_output_size(graph);
}

struct qv_query *qv_query_new(const struct qv_graph *graph, struct qv_box region,
                              const struct qv_property *property)
{
    assert(property->violation_count || property->label < score_count(graph));
    struct qv_query *query = malloc(sizeof *query);
    if (!query)
        return NULL;
    *query = (struct qv_query){.graph = graph,
                               .property = *property,
                               .settings = qv_settings_initial(),
                               .deadline = INFINITY,
                               .threads = 1,
                               .trust = QV_TRUST_SOUND,
                               .least_margin = -INFINITY,
                               .best_margin = INFINITY,
                               .overflowed = QV_NO_NODE};
    struct qv_arena *arena = &query->arena;
    query->values = qv_values_new(graph, arena);
    query->scores = QV_NEW(arena, double, 3 * score_count(graph));
    query->best = qv_arena_copy(arena, region.lower, graph->nodes[0].size, sizeof(double));
    query->goals = qv_goals_new(graph, property, arena, &query->goal_count);
    if (!qv_ranges_init(&query->ranges, graph, arena) || !query->goals || !query->best) {
        qv_query_free(query);
        return NULL;
    }
    for (size_t i = 0; i < graph->nodes[0].size; i++) {
        assert(region.lower[i] <= region.upper[i]);
        query->ranges.lower[0][i] = region.lower[i];
        query->ranges.upper[0][i] = region.upper[i];
        query->best[i] = region.lower[i] / 2 + region.upper[i] / 2;
    }
    for (qv_id id = 1; id < graph->count; id++) {
        bool inhabited = qv_ranges_step(&query->ranges, graph, id);
        assert(inhabited || qv_ranges_overflow(&query->ranges, graph) < id);
        (void)inhabited;
    }
    return query;
}

void qv_query_free(struct qv_query *query)
{
    if (query)
        qv_arena_release(&query->arena);
    free(query);
}

/* Encloses the scores that the property reads, given a box of logits. */
static struct qv_box enclose_scores(const struct qv_query *query, const struct qv_ranges *ranges)
{
    const struct qv_graph *graph = query->graph;
    qv_id last = qv_graph_last(graph);
    struct qv_box logits = {ranges->lower[last], ranges->upper[last]};
    if (query->property.logits || graph->head.softmax == QV_SOFTMAX_NONE)
        return logits;
    double *lower = query->scores + score_count(graph);
    double *upper = lower + score_count(graph);
    qv_head_enclose(&graph->head, logits.lower, logits.upper, score_count(graph), lower, upper);
    return (struct qv_box){lower, upper};
}

enum qv_truth qv_query_broken_in(const struct qv_query *query, const struct qv_ranges *ranges)
{
    return qv_property_broken(&query->property, (struct qv_box){ranges->lower[0], ranges->upper[0]},
                              enclose_scores(query, ranges), score_count(query->graph));
}

enum qv_truth qv_query_enclose(const struct qv_query *query, const double *input)
{
    struct qv_arena arena = {0};
    struct qv_ranges ranges;
    enum qv_truth truth = QV_MAYBE;
    if (qv_ranges_init(&ranges, query->graph, &arena)) {
        qv_ranges_reset(&ranges, query->graph, input, input);
        if (qv_ranges_propagate(&ranges, query->graph, 1))
            truth = qv_query_broken_in(query, &ranges);
    }
    qv_arena_release(&arena);
    return truth;
}

static void snap_to_region(const struct qv_query *query, const double *input, double *snapped)
{
    const struct qv_graph *graph = query->graph;
    bool integer = graph->nodes[0].integer;
    bool float32 = graph->input.type == QV_FLOAT32;
    for (size_t i = 0; i < graph->nodes[0].size; i++) {
        double value = integer ? rint(input[i]) : float32 ? (float)input[i] : input[i];
        snapped[i] = qv_clamp(value, query->ranges.lower[0][i], query->ranges.upper[0][i]);
    }
}

bool qv_query_offer(struct qv_query *query, const double *input)
{
    if (query->falsified)
        return true;
    snap_to_region(query, input, query->values[0]);
    return qv_query_offer_evaluated(query, qv_evaluate(query->graph, query->values));
}

bool qv_query_offer_evaluated(struct qv_query *query, qv_id overflow)
{
    const struct qv_graph *graph = query->graph;
    query->counters.evaluations++;
    if (overflow != QV_NO_NODE) {
        /* C leaves the device's result undefined, so this input shows nothing either way. */
        query->overflowed = overflow;
        return false;
    }
    size_t size = score_count(graph);
    const double *logits = query->values[qv_graph_last(graph)];
    if (query->property.logits)
        memcpy(query->scores, logits, size * sizeof *logits);
    else
        qv_head_apply(&graph->head, logits, size, query->scores);
    struct qv_judgement judgement =
        qv_property_judge(&query->property, query->values[0], query->scores, size);
    /* Ideal arithmetic cannot be run, so an enclosure of it must break the property. */
    if (judgement.broken && !qv_graph_float32(graph) && !graph->integer)
        judgement.broken = qv_query_enclose(query, query->values[0]) == QV_ALWAYS;
    if (judgement.broken || judgement.margin < query->best_margin) {
        memcpy(query->best, query->values[0], graph->nodes[0].size * sizeof *query->best);
        query->best_margin = qv_min(judgement.margin, query->best_margin);
        query->falsified = judgement.broken;
    }
    return query->falsified;
}

void qv_query_recall(const struct qv_query *query)
{
    memcpy(query->values[0], query->best, query->graph->nodes[0].size * sizeof *query->best);
    qv_evaluate(query->graph, query->values);
}

void qv_query_raise(struct qv_query *query, struct qv_goal *goal, double bound)
{
    bool integer = true;
    for (size_t r = 0; r < goal->row_count; r++)
        integer &= goal->rows[r].integer;
    goal->bound = qv_max(integer ? ceil(bound) : bound, goal->bound);
    if (goal->bound > 0)
        qv_query_close(query, goal, QV_TRUST_SOUND);
}

void qv_query_close(struct qv_query *query, struct qv_goal *goal, enum qv_trust trust)
{
    if (!goal->closed && trust < query->trust)
        query->trust = trust;
    goal->closed = true;
}

void qv_query_close_by_ranges(struct qv_query *query)
{
    /* A certificate closes goals by their rows alone. */
    bool never = !query->proof && qv_query_broken_in(query, &query->ranges) == QV_NEVER;
    for (size_t g = 0; g < query->goal_count; g++) {
        struct qv_goal *goal = &query->goals[g];
        for (size_t r = 0; r < goal->row_count; r++)
            qv_query_raise(query, goal, qv_row_least(&goal->rows[r], &query->ranges));
        if (never)
            qv_query_close(query, goal, QV_TRUST_SOUND);
    }
}

void qv_query_give_up(struct qv_query *query, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(query->reason, sizeof query->reason, format, arguments);
    va_end(arguments);
}

bool qv_query_declines_loops(struct qv_query *query)
{
    if (query->graph->loops)
        qv_query_give_up(query, "this engine cannot follow a fixed point; use auto or branch, "
                                "or give --iterations");
    return query->graph->loops;
}

bool qv_query_done(const struct qv_query *query)
{
    for (size_t g = 0; !query->falsified && g < query->goal_count; g++)
        if (!query->goals[g].closed)
            return false;
    return true;
}

bool qv_query_expired(const struct qv_query *query)
{
    return qv_now() >= query->deadline;
}

qv_id qv_query_overflow(const struct qv_query *query)
{
    if (query->overflowed != QV_NO_NODE || query->no_overflow)
        return query->overflowed;
    return qv_ranges_overflow(&query->ranges, query->graph);
}

enum qv_verdict qv_query_verdict(const struct qv_query *query)
{
    if (query->falsified)
        return QV_FALSIFIED;
    return qv_query_done(query) && qv_query_overflow(query) == QV_NO_NODE ? QV_VERIFIED
                                                                          : QV_UNKNOWN;
}

struct qv_range qv_query_margin(const struct qv_query *query)
{
    double lower = -INFINITY;
    if (qv_query_overflow(query) == QV_NO_NODE)
        lower = qv_goals_margin(query->graph, &query->property, query->goals, query->goal_count);
    lower = qv_max(lower, query->least_margin);
    return (struct qv_range){qv_min(lower, query->best_margin), query->best_margin};
}
