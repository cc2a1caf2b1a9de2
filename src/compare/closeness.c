#include "compare/closeness.h"

#include "ir/hull.h"

#include <string.h>

/* Of the magnitudes in a step, for its own rounding. */
#define SLACK 0x1p-40

/* A table with more pieces in reach is not gone through. */
enum { MOST_PIECES = 1 << 10 };

struct pairing {
    const struct qv_query *query;
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    struct qv_arena *arena;
    qv_id *twin; /* per layer of the second network, the first one's; else 0 */
    struct qv_tie **ties;
};

static struct qv_range times(struct qv_range range, double factor)
{
    return factor >= 0 ? (struct qv_range){range.lower * factor, range.upper * factor}
                       : (struct qv_range){range.upper * factor, range.lower * factor};
}

static struct qv_range plus(struct qv_range a, struct qv_range b)
{
    return (struct qv_range){a.lower + b.lower, a.upper + b.upper};
}

static struct qv_range widen(struct qv_range range, double by)
{
    return (struct qv_range){range.lower - by, range.upper + by};
}

static double band_at(const struct pairing *pairing, qv_id id, size_t i)
{
    return pairing->ranges->band[id] ? pairing->ranges->band[id][i] : 0;
}

/* Rounds a range outward, and meets it with what the two elements' own ranges say. */
static struct qv_tie close_tie(const struct pairing *pairing, qv_id a, qv_id b, size_t i,
                               struct qv_tie tie)
{
    struct qv_range first = times(qv_ranges_at(pairing->ranges, a, i), -tie.ratio);
    struct qv_range second = qv_ranges_at(pairing->ranges, b, i);
    double slack = SLACK * (qv_range_magnitude(first) + qv_range_magnitude(second));
    tie.rest = widen(qv_range_meet(tie.rest, plus(first, second)), slack);
    if (tie.ratio == 1 && pairing->graph->nodes[a].integer && pairing->graph->nodes[b].integer)
        tie.rest = (struct qv_range){ceil(tie.rest.lower), floor(tie.rest.upper)};
    return tie;
}

static double usable_ratio(double ratio)
{
    return fabs(ratio - 1) < 1e-4 || !(fabs(ratio) > 1e-30 && fabs(ratio) < 1e30) ? 1 : ratio;
}

static double typical_slope(const struct qv_table *table)
{
    if (!table->level)
        return qv_rule_slope(&table->rule);
    double steepest = 0;
    for (size_t k = 0; table->slope && k < table->pieces; k++)
        steepest = fabs(table->slope[k]) > fabs(steepest) ? table->slope[k] : steepest;
    size_t last = table->pieces - 1;
    if (steepest != 0 || last < 2)
        return steepest != 0 ? steepest : table->level[last] - table->level[0];
    return (table->level[last] - table->level[1]) /
           (table->threshold[last - 1] - table->threshold[0]);
}

/* Covers g(y) - scale * (level + slope * x) for x in a range, and y - ratio * x in `rest`. */
static struct qv_range drift_on_line(const struct qv_table *g, struct qv_range reach,
                                     struct qv_range x, struct qv_tie tie, double level,
                                     double slope)
{
    struct qv_range scaled = times(x, tie.ratio);
    double slack = SLACK * (qv_range_magnitude(scaled) + qv_range_magnitude(tie.rest));
    struct qv_range y = qv_range_meet(widen(plus(scaled, tie.rest), slack), reach);
    if (g->integer_source)
        y = (struct qv_range){ceil(y.lower), floor(y.upper)};
    if (qv_range_empty(y))
        return QV_NOTHING;
    if (slope == 0)
        return plus(qv_table_image(g, y), (struct qv_range){-level, -level});
    double q = slope / tie.ratio;
    struct qv_range drift = {qv_hull_least(g, y, 1, q), -qv_hull_least(g, y, -1, -q)};
    drift = plus(drift, times(tie.rest, q));
    if (g->direction == 1 && !g->integer_source) {
        /* A rising table is least where y is, so there y follows x exactly. */
        struct qv_range low = plus(scaled, (struct qv_range){tie.rest.lower, tie.rest.lower});
        struct qv_range high = plus(scaled, (struct qv_range){tie.rest.upper, tie.rest.upper});
        drift = qv_range_meet(
            drift,
            (struct qv_range){qv_hull_least(g, widen(low, slack), 1, q) + q * tie.rest.lower,
                              -qv_hull_least(g, widen(high, slack), -1, -q) + q * tie.rest.upper});
    }
    return widen(plus(drift, (struct qv_range){-level, -level}), slack * fabs(q));
}

