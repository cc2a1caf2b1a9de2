/* The batched evaluator for inputs that change a little at a time. Each row keeps its input, and
 * on a convolutional network a run recomputes only what the changes since the last run reach.
 * The results are those of qv_runner_run. */
#ifndef QV_RUN_TRACKER_H
#define QV_RUN_TRACKER_H

#include "base/settings.h"
#include "ir/graph.h"

struct qv_tracker {
    struct qv_arena arena;
    const struct qv_graph *graph;
    size_t rows;
    size_t outputs; /* of one row */

    /* Per row, after a run. The scores are the logits if there is no head, or it is left out. */
    double *logits, *scores;
    qv_id *overflow; /* the first node that does, or QV_NO_NODE */

    char *inputs; /* in the type of the port */
    struct qv_ripple *ripple;
    struct qv_runner *runner;
    struct qv_exponentials exponentials;
};

/* Gives at most `most_rows` rows, which all hold `start`. The graph must outlive the tracker. One
 * thread at a time may use it. NULL if memory runs out. */
struct qv_tracker *qv_tracker_new(const struct qv_graph *graph, const struct qv_settings *settings,
                                  bool logits, const double *start, double most_rows);
void qv_tracker_free(struct qv_tracker *tracker);

/* The value must be one that the input can take. */
void qv_tracker_set(struct qv_tracker *tracker, size_t row, size_t index, double value);
void qv_tracker_put(struct qv_tracker *tracker, size_t row, const double *input);
void qv_tracker_get(const struct qv_tracker *tracker, size_t row, double *input);

/* Evaluates at least the first `count` rows. */
void qv_tracker_run(struct qv_tracker *tracker, size_t count);

/* Whether a graph has a convolution, without which a change reaches everything at once. */
bool qv_tracker_follows(const struct qv_graph *graph);

/* A rough figure for one evaluation in full, for planning. */
double qv_tracker_seconds(const struct qv_graph *graph);

#endif
