/* A worker takes the most promising box from a heap and goes depth first for a while, which keeps
 * its folds in the cache. Then it puts back what is left, so that a small violating set is not kept
 * waiting behind a long proof. */
#include "bisect/search.h"

#include "base/clock.h"
#include "base/queue.h"
#include "bisect/worker.h"

#include <stdlib.h>

enum { MOST_WORKERS = 256, MOST_WAITING = 1 << 16, SHORTEST_DIVE = 8 };

/* Threads are not worth starting for less. */
#define SECONDS_ALONE 0.001

struct seat {
    struct qv_bisection *search;
    struct qv_bisect_worker *worker;
    struct qv_bisect_box *stack;
    pthread_t thread;
};

struct qv_bisection {
    struct qv_arena arena;
    struct qv_bisect_common common;
    struct qv_proof_block *draft; /* of the proof, which is adopted once it is complete */
    double started;
    atomic_uint idle; /* threads that wait for a box */

    /* Under the common lock. */
    pthread_cond_t change;
    struct qv_queue waiting; /* boxes, by rank */
    unsigned threads;
    struct seat seats[MOST_WORKERS];
};

/* Puts a worker's boxes on the heap, if there is room for them or somebody has none. */
static void put_back(struct seat *seat)
{
    struct qv_bisection *search = seat->search;
    pthread_mutex_lock(&search->common.lock);
    if (search->common.bytes < QV_BISECT_MOST_BYTES || !search->waiting.count)
        for (; seat->stack && search->waiting.count < MOST_WAITING; seat->stack = seat->stack->next)
            qv_queue_push(&search->waiting, seat->stack->rank, seat->stack);
    pthread_cond_broadcast(&search->change);
    pthread_mutex_unlock(&search->common.lock);
}

/* Waits for a box. False if none will come. */
static bool take(struct seat *seat)
{
    struct qv_bisection *search = seat->search;
    pthread_mutex_lock(&search->common.lock);
    search->idle++;
    while (!search->waiting.count && search->idle < search->threads && !search->common.stop)
        pthread_cond_wait(&search->change, &search->common.lock);
    if (search->waiting.count && !search->common.stop) {
        seat->stack = qv_queue_pop(&search->waiting);
        seat->stack->next = NULL;
        search->idle--;
    }
    pthread_mutex_unlock(&search->common.lock);
    return seat->stack != NULL;
}

static void hire(struct qv_bisection *search);

static void dive(struct seat *seat)
{
    struct qv_bisection *search = seat->search;
    struct qv_bisect_worker *worker = seat->worker;
    uint64_t end = worker->boxes + SHORTEST_DIVE + worker->boxes / 512;
    do {
        struct qv_bisect_box *box = seat->stack;
        /* A small box takes little longer than a look at the clock. */
        bool look = worker->boxes % 16 == 0 || !box->fold || box->fold->count > 128;
        if (look && qv_query_expired(search->common.net.query))
            search->common.stop = true;
        if (search->common.stop)
            return;
        seat->stack = box->next;
        struct qv_bisect_box *left = qv_bisect_worker_step(worker, box);
        if (left) {
            (left->next ? left->next : left)->next = seat->stack;
            seat->stack = left;
        }
    } while (seat->stack && worker->boxes < end && !(search->idle && seat->stack->next));
}

static void *work(void *argument)
{
    struct seat *seat = argument;
    struct qv_bisection *search = seat->search;
    while (!search->common.stop && (seat->stack || take(seat))) {
        dive(seat);
        if (seat->stack)
            put_back(seat);
        if (seat == search->seats)
            hire(search);
    }
    pthread_mutex_lock(&search->common.lock);
    pthread_cond_broadcast(&search->change);
    pthread_mutex_unlock(&search->common.lock);
    return NULL;
}

static bool furnish(struct qv_bisection *search, struct seat *seat)
{
    seat->search = search;
    if (!seat->worker && (seat->worker = qv_bisect_worker_new(&search->common)))
        seat->worker->bounder.random.state = qv_random_bits(&search->common.net.query->random);
    return seat->worker != NULL;
}

/* Only the first thread changes `threads`. A thread's stack holds a few folds as large as the
 * first, so a large network gets fewer threads. */
static void hire(struct qv_bisection *search)
{
    size_t count = search->common.net.count;
    while (search->threads < qv_query_threads(search->common.net.query) &&
           search->threads < MOST_WORKERS &&
           search->threads * count * count < QV_BISECT_MOST_BYTES / 4 &&
           qv_now() > search->started + SECONDS_ALONE) {
        struct seat *seat = &search->seats[search->threads];
        pthread_mutex_lock(&search->common.lock);
        bool hired = search->waiting.count && furnish(search, seat) &&
                     pthread_create(&seat->thread, NULL, work, seat) == 0;
        search->threads += hired;
        pthread_mutex_unlock(&search->common.lock);
        if (!hired)
            return;
    }
}

