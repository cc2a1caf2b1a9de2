#include "support/proofs.h"
#include "check/loop.h"
#include "equilibrium/record.h"
#include "equilibrium/search.h"
#include "support/equilibria.h"

#include <criterion/criterion.h>
#include <string.h>

static bool shows(const struct qv_proof *proof, struct equilibrium *made, double threshold,
                  struct qv_error *error)
{
    struct qv_query *query = equilibrium_query(made, threshold);
    bool shown = proof_shows(proof, made->graph, (struct qv_box){made->lower, made->upper},
                             &query->property, error);
    qv_query_free(query);
    return shown;
}

/* Each counterexample lowers the threshold, so the last one lies just above what is proved. */
static bool prove_up_to_the_edge(struct equilibrium *made, uint64_t seed)
{
    double broken = equilibrium_plant(made);
    double hair = 0.02 * (made->upper[0] - made->lower[0]) / sqrt(made->monotonicity);
    enum qv_verdict verdict = QV_FALSIFIED;
    while (verdict == QV_FALSIFIED) {
        struct qv_query *query = equilibrium_query(made, broken - hair);
        struct qv_proof *proof = qv_proof_new(query);
        struct qv_error error = {0};
        qv_pivot_run(query);
        verdict = qv_query_verdict(query);
        if (verdict == QV_VERIFIED) {
            cr_assert(shows(proof, made, broken - hair, &error), "seed %d: %s", (int)seed,
                      error.message);
            cr_assert_not(shows(proof, made, broken + 1e-9, &error), "seed %d", (int)seed);
        }
        broken += query->best_margin - hair;
        qv_proof_free(proof);
        qv_query_free(query);
    }
    return verdict == QV_VERIFIED;
}

Test(equilibrium_proofs, are_accepted_and_show_no_more_than_is_true)
{
    int proved = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct equilibrium made = seed % 2 ? equilibrium_new_weak(seed) : equilibrium_new(seed);
        proved += prove_up_to_the_edge(&made, seed);
        equilibrium_free(&made);
    }
    cr_expect_geq(proved, 50);
}

Test(equilibrium_proofs, the_checker_does_not_believe_the_readers_monotonicity)
{
    struct qv_arena arena = {0};
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct equilibrium made = equilibrium_new(seed);
        struct qv_node *node = &made.graph->nodes[EQUILIBRIUM_LOOP];
        double proved = qv_check_monotonicity(node, &arena);
        cr_assert(proved <= made.monotonicity && proved > 0.999999 * node->loop.monotonicity);
        for (size_t i = 0; i < made.neurons; i++)
            ((double *)node->loop.weight)[i * made.neurons + i] += made.monotonicity * 1.000001;
        cr_assert_eq(qv_check_monotonicity(node, &arena), 0);
        equilibrium_free(&made);
    }
    qv_arena_release(&arena);
}

/* The checker widens these to the fixed point of the middle, which the others leave. */
Test(equilibrium_proofs, trial_ranges_must_map_into_themselves)
{
    struct equilibrium made = equilibrium_new_weak(1);
    struct qv_query *query = equilibrium_query(&made, 0);
    struct qv_proof *proof = qv_proof_new(query);
    struct qv_system *system = qv_system_new(query, EQUILIBRIUM_LOOP);
    struct qv_spans origin = qv_spans_new(system, &system->arena);
    struct qv_error error = {0};
    qv_system_record_trial(qv_proof_root(proof), system, origin.lower, origin);
    cr_expect_not(shows(proof, &made, 0, &error));
    cr_expect(strstr(error.message, "do not map into themselves"), "%s", error.message);

    error = (struct qv_error){0};
    qv_proof_clear(qv_proof_root(proof));
    qv_proof_propagate(qv_proof_root(proof));
    qv_system_record_trial(qv_proof_root(proof), system, origin.lower, origin);
    cr_expect_not(shows(proof, &made, 0, &error));
    cr_expect(strstr(error.message, "must be the first step"), "%s", error.message);
    qv_system_free(system);
    qv_proof_free(proof);
    qv_query_free(query);
    equilibrium_free(&made);
}
