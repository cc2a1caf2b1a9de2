#include "verify/front.h"

#include "verify/region.h"

#include <string.h>

/* Beyond this, going through a table's pieces costs more than it can save. */
enum { MOST_LISTED_PIECES = 1 << 12 };

/* The values of the input's type on a piece. */
static struct qv_range piece_values(const struct qv_graph *graph, const struct qv_table *table,
                                    size_t k)
{
    double start = qv_table_start(table, k);
    double next = qv_table_start(table, k + 1);
    if (graph->nodes[0].integer)
        return (struct qv_range){ceil(start), ceil(next) - 1};
    return (struct qv_range){qv_float_ceiling(graph->input.type, start),
                             qv_float_floor(graph->input.type, nextafter(next, -INFINITY))};
}

/* Whether an input that moves from one step to another can stop on each one between. */
static bool skips_no_step(const struct qv_graph *graph, const struct qv_table *table)
{
    if (table->slope)
        return false;
    if (table->pieces > MOST_LISTED_PIECES)
        return !graph->nodes[0].integer && table->rule.rounding != QV_ROUND_NONE;
    size_t last = qv_table_find(table, graph->nodes[0].range.upper);
    for (size_t k = qv_table_find(table, graph->nodes[0].range.lower) + 1; k < last; k++)
        if (qv_range_empty(piece_values(graph, table, k)))
            return false;
    return true;
}

/* Node 1 can read nothing but the input, so only it can be the front. */
static bool has_front(const struct qv_graph *graph)
{
    if (graph->count < 3 || graph->nodes[1].kind != QV_MAP || !qv_graph_feeds_next_only(graph, 0))
        return false;
    const struct qv_map *map = &graph->nodes[1].map;
    for (size_t k = 0; k < map->period; k++)
        if (!(k && qv_table_same(&map->tables[k], &map->tables[k - 1])) &&
            !skips_no_step(graph, &map->tables[k]))
            return false;
    return true;
}

static bool levels_count_up(const struct qv_node *stairs)
{
    double first = qv_table_level(&stairs->map.tables[0], 0);
    for (size_t t = 0; t < stairs->map.period; t++) {
        const struct qv_table *table = &stairs->map.tables[t];
        for (size_t k = 0; k < (table->level ? table->pieces : 1); k++)
            if (qv_table_level(table, k) != first + (double)k)
                return false;
    }
    return stairs->integer;
}

/* Makes the readers of node 1 read the input in its place. */
static bool bypass_stairs(struct qv_graph *graph)
{
    for (struct qv_node *node = graph->nodes + 2; node < graph->nodes + graph->count; node++) {
        if (node->kind == QV_MAP && node->map.source == 1)
            node->map.source = 0;
        if (node->kind == QV_MAX && node->pool.source == 1)
            node->pool.source = 0;
        if (node->kind == QV_LOOP && node->loop.source == 1)
            node->loop.source = 0;
        if (node->kind != QV_AFFINE)
            continue;
        size_t count = node->affine.term_count;
        struct qv_term *terms =
            qv_arena_copy(&graph->arena, node->affine.terms, count, sizeof *terms);
        if (!terms)
            return false;
        for (size_t k = 0; k < count; k++)
            terms[k].source = terms[k].source == 1 ? 0 : terms[k].source;
        node->affine.terms = terms;
    }
    return true;
}

