#include "refine/forest.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES ((size_t)256 << 20)

/* A child goes on from its parent's multipliers, and more nodes gain more than more steps. */
enum { ROOT_STEPS = 8, SUM_STEPS = 1, GOAL_STEPS = 4 };

enum { MOST_THREADS = 64 };

/* Threads are not worth starting for fewer multiplications each. */
#define THREAD_WORK 2e7

struct qv_open_leaf {
    double bound;
    struct qv_proof_block *block, *section; /* its part of the proof, and its own bound there */
    float scale;
    size_t next, count;
    struct qv_memo memos[];
};

struct forest {
    const struct qv_terrain *terrain;
    struct qv_tree *trees;
    size_t count;
    float *worth;

    pthread_mutex_t lock; /* guards the trees and all that follows */
    pthread_cond_t changed;
    size_t planted;           /* trees whose roots were handed out */
    struct qv_tree **growing; /* those of them that may go on */
    size_t growing_count;
    size_t busy; /* threads */
    size_t bytes;
};

struct forester {
    struct forest *forest;
    pthread_t thread;
    struct qv_bundle bundle;
    struct qv_lane_trace trace;
    struct qv_proof_block *blocks[QV_WIDTH];
    struct qv_tree *trees[QV_WIDTH];
    struct qv_open_leaf *parents[QV_WIDTH], *children[QV_WIDTH];
};

#define STEP(forester, name) QV_KERNEL_FOR((forester)->forest->terrain->slice->simd, name)

static size_t bytes_of(size_t memos)
{
    return sizeof(struct qv_open_leaf) + memos * sizeof(struct qv_memo);
}

static void discard(struct forest *forest, struct qv_open_leaf *leaf)
{
    forest->bytes -= bytes_of(leaf->count);
    free(leaf);
}

static bool push(struct qv_tree *tree, struct qv_open_leaf *leaf)
{
    struct qv_queue *leaves = &tree->leaves;
    if ((leaves->count & (leaves->count + 1)) == 0) {
        struct qv_queue_entry *more =
            realloc(leaves->entries, (2 * leaves->count + 1) * sizeof *more);
        if (!more)
            return false;
        leaves->entries = more;
    }
    qv_queue_push(leaves, leaf->bound, leaf);
    return true;
}

/* While a tree grows, its bound is the least of the leaves that were not kept. */
static bool can_grow(const struct forest *forest, const struct qv_tree *tree)
{
    return tree->leaves.count && tree->nodes + 2 <= tree->budget &&
           tree->leaves.entries[0].key < tree->bound && forest->bytes < MOST_BYTES;
}

static void fell(struct forest *forest, struct qv_tree *tree)
{
    for (size_t k = 0; k < tree->leaves.count; k++) {
        tree->bound = qv_min(tree->bound, tree->leaves.entries[k].key);
        discard(forest, tree->leaves.entries[k].item);
    }
    free(tree->leaves.entries);
    tree->leaves = (struct qv_queue){0};
}

static void add_lane(struct forester *forester, struct qv_tree *tree, struct qv_open_leaf *parent,
                     float arm)
{
    size_t lane = forester->bundle.count++;
    forester->trees[lane] = tree;
    forester->parents[lane] = parent;
    forester->bundle.lanes[lane] = parent ? (struct qv_lane){&tree->objective,
                                                             parent->memos,
                                                             parent->count,
                                                             parent->next,
                                                             arm,
                                                             parent->scale,
                                                             0,
                                                             0,
                                                             0}
                                          : (struct qv_lane){.objective = &tree->objective};
    forester->blocks[lane] =
        !parent   ? tree->block
        : arm > 0 ? parent->block
                  : qv_lane_trace_split(forester->forest->terrain, parent->next, parent->block);
    tree->nodes++;
    tree->busy++;
}

/* Roots need more steps, so they go in bundles of their own. Otherwise each of the oldest trees
 * gives one leaf, and more where there are too few trees. */
static void fill(struct forester *forester)
{
    struct forest *forest = forester->forest;
    struct qv_bundle *bundle = &forester->bundle;
    size_t kept = 0;
    size_t ready = 0;
    for (size_t k = 0; k < forest->growing_count; k++) {
        struct qv_tree *tree = forest->growing[k];
        ready += !tree->busy && can_grow(forest, tree);
        if (tree->busy || can_grow(forest, tree))
            forest->growing[kept++] = tree;
        else
            fell(forest, tree);
    }
    forest->growing_count = kept;
    bundle->count = 0;
    if (2 * ready < bundle->width && forest->planted < forest->count) {
        while (bundle->count < bundle->width && forest->planted < forest->count) {
            struct qv_tree *tree = &forest->trees[forest->planted++];
            forest->growing[forest->growing_count++] = tree;
            tree->bound = INFINITY;
            add_lane(forester, tree, NULL, 0);
        }
        return;
    }
    while (bundle->count < bundle->width) {
        struct qv_tree *idlest = NULL;
        for (struct qv_tree **tree = forest->growing; tree < forest->growing + kept; tree++)
            if ((!idlest || (*tree)->busy < idlest->busy) && can_grow(forest, *tree))
                idlest = *tree;
        if (!idlest)
            return;
        struct qv_open_leaf *leaf = qv_queue_pop(&idlest->leaves);
        add_lane(forester, idlest, leaf, -1);
        add_lane(forester, idlest, leaf, 1);
    }
}

