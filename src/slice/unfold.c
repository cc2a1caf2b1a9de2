#include "slice/unfold.h"

static void add_form(struct qv_unfolding *unfolding, const struct qv_unfolded *form, double factor,
                     double magnitude)
{
    for (size_t k = 0; k < form->count; k++) {
        uint32_t unit = form->unit[k];
        unfolding->list[unfolding->list_count] = unit;
        unfolding->list_count += !unfolding->listed[unit];
        unfolding->listed[unit] = true;
        unfolding->total[unit] += factor * form->weight[k];
    }
    unfolding->constant += factor * form->constant;
    unfolding->band += fabs(factor) * form->band;
    unfolding->mass += fabs(factor) * magnitude;
    unfolding->addends++;
}

/* At least the magnitude of all that a form adds up. */
static double mass_of(const struct qv_unfolding *unfolding, const struct qv_unfolded *form)
{
    double mass = fabs(form->constant) + form->band;
    for (size_t k = 0; k < form->count; k++)
        mass += fabs(form->weight[k]) * qv_range_magnitude(unfolding->units[form->unit[k]].values);
    return mass;
}

static void add(struct qv_unfolding *unfolding, const struct qv_unfolded *form, double factor)
{
    add_form(unfolding, form, factor, mass_of(unfolding, form));
}

/* Ends the form that was being added up. Its band takes the rounding errors of doing so. */
static struct qv_unfolded take_form(struct qv_unfolding *unfolding)
{
    uint32_t *unit = QV_NEW(&unfolding->arena, uint32_t, unfolding->list_count);
    double *weight = QV_NEW(&unfolding->arena, double, unfolding->list_count);
    struct qv_unfolded form = {0, unit, weight, unfolding->constant,
                               unfolding->band +
                                   (unfolding->addends + 4) * 0x1p-51 * unfolding->mass};
    for (size_t k = 0; k < unfolding->list_count; k++) {
        uint32_t u = unfolding->list[k];
        if (unit && weight && unfolding->total[u] != 0) {
            unit[form.count] = u;
            weight[form.count++] = unfolding->total[u];
        }
        unfolding->total[u] = 0;
        unfolding->listed[u] = false;
    }
    unfolding->list_count = 0;
    unfolding->constant = unfolding->band = unfolding->mass = unfolding->addends = 0;
    return form;
}

/* Adds a unit, and returns the form that is just its value. */
static struct qv_unfolded add_unit(struct qv_unfolding *unfolding, struct qv_variable variable,
                                   struct qv_unfolded sum)
{
    static const double one = 1;
    struct qv_range values = variable.range;
    if (variable.table) {
        double error = qv_table_error(variable.table, values, false);
        values = qv_table_image(variable.table, values);
        values = (struct qv_range){values.lower - error, values.upper + error};
    }
    unfolding->units[unfolding->unit_count] = (struct qv_unfolded_unit){variable, values, sum};
    return (struct qv_unfolded){1, &unfolding->identity[unfolding->unit_count++], &one, 0, 0};
}

static struct qv_unfolded unfold_sum(struct qv_unfolding *unfolding, qv_id id, size_t i,
                                     uint32_t *column, double *weight)
{
    const struct qv_affine *affine = &unfolding->query->graph->nodes[id].affine;
    const double *band = unfolding->query->ranges.band[id];
    for (size_t t = 0; t < affine->term_count; t++) {
        const struct qv_unfolded *source = unfolding->forms[affine->terms[t].source];
        const double *mass = unfolding->masses[affine->terms[t].source];
        size_t count = qv_term_row(&affine->terms[t], i, column, weight);
        for (size_t k = 0; k < count; k++)
            add_form(unfolding, &source[column[k]], weight[k], mass[column[k]]);
    }
    add(unfolding,
        &(struct qv_unfolded){.constant = affine->constant[i], .band = band ? band[i] : 0}, 1);
    return take_form(unfolding);
}

