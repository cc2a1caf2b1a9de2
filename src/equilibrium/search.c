/* At each node the best multipliers give a bound, its gap narrows the neurons, and the two repeat
 * while they gain. Then the neuron whose triangle costs most is split at 0, depth first. */
#include "equilibrium/search.h"

#include "equilibrium/linear.h"
#include "equilibrium/narrow.h"
#include "equilibrium/simplex.h"

#include <stdlib.h>
#include <string.h>

/* Another round follows one that closed this share of the gap. */
#define WORTHWHILE 0.1

enum {
    MOST_ROUNDS = 30,
    MOST_PIVOTS = 20, /* per sum, in one round */
    FIRST_NODES = 32, /* for each goal, before any gets more */
    MOST_LEAVES = 64, /* that stay open although no neuron is left to split */
};

/* What a node hands to its children. */
struct frame {
    struct qv_spans spans;
    float *price;
    struct qv_simplex_basis basis;
};

struct search {
    struct qv_system *system;
    struct qv_query *query;
    struct qv_narrower narrower;
    struct qv_simplex simplex;
    struct frame node;   /* its basis is that of the simplex */
    struct frame *saved; /* per depth, made when first needed */
    double *x, *v;

    struct qv_goal *goal;
    uint64_t last_node; /* of this turn */
    size_t open_leaves;
};

static struct frame frame_new(struct qv_system *system, struct qv_simplex_basis basis)
{
    struct qv_arena *arena = &system->arena;
    return (struct frame){qv_spans_new(system, arena), QV_NEW(arena, float, 2 * system->size),
                          basis};
}

static void frame_copy(const struct frame *from, struct frame *to)
{
    size_t size = from->basis.inverse.rows;
    qv_spans_copy(from->spans, to->spans, size);
    memcpy(to->price, from->price, 2 * size * sizeof *to->price);
    qv_simplex_basis_copy(&from->basis, &to->basis);
}

static double solve(struct search *search)
{
    qv_simplex_solve(&search->simplex, search->node.spans, MOST_PIVOTS * search->system->size);
    return qv_loop_claim_least(search->system, search->node.spans, &search->simplex.claim);
}

/* False if the node holds no counterexample. */
static bool bound_node(struct search *search, size_t depth, struct qv_proof_block *block)
{
    struct qv_spans spans = search->node.spans;
    double before = -INFINITY;
    search->query->counters.nodes++;
    for (int round = 0;; round++) {
        double bound = solve(search);
        /* Only the first multipliers hold for the whole region. */
        if (depth == 0 && round == 0 && search->goal->row_count == 1)
            qv_query_raise(search->query, search->goal, bound);
        if (bound > 0) {
            qv_system_record_refutation(block, search->system, &search->simplex.claim);
            return false;
        }
        if (round == MOST_ROUNDS || !(bound - before > WORTHWHILE * -bound) ||
            qv_query_expired(search->query) || !qv_narrower_slant(&search->narrower, spans))
            return true;
        struct qv_shortfall shortfall = {&search->simplex.claim, -bound, search->node.price};
        if (!qv_narrower_run(&search->narrower, spans, &shortfall, block))
            return false;
        before = bound;
    }
}

/* SIZE_MAX if no neuron straddles 0. */
static size_t choose_neuron(const struct search *search)
{
    const double *on_z = search->simplex.claim.weight + search->system->z_at;
    struct qv_spans spans = search->node.spans;
    size_t chosen = SIZE_MAX;
    double most = -1;
    for (size_t i = 0; i < search->system->neurons; i++) {
        if (!qv_spans_straddle(spans, i))
            continue;
        double score = qv_max(-on_z[i], 0) * qv_spans_height(spans, i);
        chosen = score > most ? i : chosen;
        most = qv_max(score, most);
    }
    return chosen;
}

static bool stopped(const struct search *search)
{
    return search->query->falsified || search->query->counters.nodes >= search->last_node ||
           search->open_leaves >= MOST_LEAVES || qv_arena_failed(&search->system->arena) ||
           qv_query_expired(search->query);
}

static struct frame *save(struct search *search, size_t depth)
{
    struct qv_system *system = search->system;
    struct frame *frame = &search->saved[depth];
    if (!frame->price)
        *frame = frame_new(system, qv_simplex_basis_new(system, &system->arena));
    if (qv_arena_failed(&system->arena))
        return NULL;
    frame_copy(&search->node, frame);
    return frame;
}

static void keep_side(struct qv_spans spans, size_t i, bool active)
{
    (active ? spans.lower : spans.upper)[i] = 0;
}

