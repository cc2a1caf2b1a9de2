#include "mip/root.h"

#include "base/clock.h"
#include "mip/adviser.h"

/* These bring most of the gain, so every goal gets them first in case time runs out. */
enum { FIRST_ROUNDS = 3 };

/* The line that a staircase rounds, without its clamps. False if it has none. */
static bool unrounded_line(const struct qv_table *table, double *slope, double *intercept)
{
    if (table->rule.rounding != QV_ROUND_NONE) {
        *slope = qv_rule_slope(&table->rule);
        *intercept = table->rule.zero;
        return true;
    }
    if (table->slope || !table->direction || table->pieces < 4)
        return false;
    struct qv_range first = qv_table_piece(table, 1);
    struct qv_range last = qv_table_piece(table, table->pieces - 2);
    *slope = (qv_table_level(table, table->pieces - 2) - qv_table_level(table, 1)) /
             (last.lower - first.lower);
    *intercept = qv_table_level(table, 1) - *slope * (first.lower + first.upper) / 2;
    return true;
}

/* A goal's row over the last sums. For a class it is the label's lead, whoever wins a tie. */
static struct qv_row unrounded_row(const struct qv_query *query, const struct qv_row *row,
                                   struct qv_arena *arena)
{
    struct qv_entry *entries = qv_arena_copy(arena, row->entries, row->count, sizeof *entries);
    struct qv_row result = {entries ? row->count : 0, entries,
                            query->property.violation_count ? row->constant : 0, false};
    for (struct qv_entry *entry = entries; entry < entries + result.count;) {
        const struct qv_node *node = &query->graph->nodes[entry->node];
        double slope;
        double intercept;
        if (node->kind != QV_MAP ||
            !unrounded_line(qv_node_table(node, entry->index), &slope, &intercept)) {
            entry++;
            continue;
        }
        result.constant += entry->weight * intercept;
        *entry = (struct qv_entry){node->map.source, entry->index, entry->weight * slope};
    }
    return result;
}

static struct qv_goal *unrounded_goals(const struct qv_query *query, struct qv_arena *arena)
{
    struct qv_goal *goals = QV_NEW(arena, struct qv_goal, query->goal_count);
    for (size_t g = 0; goals && g < query->goal_count; g++) {
        const struct qv_goal *goal = &query->goals[g];
        struct qv_row *rows = QV_NEW(arena, struct qv_row, goal->row_count);
        goals[g] = (struct qv_goal){.row_count = goal->row_count, .rows = rows, .bound = -INFINITY};
        for (size_t r = 0; rows && r < goal->row_count; r++) {
            rows[r] = unrounded_row(query, &goal->rows[r], arena);
            goals[g].bound = qv_max(goals[g].bound, qv_row_least(&rows[r], &query->ranges));
        }
    }
    return qv_arena_failed(arena) ? NULL : goals;
}

/* The least cost of an encoding's relaxation, after as many rounds as the adviser finds cuts in, or
 * fewer once the bound is above `enough` or the deadline has passed. Minus infinity if the solver
 * fails. */
static double relax(struct qv_solver *solver, struct qv_adviser *adviser, double enough,
                    double deadline)
{
    double bound = -INFINITY;
    for (int round = 0;; round++) {
        const struct qv_relaxation *solved = qv_solver_relax(solver);
        if (!solved)
            return bound;
        struct qv_relaxation relaxation = *solved;
        relaxation.round = round;
        bound = qv_max(bound, relaxation.bound);
        if (bound > enough || qv_now() >= deadline)
            return bound;
        const struct qv_advice *advice = qv_adviser_run(adviser, &relaxation);
        if (advice->cuts.count == 0)
            return bound;
        qv_solver_cut(solver, &advice->cuts);
    }
}

struct measurement {
    struct qv_encoding encoding;
    struct qv_goal *goals;
    bool *done;
    struct qv_solver *solver;
    struct qv_adviser adviser;
    double deadline;
};

/* Only the least goal's bound matters, so goals are solved in turn until the least is a solved one.
 */
static bool raise_least(struct measurement *measurement, double *result)
{
    struct qv_goal *goals = measurement->goals;
    size_t count = measurement->encoding.request.goal_count;
    for (size_t g = 0; g < count; g++)
        measurement->done[g] = false;
    for (double enough = INFINITY;;) {
        size_t least = 0;
        for (size_t g = 1; g < count; g++)
            least = goals[g].bound < goals[least].bound ? g : least;
        *result = goals[least].bound;
        if (measurement->done[least] || qv_now() >= measurement->deadline)
            return measurement->done[least];
        measurement->done[least] = true;
        for (size_t r = 0; r < goals[least].row_count; r++) {
            qv_encoding_aim_row(&measurement->encoding, &goals[least].rows[r]);
            goals[least].bound =
                qv_max(goals[least].bound, relax(measurement->solver, &measurement->adviser, enough,
                                                 measurement->deadline));
        }
        enough = qv_min(enough, goals[least].bound);
    }
}

static double reached_margin(const struct qv_query *query, const struct qv_goal *goals)
{
    double least = INFINITY;
    qv_query_recall(query);
    for (size_t g = 0; g < query->goal_count; g++)
        least = qv_min(qv_goal_value(&goals[g], query->values), least);
    return least;
}

void qv_root_measure(const struct qv_query *query, double deadline, struct qv_root *root)
{
    double started = qv_now();
    double ran = qv_thread_seconds();
    struct qv_arena arena = {0};
    struct qv_query plain = *query;
    struct qv_counters counters = {0};
    struct measurement measurement = {.goals = unrounded_goals(query, &arena),
                                      .done = QV_NEW(&arena, bool, query->goal_count),
                                      .deadline = deadline};
    struct qv_request request = {
        .query = &plain, .goal_count = query->goal_count, .goals = measurement.goals};
    if (query->goal_count && !qv_arena_failed(&arena) &&
        qv_encoding_make(&measurement.encoding, &request) &&
        qv_adviser_init(&measurement.adviser, &measurement.encoding, INFINITY, &counters)) {
        *root = (struct qv_root){.measured = true,
                                 .uncut = -INFINITY,
                                 .cut = -INFINITY,
                                 .reached = reached_margin(query, measurement.goals)};
        measurement.solver = qv_solver_new(&measurement.encoding.program, &counters);
        plain.settings.cuts = QV_CUTS_NONE;
        root->solved = raise_least(&measurement, &root->uncut);
        plain.settings.cuts = query->settings.cuts;
        bool cuts = qv_adviser_placement(&query->settings) != QV_CUTS_NONE;
        plain.settings.root_rounds = FIRST_ROUNDS;
        if (cuts && query->settings.root_rounds > FIRST_ROUNDS)
            raise_least(&measurement, &root->cut);
        plain.settings.root_rounds = query->settings.root_rounds;
        if (cuts)
            raise_least(&measurement, &root->cut);
    }
    qv_solver_free(measurement.solver);
    qv_adviser_release(&measurement.adviser);
    qv_encoding_release(&measurement.encoding);
    qv_arena_release(&arena);
    root->cuts = counters.root_cuts;
    root->seconds = qv_now() - started;
    root->cpu_seconds = qv_thread_seconds() - ran;
}
