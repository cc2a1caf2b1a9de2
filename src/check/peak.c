/* Maxima: over a box, and as a chain of ReLUs. */
#include "check/checker.h"

static const struct qv_node *node_of(const struct qv_checker *checker, uint32_t v)
{
    return &checker->graph->nodes[checker->variables[v].node];
}

static uint32_t first_helper(const struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_node *node = &checker->nodes[checker->variables[v].node];
    return node->first + (v - node->values) * (uint32_t)qv_proof_helpers_of(node_of(checker, v));
}

size_t qv_peak_members(struct qv_checker *checker, uint32_t v)
{
    const struct qv_pool *pool = &node_of(checker, v)->pool;
    size_t count = qv_pool_members(pool, v - checker->nodes[checker->variables[v].node].values,
                                   checker->members);
    for (size_t k = 0; k < count; k++)
        checker->members[k] += checker->nodes[pool->source].values;
    return count;
}

/* The least of g * t - q * members, over members that lie at or below t. */
static qv_wide least_below(const struct qv_checker *checker, size_t count, int64_t g,
                           const int64_t *q, int64_t t)
{
    qv_wide least = (qv_wide)g * t;
    for (size_t k = 0; k < count; k++) {
        int64_t lower = checker->lower[checker->members[k]];
        int64_t upper = checker->upper[checker->members[k]];
        least -= (qv_wide)q[k] * (q[k] < 0 ? lower : upper < t ? upper : t);
    }
    return least;
}

/* The maximum t is at least every lower end. For g > 0 we drop the demand that a member equals t,
 * which leaves a convex function that bends at upper ends only. For g <= 0 we drop the demand that
 * the others lie below t, which leaves a linear function for each member that may equal it. */
static qv_wide least_of_peak(const struct qv_checker *checker, size_t count, int64_t g,
                             const int64_t *q)
{
    int64_t bottom = -QV_FIXED_LIMIT;
    qv_wide apart = 0;
    for (size_t k = 0; k < count; k++) {
        bottom = (int64_t)qv_wide_max(bottom, checker->lower[checker->members[k]]);
        apart += qv_check_least(checker, checker->members[k], -q[k]);
    }
    qv_wide least = g > 0 ? least_below(checker, count, g, q, bottom) : QV_FIXED_HUGE;
    for (size_t k = 0; k < count; k++) {
        int64_t upper = checker->upper[checker->members[k]];
        if (upper < bottom || (g > 0 && q[k] <= 0))
            continue;
        qv_wide rate = (qv_wide)g - q[k];
        least = qv_wide_min(least, g > 0 ? least_below(checker, count, g, q, upper)
                                         : apart + rate * (rate > 0 ? bottom : upper) -
                                               qv_check_least(checker, checker->members[k], -q[k]));
    }
    return least;
}

void qv_peak_substitute(struct qv_checker *checker, uint32_t v, int64_t g, bool lines)
{
    struct qv_ledger *ledger = &checker->ledger;
    int64_t *q = ledger->passed + first_helper(checker, v);
    size_t count = qv_peak_members(checker, v);
    if (lines && !qv_check_fixed(checker, v))
        qv_guess_for_peak(checker, count, g, q);
    bool any = false;
    for (size_t k = 0; k < count; k++) {
        qv_ledger_put(ledger, checker->members[k], q[k]);
        any |= q[k] != 0;
    }
    if (!ledger->spoilt)
        qv_ledger_add(ledger,
                      any ? least_of_peak(checker, count, g, q) : qv_check_least(checker, v, g));
    memset(q, 0, qv_proof_helpers_of(node_of(checker, v)) * sizeof *q);
}

static void define(struct qv_checker *checker, uint32_t v, enum qv_role role, qv_wide lower,
                   qv_wide upper)
{
    qv_check_save(checker, v);
    checker->variables[v].now.role = role;
    checker->lower[v] = (int64_t)lower;
    checker->upper[v] = (int64_t)upper;
}

static void set_runs(struct qv_check_variable *sum, const struct qv_weight_run *runs, size_t count)
{
    sum->runs = runs;
    sum->run_count = (uint32_t)count;
    sum->widest = (int64_t)count;
}

