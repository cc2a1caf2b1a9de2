/* Turning a node into variables. Its scale is chosen from the ranges that its sources have by then.
 * That only happens in the outermost block, so no later range is wider. */
#include "check/loop.h"

/* What the weights take of 64 bits, the multipliers lack. */
enum { WHOLE_WEIGHT_BITS = 29, REAL_WEIGHT_BITS = 25, MOST_SHIFT = 60, MOST_FINER = 16 };

static int min_int(int a, int b)
{
    return a < b ? a : b;
}

/* The least e with |value| < 2^e. */
static int bits_of(double value)
{
    return qv_dyadic_of(value).exponent + 53;
}

static double largest_of(const double *values, size_t count)
{
    double largest = 0;
    for (size_t k = 0; k < count; k++)
        largest = qv_max(fabs(values[k]), largest);
    return largest;
}

static int scale_of(const struct qv_checker *checker, qv_id node)
{
    return checker->variables[checker->nodes[node].values].scale;
}

/* At which the constants of a sum still fit. */
static int finest_precision(const struct qv_node *node)
{
    return min_int(QV_MOST_SCALE, 96 - bits_of(largest_of(node->affine.constant, node->size)));
}

/* The equations of a sum are held in units of 2^-precision. */
static int choose_precision(const struct qv_checker *checker, const struct qv_node *node)
{
    const struct qv_affine *affine = &node->affine;
    int precision = finest_precision(node);
    int bits = node->integer ? WHOLE_WEIGHT_BITS : REAL_WEIGHT_BITS;
    int exact = 0; /* at which whole weights stay whole */
    for (const struct qv_term *term = affine->terms; term < affine->terms + affine->term_count;
         term++) {
        int scale = scale_of(checker, term->source);
        double largest = largest_of(term->weight, qv_term_weight_count(term, node->size));
        precision = min_int(precision, scale + bits - bits_of(largest));
        exact = scale > exact ? scale : exact;
    }
    return node->integer ? min_int(precision, exact) : precision;
}

/* A nearly dead neuron would drown in the rounding that suits its neighbours, so each filter of a
 * real layer gets the bits that its own weights leave room for. They are kept in `shift`. */
static int refine_filters(struct qv_checker *checker, qv_id id, int precision)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    const struct qv_term *term = node->affine.terms;
    if (node->integer || node->affine.term_count != 1 || term->row_start)
        return 0;
    double *largest = QV_NEW(&checker->arena, double, term->filters);
    size_t count = qv_term_weight_count(term, node->size);
    for (size_t k = 0; largest && k < count; k += term->filters)
        for (size_t f = 0; f < term->filters; f++)
            largest[f] = qv_max(fabs(term->weight[k + f]), largest[f]);
    int finest = min_int(precision + MOST_FINER, finest_precision(node));
    int most = 0;
    for (size_t i = 0; largest && i < node->size; i++) {
        int own = scale_of(checker, term->source) + REAL_WEIGHT_BITS -
                  bits_of(largest[i % term->filters]);
        int finer = min_int(own, finest) - precision;
        checker->variables[qv_check_element(checker, id, i)].shift = finer;
        most = finer > most ? finer : most;
    }
    return most;
}

/* Each weight is within a half of its true value. A convolution's come out filter by filter. */
static int32_t *round_weights(struct qv_checker *checker, qv_id id, const struct qv_term *term,
                              int precision, int32_t *widest)
{
    size_t count = qv_term_weight_count(term, checker->graph->nodes[id].size);
    size_t filters = term->row_start ? 1 : term->filters;
    size_t length = count / filters;
    int32_t *weights = QV_NEW(&checker->arena, int32_t, count);
    bool rounded = false;
    for (size_t f = 0; weights && f < filters; f++) {
        int finer = checker->variables[qv_check_element(checker, id, f)].shift;
        double factor = qv_two_to(precision + finer - scale_of(checker, term->source));
        for (size_t k = 0; k < length; k++) {
            double weight = term->weight[k * filters + f];
            int32_t whole = (int32_t)rint(weight * factor);
            rounded |= whole != weight * factor || (whole == 0 && weight != 0);
            weights[f * length + k] = whole;
            *widest = whole > *widest ? whole : -whole > *widest ? -whole : *widest;
        }
    }
    checker->nodes[id].rounded_weights |= rounded;
    return weights;
}

