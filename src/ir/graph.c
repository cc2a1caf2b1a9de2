#include "ir/graph.h"

#include "ir/lean.h"
#include "ir/node_check.h"

#include <assert.h>
#include <stdlib.h>

const char *qv_runtime_name(enum qv_runtime runtime)
{
    static const char *const names[] = {
#define X(id, name) [id] = (name),
        QV_RUNTIMES(X)
#undef X
    };
    return names[runtime];
}

struct qv_graph *qv_graph_new(enum qv_runtime runtime)
{
    struct qv_graph *graph = calloc(1, sizeof *graph);
    if (graph) {
        graph->runtime = runtime;
        graph->arena.limit = QV_MOST_GRAPH_BYTES;
    }
    return graph;
}

void qv_graph_free(struct qv_graph *graph)
{
    if (graph)
        qv_arena_release(&graph->arena);
    free(graph);
}

struct qv_graph *qv_graph_borrow(const struct qv_graph *graph)
{
    struct qv_graph *copy = qv_graph_new(graph->runtime);
    if (!copy)
        return NULL;
    struct qv_arena arena = copy->arena;
    *copy = *graph;
    copy->arena = arena;
    copy->nodes = qv_arena_copy(&copy->arena, graph->nodes, graph->count, sizeof *graph->nodes);
    if (graph->head.after)
        copy->head.after =
            qv_arena_copy(&copy->arena, graph->head.after, 1, sizeof(struct qv_table));
    if (!qv_arena_failed(&copy->arena))
        return copy;
    qv_graph_free(copy);
    return NULL;
}

size_t qv_node_source_count(const struct qv_node *node)
{
    return node->kind == QV_AFFINE ? node->affine.term_count : node->kind != QV_INPUT;
}

qv_id qv_node_source(const struct qv_node *node, size_t k)
{
    assert(k < qv_node_source_count(node));
    if (node->kind == QV_AFFINE)
        return node->affine.terms[k].source;
    if (node->kind == QV_LOOP)
        return node->loop.source;
    return node->kind == QV_MAP ? node->map.source : node->pool.source;
}

/* The first node from `first` on that reads `id`, or QV_NO_NODE. */
static qv_id next_reader(const struct qv_graph *graph, qv_id id, qv_id first)
{
    for (qv_id n = first; n < graph->count; n++)
        for (size_t k = 0; k < qv_node_source_count(&graph->nodes[n]); k++)
            if (qv_node_source(&graph->nodes[n], k) == id)
                return n;
    return QV_NO_NODE;
}

qv_id qv_graph_sole_reader(const struct qv_graph *graph, qv_id id)
{
    qv_id reader = next_reader(graph, id, id + 1);
    return reader != QV_NO_NODE && next_reader(graph, id, reader + 1) == QV_NO_NODE ? reader
                                                                                    : QV_NO_NODE;
}

bool qv_graph_feeds_next_only(const struct qv_graph *graph, qv_id id)
{
    return id + 1 < graph->count && next_reader(graph, id, id + 2) == QV_NO_NODE;
}

struct qv_range qv_node_limit(const struct qv_node *node)
{
    if (!node->integer && node->kind != QV_INPUT)
        return (struct qv_range){-FLT_MAX, FLT_MAX};
    if (node->kind != QV_AFFINE || !node->affine.bits)
        return QV_EVERYTHING;
    double half = ldexp(1, node->affine.bits - node->affine.headroom - 1);
    return (struct qv_range){-half, half - 1};
}

size_t qv_pool_members(const struct qv_pool *pool, size_t index, uint32_t *members)
{
    const struct qv_window *window = &pool->window;
    size_t count = 0;
    for (struct qv_tap tap = qv_tap_first(window, index / window->channels); tap.valid;
         qv_tap_next(window, &tap))
        members[count++] = (uint32_t)(tap.source + index % window->channels);
    return count;
}

static qv_id append(struct qv_graph *graph, const struct qv_node *node, struct qv_error *error)
{
    struct qv_node *nodes = qv_arena_grow(&graph->arena, graph->nodes, graph->count, sizeof *nodes);
    if (!nodes) {
        qv_fail_memory(error);
        return QV_NO_NODE;
    }
    graph->nodes = nodes;
    nodes[graph->count] = *node;
    graph->elements += node->size;
    return (qv_id)graph->count++;
}

qv_id qv_graph_add(struct qv_graph *graph, const struct qv_node *node, struct qv_error *error)
{
    struct qv_node checked = *node;
    return qv_node_check(graph, &checked, error) ? append(graph, &checked, error) : QV_NO_NODE;
}

bool qv_node_renumber(struct qv_node *node, const qv_id *moved, struct qv_arena *arena)
{
    if (node->kind == QV_LOOP)
        node->loop.source = moved[node->loop.source];
    if (node->kind == QV_MAP)
        node->map.source = moved[node->map.source];
    if (node->kind == QV_MAX)
        node->pool.source = moved[node->pool.source];
    if (node->kind != QV_AFFINE)
        return true;
    struct qv_affine *affine = &node->affine;
    struct qv_term *terms = qv_arena_copy(arena, affine->terms, affine->term_count, sizeof *terms);
    for (size_t k = 0; terms && k < affine->term_count; k++)
        terms[k].source = moved[terms[k].source];
    affine->terms = terms;
    return terms && qv_lean_derive(node, arena);
}

