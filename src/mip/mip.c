#include "mip/mip.h"

#include "attack/attack.h"
#include "base/clock.h"
#include "bound/methods.h"
#include "equilibrium/linear.h"
#include "mip/child.h"
#include "mip/root.h"
#include "mip/search.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const size_t MOST_RESIDENT_BYTES = (size_t)900 << 20;

/* A relaxation takes about a pivot per sum, and a pivot reads the entries. Clp reads a third of
 * this many a second. */
static const double ENTRIES_PER_SECOND = 2e9;
static const double CHEAP_SECONDS = 0.02;

/* Of the time that is left, for each step before the search. */
static const double PRELUDE_SHARE = 0.25;

/* What the solver's process has found so far. The best input follows, then a flag per goal. */
struct findings {
    struct qv_counters counters;
    bool measure; /* the root, first */
    struct qv_root root;
    char reason[sizeof((struct qv_query *)NULL)->reason];
    double best[];
};

static bool *closed_flags(struct findings *findings, const struct qv_query *query)
{
    return (bool *)(findings->best + query->graph->nodes[0].size);
}

static void publish(void *shared, const struct qv_query *query)
{
    struct findings *findings = shared;
    findings->counters.evaluations = query->counters.evaluations;
    memcpy(findings->reason, query->reason, sizeof findings->reason);
    memcpy(findings->best, query->best, query->graph->nodes[0].size * sizeof *query->best);
    for (size_t g = 0; g < query->goal_count; g++)
        closed_flags(findings, query)[g] = query->goals[g].closed;
    if (qv_query_done(query))
        qv_child_return(shared);
}

static void run_briefly(void (*engine)(struct qv_query *), struct qv_query *query)
{
    double deadline = query->deadline;
    query->deadline = qv_partway(query->deadline, PRELUDE_SHARE);
    engine(query);
    query->deadline = deadline;
}

static void work(void *context, void *shared)
{
    struct qv_query *query = context;
    struct findings *findings = shared;
    if (findings->measure)
        qv_root_measure(query, qv_partway(query->deadline, PRELUDE_SHARE), &findings->root);
    if (!qv_query_done(query))
        qv_mip_search(&(struct qv_session){query, &findings->counters, publish, shared});
}

/* The input is replayed here, so one that was half written when the process died does no harm. */
static void adopt(struct qv_query *query, struct findings *findings, enum qv_ending ending)
{
    query->counters = findings->counters;
    query->root = findings->root;
    query->root.cut = qv_max(query->root.cut, query->root.uncut);
    qv_query_offer(query, findings->best);
    for (size_t g = 0; g < query->goal_count; g++)
        if (closed_flags(findings, query)[g])
            qv_query_close(query, &query->goals[g], QV_TRUST_SOLVER);
    if (qv_query_done(query) || ending == QV_CHILD_LATE)
        return;
    qv_query_give_up(query, "%.*s", (int)sizeof findings->reason - 1,
                     ending == QV_CHILD_CRASHED       ? "the solver crashed"
                     : ending == QV_CHILD_TOO_LARGE   ? "the solver needs more than 1 GiB"
                     : ending == QV_CHILD_NOT_STARTED ? "no process could be started for the solver"
                     : findings->reason[0]            ? findings->reason
                                                      : "the solver's search was incomplete");
}

static void solve_apart(struct qv_query *query, bool measure)
{
    size_t input_bytes = query->graph->nodes[0].size * sizeof *query->best;
    size_t size = sizeof(struct findings) + input_bytes + query->goal_count * sizeof(bool);
    struct findings *findings = calloc(1, size);
    if (!findings) {
        qv_query_give_up(query, "out of memory");
        return;
    }
    findings->counters = query->counters;
    findings->measure = measure;
    memcpy(findings->best, query->best, input_bytes);

    /* A query that is decided already does not wait to its limit for the root bound. */
    double deadline = qv_query_done(query)
                          ? qv_partway(query->deadline, PRELUDE_SHARE) / 2 + query->deadline / 2
                          : query->deadline;
    struct qv_child child = {work, query, findings, size, deadline, MOST_RESIDENT_BYTES};
    adopt(query, findings, qv_child_run(&child));
    free(findings);
}

static double relaxation_seconds(struct qv_encoding_size size)
{
    return size.sums * size.entries / ENTRIES_PER_SECOND;
}

static bool within_reach(struct qv_query *query, struct qv_encoding_size size)
{
    bool fits = size.entries <= QV_MOST_ENTRIES;
    if (fits && relaxation_seconds(size) <= query->deadline - qv_now())
        return true;
    if (qv_query_done(query) || qv_query_expired(query))
        return false;
    if (fits)
        qv_query_give_up(query, "a program of %.0f sums and %.0f entries is too large for the time",
                         size.sums, size.entries);
    else
        qv_query_give_up(query, "a program of over %d entries is too large for 1 GiB",
                         QV_MOST_ENTRIES);
    return false;
}

static bool worth_measuring(const struct qv_settings *settings, struct qv_encoding_size size)
{
    if (settings->root_bound != QV_SWITCH_AUTO)
        return settings->root_bound == QV_SWITCH_ON;
    return settings->cuts != QV_CUTS_AUTO || settings->formulation != QV_FORMULATION_BIGM ||
           relaxation_seconds(size) <= CHEAP_SECONDS;
}

void qv_mip_narrow(struct qv_query *query)
{
    if (query->settings.bounds != QV_BOUNDS_INTERVAL)
        run_briefly(query->graph->loops ? qv_linear_run : qv_bounds_narrow, query);
}

void qv_mip_run(struct qv_query *query)
{
    qv_query_offer(query, query->best);
    qv_query_close_by_ranges(query);
    struct qv_encoding_size size = qv_encoding_size(&(struct qv_request){
        .query = query, .goal_count = query->goal_count, .goals = query->goals});
    if (!within_reach(query, size))
        return;
    qv_mip_narrow(query);
    qv_query_close_by_ranges(query);
    if (query->settings.warm_start && !qv_query_done(query))
        run_briefly(qv_attack_run, query);
    bool measure = worth_measuring(&query->settings, size);
    if (!qv_query_expired(query) && (measure || !qv_query_done(query)))
        solve_apart(query, measure);
}
