/* Two questions call each other: an element's value as a form, and whether it reaches a threshold.
 * What has no better form is any number of its range. */
#include "check/gates_form.h"

#include <stdlib.h>

enum { MOST_STEPS = 1024, MOST_NODES = 512 };
#define MOST_BYTES ((size_t)1 << 31)

struct known_gate {
    double threshold;
    struct qv_gate_literal literal;
    const struct known_gate *next;
};

struct qv_gate_element {
    const struct qv_gate_form *form;
    const struct known_gate *known;
    uint32_t variable; /* of an input */
};

/* The terms of one form. */
struct terms {
    struct qv_gates *gates;
    struct qv_gate_term *items;
    size_t count;
};

static const struct qv_gate_form *form_of(struct qv_gates *gates, qv_id id, size_t index);

static const struct qv_node *node_of(const struct qv_gates *gates, qv_id id)
{
    return &gates->checker->graph->nodes[id];
}

static struct qv_range range_of(const struct qv_gates *gates, qv_id id, size_t index)
{
    return qv_check_range(gates->checker, qv_check_element(gates->checker, id, index));
}

static void *scratch(struct qv_gates *gates, size_t count, size_t size)
{
    void *memory = qv_arena_failed(&gates->arena) ? NULL : malloc((count + 1) * size);
    gates->arena.failed |= !memory;
    return memory;
}

static struct terms start(struct qv_gates *gates, size_t room)
{
    return (struct terms){gates, scratch(gates, room, sizeof(struct qv_gate_term)), 0};
}

static void put(struct terms *terms, const struct qv_gate_form *form, double factor)
{
    if (terms->items)
        terms->items[terms->count++] = (struct qv_gate_term){form, factor};
}

static const struct qv_gate_form *end(struct terms *terms)
{
    const struct qv_gate_form *form = qv_gates_combine(terms->gates, terms->items, terms->count);
    free(terms->items);
    return form;
}

static const struct qv_gate_form *range_form(struct qv_gates *gates, struct qv_range range)
{
    double width = range.lower < range.upper ? qv_above(range.upper - range.lower) : 0;
    struct qv_gate_term terms[] = {{&qv_gate_one, range.lower}, {&qv_gate_share, width}};
    return qv_gates_combine(gates, terms, QV_COUNT(terms));
}

/* 1 if a gate's literal or a constant one holds, and else 0. */
static const struct qv_gate_form *literal_form(struct qv_gates *gates,
                                               struct qv_gate_literal literal)
{
    if (literal.side / 2 > 0)
        return qv_gates_side(gates, literal.side);
    return literal.least > 0 ? qv_gates_side(gates, 0) : &qv_gate_one;
}

static const struct qv_gate_form *sum_form(struct qv_gates *gates, qv_id id, size_t index)
{
    const struct qv_affine *affine = &node_of(gates, id)->affine;
    const struct qv_check_variable *sum =
        &gates->checker->variables[qv_check_element(gates->checker, id, index)];
    struct terms terms = start(gates, affine->longest_row + 2);
    uint32_t *column = scratch(gates, affine->longest_row, sizeof *column);
    double *weight = scratch(gates, affine->longest_row, sizeof *weight);
    for (size_t t = 0; column && weight && t < affine->term_count; t++) {
        const struct qv_term *term = qv_affine_lean_term(affine, t);
        for (size_t k = qv_term_row(term, index, column, weight); k-- > 0;)
            put(&terms, form_of(gates, term->source, column[k]), weight[k]);
    }
    put(&terms, &qv_gate_one, affine->constant[index]);
    if (!node_of(gates, id)->integer && !affine->copies)
        put(&terms, &qv_gate_noise, -qv_double_below(-sum->now.band, -sum->scale - sum->shift));
    free(column);
    free(weight);
    return end(&terms);
}

/* A neuron's value at x on its own grid: exact if it is whole, and else under 2 units too low.
 * Where the table has slopes, x must be whole. */
static int64_t value_at(const struct qv_check_variable *neuron, double x)
{
    const struct qv_table *table = neuron->table;
    size_t k = qv_table_find(table, x);
    qv_wide rise = table->slope ? qv_times_floor(table->slope[k], (int64_t)x, neuron->scale) : 0;
    return (int64_t)(qv_times_floor(qv_table_level(table, k), 1, neuron->scale) + rise);
}

/* How far the device may lie from value_at, or from a line. */
static double error_of(struct qv_checker *checker, uint32_t v)
{
    const struct qv_check_variable *neuron = &checker->variables[v];
    struct qv_walk walk = qv_walk_over(checker, v);
    struct qv_segment segment;
    qv_wide width = 0;
    for (size_t position = 0; neuron->table->rounds && position < walk.count; position++)
        if (qv_walk_segment(&walk, position, &segment))
            width = qv_wide_max(width, segment.y[1][0] - segment.y[0][0]);
    return neuron->table->integer ? 0 : -qv_double_below(-width - 4, -neuron->scale - 1);
}

