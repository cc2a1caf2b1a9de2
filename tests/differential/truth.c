#include "differential/truth.h"

#include "ir/evaluate.h"

#include <string.h>

enum { MOST_POINTS = 4096, FIRST_GUESSES = 20, SEARCH_STEPS = 300, REPEATED_STEPS = 30 };

static size_t output_size(const struct qv_graph *graph)
{
    return graph->nodes[qv_graph_last(graph)].size;
}

struct truth truth_new(const struct qv_graph *graph, const struct qv_property *property,
                       struct qv_arena *arena)
{
    struct truth truth = {.graph = graph,
                          .property = property,
                          .values = qv_values_new(graph, arena),
                          .scores = QV_NEW(arena, double, output_size(graph)),
                          .worst = QV_NEW(arena, double, graph->nodes[0].size)};
    truth_forget(&truth);
    return truth;
}

void truth_forget(struct truth *truth)
{
    truth->complete = true;
    truth->broken = truth->overflows = false;
    truth->margin = INFINITY;
}

/* Adds up in double, rounds once, and errs by nearly the whole of the node's own band. */
static bool sum_otherwise(const struct truth *truth, qv_id id)
{
    const struct qv_node *node = &truth->graph->nodes[id];
    double *sum = truth->values[id];
    memcpy(sum, node->affine.constant, node->size * sizeof *sum);
    for (const struct qv_term *term = node->affine.terms;
         term < node->affine.terms + node->affine.term_count; term++)
        qv_term_apply(term, QV_PRODUCT_DOUBLE, truth->values[term->source], sum, node->size);
    for (size_t i = 0; i < node->size; i++) {
        sum[i] += (qv_random_below(truth->device, 2) ? 0.99 : -0.99) * node->affine.band;
        if (!(fabs(sum[i]) <= FLT_MAX))
            return false;
        sum[i] = (float)sum[i];
    }
    return true;
}

/* False on overflow. */
static bool evaluate(const struct truth *truth)
{
    const struct qv_graph *graph = truth->graph;
    for (qv_id id = 1; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        bool otherwise = truth->device && node->kind == QV_AFFINE && qv_node_rounds(node) &&
                         qv_random_below(truth->device, 4);
        if (!(otherwise ? sum_otherwise(truth, id) : qv_evaluate_node(graph, id, truth->values)))
            return false;
    }
    return true;
}

struct qv_judgement truth_judge(struct truth *truth, const double *input)
{
    const struct qv_graph *graph = truth->graph;
    size_t size = output_size(graph);
    memcpy(truth->values[0], input, graph->nodes[0].size * sizeof *input);
    if (!evaluate(truth))
        return (struct qv_judgement){false, INFINITY};
    const double *logits = truth->values[qv_graph_last(graph)];
    if (truth->property->logits)
        memcpy(truth->scores, logits, size * sizeof *logits);
    else
        qv_head_apply(&graph->head, logits, size, truth->scores);
    struct qv_judgement judgement = qv_property_judge(truth->property, input, truth->scores, size);
    judgement.margin = qv_min(judgement.margin, DBL_MAX);
    return judgement;
}

static void meet(struct truth *truth, const double *input)
{
    struct qv_judgement judgement = truth_judge(truth, input);
    if (judgement.margin == INFINITY) {
        truth->overflows = true;
        return;
    }
    if (judgement.margin < truth->margin ||
        (judgement.margin == truth->margin && (judgement.broken || !truth->broken))) {
        truth->margin = judgement.margin;
        memcpy(truth->worst, input, truth->graph->nodes[0].size * sizeof *input);
    }
    truth->broken |= judgement.broken;
    if (truth->visit)
        truth->visit(truth->context, input, judgement);
}

double truth_pick(const struct qv_graph *graph, struct qv_box box, size_t i,
                  struct qv_random *random)
{
    uint32_t place = qv_random_below(random, 3);
    if (place < 2)
        return place ? box.upper[i] : box.lower[i];
    double value = box.lower[i] + qv_random_unit(random) * (box.upper[i] - box.lower[i]);
    return qv_clamp(graph->nodes[0].integer ? rint(value) : (float)value, box.lower[i],
                    box.upper[i]);
}

/* Whether all that matters of a real input is the step of node 1 that it lands on. */
static bool quantised_at_once(const struct truth *truth)
{
    const struct qv_graph *graph = truth->graph;
    if (graph->count < 2 || graph->nodes[1].kind != QV_MAP || qv_graph_sole_reader(graph, 0) != 1 ||
        qv_property_reads_input(truth->property))
        return false;
    for (size_t k = 0; k < graph->nodes[1].map.period; k++)
        if (graph->nodes[1].map.tables[k].slope)
            return false;
    return true;
}

/* The next value of input i that may give other results; NaN if there are too many to list. */
static double successor(const struct truth *truth, bool stepped, size_t i, double value)
{
    const struct qv_graph *graph = truth->graph;
    if (graph->nodes[0].integer)
        return value + 1;
    if (graph->input.type != QV_FLOAT32 || !qv_graph_float32(graph))
        return NAN;
    if (!stepped)
        return nextafterf((float)value, INFINITY);
    const struct qv_table *table = qv_node_table(&graph->nodes[1], i);
    return qv_float32_ceiling(qv_table_start(table, qv_table_find(table, value) + 1));
}

static bool enumerable(const struct truth *truth, struct qv_box box, bool stepped)
{
    size_t points = 1;
    for (size_t i = 0; i < truth->graph->nodes[0].size; i++) {
        size_t count = 1;
        for (double value = box.lower[i]; value < box.upper[i];) {
            value = successor(truth, stepped, i, value);
            count += value <= box.upper[i];
            if (isnan(value) || count * points > MOST_POINTS)
                return false;
        }
        points *= count;
    }
    return true;
}

static void enumerate(struct truth *truth, struct qv_box box, bool stepped, double *input)
{
    size_t size = truth->graph->nodes[0].size;
    memcpy(input, box.lower, size * sizeof *input);
    for (size_t i = 0; i < size;) {
        meet(truth, input);
        for (i = 0; i < size; i++) {
            input[i] = input[i] < box.upper[i] ? successor(truth, stepped, i, input[i]) : INFINITY;
            if (input[i] <= box.upper[i])
                break;
            input[i] = box.lower[i];
        }
    }
}

static void search(struct truth *truth, struct qv_box box, const double *start,
                   struct qv_random *random, double *input)
{
    size_t size = truth->graph->nodes[0].size;
    truth->complete = false;
    for (int step = 0; step < (start ? REPEATED_STEPS : SEARCH_STEPS); step++) {
        for (size_t i = 0; i < size; i++) {
            double kept = start && step == 0 ? start[i] : truth->worst[i];
            bool afresh = start ? step > 0 && qv_random_below(random, size) < 2
                                : step < FIRST_GUESSES || qv_random_below(random, size + 1) < 2;
            input[i] = afresh ? truth_pick(truth->graph, box, i, random)
                              : qv_clamp(kept, box.lower[i], box.upper[i]);
        }
        meet(truth, input);
    }
}

void truth_explore(struct truth *truth, struct qv_box box, const double *start,
                   struct qv_random *random)
{
    struct qv_arena arena = {0};
    double *input = QV_NEW(&arena, double, truth->graph->nodes[0].size);
    bool stepped = quantised_at_once(truth);
    if (enumerable(truth, box, stepped))
        enumerate(truth, box, stepped, input);
    else
        search(truth, box, start, random, input);
    qv_arena_release(&arena);
}