static bool open_somewhere(const struct qv_bisection *search, size_t aim)
{
    for (size_t k = 0; k < search->waiting.count; k++)
        if (((const struct qv_bisect_box *)search->waiting.entries[k].item)->open[aim])
            return true;
    for (const struct qv_bisect_box *box = search->seats->stack; box; box = box->next)
        if (box->open[aim])
            return true;
    return false;
}

/* A recorded proof is one tree for all goals, so it closes them all or none. */
static bool adopt_proof(struct qv_bisection *search)
{
    const struct qv_bisect_net *net = &search->common.net;
    struct qv_query *query = net->query;
    if (search->waiting.count || search->seats->stack || search->common.abandoned_boxes)
        return false;
    for (size_t g = 0, a = 0; g < query->goal_count; g++) {
        if (!query->goals[g].closed &&
            (a == net->aim_count || net->aims[a].goal != &query->goals[g]))
            qv_proof_goal_by_lines(query, &query->goals[g]);
        while (a < net->aim_count && net->aims[a].goal == &query->goals[g])
            a++;
    }
    qv_proof_adopt(qv_proof_root(query->proof), search->draft);
    search->draft = NULL;
    return true;
}

static void close_goals(struct qv_bisection *search)
{
    const struct qv_bisect_net *net = &search->common.net;
    struct qv_query *query = net->query;
    if (query->falsified || (query->proof && !adopt_proof(search)))
        return;
    for (size_t g = 0, a = 0; g < query->goal_count; g++) {
        bool closed = true;
        for (; a < net->aim_count && net->aims[a].goal == &query->goals[g]; a++)
            closed &= !search->common.abandoned[a] && !open_somewhere(search, a);
        if (closed)
            qv_query_close(query, &query->goals[g], QV_TRUST_SOUND);
    }
}

/* Threads that have ended leave their boxes to the first. */
static void dismiss(struct qv_bisection *search)
{
    struct qv_counters *counters = &search->common.net.query->counters;
    for (size_t k = 1; k < search->threads; k++)
        pthread_join(search->seats[k].thread, NULL);
    for (size_t k = 0; k < search->threads; k++) {
        struct seat *seat = &search->seats[k];
        counters->nodes += seat->worker->boxes;
        counters->evaluations += seat->worker->evaluations;
        seat->worker->boxes = seat->worker->evaluations = 0;
        while (k && seat->stack) {
            struct qv_bisect_box *box = seat->stack;
            seat->stack = box->next;
            box->next = search->seats[0].stack;
            search->seats[0].stack = box;
        }
    }
}

bool qv_bisection_run(struct qv_bisection *search)
{
    search->started = qv_now();
    search->common.stop = false;
    search->idle = 0;
    search->threads = 1;
    work(search->seats);
    dismiss(search);
    close_goals(search);
    const struct qv_query *query = search->common.net.query;
    return !qv_query_done(query) && (search->waiting.count || search->seats->stack) &&
           qv_query_expired(query);
}

static bool prepare(struct qv_bisection *search, struct qv_query *query)
{
    struct qv_bisect_common *common = &search->common;
    /* A certificate has no variables for the rounds in which a maximum is taken here. */
    if (!qv_bisect_net_init(&common->net, query, &search->arena) ||
        (query->proof && common->net.has_maximum))
        return false;
    search->waiting.entries = malloc(MOST_WAITING * sizeof(struct qv_queue_entry));
    common->abandoned = QV_NEW(&search->arena, bool, common->net.aim_count);
    if (!search->waiting.entries || !common->abandoned || !furnish(search, search->seats))
        return false;
    if (!common->net.aim_count)
        return true;
    struct qv_bisect_box *root = search->seats->stack =
        qv_bisect_box_root(&common->net, &common->bytes);
    if (root)
        root->block = search->draft = qv_proof_draft(query->proof);
    return root != NULL;
}

struct qv_bisection *qv_bisection_new(struct qv_query *query)
{
    struct qv_bisection *search = calloc(1, sizeof *search);
    if (!search)
        return NULL;
    struct qv_bisect_common *common = &search->common;
    common->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    search->change = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (prepare(search, query))
        return search;
    qv_bisection_free(search);
    return NULL;
}

const struct qv_bisect_net *qv_bisection_net(const struct qv_bisection *search)
{
    return &search->common.net;
}

void qv_bisection_free(struct qv_bisection *search)
{
    if (!search)
        return;
    for (size_t k = 0; k < search->waiting.count; k++)
        qv_bisect_box_free(search->waiting.entries[k].item, &search->common.bytes);
    while (search->seats->stack) {
        struct qv_bisect_box *box = search->seats->stack;
        search->seats->stack = box->next;
        qv_bisect_box_free(box, &search->common.bytes);
    }
    for (size_t k = 0; k < MOST_WORKERS; k++)
        qv_bisect_worker_free(search->seats[k].worker);
    qv_proof_discard(search->draft);
    pthread_cond_destroy(&search->change);
    pthread_mutex_destroy(&search->common.lock);
    qv_arena_release(&search->arena);
    free(search->waiting.entries);
    free(search);
}
