#include "ir/requantise_plan.h"

#include "ir/requantise_weights.h"

/* What the graph shows of a node before anything is decided. */
struct facts {
    size_t readers;
    qv_id reader;
    bool after_layer, before_layer;
    bool feeds;   /* a layer reads its values, directly or through nodes that select */
    bool bounded; /* its range comes from quantisers, so that it is worth covering */
    bool coarse;  /* its values will be on a new grid */
};

struct planner {
    const struct qv_graph *graph;
    struct qv_requantise_role *roles;
    struct facts *facts;
};

bool qv_node_is_elementwise(const struct qv_node *node)
{
    if (node->kind != QV_AFFINE)
        return node->kind == QV_MAP;
    const struct qv_term *term = node->affine.terms;
    return node->affine.term_count == 1 && !term->trained && qv_term_is_each(term);
}

bool qv_node_selects(const struct qv_graph *graph, const struct qv_node *node)
{
    if (node->kind != QV_AFFINE)
        return node->kind == QV_MAX;
    const struct qv_term *term = node->affine.terms;
    if (node->affine.term_count != 1 || term->trained || node->affine.longest_row > 1)
        return false;
    for (size_t k = 0; k < qv_term_weight_count(term, node->size); k++)
        if (term->weight[k] != 0 && term->weight[k] != 1)
            return false;
    return qv_range_inside(node->range, graph->nodes[term->source].range);
}

bool qv_node_quantises(const struct qv_node *node)
{
    for (size_t k = 0; node->kind == QV_MAP && k < node->map.period; k++)
        if (node->map.tables[k].slope)
            return false;
    return node->kind == QV_MAP;
}

/* A sign is one bit, even where it gives 0 at one value exactly. */
static bool is_sign(const struct qv_table *table)
{
    if (table->pieces != 3 || table->level[1] != 0 || table->level[0] != -table->level[2])
        return false;
    struct qv_range middle = qv_table_piece(table, 1);
    return middle.upper <=
           (table->integer_source ? middle.lower : nextafterf((float)middle.lower, INFINITY));
}

/* Whole levels count with the ones that they skip, on the coarsest grid that holds them. */
static double count_steps(const struct qv_table *table)
{
    if (!table->level)
        return (double)table->pieces;
    if (is_sign(table))
        return 2;
    if (!table->integer)
        return (double)table->pieces;
    struct qv_range range = qv_range_cover(QV_NOTHING, table->level[0]);
    size_t spacing = 0;
    for (size_t k = 1; k < table->pieces; k++) {
        range = qv_range_cover(range, table->level[k]);
        spacing = qv_common_divisor(spacing, (size_t)fabs(table->level[k] - table->level[0]));
    }
    return spacing ? (range.upper - range.lower) / (double)spacing + 1 : 1;
}

static double count_levels(const struct planner *planner, const struct qv_node *node)
{
    bool inherits = qv_node_is_elementwise(node) || qv_node_selects(planner->graph, node) ||
                    (node->kind == QV_AFFINE && node->affine.copies && !qv_node_is_layer(node));
    double levels = inherits ? 1 : INFINITY;
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        levels = qv_max(levels, planner->roles[qv_node_source(node, k)].levels);
    if (qv_node_quantises(node)) {
        double pieces = 1;
        for (size_t k = 0; k < node->map.period; k++)
            pieces = qv_max(pieces, count_steps(&node->map.tables[k]));
        levels = qv_min(levels, pieces);
    }
    return node->integer ? qv_min(levels, node->range.upper - node->range.lower + 1) : levels;
}

static int wider(int a, int b)
{
    return a == QV_BITS_KEEP || b == QV_BITS_KEEP ? QV_BITS_KEEP : a > b ? a : b;
}

static void look_forward(const struct planner *planner, const struct qv_bits *bits)
{
    size_t layer = 0;
    for (qv_id id = 0; id < planner->graph->count; id++) {
        const struct qv_node *node = &planner->graph->nodes[id];
        struct facts *facts = &planner->facts[id];
        struct qv_requantise_role *role = &planner->roles[id];
        *role = (struct qv_requantise_role){.width = 1, .next = QV_NO_NODE, .last = QV_NO_NODE};
        facts->bounded = id > 0 || node->integer;
        for (size_t k = 0; k < qv_node_source_count(node); k++) {
            qv_id source = qv_node_source(node, k);
            planner->facts[source].readers++;
            planner->facts[source].reader = id;
            facts->after_layer |= planner->facts[source].after_layer;
            facts->bounded &= planner->facts[source].bounded;
            role->width = wider(role->width, planner->roles[source].width);
        }
        facts->bounded |= qv_node_quantises(node);
        role->levels = count_levels(planner, node);
        if (qv_node_is_layer(node)) {
            role->width = bits->width[bits->count > 1 ? layer++ : 0];
            role->wide = role->width != QV_BITS_KEEP && !qv_weights_fit(node, role->width);
            facts->after_layer = true;
            facts->bounded = false;
        }
    }
}

static double own_origin(const struct qv_node *node)
{
    if (node->scale != 0)
        return node->zero;
    return node->kind == QV_MAP ? node->map.tables->rule.zero : 0;
}

