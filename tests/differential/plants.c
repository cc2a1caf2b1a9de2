#include "differential/plants.h"

/* A goal's largest row at some values, rounded up so that rounding here accuses nobody. */
static double goal_value(const struct qv_goal *goal, double *const *values)
{
    double largest = -INFINITY;
    for (const struct qv_row *row = goal->rows; row < goal->rows + goal->row_count; row++) {
        double mass = fabs(row->constant);
        for (const struct qv_entry *entry = row->entries; entry < row->entries + row->count;
             entry++)
            mass += fabs(entry->weight * values[entry->node][entry->index]);
        double error = row->integer && mass < 0x1p53 ? 0 : mass * 0x1p-50;
        largest = qv_max(largest, qv_row_value(row, values) + error);
    }
    return largest;
}

static const double *rewritten_input(struct plants *plants, const double *input)
{
    const struct qv_front *front = plants->front;
    if (plants->query->graph != front->graph)
        return input;
    qv_front_map(front, input, plants->steps);
    return plants->steps;
}

double *const *plants_values(struct plants *plants, const double *input, double margin)
{
    if (plants->query->graph == plants->truth->graph)
        return plants->truth->values;
    if (truth_judge(&plants->rewritten, rewritten_input(plants, input)).margin != margin)
        qv_error_set(&plants->fault, QV_FAULT_INTERNAL, "rewriting: the graph's function changed");
    return plants->rewritten.values;
}

static void cover_values(struct plants *plants, double *const *values, bool broken)
{
    const struct qv_query *query = plants->query;
    for (qv_id id = 0; id < query->graph->count; id++)
        for (size_t i = 0; i < query->graph->nodes[id].size; i++)
            plants->seen[id][i] = qv_range_cover(plants->seen[id][i], values[id][i]);
    for (size_t g = 0; g < query->goal_count; g++) {
        double value = goal_value(&query->goals[g], values);
        plants->goals[g].least = qv_min(plants->goals[g].least, value);
        plants->goals[g].breaks |= broken && value <= 0;
    }
}

static void plant(void *context, const double *input, struct qv_judgement judgement)
{
    cover_values(context, plants_values(context, input, judgement.margin), judgement.broken);
}

void plants_add_devices(struct plants *plants)
{
    enum { DEVICES = 8 };
    const struct qv_graph *graph = plants->query->graph;
    if (graph->integer || !qv_graph_float32(graph) || plants->truth->margin == INFINITY)
        return;
    const double *input = rewritten_input(plants, plants->truth->worst);
    struct qv_random random = {0};
    plants->rewritten.device = &random;
    for (int k = 0; k < DEVICES; k++) {
        struct qv_judgement judgement = truth_judge(&plants->rewritten, input);
        if (judgement.margin < INFINITY)
            cover_values(plants, plants->rewritten.values, judgement.broken);
        plants->breaks_elsewhere |= judgement.broken;
    }
    plants->rewritten.device = NULL;
}

void plants_init(struct plants *plants, struct truth *truth, struct qv_query *query,
                 const struct qv_front *front, struct qv_arena *arena)
{
    *plants = (struct plants){.truth = truth, .query = query, .front = front};
    const struct qv_graph *graph = query->graph;
    plants->rewritten = truth_new(graph, &query->property, arena);
    plants->steps = QV_NEW(arena, double, graph->nodes[0].size);
    plants->seen = QV_NEW(arena, struct qv_range *, graph->count);
    for (qv_id id = 0; id < graph->count; id++) {
        plants->seen[id] = QV_NEW(arena, struct qv_range, graph->nodes[id].size);
        for (size_t i = 0; i < graph->nodes[id].size; i++)
            plants->seen[id][i] = QV_NOTHING;
    }
    plants->goals = QV_NEW(arena, struct goal_truth, query->goal_count);
    for (size_t g = 0; g < query->goal_count; g++)
        plants->goals[g].least = INFINITY;
    plants->truth->visit = plant;
    plants->truth->context = plants;
}

static bool check_ranges(const struct plants *plants, const struct qv_query *query,
                         struct qv_error *fault)
{
    for (qv_id id = 0; id < query->graph->count; id++)
        for (size_t i = 0; i < query->graph->nodes[id].size; i++) {
            struct qv_range claimed = qv_ranges_at(&query->ranges, id, i);
            struct qv_range seen = plants->seen[id][i];
            if (!qv_range_empty(seen) && !qv_range_inside(seen, claimed))
                return qv_fail(fault,
                               "range: element %zu of node %u takes %.17g:%.17g, not %.17g:%.17g",
                               i, id, seen.lower, seen.upper, claimed.lower, claimed.upper);
        }
    return true;
}

static bool check_goals(const struct plants *plants, const struct qv_query *query,
                        struct qv_error *fault)
{
    for (size_t g = 0; g < query->goal_count; g++) {
        const struct qv_goal *goal = &query->goals[g];
        if (goal->closed && plants->goals[g].breaks)
            return qv_fail(fault, "goal: number %zu is closed, yet a counterexample reaches it", g);
        if (goal->row_count && goal->bound > plants->goals[g].least)
            return qv_fail(fault, "bound: goal %zu reaches %.17g, below its bound of %.17g", g,
                           plants->goals[g].least, goal->bound);
    }
    return true;
}

bool plants_check(const struct plants *plants, const struct qv_query *query, struct qv_error *fault)
{
    return plants->truth->overflows ||
           (check_ranges(plants, query, fault) && check_goals(plants, query, fault));
}
