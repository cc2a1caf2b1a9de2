#include "bound/hinge.h"

#include "ir/hull.h"

#include <stdlib.h>

/* An envelope must gain this share of the neuron's height on its line to be worth cuts. */
#define LEAST_GAIN 0.02

struct line {
    double slope, offset;
};

/* The edge of the hull over the middle of a range, on one side. */
static struct line edge_over(const struct qv_table *table, struct qv_range range, double sign)
{
    struct qv_corner corners[QV_MOST_CORNERS];
    size_t count = qv_hull_corners(table, range, corners);
    double slope = qv_hull_slope(corners, count, sign, range.lower / 2 + range.upper / 2);
    return (struct line){slope, sign * qv_hull_least(table, range, sign, sign * slope)};
}

/* Guesses the envelope that has one edge for the pieces before `piece` and one for the rest. The
 * rise is 0 if they do not bend the right way. */
static struct qv_hinge fit(const struct qv_table *table, struct qv_range range, size_t piece,
                           int side)
{
    double sign = side == QV_BELOW ? 1 : -1;
    double start = qv_table_start(table, piece);
    double end = table->integer_source ? start - 1 : nextafter(start, -INFINITY);
    struct line left = edge_over(table, (struct qv_range){range.lower, end}, sign);
    struct line right = edge_over(table, (struct qv_range){start, range.upper}, sign);
    double rise = right.slope - left.slope;
    double knee = (left.offset - right.offset) / rise;
    if (!(sign * rise < 0 && knee > range.lower && knee < range.upper))
        return (struct qv_hinge){0};
    return (struct qv_hinge){side, left.offset, left.slope, rise, knee, 0, NULL, 0};
}

/* The knee of a clamped ramp is at the end of its first piece or at the start of its last. */
static struct qv_hinge fit_best(const struct qv_lines *lines, const struct qv_table *table,
                                struct qv_range range, size_t index, double height)
{
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    struct qv_hinge best = {0};
    double most = LEAST_GAIN * height;
    for (int k = 0; k < (last - first > 1 ? 4 : 2 * (int)(last - first)); k++) {
        int side = k % 2;
        struct qv_hinge hinge = fit(table, range, k < 2 ? first + 1 : last, side);
        double gain = (lines->slope[side][index] - hinge.slope) * hinge.knee +
                      lines->offset[side][index] - hinge.offset;
        gain = side == QV_BELOW ? -gain : gain;
        if (hinge.rise != 0 && gain > most) {
            most = gain;
            best = hinge;
        }
    }
    return best;
}

/* The offset that makes a guessed shape true on both sides of its knee, but for the rounding of
 * the few operations here. */
static double true_offset(const struct qv_hinge *hinge, const struct qv_table *table,
                          struct qv_range range)
{
    double sign = hinge->side == QV_BELOW ? 1 : -1;
    struct qv_range left = {range.lower, table->integer_source ? floor(hinge->knee) : hinge->knee};
    struct qv_range right = {table->integer_source ? ceil(hinge->knee) : hinge->knee, range.upper};
    return sign * qv_min(qv_hull_least(table, left, sign, sign * hinge->slope),
                         qv_hull_least(table, right, sign, sign * (hinge->slope + hinge->rise)) +
                             sign * hinge->rise * hinge->knee);
}

/* Fills in the entries and the top, and returns the magnitude of all that the top adds up. */
static double list_products(struct qv_hinge *hinge, const struct qv_graph *graph,
                            const struct qv_ranges *ranges, qv_id sum, size_t index,
                            struct qv_arena *arena)
{
    const struct qv_affine *affine = &graph->nodes[sum].affine;
    struct qv_entry *entries = QV_NEW(arena, struct qv_entry, affine->longest_row);
    double *weight = malloc((affine->longest_row + 1) * (sizeof(double) + sizeof(uint32_t)));
    if (!entries || !weight) {
        free(weight);
        return INFINITY;
    }
    uint32_t *column = (uint32_t *)(weight + affine->longest_row + 1);
    double band = ranges->band[sum] ? ranges->band[sum][index] : 0;
    double mass = fabs(affine->constant[index]) + band + fabs(hinge->knee);
    hinge->entries = entries;
    hinge->top = affine->constant[index] + band - hinge->knee;
    for (const struct qv_term *term = affine->terms; term < affine->terms + affine->term_count;
         term++) {
        size_t count = qv_term_row(term, index, column, weight);
        for (size_t k = 0; k < count; k++) {
            struct qv_range box = qv_ranges_at(ranges, term->source, column[k]);
            hinge->top += qv_max(weight[k] * box.lower, weight[k] * box.upper);
            mass += fabs(weight[k]) * qv_range_magnitude(box);
            if (box.lower < box.upper)
                entries[hinge->count++] = (struct qv_entry){term->source, column[k], weight[k]};
        }
    }
    free(weight);
    return mass;
}

const struct qv_hinge *qv_hinge_draw(const struct qv_lines *lines, const struct qv_graph *graph,
                                     const struct qv_ranges *ranges, qv_id id, size_t index,
                                     struct qv_arena *arena)
{
    const struct qv_node *node = &graph->nodes[id];
    qv_id sum = node->map.source;
    if (graph->nodes[sum].kind != QV_AFFINE)
        return NULL;
    const struct qv_table *table = qv_node_table(node, index);
    struct qv_range range = qv_ranges_at(ranges, sum, index);
    struct qv_range image = qv_ranges_at(ranges, id, index);
    struct qv_hinge hinge = fit_best(&lines[id], table, range, index, image.upper - image.lower);
    if (hinge.rise == 0)
        return NULL;
    double products = list_products(&hinge, graph, ranges, sum, index, arena);
    double offset = true_offset(&hinge, table, range);
    double band = ranges->band[id] ? ranges->band[id][index] : 0;

    /* A cut's three sums over the entries, the top and the coefficients that it passes on each err
     * by at most `noise` times twice the magnitude of the products. */
    double noise = graph->noise + (double)graph->nodes[sum].affine.longest_row * 0x1p-52;
    double mass = fabs(hinge.rise) * (products + qv_range_magnitude(range)) + fabs(offset) + band +
                  fabs(hinge.slope) * qv_range_magnitude(range) + qv_range_magnitude(image);
    double room = band + 16 * noise * mass;
    hinge.offset = hinge.side == QV_BELOW ? offset - room : offset + room;
    return hinge.count > 1 && isfinite(room) ? qv_arena_copy(arena, &hinge, 1, sizeof hinge) : NULL;
}