/* Adds the helpers for one more member, given the range of the maximum of those before it. */
static bool link_member(struct qv_checker *checker, uint32_t v, const uint32_t *chosen, size_t k,
                        const qv_wide so_far[2])
{
    static const int32_t signs[] = {1, -1};
    static const double zeros[] = {0, 0};
    static const double slopes[] = {0, 1};
    static const struct qv_table relu = {
        .pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes, .direction = 1};
    uint32_t first = first_helper(checker, v);
    uint32_t difference = first + 2 * (uint32_t)(k - 1);
    struct qv_check_variable *neuron = &checker->variables[difference + 1];
    struct qv_weight_run *runs = QV_NEW(&checker->arena, struct qv_weight_run, k + 1);
    neuron->notes =
        neuron->notes ? neuron->notes : QV_NEW(&checker->arena, struct qv_neuron_notes, 1);
    if (!runs || !neuron->notes)
        return qv_fail_memory(checker->error);
    qv_wide lower = checker->lower[chosen[k]] - so_far[1];
    qv_wide upper = checker->upper[chosen[k]] - so_far[0];
    if (lower <= -QV_FIXED_LIMIT || upper >= QV_FIXED_LIMIT)
        return qv_reject(checker, "a maximum is too large for the checker's fixed point");
    runs[0] = (struct qv_weight_run){chosen[k], 1, &signs[0]};
    for (uint32_t j = 0; j < k; j++)
        runs[j + 1] = (struct qv_weight_run){j ? first + 2 * j - 1 : chosen[0], 1, &signs[1]};
    define(checker, difference, QV_ROLE_SUM, lower, upper);
    set_runs(&checker->variables[difference], runs, k + 1);
    define(checker, difference + 1, QV_ROLE_NEURON, qv_wide_max(lower, 0), qv_wide_max(upper, 0));
    neuron->source = difference;
    neuron->table = &relu;
    return true;
}

/* The members that were left out can lift the maximum above the chain by no more than this. */
static bool excess_of_rest(struct qv_checker *checker, size_t count, const uint32_t *chosen,
                           size_t chosen_count, qv_wide floor_of_chain, qv_wide *excess)
{
    size_t found = 0;
    *excess = 0;
    for (size_t k = 0; k < count; k++) {
        size_t before = found;
        for (size_t j = 0; j < chosen_count; j++)
            found += chosen[j] == checker->members[k];
        if (found == before)
            *excess = qv_wide_max(*excess, checker->upper[checker->members[k]] - floor_of_chain);
    }
    return found == chosen_count || qv_reject(checker, "a chain has a link outside its window");
}

static bool chain(struct qv_checker *checker, uint32_t v, const uint32_t *chosen, size_t count)
{
    static const int32_t one = 1;
    struct qv_check_variable *peak = &checker->variables[v];
    struct qv_weight_run *runs = QV_NEW(&checker->arena, struct qv_weight_run, count);
    if (!runs)
        return qv_fail_memory(checker->error);
    qv_wide so_far[2] = {checker->lower[chosen[0]], checker->upper[chosen[0]]};
    runs[0] = (struct qv_weight_run){chosen[0], 1, &one};
    for (uint32_t k = 1; k < count; k++) {
        if (!link_member(checker, v, chosen, k, so_far))
            return false;
        runs[k] = (struct qv_weight_run){first_helper(checker, v) + 2 * k - 1, 1, &one};
        so_far[0] = qv_wide_max(so_far[0], checker->lower[chosen[k]]);
        so_far[1] = qv_wide_max(so_far[1], checker->upper[chosen[k]]);
    }
    define(checker, v, QV_ROLE_SUM, checker->lower[v], checker->upper[v]);
    set_runs(peak, runs, count);
    checker->held.stamp = 0;
    return excess_of_rest(checker, qv_peak_members(checker, v), chosen, count, so_far[0],
                          &peak->now.band);
}

bool qv_step_chain(struct qv_checker *checker)
{
    struct qv_cursor *cursor = &checker->cursor;
    qv_id id = (qv_id)qv_cursor_whole(cursor, checker->graph->count);
    const struct qv_node *node = &checker->graph->nodes[id];
    if (node->kind != QV_MAX)
        return qv_reject(checker, "node %u is no maximum", id);
    size_t taps = qv_window_taps(&node->pool.window);
    uint32_t v = qv_check_element(checker, id, qv_cursor_whole(cursor, node->size));
    size_t count = qv_cursor_whole(cursor, taps + 1);
    uint32_t *chosen = checker->members + taps;
    uint32_t last = 0;
    for (size_t k = 0; k < count; k++)
        chosen[k] = qv_check_element(
            checker, node->pool.source,
            qv_cursor_next(cursor, &last, checker->graph->nodes[node->pool.source].size));
    if (!qv_check_active(checker) || !qv_check_reach(checker, v))
        return true;
    if (!count || checker->variables[v].now.role != QV_ROLE_PEAK)
        return qv_reject(checker, "a chain is empty or replaces another");
    return chain(checker, v, chosen, count);
}
