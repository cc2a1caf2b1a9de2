/* Lowering a query to a circuit, on demand from the goals down.
 *
 * Two questions call each other: an element's value as a linear form, and whether an element
 * reaches a threshold. A staircase is its lowest level plus each rise times a bit of its source,
 * and a maximum reaches a threshold if some member does. So a max pool before a sign costs one
 * gate per member, whatever their ranges. */
#include "sat/form.h"

struct lowering {
    struct qv_former former;
    const struct qv_graph *graph;
    const struct qv_ranges *ranges;
    struct scratch *nodes;
    size_t weights_read; /* since the last look at the clock */
};

/* A node only waits for earlier ones, so each needs one set of buffers. */
struct scratch {
    struct qv_form **forms; /* per element, once known */
    struct qv_scaled_form *pending;
    uint32_t *column, *open;
    double *weight;
};

static struct qv_form *make_form(struct lowering *lowering, qv_id id, size_t index);
static struct qv_bit at_least(struct lowering *lowering, qv_id id, size_t index, double threshold);

static inline struct qv_form *form_of(struct lowering *lowering, qv_id id, size_t index)
{
    struct qv_form **forms = lowering->nodes[id].forms;
    return forms && forms[index] ? forms[index] : make_form(lowering, id, index);
}

static double band_of(const struct lowering *lowering, qv_id id, size_t index)
{
    return lowering->ranges->band[id] ? lowering->ranges->band[id][index] : 0;
}

static struct qv_form *widened(struct qv_form *form, double error)
{
    if (form)
        form->error += error;
    return form;
}

static struct qv_form *affine_form(struct lowering *lowering, qv_id id, size_t index)
{
    const struct qv_node *node = &lowering->graph->nodes[id];
    const struct scratch *scratch = &lowering->nodes[id];
    double constant = node->affine.constant[index];
    size_t count = 0;
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = qv_affine_lean_term(&node->affine, t);
        const double *lower = lowering->ranges->lower[term->source];
        const double *upper = lowering->ranges->upper[term->source];
        size_t length = qv_term_row(term, index, scratch->column, scratch->weight);
        lowering->weights_read += length;
        size_t open = 0;
        for (size_t k = 0; k < length; k++) {
            uint32_t j = scratch->column[k];
            /* Whether a source is fixed cannot be predicted, so that is no branch. */
            bool fixed = node->integer & (lower[j] == upper[j]);
            constant += scratch->weight[k] * lower[j] * fixed;
            scratch->open[open] = (uint32_t)k;
            open += !fixed;
        }
        for (const uint32_t *k = scratch->open; k < scratch->open + open; k++)
            scratch->pending[count++] = (struct qv_scaled_form){
                form_of(lowering, term->source, scratch->column[*k]), scratch->weight[*k]};
    }
    return widened(
        qv_form_combine(&lowering->former, constant, scratch->pending, count, node->integer),
        band_of(lowering, id, index));
}

static struct qv_form *refuse_steps(struct lowering *lowering)
{
    qv_former_refuse(&lowering->former, "too large for a SAT encoding: a neuron or an input spans "
                                        "over 1024 steps in the region");
    return NULL;
}

/* The form of a value that starts at `base` and is followed along an element's range. */
struct climb {
    qv_id source;
    size_t index;
    double base, level;
    size_t count;
    struct qv_scaled_form *rises;
};

static struct climb start_climb(struct lowering *lowering, qv_id source, size_t index, double base,
                                double steps)
{
    struct climb climb = {source, index, base, base, 0, NULL};
    if (steps <= QV_CIRCUIT_MOST_STEPS)
        climb.rises = qv_former_take(&lowering->former, (size_t)steps, sizeof *climb.rises);
    else
        refuse_steps(lowering);
    return climb;
}

static void climb_to(struct lowering *lowering, struct climb *climb, double x, double level)
{
    if (level == climb->level)
        return;
    struct qv_bit bit = at_least(lowering, climb->source, climb->index, x);
    climb->rises[climb->count++] =
        (struct qv_scaled_form){qv_form_of_bit(&lowering->former, bit), level - climb->level};
    climb->level = level;
}

