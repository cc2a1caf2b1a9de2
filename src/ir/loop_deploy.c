#include "ir/loop_deploy.h"

#include "ir/loop.h"
#include "ir/requantise_weights.h"

#include <string.h>

/* A graph that is being made from an old one, node by node. */
struct rebuild {
    const struct qv_graph *old;
    struct qv_graph *graph;
    struct qv_error *error;
    qv_id *moved;  /* by old id */
    qv_id *origin; /* by new id */
    qv_id current;
};

static bool start(struct rebuild *rebuild, const struct qv_graph *old, struct qv_error *error)
{
    struct qv_graph *graph = qv_graph_borrow(old);
    *rebuild = (struct rebuild){.old = old, .graph = graph, .error = error};
    if (!graph)
        return qv_fail_memory(error);
    graph->nodes = NULL;
    graph->count = graph->elements = 0;
    graph->products = 0;
    rebuild->moved = QV_NEW(&graph->arena, qv_id, old->count);
    rebuild->origin = QV_NEW(&graph->arena, qv_id, QV_MOST_NODES);
    return !qv_arena_failed(&graph->arena) || qv_fail_memory(error);
}

/* Adds a node that stands for the current old one from now on. */
static bool add(struct rebuild *rebuild, struct qv_node node)
{
    struct qv_graph *graph = rebuild->graph;
    if (node.kind == QV_MAP)
        node.map.tables =
            qv_arena_copy(&graph->arena, node.map.tables, node.map.period, sizeof *node.map.tables);
    if (qv_arena_failed(&graph->arena))
        return qv_fail_memory(rebuild->error);
    qv_id id = qv_graph_add(graph, &node, rebuild->error);
    if (id == QV_NO_NODE)
        return false;
    rebuild->moved[rebuild->current] = id;
    rebuild->origin[id] = rebuild->current;
    return true;
}

static bool add_renumbered(struct rebuild *rebuild, struct qv_node node)
{
    if (!qv_node_renumber(&node, rebuild->moved, &rebuild->graph->arena))
        return qv_fail_memory(rebuild->error);
    return add(rebuild, node);
}

static bool finish(struct rebuild *rebuild)
{
    return qv_graph_finish(rebuild->graph, qv_graph_last(rebuild->graph), rebuild->error);
}

/* Both splittings repeat sum = carry * f(sum) + feed * s, from a sum of 0. */
struct solver {
    struct qv_term carry, feed;
    struct qv_table between;
};

/* carry = I - step * M, feed = step, and f is ReLU. */
static bool forward_backward(const struct qv_node *loop, double step, struct solver *solver,
                             struct qv_arena *arena, struct qv_error *error)
{
    size_t size = loop->size;
    double *carry = QV_NEW(arena, double, size *size);
    for (size_t j = 0; carry && j < size; j++)
        for (size_t i = 0; i < size; i++)
            carry[j * size + i] = (i == j) - step * qv_loop_operator(loop, i, j);
    solver->carry = qv_term_dense(0, size, size, carry);
    solver->feed = qv_term_each(0, size, 1, qv_arena_copy(arena, &step, 1, sizeof step));
    return qv_table_from_clip(&solver->between, (struct qv_range){0, INFINITY}, arena, error);
}

/* With R = (I + step * M)^-1: carry = 2 R - I, feed = 2 step R, and f is 2 relu(u) - u = |u|. */
static bool peaceman_rachford(const struct qv_node *loop, double step, struct solver *solver,
                              struct qv_arena *arena, struct qv_error *error)
{
    static const double zeros[] = {0, 0};
    static const double slopes[] = {-1, 1};
    size_t size = loop->size;
    double *carry = QV_NEW(arena, double, size *size);
    double *feed = QV_NEW(arena, double, size *size);
    size_t *order = QV_NEW(arena, size_t, size);
    struct qv_matrix resolvent = qv_matrix_new(arena, size, size);
    if (qv_arena_failed(arena))
        return qv_fail_memory(error);
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < size; i++)
            qv_matrix_row(&resolvent, j)[i] = (i == j) + step * qv_loop_operator(loop, i, j);
    if (!qv_matrix_invert(&resolvent, order))
        return qv_fail(error, "a step of %g is too large", step);
    for (size_t j = 0; j < size; j++)
        for (size_t i = 0; i < size; i++) {
            carry[j * size + i] = 2 * qv_matrix_row(&resolvent, j)[i] - (i == j);
            feed[j * size + i] = 2 * step * qv_matrix_row(&resolvent, j)[i];
        }
    solver->carry = qv_term_dense(0, size, size, carry);
    solver->feed = qv_term_dense(0, size, size, feed);
    solver->between =
        (struct qv_table){.pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes};
    return true;
}

