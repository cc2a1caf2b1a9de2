/* The ranges, and undoing what a block did to them. */
#include "check/checker.h"

#include "check/rational.h"

#include <stdlib.h>

enum { MOST_VARIABLES = 1 << 26, MOST_TRAIL = 1 << 25 };
#define MOST_BYTES ((size_t)4 << 30)

struct qv_trail_entry {
    uint32_t variable;
    int64_t lower, upper;
    struct qv_standing standing;
};

static bool take_arrays(struct qv_checker *checker, size_t taps)
{
    struct qv_arena *arena = &checker->arena;
    size_t count = checker->count;
    size_t padded = count + 64;
    checker->variables = QV_NEW(arena, struct qv_check_variable, count);
    checker->lower = QV_NEW(arena, int64_t, padded);
    checker->upper = QV_NEW(arena, int64_t, padded);
    checker->ledger.coefficient = QV_NEW(arena, int64_t, padded);
    checker->ledger.passed = QV_NEW(arena, int64_t, count);
    checker->ledger.live = QV_NEW(arena, uint64_t, padded / 64);
    checker->held.input = QV_NEW(arena, int64_t, checker->inputs);
    checker->held.input_least = QV_NEW(arena, qv_wide, checker->inputs / 64 + 1);
    checker->facts.at = QV_NEW(arena, struct qv_check_factor, QV_MOST_FACTS);
    checker->multipliers.at = QV_NEW(arena, struct qv_check_factor, count + QV_MOST_FACTS);
    checker->meeting.terms = QV_NEW(arena, struct qv_fact_term, 2);
    checker->members = QV_NEW(arena, uint32_t, 2 * taps);
    checker->shares = QV_NEW(arena, int64_t, count);
    checker->spare = QV_NEW(arena, int64_t, count);
    checker->pool = QV_NEW(arena, struct qv_rationals, 1);
    checker->tilt = QV_NEW(arena, float, count);
    return !qv_arena_failed(arena) || qv_fail_memory(checker->error);
}

static bool lay_inputs(struct qv_checker *checker, struct qv_box region)
{
    int bits = -QV_MOST_SCALE;
    for (size_t i = 0; i < checker->inputs; i++) {
        struct qv_range range = {region.lower[i], region.upper[i]};
        int own = qv_dyadic_of(qv_range_magnitude(range)).exponent + 53;
        bits = own > bits ? own : bits;
    }
    if (bits > QV_FIXED_BITS)
        return qv_reject(checker, "the inputs are too large for the checker's fixed point");
    bool integer = checker->graph->nodes[0].integer;
    int most = integer ? QV_FIXED_BITS : QV_MOST_SCALE;
    int scale = QV_FIXED_BITS - bits < most ? QV_FIXED_BITS - bits : most;
    for (uint32_t i = 0; i < checker->inputs; i++) {
        checker->variables[i] = (struct qv_check_variable){
            .now = {QV_ROLE_INPUT, ++checker->clock, {region.lower[i], region.upper[i]}, 0},
            .scale = scale,
            .integer = integer};
        checker->lower[i] = (int64_t)qv_times_floor(region.lower[i], 1, scale);
        checker->upper[i] = (int64_t)qv_times_ceiling(region.upper[i], 1, scale);
    }
    checker->reached = 1;
    return true;
}

bool qv_checker_init(struct qv_checker *checker, const struct qv_graph *graph, struct qv_box region,
                     const struct qv_property *property, struct qv_error *error)
{
    *checker = (struct qv_checker){.arena = {.limit = MOST_BYTES},
                                   .error = error,
                                   .graph = graph,
                                   .property = property,
                                   .inputs = graph->nodes[0].size,
                                   .slopes_given = 1};
    checker->nodes = QV_NEW(&checker->arena, struct qv_check_node, graph->count);
    if (!checker->nodes)
        return qv_fail_memory(error);
    size_t taps = 0;
    for (size_t n = 0; n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        size_t helpers = qv_proof_helpers_of(node);
        taps = helpers > taps ? helpers : taps;
        checker->nodes[n].first = (uint32_t)checker->count;
        checker->nodes[n].values = (uint32_t)(checker->count + helpers * node->size);
        checker->count += (helpers + 1) * node->size;
        if (checker->count > MOST_VARIABLES)
            return qv_reject(checker, "the network has more than %d variables", MOST_VARIABLES);
    }
    return take_arrays(checker, taps) && lay_inputs(checker, region);
}

