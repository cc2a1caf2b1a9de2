#include "verify/engines.h"

#include "attack/attack.h"
#include "attack/enumerate.h"
#include "base/clock.h"
#include "bisect/bisect.h"
#include "bound/deeppoly.h"
#include "bound/methods.h"
#include "branch/branch.h"
#include "equilibrium/craft.h"
#include "equilibrium/linear.h"
#include "equilibrium/search.h"
#include "ir/implied.h"
#include "mip/mip.h"
#include "refine/refine.h"
#include "sat/sat.h"

#include <stdio.h>
#include <string.h>

static const struct qv_engine engines[] = {
    {"interval", qv_query_close_by_ranges, 0, QV_TRUST_CHECKED, "interval arithmetic"},
    {"deeppoly", qv_deeppoly_run, 0, QV_TRUST_CHECKED, "lines around staircases, substituted back"},
    {"fastc2v", qv_fastc2v_run, 0, QV_TRUST_CHECKED,
     "deeppoly, with a round of cuts for each bound"},
    {"lp", qv_lp_run, 0, QV_TRUST_CHECKED, "a linear program for each bound"},
    {"optc2v", qv_optc2v_run, 0, QV_TRUST_CHECKED, "the same with cuts on each neuron's inputs"},
    {"attack", qv_attack_run, 1, QV_TRUST_CHECKED,
     "gradient and local search for a counterexample"},
    {"enumerate", qv_enumerate_run, 4, QV_TRUST_CHECKED, "every input of a small region, exactly"},
    {"branch", qv_branch_run, 4, QV_TRUST_CHECKED, "the native branch and bound"},
    {"refine", qv_refine_run, 4, QV_TRUST_CHECKED,
     "a search per hidden range, in turns with branch"},
    {"bisect", qv_bisect_run, 4, QV_TRUST_CHECKED, "halves the box of inputs; for few inputs"},
    {"linear", qv_linear_run, 0, QV_TRUST_CHECKED, "linear solves that bound a fixed point"},
    {"pivot", qv_pivot_run, 4, QV_TRUST_CHECKED,
     "branch and bound with a simplex for fixed points"},
    {"craft", qv_craft_run, 0, QV_TRUST_SOUND, "an equilibrium's solver, run on zonotopes"},
    {"mip", qv_mip_run, 4, QV_TRUST_SOLVER, "mixed-integer programming on CBC"},
    {"sat", qv_sat_run, 1, QV_TRUST_CHECKED, "clauses for CaDiCaL; binarized and low-bit networks"},
    {"learn", qv_learn_run, 1, QV_TRUST_CHECKED, "clause learning that counts sums natively"},
    {"binary", qv_binary_run, 1, QV_TRUST_CHECKED, "attacks for sign neurons, in turns with learn"},
};

size_t qv_engine_count(void)
{
    return QV_COUNT(engines);
}

const struct qv_engine *qv_engine_at(size_t position)
{
    return &engines[position];
}

static const struct qv_engine *find(const char *name, size_t length)
{
    for (size_t k = 0; k < QV_COUNT(engines); k++)
        if (strlen(engines[k].name) == length && strncmp(engines[k].name, name, length) == 0)
            return &engines[k];
    return NULL;
}

const struct qv_engine *qv_engine_find(const char *name)
{
    return find(name, strlen(name));
}

static bool no_such_engine(const char *name, size_t length, struct qv_error *error)
{
    char names[256] = "";
    for (size_t k = 0; k < QV_COUNT(engines); k++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", k ? ", " : "",
                 engines[k].name);
    return qv_fail(error, "--engine: '%.*s' is not one of %s; or give auto alone", (int)length,
                   name, names);
}

bool qv_lineup_parse(const char *text, struct qv_lineup *lineup, struct qv_error *error)
{
    lineup->count = 0;
    if (strcmp(text, "auto") == 0)
        return true;
    for (;; text++) {
        size_t length = strcspn(text, ",");
        if (lineup->count == QV_MOST_TURNS)
            return qv_fail(error, "--engine: more than the limit of %d names", QV_MOST_TURNS);
        if (!(lineup->engines[lineup->count++] = find(text, length)))
            return no_such_engine(text, length, error);
        text += length;
        if (!*text)
            return true;
    }
}

static bool follows_loops(const struct qv_engine *engine)
{
    static const char *const names[] = {"interval", "attack", "enumerate", "branch",
                                        "linear",   "pivot",  "craft",     "mip"};
    for (size_t k = 0; k < QV_COUNT(names); k++)
        if (strcmp(engine->name, names[k]) == 0)
            return true;
    return false;
}

bool qv_lineup_allows(const struct qv_lineup *lineup, const char *engine)
{
    for (size_t k = 0; k < lineup->count; k++)
        if (strcmp(lineup->engines[k]->name, engine) == 0)
            return true;
    return lineup->count == 0;
}

static bool over(const struct qv_turns *turns)
{
    return qv_query_verdict(turns->query) != QV_UNKNOWN || qv_now() >= turns->deadline;
}

/* An engine that is not trusted enough may still find a counterexample. What it claims to have
 * proved is taken back, so that a later engine can prove it properly. */
static void run_untrusted(struct qv_query *query, const struct qv_engine *engine,
                          enum qv_trust least)
{
    size_t count = query->goal_count;
    enum qv_trust trust = query->trust;
    const struct qv_goal *goals = qv_arena_copy(&query->arena, query->goals, count, sizeof *goals);
    engine->run(query);
    if (!goals || query->trust >= least)
        return;
    if (qv_query_done(query))
        qv_query_give_up(query,
                         "the proof rests on a solver's floating point; --trust solver accepts it");
    memcpy(query->goals, goals, count * sizeof *goals);
    query->trust = trust;
}

bool qv_turns_take(struct qv_turns *turns, const struct qv_engine *engine, double deadline)
{
    struct qv_query *query = turns->query;
    if (over(turns))
        return true;
    if (engine->trust != QV_TRUST_CHECKED) {
        if (turns->trust == QV_TRUST_CHECKED)
            return false;
        query->proof = NULL; /* what follows may rest on this engine's word */
    }
    *turns->engine = engine->name;
    if (!follows_loops(engine) && qv_query_declines_loops(query))
        return false;
    query->deadline = qv_min(deadline, turns->deadline);
    query->threads = qv_query_threads(query);
    if (engine->trust < turns->trust)
        run_untrusted(query, engine, turns->trust);
    else
        engine->run(query);
    turns->cut_short |= qv_query_expired(query);
    *turns->margin = qv_query_margin(query);
    return over(turns);
}

double qv_turns_fraction(const struct qv_turns *turns, double fraction)
{
    double now = qv_now();
    return fraction < 1 ? now + fraction * (turns->deadline - now) : turns->deadline;
}

void qv_lineup_run(const struct qv_lineup *lineup, struct qv_turns *turns)
{
    if (!lineup->count) {
        qv_implied_add(turns->query);
        qv_portfolio_run(turns);
    }
    for (size_t k = 0; k < lineup->count; k++) {
        double share = lineup->engines[k]->share;
        double total = 0;
        for (size_t later = k; later < lineup->count; later++)
            total += qv_max(lineup->engines[later]->share, 0.25);
        double fraction = share > 0 ? share / total : 1;
        if (qv_turns_take(turns, lineup->engines[k], qv_turns_fraction(turns, fraction)))
            return;
    }
}
