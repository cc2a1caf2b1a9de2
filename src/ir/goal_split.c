/* Splitting a goal at the clamps of the last staircase.
 *
 * The rival reaches the label when both scores meet at some level. Where that level is the lowest
 * or the highest, one score alone decides, and the hull of a clamped staircase says little. In
 * between, the label's upper clamp and the rival's lower clamp are out of reach, and what is left
 * of each staircase is close to its hull on the side that matters. */
#include "ir/goal.h"

/* Moves a fence down through maps to the sum that feeds them. */
static struct qv_fence sink(const struct qv_graph *graph, const struct qv_ranges *ranges,
                            struct qv_fence fence)
{
    for (;;) {
        const struct qv_node *node = &graph->nodes[fence.node];
        fence.range = qv_range_meet(fence.range, qv_ranges_at(ranges, fence.node, fence.index));
        if (node->integer)
            fence.range = (struct qv_range){ceil(fence.range.lower), floor(fence.range.upper)};
        if (node->kind != QV_MAP || qv_range_empty(fence.range) || qv_node_rounds(node))
            return fence;
        fence.node = node->map.source;
        fence.range = qv_table_preimage(qv_node_table(node, fence.index),
                                        qv_ranges_at(ranges, fence.node, fence.index), fence.range);
    }
}

struct splitting {
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    const struct qv_goal *goal;
    struct qv_arena *arena;
    struct qv_goal *cases;
    size_t count;
};

/* Adds the case that one element lies in a range, as a row on the side that cuts off more. */
static void add_single(struct splitting *splitting, const struct qv_entry *entry,
                       struct qv_range range)
{
    struct qv_fence fence = sink(splitting->graph, splitting->ranges,
                                 (struct qv_fence){entry->node, entry->index, range});
    if (qv_range_empty(fence.range))
        return;
    struct qv_range known = qv_ranges_at(splitting->ranges, fence.node, fence.index);
    bool from_above = known.upper - fence.range.upper >= fence.range.lower - known.lower;
    struct qv_entry sunk = {fence.node, fence.index, from_above ? 1 : -1};
    struct qv_row row = {1, qv_arena_copy(splitting->arena, &sunk, 1, sizeof sunk),
                         from_above ? -fence.range.upper : fence.range.lower,
                         splitting->graph->nodes[fence.node].integer};
    struct qv_goal *part = &splitting->cases[splitting->count++];
    *part = *splitting->goal;
    part->rows = qv_arena_copy(splitting->arena, &row, 1, sizeof row);
    part->bound = -INFINITY;
    part->exact = false;
}

static void split_single(struct splitting *splitting, const struct qv_row *row)
{
    double weight = row->entries[0].weight;
    double edge = -row->constant / weight;
    if (fabs(weight) != 1)
        edge = weight > 0 ? qv_above(edge) : qv_below(edge);
    add_single(splitting, row->entries,
               weight > 0 ? (struct qv_range){-INFINITY, edge} : (struct qv_range){edge, INFINITY});
}

/* The row is a - b + constant <= 0, with both in [low, high]. */
static void split_pair(struct splitting *splitting, const struct qv_row *row)
{
    const struct qv_entry *a = &row->entries[0];
    const struct qv_entry *b = &row->entries[1];
    struct qv_range all = splitting->graph->nodes[a->node].range;
    struct qv_range first = qv_ranges_at(splitting->ranges, a->node, a->index);
    struct qv_range second = qv_ranges_at(splitting->ranges, b->node, b->index);
    if (row->constant <= 0) {
        add_single(splitting, a, (struct qv_range){-INFINITY, all.lower - row->constant});
        add_single(splitting, b, (struct qv_range){all.upper + row->constant, INFINITY});
        /* Outside those two cases b = low or a = high cannot meet the row. */
        second.lower = qv_max(second.lower, all.lower + 1);
        first.upper = qv_min(first.upper, all.upper - 1);
    }
    first.upper = qv_min(first.upper, second.upper - row->constant);
    second.lower = qv_max(second.lower, first.lower + row->constant);
    struct qv_goal part = *splitting->goal;
    part.fence_count = 2;
    part.fences[0] =
        sink(splitting->graph, splitting->ranges, (struct qv_fence){a->node, a->index, first});
    part.fences[1] =
        sink(splitting->graph, splitting->ranges, (struct qv_fence){b->node, b->index, second});
    if (!qv_range_empty(part.fences[0].range) && !qv_range_empty(part.fences[1].range))
        splitting->cases[splitting->count++] = part;
}

size_t qv_goal_split(const struct qv_graph *graph, const struct qv_ranges *ranges,
                     const struct qv_goal *goal, struct qv_arena *arena,
                     struct qv_goal cases[QV_MOST_CASES])
{
    struct splitting splitting = {graph, ranges, goal, arena, cases, 0};
    const struct qv_row *row = goal->rows;
    bool on_map =
        goal->row_count == 1 && row->count > 0 && graph->nodes[row->entries[0].node].kind == QV_MAP;
    if (on_map && row->count == 1 && row->entries[0].weight != 0)
        split_single(&splitting, row);
    else if (on_map && row->count == 2 && row->integer && row->entries[0].weight == 1 &&
             row->entries[1].weight == -1 && row->entries[0].node == row->entries[1].node)
        split_pair(&splitting, row);
    else
        cases[splitting.count++] = *goal;
    return qv_arena_failed(arena) ? SIZE_MAX : splitting.count;
}