/* Gives node 1 tables from a piece's number to its level. */
static bool index_stairs(struct qv_graph *graph, struct qv_error *error)
{
    struct qv_map *map = &graph->nodes[1].map;
    struct qv_table *tables = QV_NEW(&graph->arena, struct qv_table, map->period);
    for (size_t t = 0; tables && t < map->period; t++) {
        const struct qv_table *table = &map->tables[t];
        if (t && qv_table_same(table, table - 1)) {
            tables[t] = tables[t - 1];
            continue;
        }
        double *threshold = QV_NEW(&graph->arena, double, table->pieces);
        double *level = QV_NEW(&graph->arena, double, table->pieces);
        if (!threshold || !level)
            return qv_fail_memory(error);
        for (size_t k = 0; k < table->pieces; k++) {
            threshold[k] = (double)k + 1;
            level[k] = qv_table_level(table, k);
        }
        tables[t] =
            (struct qv_table){.pieces = table->pieces, .threshold = threshold, .level = level};
        if (!qv_table_prepare(&tables[t], true, &graph->arena, error))
            return false;
    }
    map->tables = tables;
    return tables || qv_fail_memory(error);
}

static struct qv_range range_of_steps(const struct qv_front *front)
{
    struct qv_range inputs = front->original->nodes[0].range;
    struct qv_range steps = QV_NOTHING;
    for (size_t t = 0; t < front->stairs->map.period; t++) {
        const struct qv_table *table = &front->stairs->map.tables[t];
        steps = qv_range_cover(steps, front->offset + (double)qv_table_find(table, inputs.lower));
        steps = qv_range_cover(steps, front->offset + (double)qv_table_find(table, inputs.upper));
    }
    return steps;
}

bool qv_front_init(struct qv_front *front, const struct qv_graph *graph, struct qv_error *error)
{
    *front = (struct qv_front){.original = graph};
    if (!has_front(graph))
        return true;
    struct qv_graph *behind = front->graph = qv_graph_borrow(graph);
    if (!behind)
        return qv_fail_memory(error);
    const struct qv_node *stairs = front->stairs = &graph->nodes[1];
    bool direct = levels_count_up(stairs);
    front->offset = direct ? qv_table_level(&stairs->map.tables[0], 0) : 0;
    behind->nodes[0] = (struct qv_node){.kind = QV_INPUT,
                                        .name = stairs->name,
                                        .size = stairs->size,
                                        .integer = true,
                                        .range = range_of_steps(front),
                                        .scale = direct ? stairs->scale : 0,
                                        .zero = direct ? stairs->zero : 0};
    behind->input.type = QV_INT64;
    for (enum qv_type type = QV_INT32 + 1; type-- > QV_INT8;)
        if (qv_range_inside(behind->nodes[0].range, qv_type_range(type)))
            behind->input.type = type;
    behind->input.scale = behind->nodes[0].scale;
    behind->input.zero = behind->nodes[0].zero;
    bool changed =
        direct ? bypass_stairs(behind) || qv_fail_memory(error) : index_stairs(behind, error);
    return changed && qv_graph_finish(behind, qv_graph_last(behind), error);
}

void qv_front_release(struct qv_front *front)
{
    qv_graph_free(front->graph);
    *front = (struct qv_front){0};
}

void qv_front_map(const struct qv_front *front, const double *input, double *steps)
{
    const struct qv_map *map = &front->stairs->map;
    for (size_t first = 0; first < front->stairs->size; first += map->period)
        for (size_t t = 0; t < map->period; t++)
            steps[first + t] =
                front->offset + (double)qv_table_find(&map->tables[t], input[first + t]);
}

void qv_front_lift(const struct qv_front *front, const double *steps, struct qv_box box,
                   const double *sample, double *input)
{
    const struct qv_graph *graph = front->original;
    for (size_t i = 0; i < front->stairs->size; i++) {
        struct qv_range step = piece_values(graph, qv_node_table(front->stairs, i),
                                            (size_t)(steps[i] - front->offset));
        double lower = qv_clamp(step.lower, box.lower[i], box.upper[i]);
        double upper = qv_clamp(step.upper, box.lower[i], box.upper[i]);
        double middle = lower / 2 + upper / 2;
        middle =
            graph->nodes[0].integer ? floor(middle) : qv_float_floor(graph->input.type, middle);
        bool keep = sample && sample[i] >= lower && sample[i] <= upper;
        input[i] = keep ? sample[i] : qv_clamp(middle, lower, upper);
    }
}
