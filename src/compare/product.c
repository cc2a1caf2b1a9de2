#include "compare/product.h"

#include "ir/same.h"
#include "read/array.h"

enum { MOST_TRACED_VALUES = 1 << 16, MOST_TRACED_NODES = 4 };

/* The value of a node that does one exact thing to each input element alike; else NaN. */
static double trace(const struct qv_graph *graph, qv_id id, double input, int depth)
{
    const struct qv_node *node = &graph->nodes[id];
    if (id == 0)
        return input;
    if (depth == MOST_TRACED_NODES || qv_node_source_count(node) != 1 || qv_node_rounds(node))
        return NAN;
    double source = trace(graph, qv_node_source(node, 0), input, depth + 1);
    if (node->kind == QV_MAP && node->map.period == 1 && !isnan(source))
        return qv_table_apply(node->map.tables, source, qv_graph_float32(graph));
    const struct qv_affine *affine = &node->affine;
    if (node->kind != QV_AFFINE || !qv_term_is_each(affine->terms) || affine->period > 1 ||
        qv_term_weight_count(affine->terms, node->size) != 1 || affine->bits)
        return NAN;
    return affine->terms->weight[0] * source + affine->constant[0];
}

/* Such as a conversion from int8 to uint8 and the one back. */
static bool same_function_of_input(const struct qv_graph *graph, qv_id a, qv_id b)
{
    struct qv_range range = graph->nodes[0].range;
    if (!graph->nodes[0].integer || range.upper - range.lower >= MOST_TRACED_VALUES ||
        graph->nodes[a].integer != graph->nodes[b].integer ||
        graph->nodes[a].size != graph->nodes[b].size)
        return false;
    for (int k = 0; k <= (int)(range.upper - range.lower); k++)
        if (trace(graph, a, range.lower + k, 0) != trace(graph, b, range.lower + k, 0))
            return false;
    return true;
}

/* A node before `end` that computes what the last one does, or QV_NO_NODE. Float sums are only the
 * same under one runtime, which is taken to add a layer up in the same order each time. */
static qv_id find_double(const struct qv_graph *graph, qv_id end, bool one_runtime)
{
    const struct qv_node *node = &graph->nodes[qv_graph_last(graph)];
    for (qv_id id = 0; id < end && (one_runtime || !qv_node_rounds(node)); id++)
        if (qv_same_node(&graph->nodes[id], node) ||
            (id <= MOST_TRACED_NODES && same_function_of_input(graph, id, qv_graph_last(graph))))
            return id;
    return QV_NO_NODE;
}

/* Adds a graph whose input is node `input`, sharing those before `end`. Gives its nodes' places. */
static qv_id *add_side(struct qv_graph *graph, const struct qv_graph *side, qv_id input, qv_id end,
                       bool one_runtime, struct qv_error *error)
{
    qv_id *places = QV_NEW(&graph->arena, qv_id, side->count);
    if (!places) {
        (void)qv_fail_memory(error);
        return NULL;
    }
    places[0] = input;
    bool shared = true;
    for (qv_id id = 1; id < side->count; id++) {
        if ((places[id] = qv_graph_adopt(graph, &side->nodes[id], places, error)) == QV_NO_NODE)
            return NULL;
        qv_id twin = find_double(graph, end, one_runtime);
        shared &= twin != QV_NO_NODE;
        if (twin != QV_NO_NODE) {
            graph->elements -= side->nodes[id].size;
            graph->count--;
            places[id] = twin;
        }
    }
    graph->products += shared ? 0 : side->products;
    return places;
}

static qv_id add_outputs(struct qv_product_graph *product, struct qv_error *error)
{
    struct qv_graph *graph = product->graph;
    size_t size = product->outputs;
    struct qv_term *terms = QV_NEW(&graph->arena, struct qv_term, 2);
    uint32_t *start = QV_NEW(&graph->arena, uint32_t, 3 * size + 1);
    uint32_t *column = QV_NEW(&graph->arena, uint32_t, size);
    double *weight = QV_NEW(&graph->arena, double, size);
    if (qv_arena_failed(&graph->arena)) {
        (void)qv_fail_memory(error);
        return QV_NO_NODE;
    }
    /* Empty rows, rows of one entry and empty rows again: each term sees two thirds. */
    for (uint32_t j = 0; j < size; j++) {
        start[size + j + 1] = j + 1;
        start[2 * size + j + 1] = (uint32_t)size;
        column[j] = j;
        weight[j] = 1;
    }
    for (size_t side = 0; side < 2; side++)
        terms[side] = (struct qv_term){.source = product->last[side],
                                       .weight = weight,
                                       .row_start = start + (side ? 0 : size),
                                       .column = column};
    struct qv_node node = {.kind = QV_AFFINE,
                           .size = 2 * size,
                           .integer = graph->nodes[product->last[0]].integer &&
                                      graph->nodes[product->last[1]].integer,
                           .affine = {.term_count = 2, .terms = terms}};
    return qv_graph_add(graph, &node, error);
}

