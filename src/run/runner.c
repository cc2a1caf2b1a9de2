#include "run/runner.h"

#include "ir/evaluate.h"

#include <stdlib.h>

struct qv_runner {
    struct qv_arena arena;
    const struct qv_graph *graph;
    double **values;
    double *scores;
};

enum qv_level qv_level_best(void)
{
    return QV_LEVEL_PORTABLE;
}

const char *qv_level_name(enum qv_level level)
{
    static const char *const names[] = {"portable", "AVX2", "AVX-512 VNNI"};
    return names[level];
}

struct qv_runner *qv_runner_new(const struct qv_graph *graph, enum qv_level level)
{
    (void)level;
    struct qv_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return NULL;
    runner->graph = graph;
    runner->values = qv_values_new(graph, &runner->arena);
    runner->scores = QV_NEW(&runner->arena, double, graph->nodes[qv_graph_last(graph)].size);
    if (!qv_arena_failed(&runner->arena))
        return runner;
    qv_runner_free(runner);
    return NULL;
}

void qv_runner_free(struct qv_runner *runner)
{
    if (runner)
        qv_arena_release(&runner->arena);
    free(runner);
}

size_t qv_runner_run(struct qv_runner *runner, const struct qv_batch *batch)
{
    const struct qv_graph *graph = runner->graph;
    size_t inputs = graph->nodes[0].size;
    size_t outputs = graph->nodes[qv_graph_last(graph)].size;
    struct qv_range range = qv_type_range(batch->output_type);
    struct qv_head head = batch->logits ? (struct qv_head){0} : graph->head;
    size_t overflows = 0;
    for (size_t row = 0; row < batch->count; row++) {
        qv_type_load(batch->input_type,
                     (const char *)batch->inputs + row * inputs * qv_type_size(batch->input_type),
                     inputs, runner->values[0]);
        qv_id overflow = qv_evaluate(graph, runner->values);
        overflows += overflow != QV_NO_NODE;
        if (batch->overflow)
            batch->overflow[row] = overflow;
        qv_head_apply(&head, runner->values[qv_graph_last(graph)], outputs, runner->scores);
        for (size_t i = 0; i < outputs; i++)
            runner->scores[i] = qv_clamp(runner->scores[i], range.lower, range.upper);
        qv_type_store(batch->output_type, runner->scores, outputs,
                      (char *)batch->outputs + row * outputs * qv_type_size(batch->output_type));
    }
    return overflows;
}
