/* Evaluating points, and keeping the best. */
#include "optimize/quest.h"

#include "base/clock.h"
#include "ir/evaluate.h"
#include "run/runner.h"

#include <string.h>

bool qv_quest_init(struct qv_quest *quest)
{
    const struct qv_problem *problem = quest->problem;
    struct qv_arena *arena = &quest->arena;
    size_t ways = problem->case_count * problem->form_count;
    quest->random = quest->optimizer->random;
    quest->whole = qv_problem_whole(problem);
    quest->row_seconds = INFINITY;
    quest->runner = qv_runner_new(problem->graph, (enum qv_simd)quest->optimizer->settings.vectors);
    quest->points = QV_NEW(arena, double, problem->space.size *QV_QUEST_ROWS);
    quest->outputs = QV_NEW(arena, double, qv_problem_outputs(problem) * QV_QUEST_ROWS);
    quest->values = qv_values_new(problem->graph, arena);
    quest->scores = QV_NEW(arena, double, 3 * qv_problem_outputs(problem));
    quest->free_inputs = QV_NEW(arena, size_t, problem->space.size);
    quest->unreached = QV_NEW(arena, double, ways);
    if (!qv_ranges_init(&quest->ranges, problem->graph, arena) || !quest->runner)
        return false;
    quest->free_count = qv_space_free(&problem->space, problem->witness, quest->free_inputs);
    for (size_t k = 0; k < ways; k++)
        quest->unreached[k] = -INFINITY;
    return true;
}

void qv_quest_release(struct qv_quest *quest)
{
    qv_runner_free(quest->runner);
    qv_arena_release(&quest->arena);
}

void qv_quest_run(struct qv_quest *quest, size_t count)
{
    const struct qv_problem *problem = quest->problem;
    double start = qv_now();
    struct qv_batch batch = {.count = count,
                             .input_type = QV_FLOAT64,
                             .inputs = quest->points,
                             .logits = problem->logits,
                             .output_type = QV_FLOAT64,
                             .outputs = quest->outputs,
                             .overflow = quest->overflow};
    qv_runner_run(quest->runner, &batch);
    for (size_t r = 0; r < count; r++) {
        const double *point = quest->points + r * problem->space.size;
        const double *scores = quest->outputs + r * qv_problem_outputs(problem);
        quest->merits[r] = (struct qv_merit){
            quest->overflow[r] == QV_NO_NODE ? qv_problem_excess(problem, point, scores) : INFINITY,
            qv_problem_value(problem, point, scores)};
    }
    quest->optimum->counters.evaluations += count;
    if (count == QV_QUEST_ROWS)
        quest->row_seconds = qv_min(quest->row_seconds, (qv_now() - start) / QV_QUEST_ROWS);
}

static bool is_kept(const struct qv_quest *quest, const double *point)
{
    size_t size = quest->problem->space.size;
    for (size_t k = 0; k < quest->optimum->count; k++) {
        size_t same = 0;
        while (same < size && quest->optimum->points[k * size + same] == point[same])
            same++;
        if (same == size)
            return true;
    }
    return false;
}

static void keep(struct qv_quest *quest, const double *point, double value)
{
    struct qv_optimum *optimum = quest->optimum;
    size_t size = quest->problem->space.size;
    optimum->count += optimum->count < quest->problem->wanted;
    size_t at = optimum->count - 1;
    for (; at > 0 && optimum->values[at - 1] > value; at--) {
        optimum->values[at] = optimum->values[at - 1];
        memcpy(optimum->points + at * size, optimum->points + (at - 1) * size, size * sizeof value);
    }
    optimum->values[at] = value;
    memcpy(optimum->points + at * size, point, size * sizeof value);
    quest->optimizer->publish(quest->optimizer->context, optimum);
}

double qv_quest_admit(struct qv_quest *quest, const double *point)
{
    const struct qv_problem *problem = quest->problem;
    const struct qv_graph *graph = problem->graph;
    size_t outputs = qv_problem_outputs(problem);
    if (is_kept(quest, point))
        return INFINITY;
    memcpy(quest->values[0], point, problem->space.size * sizeof *point);
    if (qv_evaluate(graph, quest->values) != QV_NO_NODE)
        return INFINITY;
    const double *scores = quest->values[qv_graph_last(graph)];
    if (qv_problem_softmax(problem)) {
        qv_head_apply(&graph->head, scores, outputs, quest->scores);
        scores = quest->scores;
    }
    double value = qv_problem_value(problem, point, scores);
    if (!isfinite(value) || value >= qv_quest_bar(quest) ||
        qv_problem_feasible(problem, (struct qv_box){point, point},
                            (struct qv_box){scores, scores}) != QV_ALWAYS)
        return INFINITY;
    keep(quest, quest->values[0], value);
    return value;
}

double qv_quest_least_on_device(struct qv_quest *quest, const double *point, const double *scores)
{
    const struct qv_problem *problem = quest->problem;
    struct qv_box input = {point, point};
    struct qv_box box = {scores, scores};
    if (!qv_problem_exact(problem)) {
        qv_ranges_reset(&quest->ranges, problem->graph, point, point);
        if (!qv_ranges_propagate(&quest->ranges, problem->graph, 1) ||
            qv_ranges_overflow(&quest->ranges, problem->graph) != QV_NO_NODE)
            return -INFINITY;
        box = qv_problem_scores(problem, &quest->ranges, quest->scores);
    }
    return qv_problem_feasible(problem, input, box) == QV_NEVER
               ? INFINITY
               : qv_problem_least(problem, input, box);
}

void qv_quest_raise(struct qv_quest *quest, double bound)
{
    quest->optimum->bound = qv_max(quest->whole ? ceil(bound) : bound, quest->optimum->bound);
    quest->optimizer->publish(quest->optimizer->context, quest->optimum);
}