static bool add_sum(struct rebuild *rebuild, const struct qv_term *terms, size_t count)
{
    const struct qv_node *loop = &rebuild->old->nodes[rebuild->current];
    terms = qv_arena_copy(&rebuild->graph->arena, terms, count, sizeof *terms);
    return add(rebuild, (struct qv_node){.kind = QV_AFFINE,
                                         .name = loop->name,
                                         .size = loop->size,
                                         .affine = {.term_count = count, .terms = terms}});
}

/* A ReLU's results are near the fixed point, and take its calibration. */
static bool add_map(struct rebuild *rebuild, struct qv_table *table, bool relu)
{
    const struct qv_node *loop = &rebuild->old->nodes[rebuild->current];
    return add(rebuild, (struct qv_node){.kind = QV_MAP,
                                         .name = loop->name,
                                         .size = loop->size,
                                         .calibrated = relu && loop->calibrated,
                                         .seen = loop->seen,
                                         .map = {qv_graph_last(rebuild->graph), 1, table}});
}

static bool add_steps(struct rebuild *rebuild, struct qv_iteration iteration)
{
    static const double one = 1;
    const struct qv_node *loop = &rebuild->old->nodes[rebuild->current];
    struct qv_arena *arena = &rebuild->graph->arena;
    bool forward = iteration.splitting == QV_FORWARD_BACKWARD;
    struct solver solver;
    struct qv_table relu;
    if (!(forward ? forward_backward
                  : peaceman_rachford)(loop, iteration.step > 0 ? iteration.step : loop->loop.step,
                                       &solver, arena, rebuild->error) ||
        !qv_table_from_clip(&relu, (struct qv_range){0, INFINITY}, arena, rebuild->error))
        return false;
    solver.feed.source = rebuild->moved[loop->loop.source];
    solver.carry.trained = true;
    if (!add_sum(rebuild, &solver.feed, 1))
        return false;
    struct qv_term fed =
        forward ? solver.feed : qv_term_each(qv_graph_last(rebuild->graph), loop->size, 1, &one);
    for (size_t k = 1; k < iteration.count; k++) {
        if (!add_map(rebuild, &solver.between, forward))
            return false;
        solver.carry.source = qv_graph_last(rebuild->graph);
        if (!add_sum(rebuild, (struct qv_term[]){solver.carry, fed}, 2))
            return false;
    }
    return add_map(rebuild, &relu, true);
}

bool qv_loop_unroll(const struct qv_graph *graph, struct qv_iteration iteration,
                    struct qv_unrolled *unrolled, struct qv_error *error)
{
    struct rebuild rebuild;
    bool made = start(&rebuild, graph, error);
    for (; made && rebuild.current < graph->count; rebuild.current++) {
        const struct qv_node *node = &graph->nodes[rebuild.current];
        made = node->kind == QV_LOOP ? add_steps(&rebuild, iteration)
                                     : add_renumbered(&rebuild, *node);
    }
    *unrolled = (struct qv_unrolled){rebuild.graph, rebuild.origin};
    return made && finish(&rebuild);
}

static int width_of(const struct qv_graph *graph, const struct qv_bits *bits, qv_id id)
{
    size_t layer = 0;
    for (qv_id n = 0; bits->count > 1 && n < id; n++)
        layer += qv_node_is_layer(&graph->nodes[n]);
    return bits->width[layer];
}

/* The nodes of one loop lie together. Its maps come to share the range that covers them all. */
static void share_ranges(const struct qv_unrolled *unrolled)
{
    struct qv_node *nodes = unrolled->graph->nodes;
    for (qv_id first = 0, end; first < unrolled->graph->count; first = end) {
        struct qv_range seen = QV_NOTHING;
        for (end = first;
             end < unrolled->graph->count && unrolled->origin[end] == unrolled->origin[first];
             end++)
            if (nodes[end].kind == QV_MAP && nodes[end].calibrated)
                seen = qv_range_cover(qv_range_cover(seen, nodes[end].seen.lower),
                                      nodes[end].seen.upper);
        for (qv_id id = first; id < end; id++)
            if (nodes[id].kind == QV_MAP && nodes[id].calibrated)
                nodes[id].seen = seen;
    }
}

