#include "verify/engines.h"

#include "base/clock.h"
#include "support/networks.h"

#include <criterion/criterion.h>

/* Of the first seeds, these have a margin of exactly 0, which no enclosure can settle. */
enum { COUNT = 48, TIES = 2 };

static size_t decided_by(const char *name, size_t count)
{
    return check_engine(qv_engine_find(name)->run, FAMILY_LOOP, count);
}

Test(equilibrium_engines, agree_with_enumeration)
{
    cr_expect_geq(decided_by("linear", COUNT), COUNT / 12);
    cr_expect_geq(decided_by("craft", COUNT), COUNT / 12);
    cr_expect_geq(decided_by("attack", COUNT), COUNT / 4);
    cr_expect_geq(decided_by("pivot", COUNT), COUNT / 2);
}

/* At a tie it would go on to its limit. */
static void run_branch_briefly(struct qv_query *query)
{
    query->deadline = qv_now() + 0.1;
    qv_engine_find("branch")->run(query);
}

Test(equilibrium_engines, the_opened_loop_agrees_with_enumeration)
{
    cr_expect_geq(check_engine(run_branch_briefly, FAMILY_LOOP, COUNT / 2), COUNT / 8);
}

Test(equilibrium_engines, mip_agrees_with_enumeration)
{
    cr_expect_geq(decided_by("mip", 20), 20 - TIES);
}

static void run_auto(struct qv_query *query)
{
    const char *engine;
    struct qv_range margin;
    qv_portfolio_run(&(struct qv_turns){.query = query,
                                        .deadline = query->deadline,
                                        .trust = QV_TRUST_SOUND,
                                        .engine = &engine,
                                        .margin = &margin});
}

Test(equilibrium_engines, auto_decides_all_but_ties)
{
    cr_expect_eq(check_engine(run_auto, FAMILY_LOOP, COUNT), COUNT - TIES);
}