static size_t append_run(struct qv_weight_run *runs, size_t count, struct qv_weight_run run)
{
    if (count && runs[count - 1].first + runs[count - 1].length == run.first &&
        runs[count - 1].weight + runs[count - 1].length == run.weight) {
        runs[count - 1].length += run.length;
        return count;
    }
    runs[count] = run;
    return count + 1;
}

static size_t append_term(const struct qv_checker *checker, const struct qv_term *term,
                          const int32_t *weights, size_t i, struct qv_weight_run *runs,
                          size_t count)
{
    uint32_t source = checker->nodes[term->source].values;
    if (term->row_start) {
        for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
            count = append_run(runs, count,
                               (struct qv_weight_run){source + term->column[k], 1, weights + k});
        return count;
    }
    const struct qv_window *window = &term->window;
    uint32_t depth = window->channels / term->groups;
    uint32_t filter = (uint32_t)i % term->filters;
    source += filter / (term->filters / term->groups) * depth;
    weights += filter * qv_window_taps(window) * depth;
    for (struct qv_tap tap = qv_tap_first(window, i / term->filters); tap.valid;
         qv_tap_next(window, &tap))
        count = append_run(runs, count,
                           (struct qv_weight_run){source + (uint32_t)tap.source, depth,
                                                  weights + tap.index * depth});
    return count;
}

/* How often one row of a term can name the same variable. */
static size_t repeats_in(const struct qv_term *term, size_t size)
{
    for (size_t i = 0; term->row_start && i < size; i++)
        for (size_t k = term->row_start[i] + 1; k < term->row_start[i + 1]; k++)
            if (term->column[k] <= term->column[k - 1])
                return qv_term_longest_row(term, size);
    return 1;
}

/* A variable of a convolution's source meets each tap of each filter in its group once. */
static int64_t count_readers(const struct qv_node *node)
{
    size_t readers = 0;
    for (const struct qv_term *term = node->affine.terms;
         term < node->affine.terms + node->affine.term_count; term++)
        readers += term->row_start ? node->size
                                   : qv_window_taps(&term->window) * (term->filters / term->groups);
    return readers < node->size ? (int64_t)readers : 0;
}

static bool lay_rows(struct qv_checker *checker, qv_id id, int precision)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    const struct qv_affine *affine = &node->affine;
    const int32_t *weights[QV_MOST_TERMS];
    int64_t widest = 0;
    int64_t readers = count_readers(node);
    size_t most_runs = 0;
    for (size_t t = 0; t < affine->term_count; t++) {
        const struct qv_term *term = &affine->terms[t];
        int32_t own = 0;
        weights[t] = round_weights(checker, id, term, precision, &own);
        widest += own * (int64_t)repeats_in(term, node->size);
        most_runs += term->row_start ? term->row_start[node->size]
                                     : node->size * qv_window_taps(&term->window);
    }
    struct qv_weight_run *runs = QV_NEW(&checker->arena, struct qv_weight_run, most_runs);
    if (qv_arena_failed(&checker->arena))
        return qv_fail_memory(checker->error);
    for (size_t i = 0; i < node->size; i++) {
        struct qv_check_variable *sum = &checker->variables[qv_check_element(checker, id, i)];
        size_t count = 0;
        for (size_t t = 0; t < affine->term_count; t++)
            count = append_term(checker, &affine->terms[t], weights[t], i, runs, count);
        sum->now.role = QV_ROLE_SUM;
        sum->runs = runs;
        sum->run_count = (uint32_t)count;
        sum->widest = widest;
        sum->readers = readers;
        sum->bias = qv_times_floor(affine->constant[i], 1, precision + sum->shift);
        runs += count;
    }
    return true;
}

static bool too_large(struct qv_checker *checker, qv_id id)
{
    return qv_reject(checker, "the ranges of node %u are too large for the checker's fixed point",
                     id);
}

