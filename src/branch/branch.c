/* Setting up the search, and dividing the workers' time between the proof and the dives. */
#include "branch/branch.h"

#include "base/clock.h"
#include "bisect/bisect.h"
#include "bound/deeppoly.h"
#include "branch/crew.h"
#include "branch/trace.h"
#include "equilibrium/opened.h"
#include "equilibrium/search.h"

enum { MOST_WORKERS = 256, TURN = 16, MOST_DIVED_NEURONS = 512 };

/* Most searches end within this many seconds of proving. */
#define HEAD_START 0.001

/* What an activity with nothing to do is charged. */
#define IDLE_SECONDS 0.002

/* Threads are not worth starting for less. */
#define SECONDS_ALONE 0.005

struct team {
    struct qv_crew crew;
    double started;
    size_t count;
    struct qv_worker workers[MOST_WORKERS];
    pthread_t threads[MOST_WORKERS];
};

static bool hire(struct team *team)
{
    struct qv_worker *worker = &team->workers[team->count];
    *worker = (struct qv_worker){.crew = &team->crew,
                                 .search = qv_search_new(team->crew.slice),
                                 .least_shortfall = INFINITY,
                                 .spent = {[QV_DIVE] = HEAD_START, [QV_ANNEAL] = 2 * HEAD_START}};
    if (!worker->search ||
        !qv_point_init(&worker->point, team->crew.slice, &worker->search->arena)) {
        qv_search_free(worker->search);
        return false;
    }
    worker->search->random.state = qv_random_bits(&team->crew.query->random);
    team->count++;
    team->crew.workers++;
    return true;
}

static void dismiss(struct team *team)
{
    struct qv_worker *worker = &team->workers[--team->count];
    team->crew.query->counters.nodes += worker->search->nodes;
    qv_dive_free(worker);
    qv_crew_discard(&team->crew, worker->search, worker->stack);
    qv_crew_discard(&team->crew, worker->search, worker->task);
    qv_search_free(worker->search);
    team->crew.workers--;
}

/* Dives that die early point to a proof, and a proof that meets leaves points to a counterexample.
 * A dive cannot fix thousands of neurons one by one, so annealing takes its place there. */
static double share_of(const struct qv_worker *worker, enum qv_activity activity)
{
    const struct qv_slice *slice = worker->crew->slice;
    bool large = slice->stage_start[2] - slice->inputs > MOST_DIVED_NEURONS;
    if (activity == QV_PROVE)
        return 1;
    /* Attacks that stay several steps short are unlikely to get there. */
    double hope = worker->least_shortfall > 2 && worker->spent[QV_PROVE] > 0.25 ? 0.25 : 1;
    if (activity == QV_ANNEAL)
        return hope * (!large ? 0.08 : worker->least_shortfall < 1 ? 1 : 0.2);
    if (large)
        return 0.02;
    if (worker->crew->leaf_seen)
        return 3;
    return qv_dive_progress(worker) > 0.7 ? 1 : hope * 0.2;
}

/* From a root, the nearer ones more often. */
static bool anneal(struct qv_worker *worker)
{
    const struct qv_saved *root = worker->crew->roots;
    while (root->next && qv_random_below(&worker->search->random, 3) == 0)
        root = root->next;
    if (qv_crew_closed(worker->crew, qv_saved_state(root)->target))
        return false;
    qv_search_load(worker->search, root->block);
    qv_incumbent_anneal(worker);
    return true;
}

static void take_turn(struct qv_worker *worker)
{
    enum qv_activity next = QV_PROVE;
    for (enum qv_activity activity = QV_DIVE; activity < QV_ACTIVITIES; activity++)
        next = worker->spent[activity] < worker->spent[next] ? activity : next;
    double start = qv_now();
    worker->search->recording = next == QV_PROVE && worker->crew->query->proof;
    bool busy = next == QV_PROVE  ? qv_prove(worker, TURN)
                : next == QV_DIVE ? qv_dive(worker, TURN)
                                  : anneal(worker);
    /* A worker without a task asks again after one turn at something else. */
    if (!busy && next == QV_PROVE)
        worker->spent[next] = qv_min(worker->spent[QV_DIVE], worker->spent[QV_ANNEAL]) + 1e-9;
    else
        worker->spent[next] += (busy ? qv_now() - start : IDLE_SECONDS) / share_of(worker, next);
}

static void *work(void *worker)
{
    while (!qv_crew_stopped(((struct qv_worker *)worker)->crew))
        take_turn(worker);
    return NULL;
}

