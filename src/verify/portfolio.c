/* --engine auto: the cheap engines first, then those that always decide given time. */
#include "verify/engines.h"

#include "attack/attack.h"
#include "attack/enumerate.h"
#include "base/clock.h"
#include "equilibrium/linear.h"
#include "refine/refine.h"
#include "sat/sat.h"

/* Above this many multiplications in one evaluation, DeepPoly costs more than a whole attack. */
#define SMALL_NETWORK 1e6

/* The checker enumerates about this many times more slowly. */
#define CHECKED_ENUMERATION 30

static const struct qv_engine glance = {"attack", qv_attack_glance, 0, QV_TRUST_CHECKED, NULL};
static const struct qv_engine persist = {"attack", qv_attack_persist, 0, QV_TRUST_CHECKED, NULL};

static bool take(struct qv_turns *turns, const struct qv_engine *engine, double fraction)
{
    return engine->trust >= turns->trust &&
           qv_turns_take(turns, engine, qv_turns_fraction(turns, fraction));
}

static bool take_named(struct qv_turns *turns, const char *name, double fraction)
{
    return take(turns, qv_engine_find(name), fraction);
}

/* A rough and cautious figure. */
static double seconds_to_enumerate(const struct qv_query *query)
{
    const struct qv_graph *graph = query->graph;
    return qv_enumerate_size(query) * (5e-8 + graph->products * (graph->integer ? 2e-11 : 1e-9));
}

static bool try_cheap_engines(struct qv_turns *turns)
{
    if (turns->query->graph->products <= SMALL_NETWORK)
        return take_named(turns, "deeppoly", 1) || take(turns, &glance, 0.1);
    return take_named(turns, "attack", 0.3) || take_named(turns, "deeppoly", 0.7);
}

static bool take_seconds(struct qv_turns *turns, const char *name, double seconds)
{
    return qv_turns_take(turns, qv_engine_find(name), qv_now() + seconds);
}

/* Most queries end in the first turn of `binary`. It proves more on sparse layers and on few
 * inputs, and `branch` on dense layers of many, so they alternate. Each turn starts afresh on the
 * goals that are left, and is five times the last. */
static bool run_binarized(struct qv_turns *turns)
{
    const struct qv_query *query = turns->query;
    double turn = qv_max(0.02, 2e-8 * query->graph->products);
    if (take_seconds(turns, "binary", turn) || take_seconds(turns, "deeppoly", 5 * turn))
        return true;
    for (;;) {
        if ((seconds_to_enumerate(query) < 5 * turn && take_named(turns, "enumerate", 1)) ||
            take_seconds(turns, "branch", turn / 2))
            return true;
        turn *= 5;
        if (3 * turn > turns->deadline - qv_now())
            return take_named(turns, "binary", 0.6);
        double end = qv_now() + turn;
        if (take_seconds(turns, "binary", turn))
            return true;
        if (qv_now() < end)
            return false; /* it can do no more */
    }
}

/* On one core `pivot` is the faster search, and the point that it offers at each node does the work
 * of a longer attack. Only `branch` can use more cores. */
static void run_equilibrium(struct qv_turns *turns)
{
    static const struct qv_engine linear = {"linear", qv_linear_glance, 0, QV_TRUST_CHECKED, NULL};
    double enumeration = seconds_to_enumerate(turns->query);
    if (take_named(turns, "interval", 1) || take(turns, &linear, 1) || take(turns, &glance, 0.1))
        return;
    double left = turns->deadline - qv_now();
    if (enumeration < left / 2 &&
        (take_named(turns, "pivot", enumeration / left / 2) || take_named(turns, "enumerate", 1)))
        return;
    double share = turns->query->proof ? 1 : qv_query_threads(turns->query) > 1 ? 0.3 : 0.8;
    /* Both search the same equations, so `branch` cannot help where `pivot` came to an end. */
    if (take_named(turns, "pivot", share) ||
        (qv_query_expired(turns->query) && take_named(turns, "branch", 1)) ||
        take_named(turns, "enumerate", 1) || take_named(turns, "mip", 0.5))
        return;
    take(turns, &persist, 1);
}

void qv_portfolio_run(struct qv_turns *turns)
{
    if (turns->query->graph->loops) {
        run_equilibrium(turns);
        return;
    }
    if (take_named(turns, "interval", 1) || (qv_binary_suits(turns->query) && run_binarized(turns)))
        return;
    double enumeration = seconds_to_enumerate(turns->query);
    double with_check = turns->query->proof ? CHECKED_ENUMERATION * enumeration : enumeration;
    if ((with_check < 1e-3 && take_named(turns, "enumerate", 1)) || try_cheap_engines(turns))
        return;

    /* Where enumeration would finish, the search gets half as long, so neither costs much more than
     * the better of the two. */
    double left = turns->deadline - qv_now();
    if (enumeration < left / 2 &&
        (take_named(turns, "branch", qv_min(with_check / left / 2, 0.5)) ||
         take_named(turns, "enumerate", 1)))
        return;
    /* The others only get a turn if the search gives up early. */
    bool refine = qv_refine_suits(turns->query);
    if (take_named(turns, refine ? "refine" : "branch", 1) || take_named(turns, "enumerate", 1) ||
        qv_query_done(turns->query))
        return;
    if (!take_named(turns, "mip", 0.5))
        take(turns, &persist, 1);
}
