#include "bisect/draft.h"

#include "ir/band.h"
#include "proof/proof.h"
#include "slice/levels.h"

#include <stdlib.h>

#define MOST_DRAFT_BYTES ((size_t)256 << 20)
#define NO_UNIT UINT32_MAX

/* Most of the units that are drafted may turn out to be of no use to any row. */
enum { MOST_SKETCHES = 4 * QV_BISECT_MOST_UNITS };

/* An element of the graph: a unit's value, or else only known by its range. */
struct operand {
    uint32_t unit;
    struct qv_range range;
};

struct drafting {
    struct qv_bisect_draft *draft;
    const struct qv_query *query;
    uint32_t **units; /* per node and element */
    bool *in_rows;    /* per node */
    struct qv_row *rows;
    size_t row_count;
    qv_id last; /* that a row reads */

    /* The sum that is being added up. */
    struct qv_bisect_product *products;
    size_t count, addends;
    double constant, error, mass;
};

static struct operand operand_at(const struct drafting *drafting, qv_id id, size_t index)
{
    return (struct operand){drafting->units[id][index],
                            qv_ranges_at(&drafting->query->ranges, id, index)};
}

static void add(struct drafting *drafting, struct operand operand, double weight)
{
    if (operand.unit != NO_UNIT) {
        drafting->products[drafting->count++] = (struct qv_bisect_product){operand.unit, weight};
        return;
    }
    struct qv_range range = operand.range;
    drafting->constant += weight * (range.lower / 2 + range.upper / 2);
    drafting->error += fabs(weight) * (range.upper / 2 - range.lower / 2);
    drafting->mass += fabs(weight) * qv_range_magnitude(range);
    drafting->addends++;
}

static void add_constant(struct drafting *drafting, double constant)
{
    add(drafting, (struct operand){NO_UNIT, {constant, constant}}, 1);
}

static void drop_sum(struct drafting *drafting)
{
    drafting->count = drafting->addends = 0;
    drafting->constant = drafting->error = drafting->mass = 0;
}

/* Makes a unit of the sum that was being added up. */
static uint32_t take_sum(struct drafting *drafting, struct qv_bisect_unit unit, qv_id node)
{
    struct qv_bisect_draft *draft = drafting->draft;
    double noise = (double)(drafting->addends + 4) * 0x1p-51;
    unit.sum_node = unit.node = node;
    unit.rate += drafting->query->proof ? QV_PROOF_MARGIN : 0;
    unit.constant = drafting->constant;
    unit.error += drafting->error + (unit.rate + noise) * drafting->mass;
    struct qv_bisect_sketch sketch = {
        unit, drafting->count,
        qv_arena_copy(&draft->arena, drafting->products, drafting->count, sizeof *sketch.products)};
    drop_sum(drafting);
    draft->sketches = qv_arena_grow(&draft->arena, draft->sketches, draft->count, sizeof sketch);
    draft->arena.failed |= draft->count == MOST_SKETCHES;
    if (qv_arena_failed(&draft->arena))
        return NO_UNIT;
    draft->sketches[draft->count] = sketch;
    return (uint32_t)draft->count++;
}

static uint32_t draft_sum(struct drafting *drafting, qv_id id, size_t i, struct qv_band band,
                          uint32_t *column, double *weight)
{
    const struct qv_node *node = &drafting->query->graph->nodes[id];
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = &node->affine.terms[t];
        size_t count = qv_term_row(term, i, column, weight);
        for (size_t k = 0; k < count; k++)
            add(drafting, operand_at(drafting, term->source, column[k]), weight[k]);
    }
    add_constant(drafting, node->affine.constant[i]);
    bool copy = !qv_node_rounds(node) && drafting->count == 1 && drafting->mass == 0 &&
                drafting->products[0].weight == 1;
    if (copy || !drafting->count) {
        drop_sum(drafting);
        return copy ? drafting->products[0].source : NO_UNIT;
    }
    return take_sum(drafting,
                    (struct qv_bisect_unit){.integer = node->integer,
                                            .range = qv_ranges_at(&drafting->query->ranges, id, i),
                                            .index = (uint32_t)i,
                                            .error = band.absolute,
                                            .rate = band.relative},
                    id);
}