static struct qv_unfolded unfold_map(struct qv_unfolding *unfolding, qv_id id, size_t i)
{
    const struct qv_node *node = &unfolding->query->graph->nodes[id];
    const struct qv_ranges *ranges = &unfolding->query->ranges;
    const struct qv_table *table = qv_node_table(node, i);
    struct qv_variable variable = {table, id, (uint32_t)i, table->integer_source,
                                   .range = qv_ranges_at(ranges, node->map.source, i)};
    struct qv_unfolded form = add_unit(unfolding, variable, unfolding->forms[node->map.source][i]);
    form.band = ranges->band[id] ? ranges->band[id][i] : 0;
    return form;
}

static const struct qv_table *relu_table(bool integer)
{
    static const double zeros[] = {0, 0};
    static const double slopes[] = {0, 1};
    static const struct qv_table tables[] = {
        {.pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes, .direction = 1},
        {.pieces = 2,
         .threshold = zeros,
         .level = zeros,
         .slope = slopes,
         .direction = 1,
         .integer_source = true,
         .integer = true}};
    return &tables[integer];
}

static void keep_chain(struct qv_slice *slice, struct qv_chain chain)
{
    chain.members = qv_arena_copy(&slice->arena, chain.members, chain.count, sizeof *chain.members);
    struct qv_chain *chains =
        qv_arena_grow(&slice->arena, slice->chains, slice->chain_count, sizeof chain);
    if (chains) {
        slice->chains = chains;
        chains[slice->chain_count++] = chain;
    }
}

/* max(m, x) = m + relu(x - m), from the most promising member down. The maximum of values that are
 * each within a band of their form is within the widest band of the maximum of the forms. */
static struct qv_unfolded unfold_max(struct qv_unfolding *unfolding, qv_id id, size_t i,
                                     uint32_t *members)
{
    const struct qv_node *node = &unfolding->query->graph->nodes[id];
    const double *lower = unfolding->query->ranges.lower[node->pool.source];
    const double *upper = unfolding->query->ranges.upper[node->pool.source];
    size_t count = qv_pool_members(&node->pool, i, members);
    struct qv_unfolded top = {0};
    struct qv_range reach = QV_NOTHING;
    double band = 0;
    uint32_t kept = 0;
    for (size_t done = 0; done < count; done++) {
        size_t best = done;
        for (size_t k = done; k < count; k++)
            if (lower[members[k]] + upper[members[k]] > lower[members[best]] + upper[members[best]])
                best = k;
        uint32_t member = members[best];
        members[best] = members[done];
        if (done && upper[member] <= reach.lower)
            continue;
        struct qv_unfolded form = unfolding->forms[node->pool.source][member];
        band = qv_max(band, form.band);
        form.band = 0;
        if (done) {
            /* Whole values have forms that are whole too, as their weights are exact. */
            double slack = node->integer ? 0 : 2 * band + 2 * top.band;
            struct qv_range range = {lower[member] - reach.upper - slack,
                                     upper[member] - reach.lower + slack};
            if (!node->integer)
                range = (struct qv_range){qv_below(range.lower), qv_above(range.upper)};
            add(unfolding, &form, 1);
            add(unfolding, &top, -1);
            struct qv_variable variable = {
                relu_table(node->integer), id, (uint32_t)i, node->integer, range, .link = kept};
            form = add_unit(unfolding, variable, take_form(unfolding));
            add(unfolding, &top, 1);
            add(unfolding, &form, 1);
            form = take_form(unfolding);
            reach = (struct qv_range){qv_max(reach.lower, lower[member]),
                                      qv_max(reach.upper, upper[member])};
        } else {
            reach = (struct qv_range){lower[member], upper[member]};
        }
        top = form;
        members[kept++] = member;
    }
    if (unfolding->query->proof)
        keep_chain(unfolding->slice, (struct qv_chain){id, (uint32_t)i, kept, members});
    top.band += band;
    return top;
}

/* Such an element needs no more than its range. */
static bool only_feeds_constants(const struct qv_query *query, qv_id user, size_t i)
{
    return user != QV_NO_NODE && query->ranges.lower[user][i] == query->ranges.upper[user][i];
}

