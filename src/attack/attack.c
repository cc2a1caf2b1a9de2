#include "attack/attack.h"

#include "attack/gradient.h"
#include "attack/point.h"

static void start_from_best(struct qv_point *point)
{
    const struct qv_slice *slice = point->slice;
    for (size_t v = 0; v < slice->inputs; v++)
        if (slice->variables[v].node != QV_NO_NODE)
            point->value[v] = (float)(slice->query->best[slice->variables[v].index] -
                                      slice->variables[v].value_centre);
    QV_KERNEL_FOR(slice->simd, qv_point_round)(point);
}

/* Anneals towards one target, taking new gains each time. Returns its least shortfall. */
static float pursue(struct qv_query *query, struct qv_point *point, const struct qv_target *target,
                    float *gain, int runs)
{
    enum { SWEEPS = 20 };
    const struct qv_slice *slice = point->slice;
    start_from_best(point);
    float least = QV_KERNEL_FOR(slice->simd, qv_point_finish)(point, target);
    for (int run = 0; run < runs && !query->falsified && !qv_query_expired(query); run++) {
        QV_KERNEL_FOR(slice->simd, qv_point_gains)(point, target, gain);
        float shortfall = QV_KERNEL_FOR(slice->simd, qv_point_anneal)(point, target, gain, SWEEPS,
                                                                      &query->random);
        if (shortfall < least || shortfall <= 0) {
            qv_slice_lift(slice, point->value, point->input);
            qv_query_offer(query, point->input);
        }
        least = shortfall < least ? shortfall : least;
    }
    return least;
}

/* Every target gets a short try, and the one that came closest a long one. */
static void search_locally(struct qv_query *query)
{
    struct qv_slice *slice = qv_slice_new(query);
    if (!slice)
        return;
    struct qv_point point;
    float *gain = QV_NEW(&slice->arena, float, slice->count);
    const struct qv_target *closest = NULL;
    float least = INFINITY;
    size_t count =
        qv_point_init(&point, slice, &slice->arena) && slice->inputs ? slice->target_count : 0;
    for (size_t t = 0; t < count && !query->falsified && !qv_query_expired(query); t++) {
        float shortfall = pursue(query, &point, &slice->targets[t], gain, 1);
        closest = shortfall < least ? &slice->targets[t] : closest;
        least = shortfall < least ? shortfall : least;
    }
    if (closest)
        pursue(query, &point, closest, gain, 20);
    qv_slice_free(slice);
}

void qv_attack_glance(struct qv_query *query)
{
    qv_gradient_attack(query, (struct qv_gradient_effort){.steps = 4, .goals = 2});
    if (!qv_query_done(query))
        qv_gradient_attack(query, (struct qv_gradient_effort){.steps = 12, .goals = 1});
}

void qv_attack_run(struct qv_query *query)
{
    qv_attack_glance(query);
    if (!qv_query_done(query))
        qv_gradient_attack(query, (struct qv_gradient_effort){.steps = 24, .goals = 9});
    if (!qv_query_done(query))
        qv_gradient_attack(query,
                           (struct qv_gradient_effort){.steps = 80, .goals = 3, .restarts = 1});
    if (!qv_query_done(query) && !qv_query_expired(query))
        search_locally(query);
}

void qv_attack_persist(struct qv_query *query)
{
    qv_gradient_attack(query,
                       (struct qv_gradient_effort){.steps = 200, .goals = 3, .restarts = 50});
}