/* A layer's zero point tells which value of its source means zero. */
static void look_backward(const struct planner *planner)
{
    for (qv_id id = qv_graph_last(planner->graph); id > 0; id--) {
        const struct qv_node *node = &planner->graph->nodes[id];
        const struct facts *facts = &planner->facts[id];
        if (!facts->feeds)
            planner->roles[id].origin = own_origin(node);
        bool passes = facts->feeds && qv_node_selects(planner->graph, node);
        for (size_t k = 0; k < qv_node_source_count(node); k++) {
            qv_id source = qv_node_source(node, k);
            bool trained = node->kind == QV_AFFINE && node->affine.terms[k].trained;
            planner->facts[source].before_layer |= facts->before_layer || trained;
            planner->facts[source].feeds |= trained || passes;
            if (trained || passes)
                planner->roles[source].origin =
                    trained ? node->affine.terms[k].zero : planner->roles[id].origin;
        }
    }
}

/* The last node of the longest stage that could start here. */
static qv_id reach(const struct planner *planner, qv_id id)
{
    const struct qv_node *nodes = planner->graph->nodes;
    while (planner->facts[id].readers == 1 &&
           qv_node_is_elementwise(&nodes[planner->facts[id].reader]))
        id = planner->facts[id].reader;
    return id;
}

static bool reads_coarse(const struct planner *planner, const struct qv_node *node)
{
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        if (planner->facts[qv_node_source(node, k)].coarse)
            return true;
    return false;
}

/* Sums on their way to a later map are no activations. But real ones that change anyway go on a
 * grid where a range is known, so that the sums which read them can be integer. */
static bool must_narrow(const struct planner *planner, qv_id first, qv_id last)
{
    const struct qv_node *nodes = planner->graph->nodes;
    const struct facts *facts = &planner->facts[last];
    int width = planner->roles[last].width;
    if (!facts->after_layer || !facts->before_layer || width == QV_BITS_KEEP ||
        planner->roles[last].levels <= ldexp(1, width))
        return false;
    for (qv_id id = first; id != last; id = planner->facts[id].reader)
        if (nodes[id].kind == QV_MAP)
            return true;
    bool changes = planner->roles[first].wide || reads_coarse(planner, &nodes[first]);
    return facts->feeds || nodes[last].kind == QV_MAP ||
           (!nodes[last].integer && changes && (nodes[last].calibrated || facts->bounded));
}

static bool find_range(const struct planner *planner, qv_id id, struct qv_error *error)
{
    const struct qv_node *node = &planner->graph->nodes[id];
    struct qv_requantise_role *role = &planner->roles[id];
    if (!node->calibrated && !planner->facts[id].bounded)
        return qv_fail(
            error,
            "--bits needs the range of the activations of node %u%s%s%s, which the model "
            "does not hold; give typical inputs with --calibrate",
            id, node->name ? " (" : "", node->name ? node->name : "", node->name ? ")" : "");
    role->range = node->range;
    if (node->calibrated)
        role->range =
            (struct qv_range){qv_clamp(node->seen.lower, node->range.lower, node->range.upper),
                              qv_clamp(node->seen.upper, node->range.lower, node->range.upper)};
    role->origin = qv_clamp(role->origin, node->range.lower, node->range.upper);
    return true;
}

/* A stage that keeps its tensor ends at its first quantiser, where the old values return. */
static bool plan_stage(const struct planner *planner, qv_id first, struct qv_error *error)
{
    const struct qv_node *nodes = planner->graph->nodes;
    struct qv_requantise_role *roles = planner->roles;
    if (first == 0 || qv_node_selects(planner->graph, &nodes[first])) {
        roles[first].last = first;
        planner->facts[first].coarse = reads_coarse(planner, &nodes[first]);
        return true;
    }
    qv_id end = reach(planner, first);
    bool narrowed = must_narrow(planner, first, end);
    qv_id last = first;
    while (last != end && (narrowed || !qv_node_quantises(&nodes[last])))
        last = roles[last].next = planner->facts[last].reader;
    roles[first].last = last;
    roles[last].narrowed = planner->facts[last].coarse = narrowed;
    return !narrowed || find_range(planner, last, error);
}

struct qv_requantise_role *qv_plan_roles(const struct qv_graph *graph, const struct qv_bits *bits,
                                         struct qv_arena *arena, struct qv_error *error)
{
    struct planner planner = {graph, QV_NEW(arena, struct qv_requantise_role, graph->count),
                              QV_NEW(arena, struct facts, graph->count)};
    if (qv_arena_failed(arena)) {
        qv_fail_memory(error);
        return NULL;
    }
    look_forward(&planner, bits);
    look_backward(&planner);
    for (qv_id id = 0; id < graph->count; id++) {
        bool follows = qv_node_source_count(&graph->nodes[id]) == 1 &&
                       planner.roles[qv_node_source(&graph->nodes[id], 0)].next == id;
        if (!follows && !plan_stage(&planner, id, error))
            return NULL;
    }
    return planner.roles;
}