static struct qv_form *end_climb(struct lowering *lowering, const struct climb *climb, bool exact)
{
    return qv_form_combine(&lowering->former, climb->base, climb->rises, climb->count, exact);
}

static struct qv_form *line_form(struct lowering *lowering, const struct qv_node *node,
                                 size_t index, double level, double slope)
{
    struct qv_scaled_form source = {form_of(lowering, node->map.source, index), slope};
    return qv_form_combine(&lowering->former, level, &source, 1, node->integer);
}

/* A table that takes a step at every whole number may follow a line, as an input's levels or a
 * float tail do. Then its source needs no gates. Otherwise NULL. */
static struct qv_form *chord_form(struct lowering *lowering, const struct qv_node *node,
                                  size_t index, struct qv_range range)
{
    const struct qv_table *table = qv_node_table(node, index);
    double span = range.upper - range.lower;
    double first = qv_table_apply(table, range.lower, false);
    double slope = (qv_table_apply(table, range.upper, false) - first) / span;
    double tolerance = node->integer ? 0 : fabs(slope) / 1024;
    double error = 0;
    if (node->integer && (slope != floor(slope) || fabs(slope * range.lower) > 0x1p51))
        return NULL;
    for (size_t k = 1; (double)k < span && error <= tolerance; k++) {
        double value = qv_table_apply(table, range.lower + (double)k, false);
        error = qv_max(error, fabs(value - first - slope * (double)k));
    }
    if (error > tolerance)
        return NULL;
    if (!node->integer)
        error += 0x1p-48 * (fabs(first) + fabs(slope) * (span + fabs(range.lower)));
    return widened(line_form(lowering, node, index, first - slope * range.lower, slope), error);
}

static struct qv_form *map_form(struct lowering *lowering, const struct qv_node *node, size_t index)
{
    const struct qv_table *table = qv_node_table(node, index);
    struct qv_range range = qv_ranges_at(lowering->ranges, node->map.source, index);
    size_t first = qv_table_find(table, range.lower);
    size_t last = qv_table_find(table, range.upper);
    double span = range.upper - range.lower;
    if (first == last && table->slope && table->slope[first] != 0)
        return line_form(lowering, node, index, table->level[first], table->slope[first]);
    if (table->slope && first != last && !table->integer_source) {
        qv_former_refuse(&lowering->former, "a SAT encoding needs step activations, and a float "
                                            "one such as ReLU bends in the region");
        return NULL;
    }
    /* A max pool has gates for its thresholds anyway, and fewer that way. */
    bool pooled = lowering->graph->nodes[node->map.source].kind == QV_MAX;
    if (table->integer_source && !pooled && span > 0 && span <= (double)(last - first)) {
        struct qv_form *chord = chord_form(lowering, node, index, range);
        if (chord)
            return chord;
    }
    bool by_values = table->slope && first != last;
    double steps = by_values ? span : (double)(last - first);
    struct climb climb = start_climb(lowering, node->map.source, index,
                                     qv_table_line(table, first, range.lower), steps);
    for (size_t k = 1; climb.rises && (double)k <= steps; k++) {
        double x = by_values ? range.lower + (double)k : qv_table_start(table, first + k);
        climb_to(lowering, &climb, x,
                 by_values ? qv_table_apply(table, x, false) : qv_table_level(table, first + k));
    }
    return end_climb(lowering, &climb, node->integer);
}

static struct qv_form *pool_form(struct lowering *lowering, qv_id id, size_t index)
{
    if (!lowering->graph->nodes[id].integer) {
        qv_former_refuse(&lowering->former,
                         "a SAT encoding needs a step activation after a max pool of floats");
        return NULL;
    }
    struct qv_range range = qv_ranges_at(lowering->ranges, id, index);
    double steps = range.upper - range.lower;
    struct climb climb = start_climb(lowering, id, index, range.lower, steps);
    for (size_t k = 1; climb.rises && (double)k <= steps; k++)
        climb_to(lowering, &climb, range.lower + (double)k, range.lower + (double)k);
    return end_climb(lowering, &climb, true);
}