static bool lay_sums(struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    int precision = choose_precision(checker, node);
    struct qv_row_sums *sums = QV_NEW(&checker->arena, struct qv_row_sums, node->size);
    if (precision < 0)
        return too_large(checker, id);
    int most_shift = MOST_SHIFT - refine_filters(checker, id, precision);
    if (!lay_rows(checker, id, precision))
        return false;
    qv_wide mass = 0;
    for (size_t i = 0; i < node->size; i++) {
        uint32_t v = qv_check_element(checker, id, i);
        int finer = checker->variables[v].shift;
        sums[i] = qv_check_sum_row(checker, v, precision + finer);
        mass = qv_wide_max(mass, qv_shift_ceiling(sums[i].mass + sums[i].band, -finer));
    }
    int shift = min_int(qv_wide_bits(mass) - QV_FIXED_BITS, min_int(precision, most_shift));
    shift = shift < 0 ? 0 : shift;
    if (mass >> shift >= QV_FIXED_LIMIT / 4)
        return too_large(checker, id);
    for (size_t i = 0; i < node->size; i++) {
        uint32_t v = qv_check_element(checker, id, i);
        checker->variables[v].scale = precision - shift;
        int own = checker->variables[v].shift += shift;
        checker->variables[v].now.band = sums[i].band;
        qv_check_narrow(checker, v, qv_shift_floor(sums[i].lower - sums[i].band, -own),
                        qv_shift_ceiling(sums[i].upper + sums[i].band, -own));
    }
    return true;
}

static bool lay_neurons(struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    struct qv_neuron_notes *notes = QV_NEW(&checker->arena, struct qv_neuron_notes, node->size);
    if (!notes)
        return qv_fail_memory(checker->error);
    /* A guess, as every value of a neuron is held against the limit. */
    double largest = node->integer;
    for (size_t i = 0; i < node->size; i++) {
        struct qv_range source =
            qv_check_range(checker, qv_check_element(checker, node->map.source, i));
        largest =
            qv_max(qv_range_magnitude(qv_table_image(qv_node_table(node, i), source)), largest);
    }
    int scale = min_int(QV_FIXED_BITS - bits_of(largest == 0 ? 1 : largest), QV_MOST_SCALE);
    for (size_t i = 0; i < node->size; i++) {
        uint32_t v = qv_check_element(checker, id, i);
        struct qv_check_variable *neuron = &checker->variables[v];
        neuron->now.role = QV_ROLE_NEURON;
        neuron->scale = scale < 0 ? 0 : scale;
        neuron->source = qv_check_element(checker, node->map.source, i);
        neuron->table = qv_node_table(node, i);
        neuron->notes = &notes[i];
        qv_check_step(checker, v);
    }
    return true;
}

static bool lay_peaks(struct qv_checker *checker, qv_id id)
{
    const struct qv_node *node = &checker->graph->nodes[id];
    for (uint32_t v = checker->nodes[id].first; v < qv_check_element(checker, id, node->size);
         v++) {
        checker->variables[v].scale = scale_of(checker, node->pool.source);
        if (v >= checker->nodes[id].values) {
            checker->variables[v].now.role = QV_ROLE_PEAK;
            qv_check_step(checker, v);
        }
    }
    return true;
}

bool qv_check_lay_node(struct qv_checker *checker)
{
    qv_id id = checker->reached++;
    const struct qv_node *node = &checker->graph->nodes[id];
    for (uint32_t v = checker->nodes[id].first; v < qv_check_element(checker, id, node->size);
         v++) {
        checker->variables[v] =
            (struct qv_check_variable){.now = {.stamp = ++checker->clock, .fence = QV_EVERYTHING},
                                       .node = id,
                                       .integer = node->integer};
        /* The first range of each lies within these. */
        checker->lower[v] = -QV_FIXED_LIMIT;
        checker->upper[v] = QV_FIXED_LIMIT;
    }
    switch (node->kind) {
    case QV_AFFINE:
        return lay_sums(checker, id);
    case QV_MAP:
        return lay_neurons(checker, id);
    case QV_MAX:
        return lay_peaks(checker, id);
    case QV_LOOP:
        return qv_check_lay_loop(checker, id);
    default:
        return qv_reject(checker, "the checker has no rule for node %u", id);
    }
}
