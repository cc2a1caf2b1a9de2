#include "check/replay.h"

#include "check/checker.h"
#include "check/softmax.h"

struct replay {
    const struct qv_graph *graph;
    double **values;
    uint32_t *column;
    double *weight;
};

/* Whole sums stay below 2^51, so doubles add them exactly. */
static double sum_of(const struct replay *replay, const struct qv_node *node, size_t i)
{
    bool float32 = !node->integer && qv_graph_float32(replay->graph);
    double sum = 0;
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = &node->affine.terms[t];
        size_t count = qv_term_row(term, i, replay->column, replay->weight);
        for (size_t k = 0; k < count; k++) {
            double x = replay->values[term->source][replay->column[k]];
            sum = float32 ? (float)sum + (float)replay->weight[k] * (float)x
                          : sum + replay->weight[k] * x;
        }
    }
    return float32 ? (float)sum + (float)node->affine.constant[i] : sum + node->affine.constant[i];
}

static double value_of(const struct replay *replay, const struct qv_node *node, size_t i)
{
    if (node->kind == QV_AFFINE)
        return sum_of(replay, node, i);
    const double *source = replay->values[qv_node_source(node, 0)];
    if (node->kind == QV_MAP)
        return qv_table_apply(qv_node_table(node, i), source[i],
                              !node->integer && qv_graph_float32(replay->graph));
    double peak = -INFINITY;
    for (size_t k = qv_pool_members(&node->pool, i, replay->column); k-- > 0;)
        peak = qv_max(peak, source[replay->column[k]]);
    return peak;
}

static bool evaluate(struct qv_checker *checker, const double *input, double *logits)
{
    const struct qv_graph *graph = checker->graph;
    struct qv_arena *arena = &checker->arena;
    struct replay replay = {graph, QV_NEW(arena, double *, graph->count), NULL, NULL};
    for (qv_id id = 0; replay.values && id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        size_t longest =
            node->kind == QV_AFFINE ? node->affine.longest_row : qv_proof_helpers_of(node);
        double *values = replay.values[id] =
            id == qv_graph_last(graph) ? logits : QV_NEW(arena, double, node->size);
        replay.column = QV_NEW(arena, uint32_t, longest + 1);
        replay.weight = QV_NEW(arena, double, longest + 1);
        struct qv_range limit = qv_node_limit(node);
        for (size_t i = 0; !qv_arena_failed(arena) && i < node->size; i++) {
            values[i] = id ? value_of(&replay, node, i) : input[i];
            if (!(values[i] >= limit.lower && values[i] <= limit.upper))
                return qv_reject(checker, "the counterexample overflows in node %u", id);
        }
    }
    return !qv_arena_failed(arena) || qv_fail_memory(checker->error);
}

/* Behind a softmax, a logit that leads the label's by the gap has the larger output. */
static bool enclose(struct qv_checker *checker, double *lower, double *upper)
{
    const struct qv_graph *graph = checker->graph;
    const struct qv_property *property = checker->property;
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    if (!qv_check_propagate(checker, qv_graph_last(graph)) || !qv_check_no_overflow(checker))
        return qv_reject(checker, "the counterexample overflows");
    for (size_t i = 0; i < size; i++) {
        struct qv_range range =
            qv_check_range(checker, qv_check_element(checker, qv_graph_last(graph), i));
        lower[i] = range.lower;
        upper[i] = range.upper;
    }
    if (property->logits || graph->head.softmax == QV_SOFTMAX_NONE)
        return true;
    if (property->violation_count || graph->head.width != size)
        return qv_reject(checker, "the checker cannot enclose this softmax of ideal reals");
    double gap = qv_softmax_gap(checker->pool, &graph->head, property->ties_first, false);
    upper[property->label] = nextafter(upper[property->label] + gap, INFINITY);
    return true;
}

bool qv_replay(const struct qv_graph *graph, const struct qv_property *property,
               const double *input, struct qv_error *error)
{
    struct qv_rationals pool = {0};
    struct qv_checker checker = {.error = error, .graph = graph};
    struct qv_box point = {input, input};
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    bool ideal = graph->loops || (!qv_graph_float32(graph) && !graph->integer);
    bool broken = !ideal || qv_checker_init(&checker, graph, point, property, error);
    double *scores = broken ? QV_NEW(&checker.arena, double, 2 * size) : NULL;
    checker.pool = ideal ? checker.pool : &pool;
    broken = (scores || qv_fail_memory(error)) &&
             (ideal ? enclose(&checker, scores, scores + size) : evaluate(&checker, input, scores));
    struct qv_box box = {scores, scores};
    if (broken && ideal) {
        box.upper += size;
    } else if (broken && !property->logits) {
        qv_head_apply(&graph->head, scores, size, scores + size);
        box.lower = box.upper += size;
    }
    broken = broken && (qv_always_broken(checker.pool, property, point, box, size) ||
                        qv_fail(error, "the counterexample does not break the property"));
    qv_checker_release(&checker);
    return broken;
}