/* Writes a table with a step at every whole number as a line, if that is exact or nearly so. */
static bool put_chord(struct terms *terms, const struct qv_check_variable *neuron, qv_id source,
                      size_t index)
{
    struct qv_range range = range_of(terms->gates, source, index);
    double unit = qv_two_to(-neuron->scale);
    double rise = (double)(value_at(neuron, range.upper) - value_at(neuron, range.lower));
    double slope = rise * unit / (range.upper - range.lower);
    qv_wide tolerance = neuron->integer ? 0 : qv_times_floor(fabs(slope), 1, neuron->scale - 9);
    qv_wide low = QV_FIXED_HUGE;
    qv_wide high = -QV_FIXED_HUGE;
    for (int64_t x = (int64_t)range.lower; x <= (int64_t)range.upper; x++) {
        int64_t value = value_at(neuron, (double)x);
        low = qv_wide_min(low, value - qv_times_ceiling(slope, x, neuron->scale));
        high = qv_wide_max(high, value - qv_times_floor(slope, x, neuron->scale));
        if (high - low > tolerance)
            return false;
    }
    struct qv_range offset = {qv_double_below(low, -neuron->scale),
                              -qv_double_below(-high, -neuron->scale)};
    put(terms, form_of(terms->gates, source, index), slope);
    put(terms, range_form(terms->gates, offset), 1);
    return true;
}

/* Where an element reaches x, a staircase goes from one level to another. */
static void put_rise(struct terms *terms, qv_id id, size_t index, double x, double from, double to)
{
    if (from == to)
        return;
    const struct qv_gate_form *step =
        literal_form(terms->gates, qv_gates_reach(terms->gates, id, index, x));
    put(terms, step, to);
    put(terms, step, -from);
}

/* False if the table has no form on this range. */
static bool put_table(struct terms *terms, const struct qv_check_variable *neuron, size_t index)
{
    const struct qv_table *table = neuron->table;
    qv_id source = node_of(terms->gates, neuron->node)->map.source;
    struct qv_range range = range_of(terms->gates, source, index);
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    double span = range.upper - range.lower;
    if (first == last) {
        put(terms, &qv_gate_one, qv_table_level(table, first));
        if (table->slope && table->slope[first] != 0)
            put(terms, form_of(terms->gates, source, index), table->slope[first]);
        return true;
    }
    if (table->integer_source && node_of(terms->gates, source)->kind != QV_MAX &&
        span <= (double)(last - first) && put_chord(terms, neuron, source, index))
        return true;
    double steps = table->slope ? span : (double)(last - first);
    if (steps > MOST_STEPS || (table->slope && !table->integer_source))
        return false;
    double unit = qv_two_to(-neuron->scale);
    double level = unit * (double)value_at(neuron, range.lower);
    put(terms, &qv_gate_one, level);
    for (size_t k = 1; (double)k <= steps; k++) {
        double x = table->slope ? range.lower + (double)k : qv_table_start(table, first + k);
        double next = unit * (double)value_at(neuron, x);
        put_rise(terms, source, index, x, level, next);
        level = next;
    }
    return true;
}

static const struct qv_gate_form *make_form(struct qv_gates *gates, qv_id id, size_t index)
{
    const struct qv_node *node = node_of(gates, id);
    struct qv_range range = range_of(gates, id, index);
    double span = range.upper - range.lower;
    if (span > 0 && node->kind == QV_AFFINE)
        return sum_form(gates, id, index);
    if (!(span > 0))
        return range_form(gates, range);
    struct terms terms = start(gates, 2 * MOST_STEPS + 4);
    uint32_t input = id == 0 ? qv_gates_input(gates, index) : 0;
    uint32_t v = qv_check_element(gates->checker, id, index);
    if (node->kind == QV_MAP && put_table(&terms, &gates->checker->variables[v], index)) {
        put(&terms, &qv_gate_noise, error_of(gates->checker, v));
    } else if (node->kind == QV_MAX && node->integer && span <= MOST_STEPS) {
        put(&terms, &qv_gate_one, range.lower);
        for (size_t k = 1; (double)k <= span; k++)
            put_rise(&terms, id, index, range.lower + (double)k, 0, 1);
    } else if (input) {
        put(&terms, &qv_gate_one, range.lower);
        put(&terms, qv_gates_side(gates, 2 * input), 1);
    } else {
        put(&terms, range_form(gates, range), 1);
    }
    return end(&terms);
}

static struct qv_gate_element *element_of(struct qv_gates *gates, qv_id id, size_t index)
{
    if (!gates->elements[id])
        gates->elements[id] =
            QV_NEW(&gates->arena, struct qv_gate_element, node_of(gates, id)->size);
    return qv_arena_failed(&gates->arena) ? NULL : &gates->elements[id][index];
}

