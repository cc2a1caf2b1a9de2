#include "run/runner.h"

#include "ir/evaluate.h"
#include "run/convert.h"
#include "run/plan.h"

#include <stdlib.h>

struct qv_runner {
    struct qv_run_plan plan;
    char *input;             /* the first tensor's own memory */
    double *logits, *scores; /* of a tile */
    double **values;         /* for rows that may overflow */
    struct qv_exponentials exponentials;
};

static struct qv_runner *runner_for(const struct qv_graph *graph, enum qv_simd widest, size_t rows)
{
    struct qv_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return NULL;
    struct qv_run_plan *plan = &runner->plan;
    if (qv_plan_build(plan, graph, qv_plan_kernels(widest), rows)) {
        size_t count = plan->rows * graph->nodes[qv_graph_last(graph)].size;
        runner->input = plan->tensors[0]->data;
        runner->logits = QV_NEW(&plan->arena, double, count);
        runner->scores = QV_NEW(&plan->arena, double, count);
        runner->values = graph->can_overflow ? qv_values_new(graph, &plan->arena) : NULL;
        qv_head_tabulate(&graph->head, &runner->exponentials);
    }
    if (!qv_arena_failed(&plan->arena))
        return runner;
    qv_runner_free(runner);
    return NULL;
}

struct qv_runner *qv_runner_new(const struct qv_graph *graph, enum qv_simd widest)
{
    return runner_for(graph, widest, 0);
}

void qv_runner_free(struct qv_runner *runner)
{
    if (runner)
        qv_arena_release(&runner->plan.arena);
    free(runner);
}

static struct qv_batch rows_of(const struct qv_graph *graph, const struct qv_batch *batch,
                               size_t first, size_t count)
{
    struct qv_batch part = *batch;
    size_t outputs = graph->nodes[qv_graph_last(graph)].size;
    part.count = count;
    part.inputs =
        (const char *)batch->inputs + first * graph->nodes[0].size * qv_type_size(part.input_type);
    part.outputs = (char *)batch->outputs + first * outputs * qv_type_size(part.output_type);
    part.overflow = batch->overflow ? batch->overflow + first : NULL;
    return part;
}

/* Kernels read the caller's rows in place if they can, and if enough follow to serve as slack. */
static void take_inputs(const struct qv_runner *runner, const struct qv_batch *tile,
                        size_t following)
{
    struct qv_tensor *first = runner->plan.tensors[0];
    size_t element = qv_type_size(first->type);
    if (tile->input_type == first->type && !first->offset &&
        (uintptr_t)tile->inputs % element == 0 &&
        following * first->size * element >= QV_SLACK_BYTES) {
        first->data = (char *)tile->inputs;
        return;
    }
    first->data = runner->input;
    qv_convert(tile->input_type, tile->inputs, first->type, first->data, tile->count * first->size,
               -first->offset);
}

/* False, with nothing written, if a row overflows. */
static bool run_tile(struct qv_runner *runner, const struct qv_batch *tile)
{
    const struct qv_run_plan *plan = &runner->plan;
    const struct qv_head *head = &plan->graph->head;
    const struct qv_tensor *last = plan->tensors[qv_graph_last(plan->graph)];
    if (!qv_plan_run(plan, tile->count))
        return false;
    size_t count = tile->count * last->size;
    if (tile->logits || head->softmax == QV_SOFTMAX_NONE) {
        qv_convert(last->type, last->data, tile->output_type, tile->outputs, count, last->offset);
    } else {
        qv_convert(last->type, last->data, QV_FLOAT64, runner->logits, count, last->offset);
        qv_head_apply_tabulated(head, &runner->exponentials, runner->logits, count, runner->scores);
        qv_convert(QV_FLOAT64, runner->scores, tile->output_type, tile->outputs, count, 0);
    }
    for (size_t row = 0; tile->overflow && row < tile->count; row++)
        tile->overflow[row] = QV_NO_NODE;
    return true;
}

/* True if the row overflows. */
static bool run_exactly(struct qv_runner *runner, const struct qv_batch *row)
{
    const struct qv_graph *graph = runner->plan.graph;
    size_t size = graph->nodes[qv_graph_last(graph)].size;
    qv_type_load(row->input_type, row->inputs, graph->nodes[0].size, runner->values[0]);
    qv_id overflow = qv_evaluate(graph, runner->values);
    if (row->overflow)
        *row->overflow = overflow;
    qv_head_apply(row->logits ? &(struct qv_head){0} : &graph->head,
                  runner->values[qv_graph_last(graph)], size, runner->scores);
    struct qv_range range = qv_type_range(row->output_type);
    for (size_t i = 0; i < size; i++)
        runner->scores[i] = qv_clamp(runner->scores[i], range.lower, range.upper);
    qv_type_store(row->output_type, runner->scores, size, row->outputs);
    return overflow != QV_NO_NODE;
}

size_t qv_runner_run(struct qv_runner *runner, const struct qv_batch *batch)
{
    const struct qv_run_plan *plan = &runner->plan;
    size_t overflows = 0;
    for (size_t first = 0; first < batch->count; first += plan->rows) {
        size_t left = batch->count - first;
        struct qv_batch tile =
            rows_of(plan->graph, batch, first, left < plan->rows ? left : plan->rows);
        take_inputs(runner, &tile, left - tile.count);
        if (run_tile(runner, &tile))
            continue;
        for (size_t r = 0; r < tile.count; r++) {
            struct qv_batch row = rows_of(plan->graph, &tile, r, 1);
            overflows += run_exactly(runner, &row);
        }
    }
    return overflows;
}

bool qv_runner_once(const struct qv_graph *graph, enum qv_simd widest, bool logits,
                    const double *input, double *scores)
{
    struct qv_runner *runner = runner_for(graph, widest, 1);
    struct qv_batch batch = {.count = 1,
                             .input_type = QV_FLOAT64,
                             .inputs = input,
                             .logits = logits,
                             .output_type = QV_FLOAT64};
    batch.outputs = scores;
    bool fine = runner && !qv_runner_run(runner, &batch);
    qv_runner_free(runner);
    return fine;
}
