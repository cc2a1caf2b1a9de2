#include "verify/engines.h"

#include "base/clock.h"
#include "support/networks.h"

#include <criterion/criterion.h>
#include <string.h>

static void take_a_solvers_word(struct qv_query *query)
{
    for (size_t g = 0; g < query->goal_count; g++)
        qv_query_close(query, &query->goals[g], QV_TRUST_SOLVER);
}

static double offered;

static void note_time(struct qv_query *query)
{
    offered = query->deadline - qv_now();
}

static void do_nothing(struct qv_query *query)
{
    (void)query;
}

static const struct qv_engine solver = {"solver", take_a_solvers_word, 1, QV_TRUST_SOLVER, ""};

static enum qv_verdict run(struct qv_lineup lineup, enum qv_trust trust, const char **engine)
{
    struct instance instance = instance_new(FAMILY_INT8, 1);
    struct qv_range margin;
    struct qv_turns turns = {.query = instance_query(&instance),
                             .deadline = qv_now() + 1e6,
                             .trust = trust,
                             .engine = engine,
                             .margin = &margin};
    qv_lineup_run(&lineup, &turns);
    enum qv_verdict verdict = qv_query_verdict(turns.query);
    cr_expect_eq(strstr(turns.query->reason, "--trust solver") != NULL,
                 lineup.engines[0] == &solver && trust > QV_TRUST_SOLVER);
    qv_query_free(turns.query);
    instance_free(&instance);
    return verdict;
}

Test(engines, a_proof_with_too_little_trust_leaves_the_query_to_the_next)
{
    const struct qv_engine next = {"next", do_nothing, 1, QV_TRUST_SOUND, ""};
    const char *engine;
    cr_expect_eq(run((struct qv_lineup){2, {&solver, &next}}, QV_TRUST_SOLVER, &engine),
                 QV_VERIFIED);
    cr_expect_str_eq(engine, "solver");
    cr_expect_eq(run((struct qv_lineup){2, {&solver, &next}}, QV_TRUST_SOUND, &engine), QV_UNKNOWN);
    cr_expect_str_eq(engine, "next");
}

Test(engines, named_engines_share_the_time_by_their_weights)
{
    const struct qv_engine light = {"light", note_time, 1, QV_TRUST_SOUND, ""};
    const struct qv_engine once = {"once", note_time, 0, QV_TRUST_SOUND, ""};
    const struct qv_engine heavy = {"heavy", do_nothing, 9, QV_TRUST_SOUND, ""};
    const char *engine;
    run((struct qv_lineup){2, {&light, &heavy}}, QV_TRUST_SOUND, &engine);
    cr_expect_float_eq(offered, 1e5, 1e3);
    run((struct qv_lineup){2, {&heavy, &light}}, QV_TRUST_SOUND, &engine);
    cr_expect_float_eq(offered, 1e6, 1e3);
    run((struct qv_lineup){2, {&once, &heavy}}, QV_TRUST_SOUND, &engine);
    cr_expect_float_eq(offered, 1e6, 1e3);
}
