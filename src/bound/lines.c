/* In a backward pass an element with coefficient g adds g * offset to the bound and g * slope to
 * its source's coefficient. Each of those sums errs by at most graph->noise times the magnitudes
 * that go into it, so moving every offset outward by that share of the element's own magnitudes
 * keeps the computed bound below the true one. */
#include "bound/lines.h"

#include "ir/hull.h"

#include <string.h>

static double with_room(int side, double offset, double band, double mass, double noise)
{
    double room = band + 2 * noise * (mass + fabs(offset) + band);
    return side == QV_BELOW ? offset - room : offset + room;
}

double qv_lines_map_offset(const struct qv_graph *graph, const struct qv_ranges *ranges, qv_id id,
                           size_t index, int side, double slope)
{
    const struct qv_node *node = &graph->nodes[id];
    struct qv_range range = qv_ranges_at(ranges, node->map.source, index);
    double sign = side == QV_BELOW ? 1 : -1;
    double offset = sign * qv_hull_least(qv_node_table(node, index), range, sign, sign * slope);
    return with_room(side, offset, ranges->band[id] ? ranges->band[id][index] : 0,
                     fabs(slope) * qv_range_magnitude(range), graph->noise);
}

double qv_lines_max_offset(const struct qv_graph *graph, const struct qv_range *box, size_t count,
                           int side, double *slopes)
{
    double sign = side == QV_BELOW ? 1 : -1;
    double mass = 0;
    for (size_t k = 0; k < count; k++) {
        slopes[k] *= sign;
        mass += fabs(slopes[k]) * qv_range_magnitude(box[k]);
    }
    double offset = sign * qv_hull_least_of_max(box, count, sign, slopes);
    for (size_t k = 0; k < count; k++)
        slopes[k] *= sign;
    return with_room(side, offset, 0, mass, graph->noise);
}

static void draw_affine(struct qv_lines *all, const struct qv_graph *graph,
                        const struct qv_ranges *ranges, qv_id id)
{
    const struct qv_node *node = &graph->nodes[id];
    double *constant = ranges->scratch[0];
    double *values = ranges->scratch[1];
    memcpy(constant, node->affine.constant, node->size * sizeof *constant);
    for (size_t k = 0; k < node->affine.term_count; k++) {
        const struct qv_term *term = &node->affine.terms[k];
        bool any = false;
        for (size_t j = 0; j < graph->nodes[term->source].size; j++) {
            values[j] = all[term->source].fixed[j] ? ranges->lower[term->source][j] : 0;
            any |= values[j] != 0;
        }
        if (any)
            qv_term_apply(term, QV_PRODUCT_DOUBLE, values, constant, node->size);
    }
    for (size_t i = 0; i < node->size; i++) {
        /* A band has the mass in it already, and a copy is its own mass. */
        double band = ranges->band[id] ? ranges->band[id][i] : 0;
        double mass =
            node->integer ? node->affine.mass : qv_range_magnitude(qv_ranges_at(ranges, id, i));
        for (int side = 0; side < 2; side++)
            all[id].offset[side][i] = with_room(side, constant[i], band, mass, graph->noise);
    }
}

/* Without `sums`, at the middle of each range, which leaves the least area between the lines. */
static void draw_map(struct qv_lines *lines, const struct qv_graph *graph,
                     const struct qv_ranges *ranges, qv_id id, const double *sums)
{
    const struct qv_node *node = &graph->nodes[id];
    for (size_t i = 0; i < node->size; i++) {
        if (lines->fixed[i])
            continue;
        const struct qv_table *table = qv_node_table(node, i);
        struct qv_range range = qv_ranges_at(ranges, node->map.source, i);
        struct qv_corner corners[QV_MOST_CORNERS];
        size_t count = qv_hull_corners(table, range, corners);
        double middle = range.lower / 2 + range.upper / 2;
        double at =
            sums ? middle + 0.9 * (qv_clamp(sums[i], range.lower, range.upper) - middle) : middle;
        for (int side = 0; side < 2; side++) {
            double sign = side == QV_BELOW ? 1 : -1;
            double slope = qv_hull_slope(corners, count, sign, at);
            lines->slope[side][i] = slope;
            lines->offset[side][i] = qv_lines_map_offset(graph, ranges, id, i, side, slope);
        }
    }
}