static bool prepare(struct lowering *lowering, qv_id id)
{
    const struct qv_node *node = &lowering->graph->nodes[id];
    struct scratch *scratch = &lowering->nodes[id];
    struct qv_former *former = &lowering->former;
    if (lowering->weights_read > 1 << 20) {
        lowering->weights_read = 0;
        if (qv_query_expired(former->circuit->query))
            qv_former_refuse(former, "time ran out while the circuit was built");
    }
    if (!scratch->forms) {
        size_t room = node->kind == QV_AFFINE ? node->affine.longest_row
                      : node->kind == QV_MAX  ? qv_window_taps(&node->pool.window)
                                              : 0;
        scratch->forms = qv_former_take(former, node->size, sizeof(struct qv_form *));
        scratch->pending = qv_former_take(former, room, sizeof *scratch->pending);
        scratch->column = qv_former_take(former, room, sizeof *scratch->column);
        scratch->open = qv_former_take(former, room, sizeof *scratch->open);
        scratch->weight = qv_former_take(former, room, sizeof *scratch->weight);
    }
    return !former->refused;
}

static struct qv_form *make_form(struct lowering *lowering, qv_id id, size_t index)
{
    const struct qv_node *node = &lowering->graph->nodes[id];
    struct qv_range range = qv_ranges_at(lowering->ranges, id, index);
    if (!prepare(lowering, id))
        return NULL;
    struct qv_form *form;
    if (range.lower == range.upper)
        form = qv_form_combine(&lowering->former, range.lower, NULL, 0, node->integer);
    else if (node->kind == QV_AFFINE)
        form = affine_form(lowering, id, index);
    else if (node->kind == QV_MAP)
        form = widened(map_form(lowering, node, index), band_of(lowering, id, index));
    else
        form = pool_form(lowering, id, index);
    return lowering->nodes[id].forms[index] = form;
}

/* Notes what a gate says of the graph. */
static struct qv_bit named(const struct lowering *lowering, struct qv_bit bit, qv_id id,
                           size_t index, double threshold)
{
    struct qv_circuit *circuit = lowering->former.circuit;
    if (bit.sign && !lowering->former.refused) {
        struct qv_circuit_variable *gate = &circuit->variables[bit.gate];
        gate->threshold = threshold;
        circuit->sums[gate->source].node = id;
        circuit->sums[gate->source].index = (uint32_t)index;
    }
    return bit;
}

static struct qv_bit pool_at_least(struct lowering *lowering, qv_id id, size_t index,
                                   double threshold)
{
    if (!prepare(lowering, id))
        return qv_bit_known(false);
    const struct qv_pool *pool = &lowering->graph->nodes[id].pool;
    const struct scratch *scratch = &lowering->nodes[id];
    size_t members = qv_pool_members(pool, index, scratch->column);
    size_t count = 0;
    struct qv_bit open = qv_bit_known(false);
    for (size_t k = 0; k < members; k++) {
        struct qv_bit bit = at_least(lowering, pool->source, scratch->column[k], threshold);
        if (!bit.sign && bit.constant)
            return bit;
        if (bit.sign) {
            open = bit;
            scratch->pending[count++] =
                (struct qv_scaled_form){qv_form_of_bit(&lowering->former, bit), 1};
        }
    }
    if (count < 2)
        return open;
    struct qv_form *reaching = qv_form_combine(&lowering->former, 0, scratch->pending, count, true);
    return named(lowering, qv_form_at_least(&lowering->former, reaching, 1), id, index, threshold);
}

/* A monotone staircase reaches a threshold on one side of a single step. */
static struct qv_bit stair_at_least(struct lowering *lowering, const struct qv_node *node,
                                    size_t index, double threshold)
{
    const struct qv_table *table = qv_node_table(node, index);
    bool rising = table->direction > 0;
    size_t step = 0;
    for (size_t end = table->pieces; step < end;) {
        size_t middle = step + (end - step) / 2;
        if ((qv_table_level(table, middle) >= threshold) == rising)
            end = middle;
        else
            step = middle + 1;
    }
    struct qv_bit bit = at_least(lowering, node->map.source, index, qv_table_start(table, step));
    return rising ? bit : qv_bit_not(bit);
}