static bool is_relu(const struct qv_table *table)
{
    return table->pieces == 2 && table->slope && table->threshold[0] == 0 && table->level[0] == 0 &&
           table->level[1] == 0 && table->slope[0] == 0 && table->slope[1] == 1 && !table->rounds;
}

/* The table joins the unit of its source, where nothing else needs that. */
static uint32_t draft_map(struct drafting *drafting, qv_id id, size_t i, bool sole_reader)
{
    const struct qv_graph *graph = drafting->query->graph;
    qv_id source = graph->nodes[id].map.source;
    struct operand operand = operand_at(drafting, source, i);
    uint32_t unit = operand.unit;
    if (unit == NO_UNIT)
        return NO_UNIT;
    if (!sole_reader || drafting->in_rows[source] || graph->nodes[source].kind != QV_AFFINE ||
        drafting->draft->sketches[unit].unit.node != source) {
        add(drafting, operand, 1);
        unit = take_sum(drafting,
                        (struct qv_bisect_unit){.integer = graph->nodes[source].integer,
                                                .range = operand.range},
                        id);
    }
    if (unit != NO_UNIT) {
        struct qv_bisect_sketch *sketch = &drafting->draft->sketches[unit];
        sketch->unit.sum_node = source;
        sketch->unit.node = id;
        sketch->unit.index = (uint32_t)i;
        sketch->unit.table = qv_node_table(&graph->nodes[id], i);
        sketch->unit.relu = is_relu(sketch->unit.table);
    }
    return unit;
}

/* max(a, b) = a + relu(b - a) */
static struct operand draft_larger(struct drafting *drafting, struct operand a, struct operand b)
{
    static const double zeros[] = {0, 0};
    static const double slopes[] = {0, 1};
    static const struct qv_table relu = {
        .pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes, .direction = 1};
    if (a.range.lower >= b.range.upper || b.range.lower >= a.range.upper)
        return a.range.lower >= b.range.upper ? a : b;
    struct qv_range larger = {qv_max(a.range.lower, b.range.lower),
                              qv_max(a.range.upper, b.range.upper)};
    if (a.unit == NO_UNIT && b.unit == NO_UNIT)
        return (struct operand){NO_UNIT, larger};
    drafting->draft->has_maximum = true;
    struct qv_range lead = {qv_below(b.range.lower - a.range.upper),
                            qv_above(b.range.upper - a.range.lower)};
    add(drafting, b, 1);
    add(drafting, a, -1);
    uint32_t excess = take_sum(
        drafting, (struct qv_bisect_unit){.table = &relu, .relu = true, .range = lead}, QV_NO_NODE);
    add(drafting, a, 1);
    add(drafting, (struct operand){excess, {0, lead.upper}}, 1);
    return (struct operand){
        take_sum(drafting, (struct qv_bisect_unit){.range = larger}, QV_NO_NODE), larger};
}

static uint32_t draft_max(struct drafting *drafting, qv_id id, size_t i, uint32_t *members,
                          struct operand *round)
{
    const struct qv_pool *pool = &drafting->query->graph->nodes[id].pool;
    size_t count = qv_pool_members(pool, i, members);
    for (size_t k = 0; k < count; k++)
        round[k] = operand_at(drafting, pool->source, members[k]);
    for (; count > 1; count -= count / 2)
        for (size_t k = 0; k < count / 2; k++)
            round[k] = draft_larger(drafting, round[k], round[count - 1 - k]);
    return round[0].unit;
}

