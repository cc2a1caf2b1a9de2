#include "ir/evaluate.h"

#include "ir/loop.h"

#include <string.h>

double **qv_values_new(const struct qv_graph *graph, struct qv_arena *arena)
{
    double **values = QV_NEW(arena, double *, graph->count);
    for (size_t n = 0; values && n < graph->count; n++)
        values[n] = QV_NEW(arena, double, graph->nodes[n].size);
    return qv_arena_failed(arena) ? NULL : values;
}

static void evaluate_affine(const struct qv_node *node, bool float32, double *const *values,
                            double *sum)
{
    const struct qv_affine *affine = &node->affine;
    memset(sum, 0, node->size * sizeof *sum);
    for (size_t k = 0; k < affine->term_count; k++)
        qv_term_apply(qv_affine_lean_term(affine, k),
                      float32 ? QV_PRODUCT_FLOAT32 : QV_PRODUCT_DOUBLE,
                      values[affine->terms[k].source], sum, node->size);
    for (size_t i = 0; i < node->size; i++)
        sum[i] =
            float32 ? (float)sum[i] + (float)affine->constant[i] : sum[i] + affine->constant[i];
}

void qv_evaluate_pool(const struct qv_pool *pool, const double *source, double *result)
{
    const struct qv_window *window = &pool->window;
    for (size_t cell = 0; cell < qv_window_cells(window); cell++, result += window->channels) {
        for (size_t c = 0; c < window->channels; c++)
            result[c] = -INFINITY;
        for (struct qv_tap tap = qv_tap_first(window, cell); tap.valid; qv_tap_next(window, &tap))
            for (size_t c = 0; c < window->channels; c++)
                result[c] = qv_max(result[c], source[tap.source + c]);
    }
}

/* Integers wrap as two's complement does. Floats are kept finite, so that later nodes are defined.
 */
static bool keep_in_limit(const struct qv_node *node, double *value)
{
    struct qv_range limit = qv_node_limit(node);
    if (qv_range_inside(node->range, limit))
        return true;
    bool inside = true;
    for (size_t i = 0; i < node->size; i++) {
        if (value[i] >= limit.lower && value[i] <= limit.upper)
            continue;
        inside = false;
        if (node->integer) {
            double span = ldexp(1, node->affine.bits);
            value[i] -= span * floor(value[i] / span + 0.5);
        } else {
            value[i] = qv_clamp(value[i], limit.lower, limit.upper);
        }
    }
    return inside;
}

bool qv_evaluate_node(const struct qv_graph *graph, qv_id id, double *const *values)
{
    const struct qv_node *node = &graph->nodes[id];
    bool float32 = qv_graph_float32(graph) && !node->integer;
    double *value = values[id];
    bool solved = true;
    if (node->kind == QV_LOOP) {
        solved = qv_loop_solve(node, values[node->loop.source], value);
    } else if (node->kind == QV_AFFINE) {
        evaluate_affine(node, float32, values, value);
    } else if (node->kind == QV_MAX) {
        qv_evaluate_pool(&node->pool, values[node->pool.source], value);
    } else if (node->kind == QV_MAP) {
        const double *source = values[node->map.source];
        for (size_t first = 0; first < node->size; first += node->map.period)
            for (size_t k = 0; k < node->map.period; k++)
                value[first + k] = qv_table_apply(&node->map.tables[k], source[first + k], float32);
    }
    return keep_in_limit(node, value) && solved;
}

qv_id qv_evaluate(const struct qv_graph *graph, double *const *values)
{
    qv_id overflow = QV_NO_NODE;
    for (qv_id id = 1; id < graph->count; id++)
        if (!qv_evaluate_node(graph, id, values) && overflow == QV_NO_NODE)
            overflow = id;
    return overflow;
}