/* Dropping a conversion that was undone moves the later nodes. */
static bool finish(struct qv_product_graph *product, qv_id output, struct qv_error *error)
{
    struct qv_graph *graph = product->graph;
    const qv_id *moved = qv_graph_places(graph, output);
    if (!moved)
        return qv_fail_memory(error);
    for (size_t side = 0; side < 2; side++) {
        qv_id *places = product->places[side];
        for (size_t id = 0; id < product->sides[side]->count; id++)
            places[id] = places[id] && !moved[places[id]] ? QV_NO_NODE : moved[places[id]];
        product->last[side] = moved[product->last[side]];
    }
    return qv_graph_finish(graph, output, error);
}

static bool cut_out(struct qv_product_graph *product, size_t side, struct qv_error *error)
{
    const struct qv_graph *own = product->sides[side];
    struct qv_graph *graph = product->alone[side] = qv_graph_borrow(product->graph);
    if (!graph)
        return qv_fail_memory(error);
    graph->output = own->output;
    graph->head = own->head;
    graph->products = own->products;
    if (own->head.after && !(graph->head.after = qv_arena_copy(&graph->arena, own->head.after, 1,
                                                               sizeof *own->head.after)))
        return qv_fail_memory(error);
    return qv_graph_finish(graph, product->last[side], error);
}

static bool check_sides(const struct qv_graph *first, const struct qv_graph *second,
                        struct qv_error *error)
{
    size_t outputs[] = {qv_shape_size(&first->output.shape), qv_shape_size(&second->output.shape)};
    if (outputs[0] != outputs[1])
        return qv_fail(error, "the models give %zu and %zu output values", outputs[0], outputs[1]);
    if (!qv_axes_agree(&first->output, &second->output))
        return qv_fail(error,
                       "the outputs, of shapes %s and %s, have their axes in different orders; "
                       "end one model in a transpose",
                       qv_shape_tuple(&first->output.shape).text,
                       qv_shape_tuple(&second->output.shape).text);
    return qv_graph_float32(first) == qv_graph_float32(second) || first->integer ||
           second->integer ||
           qv_fail(error, "float layers in ideal arithmetic cannot be compared with ones in "
                          "float32; give both models --runtime real, or neither");
}

bool qv_product_make(struct qv_product_graph *product, const struct qv_graph *first,
                     const struct qv_graph *adapter, const struct qv_graph *second,
                     bool one_runtime, struct qv_error *error)
{
    struct qv_graph *graph =
        qv_graph_new(first->integer && !second->integer ? second->runtime : first->runtime);
    *product = (struct qv_product_graph){graph,
                                         {first, second},
                                         .one_runtime = one_runtime,
                                         .outputs = qv_shape_size(&first->output.shape)};
    if (!graph)
        return qv_fail_memory(error);
    if (!check_sides(first, second, error) ||
        qv_graph_add(graph, &adapter->nodes[0], error) == QV_NO_NODE ||
        !(product->places[0] = add_side(graph, first, 0, 0, false, error)))
        return false;
    qv_id end = (qv_id)graph->count;
    const qv_id *between = add_side(graph, adapter, 0, end, false, error);
    if (!between || !(product->places[1] = add_side(graph, second, between[qv_graph_last(adapter)],
                                                    end, one_runtime, error)))
        return false;
    for (size_t side = 0; side < 2; side++)
        product->last[side] = product->places[side][qv_graph_last(product->sides[side])];
    graph->input = first->input;
    graph->output = (struct qv_port){.type = QV_FLOAT64, .shape = {1, {2 * product->outputs}}};
    qv_id output = add_outputs(product, error);
    return output != QV_NO_NODE && finish(product, output, error) && cut_out(product, 0, error) &&
           cut_out(product, 1, error);
}

void qv_product_release(struct qv_product_graph *product)
{
    qv_graph_free(product->alone[0]);
    qv_graph_free(product->alone[1]);
    qv_graph_free(product->graph);
}
