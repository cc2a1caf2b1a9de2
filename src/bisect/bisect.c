#include "bisect/bisect.h"

#include "base/clock.h"
#include "bisect/net.h"
#include "bisect/search.h"
#include "bound/deeppoly.h"

#define FIRST_TURN 0.02 /* seconds for both searches */
#define GROWTH 4
#define LARGE_NETWORK 4096 /* elements */

static size_t count_free(const struct qv_query *query)
{
    return qv_ranges_varying(&query->ranges, query->graph, 0);
}

void qv_bisect_run(struct qv_query *query)
{
    if (qv_query_declines_loops(query))
        return;
    if (count_free(query) > QV_BISECT_MOST_INPUTS) {
        qv_query_give_up(query, "%zu inputs vary, and bisect takes at most %d; try branch",
                         count_free(query), QV_BISECT_MOST_INPUTS);
        return;
    }
    if (!query->narrowed)
        qv_deeppoly_run(query);
    if (qv_query_done(query) || qv_query_expired(query))
        return;
    struct qv_bisection *search = qv_bisection_new(query);
    if (search)
        qv_bisection_run(search);
    else if (!qv_query_expired(query))
        qv_query_give_up(query, "the network is too large for bisect; try branch");
    qv_bisection_free(search);
}

/* The share of the time that goes to splitting inputs. */
static double share_of(const struct qv_query *query)
{
    size_t inputs = count_free(query);
    if (query->settings.branching == QV_BRANCHING_NEURONS || inputs > QV_BISECT_MOST_INPUTS)
        return 0;
    if (query->settings.branching == QV_BRANCHING_INPUTS)
        return 1;
    double share = inputs <= 8    ? 0.8
                   : inputs <= 16 ? 0.6
                   : inputs <= 24 ? 0.3
                   : inputs <= 48 ? 0.1
                                  : 0;
    /* Staircases seldom fold away, so every box of a large network stays dear. */
    return query->graph->integer && query->graph->elements > LARGE_NETWORK ? qv_min(share, 0.1)
                                                                           : share;
}

struct sharing {
    struct qv_query *query;
    void (*neurons)(struct qv_query *);
    double share, deadline;
};

/* True if the query is done. */
static bool split_neurons(struct sharing *sharing, double seconds)
{
    struct qv_query *query = sharing->query;
    query->deadline = qv_min(qv_now() + seconds, sharing->deadline);
    if (!qv_query_done(query) && !qv_query_expired(query))
        sharing->neurons(query);
    /* It has given up, and would again. */
    if (!qv_query_expired(query))
        sharing->share = 1;
    return qv_query_done(query);
}

/* Turns grow, so that the fresh starts of the other search cost it a fixed share. */
static void take_turns(struct sharing *sharing, struct qv_bisection *search)
{
    struct qv_query *query = sharing->query;
    const struct qv_bisect_net *net = qv_bisection_net(search);
    if (net->all_relu && net->inputs <= 8)
        sharing->share = 1;
    for (int round = 0;; round++) {
        double turn = FIRST_TURN * pow(GROWTH, round);
        double left = sharing->deadline - qv_now();
        bool last = sharing->share == 1 || (1 + GROWTH / 2.0) * turn > left;
        query->deadline =
            qv_min(qv_now() + sharing->share * (last ? left : turn), sharing->deadline);
        if (!qv_bisection_run(search) || last ||
            split_neurons(sharing, (1 - sharing->share) * turn))
            return;
    }
}

void qv_bisect_share(struct qv_query *query, void (*neurons)(struct qv_query *))
{
    struct sharing sharing = {query, neurons, share_of(query), query->deadline};
    if (sharing.share >= 0.5 ||
        (sharing.share > 0 && !split_neurons(&sharing, GROWTH * FIRST_TURN))) {
        query->deadline = sharing.deadline;
        struct qv_bisection *search = qv_bisection_new(query);
        if (search)
            take_turns(&sharing, search);
        qv_bisection_free(search);
    }
    split_neurons(&sharing, INFINITY);
}
