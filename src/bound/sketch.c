#include "bound/sketch.h"

#include <string.h>

bool qv_sketch_init(struct qv_sketch *sketch)
{
    const struct qv_graph *graph = sketch->graph;
    struct qv_arena *arena = sketch->arena;
    size_t size = sketch->size = graph->elements + 1;
    size_t longest = 0;
    for (const struct qv_node *node = graph->nodes; node < graph->nodes + graph->count; node++) {
        size_t length = node->kind == QV_AFFINE ? node->affine.longest_row
                        : node->kind == QV_MAX  ? qv_window_taps(&node->pool.window)
                                                : 0;
        longest = length > longest ? length : longest;
    }
    sketch->count = 1;
    sketch->first = QV_NEW(arena, uint32_t, graph->count + 1);
    sketch->middle = QV_NEW(arena, double, size);
    sketch->radius = QV_NEW(arena, double, size);
    sketch->maker = QV_NEW(arena, uint32_t, size);
    sketch->keys = QV_NEW(arena, qv_lane_floats, size);
    sketch->operations = QV_NEW(arena, struct qv_sketch_operation, size);
    sketch->choices.of = QV_NEW(arena, const struct qv_choice **, graph->count);
    sketch->choices.keys = QV_NEW(arena, qv_lane_floats *, graph->count);
    sketch->row_column = QV_NEW(arena, uint32_t, longest + 1);
    sketch->row_weight = QV_NEW(arena, double, longest + 1);
    sketch->places = QV_NEW(arena, uint32_t, size);
    size_t widest = QV_SKETCH_ROWS * longest < size ? QV_SKETCH_ROWS * longest : size;
    sketch->columns = QV_NEW(arena, uint32_t, widest);
    sketch->weights = qv_arena_take(arena, widest, sizeof *sketch->weights);
    if (qv_arena_failed(arena))
        return false;
    for (size_t n = 0; n < graph->count; n++) {
        sketch->first[n + 1] = sketch->first[n] + (uint32_t)graph->nodes[n].size;
        sketch->choices.keys[n] = sketch->keys + sketch->first[n];
    }
    return true;
}

static struct qv_sketch_operation *add_operation(struct qv_sketch *sketch, enum qv_sketch_kind kind,
                                                 uint32_t result)
{
    sketch->maker[result] = (uint32_t)sketch->count;
    struct qv_sketch_operation *operation = &sketch->operations[sketch->count++];
    *operation = (struct qv_sketch_operation){.kind = kind, .result = result};
    return operation;
}

static float scaled(const struct qv_sketch *sketch, uint32_t element, double value)
{
    return (float)((value - sketch->middle[element]) / sketch->radius[element]);
}

/* Adds one sum to those that are being gathered. */
static void gather(struct qv_sketch *sketch, struct qv_sketch_sums *sums, size_t row, qv_id id,
                   size_t index)
{
    const struct qv_affine *affine = &sketch->graph->nodes[id].affine;
    uint32_t element = sums->row[row] = sketch->first[id] + (uint32_t)index;
    double bias = affine->constant[index];
    double scale = 1 / sketch->radius[element];
    size_t used = sums->count;
    for (size_t t = 0; t < affine->term_count; t++) {
        size_t count =
            qv_term_row(&affine->terms[t], index, sketch->row_column, sketch->row_weight);
        uint32_t first = sketch->first[affine->terms[t].source];
        for (size_t k = 0; k < count; k++) {
            uint32_t column = first + sketch->row_column[k];
            bias += sketch->row_weight[k] * sketch->middle[column];
            if (!sketch->maker[column])
                continue;
            if (!sketch->places[column]) {
                sketch->columns[used] = column;
                memset(sketch->weights[used], 0, sizeof *sketch->weights);
                sketch->places[column] = (uint32_t)++used;
            }
            sketch->weights[sketch->places[column] - 1][row] +=
                (float)(sketch->row_weight[k] * sketch->radius[column] * scale);
        }
    }
    sums->count = used;
    sums->bias[row] = scaled(sketch, element, bias);
}

static void finish_sums(struct qv_sketch *sketch, struct qv_sketch_sums *sums, size_t rows)
{
    for (size_t k = 0; k < sums->count; k++)
        sketch->places[sketch->columns[k]] = 0;
    for (size_t row = 0; row < QV_SKETCH_ROWS; row++)
        if (row < rows)
            sketch->maker[sums->row[row]] = (uint32_t)sketch->count;
        else
            sums->row[row] = (uint32_t)sketch->size - 1;
    sums->column = qv_arena_copy(sketch->arena, sketch->columns, sums->count, sizeof(uint32_t));
    void *weight =
        qv_arena_copy(sketch->arena, sketch->weights, sums->count, sizeof *sketch->weights);
    sums->weight = (const float(*)[QV_SKETCH_ROWS])weight;
    add_operation(sketch, QV_SKETCH_SUMS, sums->row[0])->sums =
        qv_arena_copy(sketch->arena, sums, 1, sizeof *sums);
    *sums = (struct qv_sketch_sums){0};
}

