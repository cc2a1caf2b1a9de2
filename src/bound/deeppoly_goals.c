/* Closing goals with the lines that a sweep has drawn. */
#include "bound/deeppoly_sweep.h"

#include "ir/evaluate.h"
#include "ir/hull.h"

/* A goal's bound is worth the steps of this many neurons' bounds. */
enum { GOAL_EFFORT = 4 };

/* One row of a goal, or of one of its cases, waiting for a lane. */
struct task {
    const struct qv_goal *goal;
    const struct qv_row *row;
    double *bound; /* raised to the row's */
};

/* Puts a row in a lane, and returns its constant. An element whose accumulator is fenced is
 * replaced at once by the line of its ramp, drawn for the fenced range alone. */
static double seed_row(struct qv_deeppoly *deeppoly, int lane, const struct task *task)
{
    double constant = task->row->constant;
    for (size_t k = 0; k < task->row->count; k++) {
        struct qv_entry entry = task->row->entries[k];
        const struct qv_node *node = &deeppoly->graph->nodes[entry.node];
        for (size_t f = 0; node->kind == QV_MAP && f < task->goal->fence_count; f++) {
            const struct qv_fence *fence = &task->goal->fences[f];
            const struct qv_table *table = qv_node_table(node, entry.index);
            if (fence->node != node->map.source || fence->index != entry.index || table->level)
                continue;
            double q = entry.weight * qv_rule_slope(&table->rule);
            constant = qv_below(constant + qv_hull_least(table, fence->range, entry.weight, q));
            entry = (struct qv_entry){fence->node, entry.index, q};
            break;
        }
        qv_deeppoly_seed(deeppoly, lane, entry.node, entry.index, entry.weight);
    }
    return constant;
}

static void record_task(struct qv_deeppoly *deeppoly, int lane, const struct task *task)
{
    struct qv_query *query = deeppoly->query;
    size_t goal = (size_t)(task->goal - query->goals);
    if (deeppoly->recorded[goal])
        return;
    struct qv_proof_block *within = deeppoly->sweep.within;
    struct qv_proof_block *block = within ? within : qv_proof_draft(query->proof);
    struct qv_proof_factor fact = {QV_FACT_ROW(task->row - task->goal->rows), 1};
    qv_trace_write(deeppoly->trace, lane, block,
                   (struct qv_proof_bound){.fact_count = 1, .facts = &fact});
    if (!within)
        qv_proof_goal(qv_proof_root(query->proof), goal, block);
    deeppoly->recorded[goal] = true;
}

static void run_tasks(struct qv_deeppoly *deeppoly, const struct task *tasks, size_t count)
{
    for (size_t done = 0; done < count && !qv_query_expired(deeppoly->query); done += QV_LANES) {
        int used = count - done < QV_LANES ? (int)(count - done) : QV_LANES;
        double constants[QV_LANES];
        double bounds[QV_LANES];
        for (int lane = 0; lane < used; lane++)
            constants[lane] = seed_row(deeppoly, lane, &tasks[done + (size_t)lane]);
        qv_deeppoly_bound(deeppoly, 0, GOAL_EFFORT, bounds);
        for (int lane = 0; lane < used; lane++) {
            double *bound = tasks[done + (size_t)lane].bound;
            *bound = qv_max(qv_below(bounds[lane] + constants[lane]), *bound);
            if (*bound > 0 && qv_deeppoly_traced(deeppoly))
                record_task(deeppoly, lane, &tasks[done + (size_t)lane]);
        }
    }
}

/* Raises the bound of each open goal in a list to that of its best row. */
static bool bound_goals(struct qv_deeppoly *deeppoly, struct qv_goal *goals, size_t count)
{
    size_t rows = 0;
    for (size_t g = 0; g < count; g++)
        rows += goals[g].row_count;
    struct task *tasks = QV_NEW(&deeppoly->arena, struct task, rows);
    rows = 0;
    for (size_t g = 0; tasks && g < count; g++)
        for (size_t r = 0; !goals[g].closed && r < goals[g].row_count; r++)
            tasks[rows++] = (struct task){&goals[g], &goals[g].rows[r], &goals[g].bound};
    run_tasks(deeppoly, tasks, rows);
    return tasks != NULL;
}

