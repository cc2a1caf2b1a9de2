#include "ir/hoist.h"

/* A maximum of signs or of a few levels is plain logic, and is best left so. */
enum { FEW_LEVELS = 4 };

static bool can_hoist(const struct qv_graph *graph, const struct qv_node *pool)
{
    if (pool->kind != QV_MAX)
        return false;
    const struct qv_node *map = &graph->nodes[pool->pool.source];
    if (map->kind != QV_MAP || map->map.source == 0 || qv_node_rounds(map) ||
        pool->pool.window.channels % map->map.period ||
        qv_graph_sole_reader(graph, pool->pool.source) == QV_NO_NODE)
        return false;
    /* A sum that wraps can leave its range, which the maximum would inherit. */
    const struct qv_node *sums = &graph->nodes[map->map.source];
    if (sums->integer && !qv_range_inside(sums->range, qv_node_limit(sums)))
        return false;
    for (size_t k = 0; k < map->map.period; k++) {
        const struct qv_table *table = &map->map.tables[k];
        if (table->direction != 1 || (!table->slope && table->pieces <= FEW_LEVELS))
            return false;
    }
    return true;
}

static void hoist(struct qv_graph *graph, struct qv_node *pool)
{
    qv_id id = pool->pool.source;
    struct qv_node map = graph->nodes[id];
    const struct qv_node *sums = &graph->nodes[map.map.source];
    graph->nodes[id] = (struct qv_node){.kind = QV_MAX,
                                        .name = pool->name,
                                        .size = pool->size,
                                        .integer = sums->integer,
                                        .range = sums->range,
                                        .pool = {map.map.source, pool->pool.window}};
    map.size = pool->size;
    map.map.source = id;
    *pool = map;
}

bool qv_hoist_pools(const struct qv_graph *graph, struct qv_graph **hoisted, struct qv_error *error)
{
    *hoisted = NULL;
    for (size_t n = 0; n < graph->count; n++) {
        if (!can_hoist(*hoisted ? *hoisted : graph, &(*hoisted ? *hoisted : graph)->nodes[n]))
            continue;
        if (!*hoisted && !(*hoisted = qv_graph_borrow(graph)))
            return qv_fail_memory(error);
        hoist(*hoisted, &(*hoisted)->nodes[n]);
    }
    return !*hoisted || qv_graph_finish(*hoisted, qv_graph_last(graph), error);
}