void qv_checker_release(struct qv_checker *checker)
{
    if (checker->pool)
        qv_rationals_release(checker->pool);
    free(checker->trail);
    qv_arena_release(&checker->arena);
}

static bool grow_trail(struct qv_checker *checker)
{
    size_t capacity = 2 * checker->trail_capacity + 1024;
    struct qv_trail_entry *trail =
        capacity <= MOST_TRAIL ? realloc(checker->trail, capacity * sizeof *trail) : NULL;
    if (!trail)
        return qv_reject(checker, "the open blocks have changed too many ranges");
    checker->trail = trail;
    checker->trail_capacity = capacity;
    return true;
}

void qv_check_save(struct qv_checker *checker, uint32_t v)
{
    struct qv_check_variable *variable = &checker->variables[v];
    if (checker->depth && (checker->trail_size < checker->trail_capacity || grow_trail(checker)))
        checker->trail[checker->trail_size++] =
            (struct qv_trail_entry){v, checker->lower[v], checker->upper[v], variable->now};
    variable->now.stamp = checker->nodes[variable->node].changed = ++checker->clock;
}

void qv_check_narrow(struct qv_checker *checker, uint32_t v, qv_wide lower, qv_wide upper)
{
    if (lower <= checker->lower[v] && upper >= checker->upper[v])
        return;
    lower = qv_wide_max(lower, checker->lower[v]);
    upper = qv_wide_min(upper, checker->upper[v]);
    if (checker->variables[v].integer) {
        qv_wide grain = (qv_wide)1 << checker->variables[v].scale;
        lower = -(-lower & -grain);
        upper &= -grain;
    }
    if (lower > upper) {
        checker->refuted = true;
        return;
    }
    qv_check_save(checker, v);
    checker->lower[v] = (int64_t)lower;
    checker->upper[v] = (int64_t)upper;
}

void qv_check_fence(struct qv_checker *checker, uint32_t v, struct qv_range fence)
{
    struct qv_check_variable *variable = &checker->variables[v];
    if (variable->integer || qv_range_inside(variable->now.fence, fence))
        return;
    qv_check_save(checker, v);
    variable->now.fence = qv_range_meet(variable->now.fence, fence);
    if (qv_range_empty(qv_range_meet(variable->now.fence, qv_check_range(checker, v))))
        checker->refuted = true;
}

void qv_check_assume(struct qv_checker *checker, uint32_t v, bool below, double threshold)
{
    const struct qv_check_variable *variable = &checker->variables[v];
    qv_wide before = qv_times_floor(threshold, 1, variable->scale);
    qv_wide after = qv_times_ceiling(threshold, 1, variable->scale);
    if (below) {
        qv_check_narrow(checker, v, -QV_FIXED_HUGE, after - variable->integer);
        qv_check_fence(checker, v, (struct qv_range){-INFINITY, nextafter(threshold, -INFINITY)});
    } else {
        qv_check_narrow(checker, v, variable->integer ? after : before, QV_FIXED_HUGE);
        qv_check_fence(checker, v, (struct qv_range){threshold, INFINITY});
    }
    qv_neuron_sink(checker, v);
}

size_t qv_check_open(struct qv_checker *checker)
{
    checker->depth++;
    return checker->trail_size;
}

void qv_check_undo(struct qv_checker *checker, size_t mark)
{
    while (checker->trail_size > mark) {
        const struct qv_trail_entry *entry = &checker->trail[--checker->trail_size];
        struct qv_check_variable *variable = &checker->variables[entry->variable];
        checker->lower[entry->variable] = entry->lower;
        checker->upper[entry->variable] = entry->upper;
        variable->now = entry->standing;
        checker->nodes[variable->node].stepped = 0;
    }
    for (size_t g = 0; g < checker->goal_count; g++)
        if (checker->goals[g].closed > checker->depth)
            checker->goals[g].closed = 0;
    checker->depth--;
    checker->refuted = false;
    checker->held.stamp = 0;
    checker->meeting.count = 0;
}
