/* The batched evaluator: the results of qv_evaluate and qv_head_apply, bit for bit, but fast.
 * Only the sign of a zero may differ. */
#ifndef QV_RUN_RUNNER_H
#define QV_RUN_RUNNER_H

#include "base/vector.h"
#include "ir/graph.h"

/* Rows of packed values in host byte order, at any alignment. The types are normally those of the
 * graph's ports, or QV_FLOAT64. */
struct qv_batch {
    size_t count;

    /* Each value must be one that the input can take: in its range, whole if it is INTEGER, and
     * a float32 if the port is. */
    enum qv_type input_type;
    const void *inputs;

    bool logits;              /* leave out the head */
    enum qv_type output_type; /* must hold every result */
    void *outputs;

    /* Per row, the first node that overflows or QV_NO_NODE; may be NULL. The outputs of a row that
     * overflows mean nothing on a device, and are clamped to their type. */
    qv_id *overflow;
};

/* Compiles a graph, which must outlive the runner, for vectors no wider than `widest`. All give the
 * same results. One thread at a time may use a runner. NULL if memory runs out. */
struct qv_runner *qv_runner_new(const struct qv_graph *graph, enum qv_simd widest);
void qv_runner_free(struct qv_runner *runner);

/* Takes any number of rows, and is fastest with a few dozen or more. Returns how many overflow. */
size_t qv_runner_run(struct qv_runner *runner, const struct qv_batch *batch);

/* Compiles a graph for one input. False if that overflows, or memory runs out. */
bool qv_runner_once(const struct qv_graph *graph, enum qv_simd widest, bool logits,
                    const double *input, double *scores);

#endif
