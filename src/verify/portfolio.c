/* --engine auto: the cheap engines first, then those that always decide given time. */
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

void qv_portfolio_run(struct qv_turns *turns)
{
    if (qv_binary_suits(turns->query) &&
        (qv_turns_take(turns, qv_engine_find("interval"), turns->deadline) ||
         qv_turns_take(turns, qv_engine_find("binary"), qv_turns_fraction(turns, 0.9))))
        return;
    for (size_t k = 0; k < QV_COUNT(steps); k++) {
        const struct qv_engine *engine = qv_engine_find(steps[k].engine);
        if (engine && engine->trust >= turns->trust &&
            qv_turns_take(turns, engine, qv_turns_fraction(turns, steps[k].fraction)))
            return;
    }
}