/* A sum that only feeds a neuron with one value is left out. */
static void add_sums(struct qv_sketch *sketch, qv_id id)
{
    const struct qv_graph *graph = sketch->graph;
    qv_id reader = qv_graph_sole_reader(graph, id);
    const bool *unread = reader != QV_NO_NODE && graph->nodes[reader].kind == QV_MAP
                             ? sketch->lines[reader].fixed
                             : NULL;
    struct qv_sketch_sums sums = {0};
    size_t rows = 0;
    for (size_t i = 0; i < graph->nodes[id].size; i++) {
        if (sketch->radius[sketch->first[id] + i] == 0 || (unread && unread[i]))
            continue;
        gather(sketch, &sums, rows++, id, i);
        if (rows == QV_SKETCH_ROWS)
            finish_sums(sketch, &sums, rows);
        rows %= QV_SKETCH_ROWS;
    }
    if (rows)
        finish_sums(sketch, &sums, rows);
}

static float edge_slope(const struct qv_corner *edge, double unit)
{
    return (float)((edge[1].y - edge[0].y) / (edge[1].x - edge[0].x) / unit);
}

/* Lets the line on one side turn about the inner corners of the hull, if there are any. */
static void let_turn(const struct qv_sketch *sketch, const struct qv_sketch_operation *neuron,
                     const struct qv_corner *corners, size_t count, int s)
{
    struct qv_sketch_bend *bend = neuron->bend;
    struct qv_sketch_side *side = &bend->sides[s];
    struct qv_corner hull[QV_MOST_CORNERS];
    count = qv_corners_hull(corners, count, s == QV_BELOW ? -1 : 1, hull);
    if (count < 3)
        return;
    float left = edge_slope(hull, bend->choice.unit);
    float right = edge_slope(hull + count - 2, bend->choice.unit);
    side->least = fminf(left, right);
    side->most = fmaxf(left, right);
    side->count = count - 2;
    for (size_t k = 0; k < side->count; k++) {
        side->x[k] = scaled(sketch, neuron->source, hull[k + 1].x);
        side->y[k] = scaled(sketch, neuron->result, hull[k + 1].y);
    }
    bend->choice.slope[s] = &bend->slope[s];
}

static void add_cut(struct qv_sketch *sketch, const struct qv_sketch_operation *neuron)
{
    struct qv_sketch_bend *bend = neuron->bend;
    const struct qv_hinge *hinge = bend->choice.hinge;
    size_t count = hinge->count + hinge->count % 2;
    struct qv_cut_product *products = QV_NEW(sketch->arena, struct qv_cut_product, count);
    double scale = 1 / sketch->radius[neuron->source];
    for (size_t k = 0; products && k < hinge->count; k++) {
        uint32_t column = sketch->first[hinge->entries[k].node] + hinge->entries[k].index;
        float weight = (float)(hinge->entries[k].weight * sketch->radius[column] * scale);
        products[k] = (struct qv_cut_product){column, weight, fabsf(weight), copysignf(1, weight)};
        sketch->operations[sketch->maker[column]].keyed = true;
    }
    bend->cut = (struct qv_cut_hinge){count, products, (float)(hinge->top * scale)};
    bend->offset = scaled(sketch, neuron->result,
                          hinge->offset + hinge->slope * sketch->middle[neuron->source]);
    bend->tilt = (float)(hinge->slope / bend->choice.unit);
    bend->rise = (float)(hinge->rise / bend->choice.unit);
}