static struct qv_bit at_least(struct lowering *lowering, qv_id id, size_t index, double threshold)
{
    const struct qv_node *node = &lowering->graph->nodes[id];
    struct qv_range range = qv_ranges_at(lowering->ranges, id, index);
    if (threshold <= range.lower || threshold > range.upper)
        return qv_bit_known(threshold <= range.lower);
    if (node->kind == QV_MAX)
        return pool_at_least(lowering, id, index, threshold);
    if (node->kind == QV_MAP && qv_node_table(node, index)->direction &&
        !qv_node_table(node, index)->slope)
        return stair_at_least(lowering, node, index, threshold);
    threshold = node->integer ? ceil(threshold) : threshold;
    struct qv_bit bit =
        qv_form_at_least(&lowering->former, form_of(lowering, id, index), threshold);
    return named(lowering, bit, id, index, threshold);
}

static void lower_inputs(struct lowering *lowering)
{
    const struct qv_node *input = &lowering->graph->nodes[0];
    struct qv_former *former = &lowering->former;
    double all_steps = 0;
    for (uint32_t i = 0; i < input->size && prepare(lowering, 0); i++) {
        struct qv_range range = qv_ranges_at(lowering->ranges, 0, i);
        double steps = range.upper - range.lower;
        if (steps == 0)
            continue;
        if (!input->integer)
            qv_former_refuse(former, "a SAT encoding needs whole inputs or an input quantiser; "
                                     "if they are whole, give --integer-inputs");
        all_steps += steps;
        if (steps <= QV_CIRCUIT_MOST_STEPS && all_steps > QV_CIRCUIT_MOST_ADDENDS)
            qv_former_refuse(former,
                             "too large for a SAT encoding: the inputs span over 2^23 steps");
        struct qv_form *form =
            steps > QV_CIRCUIT_MOST_STEPS ? refuse_steps(lowering) : qv_form_new(former, 1);
        if (!form)
            return;
        struct qv_circuit_variable variable = {.most = (int32_t)steps, .source = i};
        *form = (struct qv_form){.constant = range.lower, .count = 1};
        form->parts[0] = (struct qv_part){qv_former_add_variable(former, variable), 1};
        lowering->nodes[0].forms[i] = form;
    }
    former->circuit->input_count = former->circuit->variable_count;
}

/* The form of -row, which the goal needs to be at least 0. */
static struct qv_form *row_form(struct lowering *lowering, const struct qv_row *row)
{
    struct qv_scaled_form *forms = qv_former_take(&lowering->former, row->count, sizeof *forms);
    /* Weights that are multiples of 2^-8 on whole values leave double arithmetic exact. */
    bool exact = row->constant * 256 == floor(row->constant * 256);
    double mass = fabs(row->constant);
    for (size_t k = 0; forms && k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        const struct qv_node *node = &lowering->graph->nodes[entry->node];
        forms[k] =
            (struct qv_scaled_form){form_of(lowering, entry->node, entry->index), -entry->weight};
        exact &= node->integer && entry->weight * 256 == floor(entry->weight * 256);
        mass += fabs(entry->weight) * qv_range_magnitude(node->range);
    }
    return qv_form_combine(&lowering->former, -row->constant, forms, row->count,
                           exact && mass < 0x1p40);
}

static uint32_t lower_goal(struct lowering *lowering, const struct qv_goal *goal)
{
    struct qv_former *former = &lowering->former;
    if (goal->row_count == 1)
        return qv_form_gate(former, row_form(lowering, goal->rows), 0);
    struct qv_scaled_form *rows = qv_former_take(former, goal->row_count, sizeof *rows);
    for (size_t r = 0; rows && r < goal->row_count; r++) {
        struct qv_bit bit = qv_form_at_least(former, row_form(lowering, &goal->rows[r]), 0);
        rows[r] = (struct qv_scaled_form){qv_form_of_bit(former, bit), 1};
    }
    return qv_form_gate(former, qv_form_combine(former, 0, rows, goal->row_count, true),
                        (double)goal->row_count);
}

