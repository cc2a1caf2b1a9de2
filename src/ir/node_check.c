#include "ir/node_check.h"

#include "ir/loop.h"

/* Below this, sums of integers and their halves are exact in double in any order. */
#define MOST_INTEGER_MASS 0x1p51

static bool whole(double value)
{
    return value == floor(value);
}

static bool too_large(struct qv_error *error)
{
    return qv_fail(error, "the model needs more than the limit of %zu MiB",
                   QV_MOST_GRAPH_BYTES >> 20);
}

static bool count_products(struct qv_graph *graph, double products, struct qv_error *error)
{
    graph->products += products;
    return graph->products <= QV_MOST_PRODUCTS ||
           qv_fail(error, "the model needs more than the limit of %.0f operations",
                   QV_MOST_PRODUCTS);
}

static bool check_input(struct qv_node *node, struct qv_error *error)
{
    struct qv_range range = node->range;
    if (!(range.lower <= range.upper && isfinite(range.lower) && isfinite(range.upper)))
        return qv_fail(error, "the input's range is empty or not finite");
    if (node->integer && !(whole(range.lower) && whole(range.upper) &&
                           qv_range_magnitude(range) <= MOST_INTEGER_MASS))
        return qv_fail(error, "the range of an integer input must be whole numbers below 2^51");
    /* Every later range counts on real values that float32 can reach. */
    node->range = qv_range_meet(range, (struct qv_range){-FLT_MAX, FLT_MAX});
    return !qv_range_empty(node->range) ||
           qv_fail(error, "the input's range lies beyond that of float32");
}

static bool axis_valid(const struct qv_axis *axis)
{
    const uint32_t fields[] = {axis->size,     axis->kernel,  axis->stride,
                               axis->dilation, axis->pad + 1, axis->count};
    for (size_t i = 0; i < QV_COUNT(fields); i++)
        if (fields[i] < 1 || fields[i] > QV_MOST_ELEMENTS)
            return false;
    return (double)axis->count * axis->stride + (double)axis->kernel * axis->dilation < 0x1p30;
}

static bool check_window(const struct qv_window *window, size_t source_size, size_t filters,
                         size_t size, struct qv_error *error)
{
    if (!axis_valid(&window->y) || !axis_valid(&window->x) ||
        qv_window_taps(window) > QV_MOST_ELEMENTS)
        return qv_fail(error, "a size, kernel, stride, dilation or padding is out of range");
    if ((double)window->y.size * window->x.size * window->channels != (double)source_size)
        return qv_fail(error, "a window over %u x %u x %u does not fit a source of %zu values",
                       window->y.size, window->x.size, window->channels, source_size);
    if ((double)qv_window_cells(window) * (double)filters != (double)size)
        return qv_fail(error, "a result of %u x %u x %zu does not fit a node of %zu values",
                       window->y.count, window->x.count, filters, size);
    return true;
}

static bool check_sparse(const struct qv_term *term, size_t source_size, size_t size,
                         struct qv_error *error)
{
    for (size_t i = 0; i < size; i++)
        if (term->row_start[0] != 0 || term->row_start[i + 1] < term->row_start[i])
            return qv_fail(error, "the rows of a sparse term are out of order");
    for (size_t k = 0; k < term->row_start[size]; k++)
        if (term->column[k] >= source_size)
            return qv_fail(error, "a sparse term reads element %u of %zu", term->column[k],
                           source_size);
    return true;
}

static bool check_term(struct qv_graph *graph, const struct qv_node *node,
                       const struct qv_term *term, struct qv_error *error)
{
    const struct qv_node *source = &graph->nodes[term->source];
    if (term->row_start) {
        if (!check_sparse(term, source->size, node->size, error))
            return false;
    } else {
        if (!check_window(&term->window, source->size, term->filters, node->size, error))
            return false;
        if (!term->groups || term->window.channels % term->groups || term->filters % term->groups)
            return qv_fail(error, "%u groups do not divide the channels", term->groups);
    }
    double row = (double)qv_term_longest_row(term, node->size);
    if (!term->row_start && row * term->filters > QV_MOST_WEIGHTS)
        return qv_fail(error, "a term has more than the limit of %d weights", QV_MOST_WEIGHTS);
    size_t count = qv_term_weight_count(term, node->size);
    if (!count_products(graph, term->row_start ? (double)count : row * (double)node->size, error))
        return false;
    for (size_t k = 0; k < count; k++)
        if (!(fabs(term->weight[k]) <= FLT_MAX) || (node->integer && !whole(term->weight[k])))
            return qv_fail(error, "weight %zu is %g, not a finite %snumber", k, term->weight[k],
                           node->integer ? "whole " : "");
    if (node->integer ? !source->integer || !whole(term->zero) : term->zero != 0)
        return qv_fail(error, node->integer ? "an integer sum needs integer sources and zero points"
                                            : "a real sum takes no zero point");
    return true;
}