bool qv_unrolled_requantise(const struct qv_graph *old, const struct qv_unrolled *unrolled,
                            const struct qv_bits *bits, struct qv_graph **result,
                            struct qv_error *error)
{
    *result = NULL;
    if (!qv_bits_check(old, bits, error))
        return false;
    struct qv_bits spread = {0};
    for (qv_id id = 0; id < unrolled->graph->count; id++)
        if (qv_node_is_layer(&unrolled->graph->nodes[id]))
            spread.width[spread.count++] = (uint8_t)width_of(old, bits, unrolled->origin[id]);
    share_ranges(unrolled);
    return qv_requantise(unrolled->graph, spread.count ? &spread : bits, result, error);
}

/* Puts the weights of a real sum on a grid, and leaves them in their own units. A unit is a
 * float32, so that each weight is an exact multiple of it. */
static bool round_sum(struct rebuild *rebuild, struct qv_node *node, int width)
{
    struct qv_arena scratch = {0};
    struct qv_view *views = QV_NEW(&scratch, struct qv_view, rebuild->old->count);
    for (qv_id id = 0; views && id < rebuild->old->count; id++)
        views[id] = (struct qv_view){id, 1, 0};
    struct qv_new_sum sum;
    bool made = views && qv_weights_convert(&(struct qv_sum_job){node, views, .width = width}, &sum,
                                            &rebuild->graph->arena, &scratch);
    for (size_t t = 0; made && t < node->affine.term_count; t++) {
        struct qv_term *term = &sum.terms[t];
        double *weight = (double *)term->weight;
        for (size_t k = 0, row = 0; k < qv_term_weight_count(term, node->size); k++) {
            while (term->row_start && k >= term->row_start[row + 1])
                row++;
            weight[k] *= (float)sum.unit[(term->row_start ? row : k % term->filters) % sum.period];
        }
        if (!term->trained)
            *term = node->affine.terms[t];
    }
    if (made)
        node->affine.terms = sum.terms;
    qv_arena_release(&scratch);
    return made || qv_fail_memory(rebuild->error);
}

/* A loop's weights are rounded like those of a dense layer. */
static bool round_layer(struct rebuild *rebuild, struct qv_node *node, int width, bool *changed)
{
    struct qv_term feedback = qv_term_dense(0, node->size, node->size, NULL);
    struct qv_node sum = *node;
    if (node->kind == QV_LOOP) {
        feedback.weight = node->loop.weight;
        feedback.trained = true;
        sum.kind = QV_AFFINE;
        sum.affine = (struct qv_affine){.term_count = 1, .terms = &feedback};
    }
    if (width == QV_BITS_KEEP || qv_weights_fit(&sum, width))
        return true;
    if (node->integer)
        return qv_fail(rebuild->error, "an integer layer beside a fixed point cannot be narrowed; "
                                       "give f for it, or --iterations");
    if (!round_sum(rebuild, &sum, width))
        return false;
    if (node->kind == QV_LOOP)
        node->loop.weight = sum.affine.terms->weight;
    else
        *node = sum;
    *changed = true;
    return true;
}

bool qv_loop_requantise(const struct qv_graph *graph, const struct qv_bits *bits,
                        struct qv_graph **result, struct qv_error *error)
{
    struct rebuild rebuild;
    bool made = start(&rebuild, graph, error);
    bool changed = false;
    for (; made && rebuild.current < graph->count; rebuild.current++) {
        struct qv_node node = graph->nodes[rebuild.current];
        made = (!qv_node_is_layer(&node) ||
                round_layer(&rebuild, &node, width_of(graph, bits, rebuild.current), &changed)) &&
               add_renumbered(&rebuild, node);
        if (!made)
            qv_error_locate(error, "--bits, at node %u", rebuild.current);
    }
    made = made && finish(&rebuild);
    if (made && changed)
        *result = rebuild.graph;
    else
        qv_graph_free(rebuild.graph);
    return made;
}
