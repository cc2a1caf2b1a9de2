/* sat, learn and binary against enumeration on the shared families. */
#include "sat/ascent.h"
#include "sat/sat.h"
#include "sat/split.h"
#include "support/networks.h"

#include <criterion/criterion.h>

static void sat_on_intervals(struct qv_query *query)
{
    query->settings.bounds = QV_BOUNDS_INTERVAL;
    qv_sat_run(query);
}

/* A strict comparison with a fractional weight may stay open at a tie. */
static void check_families(void (*engine)(struct qv_query *), size_t count)
{
    static const enum family families[] = {FAMILY_BINARY, FAMILY_LOW_BIT, FAMILY_CONV,
                                           FAMILY_TABLES};
    for (size_t k = 0; k < QV_COUNT(families); k++)
        cr_expect_geq(check_engine(engine, families[k], count), count - count / 25, "family %zu",
                      k);
}

Test(sat, agrees_with_enumeration)
{
    check_families(qv_sat_run, 25);
    cr_expect_eq(check_engine(sat_on_intervals, FAMILY_BINARY, 100), 100);
}

Test(learn, agrees_with_enumeration)
{
    check_families(qv_learn_run, 75);
}

Test(binary, agrees_with_enumeration)
{
    check_families(qv_binary_run, 50);
}

/* In the shortest turns, so that it pauses and goes on at every node. */
static void split(struct qv_query *query)
{
    struct qv_circuit circuit;
    cr_assert(qv_circuit_build(&circuit, query), "%s", query->reason);
    struct qv_splitter *splitter = qv_splitter_new(&circuit);
    cr_assert_not_null(splitter);
    while (qv_splitter_search(splitter, 1))
        continue;
    qv_circuit_release(&circuit);
}

Test(binary, splitting_agrees_with_enumeration)
{
    check_families(split, 75);
}

static void ascend(struct qv_query *query)
{
    qv_ascent_run(query, 48);
}

Test(binary, ascent_finds_most_counterexamples)
{
    size_t broken = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        struct instance instance = instance_new(FAMILY_BINARY, seed);
        broken += instance.broken;
        instance_free(&instance);
    }
    cr_expect_geq(broken, 15);
    cr_expect_geq(4 * check_engine(ascend, FAMILY_BINARY, 60), 3 * broken);
}

Test(binary, falls_back_to_the_ascent_on_float_activations)
{
    cr_expect_geq(check_engine(qv_binary_run, FAMILY_MIXED, 4), 1);
}

Test(binary, suits_sign_neurons_and_not_eight_bits)
{
    for (uint64_t seed = 0; seed < 5; seed++)
        for (int binary = 0; binary < 2; binary++) {
            struct instance instance = instance_new(binary ? FAMILY_BINARY : FAMILY_INT8, seed);
            struct qv_query *query = instance_query(&instance);
            cr_expect_eq(qv_binary_suits(query), binary);
            qv_query_free(query);
            instance_free(&instance);
        }
}