qv_id qv_graph_adopt(struct qv_graph *graph, const struct qv_node *node, const qv_id *moved,
                     struct qv_error *error)
{
    struct qv_node copy = *node;
    if (!qv_node_renumber(&copy, moved, &graph->arena)) {
        qv_fail_memory(error);
        return QV_NO_NODE;
    }
    return append(graph, &copy, error);
}

qv_id *qv_graph_places(struct qv_graph *graph, qv_id output)
{
    qv_id *moved = QV_NEW(&graph->arena, qv_id, graph->count);
    if (!moved)
        return NULL;
    moved[0] = moved[output] = 1;
    for (qv_id n = output; n > 0; n--)
        for (size_t k = 0; moved[n] && k < qv_node_source_count(&graph->nodes[n]); k++)
            moved[qv_node_source(&graph->nodes[n], k)] = 1;
    for (qv_id n = 0, count = 0; n <= output; n++)
        moved[n] = moved[n] ? count++ : 0;
    return moved;
}

static bool drop_unused(struct qv_graph *graph, qv_id output)
{
    const qv_id *moved = qv_graph_places(graph, output);
    if (!moved)
        return false;
    graph->count = 0;
    for (qv_id n = 0; n <= output; n++) {
        if (n && !moved[n])
            continue;
        graph->count++;
        graph->nodes[moved[n]] = graph->nodes[n];
        if (!qv_node_renumber(&graph->nodes[moved[n]], moved, &graph->arena))
            return false;
    }
    return true;
}

bool qv_node_rounds(const struct qv_node *node)
{
    if (node->kind == QV_AFFINE)
        return !node->integer && !node->affine.copies;
    for (size_t k = 0; node->kind == QV_MAP && k < node->map.period; k++)
        if (node->map.tables[k].rounds)
            return true;
    return node->kind == QV_LOOP;
}

static void summarise(struct qv_graph *graph)
{
    double addends = 64;
    graph->elements = 0;
    graph->integer = true;
    graph->can_overflow = graph->loops = false;
    for (size_t n = 0; n < graph->count; n++) {
        const struct qv_node *node = &graph->nodes[n];
        graph->elements += node->size;
        graph->integer &= !qv_node_rounds(node);
        graph->can_overflow |= !qv_range_inside(node->range, qv_node_limit(node));
        graph->loops |= node->kind == QV_LOOP;
        addends += 4.0 * (double)node->size;
        if (node->kind == QV_MAX)
            addends += (double)node->size * (double)qv_window_taps(&node->pool.window);
        for (size_t k = 0; node->kind == QV_AFFINE && k < node->affine.term_count; k++) {
            const struct qv_term *term = &node->affine.terms[k];
            addends += (double)(term->row_start ? term->row_start[node->size] : node->size);
        }
    }
    graph->can_overflow |= graph->loops; /* which is how a solver that fails is reported */
    graph->noise = addends * 0x1p-52;
}

static bool check_ports(const struct qv_graph *graph, struct qv_error *error)
{
    const struct qv_node *first = &graph->nodes[0];
    const struct qv_node *last = &graph->nodes[qv_graph_last(graph)];
    if (qv_shape_size(&graph->input.shape) != first->size)
        return qv_fail(error, "the input's shape does not hold its %zu values", first->size);
    if (qv_shape_size(&graph->output.shape) != last->size)
        return qv_fail(error, "the output's shape does not hold its %zu values", last->size);
    if ((qv_type_integer(graph->input.type) && !first->integer) ||
        !qv_range_inside(first->range, qv_type_range(graph->input.type)))
        return qv_fail(error, "the input's values do not fit %s", qv_type_name(graph->input.type));

    const struct qv_head *head = &graph->head;
    bool integer = last->integer;
    struct qv_range range = qv_range_meet(last->range, qv_node_limit(last));
    if (head->softmax != QV_SOFTMAX_NONE) {
        integer = head->after ? head->after->integer : head->softmax != QV_SOFTMAX_FLOAT;
        range = qv_head_outputs(head, (struct qv_range){0, 1});
    }
    if (qv_type_integer(graph->output.type) &&
        !(integer && qv_range_inside(range, qv_type_range(graph->output.type))))
        return qv_fail(error, "the output's values do not fit %s",
                       qv_type_name(graph->output.type));
    return true;
}

bool qv_graph_finish(struct qv_graph *graph, qv_id output, struct qv_error *error)
{
    assert(output < graph->count);
    if (!drop_unused(graph, output))
        return qv_fail_memory(error);
    const struct qv_node *last = &graph->nodes[qv_graph_last(graph)];
    if (!qv_head_prepare(&graph->head, last->size, last->integer, last->range, &graph->arena,
                         error))
        return false;
    summarise(graph);
    return check_ports(graph, error);
}

size_t qv_graph_most_members(const struct qv_graph *graph)
{
    size_t most = 0;
    for (const struct qv_node *node = graph->nodes; node < graph->nodes + graph->count; node++)
        if (node->kind == QV_MAX && qv_window_taps(&node->pool.window) > most)
            most = qv_window_taps(&node->pool.window);
    return most;
}
