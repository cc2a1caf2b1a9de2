#include "branch/branch.h"
#include "bound/deeppoly.h"
#include "support/networks.h"

#include <criterion/criterion.h>

static void decides_all(void (*engine)(struct qv_query *), size_t count)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        size_t decided = check_engine(engine, family, count);
        /* A float tie has no answer that holds in every order of summation. */
        cr_assert_geq(decided, family == FAMILY_MIXED ? count * 9 / 10 : count,
                      "family %d: %zu of %zu", family, decided, count);
    }
}

/* These networks have so few inputs that the engine itself leaves most of them to bisect. */
static void on_a_slice(struct qv_query *query)
{
    qv_deeppoly_run(query);
    if (!qv_query_done(query))
        qv_branch_search(query);
}

Test(branch, decides_as_enumeration_does)
{
    decides_all(on_a_slice, 150);
    decides_all(qv_branch_run, 30);
}

static void with_avx2(struct qv_query *query)
{
    query->settings.vectors = 1;
    on_a_slice(query);
}

static void with_portable_code(struct qv_query *query)
{
    query->settings.vectors = 2;
    on_a_slice(query);
}

Test(branch, decides_alike_with_narrower_vectors)
{
    decides_all(with_avx2, 30);
    decides_all(with_portable_code, 30);
}

static void on_neurons_with_threads(struct qv_query *query)
{
    query->settings.branching = QV_BRANCHING_NEURONS;
    query->threads = 3;
    on_a_slice(query);
}

Test(branch, decides_alike_when_it_splits_neurons_first_on_several_threads)
{
    cr_assert_eq(check_engine(on_neurons_with_threads, FAMILY_BINARY, 40), 40);
    cr_assert_eq(check_engine(on_neurons_with_threads, FAMILY_TABLES, 40), 40);
}