/* From the ties of two nodes to those of the maps that read them. A missing map, whose id is that
 * of its source, changes nothing. */
static struct qv_tie step_maps(const struct pairing *pairing, const qv_id from[2],
                               const qv_id to[2], size_t i, struct qv_tie tie)
{
    static const double zero = 0;
    static const double one = 1;
    static const struct qv_table identity = {
        .pieces = 1, .level = &zero, .slope = &one, .direction = 1};
    const struct qv_table *tables[2];
    double bands[2];
    for (size_t side = 0; side < 2; side++) {
        bool missing = from[side] == to[side];
        tables[side] = missing ? &identity : qv_node_table(&pairing->graph->nodes[to[side]], i);
        bands[side] = missing ? 0 : band_at(pairing, to[side], i);
    }
    const struct qv_table *f = tables[0];
    struct qv_range x = qv_ranges_at(pairing->ranges, from[0], i);
    struct qv_range y = qv_ranges_at(pairing->ranges, from[1], i);
    double ratio = usable_ratio(tie.ratio * typical_slope(tables[1]) / typical_slope(f));
    size_t first = qv_table_find(f, x.lower);
    size_t last = qv_table_find(f, x.upper);
    struct qv_range rest = last - first < MOST_PIECES ? QV_NOTHING : QV_EVERYTHING;
    for (size_t k = first; last - first < MOST_PIECES && k <= last; k++) {
        struct qv_range piece = qv_range_meet(qv_table_piece(f, k), x);
        struct qv_range drift =
            qv_range_empty(piece)
                ? QV_NOTHING
                : drift_on_line(tables[1], y, piece, tie, ratio * qv_table_level(f, k),
                                f->slope ? ratio * f->slope[k] : 0);
        rest = (struct qv_range){qv_min(rest.lower, drift.lower), qv_max(rest.upper, drift.upper)};
    }
    rest = qv_range_empty(rest) ? QV_EVERYTHING : widen(rest, fabs(ratio) * bands[0] + bands[1]);
    return close_tie(pairing, to[0], to[1], i, (struct qv_tie){ratio, rest});
}

static size_t maps_above_layer(const struct qv_graph *graph, qv_id id)
{
    size_t count = 0;
    for (; graph->nodes[id].kind == QV_MAP; id = graph->nodes[id].map.source)
        count++;
    return count;
}

/* The ties of any two nodes that are maps of twin layers. The first maps of each are paired. */
static const struct qv_tie *relate(const struct pairing *pairing, qv_id a, qv_id b, int depth)
{
    enum { MOST_MAPS = 16 };
    const struct qv_node *nodes = pairing->graph->nodes;
    size_t maps[] = {maps_above_layer(pairing->graph, a), maps_above_layer(pairing->graph, b)};
    if (nodes[a].size != nodes[b].size || depth > MOST_MAPS || qv_query_expired(pairing->query))
        return NULL;
    if (a != b && !maps[0] && !maps[1])
        return pairing->twin[b] == a ? pairing->ties[b] : NULL;
    const qv_id to[] = {a, b};
    const qv_id from[] = {a != b && maps[0] >= maps[1] ? nodes[a].map.source : a,
                          a != b && maps[1] >= maps[0] ? nodes[b].map.source : b};
    const struct qv_tie *before = a == b ? NULL : relate(pairing, from[0], from[1], depth + 1);
    struct qv_tie *ties =
        a == b || before ? QV_NEW(pairing->arena, struct qv_tie, nodes[a].size) : NULL;
    for (size_t i = 0; ties && i < nodes[a].size; i++)
        ties[i] = before ? step_maps(pairing, from, to, i, before[i]) : (struct qv_tie){1, {0, 0}};
    return ties;
}

/* One weight of each twin on the same source element. */
struct link {
    double first, second;
    struct qv_tie tie;
    struct qv_range value; /* of the first network's source */
};

