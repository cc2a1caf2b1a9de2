/* One question in progress: a graph, a box of inputs and a property. Engines take turns on it.
 *
 * No engine sets the verdict. It offers inputs, which the exact evaluator judges, and it closes
 * goals; qv_query_verdict draws the conclusion. An engine returns once the query is done, its
 * deadline has passed, or it can do no more. */
#ifndef QV_IR_QUERY_H
#define QV_IR_QUERY_H

#include "base/random.h"
#include "base/settings.h"
#include "ir/goal.h"

enum qv_verdict { QV_UNKNOWN, QV_VERIFIED, QV_FALSIFIED };

/* From the least trust to the most. */
enum qv_trust { QV_TRUST_SOLVER, QV_TRUST_SOUND, QV_TRUST_CHECKED };

/* mip's measurement of its root relaxation, on the margin before output rounding. */
struct qv_root {
    bool measured;
    bool solved;       /* the uncut relaxation, so that `uncut` is its optimum */
    double uncut, cut; /* lower bounds, without and with the root cuts */
    double reached;    /* by the best input */
    uint64_t cuts;     /* what measuring took, which the counters leave out */
    double seconds, cpu_seconds;
};

/* Inputs that are 0 or 1, of which just one is 1. */
struct qv_one_hot {
    size_t count;
    const size_t *members;
};

struct qv_query {
    struct qv_arena arena;
    const struct qv_graph *graph;
    struct qv_property property;

    /* The caller may change these between engines. */
    struct qv_settings settings;
    double deadline;  /* on qv_now's clock */
    unsigned threads; /* that an engine may use */
    /* If not NULL, a later word on `threads` that rises as other work ends; see qv_query_threads.
     */
    const unsigned *live_threads;
    struct qv_random random;
    /* If not NULL, where `sat` may leave a solver for later queries; see qv_sat_solver_free. */
    struct qv_sat_solver **kept_solver;
    struct qv_proof *proof; /* if not NULL, where engines record their steps; see proof/proof.h */

    /* Groups that every goal demands in its rows, so an engine may use them or not. The ranges
     * then need only hold for inputs that respect them. */
    size_t one_hot_count;
    const struct qv_one_hot *one_hot;

    /* Node 0 is the region. The others hold for every input in it, and engines may narrow them. */
    struct qv_ranges ranges;
    unsigned narrowed; /* a bit for each enum qv_bounds that has been through them */
    size_t goal_count;
    struct qv_goal *goals;
    enum qv_trust trust; /* the least behind any closed goal */
    bool no_overflow;    /* shown input by input, where the ranges cannot show it */
    double least_margin; /* a lower bound shown input by input, or -INFINITY */

    /* The input with the least margin so far; a counterexample once `falsified`. */
    double *best;
    double best_margin;
    bool falsified;
    qv_id overflowed; /* a node at which an offered input overflowed, or QV_NO_NODE */

    struct qv_root root;
    struct qv_counters counters;
    char reason[160]; /* why the last engine gave up, if not for time */

    double **values; /* of the input that was offered last */
    double *scores;
};

/* `region` must be a non-empty box within the input's range whose ends are values that the input
 * can take. The graph and the property's arrays must outlive the query. Runs interval arithmetic,
 * but closes nothing and offers nothing. NULL if memory runs out. */
struct qv_query *qv_query_new(const struct qv_graph *graph, struct qv_box region,
                              const struct qv_property *property);
void qv_query_free(struct qv_query *query);

/* Moves an input to the nearest one that the region holds, evaluates it exactly and keeps it if it
 * is the best. True if the query is now falsified. */
bool qv_query_offer(struct qv_query *query, const double *input);

/* The same for an input of the region that is already evaluated in `values`, on a query that is
 * not falsified. `overflow` is what qv_evaluate gave. */
bool qv_query_offer_evaluated(struct qv_query *query, qv_id overflow);

/* Evaluates the best input into `values`. */
void qv_query_recall(const struct qv_query *query);

/* Records a proved bound on a goal's rows, and closes the goal if that is above 0. */
void qv_query_raise(struct qv_query *query, struct qv_goal *goal, double bound);

/* Records that no counterexample reaches a goal. */
void qv_query_close(struct qv_query *query, struct qv_goal *goal, enum qv_trust trust);

/* Closes the goals that the ranges alone rule out. This is the interval engine. */
void qv_query_close_by_ranges(struct qv_query *query);

/* Whether the property is broken within some ranges of the query's graph. */
enum qv_truth qv_query_broken_in(const struct qv_query *query, const struct qv_ranges *ranges);

void qv_query_give_up(struct qv_query *query, const char *format, ...) QV_PRINTF(2);

/* For an engine that needs every node to follow from earlier ones: if the graph has a loop, this
 * gives up and is true. */
bool qv_query_declines_loops(struct qv_query *query);

/* Falsified, or no goal is open. */
bool qv_query_done(const struct qv_query *query);
bool qv_query_expired(const struct qv_query *query);

/* The same for one input, over every way in which its float sums may round. */
enum qv_truth qv_query_enclose(const struct qv_query *query, const double *input);

/* Whether the device may compute another softmax than the evaluator does. */
static inline bool qv_softmax_rounds(const struct qv_query *query)
{
    return !query->property.logits && query->graph->head.softmax == QV_SOFTMAX_FLOAT;
}

/* Whether the device computes just the scores that the evaluator does. */
static inline bool qv_query_exact(const struct qv_query *query)
{
    return query->graph->integer && !qv_softmax_rounds(query);
}

/* How many threads an engine may use now. A long search should ask again from time to time. */
static inline unsigned qv_query_threads(const struct qv_query *query)
{
    return query->live_threads ? __atomic_load_n(query->live_threads, __ATOMIC_RELAXED)
                               : query->threads;
}

/* The first node that may overflow in the region, or QV_NO_NODE. */
qv_id qv_query_overflow(const struct qv_query *query);

/* Verified needs every goal closed and overflow ruled out. */
enum qv_verdict qv_query_verdict(const struct qv_query *query);

/* Bounds on the worst margin in the region; an end is infinite where nothing is known. */
struct qv_range qv_query_margin(const struct qv_query *query);

#endif
