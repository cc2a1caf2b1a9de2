/* The workers on one query, and what they share. */
#ifndef QV_BRANCH_CREW_H
#define QV_BRANCH_CREW_H

#include "attack/point.h"
#include "branch/split.h"

#include <pthread.h>
#include <stdatomic.h>

/* An open node that was put aside. */
struct qv_saved {
    struct qv_saved *next;
    uint64_t patience; /* for a leaf, the nodes that it may take before others get a turn */
    float key;         /* in a dive, the least is taken first */
    _Alignas(16) char block[];
};

static inline const struct qv_state *qv_saved_state(const struct qv_saved *saved)
{
    return (const void *)saved->block;
}

struct qv_crew {
    struct qv_query *query;
    const struct qv_slice *slice;
    struct qv_saved *roots; /* the open cases, the least bound first; fixed once threads start */
    atomic_bool stop;
    atomic_size_t bytes;          /* of all saved nodes */
    atomic_size_t queued;         /* tasks */
    atomic_uint workers, working; /* all, and those with a task */
    atomic_bool leaf_seen;        /* the proof has met a leaf that it could not close */

    pthread_mutex_t lock; /* guards the query and all that follows */
    struct qv_saved *first, *last;
    struct qv_progress {
        size_t tasks; /* queued or in hand */
        bool stuck;   /* some node could be neither closed nor split */
        struct qv_proof_block *draft;
    } * progress; /* per target */
};

enum qv_activity { QV_PROVE, QV_DIVE, QV_ANNEAL, QV_ACTIVITIES };

struct qv_worker {
    struct qv_crew *crew;
    struct qv_search *search;
    struct qv_point point;
    float least_shortfall;       /* of the points that it offered */
    double spent[QV_ACTIVITIES]; /* seconds, each divided by the share that it had then */
    int annealing_runs;          /* of its last turn at that */
    uint64_t sweeps;             /* spent on repairs */

    /* prove.c */
    struct qv_saved *task;
    struct qv_saved *stack;
    uint64_t task_nodes;
    const char *stuck; /* why the task cannot be closed, or NULL */

    /* dive.c */
    struct qv_dive *dive;
};

/* crew.c */
struct qv_saved *qv_crew_save(struct qv_crew *crew, const struct qv_search *search);
void qv_crew_discard(struct qv_crew *crew, const struct qv_search *search, struct qv_saved *list);
void qv_crew_enqueue(struct qv_crew *crew, struct qv_saved *task);
struct qv_saved *qv_crew_dequeue(struct qv_crew *crew);
/* Ends a task, and closes its goal if that was the last. `stuck` says why it was not closed. */
void qv_crew_finish(struct qv_crew *crew, const struct qv_target *target, const char *stuck);
bool qv_crew_closed(struct qv_crew *crew, const struct qv_target *target);
void qv_crew_offer(struct qv_crew *crew, const double *input);
/* Offers an input, and says whether it is safe whatever the order of float sums. */
bool qv_crew_settle(struct qv_crew *crew, const double *input);
bool qv_crew_stopped(struct qv_crew *crew);

/* incumbent.c. Tries to turn the node's relaxed point into a counterexample; at a leaf, whatever it
 * looks like.
 */
void qv_incumbent_round(struct qv_worker *worker, int leaf_effort);
void qv_incumbent_anneal(struct qv_worker *worker);

/* prove.c: goes on with the proof for some nodes. False if there was no task to be had. */
bool qv_prove(struct qv_worker *worker, int nodes);

/* dive.c: goes on looking for a counterexample for some nodes. False if dives have nothing left. */
bool qv_dive(struct qv_worker *worker, int nodes);
/* From 0 to 1: the most that any dive has fixed of the first neurons. */
float qv_dive_progress(const struct qv_worker *worker);
void qv_dive_free(struct qv_worker *worker);

#endif