static void lower_goals(struct lowering *lowering, struct qv_circuit *circuit)
{
    struct qv_query *query = circuit->query;
    for (size_t g = 0; g < query->goal_count; g++) {
        struct qv_goal *goal = &query->goals[g];
        uint32_t gate = goal->closed ? QV_NO_GATE : lower_goal(lowering, goal);
        if (lowering->former.refused)
            return;
        if (gate != QV_NO_GATE &&
            circuit->variables[gate].least > qv_circuit_sum(circuit, gate)->upper)
            qv_query_close(query, goal, QV_TRUST_SOUND);
        circuit->goal_gate[g] = goal->closed ? QV_NO_GATE : gate;
    }
}

/* Takes the inputs that no sum reads out of the numbering, where they are enough to matter. Between
 * forms `place` is all 0, so it can hold the new numbers. */
static void drop_unread_inputs(struct qv_circuit *circuit, uint32_t *place)
{
    for (const struct qv_circuit_sum *sum = circuit->sums; sum < circuit->sums + circuit->sum_count;
         sum++)
        for (uint32_t k = 0; k < sum->count; k++)
            place[sum->addends[k].variable] = 1;
    uint32_t dropped = 0;
    for (uint32_t v = 0; v < circuit->input_count; v++)
        dropped += !place[v];
    if (8 * dropped <= circuit->input_count)
        return;
    for (uint32_t v = 0, kept = 0; v < circuit->variable_count; v++) {
        struct qv_circuit_variable variable = circuit->variables[v];
        bool gate = v >= circuit->input_count;
        bool keep = gate || place[v];
        variable.next_gate -= gate && variable.next_gate != QV_NO_GATE ? dropped : 0;
        circuit->variables[kept] = variable;
        place[v] = kept;
        kept += keep;
    }
    for (struct qv_circuit_sum *sum = circuit->sums; sum < circuit->sums + circuit->sum_count;
         sum++) {
        sum->first_gate -= sum->first_gate != QV_NO_GATE ? dropped : 0;
        for (uint32_t k = 0; k < sum->count; k++)
            sum->addends[k].variable = place[sum->addends[k].variable];
    }
    for (size_t g = 0; g < circuit->query->goal_count; g++)
        circuit->goal_gate[g] -= circuit->goal_gate[g] != QV_NO_GATE ? dropped : 0;
    circuit->input_count -= dropped;
    circuit->variable_count -= dropped;
}

bool qv_circuit_build(struct qv_circuit *circuit, struct qv_query *query)
{
    const size_t most_bytes = (size_t)1 << 29;
    const struct qv_graph *graph = query->graph;
    *circuit = (struct qv_circuit){.arena.limit = most_bytes, .query = query};
    struct lowering lowering = {
        {.circuit = circuit, .arena.limit = most_bytes}, graph, &query->ranges, NULL, 0};
    struct qv_former *former = &lowering.former;
    circuit->goal_gate = QV_NEW(&circuit->arena, uint32_t, query->goal_count);
    circuit->point =
        qv_arena_copy(&circuit->arena, query->best, graph->nodes[0].size, sizeof(double));
    if (qv_arena_failed(&circuit->arena))
        qv_former_refuse(former, "out of memory");
    if (graph->loops)
        qv_former_refuse(former, "a fixed point has no SAT encoding; give --iterations and --bits");
    if (graph->count > QV_CIRCUIT_MOST_NODES)
        qv_former_refuse(former, "too large for a SAT encoding: the graph has over 512 nodes");
    lowering.nodes = qv_former_take(former, graph->count, sizeof *lowering.nodes);
    if (!former->refused)
        lower_inputs(&lowering);
    if (!former->refused)
        lower_goals(&lowering, circuit);
    if (!former->refused && circuit->sum_count)
        drop_unread_inputs(circuit, former->place);
    qv_arena_release(&former->arena);
    return !former->refused;
}