static uint32_t draft_input(struct drafting *drafting, size_t i)
{
    const struct qv_query *query = drafting->query;
    drafting->draft->arena.failed |= drafting->draft->inputs++ == QV_BISECT_MOST_INPUTS;
    return take_sum(drafting,
                    (struct qv_bisect_unit){.integer = query->graph->nodes[0].integer,
                                            .index = (uint32_t)i,
                                            .range = qv_ranges_at(&query->ranges, 0, i)},
                    0);
}

static bool draft_node(struct drafting *drafting, qv_id id)
{
    const struct qv_query *query = drafting->query;
    const struct qv_node *node = &query->graph->nodes[id];
    struct qv_arena *arena = &drafting->draft->arena;
    size_t longest = node->kind == QV_AFFINE ? node->affine.longest_row + 2
                     : node->kind == QV_MAX  ? qv_window_taps(&node->pool.window) + 2
                                             : 2;
    uint32_t *column = QV_NEW(arena, uint32_t, longest);
    double *weight = QV_NEW(arena, double, longest);
    struct operand *round = QV_NEW(arena, struct operand, longest);
    uint32_t *units = drafting->units[id] = QV_NEW(arena, uint32_t, node->size);
    drafting->products = QV_NEW(arena, struct qv_bisect_product, longest);
    bool sole_reader =
        node->kind == QV_MAP && qv_graph_sole_reader(query->graph, node->map.source) == id;
    struct qv_band band = {0, 0};
    if (node->kind == QV_AFFINE && qv_node_rounds(node)) {
        band = qv_band_of(query->graph, &node->affine);
        band.relative += query->ranges.spare;
    }
    for (size_t i = 0; i < node->size; i++) {
        if (qv_arena_failed(arena) || (i % 256 == 255 && qv_query_expired(query)))
            return false;
        if (query->ranges.lower[id][i] == query->ranges.upper[id][i])
            units[i] = NO_UNIT;
        else if (node->kind == QV_INPUT)
            units[i] = draft_input(drafting, i);
        else if (node->kind == QV_AFFINE)
            units[i] = draft_sum(drafting, id, i, band, column, weight);
        else if (node->kind == QV_MAP)
            units[i] = draft_map(drafting, id, i, sole_reader);
        else
            units[i] = draft_max(drafting, id, i, column, round);
    }
    return !qv_arena_failed(arena);
}

static bool note_row(struct drafting *drafting, struct qv_row row, double room)
{
    struct qv_bisect_draft *draft = drafting->draft;
    drafting->rows = qv_arena_grow(&draft->arena, drafting->rows, drafting->row_count, sizeof row);
    if (!drafting->rows || drafting->row_count == QV_BISECT_MOST_UNITS ||
        draft->aims[draft->aim_count - 1].rows++ == QV_BISECT_MOST_ROWS)
        return false;
    row.constant = -room;
    drafting->rows[drafting->row_count++] = row;
    for (size_t k = 0; k < row.count; k++) {
        drafting->in_rows[row.entries[k].node] = true;
        drafting->last =
            row.entries[k].node > drafting->last ? row.entries[k].node : drafting->last;
    }
    return true;
}

/* Two scores that meet at one of several levels: whichever it is, their sums in like units have no
 * more room together than at the roomiest. */
static bool note_meeting(struct drafting *drafting, const struct qv_target *target,
                         const struct qv_row *rows, struct qv_levels levels)
{
    struct qv_entry *entries = QV_NEW(&drafting->draft->arena, struct qv_entry, 2);
    double room = -INFINITY;
    for (size_t r = 0; entries && r < 2; r++) {
        entries[r] = rows[r].entries[0];
        entries[r].weight *= target->scale[r];
    }
    for (size_t level = levels.first; level <= levels.last; level++)
        room = qv_max(room, qv_above(qv_above(target->scale[0] * target->room[2 * level]) +
                                     qv_above(target->scale[1] * target->room[2 * level + 1])));
    return entries && note_row(drafting, (struct qv_row){2, entries, 0, false}, room);
}