/* A node's bound on a sum stays in the proof unless both its children do better. */
static struct qv_proof_block *record(struct forester *forester, size_t k)
{
    const struct qv_lane *lane = &forester->bundle.lanes[k];
    const struct qv_open_leaf *parent = forester->parents[k];
    double before = parent ? parent->bound : -INFINITY;
    if (!forester->blocks[k] ||
        lane->bound <= (lane->objective->target ? forester->trees[k]->enough : before))
        return NULL;
    if (parent && lane->arm > 0 && lane[-1].bound > before)
        qv_proof_clear(parent->section);
    struct qv_proof_block *section = qv_proof_draft(forester->forest->terrain->slice->query->proof);
    qv_lane_trace_bound(&forester->trace, &forester->bundle, k, section);
    qv_proof_adopt(forester->blocks[k], section);
    return section;
}

static void solve(struct forester *forester)
{
    struct qv_bundle *bundle = &forester->bundle;
    int steps = bundle->lanes->objective->sign != 0 ? SUM_STEPS : GOAL_STEPS;
    STEP(forester, qv_bundle_solve)(bundle, forester->parents[0] ? steps : ROOT_STEPS);
    for (size_t k = 0; k < bundle->count; k++) {
        struct qv_lane *lane = &bundle->lanes[k];
        const struct qv_tree *tree = forester->trees[k];
        struct qv_proof_block *section = record(forester, k);
        if (forester->parents[k])
            lane->bound = qv_max(lane->bound, forester->parents[k]->bound);
        bool open = lane->next && lane->bound <= tree->enough && tree->budget > 2;
        struct qv_open_leaf *leaf = open ? malloc(bytes_of(bundle->bent_count)) : NULL;
        if (leaf) {
            *leaf = (struct qv_open_leaf){lane->bound, forester->blocks[k], section,
                                          lane->scale, lane->next,          0};
            leaf->count = STEP(forester, qv_bundle_memos)(bundle, k, leaf->memos);
            struct qv_open_leaf *smaller = realloc(leaf, bytes_of(leaf->count));
            leaf = smaller ? smaller : leaf;
        }
        forester->children[k] = leaf;
    }
}

static void harvest(struct forester *forester)
{
    struct forest *forest = forester->forest;
    const struct qv_bundle *bundle = &forester->bundle;
    float weights[QV_WIDTH];
    for (size_t k = 0; k < bundle->count; k++) {
        struct qv_tree *tree = forester->trees[k];
        struct qv_open_leaf *leaf = forester->children[k];
        tree->busy--;
        weights[k] = tree->weight;
        if (!forester->parents[k])
            tree->loss = bundle->lanes[k].loss;
        else if (bundle->lanes[k].arm > 0)
            discard(forest, forester->parents[k]);
        if (leaf && push(tree, leaf)) {
            forest->bytes += bytes_of(leaf->count);
        } else {
            tree->bound = qv_min(tree->bound, bundle->lanes[k].bound);
            free(leaf);
        }
    }
    if (forest->worth && !forester->parents[0])
        STEP(forester, qv_bundle_blame)(bundle, weights, forest->worth);
}

static void *work(void *argument)
{
    struct forester *forester = argument;
    struct forest *forest = forester->forest;
    pthread_mutex_lock(&forest->lock);
    while (!qv_query_expired(forest->terrain->slice->query)) {
        fill(forester);
        if (!forester->bundle.count && !forest->busy)
            break;
        if (!forester->bundle.count) {
            pthread_cond_wait(&forest->changed, &forest->lock);
            continue;
        }
        forest->busy++;
        pthread_mutex_unlock(&forest->lock);
        solve(forester);
        pthread_mutex_lock(&forest->lock);
        harvest(forester);
        forest->busy--;
        pthread_cond_broadcast(&forest->changed);
    }
    pthread_mutex_unlock(&forest->lock);
    return NULL;
}

static size_t threads_for(const struct forest *forest)
{
    const struct qv_slice *slice = forest->terrain->slice;
    double nodes = 0;
    for (size_t t = 0; t < forest->count; t++)
        nodes += (double)forest->trees[t].budget;
    size_t blocks = slice->count / QV_WIDTH;
    double weights = (double)slice->forward.start[blocks] * QV_WIDTH;
    return (size_t)qv_clamp(qv_min(nodes * weights / THREAD_WORK, qv_query_threads(slice->query)),
                            1, MOST_THREADS);
}

bool qv_forest_grow(const struct qv_terrain *terrain, struct qv_tree *trees, size_t count,
                    float *worth)
{
    struct forest forest = {
        terrain, trees, count, NULL, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0,
        NULL,    0,     0,     0};
    forest.worth = worth;
    for (size_t t = 0; t < count; t++)
        trees[t].bound = -INFINITY;
    size_t wanted = threads_for(&forest);
    struct forester *foresters = calloc(wanted, sizeof *foresters);
    forest.growing = calloc(count + 1, sizeof(struct qv_tree *));
    size_t hired = 0;
    for (; foresters && forest.growing && hired < wanted; hired++) {
        struct forester *forester = &foresters[hired];
        forester->forest = &forest;
        if (!STEP(forester, qv_bundle_init)(&forester->bundle, terrain) ||
            !qv_lane_trace_init(&forester->trace, &forester->bundle) ||
            (hired && pthread_create(&forester->thread, NULL, work, forester) != 0))
            break;
    }
    if (hired)
        work(&foresters[0]);
    for (size_t k = 1; k < hired; k++)
        pthread_join(foresters[k].thread, NULL);
    for (size_t k = 0; k < forest.growing_count; k++)
        fell(&forest, forest.growing[k]);
    for (size_t k = 0; foresters && k < wanted; k++)
        qv_arena_release(&foresters[k].bundle.arena);
    free(foresters);
    free(forest.growing);
    return hired > 0;
}
