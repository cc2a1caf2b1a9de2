/* --engine auto: the cheap engines first, then those that always decide given time. */
#include "attack/enumerate.h"
#include "base/clock.h"
#include "sat/sat.h"
#include "verify/engines.h"

/* Each step may take a fraction of the time that is left. */
static const struct {
    const char *engine;
    double fraction;
} steps[] = {
    {"interval", 1}, {"deeppoly", 1}, {"attack", 0.1}, {"enumerate", 0.5},
    {"branch", 1},   {"sat", 1},      {"mip", 1},
};

static bool take(struct qv_turns *turns, const char *engine, double deadline)
{
    return qv_turns_take(turns, qv_engine_find(engine), deadline);
}

/* Most queries end in the first turn of `binary`. Clauses say little about dense layers on a few
 * inputs, so that turn is no longer than enumeration would be. */
static bool run_binarized(struct qv_turns *turns)
{
    const struct qv_query *query = turns->query;
    if (take(turns, "interval", turns->deadline))
        return true;
    double enumeration = 1e-3 + 2e-12 * query->graph->products * qv_enumerate_size(query);
    return take(turns, "binary", qv_min(qv_now() + enumeration, qv_turns_fraction(turns, 0.1))) ||
           take(turns, "deeppoly", qv_turns_fraction(turns, 0.1)) ||
           take(turns, "enumerate", qv_turns_fraction(turns, 0.9)) ||
           take(turns, "binary", qv_turns_fraction(turns, 0.9));
}

void qv_portfolio_run(struct qv_turns *turns)
{
    if (qv_binary_suits(turns->query) && run_binarized(turns))
        return;
    for (size_t k = 0; k < QV_COUNT(steps); k++) {
        const struct qv_engine *engine = qv_engine_find(steps[k].engine);
        if (engine && engine->trust >= turns->trust &&
            qv_turns_take(turns, engine, qv_turns_fraction(turns, steps[k].fraction)))
            return;
    }
}
