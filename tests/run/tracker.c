#include "run/tracker.h"

#include "ir/evaluate.h"
#include "run/shapes.h"
#include "support/graphs.h"

#include <criterion/criterion.h>
#include <stdio.h>

static void check_rows(struct qv_tracker *tracker, double **values, const char *name)
{
    const struct qv_graph *graph = tracker->graph;
    qv_tracker_run(tracker, tracker->rows);
    for (size_t row = 0; row < tracker->rows; row++) {
        qv_tracker_get(tracker, row, values[0]);
        qv_id overflow = qv_evaluate(graph, values);
        bool same = tracker->overflow[row] == overflow;
        for (size_t j = 0; overflow == QV_NO_NODE && j < tracker->outputs; j++)
            same &= tracker->logits[row * tracker->outputs + j] == values[qv_graph_last(graph)][j];
        if (!same)
            cr_assert_fail("%s: row %zu differs from the exact evaluator", name, row);
    }
}

/* Returns whether changes were followed, and not evaluated in full. */
static bool check_graph(const struct qv_graph *graph, uint64_t seed, const char *name)
{
    struct qv_arena arena = {0};
    struct qv_random random = {seed};
    size_t size = graph->nodes[0].size;
    double **values = qv_values_new(graph, &arena);
    double *other = QV_NEW(&arena, double, size);
    struct qv_settings settings = qv_settings_initial();
    settings.vectors = (int)(seed % 3);
    shapes_input(graph, &random, other);
    struct qv_tracker *tracker = qv_tracker_new(graph, &settings, true, other, 3);
    for (int round = 0; round < 5; round++) {
        check_rows(tracker, values, name);
        shapes_input(graph, &random, other);
        for (int change = 0; change < 4; change++) {
            size_t i = qv_random_below(&random, size);
            qv_tracker_set(tracker, qv_random_below(&random, tracker->rows), i, other[i]);
        }
    }
    bool followed = tracker->ripple != NULL;
    qv_tracker_free(tracker);
    qv_arena_release(&arena);
    return followed;
}

Test(tracker, follows_changes_through_random_graphs)
{
    size_t followed = 0;
    for (uint64_t seed = 0; seed < 600; seed++) {
        char name[32];
        snprintf(name, sizeof name, "seed %ju", (uintmax_t)seed);
        struct qv_graph *graph = shapes_graph(seed);
        followed += check_graph(graph, seed, name);
        qv_graph_free(graph);
    }
    cr_assert(followed >= 100, "only %zu", followed);
}

static void check_model(const char *path, struct qv_model *model)
{
    check_graph(model->graph, 0, path);
}

Test(tracker, follows_changes_through_the_operators_of_tflite)
{
    cr_assert(each_model(SOURCE_DIR "/tests/data/tflite/*_*int8.tflite", check_model) > 20);
}
