/* From a node's relaxed point to inputs that are worth offering. */
#include "branch/crew.h"

#include <string.h>

enum { SWEEPS = 20, LEAF_SWEEPS = 50, MOST_ANNEALING_RUNS = 40 };

static void copy_inputs(struct qv_worker *worker)
{
    const struct qv_search *search = worker->search;
    size_t bytes = search->slice->inputs * sizeof(float);
    memcpy(worker->point.value, search->point, bytes);
    memcpy(worker->point.lower, search->box[0], bytes);
    memcpy(worker->point.upper, search->box[1], bytes);
}

static void offer_if_promising(struct qv_worker *worker, bool anyway)
{
    struct qv_point *point = &worker->point;
    float shortfall =
        QV_STEP(worker->search, qv_point_finish)(point, worker->search->state->target);
    if (!anyway && shortfall > 0 && shortfall >= worker->least_shortfall)
        return;
    worker->least_shortfall =
        shortfall < worker->least_shortfall ? shortfall : worker->least_shortfall;
    qv_slice_lift(point->slice, point->value, point->input);
    qv_crew_offer(worker->crew, point->input);
}

/* A sum that the relaxation left on an edge is put on the side that it gains from. */
static void lean_first_sums(struct qv_worker *worker)
{
    const struct qv_search *search = worker->search;
    const struct qv_slice *slice = search->slice;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v++) {
        float lean = copysignf(slice->grain[v], search->gain[v] * search->chord[v]);
        double centre = slice->variables[v].sum_centre;
        worker->point.sum[v] =
            (float)qv_clamp(search->sum[v] - lean, search->range[v].lower - centre,
                            search->range[v].upper - centre);
    }
}

static void choose_bins(struct qv_point *point)
{
    const struct qv_slice *slice = point->slice;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v++) {
        const struct qv_variable *variable = &slice->variables[v];
        if (!variable->table)
            continue;
        struct qv_range bin = qv_table_piece(
            variable->table,
            qv_table_find(variable->table, qv_variable_sum(variable, point->sum[v])));
        /* The quarter keeps float32's errors from mattering on whole sums. */
        double spare = variable->integer ? 0.25 : -2 * variable->band;
        point->lower[v] = (float)qv_max(bin.lower - spare - variable->sum_centre, -1e30);
        point->upper[v] = (float)qv_min(bin.upper + spare - variable->sum_centre, 1e30);
    }
}

void qv_incumbent_round(struct qv_worker *worker, int leaf_effort)
{
    struct qv_search *search = worker->search;
    struct qv_point *point = &worker->point;
    /* Repairs that fail may cost no more than the nodes do. */
    if (!leaf_effort && worker->sweeps > 4 * search->nodes + 100)
        return;
    copy_inputs(worker);
    lean_first_sums(worker);
    if (QV_STEP(search, qv_point_finish)(point, search->state->target) > 0 && !leaf_effort)
        return;
    choose_bins(point);
    QV_STEP(search, qv_point_round)(point);
    int sweeps = leaf_effort ? LEAF_SWEEPS * leaf_effort : SWEEPS;
    worker->sweeps += (uint64_t)sweeps;
    bool repaired = QV_STEP(search, qv_point_repair)(point, sweeps, &search->random);
    offer_if_promising(worker, repaired);
}

void qv_incumbent_anneal(struct qv_worker *worker)
{
    struct qv_search *search = worker->search;
    struct qv_point *point = &worker->point;
    const struct qv_target *target = search->state->target;
    if (!qv_shape_update(search))
        return;
    copy_inputs(worker);
    QV_STEP(search, qv_point_round)(point);
    QV_STEP(search, qv_point_finish)(point, target);
    /* Each run goes on from the last with fresh gains, and long chains find what short ones miss.
     */
    worker->annealing_runs += worker->annealing_runs < MOST_ANNEALING_RUNS ? 2 : 0;
    for (int run = 0; run < worker->annealing_runs && !qv_crew_stopped(worker->crew); run++) {
        QV_STEP(search, qv_point_gains)(point, target, search->gain);
        QV_STEP(search, qv_point_anneal)(point, target, search->gain, SWEEPS, &search->random);
        offer_if_promising(worker, false);
    }
}