/* Per element of a sum, over all its terms. */
struct totals {
    double *lower, *upper, *mass, *constant;
    double *positive, *negative, *count; /* of one term's weights */
};

static void tally(const struct totals *totals, size_t i, double weight)
{
    totals->positive[i] += qv_max(weight, 0);
    totals->negative[i] += qv_min(weight, 0);
    totals->count[i] += weight == 0 ? 0 : fabs(weight) == 1 ? 1 : 2;
}

/* Sums each row's weights by sign. Cells whose taps all lie inside share one result. */
static void tally_term(const struct qv_term *term, size_t size, const struct totals *totals,
                       const double *count_before)
{
    if (term->row_start) {
        for (size_t i = 0; i < size; i++)
            for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
                tally(totals, i, term->weight[k]);
        return;
    }
    const struct qv_window *window = &term->window;
    size_t filters = term->filters;
    size_t depth = window->channels / term->groups;
    struct qv_tap previous = {.y = -1};
    for (size_t cell = 0, at = 0; cell < qv_window_cells(window); cell++, at += filters) {
        struct qv_tap tap = qv_tap_first(window, cell);
        bool same = tap.y == previous.y && tap.y_end == previous.y_end && tap.x == previous.x &&
                    tap.x_end == previous.x_end;
        previous = tap;
        for (size_t i = at; same && i < at + filters; i++) {
            totals->positive[i] = totals->positive[i - filters];
            totals->negative[i] = totals->negative[i - filters];
            totals->count[i] += totals->count[i - filters] - count_before[i - filters];
        }
        for (; !same && tap.valid; qv_tap_next(window, &tap))
            for (size_t c = 0; c < depth; c++)
                for (size_t f = 0; f < filters; f++)
                    tally(totals, at + f, term->weight[(tap.index * depth + c) * filters + f]);
    }
}

static void add_term(const struct qv_term *term, struct qv_range source, size_t size,
                     const struct totals *totals, double *count_before)
{
    for (size_t i = 0; i < size; i++) {
        totals->positive[i] = totals->negative[i] = 0;
        count_before[i] = totals->count[i];
    }
    tally_term(term, size, totals, count_before);
    double lower = qv_max(source.lower, -FLT_MAX) - term->zero;
    double upper = qv_min(source.upper, FLT_MAX) - term->zero;
    double magnitude = qv_min(qv_range_magnitude(source), FLT_MAX) + fabs(term->zero);
    for (size_t i = 0; i < size; i++) {
        double positive = totals->positive[i];
        double negative = totals->negative[i];
        totals->lower[i] += positive * lower + negative * upper;
        totals->upper[i] += positive * upper + negative * lower;
        totals->mass[i] += (positive - negative) * magnitude;
        totals->constant[i] -= (positive + negative) * term->zero;
    }
}

/* Whether every value of a table is a float32, given that every value that it passes on is. */
static bool gives_float32(const struct qv_table *table, bool *passes_on)
{
    for (size_t k = 0; table->level && k < table->pieces; k++) {
        double level = table->level[k];
        double slope = table->slope ? table->slope[k] : 0;
        if (slope == 0 ? level != (float)level : !table->rounds && (fabs(slope) != 1 || level != 0))
            return false;
        *passes_on |= slope != 0 && !table->rounds;
    }
    return true;
}

