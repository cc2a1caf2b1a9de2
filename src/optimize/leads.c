#include "optimize/leads.h"

enum { MOST_LEVELS = 1 << 16 };

/* Covers what one step of its source adds to the last node; empty unless that is a real map. */
static struct qv_range rise_of_last(const struct qv_graph *graph)
{
    const struct qv_node *node = &graph->nodes[qv_graph_last(graph)];
    if (node->kind != QV_MAP || node->integer || node->map.period != 1 || qv_node_rounds(node))
        return QV_NOTHING;
    const struct qv_node *source = &graph->nodes[node->map.source];
    double span = source->range.upper - source->range.lower;
    struct qv_range rise = QV_NOTHING;
    for (int k = 0; source->integer && span <= MOST_LEVELS && k < (int)span; k++) {
        double x = source->range.lower + k;
        rise = qv_range_cover(rise, qv_table_apply(node->map.tables, x + 1, false) -
                                        qv_table_apply(node->map.tables, x, false));
    }
    return rise;
}

static bool is_lead(const struct qv_row *row, qv_id last)
{
    const struct qv_entry *pair = row->entries;
    return row->count == 2 && pair[0].node == last && pair[1].node == last &&
           fabs(pair[0].weight) == 1 && pair[0].weight == -pair[1].weight;
}

void qv_leads_restate(struct qv_query *query)
{
    qv_id last = qv_graph_last(query->graph);
    struct qv_range rise = rise_of_last(query->graph);
    if (qv_range_empty(rise) || rise.lower <= 0)
        return;
    qv_id source = query->graph->nodes[last].map.source;
    for (struct qv_goal *goal = query->goals; goal < query->goals + query->goal_count; goal++) {
        struct qv_row *rows =
            qv_arena_copy(&query->arena, goal->rows, goal->row_count, sizeof *rows);
        for (struct qv_row *row = rows; rows && row < rows + goal->row_count; row++) {
            if (!is_lead(row, last))
                continue;
            size_t first = row->entries[0].weight < 0;
            const struct qv_entry pair[] = {{source, row->entries[first].index, 1},
                                            {source, row->entries[!first].index, -1}};
            double lead = -row->constant;
            double steps = lead / (lead > 0 ? qv_below(rise.lower) : qv_above(rise.upper));
            struct qv_row whole = {2, qv_arena_copy(&query->arena, pair, 2, sizeof *pair),
                                   -floor(qv_clamp(qv_above(steps), -0x1p40, 0x1p40)), true};
            *row = whole.entries ? whole : *row;
            goal->exact = false;
        }
        goal->rows = rows ? rows : goal->rows;
    }
}