struct rows {
    uint32_t *column;
    double *weight;
    struct link *links;
    size_t *slot; /* per source element, its link plus 1 */
};

static size_t link_term(const struct pairing *pairing, const struct qv_term *const terms[2],
                        const struct qv_tie *ties, size_t i, const struct rows *rows, size_t count)
{
    size_t used[2] = {0, 0};
    for (size_t side = 0, at = 0; side < 2; at += used[side++]) {
        used[side] = qv_term_row(terms[side], i, rows->column + at, rows->weight + at);
        for (size_t k = at; k < at + used[side]; k++) {
            size_t j = rows->column[k];
            if (!rows->slot[j]) {
                rows->links[count++] = (struct link){
                    .tie = ties[j], .value = qv_ranges_at(pairing->ranges, terms[0]->source, j)};
                rows->slot[j] = count;
            }
            struct link *link = &rows->links[rows->slot[j] - 1];
            *(side ? &link->second : &link->first) += rows->weight[k];
        }
    }
    for (size_t k = 0; k < used[0] + used[1]; k++)
        rows->slot[rows->column[k]] = 0;
    return count;
}

/* The ratio is the one that fits the weights best. */
static struct qv_tie tie_sums(const struct pairing *pairing, qv_id a, qv_id b, size_t i,
                              const struct link *links, size_t count)
{
    double along = 0;
    double norm = 0;
    for (const struct link *link = links; link < links + count; link++) {
        along += link->first * link->second * link->tie.ratio;
        norm += link->first * link->first;
    }
    double ratio = usable_ratio(along / norm);
    double constants[] = {ratio * pairing->graph->nodes[a].affine.constant[i],
                          pairing->graph->nodes[b].affine.constant[i]};
    struct qv_range rest = {constants[1] - constants[0], constants[1] - constants[0]};
    double mass = fabs(constants[0]) + fabs(constants[1]);
    for (const struct link *link = links; link < links + count; link++) {
        double carried = link->second * link->tie.ratio;
        rest = plus(plus(rest, times(link->value, carried - ratio * link->first)),
                    times(link->tie.rest, link->second));
        mass += (fabs(carried) + fabs(ratio * link->first)) * qv_range_magnitude(link->value) +
                fabs(link->second) * qv_range_magnitude(link->tie.rest);
    }
    rest = widen(rest, mass * (double)(count + 8) * 0x1p-50 + fabs(ratio) * band_at(pairing, a, i) +
                           band_at(pairing, b, i));
    return close_tie(pairing, a, b, i, (struct qv_tie){ratio, rest});
}

static bool pair_sums(const struct pairing *pairing, qv_id a, qv_id b, struct qv_tie *ties)
{
    const struct qv_node *nodes = pairing->graph->nodes;
    const struct qv_affine *sums[] = {&nodes[a].affine, &nodes[b].affine};
    const struct qv_tie *sources[QV_MOST_TERMS];
    size_t widest = 0;
    for (size_t t = 0; t < sums[0]->term_count; t++) {
        qv_id source = sums[0]->terms[t].source;
        if (!(sources[t] = relate(pairing, source, sums[1]->terms[t].source, 0)))
            return false;
        widest = nodes[source].size > widest ? nodes[source].size : widest;
    }
    size_t longest = sums[0]->longest_row + sums[1]->longest_row + 2;
    struct rows rows = {
        QV_NEW(pairing->arena, uint32_t, longest), QV_NEW(pairing->arena, double, longest),
        QV_NEW(pairing->arena, struct link, longest), QV_NEW(pairing->arena, size_t, widest)};
    for (size_t i = 0; i < nodes[a].size; i++) {
        if (qv_arena_failed(pairing->arena) || (i % 256 == 0 && qv_query_expired(pairing->query)))
            return false;
        size_t count = 0;
        for (size_t t = 0; t < sums[0]->term_count; t++) {
            const struct qv_term *const terms[] = {&sums[0]->terms[t], &sums[1]->terms[t]};
            count = link_term(pairing, terms, sources[t], i, &rows, count);
        }
        ties[i] = tie_sums(pairing, a, b, i, rows.links, count);
    }
    return true;
}

