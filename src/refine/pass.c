/* In a deep network a loose range loosens every later one, so a split is worth more in the tree of
 * an early bound than in the tree of a goal. The goals' blame is traced back through the bounds,
 * and the nodes go where blame times loss is. */
#include "refine/pass.h"

#include "branch/trace.h"
#include "refine/forest.h"

/* Goals get this share of the nodes again, and a few more. */
#define GOAL_SHARE 0.15
enum { GOAL_NODES = 100 };

/* The two ends of variable v's range are numbered 2 * v and 2 * v + 1. */
struct sweep {
    struct qv_query *query;
    struct qv_terrain terrain;
    struct qv_tree *trees;
    struct qv_proof_block **drafts; /* per target */
    float *worth, *merit;           /* per end */
    double gap;
};

static bool grow(struct sweep *sweep, size_t count, bool blame)
{
    bool grown =
        !count || qv_forest_grow(&sweep->terrain, sweep->trees, count, blame ? sweep->worth : NULL);
    for (size_t t = 0; t < count; t++)
        sweep->query->counters.nodes += sweep->trees[t].nodes;
    return grown && !qv_query_expired(sweep->query);
}

/* A bound that reaches the other arm straightens the neuron. */
static struct qv_tree tree_of_end(const struct sweep *sweep, size_t end, double nodes)
{
    const struct qv_bend *bend = &sweep->terrain.bends[end / 2];
    return (struct qv_tree){.objective = {.variable = end / 2, .sign = end % 2 ? -1 : 1},
                            .enough = end % 2 ? -bend->arm[0].upper : bend->arm[1].lower,
                            .budget = 1 + (uint64_t)qv_clamp(nodes, 0, 0x1p40),
                            .weight = sweep->worth[end]};
}

static void narrow(struct sweep *sweep, const struct qv_tree *tree)
{
    struct qv_slice *slice = sweep->terrain.slice;
    struct qv_variable *variable = &slice->variables[tree->objective.variable];
    bool lower = tree->objective.sign > 0;
    double end = qv_below(tree->objective.sign * variable->sum_centre + tree->bound);
    end = tree->objective.sign * (variable->integer ? ceil(end) : end);
    if (!(end > variable->range.lower - !lower * variable->integer &&
          end < variable->range.upper + lower * variable->integer)) {
        qv_proof_discard(tree->block);
        return;
    }
    *(lower ? &variable->range.lower : &variable->range.upper) = end;
    const struct qv_node *node = &sweep->query->graph->nodes[variable->node];
    if (node->kind == QV_MAP)
        qv_ranges_narrow(&sweep->query->ranges, node->map.source, variable->index, variable->range);
    if (tree->block)
        qv_proof_adopt(qv_proof_split(qv_proof_root(sweep->query->proof),
                                      qv_trace_sum(slice, tree->objective.variable), lower,
                                      end + (!lower && variable->integer)),
                       tree->block);
}

static bool narrow_stage(struct sweep *sweep, size_t stage, double nodes_per_merit)
{
    const size_t *start = sweep->terrain.slice->stage_start;
    size_t count = 0;
    for (size_t end = 2 * start[stage]; end < 2 * start[stage + 1]; end++)
        if (sweep->terrain.bends[end / 2].kind == QV_BEND_BENT)
            sweep->trees[count++] = tree_of_end(sweep, end, nodes_per_merit * sweep->merit[end]);
    for (size_t t = 0; sweep->query->proof && t < count; t++)
        sweep->trees[t].block = qv_proof_draft(sweep->query->proof);
    bool grown = grow(sweep, count, false);
    for (size_t t = 0; t < count; t++)
        narrow(sweep, &sweep->trees[t]);
    qv_terrain_fit(&sweep->terrain, stage);
    return grown;
}

/* The rows count alike, which suits two scores that meet at a level. */
static bool tree_of_case(struct qv_slice *slice, const struct qv_target *target,
                         struct qv_levels levels, struct qv_tree *tree)
{
    double room = -INFINITY;
    double mass = 0;
    for (size_t level = levels.first; level <= levels.last; level++) {
        double own = 0;
        for (size_t r = 0; r < target->rows; r++)
            own += target->scale[r] * target->room[level * target->rows + r];
        room = qv_max(room, own);
    }
    for (size_t r = 0; r < target->rows; r++)
        mass += target->scale[r] * (target->mass[r] + 0x1p-20 * (double)target->rows);
    float *weight = QV_NEW(&slice->arena, float, slice->count);
    for (size_t v = target->first_read; weight && v < slice->count; v++) {
        double sum = 0;
        for (size_t r = 0; r < target->rows; r++)
            sum += target->scale[r] * target->weight[r * slice->count + v];
        weight[v] = (float)sum;
    }
    *tree = (struct qv_tree){.objective = {0, 0, target, weight, target->first_read, (float)mass},
                             .enough = room,
                             .budget = 1,
                             .weight = 1};
    return weight != NULL;
}

