/* The order of the steps, from the cheapest, and the proofs that need no search. */
#include "compare/duel.h"

#include "base/clock.h"
#include "bound/deeppoly.h"
#include "compare/closeness.h"
#include "ir/same.h"
#include "run/runner.h"

#include <stdio.h>

#define BRIEF_SECONDS 0.005

static double after(const struct qv_duel *duel, double fraction)
{
    return qv_partway(duel->comparer->deadline, fraction);
}

static void give_up(const struct qv_duel *duel, const char *reason)
{
    snprintf(duel->result->reason, sizeof duel->result->reason, "%s", reason);
}

static void prove(const struct qv_duel *duel, const char *method)
{
    duel->result->verdict = QV_VERIFIED;
    duel->result->method = method;
}

static void bound_difference(const struct qv_duel *duel, double most)
{
    struct qv_range *difference = &duel->result->difference;
    if (!duel->agreement->classes)
        difference->upper = qv_min(most * duel->agreement->unit, difference->upper);
}

/* Whether equal last nodes give equal scores that mean the same. */
static bool same_finish(const struct qv_duel *duel)
{
    const struct qv_graph *const *sides = duel->product->sides;
    const struct qv_agreement *agreement = duel->agreement;
    bool rounds = qv_duel_softmax(duel, 0) && sides[0]->head.softmax == QV_SOFTMAX_FLOAT;
    return (agreement->logits || qv_same_head(&sides[0]->head, &sides[1]->head)) &&
           (!rounds || duel->product->one_runtime) &&
           agreement->weight[0] == agreement->weight[1] && agreement->offset == 0;
}

/* Whether both rank the same node, through maps that keep every order and tie. The goals of a class
 * are stated below such maps. */
static bool same_ranking(struct qv_duel *duel)
{
    qv_id ranked[2];
    for (size_t side = 0; side < 2; side++) {
        size_t count;
        const struct qv_goal *goals =
            duel->agreement->classes && !qv_duel_softmax(duel, side)
                ? qv_goals_new(duel->product->sides[side], &(struct qv_property){.logits = true},
                               &duel->arena, &count)
                : NULL;
        if (!goals)
            return false;
        ranked[side] = duel->product->places[side][goals->rows->entries->node];
    }
    return ranked[0] == ranked[1] && ranked[0] != QV_NO_NODE;
}

static bool ties_are_equalities(const struct qv_duel *duel, const struct qv_tie *ties)
{
    for (size_t j = 0; ties && j < duel->product->outputs; j++)
        if (ties[j].ratio != 1 || ties[j].rest.lower != 0 || ties[j].rest.upper != 0)
            return false;
    return ties != NULL;
}

/* The largest difference that the ties allow. */
static double most_by_ties(const struct qv_duel *duel, const struct qv_ranges *ranges,
                           const struct qv_tie *ties)
{
    const struct qv_agreement *agreement = duel->agreement;
    const struct qv_head *heads[] = {&duel->product->sides[0]->head,
                                     &duel->product->sides[1]->head};
    bool softmax = qv_duel_softmax(duel, 0);
    struct qv_range hull = QV_NOTHING;
    for (size_t j = 0; j < duel->product->outputs; j++) {
        struct qv_range spread = qv_closeness_spread(
            duel->product, ranges, ties, j, softmax ? qv_head_rate(heads[0]) : agreement->weight[0],
            softmax ? qv_head_rate(heads[1]) : agreement->weight[1]);
        if (!(spread.lower <= spread.upper))
            return INFINITY;
        hull = qv_range_cover(qv_range_cover(hull, spread.lower), spread.upper);
    }
    double most = qv_max(hull.upper + agreement->offset, -hull.lower - agreement->offset);
    if (softmax) /* see goals.c */
        most = heads[0]->width == heads[1]->width
                   ? ((hull.upper - hull.lower) / 4 + agreement->softmax_error) / agreement->unit
                   : INFINITY;
    return agreement->whole ? floor(qv_above(most)) : qv_above(most);
}

