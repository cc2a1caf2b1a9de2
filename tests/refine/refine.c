#include "refine/refine.h"
#include "bound/deeppoly.h"
#include "ir/evaluate.h"
#include "refine/pass.h"
#include "support/networks.h"
#include "support/proofs.h"

#include <criterion/criterion.h>
#include <string.h>

static void two_passes(struct qv_query *query)
{
    query->settings.vectors = (int)(query->random.state % 3);
    qv_deeppoly_narrow(query);
    qv_refine_pass(query, 0);
    if (!qv_query_done(query))
        qv_refine_pass(query, 1000);
}

Test(refine, passes_agree_with_enumeration_at_every_vector_width)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++)
        cr_assert_gt(check_engine(two_passes, family, 60), 0, "family %d", family);
    cr_assert_gt(check_engine(two_passes, FAMILY_DEEP, 60),
                 check_engine(qv_deeppoly_run, FAMILY_DEEP, 60));
}

static void on_threads(struct qv_query *query)
{
    query->threads = 3;
    qv_deeppoly_narrow(query);
    qv_refine_pass(query, 1e5);
}

Test(refine, threads_share_the_trees)
{
    cr_assert_gt(check_engine(on_threads, FAMILY_DEEP, 4), 0);
}

Test(refine, decides_as_enumeration_does)
{
    cr_assert_eq(check_engine(qv_refine_run, FAMILY_INT8, 40), 40);
    /* A float tie has no answer that holds in every order of summation. */
    cr_assert_geq(check_engine(qv_refine_run, FAMILY_DEEP, 12), 10);
}

/* How far the ends of a node's sums that straddle 0 lie beyond the values that occur. */
static double excess_of(const struct instance *instance, const struct qv_query *query, qv_id id)
{
    size_t size = instance->graph->nodes[id].size;
    struct qv_range seen[32];
    for (size_t i = 0; i < size; i++)
        seen[i] = QV_NOTHING;
    memcpy(query->values[0], instance->lower, instance->graph->nodes[0].size * sizeof(double));
    do {
        qv_evaluate(instance->graph, query->values);
        for (size_t i = 0; i < size; i++)
            seen[i] = qv_range_cover(seen[i], query->values[id][i]);
    } while (instance_next(instance, query->values[0]));
    double excess = 0;
    for (size_t i = 0; i < size; i++)
        if (seen[i].lower < 0 && seen[i].upper > 0)
            excess += query->ranges.upper[id][i] - seen[i].upper + seen[i].lower -
                      query->ranges.lower[id][i];
    return excess;
}

Test(refine, roots_and_then_trees_close_in_on_the_true_ranges)
{
    double excess[3] = {0};
    for (uint64_t seed = 0; seed < 12; seed++) {
        struct instance instance = instance_new(FAMILY_DEEP, seed);
        struct qv_query *query = instance_query(&instance);
        for (size_t k = 0; k < 3 && instance.broken; k++) {
            if (k == 0)
                qv_deeppoly_narrow(query);
            else
                qv_refine_pass(query, k == 1 ? 0 : 5000);
            excess[k] += excess_of(&instance, query, 5);
        }
        qv_query_free(query);
        instance_free(&instance);
    }
    cr_assert(excess[1] < 0.6 * excess[0] && excess[2] < 0.15 * excess[0], "%g %g %g", excess[0],
              excess[1], excess[2]);
}

static void with_a_proof(struct qv_query *query)
{
    struct qv_proof *proof = qv_proof_new(query);
    struct qv_box region = {query->ranges.lower[0], query->ranges.upper[0]};
    struct qv_error error = {0};
    two_passes(query);
    cr_assert(qv_query_verdict(query) != QV_VERIFIED ||
                  proof_shows(proof, query->graph, region, &query->property, &error),
              "%s", error.message);
    qv_proof_free(proof);
}

Test(refine, the_checker_accepts_its_proofs)
{
    cr_assert_gt(check_engine(with_a_proof, FAMILY_DEEP, 40), 10);
    cr_assert_gt(check_engine(with_a_proof, FAMILY_INT8, 100), 0);
}