static const struct qv_choice *add_neuron(struct qv_sketch *sketch, qv_id id, size_t index)
{
    const struct qv_node *node = &sketch->graph->nodes[id];
    const struct qv_lines *lines = &sketch->lines[id];
    uint32_t source = sketch->first[node->map.source] + (uint32_t)index;
    uint32_t result = sketch->first[id] + (uint32_t)index;
    if (!sketch->maker[source])
        return NULL;
    struct qv_sketch_operation *neuron = add_operation(sketch, QV_SKETCH_LINE, result);
    neuron->source = source;
    double unit = sketch->radius[result] / sketch->radius[source];
    struct qv_sketch_side sides[2];
    for (int s = 0; s < 2; s++) {
        double slope = lines->slope[s][index];
        float y = scaled(sketch, result, lines->offset[s][index] + slope * sketch->middle[source]);
        sides[s] = (struct qv_sketch_side){.initial = (float)(slope / unit), .count = 1, .y = {y}};
    }
    struct qv_corner corners[QV_MOST_CORNERS];
    size_t count = qv_hull_corners(qv_node_table(node, index),
                                   qv_ranges_at(sketch->ranges, node->map.source, index), corners);
    if (count <= 2) {
        neuron->slope = sides[0].initial;
        neuron->offset = sides[0].y[0];
        return NULL;
    }
    struct qv_sketch_bend *bend = neuron->bend = QV_NEW(sketch->arena, struct qv_sketch_bend, 1);
    if (!bend)
        return NULL;
    neuron->kind = QV_SKETCH_BEND;
    bend->choice.unit = unit;
    for (int s = 0; s < 2; s++) {
        bend->sides[s] = sides[s];
        if (sketch->slopes)
            let_turn(sketch, neuron, corners, count, s);
    }
    if (sketch->cuts)
        bend->choice.hinge =
            qv_hinge_draw(sketch->lines, sketch->graph, sketch->ranges, id, index, sketch->arena);
    if (bend->choice.hinge)
        add_cut(sketch, neuron);
    return &bend->choice;
}

static const struct qv_choice *add_maximum(struct qv_sketch *sketch, qv_id id, size_t index)
{
    const struct qv_pool *pool = &sketch->graph->nodes[id].pool;
    const struct qv_lines *lines = &sketch->lines[id];
    size_t start = index * qv_window_taps(&pool->window);
    uint32_t result = sketch->first[id] + (uint32_t)index;
    size_t count = qv_pool_members(pool, index, sketch->row_column);
    struct qv_sketch_maximum *maximum = QV_NEW(sketch->arena, struct qv_sketch_maximum, 1);
    struct qv_sketch_member *members = QV_NEW(sketch->arena, struct qv_sketch_member, count);
    qv_lane_floats *slopes = QV_NEW(sketch->arena, qv_lane_floats, 2 * count);
    if (!maximum || !members || !slopes)
        return NULL;
    *maximum = (struct qv_sketch_maximum){.choice = {.slope = {slopes, slopes + count}, .unit = 1},
                                          .least = -INFINITY,
                                          .most = -INFINITY,
                                          .count = count,
                                          .members = members};
    for (size_t k = 0; k < count; k++) {
        uint32_t column = sketch->first[pool->source] + sketch->row_column[k];
        float middle = scaled(sketch, result, sketch->middle[column]);
        float radius = (float)(sketch->radius[column] / sketch->radius[result]);
        members[k] = (struct qv_sketch_member){column, middle, radius,
                                               (float)lines->slope[QV_BELOW][start + k]};
        maximum->least = fmaxf(maximum->least, middle - radius);
        if (middle + radius > maximum->most) {
            maximum->most = middle + radius;
            maximum->initial =
                maximum->most - 2 * radius * (float)lines->slope[QV_ABOVE][start + k];
        }
    }
    add_operation(sketch, QV_SKETCH_MAXIMUM, result)->maximum = maximum;
    return &maximum->choice;
}

static void add_node(struct qv_sketch *sketch, qv_id id)
{
    const struct qv_node *node = &sketch->graph->nodes[id];
    uint32_t first = sketch->first[id];
    for (size_t i = 0; i < node->size; i++) {
        struct qv_range range = qv_ranges_at(sketch->ranges, id, i);
        sketch->middle[first + i] = range.lower / 2 + range.upper / 2;
        sketch->radius[first + i] = range.upper / 2 - range.lower / 2;
        if (node->kind == QV_INPUT && sketch->radius[first + i] > 0)
            add_operation(sketch, QV_SKETCH_INPUT, first + (uint32_t)i);
    }
    if (node->kind == QV_AFFINE)
        add_sums(sketch, id);
    if (node->kind != QV_MAP && node->kind != QV_MAX)
        return;
    const struct qv_choice **choices = sketch->choices.of[id] =
        QV_NEW(sketch->arena, const struct qv_choice *, node->size);
    for (size_t i = 0; choices && i < node->size; i++)
        if (sketch->radius[first + i] > 0)
            choices[i] = (node->kind == QV_MAP ? add_neuron : add_maximum)(sketch, id, i);
}

bool qv_sketch_extend(struct qv_sketch *sketch, qv_id end)
{
    while (sketch->end < end && !qv_arena_failed(sketch->arena))
        add_node(sketch, sketch->end++);
    return !qv_arena_failed(sketch->arena);
}
