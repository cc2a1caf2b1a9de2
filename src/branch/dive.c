/* Dives: a search for counterexamples that proves nothing.
 *
 * The leaves of the true tree are mostly too thin to hold a whole input, so dives narrow the first
 * neurons' bins at both ends. They fix those neurons first, as the rest follows from them. Nodes
 * are only comparable at equal depth, so each pass takes the best node of every depth in turn,
 * which widens a beam for as long as there is time (cyclic best-first search; Kao, Sewell and
 * Jacobson, 2009). */
#include "branch/crew.h"

#include <stdlib.h>

#define MOST_BYTES ((size_t)96 << 20)

/* In grains. */
#define FIRST_INSET 2.5F
#define LEAST_INSET 0.3F

/* Round k takes k times PASSES passes before it starts again from the roots. */
enum { MOST_DEPTH = 1 << 12, BEAM = 24, PASSES = 30 };

struct qv_dive {
    struct qv_saved *open[MOST_DEPTH]; /* per depth, the best first */
    size_t count, depth, deepest;
    float inset, widest; /* no node is left with bins narrowed by `widest` */
    bool dropped;        /* some node of this round was not kept */
    int passes, round, failures;
    float progress;
};

static void keep(struct qv_worker *worker, size_t depth, float key)
{
    struct qv_dive *dive = worker->dive;
    struct qv_saved **at = &dive->open[depth < MOST_DEPTH ? depth : 0];
    int rank = 0;
    for (; *at && (*at)->key < key; at = &(*at)->next)
        rank++;
    int beam = dive->count * worker->search->bytes < MOST_BYTES / worker->crew->workers ? BEAM : 1;
    struct qv_saved *saved =
        rank < beam && depth < MOST_DEPTH ? qv_crew_save(worker->crew, worker->search) : NULL;
    if (saved) {
        saved->key = key;
        saved->next = *at;
        *at = saved;
        dive->count++;
        dive->deepest = depth > dive->deepest ? depth : dive->deepest;
    }
    dive->dropped |= !saved;
    for (; *at && (rank < beam || depth == 0); at = &(*at)->next)
        rank++;
    for (const struct qv_saved *extra = *at; extra; extra = extra->next, dive->dropped = true)
        dive->count--;
    qv_crew_discard(worker->crew, worker->search, *at);
    *at = NULL;
}

static void clear(struct qv_worker *worker)
{
    struct qv_dive *dive = worker->dive;
    for (size_t depth = 0; depth <= dive->deepest; depth++) {
        qv_crew_discard(worker->crew, worker->search, dive->open[depth]);
        dive->open[depth] = NULL;
    }
    dive->count = dive->depth = dive->deepest = 0;
}

/* Starts again from the roots; with wider bins, if the last round searched all of its tree. */
static bool restart(struct qv_worker *worker)
{
    struct qv_dive *dive = worker->dive;
    if (dive->round++ && !dive->count && !dive->dropped) {
        dive->widest = dive->inset;
        dive->inset *= 0.6F;
    }
    clear(worker);
    dive->passes = dive->failures = 0;
    dive->dropped = false;
    for (const struct qv_saved *root = worker->crew->roots; root && dive->inset >= LEAST_INSET;
         root = root->next) {
        qv_search_load(worker->search, root->block);
        if (!qv_crew_closed(worker->crew, worker->search->state->target))
            keep(worker, 0, (float)worker->search->state->bound);
    }
    return dive->count > 0;
}

static float share_fixed(const struct qv_search *search)
{
    size_t fixed = 0;
    size_t all = 0;
    for (size_t v = search->slice->inputs; v < search->slice->stage_start[2]; v++) {
        all += search->outlines[v].count > 0;
        fixed +=
            search->outlines[v].count > 0 && search->outlines[v].first == search->outlines[v].last;
    }
    return all ? (float)fixed / (float)all : 1;
}

/* False if the node turned out to be empty. */
static bool expand(struct qv_worker *worker)
{
    struct qv_search *search = worker->search;
    struct qv_dive *dive = worker->dive;
    if (qv_crew_closed(worker->crew, search->state->target) || !qv_search_bound(search, 1))
        return false;
    qv_incumbent_round(worker, 0);
    dive->progress = (float)qv_max(dive->progress, share_fixed(search));
    struct qv_split split;
    float noise = dive->round > 1 || worker->crew->workers > 1 ? 1 : 0.01F;
    if (qv_split_choose(search, noise, &split) != QV_SPLIT_INNER) {
        if (!qv_search_bound(search, 4))
            return false;
        qv_incumbent_round(worker, 1);
        /* Leaves that keep failing want narrower bins. */
        if (++dive->failures % 4 == 0)
            dive->inset = (float)qv_min(dive->inset * 1.2F, (dive->inset + dive->widest) / 2);
        return true;
    }
    float rest = split.loss - (float)qv_min(split.cost[0], split.cost[1]);
    for (int side = 0; side < 2; side++) {
        struct qv_undo undo = qv_split_apply(search, &split, side);
        keep(worker, dive->depth + 1, (float)search->state->bound + rest + split.cost[side]);
        qv_split_undo(search, &undo);
    }
    return true;
}

bool qv_dive(struct qv_worker *worker, int nodes)
{
    if (!worker->dive) {
        worker->dive = calloc(1, sizeof *worker->dive);
        if (!worker->dive)
            return false;
        worker->dive->inset = FIRST_INSET;
        worker->dive->widest = 8 * FIRST_INSET;
    }
    struct qv_dive *dive = worker->dive;
    for (int done = 0; done < nodes && !qv_crew_stopped(worker->crew); done++) {
        if ((!dive->count || dive->passes >= PASSES * dive->round) && !restart(worker))
            return false;
        for (; dive->depth > dive->deepest || !dive->open[dive->depth]; dive->depth++)
            if (dive->depth > dive->deepest) {
                dive->depth = SIZE_MAX;
                dive->passes++;
            }
        struct qv_saved *best = dive->open[dive->depth];
        dive->open[dive->depth] = best->next;
        dive->count--;
        best->next = NULL;
        qv_search_load(worker->search, best->block);
        qv_crew_discard(worker->crew, worker->search, best);
        qv_shape_inset(worker->search, dive->inset);
        dive->depth += expand(worker);
    }
    return true;
}

float qv_dive_progress(const struct qv_worker *worker)
{
    return worker->dive ? worker->dive->progress : 0;
}

void qv_dive_free(struct qv_worker *worker)
{
    if (worker->dive)
        clear(worker);
    free(worker->dive);
}
