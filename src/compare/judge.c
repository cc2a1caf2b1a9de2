/* Whether two networks differ at a point, or within ranges. */
#include "compare/duel.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "run/runner.h"

#include <string.h>

bool qv_duel_init(struct qv_duel *duel)
{
    const struct qv_graph *graph = duel->product->graph;
    struct qv_arena *arena = &duel->arena;
    size_t size = graph->nodes[0].size;
    bool *whole = QV_NEW(arena, bool, size);
    for (size_t i = 0; whole && i < size; i++)
        whole[i] = graph->nodes[0].integer;
    duel->space = (struct qv_space){.size = size,
                                    .box = duel->comparer->witness,
                                    .float32 = graph->input.type == QV_FLOAT32,
                                    .whole = whole};
    duel->random = duel->comparer->random;
    duel->row_seconds = duel->least_slack = INFINITY;
    duel->points = QV_NEW(arena, double, size *QV_DUEL_ROWS);
    duel->logits = QV_NEW(arena, double, 2 * duel->product->outputs * QV_DUEL_ROWS);
    duel->values = qv_values_new(graph, arena);
    duel->scores = QV_NEW(arena, double, 4 * duel->product->outputs);
    duel->nearest = qv_arena_copy(arena, duel->space.box.lower, size, sizeof(double));
    duel->runner = qv_runner_new(graph, (enum qv_simd)duel->comparer->settings.vectors);
    return qv_ranges_init(&duel->ranges, graph, arena) && duel->runner;
}

static double lead_of(const double *scores, size_t size, size_t best)
{
    double lead = INFINITY;
    for (size_t j = 0; j < size; j++)
        lead = j == best ? lead : qv_min(lead, scores[best] - scores[j]);
    return lead;
}

/* How far some logits are from a difference, which is negative at one. */
static double slack_of(struct qv_duel *duel, const double *const logits[2], size_t classes[2],
                       double *difference)
{
    const struct qv_agreement *agreement = duel->agreement;
    size_t size = duel->product->outputs;
    const double *scores[] = {logits[0], logits[1]};
    for (size_t side = 0; side < 2; side++) {
        if (qv_duel_softmax(duel, side)) {
            scores[side] = duel->scores + side * size;
            qv_head_apply(&duel->product->sides[side]->head, logits[side], size,
                          duel->scores + side * size);
        }
        classes[side] = qv_argmax(scores[side], size);
    }
    *difference = 0;
    if (agreement->classes)
        return classes[0] != classes[1] ? -1 : qv_max(lead_of(logits[0], size, classes[0]), 0);
    for (size_t j = 0; j < size; j++)
        *difference = qv_max(fabs(agreement->weight[1] * scores[1][j] -
                                  agreement->weight[0] * scores[0][j] + agreement->offset),
                             *difference);
    return agreement->limit - *difference;
}

bool qv_duel_replay(struct qv_duel *duel, const double *point, size_t classes[2])
{
    const struct qv_graph *graph = duel->product->graph;
    struct qv_comparison_result *result = duel->result;
    size_t bytes = duel->space.size * sizeof *point;
    double difference;
    memcpy(duel->values[0], point, bytes);
    result->counters.evaluations++;
    bool overflows = qv_evaluate(graph, duel->values) != QV_NO_NODE;
    const double *const logits[] = {duel->values[duel->product->last[0]],
                                    duel->values[duel->product->last[1]]};
    double slack = slack_of(duel, logits, classes, &difference);
    if (overflows || !(slack < duel->least_slack) || qv_duel_decided(duel))
        return result->verdict == QV_FALSIFIED;
    /* Ideal arithmetic cannot be run, so an enclosure of it must show the difference. */
    if (slack < 0 && !qv_graph_float32(graph) && !graph->integer) {
        double most = 0;
        qv_ranges_reset(&duel->ranges, graph, point, point);
        if (!qv_ranges_propagate(&duel->ranges, graph, 1) ||
            qv_duel_differ_in(duel, &duel->ranges, &most) != QV_ALWAYS)
            return false;
    }
    duel->least_slack = slack;
    memmove(duel->nearest, point, bytes);
    if (!duel->agreement->classes)
        result->difference.lower = difference * duel->agreement->unit;
    if (slack >= 0)
        return false;
    result->verdict = QV_FALSIFIED;
    memcpy(result->input, point, bytes);
    memcpy(result->classes, classes, sizeof result->classes);
    return true;
}