static bool note_aim(struct drafting *drafting, const struct qv_target *target,
                     const struct qv_row *rows, struct qv_levels levels)
{
    struct qv_bisect_draft *draft = drafting->draft;
    draft->aims = qv_arena_grow(&draft->arena, draft->aims, draft->aim_count, sizeof *draft->aims);
    if (!draft->aims)
        return false;
    draft->aims[draft->aim_count++] = (struct qv_bisect_aim){
        .goal = target->goal,
        .first = drafting->row_count,
        .lowered = rows,
        .meeting = target->rows > target->goal->row_count && target->rows == 2};
    struct qv_bisect_aim *aim = &draft->aims[draft->aim_count - 1];
    if (aim->meeting) {
        const struct qv_entry *score = aim->goal->rows->entries;
        const struct qv_table *table =
            qv_node_table(&drafting->query->graph->nodes[score->node], score->index);
        aim->ceiling = qv_table_apply(table, target->room[2 * levels.last], false) + 1;
        aim->scale[0] = target->scale[0];
        aim->scale[1] = target->scale[1];
    }
    for (size_t r = 0; r < target->rows; r++) {
        double room = -INFINITY;
        for (size_t level = levels.first; level <= levels.last; level++)
            room = qv_max(room, target->room[level * target->rows + r]);
        if (!note_row(drafting, rows[r], room))
            return false;
    }
    return levels.first == levels.last || note_meeting(drafting, target, rows, levels);
}

static int compare_levels(const void *a, const void *b)
{
    size_t first = ((const struct qv_levels *)a)->first;
    size_t second = ((const struct qv_levels *)b)->first;
    return (first > second) - (first < second);
}

static bool note_aims(struct drafting *drafting, struct qv_query *query)
{
    for (size_t g = 0; g < query->goal_count; g++) {
        if (query->goals[g].closed)
            continue;
        struct qv_target target = {.goal = &query->goals[g]};
        const struct qv_row *rows = qv_levels_lower(query, &target, drafting->draft->lasting);
        if (!rows)
            return false;
        qsort(target.cases, target.case_count, sizeof *target.cases, compare_levels);
        for (size_t c = 0; c < target.case_count; c++)
            if (!note_aim(drafting, &target, rows, target.cases[c]))
                return false;
    }
    return true;
}

static void draft_row(struct drafting *drafting, const struct qv_row *row)
{
    drafting->products = QV_NEW(&drafting->draft->arena, struct qv_bisect_product, row->count);
    if (!drafting->products)
        return;
    for (size_t k = 0; k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        add(drafting, operand_at(drafting, entry->node, entry->index), entry->weight);
    }
    add_constant(drafting, row->constant);
    take_sum(drafting, (struct qv_bisect_unit){.range = QV_EVERYTHING}, QV_NO_NODE);
}

bool qv_bisect_draft_init(struct qv_bisect_draft *draft, struct qv_query *query,
                          struct qv_arena *lasting)
{
    *draft = (struct qv_bisect_draft){.arena.limit = MOST_DRAFT_BYTES, .lasting = lasting};
    struct drafting drafting = {.draft = draft, .query = query};
    drafting.units = QV_NEW(&draft->arena, uint32_t *, query->graph->count);
    drafting.in_rows = QV_NEW(&draft->arena, bool, query->graph->count);
    if (qv_arena_failed(&draft->arena) || !note_aims(&drafting, query) || !draft_node(&drafting, 0))
        return false;
    take_sum(&drafting, (struct qv_bisect_unit){.range = {1, 1}}, QV_NO_NODE);
    for (qv_id id = 1; id <= drafting.last; id++)
        if (!draft_node(&drafting, id))
            return false;
    draft->first_row = draft->count;
    for (size_t r = 0; r < drafting.row_count; r++)
        draft_row(&drafting, &drafting.rows[r]);
    return !qv_arena_failed(&draft->arena);
}
