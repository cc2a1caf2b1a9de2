/* The proof: depth first through one task's subtree, handing out old nodes to idle workers.
 *
 * A leaf is a node whose neurons are all fixed. One that neither closes nor repairs is thin, and
 * splitting its inputs can take for ever while a counterexample waits next door. So it becomes a
 * task of its own, with a patience that grows each time it goes to the back of the queue. */
#include "branch/crew.h"
#include "branch/trace.h"

#define MOST_QUEUED_BYTES ((size_t)128 << 20)
#define MOST_BYTES ((size_t)384 << 20)

enum { FIRST_PATIENCE = 64, LEAF_EFFORT = 8, MOST_POINTS = 12 };

#define UNDECIDABLE "the answer depends on how float32 sums round"

static void end_task(struct qv_worker *worker)
{
    struct qv_crew *crew = worker->crew;
    const struct qv_target *target = qv_saved_state(worker->task)->target;
    qv_crew_discard(crew, worker->search, worker->stack);
    qv_crew_discard(crew, worker->search, worker->task);
    worker->stack = worker->task = NULL;
    qv_crew_finish(crew, target, worker->stuck);
}

/* Saves the search's node. Without memory for it the goal can no longer be closed. */
static struct qv_saved *save(struct qv_worker *worker)
{
    struct qv_saved *saved =
        worker->crew->bytes < MOST_BYTES ? qv_crew_save(worker->crew, worker->search) : NULL;
    if (!saved)
        worker->stuck = "the search tree is deeper than its memory allows";
    return saved;
}

static void push(struct qv_worker *worker)
{
    struct qv_saved *saved = save(worker);
    if (saved) {
        saved->next = worker->stack;
        worker->stack = saved;
    }
}

static bool begin_task(struct qv_worker *worker)
{
    worker->task = qv_crew_dequeue(worker->crew);
    if (!worker->task)
        return false;
    worker->task_nodes = 0;
    worker->stuck = NULL;
    qv_search_load(worker->search, worker->task->block);
    push(worker);
    return true;
}

/* Puts a leaf that has used up its patience back in the queue, unless nothing else waits there. */
static void lose_patience(struct qv_worker *worker)
{
    if (!worker->crew->queued) {
        worker->task->patience = 0;
        return;
    }
    qv_search_load(worker->search, worker->task->block);
    qv_proof_clear(worker->search->state->block);
    worker->stuck = NULL;
    struct qv_saved *again = save(worker);
    if (again) {
        again->patience = 4 * worker->task->patience;
        qv_crew_enqueue(worker->crew, again);
    }
    end_task(worker);
}

static void share_oldest(struct qv_worker *worker)
{
    struct qv_crew *crew = worker->crew;
    if (worker->task->patience || !worker->stack || !worker->stack->next ||
        crew->working + crew->queued >= crew->workers)
        return;
    struct qv_saved **oldest = &worker->stack;
    while ((*oldest)->next)
        oldest = &(*oldest)->next;
    struct qv_saved *shared = *oldest;
    *oldest = NULL;
    qv_crew_enqueue(crew, shared);
}

/* Evaluates every input of a node that has very few. False if it has more. */
static bool settle_points(struct qv_worker *worker)
{
    const struct qv_slice *slice = worker->search->slice;
    const struct qv_range *range = worker->search->range;
    double points = 1;
    for (size_t v = 0; v < slice->inputs && points <= MOST_POINTS; v++)
        if (range[v].lower < range[v].upper)
            points *= slice->integer_inputs ? range[v].upper - range[v].lower + 1 : INFINITY;
    if (points > MOST_POINTS)
        return false;
    qv_proof_points(worker->search->state->block);
    qv_slice_lift(slice, worker->search->point, worker->point.input);
    for (size_t point = 0; point < (size_t)points; point++) {
        for (size_t v = 0, rest = point;
             v < slice->inputs && slice->variables[v].node != QV_NO_NODE; v++) {
            size_t choices = (size_t)(range[v].upper - range[v].lower) + 1;
            worker->point.input[slice->variables[v].index] =
                range[v].lower + (double)(rest % choices);
            rest /= choices;
        }
        if (!qv_crew_settle(worker->crew, worker->point.input))
            worker->stuck = UNDECIDABLE;
    }
    return true;
}

/* Returns whether to go on splitting the leaf now. */
static bool visit_leaf(struct qv_worker *worker)
{
    struct qv_search *search = worker->search;
    if (search->state->input_splits)
        return true;
    if (!qv_search_bound(search, LEAF_EFFORT))
        return false;
    worker->crew->leaf_seen = true;
    uint64_t patience = worker->task->patience;
    qv_incumbent_round(worker, patience ? (int)qv_min((double)patience / 16, 256) : 1);
    qv_trace_section(search);
    struct qv_saved *later =
        patience || worker->crew->bytes > MOST_QUEUED_BYTES ? NULL : save(worker);
    if (!later)
        return true;
    later->patience = FIRST_PATIENCE;
    qv_crew_enqueue(worker->crew, later);
    return false;
}

/* Works on the node in the search. True if it has become a child to go on with. */
static bool visit(struct qv_worker *worker)
{
    struct qv_search *search = worker->search;
    if (settle_points(worker) || !qv_search_bound(search, 1) || settle_points(worker))
        return false;
    qv_incumbent_round(worker, 0);
    struct qv_split split;
    enum qv_split_kind choice = qv_split_choose(search, 0, &split);
    if (choice == QV_SPLIT_NONE) {
        worker->stuck = UNDECIDABLE;
        return false;
    }
    if (choice == QV_SPLIT_LEAF && !visit_leaf(worker))
        return false;
    struct qv_proof_block *inner = qv_trace_split(search, &split);
    struct qv_undo undo = qv_split_apply(search, &split, !split.right_first);
    push(worker);
    qv_split_undo(search, &undo);
    qv_split_apply(search, &split, split.right_first);
    search->state->block = inner;
    return true;
}

bool qv_prove(struct qv_worker *worker, int nodes)
{
    struct qv_search *search = worker->search;
    qv_shape_inset(search, 0);
    bool loaded = false;
    for (int done = 0; done < nodes && !qv_crew_stopped(worker->crew); done++) {
        if (!worker->task && !begin_task(worker))
            return done > 0;
        if (!loaded && worker->stack) {
            struct qv_saved *top = worker->stack;
            worker->stack = top->next;
            top->next = NULL;
            qv_search_load(search, top->block);
            qv_crew_discard(worker->crew, search, top);
            loaded = true;
        }
        loaded = loaded && visit(worker);
        share_oldest(worker);
        if (!loaded && !worker->stack) {
            end_task(worker);
        } else if (++worker->task_nodes == worker->task->patience) {
            if (loaded)
                push(worker);
            loaded = false;
            lose_patience(worker);
        }
    }
    if (loaded)
        push(worker);
    return true;
}