static void begin_drafts(struct sweep *sweep)
{
    const struct qv_slice *slice = sweep->terrain.slice;
    struct qv_tree *tree = sweep->trees;
    for (size_t t = 0; sweep->query->proof && t < slice->target_count; t++) {
        const struct qv_target *target = &slice->targets[t];
        struct qv_proof_block *cases[QV_MOST_CASES];
        sweep->drafts[t] = target->goal->closed ? NULL : qv_trace_target(slice, target, cases);
        for (size_t c = 0; !target->goal->closed && c < target->case_count; c++)
            tree++->block = cases[c];
    }
}

/* Closes the targets whose cases all close within their share of the nodes. */
static bool try_targets(struct sweep *sweep, double nodes, bool blame)
{
    struct qv_slice *slice = sweep->terrain.slice;
    struct qv_query *query = sweep->query;
    const struct qv_target *end = slice->targets + slice->target_count;
    size_t count = 0;
    for (const struct qv_target *target = slice->targets; target < end; target++)
        for (size_t c = 0; !target->goal->closed && c < target->case_count; c++)
            if (!tree_of_case(slice, target, target->cases[c], &sweep->trees[count++]))
                return false;
    begin_drafts(sweep);
    for (size_t t = 0; t < count; t++)
        sweep->trees[t].budget += (uint64_t)(nodes / (double)count);
    bool grown = grow(sweep, count, blame);
    const struct qv_tree *tree = sweep->trees;
    for (const struct qv_target *target = slice->targets; target < end; target++) {
        bool closed = !target->goal->closed;
        for (size_t c = 0; !target->goal->closed && c < target->case_count; c++, tree++) {
            closed &= tree->bound > tree->enough;
            if (nodes == 0 && !blame)
                sweep->gap += qv_max(tree->enough - tree->bound, 0) / target->scale[0];
        }
        struct qv_proof_block *draft = sweep->drafts[target - slice->targets];
        if (closed) {
            qv_proof_goal(qv_proof_root(query->proof), (size_t)(target->goal - query->goals),
                          draft);
            qv_query_close(query, target->goal, QV_TRUST_SOUND);
        } else {
            qv_proof_discard(draft);
        }
    }
    return grown && !qv_query_done(sweep->query);
}

/* Gains grow slowly with a tree, and later stages have dearer nodes. */
static float merit_of(const struct qv_tree *tree, size_t stage)
{
    return (float)(pow((double)tree->weight * tree->loss, 0.7) / (double)stage);
}

static bool trace_blame(struct sweep *sweep, double *merit)
{
    const struct qv_slice *slice = sweep->terrain.slice;
    if (!try_targets(sweep, 0, true))
        return false;
    for (size_t stage = slice->stage_count; stage-- > 2;) {
        size_t count = 0;
        for (size_t end = 2 * slice->stage_start[stage]; end < 2 * slice->stage_start[stage + 1];
             end++)
            if (sweep->worth[end] > 0)
                sweep->trees[count++] = tree_of_end(sweep, end, 0);
        if (!grow(sweep, count, true))
            return false;
        for (const struct qv_tree *tree = sweep->trees; tree < sweep->trees + count; tree++) {
            size_t end = 2 * tree->objective.variable + (tree->objective.sign < 0);
            *merit += sweep->merit[end] = merit_of(tree, stage);
        }
    }
    return true;
}

static bool prepare(struct sweep *sweep)
{
    if (!qv_terrain_init(&sweep->terrain, sweep->query))
        return false;
    struct qv_slice *slice = sweep->terrain.slice;
    size_t ends = 2 * slice->count;
    sweep->trees =
        QV_NEW(&slice->arena, struct qv_tree, ends + QV_MOST_CASES * slice->target_count);
    sweep->drafts = QV_NEW(&slice->arena, struct qv_proof_block *, slice->target_count);
    sweep->worth = QV_NEW(&slice->arena, float, ends);
    sweep->merit = QV_NEW(&slice->arena, float, ends);
    return !qv_arena_failed(&slice->arena);
}

double qv_refine_pass(struct qv_query *query, double nodes)
{
    struct sweep sweep = {.query = query};
    double merit = 0;
    bool prepared = prepare(&sweep);
    bool going = prepared && (nodes == 0 || trace_blame(&sweep, &merit));
    for (size_t stage = 2; going && stage < sweep.terrain.slice->stage_count; stage++)
        going = narrow_stage(&sweep, stage, merit > 0 ? nodes / merit : 0);
    if (going && try_targets(&sweep, 0, false))
        try_targets(&sweep, GOAL_SHARE * nodes + GOAL_NODES, false);
    qv_slice_free(sweep.terrain.slice);
    if (!qv_query_done(query)) {
        qv_ranges_propagate(&query->ranges, query->graph, 1);
        qv_proof_propagate(qv_proof_root(query->proof));
    }
    return prepared ? sweep.gap : NAN;
}
