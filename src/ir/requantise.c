#include "ir/requantise.h"

#include "ir/evaluate.h"
#include "ir/loop_deploy.h"
#include "ir/requantise_stage.h"

#include <string.h>

static const char *parse_width(const char *at, uint8_t *width)
{
    at += strspn(at, " ");
    size_t length = *at == 'f' || *at == 'F' ? 1 : strspn(at, "0123456789");
    int value = 0;
    for (size_t i = 0; i < length && at[i] <= '9' && value <= QV_MOST_BITS; i++)
        value = 10 * value + (at[i] - '0');
    if (!length || value > QV_MOST_BITS || (value == 0 && *at == '0'))
        return NULL;
    *width = (uint8_t)value;
    return at + length + strspn(at + length, " ");
}

bool qv_bits_parse(const char *text, struct qv_bits *bits, struct qv_error *error)
{
    bits->count = 0;
    for (const char *at = text; bits->count < QV_COUNT(bits->width); at++) {
        at = parse_width(at, &bits->width[bits->count++]);
        if (at && !*at)
            return true;
        if (!at || *at != ',')
            break;
    }
    return qv_fail(error,
                   "--bits takes a width from 1 to %d, or one for each layer with f for float, "
                   "such as 8,4,f; not '%.60s'",
                   QV_MOST_BITS, text);
}

bool qv_node_is_layer(const struct qv_node *node)
{
    for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++)
        if (node->affine.terms[k].trained)
            return true;
    return node->kind == QV_LOOP;
}

size_t qv_layer_count(const struct qv_graph *graph)
{
    size_t count = 0;
    for (size_t n = 0; n < graph->count; n++)
        count += qv_node_is_layer(&graph->nodes[n]);
    return count;
}

static void observe(struct qv_graph *graph, double *const *values)
{
    for (size_t n = 0; n < graph->count; n++) {
        struct qv_node *node = &graph->nodes[n];
        struct qv_range seen = node->calibrated ? node->seen : QV_NOTHING;
        for (size_t i = 0; i < node->size; i++)
            seen = qv_range_cover(seen, values[n][i]);
        node->seen = seen;
        node->calibrated = true;
    }
}

bool qv_calibrate(struct qv_graph *graph, const double *inputs, size_t count,
                  struct qv_error *error)
{
    if (!count)
        return qv_fail(error, "calibration needs at least one sample");
    struct qv_arena arena = {0};
    double **values = qv_values_new(graph, &arena);
    size_t size = graph->nodes[0].size;
    bool ok = values || qv_fail_memory(error);
    for (size_t n = 0; n < graph->count; n++)
        graph->nodes[n].calibrated = false;
    for (size_t sample = 0; ok && sample < count; sample++) {
        memcpy(values[0], inputs + sample * size, size * sizeof *inputs);
        qv_id overflow = qv_evaluate(graph, values);
        ok = overflow == QV_NO_NODE ||
             qv_fail(error, "calibration sample %zu overflows node %u", sample, overflow);
        observe(graph, values);
    }
    qv_arena_release(&arena);
    return ok;
}

static struct qv_table *copy_tables(const struct qv_table *old, size_t count,
                                    struct qv_arena *arena)
{
    struct qv_table *tables = qv_arena_copy(arena, old, count, sizeof *old);
    for (size_t k = 0; tables && k < count; k++) {
        struct qv_table *table = &tables[k];
        if (table->rule.rounding != QV_ROUND_NONE)
            continue;
        if (k > 0 && qv_table_same(table, table - 1)) {
            *table = table[-1];
            continue;
        }
        table->threshold =
            qv_arena_copy(arena, table->threshold, table->pieces - 1, sizeof(double));
        table->level = qv_arena_copy(arena, table->level, table->pieces, sizeof(double));
        if (table->slope)
            table->slope = qv_arena_copy(arena, table->slope, table->pieces, sizeof(double));
    }
    return tables;
}

static void copy_sum(struct qv_requantiser *work, struct qv_node *node)
{
    struct qv_arena *arena = &work->graph->arena;
    struct qv_affine *affine = &node->affine;
    struct qv_term *terms = QV_NEW(arena, struct qv_term, affine->term_count);
    for (size_t k = 0; terms && k < affine->term_count; k++) {
        terms[k] = qv_term_copy(&affine->terms[k], node->size, arena);
        terms[k].source = work->same[terms[k].source];
    }
    affine->terms = terms;
    affine->bias = qv_arena_copy(arena, affine->bias, affine->period, sizeof(double));
}