static bool close_by_cases(struct qv_deeppoly *deeppoly)
{
    struct qv_query *query = deeppoly->query;
    struct qv_goal *cases =
        QV_NEW(&deeppoly->arena, struct qv_goal, QV_MOST_CASES * query->goal_count);
    size_t *end = QV_NEW(&deeppoly->arena, size_t, query->goal_count);
    size_t count = 0;
    for (size_t g = 0; cases && end && g < query->goal_count; end[g++] = count) {
        if (query->goals[g].closed)
            continue;
        size_t added = qv_goal_split(query->graph, &query->ranges, &query->goals[g],
                                     &deeppoly->arena, cases + count);
        if (added == SIZE_MAX)
            return false;
        count += added;
    }
    if (!cases || !end || !bound_goals(deeppoly, cases, count))
        return false;
    for (size_t g = 0, c = 0; g < query->goal_count; g++) {
        bool closed = true;
        for (; c < end[g]; c++)
            closed &= cases[c].bound > 0;
        if (closed)
            qv_query_close(query, &query->goals[g], QV_TRUST_SOUND);
    }
    return true;
}

static void close_goals(struct qv_deeppoly *deeppoly)
{
    struct qv_query *query = deeppoly->query;
    bound_goals(deeppoly, query->goals, query->goal_count);
    for (size_t g = 0; g < query->goal_count; g++)
        qv_query_raise(query, &query->goals[g], query->goals[g].bound);
    qv_query_close_by_ranges(query);
    /* A proof has steps for the cases with the nodes' own lines only. */
    if (!qv_query_done(query) && !qv_deeppoly_traced(deeppoly))
        close_by_cases(deeppoly);
}

/* The lines that suit one goal best touch the hulls where its worst input puts the sums. */
static bool move_lines(struct qv_deeppoly *deeppoly, double **values)
{
    const struct qv_query *query = deeppoly->query;
    const struct qv_goal *nearest = NULL;
    for (const struct qv_goal *goal = query->goals; goal < query->goals + query->goal_count; goal++)
        if (!goal->closed && goal->row_count && (!nearest || goal->bound < nearest->bound))
            nearest = goal;
    if (!nearest || !values)
        return false;
    double bound = -INFINITY;
    run_tasks(deeppoly, &(struct task){nearest, nearest->rows, &bound}, 1);
    qv_backward_corner(deeppoly->backward, 0, values[0]);
    qv_evaluate(query->graph, values);
    for (qv_id id = 0; id < query->graph->count; id++)
        if (query->graph->nodes[id].kind == QV_MAP)
            qv_lines_move(deeppoly->lines, query->graph, deeppoly->ranges, id,
                          values[query->graph->nodes[id].map.source]);
    return true;
}

static void record_slopes(struct qv_deeppoly *deeppoly)
{
    const struct qv_graph *graph = deeppoly->graph;
    struct qv_proof *proof = deeppoly->query->proof;
    struct qv_proof_slopes *slopes =
        QV_NEW(&deeppoly->arena, struct qv_proof_slopes, graph->elements);
    size_t count = 0;
    for (qv_id id = 0; slopes && id < graph->count; id++) {
        const struct qv_lines *lines = &deeppoly->lines[id];
        for (size_t i = 0; graph->nodes[id].kind == QV_MAP && i < graph->nodes[id].size; i++)
            if (!lines->fixed[i])
                slopes[count++] = (struct qv_proof_slopes){qv_proof_element(proof, id, i),
                                                           (float)lines->slope[QV_BELOW][i],
                                                           (float)lines->slope[QV_ABOVE][i]};
    }
    qv_proof_slopes(qv_proof_root(proof), slopes, count);
}

/* Writes the steps for the goals that the lines have just closed. */
static void record_goals(struct qv_deeppoly *deeppoly, bool moved)
{
    struct qv_query *query = deeppoly->query;
    bool any = false;
    for (size_t g = 0; query->proof && g < query->goal_count; g++) {
        if (deeppoly->recorded[g] || !query->goals[g].closed)
            continue;
        if (moved && !any)
            record_slopes(deeppoly);
        any = deeppoly->recorded[g] = true;
        qv_proof_goal_by_lines(query, &query->goals[g]);
    }
    if (moved && any)
        qv_proof_slopes(qv_proof_root(query->proof), NULL, 0);
}

void qv_deeppoly_close_again(struct qv_deeppoly *deeppoly)
{
    const struct qv_graph *graph = deeppoly->graph;
    if (qv_query_done(deeppoly->query) || qv_query_expired(deeppoly->query))
        return;
    deeppoly->choosing =
        deeppoly->chooser && qv_chooser_extend(deeppoly->chooser, (qv_id)graph->count);
    if (deeppoly->choosing || move_lines(deeppoly, qv_values_new(graph, &deeppoly->arena)))
        close_goals(deeppoly);
}

void qv_deeppoly_close(struct qv_deeppoly *deeppoly)
{
    close_goals(deeppoly);
    record_goals(deeppoly, false);
    qv_deeppoly_close_again(deeppoly);
    record_goals(deeppoly, true);
}
