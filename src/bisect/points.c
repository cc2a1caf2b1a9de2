/* Single inputs, which the exact evaluator judges. */
#include "bisect/worker.h"

#include "run/runner.h"

#include <string.h>

enum { BATCH = 64 };

/* Bounding a box costs about as much as evaluating this many of its inputs, here and in the
 * checker. */
enum { MOST_POINTS = 512, MOST_RECORDED_POINTS = 16 };

void qv_bisect_points_offer(struct qv_bisect_worker *worker, const double *free)
{
    struct qv_bisect_common *common = worker->common;
    for (size_t i = 0; i < common->net.inputs; i++)
        worker->input[common->net.units[i].index] = free[i];
    pthread_mutex_lock(&common->lock);
    if (qv_query_offer(common->net.query, worker->input))
        common->stop = true;
    pthread_mutex_unlock(&common->lock);
}

static bool runs_in_batches(const struct qv_query *query)
{
    return qv_query_exact(query) && query->graph->nodes[0].integer &&
           query->graph->nodes[0].size <= 4096;
}

bool qv_bisect_points_few(const struct qv_bisect_net *net, const struct qv_bisect_box *box)
{
    if (net->inputs && !net->units[0].integer)
        return false;
    double count = 1;
    for (size_t i = 0; i < net->inputs; i++)
        count *= box->sides[i].upper - box->sides[i].lower + 1;
    return count <= (!runs_in_batches(net->query) ? 1
                     : box->block                 ? MOST_RECORDED_POINTS
                                                  : MOST_POINTS);
}

static bool settle_one(struct qv_bisect_worker *worker, const double *free)
{
    struct qv_bisect_common *common = worker->common;
    const struct qv_query *query = common->net.query;
    qv_bisect_points_offer(worker, free);
    pthread_mutex_lock(&common->lock);
    bool safe = !query->falsified &&
                (qv_query_exact(query) || qv_query_enclose(query, worker->input) == QV_NEVER);
    pthread_mutex_unlock(&common->lock);
    return safe;
}

static bool prepare_batches(struct qv_bisect_worker *worker)
{
    const struct qv_bisect_net *net = &worker->common->net;
    const struct qv_graph *graph = net->query->graph;
    size_t size = graph->nodes[0].size;
    worker->inputs = QV_NEW(&worker->arena, double, BATCH *size);
    worker->outputs = QV_NEW(&worker->arena, double, BATCH *qv_graph_output_size(graph));
    worker->overflow = QV_NEW(&worker->arena, qv_id, BATCH);
    if (qv_arena_failed(&worker->arena))
        return false;
    for (size_t r = 0; r < BATCH; r++)
        memcpy(worker->inputs + r * size, worker->input, size * sizeof *worker->input);
    worker->runner = qv_runner_new(graph, net->simd);
    return worker->runner != NULL;
}

/* Like an odometer. False after the last point. */
static bool advance(const struct qv_bisect_box *box, size_t inputs, double *free)
{
    for (size_t i = 0; i < inputs; i++) {
        if (++free[i] <= box->sides[i].upper)
            return true;
        free[i] = box->sides[i].lower;
    }
    return false;
}

static bool batch_is_safe(struct qv_bisect_worker *worker, size_t count)
{
    const struct qv_bisect_net *net = &worker->common->net;
    const struct qv_query *query = net->query;
    size_t outputs = qv_graph_output_size(query->graph);
    qv_runner_run(worker->runner, &(struct qv_batch){.count = count,
                                                     .input_type = QV_FLOAT64,
                                                     .inputs = worker->inputs,
                                                     .logits = query->property.logits,
                                                     .output_type = QV_FLOAT64,
                                                     .outputs = worker->outputs,
                                                     .overflow = worker->overflow});
    worker->evaluations += count;
    for (size_t r = 0; r < count; r++) {
        const double *input = worker->inputs + r * query->graph->nodes[0].size;
        if (worker->overflow[r] == QV_NO_NODE &&
            !qv_property_judge(&query->property, input, worker->outputs + r * outputs, outputs)
                 .broken)
            continue;
        double free[QV_BISECT_MOST_INPUTS];
        for (size_t i = 0; i < net->inputs; i++)
            free[i] = input[net->units[i].index];
        qv_bisect_points_offer(worker, free);
        return false;
    }
    return true;
}

bool qv_bisect_points_settle(struct qv_bisect_worker *worker, const struct qv_bisect_box *box)
{
    const struct qv_bisect_net *net = &worker->common->net;
    size_t size = net->query->graph->nodes[0].size;
    double free[QV_BISECT_MOST_INPUTS];
    for (size_t i = 0; i < net->inputs; i++)
        free[i] = box->sides[i].lower;
    qv_proof_points(box->block);
    if (!runs_in_batches(net->query))
        return settle_one(worker, free);
    if (!worker->runner && !prepare_batches(worker))
        return false;
    for (bool more = true; more;) {
        size_t count = 0;
        for (; more && count < BATCH; count++, more = advance(box, net->inputs, free))
            for (size_t i = 0; i < net->inputs; i++)
                worker->inputs[count * size + net->units[i].index] = free[i];
        if (!batch_is_safe(worker, count))
            return false;
    }
    return true;
}