static void grow(struct team *team)
{
    while (team->count < qv_query_threads(team->crew.query) && team->count < MOST_WORKERS &&
           team->count * team->workers[0].search->arena.used < ((size_t)256 << 20) &&
           qv_now() > team->started + SECONDS_ALONE && hire(team))
        if (pthread_create(&team->threads[team->count - 1], NULL, work,
                           &team->workers[team->count - 1]) != 0) {
            dismiss(team);
            return;
        }
}

/* Bounds one case, and keeps it for the proof and the dives if it stays open. */
static bool plant_root(struct qv_worker *worker, const struct qv_target *target,
                       struct qv_levels levels, struct qv_proof_block *block)
{
    struct qv_crew *crew = worker->crew;
    qv_search_start(worker->search, target, levels);
    worker->search->state->block = block;
    worker->search->recording = crew->query->proof;
    if (!qv_search_bound(worker->search, 1))
        return true;
    qv_incumbent_round(worker, 0);
    struct qv_saved *root = qv_crew_save(crew, worker->search);
    if (!root)
        return false;
    struct qv_saved **at = &crew->roots;
    while (*at && qv_saved_state(*at)->bound < worker->search->state->bound)
        at = &(*at)->next;
    root->next = *at;
    *at = root;
    return true;
}

static bool plant_roots(struct qv_worker *worker)
{
    struct qv_crew *crew = worker->crew;
    for (size_t t = 0; t < crew->slice->target_count; t++) {
        const struct qv_target *target = &crew->slice->targets[t];
        size_t bytes = crew->bytes;
        struct qv_proof_block *blocks[QV_MOST_CASES];
        crew->progress[t].draft = qv_trace_target(crew->slice, target, blocks);
        for (size_t c = 0; c < target->case_count; c++)
            if (qv_crew_stopped(crew) || !plant_root(worker, target, target->cases[c], blocks[c]))
                return false;
        if (crew->bytes == bytes)
            qv_query_close(crew->query, target->goal, QV_TRUST_SOUND);
    }
    for (const struct qv_saved *root = crew->roots; root; root = root->next) {
        qv_search_load(worker->search, root->block);
        struct qv_saved *task = qv_crew_save(crew, worker->search);
        if (!task)
            return false;
        qv_crew_enqueue(crew, task);
    }
    return crew->roots != NULL;
}

static void file_drafts(const struct qv_crew *crew)
{
    struct qv_query *query = crew->query;
    for (size_t t = 0; t < crew->slice->target_count; t++) {
        const struct qv_goal *goal = crew->slice->targets[t].goal;
        qv_proof_goal(goal->closed ? qv_proof_root(query->proof) : NULL,
                      (size_t)(goal - query->goals), crew->progress[t].draft);
    }
}

static void search(struct team *team)
{
    struct qv_crew *crew = &team->crew;
    if (!hire(team))
        return;
    struct qv_worker *leader = &team->workers[0];
    if (plant_roots(leader))
        while (!qv_crew_stopped(crew)) {
            grow(team);
            take_turn(leader);
        }
    crew->stop = true;
    for (size_t k = 1; k < team->count; k++)
        pthread_join(team->threads[k], NULL);
    file_drafts(crew);
    qv_crew_discard(crew, leader->search, crew->first);
    qv_crew_discard(crew, leader->search, crew->roots);
    while (team->count)
        dismiss(team);
}

void qv_branch_search(struct qv_query *query)
{
    struct qv_slice *slice = qv_slice_new(query);
    struct team *team = slice ? QV_NEW(&slice->arena, struct team, 1) : NULL;
    struct qv_progress *progress =
        team ? QV_NEW(&slice->arena, struct qv_progress, slice->target_count) : NULL;
    if (progress && pthread_mutex_init(&team->crew.lock, NULL) == 0) {
        team->crew.query = query;
        team->crew.slice = slice;
        team->crew.progress = progress;
        team->started = qv_now();
        search(team);
        pthread_mutex_destroy(&team->crew.lock);
    } else if (!qv_query_expired(query)) {
        qv_query_give_up(query, "the network is too large for branch");
    }
    qv_slice_free(slice);
}

void qv_branch_run(struct qv_query *query)
{
    if (query->graph->loops) {
        /* The checker knows the loop, and not the network that is made of it. */
        if (query->proof)
            qv_pivot_run(query);
        else
            qv_opened_run(query, qv_branch_run);
        return;
    }
    if (!query->narrowed)
        qv_deeppoly_run(query);
    if (!qv_query_done(query) && !qv_query_expired(query))
        qv_bisect_share(query, qv_branch_search);
}