/* Whether a float32 sum takes a node's values without rounding them. */
static bool holds_float32(const struct qv_graph *graph, qv_id id)
{
    for (const struct qv_node *node = &graph->nodes[id];;
         node = &graph->nodes[qv_node_source(node, 0)]) {
        if (node->integer)
            return qv_range_magnitude(node->range) <= 0x1p24;
        if (node->kind == QV_AFFINE || !qv_graph_float32(graph))
            return true;
        if (node->kind == QV_INPUT || node->kind == QV_LOOP)
            return node->kind == QV_INPUT && graph->input.type != QV_FLOAT64;
        bool passes_on = node->kind == QV_MAX;
        for (size_t k = 0; node->kind == QV_MAP && k < node->map.period; k++) {
            const struct qv_table *table = &node->map.tables[k];
            if (!(k && qv_table_same(table, table - 1)) && !gives_float32(table, &passes_on))
                return false;
        }
        if (!passes_on)
            return true;
    }
}

static bool derive_affine(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    struct qv_affine *affine = &node->affine;
    struct qv_arena scratch = {0};
    size_t size = node->size;
    double *room = QV_NEW(&scratch, double, 7 * size);
    double *constant = QV_NEW(&graph->arena, double, size);
    if (!room || !constant) {
        qv_arena_release(&scratch);
        return too_large(error);
    }
    struct totals totals = {room,           room + size,     room + 2 * size,
                            constant,       room + 3 * size, room + 4 * size,
                            room + 5 * size};
    affine->longest_row = 0;
    for (size_t k = 0; k < affine->term_count; k++) {
        const struct qv_term *term = &affine->terms[k];
        add_term(term, graph->nodes[term->source].range, size, &totals, room + 6 * size);
        affine->longest_row += qv_term_longest_row(term, size);
    }
    node->range = QV_NOTHING;
    affine->constant = constant;
    affine->lean = NULL;
    affine->mass = 0;
    affine->copies = affine->band == 0 && affine->roundings == 0;
    for (size_t i = 0; i < size; i++) {
        double bias = affine->period ? affine->bias[i % affine->period] : 0;
        constant[i] += bias;
        node->range = qv_range_cover(node->range, totals.lower[i] + bias);
        node->range = qv_range_cover(node->range, totals.upper[i] + bias);
        affine->mass = qv_max(affine->mass, totals.mass[i] + fabs(bias));
        affine->copies &= totals.count[i] + (bias != 0) <= 1 && bias == (float)bias;
    }
    qv_arena_release(&scratch);
    for (size_t k = 0; !node->integer && affine->copies && k < affine->term_count; k++)
        affine->copies = holds_float32(graph, affine->terms[k].source);
    if (!node->integer && !affine->copies) {
        double operations = (double)affine->longest_row + affine->roundings;
        double band = affine->mass * expm1((operations + 8) * 0x1p-23) + affine->band +
                      (operations + 1) * 2 * FLT_MIN;
        node->range = (struct qv_range){node->range.lower - band, node->range.upper + band};
    }
    return !node->integer || affine->mass <= MOST_INTEGER_MASS ||
           qv_fail(error, "an integer sum can reach %.3g, beyond the limit of 2^51", affine->mass);
}

static bool check_affine(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    const struct qv_affine *affine = &node->affine;
    if (affine->period && node->size % affine->period)
        return qv_fail(error, "%zu biases do not fit %zu values", affine->period, node->size);
    for (size_t i = 0; i < affine->period; i++)
        if (!(fabs(affine->bias[i]) <= FLT_MAX) || (node->integer && !whole(affine->bias[i])))
            return qv_fail(error, "bias %zu is %g, not a finite %snumber", i, affine->bias[i],
                           node->integer ? "whole " : "");
    if (affine->bits < 0 || affine->bits > (node->integer ? 64 : 0) || affine->headroom < 0 ||
        (affine->headroom && affine->headroom >= affine->bits))
        return qv_fail(error, "the accumulator's width is out of range");
    if (!(affine->band >= 0 && affine->band <= (node->integer ? 0 : FLT_MAX)) ||
        affine->roundings > (node->integer ? 0 : QV_MOST_WEIGHTS))
        return qv_fail(error, "the error band is out of range");
    for (size_t k = 0; k < affine->term_count; k++)
        if (!check_term(graph, node, &affine->terms[k], error))
            return false;
    return derive_affine(graph, node, error);
}

