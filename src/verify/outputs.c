#include "verify/outputs.h"

#include "run/runner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHUNK_ROWS = 128, CHUNK_VALUES = 1 << 20 };

/* Starting a thread and compiling the graph for it takes about as long as this many products. */
#define PRODUCTS_PER_THREAD 2e7

struct evaluation {
    const struct qv_plan *plan;
    const struct qv_graph *graph;
    struct qv_outputs *outputs;
    size_t chunk;
    _Atomic size_t next, finished, overflows;
};

static void run_chunk(struct evaluation *evaluation, struct qv_runner *runner, size_t first,
                      double *room)
{
    const struct qv_plan *plan = evaluation->plan;
    const struct qv_array *samples = &plan->inputs.samples.values;
    struct qv_array *values = &evaluation->outputs->values;
    size_t size = plan->units.size;
    size_t left = plan->row_count - first;
    const size_t *rows = plan->rows + first;
    struct qv_batch batch = {.count = left < evaluation->chunk ? left : evaluation->chunk,
                             .input_type = QV_FLOAT64,
                             .inputs = room + size,
                             .logits = plan->property.logits,
                             .output_type = values->type,
                             .outputs = (char *)values->data + first * qv_plan_output_size(plan) *
                                                                   qv_type_size(values->type),
                             .overflow = evaluation->outputs->overflow + first};
    if (qv_inputs_plain(&plan->inputs) && rows[batch.count - 1] - rows[0] == batch.count - 1) {
        batch.input_type = samples->type;
        size_t bytes = size * qv_type_size(samples->type);
        batch.inputs =
            qv_store_view(&plan->inputs.samples.store,
                          (const char *)samples->data + rows[0] * bytes, batch.count * bytes, room);
    } else {
        for (size_t r = 0; r < batch.count; r++)
            qv_inputs_load(&plan->inputs, rows[r],
                           &(struct qv_sample){room + (r + 1) * size, room});
    }
    evaluation->overflows += qv_runner_run(runner, &batch);
    evaluation->finished += batch.count;
}

/* A thread that lacks memory leaves its share to the others. */
static void *run_chunks(void *context)
{
    struct evaluation *evaluation = context;
    struct qv_runner *runner =
        qv_runner_new(evaluation->graph, (enum qv_simd)evaluation->plan->settings.vectors);
    double *room = calloc(evaluation->chunk + 1, evaluation->plan->units.size * sizeof *room);
    for (size_t first; runner && room &&
                       (first = atomic_fetch_add(&evaluation->next, evaluation->chunk)) <
                           evaluation->plan->row_count;)
        run_chunk(evaluation, runner, first, room);
    free(room);
    qv_runner_free(runner);
    return NULL;
}

static enum qv_type output_type(const struct qv_plan *plan, const struct qv_graph *graph)
{
    const struct qv_node *last = &graph->nodes[qv_graph_last(graph)];
    if (!plan->property.logits || graph->head.softmax == QV_SOFTMAX_NONE)
        return graph->output.type;
    if (last->integer && qv_type_holding(last->range) != QV_TYPE_COUNT)
        return qv_type_holding(last->range);
    return graph->output.type == QV_FLOAT64 || !qv_graph_float32(graph) ? QV_FLOAT64 : QV_FLOAT32;
}

static bool allocate(const struct qv_plan *plan, const struct qv_graph *graph,
                     struct qv_outputs *outputs, struct qv_error *error)
{
    const struct qv_shape *shape = &graph->output.shape;
    *outputs =
        (struct qv_outputs){.values = {output_type(plan, graph), {1, {plan->row_count}}, NULL}};
    if (shape->rank == QV_MOST_AXES)
        return qv_fail(error, "the output has more than the limit of %d axes", QV_MOST_AXES - 1);
    for (size_t k = 0; k < shape->rank; k++)
        outputs->values.shape.axis[outputs->values.shape.rank++] = shape->axis[k];
    outputs->overflow = calloc(plan->row_count, sizeof *outputs->overflow);
    return outputs->overflow ? qv_array_allocate(&outputs->values, error) : qv_fail_memory(error);
}

bool qv_outputs_compute(const struct qv_plan *plan, const struct qv_graph *graph,
                        struct qv_outputs *outputs, struct qv_error *error)
{
    if (!allocate(plan, graph, outputs, error))
        return false;
    double rows = (double)plan->row_count;
    double work = rows * (graph->products + (double)graph->elements) / PRODUCTS_PER_THREAD;
    size_t count = (size_t)qv_clamp(work, 1, qv_min(qv_options_jobs(plan->options), rows));
    double chunk = qv_min(ceil(rows / (double)count), CHUNK_VALUES / (double)plan->units.size);
    struct evaluation evaluation = {.plan = plan,
                                    .graph = graph,
                                    .outputs = outputs,
                                    .chunk = (size_t)qv_clamp(chunk, 1, MOST_CHUNK_ROWS)};
    pthread_t *threads = calloc(count, sizeof *threads);
    size_t started = 0;
    while (threads && started + 1 < count &&
           pthread_create(&threads[started], NULL, run_chunks, &evaluation) == 0)
        started++;
    run_chunks(&evaluation);
    while (started)
        pthread_join(threads[--started], NULL);
    free(threads);
    outputs->overflow_count = evaluation.overflows;
    return (evaluation.finished == plan->row_count || qv_fail_memory(error)) &&
           qv_inputs_check_unchanged(&plan->inputs, error);
}

void qv_outputs_release(struct qv_outputs *outputs)
{
    qv_array_release(&outputs->values);
    free(outputs->overflow);
    *outputs = (struct qv_outputs){0};
}

size_t qv_outputs_class(const struct qv_outputs *outputs, size_t row)
{
    const struct qv_array *values = &outputs->values;
    size_t size = qv_shape_size(&values->shape) / values->shape.axis[0];
    size_t best = 0;
    for (size_t j = 1; j < size; j++)
        if (qv_array_at(values, row * size + j) > qv_array_at(values, row * size + best))
            best = j;
    return best;
}

static bool has_accuracy(const struct qv_plan *plan)
{
    return qv_plan_graph(plan) != qv_plan_model(plan)->graph && plan->row_count &&
           qv_plan_output_size(plan) > 1;
}

bool qv_accuracy_of_outputs(const struct qv_plan *plan, const struct qv_outputs *after,
                            struct qv_accuracy *accuracy, struct qv_error *error)
{
    *accuracy = (struct qv_accuracy){0};
    if (!has_accuracy(plan))
        return true;
    struct qv_outputs before = {0};
    bool measured = qv_outputs_compute(plan, qv_plan_model(plan)->graph, &before, error);
    for (size_t r = 0; measured && r < plan->row_count; r++) {
        size_t was = qv_outputs_class(&before, r);
        size_t is = qv_outputs_class(after, r);
        accuracy->count++;
        accuracy->same += was == is;
        accuracy->before += plan->labels && was == plan->labels[plan->rows[r]];
        accuracy->after += plan->labels && is == plan->labels[plan->rows[r]];
    }
    qv_outputs_release(&before);
    return measured;
}

bool qv_accuracy_measure(const struct qv_plan *plan, struct qv_accuracy *accuracy,
                         struct qv_error *error)
{
    struct qv_outputs after = {0};
    bool measured =
        (!has_accuracy(plan) || qv_outputs_compute(plan, qv_plan_graph(plan), &after, error)) &&
        qv_accuracy_of_outputs(plan, &after, accuracy, error);
    qv_outputs_release(&after);
    return measured;
}