static const struct qv_gate_form *form_of(struct qv_gates *gates, qv_id id, size_t index)
{
    struct qv_gate_element *element = element_of(gates, id, index);
    if (element && !element->form)
        element->form = make_form(gates, id, index);
    return element ? element->form : &qv_gate_one;
}

/* A maximum reaches a threshold if at least one member does. */
static struct qv_gate_literal pool_reaches(struct qv_gates *gates, const struct qv_pool *pool,
                                           size_t index, double threshold)
{
    struct terms terms = start(gates, qv_window_taps(&pool->window));
    uint32_t *members = scratch(gates, qv_window_taps(&pool->window), sizeof *members);
    struct qv_gate_literal sole = {0, 1}; /* the member's literal, where that is enough */
    size_t open = 0;
    for (size_t k = members ? qv_pool_members(pool, index, members) : 0; k-- > 0;) {
        struct qv_gate_literal literal = qv_gates_reach(gates, pool->source, members[k], threshold);
        put(&terms, literal_form(gates, literal), 1);
        if (literal.side / 2 > 0 || literal.least == 0) {
            sole = literal;
            open++;
        }
    }
    free(members);
    const struct qv_gate_form *reaching = end(&terms);
    return open < 2 ? sole : qv_gates_compare(gates, reaching, 1);
}

/* A monotone staircase reaches a threshold on one side of a single step. */
static struct qv_gate_literal stairs_reach(struct qv_gates *gates, const struct qv_node *node,
                                           size_t index, double threshold)
{
    const struct qv_table *table = qv_node_table(node, index);
    bool rising = table->direction > 0;
    size_t step = 0;
    for (size_t beyond = table->pieces; step < beyond;) {
        size_t middle = step + (beyond - step) / 2;
        if ((qv_table_level(table, middle) >= threshold) == rising)
            beyond = middle;
        else
            step = middle + 1;
    }
    struct qv_gate_literal literal =
        qv_gates_reach(gates, node->map.source, index, qv_table_start(table, step));
    return rising ? literal : qv_gates_not(gates, literal);
}

struct qv_gate_literal qv_gates_reach(struct qv_gates *gates, qv_id id, size_t index,
                                      double threshold)
{
    const struct qv_node *node = node_of(gates, id);
    struct qv_range range = range_of(gates, id, index);
    struct qv_gate_element *element = element_of(gates, id, index);
    if (threshold <= range.lower || threshold > range.upper || !element)
        return (struct qv_gate_literal){0, threshold > range.upper};
    if (node->kind == QV_MAP && qv_node_table(node, index)->direction &&
        !qv_node_table(node, index)->slope)
        return stairs_reach(gates, node, index, threshold);
    threshold = node->integer ? ceil(threshold) : threshold;
    for (const struct known_gate *known = element->known; known; known = known->next)
        if (known->threshold == threshold)
            return known->literal;
    struct qv_gate_literal literal =
        node->kind == QV_MAX ? pool_reaches(gates, &node->pool, index, threshold)
                             : qv_gates_compare(gates, form_of(gates, id, index), threshold);
    struct known_gate known = {threshold, literal, element->known};
    element->known = qv_arena_copy(&gates->arena, &known, 1, sizeof known);
    return literal;
}

struct qv_gate_literal qv_gates_row(struct qv_gates *gates, const struct qv_fact *row)
{
    struct terms terms = start(gates, row->count + 1);
    put(&terms, &qv_gate_one, -row->constant);
    for (size_t k = 0; k < row->count; k++) {
        uint32_t v = row->terms[k].variable;
        qv_id id = gates->checker->variables[v].node;
        put(&terms, form_of(gates, id, v - gates->checker->nodes[id].values),
            -row->terms[k].weight);
    }
    return qv_gates_compare(gates, end(&terms), 0);
}

uint32_t qv_gates_input(const struct qv_gates *gates, size_t index)
{
    return gates->elements[0][index].variable;
}

bool qv_gates_init(struct qv_gates *gates, struct qv_checker *checker)
{
    const struct qv_graph *graph = checker->graph;
    *gates = (struct qv_gates){.arena.limit = MOST_BYTES, .checker = checker};
    gates->elements = QV_NEW(&gates->arena, struct qv_gate_element *, graph->count);
    qv_gates_add(gates, (struct qv_gate_variable){0});
    if (graph->count > MOST_NODES || !gates->elements || !element_of(gates, 0, 0))
        return false;
    for (size_t i = 0; graph->nodes[0].integer && i < graph->nodes[0].size; i++) {
        struct qv_range range = range_of(gates, 0, i);
        double span = range.upper - range.lower;
        if (span > 0 && span <= MOST_STEPS)
            gates->elements[0][i].variable =
                qv_gates_add(gates, (struct qv_gate_variable){.most = (int32_t)span});
    }
    gates->first_gate = gates->count;
    return !qv_arena_failed(&gates->arena);
}