static bool check_map(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    const struct qv_node *source = &graph->nodes[node->map.source];
    if (source->size != node->size)
        return qv_fail(error, "a map of %zu values cannot give %zu", source->size, node->size);
    if (!node->map.period || node->size % node->map.period)
        return qv_fail(error, "%zu tables do not fit %zu values", node->map.period, node->size);
    /* A sum that overflows wraps, and may then be anything that its bits can hold. */
    struct qv_range domain = source->range;
    if (source->kind == QV_AFFINE && source->affine.bits) {
        double half = ldexp(1, source->affine.bits - 1);
        if (domain.lower < -half || domain.upper >= half)
            domain = qv_range_cover(qv_range_cover(domain, -half), half - 1);
    }
    node->integer = true;
    node->range = QV_NOTHING;
    for (size_t k = 0; k < node->map.period; k++) {
        struct qv_table *table = &node->map.tables[k];
        if (k > 0 && qv_table_same(table, table - 1)) {
            *table = table[-1];
            continue;
        }
        if (!qv_table_prepare(table, source->integer, &graph->arena, error))
            return false;
        struct qv_range image = qv_table_image(table, domain);
        double band = qv_table_error(table, domain, true);
        node->integer &= table->integer;
        node->range = qv_range_cover(node->range, image.lower - band);
        node->range = qv_range_cover(node->range, image.upper + band);
    }
    return !node->integer || qv_range_magnitude(node->range) <= MOST_INTEGER_MASS ||
           qv_fail(error, "an integer map goes beyond the limit of 2^51");
}

static bool axis_always_inside(const struct qv_axis *axis)
{
    for (int64_t cell = 0; cell < axis->count; cell++) {
        int64_t begin;
        int64_t end;
        qv_axis_span(axis, cell * axis->stride - axis->pad, &begin, &end);
        if (begin >= end)
            return false;
    }
    return true;
}

static bool check_pool(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    const struct qv_node *source = &graph->nodes[node->pool.source];
    const struct qv_window *window = &node->pool.window;
    if (!check_window(window, source->size, window->channels, node->size, error))
        return false;
    if (!axis_always_inside(&window->y) || !axis_always_inside(&window->x))
        return qv_fail(error, "a window of the maximum lies wholly in the padding");
    node->integer = source->integer;
    node->range = source->range;
    return count_products(graph, (double)node->size * (double)qv_window_taps(window), error);
}

static bool check_loop(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    enum { USUAL_STEPS = 64 };
    return qv_loop_check(graph, node, error) &&
           count_products(graph, USUAL_STEPS * (double)(node->size * node->size), error);
}

bool qv_node_check(struct qv_graph *graph, struct qv_node *node, struct qv_error *error)
{
    if (graph->count >= QV_MOST_NODES)
        return qv_fail(error, "the model has more than the limit of %d nodes", QV_MOST_NODES);
    if (node->size < 1 || node->size > QV_MOST_ELEMENTS)
        return qv_fail(error, "a tensor needs 1 to %d values, not %zu", QV_MOST_ELEMENTS,
                       node->size);
    if (graph->elements + node->size > QV_MOST_GRAPH_ELEMENTS)
        return qv_fail(error, "the tensors hold more than the limit of %d values",
                       QV_MOST_GRAPH_ELEMENTS);
    if ((node->kind == QV_INPUT) != (graph->count == 0))
        return qv_fail(error, "a model has one input, and it comes first");
    if (qv_node_source_count(node) > QV_MOST_TERMS)
        return qv_fail(error, "a sum has more than the limit of %d terms", QV_MOST_TERMS);
    for (size_t k = 0; k < qv_node_source_count(node); k++)
        if (qv_node_source(node, k) >= graph->count)
            return qv_fail(error, "a node reads one that does not come before it");
    switch (node->kind) {
    case QV_INPUT:
        return check_input(node, error);
    case QV_AFFINE:
        return check_affine(graph, node, error);
    case QV_MAP:
        return check_map(graph, node, error);
    case QV_LOOP:
        return check_loop(graph, node, error);
    default:
        return check_pool(graph, node, error);
    }
}