/* The MAP that is the sole reader of a node, if there is one among the nodes up to `last`. */
static qv_id sole_map(const struct qv_graph *graph, qv_id id, qv_id last)
{
    qv_id user = qv_graph_sole_reader(graph, id);
    return user < last && graph->nodes[user].kind == QV_MAP ? user : QV_NO_NODE;
}

static bool unfold_node(struct qv_unfolding *unfolding, qv_id id, qv_id last)
{
    const struct qv_query *query = unfolding->query;
    const struct qv_node *node = &query->graph->nodes[id];
    size_t longest = node->kind == QV_AFFINE ? node->affine.longest_row + 1
                     : node->kind == QV_MAX  ? qv_window_taps(&node->pool.window)
                                             : 0;
    uint32_t *column = QV_NEW(&unfolding->arena, uint32_t, longest);
    double *weight = QV_NEW(&unfolding->arena, double, longest);
    struct qv_unfolded *forms = unfolding->forms[id] =
        QV_NEW(&unfolding->arena, struct qv_unfolded, node->size);
    double *masses = unfolding->masses[id] = QV_NEW(&unfolding->arena, double, node->size);
    qv_id user = id ? sole_map(query->graph, id, last) : QV_NO_NODE;
    for (size_t i = 0; i < node->size; i++) {
        if (qv_arena_failed(&unfolding->arena) || (i % 64 == 63 && qv_query_expired(query)))
            return false;
        struct qv_range range = qv_ranges_at(&query->ranges, id, i);
        if (range.lower == range.upper || only_feeds_constants(query, user, i))
            forms[i] = (struct qv_unfolded){.constant = range.lower,
                                            .band = 2 * (range.upper - range.lower)};
        else if (node->kind == QV_INPUT)
            forms[i] =
                add_unit(unfolding,
                         (struct qv_variable){NULL, 0, (uint32_t)i, node->integer, .range = range},
                         forms[i]);
        else if (node->kind == QV_AFFINE)
            forms[i] = unfold_sum(unfolding, id, i, column, weight);
        else if (node->kind == QV_MAP)
            forms[i] = unfold_map(unfolding, id, i);
        else
            forms[i] = unfold_max(unfolding, id, i, column);
        masses[i] = mass_of(unfolding, &forms[i]);
    }
    return !qv_arena_failed(&unfolding->arena);
}

bool qv_unfold(struct qv_unfolding *unfolding, const struct qv_query *query, qv_id last)
{
    const struct qv_graph *graph = query->graph;
    struct qv_arena *arena = &unfolding->arena;
    size_t most = 0;
    for (qv_id id = 0; id <= last; id++) {
        const struct qv_node *node = &graph->nodes[id];
        most += node->size * (node->kind == QV_MAX ? qv_window_taps(&node->pool.window)
                                                   : node->kind != QV_AFFINE);
    }
    unfolding->query = query;
    unfolding->forms = QV_NEW(arena, struct qv_unfolded *, graph->count);
    unfolding->masses = QV_NEW(arena, double *, graph->count);
    unfolding->units = QV_NEW(arena, struct qv_unfolded_unit, most);
    unfolding->identity = QV_NEW(arena, uint32_t, most);
    unfolding->total = QV_NEW(arena, double, most);
    unfolding->listed = QV_NEW(arena, bool, most);
    unfolding->list = QV_NEW(arena, uint32_t, most + 1);
    if (qv_arena_failed(arena))
        return false;
    for (uint32_t unit = 0; unit < most; unit++)
        unfolding->identity[unit] = unit;
    for (qv_id id = 0; id <= last; id++)
        if (!unfold_node(unfolding, id, last))
            return false;
    return true;
}

struct qv_unfolded qv_unfold_row(struct qv_unfolding *unfolding, const struct qv_row *row)
{
    for (size_t k = 0; k < row->count; k++) {
        const struct qv_entry *entry = &row->entries[k];
        add(unfolding, &unfolding->forms[entry->node][entry->index], entry->weight);
    }
    return take_form(unfolding);
}