static bool copy_node(struct qv_requantiser *work, qv_id id)
{
    const struct qv_node *old = &work->old->nodes[id];
    struct qv_node node = *old;
    if (node.kind == QV_AFFINE) {
        copy_sum(work, &node);
    } else if (node.kind == QV_MAP) {
        node.map.source = work->same[node.map.source];
        node.map.tables = copy_tables(node.map.tables, node.map.period, &work->graph->arena);
    } else if (node.kind == QV_MAX) {
        node.pool.source = work->same[node.pool.source];
    }
    work->views[id] = (struct qv_view){QV_NO_NODE, 1, 0};
    if (!qv_stage_add(work, node, old, &work->views[id]))
        return false;
    work->same[id] = work->views[id].id;
    return true;
}

static bool stays(const struct qv_requantiser *work, qv_id first)
{
    const struct qv_node *node = &work->old->nodes[first];
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        if (work->same[qv_node_source(node, k)] == QV_NO_NODE)
            return false;
    return !work->roles[first].wide && !work->roles[work->roles[first].last].narrowed;
}

static bool has_integer_view(const struct qv_requantiser *work, qv_id id)
{
    return work->graph->nodes[work->views[id].id].integer;
}

/* Real values that stay may still have integers behind them, for the stages that change. The nodes
 * that nothing reads in the end are dropped. */
static bool copy_stage(struct qv_requantiser *work, qv_id first)
{
    const struct qv_node *node = &work->old->nodes[first];
    for (qv_id id = first; id != QV_NO_NODE; id = work->roles[id].next)
        if (!copy_node(work, id))
            return false;
    if (has_integer_view(work, work->roles[first].last))
        return true;
    if (qv_node_selects(work->old, node) && has_integer_view(work, qv_node_source(node, 0)))
        return qv_stage_rebuild(work, first);
    qv_stage_see_through(work, first);
    return true;
}

static bool convert_stage(struct qv_requantiser *work, qv_id first)
{
    qv_id last = work->roles[first].last;
    const struct qv_view *view = &work->views[last];
    work->same[last] = QV_NO_NODE;
    if (stays(work, first))
        return copy_stage(work, first);
    if (work->roles[last].narrowed && qv_stage_see_through(work, first))
        return true;
    if (!qv_stage_rebuild(work, first))
        return false;
    if (!work->roles[last].narrowed && view->scale == 1 && view->offset == 0 &&
        has_integer_view(work, last) == work->old->nodes[last].integer)
        work->same[last] = view->id;
    return true;
}

static bool convert(struct qv_requantiser *work)
{
    const struct qv_graph *old = work->old;
    struct qv_graph *graph = work->graph;
    graph->input = old->input;
    for (qv_id id = 0; id < old->count; id++) {
        bool ok = work->roles[id].last == QV_NO_NODE || convert_stage(work, id);
        qv_arena_release(&work->scratch);
        if (!ok)
            return qv_fail_in(work->error, "--bits, at node %u", id);
    }
    graph->output = old->output;
    graph->head = old->head;
    if (old->head.after)
        graph->head.after = copy_tables(old->head.after, 1, &graph->arena);
    if (qv_arena_failed(&graph->arena))
        return qv_fail_memory(work->error);
    qv_id last = qv_graph_last(old);
    qv_id output = work->same[last] != QV_NO_NODE ? work->same[last] : work->views[last].id;
    return qv_graph_finish(graph, output, work->error) || qv_fail_in(work->error, "--bits");
}

static bool anything_changes(const struct qv_graph *graph, const struct qv_requantise_role *roles)
{
    for (size_t n = 0; n < graph->count; n++)
        if (roles[n].wide || roles[n].narrowed)
            return true;
    return false;
}

bool qv_bits_check(const struct qv_graph *graph, const struct qv_bits *bits, struct qv_error *error)
{
    size_t layers = qv_layer_count(graph);
    return bits->count == 1 || bits->count == layers ||
           qv_fail(error,
                   "--bits lists %zu widths and the model has %zu layers with weights; give one "
                   "width, or one for each",
                   bits->count, layers);
}

bool qv_requantise(const struct qv_graph *graph, const struct qv_bits *bits,
                   struct qv_graph **result, struct qv_error *error)
{
    *result = NULL;
    if (!qv_bits_check(graph, bits, error))
        return false;
    if (graph->loops)
        return qv_loop_requantise(graph, bits, result, error);
    struct qv_arena arena = {0};
    struct qv_requantiser work = {
        .old = graph, .roles = qv_plan_roles(graph, bits, &arena, error), .error = error};
    bool ok = work.roles != NULL;
    if (ok && anything_changes(graph, work.roles)) {
        work.graph = qv_graph_new(graph->runtime);
        work.same = QV_NEW(&arena, qv_id, graph->count);
        work.views = QV_NEW(&arena, struct qv_view, graph->count);
        ok = work.graph && !qv_arena_failed(&arena) ? convert(&work) : qv_fail_memory(error);
    }
    qv_curve_release(&work.curve);
    qv_arena_release(&arena);
    if (ok)
        *result = work.graph;
    else
        qv_graph_free(work.graph);
    return ok;
}