/* True if the node holds no counterexample. Each split settles a neuron, which limits the depth. */
static bool refute(struct search *search, size_t depth, struct qv_proof_block *block)
{
    if (stopped(search))
        return false;
    if (!bound_node(search, depth, block))
        return true;
    qv_simplex_point(&search->simplex, search->x, search->v);
    if (qv_system_offer(search->system, search->x))
        return false;
    size_t i = choose_neuron(search);
    if (i == SIZE_MAX) {
        search->open_leaves++;
        return false;
    }
    const struct frame *parent = save(search, depth);
    if (!parent)
        return false;
    bool active = search->v[i] > 0;
    keep_side(search->node.spans, i, active);
    bool refuted =
        refute(search, depth + 1, qv_system_record_side(block, search->system, i, active));
    frame_copy(parent, &search->node);
    keep_side(search->node.spans, i, !active);
    return refute(search, depth + 1, block) && refuted;
}

/* The row that the linear method bounds best is the one to maximise. */
static size_t main_row(struct search *search)
{
    const struct qv_system *system = search->system;
    size_t main = 0;
    double best = -INFINITY;
    for (size_t r = 0; r < system->rows; r++) {
        qv_narrower_substitute(&search->narrower, r, &search->simplex.claim);
        double bound = qv_loop_claim_least(system, search->node.spans, &search->simplex.claim);
        main = bound > best ? r : main;
        best = qv_max(bound, best);
    }
    return main;
}

/* True if more nodes could settle the goal. */
static bool take_turn(struct search *search, struct qv_goal *goal, uint64_t nodes)
{
    struct qv_system *system = search->system;
    search->goal = goal;
    search->last_node = search->query->counters.nodes + nodes;
    search->open_leaves = 0;
    qv_system_aim(system, goal);
    qv_spans_copy((struct qv_spans){system->lower, system->upper}, search->node.spans,
                  system->size);
    memset(search->node.price, 0, 2 * system->size * sizeof *search->node.price);
    if (!qv_narrower_slant(&search->narrower, search->node.spans))
        return false;
    size_t main = main_row(search);
    qv_narrower_substitute(&search->narrower, main, &search->simplex.claim);
    qv_simplex_start(&search->simplex, system->neurons + main);
    struct qv_query *query = search->query;
    struct qv_proof_block *draft = qv_proof_draft(query->proof);
    if (refute(search, 0, draft)) {
        qv_proof_goal(qv_proof_root(query->proof), (size_t)(goal - query->goals), draft);
        qv_query_close(query, goal, QV_TRUST_SOUND);
    } else {
        qv_proof_discard(draft);
    }
    return !goal->closed && search->query->counters.nodes >= search->last_node;
}

static int lower_bound_first(const void *a, const void *b)
{
    const struct qv_goal *p = *(const struct qv_goal *const *)a;
    const struct qv_goal *q = *(const struct qv_goal *const *)b;
    return p->bound != q->bound ? (p->bound < q->bound ? -1 : 1) : p < q ? -1 : 1;
}

/* A short turn for every goal finds the one that breaks easily behind a hard one. */
static void search_goals(struct search *search, struct qv_goal **order)
{
    struct qv_query *query = search->query;
    size_t count = 0;
    for (size_t g = 0; g < query->goal_count; g++)
        if (!query->goals[g].closed && query->goals[g].row_count)
            order[count++] = &query->goals[g];
    qsort((void *)order, count, sizeof(struct qv_goal *), lower_bound_first);
    for (int pass = 0; pass < 2; pass++) {
        size_t kept = 0;
        for (size_t k = 0; k < count && !query->falsified && !qv_query_expired(query); k++) {
            bool last = pass > 0 || (k + 1 == count && !kept);
            if (take_turn(search, order[k], last ? UINT64_MAX / 2 : FIRST_NODES))
                order[kept++] = order[k];
        }
        count = kept;
    }
}

static void search_system(struct qv_system *system)
{
    struct qv_query *query = system->query;
    struct qv_arena *arena = &system->arena;
    struct search search = {.system = system,
                            .query = query,
                            .narrower = qv_narrower_new(system, arena),
                            .simplex = qv_simplex_new(system, arena),
                            .saved = QV_NEW(arena, struct frame, system->neurons),
                            .x = QV_NEW(arena, double, system->inputs),
                            .v = QV_NEW(arena, double, system->size)};
    search.node = frame_new(system, search.simplex.basis);
    struct qv_goal **order = QV_NEW(arena, struct qv_goal *, query->goal_count);
    if (!qv_arena_failed(arena))
        search_goals(&search, order);
    query->counters.lp_iterations += search.simplex.pivots;
    if (qv_arena_failed(arena))
        qv_query_give_up(query, "the search needs more than %zu MiB", arena->limit >> 20);
    else if (!qv_query_done(query) && !qv_query_expired(query))
        qv_query_give_up(query, "splitting the loop's neurons does not settle it");
}

void qv_pivot_run(struct qv_query *query)
{
    struct qv_system *system = qv_linear_prepare(query);
    if (system)
        search_system(system);
    qv_system_free(system);
}
