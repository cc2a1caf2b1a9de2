#include "verify/outputs.h"

#include "run/convert.h"
#include "run/runner.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CHUNK_ROWS = 192, CHUNK_VALUES = 1 << 20 };

/* Starting a thread and compiling the graph for it takes about as long as this many products. */
#define PRODUCTS_PER_THREAD 2e7

struct evaluation {
    const struct qv_plan *plan;
    const struct qv_graph *graph;
    struct qv_outputs *outputs;
    size_t chunk;
    bool tabulated;
    double table[256]; /* for samples of bytes, packed in the type of the port */
    _Atomic size_t next, finished, overflows;
};

static void tabulate(struct evaluation *evaluation)
{
    const struct qv_plan *plan = evaluation->plan;
    enum qv_type type = plan->units.port.type;
    double values[QV_COUNT(evaluation->table)];
    evaluation->tabulated = !qv_inputs_plain(&plan->inputs) &&
                            qv_type_size(type) <= sizeof(float) &&
                            qv_inputs_tabulate(&plan->inputs, values);
    if (!evaluation->tabulated)
        return;
    /* No valid row has a byte whose value the type cannot hold. */
    for (size_t k = 0; k < QV_COUNT(values); k++)
        values[k] = qv_clamp(values[k], qv_type_range(type).lower, qv_type_range(type).upper);
    qv_type_store(type, values, QV_COUNT(values), evaluation->table);
}

/* Gives a batch its rows. `room` holds one more than that as doubles. */
static void take_rows(const struct evaluation *evaluation, const size_t *rows, double *room,
                      struct qv_batch *batch)
{
    const struct qv_inputs *inputs = &evaluation->plan->inputs;
    const struct qv_array *samples = &inputs->samples.values;
    size_t size = inputs->units->size;
    bool adjacent = rows[batch->count - 1] - rows[0] == batch->count - 1;
    if (!adjacent || !(evaluation->tabulated || qv_inputs_plain(inputs))) {
        batch->input_type = QV_FLOAT64;
        batch->inputs = room + size;
        for (size_t r = 0; r < batch->count; r++)
            qv_inputs_load(inputs, rows[r], &(struct qv_sample){room + (r + 1) * size, room});
        return;
    }
    size_t bytes = size * qv_type_size(samples->type);
    batch->input_type = inputs->units->port.type;
    batch->inputs =
        qv_store_view(&inputs->samples.store, (const char *)samples->data + rows[0] * bytes,
                      batch->count * bytes, room);
    if (!evaluation->tabulated)
        return;
    double *behind = room + batch->count * size / sizeof *room + 1;
    qv_convert_listed(batch->inputs, evaluation->table, batch->input_type, behind,
                      batch->count * size);
    batch->inputs = behind;
}

static void run_chunk(struct evaluation *evaluation, struct qv_runner *runner, size_t first,
                      double *room)
{
    const struct qv_plan *plan = evaluation->plan;
    struct qv_array *values = &evaluation->outputs->values;
    size_t left = plan->row_count - first;
    struct qv_batch batch = {.count = left < evaluation->chunk ? left : evaluation->chunk,
                             .logits = plan->property.logits,
                             .output_type = values->type,
                             .outputs = (char *)values->data + first * qv_plan_output_size(plan) *
                                                                   qv_type_size(values->type),
                             .overflow = evaluation->outputs->overflow + first};
    take_rows(evaluation, plan->rows + first, room, &batch);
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
    tabulate(&evaluation);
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
    size_t size = 1;
    for (size_t k = 1; k < values->shape.rank; k++)
        size *= values->shape.axis[k];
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