static void prove_by_ranges(struct qv_duel *duel, const struct qv_query *query, const char *method)
{
    const struct qv_product_graph *product = duel->product;
    if (qv_duel_decided(duel) || qv_query_overflow(query) != QV_NO_NODE)
        return;
    double most = 0;
    if ((product->last[0] == product->last[1] && same_finish(duel)) || same_ranking(duel)) {
        prove(duel, "identical");
    } else {
        if (qv_duel_differ_in(duel, &query->ranges, &most) == QV_NEVER)
            prove(duel, method);
        struct qv_arena arena = {0};
        const struct qv_tie *ties =
            duel->agreement->classes && (qv_duel_decided(duel) || !same_finish(duel))
                ? NULL
                : qv_closeness_ties(product, query, &arena);
        bool equal = same_finish(duel) && ties_are_equalities(duel, ties);
        if (!duel->agreement->classes)
            most = equal ? 0 : qv_min(most_by_ties(duel, &query->ranges, ties), most);
        if (!qv_duel_decided(duel) &&
            (equal || (!duel->agreement->classes && most <= duel->agreement->limit)))
            prove(duel, "closeness");
        qv_arena_release(&arena);
    }
    bound_difference(duel, most);
}

static void run_engines(struct qv_duel *duel, struct qv_query *query, double deadline)
{
    query->random.state = qv_random_bits(&duel->random);
    duel->comparer->decide(duel->comparer->context, query, deadline);
#define X(name, help) duel->result->counters.name += query->counters.name;
    QV_COUNTERS(X)
#undef X
    duel->result->method = NULL;
}

/* Whether one side keeps a class on the whole region, as a query on the product's part that is
 * that network. Where it does not, the way there crosses a boundary. */
static bool keeps_class(struct qv_duel *duel, size_t side, const double *base, size_t label,
                        double deadline)
{
    struct qv_property property = {
        .logits = duel->agreement->logits, .label = label, .ties_first = true};
    struct qv_query *query =
        qv_query_new(duel->product->alone[side], duel->comparer->region, &property);
    if (!query)
        return false;
    qv_query_offer(query, base);
    run_engines(duel, query, deadline);
    bool keeps = qv_query_verdict(query) == QV_VERIFIED;
    size_t classes[2];
    qv_space_snap(&duel->space, duel->space.box, query->best);
    if (!keeps && !qv_duel_replay(duel, query->best, classes) && query->falsified) {
        qv_duel_cross(duel, base, query->best, label, after(duel, 0.3));
        duel->result->method = "boundary";
    }
    qv_query_free(query);
    return keeps;
}

/* Most regions lie within one class, and the engines are at their best on that question. Where one
 * network is proved to keep the class, any input at which the other loses it is a difference. */
static void compare_through_class(struct qv_duel *duel, const double *base, size_t label,
                                  double share)
{
    bool keeps[2] = {false, false};
    for (size_t side = 0; side < 2 && !qv_duel_decided(duel); side++)
        keeps[side] =
            keeps_class(duel, side, base, label, after(duel, keeps[0] ? 4 * share : share));
    if (keeps[1] && !keeps[0] && !qv_duel_decided(duel))
        keeps[0] = keeps_class(duel, 0, base, label, after(duel, 3 * share));
    if (keeps[0] && keeps[1] && duel->agreement->classes)
        prove(duel, NULL);
}

/* Each goal is the limit less one difference, and a whole row has 1 added. */
static void bound_by_goals(const struct qv_duel *duel, const struct qv_query *query)
{
    double excess = 0;
    for (const struct qv_goal *goal = query->goals; goal < query->goals + query->goal_count; goal++)
        if (!goal->closed)
            excess = qv_max(excess, goal->rows->integer - goal->bound);
    double most = duel->agreement->limit + excess;
    bound_difference(duel, duel->agreement->whole ? floor(most) : qv_above(most));
}