/* With one positive ratio, two maxima are tied as loosely as their members are. */
static bool pair_maxima(const struct pairing *pairing, qv_id a, qv_id b, struct qv_tie *ties)
{
    const struct qv_pool *pools[] = {&pairing->graph->nodes[a].pool,
                                     &pairing->graph->nodes[b].pool};
    const struct qv_tie *sources = relate(pairing, pools[0]->source, pools[1]->source, 0);
    uint32_t *members = QV_NEW(pairing->arena, uint32_t, qv_window_taps(&pools[0]->window));
    if (!sources || !members ||
        memcmp(&pools[0]->window, &pools[1]->window, sizeof pools[0]->window) != 0)
        return false;
    for (size_t i = 0; i < pairing->graph->nodes[a].size; i++) {
        size_t count = qv_pool_members(pools[0], i, members);
        struct qv_tie tie = {fabs(sources[members[0]].ratio), QV_NOTHING};
        for (const uint32_t *j = members; j < members + count; j++) {
            struct qv_range value = qv_ranges_at(pairing->ranges, pools[0]->source, *j);
            struct qv_range moved = times(value, sources[*j].ratio - tie.ratio);
            struct qv_range rest = plus(sources[*j].rest, moved);
            rest = widen(rest, SLACK * (qv_range_magnitude(moved) + qv_range_magnitude(rest)));
            tie.rest = qv_range_cover(qv_range_cover(tie.rest, rest.lower), rest.upper);
        }
        ties[i] = close_tie(pairing, a, b, i, tie);
    }
    return true;
}

static bool pair_layers(const struct pairing *pairing, qv_id a, qv_id b)
{
    if (a == QV_NO_NODE || b == QV_NO_NODE)
        return false;
    const struct qv_node *first = &pairing->graph->nodes[a];
    const struct qv_node *second = &pairing->graph->nodes[b];
    if (a == b)
        return true;
    if (first->kind != second->kind || first->size != second->size ||
        qv_node_source_count(first) != qv_node_source_count(second))
        return false;
    struct qv_tie *ties = pairing->ties[b] = QV_NEW(pairing->arena, struct qv_tie, first->size);
    pairing->twin[b] = a;
    return ties &&
           (first->kind == QV_AFFINE ? pair_sums(pairing, a, b, ties)
                                     : first->kind == QV_MAX && pair_maxima(pairing, a, b, ties));
}

static qv_id next_layer(const struct qv_graph *graph, qv_id id)
{
    do
        id++;
    while (id < graph->count && graph->nodes[id].kind == QV_MAP);
    return id;
}

const struct qv_tie *qv_closeness_ties(const struct qv_product_graph *product,
                                       const struct qv_query *query, struct qv_arena *arena)
{
    const struct qv_graph *const *sides = product->sides;
    struct pairing pairing = {query,
                              product->graph,
                              &query->ranges,
                              arena,
                              QV_NEW(arena, qv_id, product->graph->count),
                              QV_NEW(arena, struct qv_tie *, product->graph->count)};
    if (qv_arena_failed(arena))
        return NULL;
    for (qv_id a = next_layer(sides[0], 0), b = next_layer(sides[1], 0);
         a < sides[0]->count && b < sides[1]->count;
         a = next_layer(sides[0], a), b = next_layer(sides[1], b))
        if (!pair_layers(&pairing, product->places[0][a], product->places[1][b]))
            return NULL;
    return relate(&pairing, product->last[0], product->last[1], 0);
}

struct qv_range qv_closeness_spread(const struct qv_product_graph *product,
                                    const struct qv_ranges *ranges, const struct qv_tie *ties,
                                    size_t index, double first, double second)
{
    struct qv_range a = qv_ranges_at(ranges, product->last[0], index);
    struct qv_range b = times(qv_ranges_at(ranges, product->last[1], index), second);
    struct qv_range spread = plus(times(a, -first), b);
    double mass = fabs(first) * qv_range_magnitude(a) + qv_range_magnitude(b);
    if (ties) {
        struct qv_tie tie = ties[index];
        spread = qv_range_meet(plus(times(a, second * tie.ratio - first), times(tie.rest, second)),
                               spread);
        mass += fabs(second * tie.ratio) * qv_range_magnitude(a);
    }
    return widen(spread, SLACK * mass);
}
