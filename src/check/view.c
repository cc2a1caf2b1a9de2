#include "check/view.h"

static bool hoist(struct qv_graph *graph, qv_id id, struct qv_error *error)
{
    struct qv_node *pool = &graph->nodes[id < graph->count ? id : 0];
    if (pool->kind != QV_MAX)
        return qv_fail(error, "node %u is no maximum", id);
    qv_id before = pool->pool.source;
    struct qv_node map = graph->nodes[before];
    bool commutes = map.kind == QV_MAP && pool->pool.window.channels % map.map.period == 0 &&
                    qv_graph_sole_reader(graph, before) == id;
    for (size_t k = 0; commutes && k < map.map.period; k++)
        commutes = map.map.tables[k].direction == 1 && !map.map.tables[k].rounds;
    if (!commutes)
        return qv_fail(error, "the maximum of node %u cannot move ahead", id);
    const struct qv_node *sums = &graph->nodes[map.map.source];
    graph->nodes[before] = (struct qv_node){.kind = QV_MAX,
                                            .size = pool->size,
                                            .integer = sums->integer,
                                            .range = sums->range,
                                            .pool = {map.map.source, pool->pool.window}};
    map.size = pool->size;
    map.map.source = before;
    *pool = map;
    return true;
}

/* Node 1 becomes the input. */
static bool drop_input(struct qv_graph *graph)
{
    qv_id *moved = QV_NEW(&graph->arena, qv_id, graph->count);
    graph->nodes[1].kind = QV_INPUT;
    graph->nodes++;
    graph->count--;
    for (qv_id id = 0; moved && id < graph->count; id++) {
        moved[id + 1] = id;
        if (!qv_node_renumber(&graph->nodes[id], moved, &graph->arena))
            return false;
    }
    return moved;
}

/* The input becomes the number of a piece, and node 1 looks up its level. */
static bool number_pieces(struct qv_graph *graph)
{
    struct qv_map *map = &graph->nodes[1].map;
    struct qv_table *tables = QV_NEW(&graph->arena, struct qv_table, map->period);
    graph->nodes[0].integer = true;
    graph->nodes[0].range = (struct qv_range){0, 0};
    for (size_t t = 0; tables && t < map->period; t++) {
        const struct qv_table *old = &map->tables[t];
        graph->nodes[0].range = qv_range_cover(graph->nodes[0].range, (double)old->pieces - 1);
        if (t && qv_table_same(old, old - 1)) {
            tables[t] = tables[t - 1];
            continue;
        }
        double *threshold = QV_NEW(&graph->arena, double, 2 * old->pieces);
        if (!threshold)
            return false;
        for (size_t k = 0; k < old->pieces; k++) {
            threshold[k] = (double)k + 1;
            threshold[old->pieces + k] = qv_table_level(old, k);
        }
        tables[t] = (struct qv_table){.pieces = old->pieces,
                                      .threshold = threshold,
                                      .level = threshold + old->pieces,
                                      .integer_source = true,
                                      .integer = old->integer,
                                      .direction = old->direction};
    }
    map->tables = tables;
    return tables;
}

static bool strip_front(struct qv_graph *graph, const struct qv_claim_part *part,
                        struct qv_box *region, struct qv_error *error)
{
    bool levels = part->front == QV_FRONT_LEVELS;
    const struct qv_node *stairs = &graph->nodes[graph->count > 1];
    bool allowed = stairs->kind == QV_MAP && qv_graph_sole_reader(graph, 0) == 1 &&
                   !qv_property_reads_input(&part->property) && (!levels || stairs->integer);
    for (size_t t = 0; allowed && t < stairs->map.period; t++)
        allowed = !stairs->map.tables[t].slope && (!levels || stairs->map.tables[t].direction == 1);
    if (!allowed)
        return qv_fail(error, "no staircase stands between the input and all else");
    double *ends = QV_NEW(&graph->arena, double, 2 * part->size);
    for (size_t i = 0; ends && i < 2 * part->size; i++) {
        const struct qv_table *table = qv_node_table(stairs, i % part->size);
        size_t k =
            qv_table_find(table, (i < part->size ? region->lower : region->upper)[i % part->size]);
        ends[i] = levels ? qv_table_level(table, k) : (double)k;
    }
    if (!ends || !(levels ? drop_input(graph) : number_pieces(graph)))
        return qv_fail_memory(error);
    *region = (struct qv_box){ends, ends + part->size};
    return true;
}

bool qv_view_apply(struct qv_graph *graph, const struct qv_claim_part *part, struct qv_box *region,
                   struct qv_error *error)
{
    *region = part->region;
    for (size_t k = 0; k < part->hoist_count; k++)
        if (!hoist(graph, part->hoists[k], error))
            return false;
    return part->front == QV_FRONT_NONE || strip_front(graph, part, region, error);
}