static void compare_on_product(struct qv_duel *duel, const struct qv_query *known, double deadline)
{
    bool none;
    struct qv_query *query = qv_duel_query(duel, &known->ranges, &none);
    if (!query) {
        if (none && qv_query_overflow(known) == QV_NO_NODE)
            prove(duel, "deeppoly");
        give_up(duel,
                none ? "an accumulator may overflow"
                     : "the outputs are too many, or too coarse behind a softmax, for a proof");
        return;
    }
    qv_query_offer(query, duel->nearest);
    run_engines(duel, query, deadline);
    size_t classes[2];
    qv_space_snap(&duel->space, duel->space.box, query->best);
    qv_duel_replay(duel, query->best, classes);
    if (!duel->agreement->classes && !qv_duel_softmax(duel, 0) &&
        qv_query_overflow(query) == QV_NO_NODE)
        bound_by_goals(duel, query);
    if (qv_query_verdict(query) == QV_VERIFIED && !qv_duel_decided(duel)) {
        prove(duel, NULL);
        bound_difference(duel, duel->agreement->limit);
    }
    give_up(duel, query->falsified
                      ? "the logits differ by too much for a proof, though no input was "
                        "found at which the scores do"
                  : qv_query_overflow(query) != QV_NO_NODE ? "an accumulator may overflow"
                                                           : query->reason);
    qv_query_free(query);
}

static double seconds_to_enumerate(const struct qv_duel *duel)
{
    const struct qv_graph *graph = duel->product->graph;
    double points = qv_space_count(&duel->space, duel->comparer->region);
    if (!duel->comparer->may_enumerate || points != qv_space_count(&duel->space, duel->space.box))
        return INFINITY;
    double each = qv_min(duel->row_seconds, 1e-7 + 1e-10 * graph->products);
    return points * (each + (graph->integer ? 0 : 1e-6 + 4e-9 * graph->products));
}

static void guess(struct qv_duel *duel, int rounds, double share)
{
    if (!duel->comparer->may_guess || qv_duel_decided(duel))
        return;
    duel->result->method = "random";
    qv_duel_wander(duel, rounds, after(duel, share));
}

static void search(struct qv_duel *duel, struct qv_query *known, const double *base)
{
    struct qv_comparison_result *result = duel->result;
    guess(duel, 2, 0.1);
    double enumeration = seconds_to_enumerate(duel);
    if (!qv_duel_decided(duel) && enumeration < BRIEF_SECONDS)
        qv_duel_enumerate(duel);
    /* Where enumeration would finish, each search gets a part of its time first. */
    double left = duel->comparer->deadline - qv_now();
    double part = enumeration < left / 2 ? enumeration / left / 2 : 1;
    if (!qv_duel_decided(duel) && (duel->agreement->classes || qv_duel_softmax(duel, 0)) &&
        duel->product->outputs > 1)
        compare_through_class(duel, base, result->classes[0],
                              part * (duel->agreement->classes ? 0.15 : 0.03));
    if (!qv_duel_decided(duel)) {
        known->deadline = after(duel, 0.2 * part);
        qv_deeppoly_narrow(known);
        known->deadline = after(duel, 0.2);
        prove_by_ranges(duel, known, "deeppoly");
    }
    if (!qv_duel_decided(duel))
        compare_on_product(duel, known, after(duel, 0.9 * part));
    if (!qv_duel_decided(duel) && part < 1)
        qv_duel_enumerate(duel);
    guess(duel, 2000, 0.9);
    result->method = qv_duel_decided(duel) ? result->method : NULL;
}

void qv_compare(const struct qv_comparer *comparer, struct qv_comparison_result *result)
{
    *result = (struct qv_comparison_result){.input = result->input, .difference = QV_EVERYTHING};
    struct qv_duel duel = {.comparer = comparer,
                           .product = comparer->product,
                           .agreement = comparer->agreement,
                           .result = result};
    struct qv_query *known =
        qv_query_new(comparer->product->graph, comparer->region, &(struct qv_property){0});
    double *base = qv_duel_init(&duel) ? QV_NEW(&duel.arena, double, duel.space.size) : NULL;
    if (known && base) {
        for (size_t i = 0; i < duel.space.size; i++)
            base[i] = comparer->sample ? comparer->sample[i] : known->best[i];
        qv_space_snap(&duel.space, duel.space.box, base);
        size_t classes[2];
        result->method = "sample";
        qv_duel_replay(&duel, base, classes);
        result->classes[0] = classes[0];
        result->classes[1] = classes[1];
        known->settings = comparer->settings;
        known->deadline = after(&duel, 0.2);
        prove_by_ranges(&duel, known, "interval");
        if (!qv_duel_decided(&duel))
            search(&duel, known, base);
    } else {
        give_up(&duel, "out of memory");
    }
    qv_query_free(known);
    qv_runner_free(duel.runner);
    qv_arena_release(&duel.arena);
}