bool qv_duel_run(struct qv_duel *duel, size_t count)
{
    size_t size = duel->product->outputs;
    double start = qv_now();
    struct qv_batch batch = {.count = count,
                             .input_type = QV_FLOAT64,
                             .inputs = duel->points,
                             .output_type = QV_FLOAT64,
                             .outputs = duel->logits,
                             .overflow = duel->overflow};
    size_t overflows = qv_runner_run(duel->runner, &batch);
    size_t classes[2];
    size_t best = count;
    double least = duel->least_slack;
    for (size_t r = 0; r < count; r++) {
        const double *const logits[] = {duel->logits + 2 * r * size,
                                        duel->logits + (2 * r + 1) * size};
        double difference;
        double slack = slack_of(duel, logits, classes, &difference);
        if (duel->overflow[r] == QV_NO_NODE && slack < least) {
            least = slack;
            best = r;
        }
    }
    duel->result->counters.evaluations += count;
    if (count == QV_DUEL_ROWS)
        duel->row_seconds = qv_min(duel->row_seconds, (qv_now() - start) / QV_DUEL_ROWS);
    if (best < count)
        qv_duel_replay(duel, duel->points + best * duel->space.size, classes);
    return !overflows;
}

struct qv_box qv_duel_scores(struct qv_duel *duel, const struct qv_ranges *ranges, size_t side)
{
    size_t size = duel->product->outputs;
    qv_id last = duel->product->last[side];
    double *room = duel->scores + 2 * side * size;
    if (!qv_duel_softmax(duel, side))
        return (struct qv_box){ranges->lower[last], ranges->upper[last]};
    qv_head_enclose(&duel->product->sides[side]->head, ranges->lower[last], ranges->upper[last],
                    size, room, room + size);
    return (struct qv_box){room, room + size};
}

bool qv_class_possible(struct qv_box scores, size_t size, size_t label)
{
    struct qv_property wins = {.label = label, .ties_first = true};
    return qv_property_broken(&wins, scores, scores, size) != QV_ALWAYS;
}

enum qv_truth qv_duel_differ_in(struct qv_duel *duel, const struct qv_ranges *ranges, double *most)
{
    const struct qv_agreement *agreement = duel->agreement;
    size_t size = duel->product->outputs;
    struct qv_box a = qv_duel_scores(duel, ranges, 0);
    struct qv_box b = qv_duel_scores(duel, ranges, 1);
    size_t either = 0;
    size_t both = 0;
    for (size_t j = 0; agreement->classes && j < size; j++) {
        bool possible[] = {qv_class_possible(a, size, j), qv_class_possible(b, size, j)};
        either += possible[0] || possible[1];
        both += possible[0] && possible[1];
    }
    if (agreement->classes)
        return !both ? QV_ALWAYS : either > 1 ? QV_MAYBE : QV_NEVER;
    /* This is the arithmetic of slack_of, which rounds monotonically. */
    const double *weight = agreement->weight;
    enum qv_truth truth = QV_NEVER;
    for (size_t j = 0; j < size; j++) {
        struct qv_range range = {
            weight[1] * b.lower[j] - weight[0] * a.upper[j] + agreement->offset,
            weight[1] * b.upper[j] - weight[0] * a.lower[j] + agreement->offset};
        double largest = isnan(range.lower + range.upper) ? INFINITY : qv_range_magnitude(range);
        *most = qv_max(*most, largest);
        if (range.lower > agreement->limit || range.upper < -agreement->limit)
            truth = QV_ALWAYS;
        else if (truth == QV_NEVER && largest > agreement->limit)
            truth = QV_MAYBE;
    }
    return truth;
}
