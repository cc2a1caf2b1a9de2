/* Tightening reshapes a neuron after the bound was confirmed, and must still not overprice it. */
#include "branch/search.h"
#include "support/networks.h"

#include <criterion/criterion.h>

/* The header that declares this is for kernels alone. */
void qv_spend_note_neuron_portable(struct qv_search *search, size_t v);

/* Whatever multiple of the sum is added, the noted corners may promise no more excess than the
 * best of the neuron's true points adds to the confirmed bound. */
static void check_excess(const struct qv_search *search, size_t v, double tilt, int seed)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    const struct qv_outline *outline = &search->outlines[v];
    const struct qv_priced *noted = &search->tighten.neurons[v];
    double g = search->coefficient[v];
    double counted = search->least[v] - fabs(g) * outline->counted;
    double promised = INFINITY;
    double least = INFINITY;
    for (size_t k = 0; k < outline->count; k++)
        promised = qv_min(promised, noted->excess[k] + tilt * outline->corner[k].x);
    for (int sum = (int)outline->range.lower; sum <= (int)outline->range.upper; sum++) {
        double x = sum - variable->sum_centre;
        double y = qv_table_apply(variable->table, sum, false) - variable->value_centre;
        least = qv_min(least, g * y - search->multiplier[v] * x - counted + tilt * x);
    }
    if (promised > least + 1e-9 * fabs(g))
        cr_assert_fail("seed %d: an excess of %g is noted as %g", seed, least, promised);
}

/* Returns how many neurons deviate more than the bound allowed for. */
static int narrow_and_check(struct qv_search *search, struct qv_random *random, int seed)
{
    const struct qv_slice *slice = search->slice;
    int grown = 0;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v++) {
        struct qv_range *range = &search->range[v];
        range->lower += floor(qv_random_unit(random) * (range->upper - range->lower) / 4);
        range->upper -= floor(qv_random_unit(random) * (range->upper - range->lower) / 4);
    }
    if (!qv_shape_stage(search, 1))
        return 0;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v++) {
        if (!slice->variables[v].table)
            continue;
        const struct qv_outline *outline = &search->outlines[v];
        qv_spend_note_neuron_portable(search, v);
        /* With this tilt all steps are equally good, but for their deviations. */
        check_excess(search, v,
                     search->multiplier[v] - search->coefficient[v] * outline->ramp.slope, seed);
        grown += outline->deviation > outline->counted;
    }
    return grown;
}

Test(spend, a_deviation_that_has_grown_since_the_bound_comes_off_the_excess)
{
    int grown = 0;
    for (int seed = 0; seed < 60; seed++) {
        struct instance instance = instance_new(FAMILY_INT8, (uint64_t)seed);
        struct qv_query *query = instance_query(&instance);
        struct qv_slice *slice = qv_slice_new(query);
        struct qv_search *search = qv_search_new(slice);
        const struct qv_target *target = slice->targets;
        for (int round = 0; round < 4 && slice->target_count && target->case_count; round++) {
            qv_search_start(search, target, target->cases[0]);
            if (!qv_shape_update(search))
                break;
            QV_STEP(search, qv_probe)(search);
            QV_STEP(search, qv_relax)(search, 10, INFINITY);
            QV_STEP(search, qv_confirm)(search);
            grown += narrow_and_check(search, &query->random, seed);
        }
        qv_search_free(search);
        qv_slice_free(slice);
        qv_query_free(query);
        instance_free(&instance);
    }
    cr_assert_gt(grown, 20);
}