/* Below, the member with the highest middle. Above, max(x) <= t + sum of relu(x_k - t) with each
 * ReLU replaced by its chord; at the middle of the box the third highest upper end is a best t. */
static void choose_max_slopes(const struct qv_range *box, size_t count, double *below,
                              double *above)
{
    double top[3] = {-INFINITY, -INFINITY, -INFINITY};
    double t = -INFINITY;
    size_t leader = 0;
    for (size_t k = 0; k < count; k++) {
        t = qv_max(t, box[k].lower);
        top[2] = qv_max(top[2], qv_min(top[1], box[k].upper));
        top[1] = qv_max(top[1], qv_min(top[0], box[k].upper));
        top[0] = qv_max(top[0], box[k].upper);
        if (box[k].lower + box[k].upper > box[leader].lower + box[leader].upper)
            leader = k;
    }
    t = qv_max(t, top[2]);
    for (size_t k = 0; k < count; k++) {
        below[k] = k == leader;
        above[k] = box[k].upper > t ? (box[k].upper - t) / (box[k].upper - box[k].lower) : 0;
    }
}

static bool draw_max(struct qv_lines *lines, const struct qv_graph *graph,
                     const struct qv_ranges *ranges, qv_id id, struct qv_arena *arena)
{
    const struct qv_node *node = &graph->nodes[id];
    size_t taps = qv_window_taps(&node->pool.window);
    uint32_t *members = QV_NEW(arena, uint32_t, taps);
    struct qv_range *box = QV_NEW(arena, struct qv_range, taps);
    if (!members || !box)
        return false;
    for (size_t i = 0; i < node->size; i++) {
        if (lines->fixed[i])
            continue;
        size_t count = qv_pool_members(&node->pool, i, members);
        for (size_t k = 0; k < count; k++)
            box[k] = qv_ranges_at(ranges, node->pool.source, members[k]);
        choose_max_slopes(box, count, lines->slope[QV_BELOW] + i * taps,
                          lines->slope[QV_ABOVE] + i * taps);
        for (int side = 0; side < 2; side++)
            lines->offset[side][i] =
                qv_lines_max_offset(graph, box, count, side, lines->slope[side] + i * taps);
    }
    return true;
}

bool qv_lines_draw(struct qv_lines *lines, const struct qv_graph *graph,
                   const struct qv_ranges *ranges, qv_id id, struct qv_arena *arena)
{
    const struct qv_node *node = &graph->nodes[id];
    struct qv_lines *own = &lines[id];
    size_t slopes = node->kind == QV_MAX   ? node->size * qv_window_taps(&node->pool.window)
                    : node->kind == QV_MAP ? node->size
                                           : 0;
    own->fixed = QV_NEW(arena, bool, node->size);
    for (int side = 0; side < 2 && node->kind != QV_INPUT; side++) {
        own->slope[side] = QV_NEW(arena, double, slopes);
        own->offset[side] = QV_NEW(arena, double, node->size);
    }
    if (qv_arena_failed(arena))
        return false;
    for (size_t i = 0; i < node->size; i++)
        own->fixed[i] = ranges->lower[id][i] == ranges->upper[id][i];
    if (node->kind == QV_AFFINE)
        draw_affine(lines, graph, ranges, id);
    if (node->kind == QV_MAP)
        draw_map(own, graph, ranges, id, NULL);
    return node->kind != QV_MAX || draw_max(own, graph, ranges, id, arena);
}

void qv_lines_move(struct qv_lines *lines, const struct qv_graph *graph,
                   const struct qv_ranges *ranges, qv_id id, const double *sums)
{
    draw_map(&lines[id], graph, ranges, id, sums);
}
