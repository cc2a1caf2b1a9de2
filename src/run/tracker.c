#include "run/tracker.h"

#include "run/convert.h"
#include "run/ripple.h"
#include "run/runner.h"

#include <stdlib.h>
#include <string.h>

/* A run in full should be short, since callers look at the clock between runs. */
#define RUN_SECONDS 4e-4
enum { MOST_ROWS = 192, RIPPLE_ROWS = QV_MOST_CELLS };

double qv_tracker_seconds(const struct qv_graph *graph)
{
    double work = graph->products + 16.0 * (double)graph->elements;
    return 3e-8 + work * (graph->integer ? 3e-12 : 1e-11);
}

bool qv_tracker_follows(const struct qv_graph *graph)
{
    return qv_ripple_first_window(graph) != NULL;
}

static void try_ripple(struct qv_tracker *tracker, enum qv_simd simd, const double *start,
                       size_t rows)
{
    struct qv_ripple *ripple = QV_NEW(&tracker->arena, struct qv_ripple, 1);
    if (!ripple)
        return;
    if (!qv_ripple_build(ripple, tracker->graph, qv_plan_kernels(simd), rows)) {
        qv_arena_release(&ripple->plan.arena);
        return;
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < tracker->graph->nodes[0].size; i++)
            qv_ripple_set(ripple, row, i, start[i]);
    tracker->ripple = ripple;
    tracker->rows = rows;
}

static size_t row_bytes(const struct qv_tracker *tracker)
{
    return tracker->graph->nodes[0].size * qv_type_size(tracker->graph->input.type);
}

static bool prepare(struct qv_tracker *tracker, const struct qv_settings *settings, bool logits,
                    const double *start, double most_rows)
{
    const struct qv_graph *graph = tracker->graph;
    struct qv_arena *arena = &tracker->arena;
    enum qv_simd simd = (enum qv_simd)settings->vectors;
    double rows = qv_min(RUN_SECONDS / qv_tracker_seconds(graph), most_rows);
    tracker->rows = (size_t)qv_clamp(rows, 1, MOST_ROWS);
    if (settings->incremental && qv_tracker_follows(graph))
        try_ripple(tracker, simd, start,
                   (size_t)qv_clamp(qv_min(4 * rows, most_rows), 1, RIPPLE_ROWS));
    if ((!tracker->ripple || graph->can_overflow) &&
        !(tracker->runner = qv_runner_new(graph, simd)))
        return false;
    size_t count = tracker->rows * tracker->outputs;
    bool head = !logits && graph->head.softmax != QV_SOFTMAX_NONE;
    tracker->logits = QV_NEW(arena, double, count);
    tracker->scores = head ? QV_NEW(arena, double, count) : tracker->logits;
    tracker->overflow = QV_NEW(arena, qv_id, tracker->rows);
    tracker->inputs = qv_arena_take(arena, tracker->rows, row_bytes(tracker));
    if (qv_arena_failed(arena))
        return false;
    qv_head_tabulate(&graph->head, &tracker->exponentials);
    qv_type_store(graph->input.type, start, graph->nodes[0].size, tracker->inputs);
    for (size_t row = 1; row < tracker->rows; row++)
        memcpy(tracker->inputs + row * row_bytes(tracker), tracker->inputs, row_bytes(tracker));
    return true;
}

struct qv_tracker *qv_tracker_new(const struct qv_graph *graph, const struct qv_settings *settings,
                                  bool logits, const double *start, double most_rows)
{
    struct qv_tracker *tracker = calloc(1, sizeof *tracker);
    if (!tracker)
        return NULL;
    tracker->graph = graph;
    tracker->outputs = graph->nodes[qv_graph_last(graph)].size;
    if (prepare(tracker, settings, logits, start, most_rows))
        return tracker;
    qv_tracker_free(tracker);
    return NULL;
}

void qv_tracker_free(struct qv_tracker *tracker)
{
    if (!tracker)
        return;
    if (tracker->ripple)
        qv_arena_release(&tracker->ripple->plan.arena);
    qv_runner_free(tracker->runner);
    qv_arena_release(&tracker->arena);
    free(tracker);
}

void qv_tracker_set(struct qv_tracker *tracker, size_t row, size_t index, double value)
{
    enum qv_type type = tracker->graph->input.type;
    size_t element = row * tracker->graph->nodes[0].size + index;
    if (type == QV_INT8)
        ((int8_t *)tracker->inputs)[element] = (int8_t)value;
    else
        qv_type_store(type, &(double){value}, 1, tracker->inputs + element * qv_type_size(type));
    if (tracker->ripple)
        qv_ripple_set(tracker->ripple, row, index, value);
}

void qv_tracker_put(struct qv_tracker *tracker, size_t row, const double *input)
{
    size_t size = tracker->graph->nodes[0].size;
    qv_convert(QV_FLOAT64, input, tracker->graph->input.type,
               tracker->inputs + row * row_bytes(tracker), size, 0);
    for (size_t i = 0; tracker->ripple && i < size; i++)
        qv_ripple_set(tracker->ripple, row, i, input[i]);
}

void qv_tracker_get(const struct qv_tracker *tracker, size_t row, double *input)
{
    qv_type_load(tracker->graph->input.type, tracker->inputs + row * row_bytes(tracker),
                 tracker->graph->nodes[0].size, input);
}

void qv_tracker_run(struct qv_tracker *tracker, size_t count)
{
    const struct qv_graph *graph = tracker->graph;
    if (tracker->ripple && qv_ripple_run(tracker->ripple)) {
        const struct qv_ripple_values *last = tracker->ripple->output;
        qv_convert(last->tensor->type, last->data, QV_FLOAT64, tracker->logits,
                   count * tracker->outputs, last->tensor->offset);
        for (size_t row = 0; row < count; row++)
            tracker->overflow[row] = QV_NO_NODE;
    } else {
        qv_runner_run(tracker->runner,
                      &(struct qv_batch){count, graph->input.type, tracker->inputs, true,
                                         QV_FLOAT64, tracker->logits, tracker->overflow});
    }
    if (tracker->scores != tracker->logits)
        qv_head_apply_tabulated(&graph->head, &tracker->exponentials, tracker->logits,
                                count * tracker->outputs, tracker->scores);
}
