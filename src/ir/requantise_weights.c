#include "ir/requantise_weights.h"

#include "base/vector.h"
#include "ir/requantise.h"

#include <assert.h>
#include <stdlib.h>

enum { CLIP_CHOICES = 32 };

/* A channel that hardly depends on its source must not get a unit so small that these overflow. */
#define MOST_BIAS 0x1p30
#define MOST_FIXED_WEIGHT 0x1p15

/* Values at a constant distance from each other. */
struct row {
    const double *first;
    size_t count, stride;
};

size_t qv_common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

size_t qv_common_period(size_t a, size_t b)
{
    assert(a > 0 && b > 0);
    return a / qv_common_divisor(a, b) * b;
}

static size_t row_count(const struct qv_term *term, size_t size)
{
    return term->row_start ? size : term->filters;
}

static struct row row_of(const struct qv_term *term, size_t size, size_t index)
{
    if (term->row_start)
        return (struct row){term->weight + term->row_start[index],
                            term->row_start[index + 1] - term->row_start[index], 1};
    return (struct row){term->weight + index, qv_term_longest_row(term, size), term->filters};
}

static struct qv_range row_range(struct row row)
{
    struct qv_range range = {0, 0};
    for (size_t k = 0; k < row.count; k++)
        range = qv_range_cover(range, row.first[k * row.stride]);
    return range;
}

static bool all_multiples(struct row row, double unit, double tolerance)
{
    for (size_t k = 0; k < row.count; k++) {
        double steps = row.first[k * row.stride] / unit;
        if (fabs(steps - nearbyint(steps)) > tolerance * fabs(steps))
            return false;
    }
    return true;
}

/* The largest unit of which the weights are multiples, none more than `most` times; or 0. */
static double exact_unit(struct row row, double most, bool integer)
{
    double largest = qv_range_magnitude(row_range(row));
    for (int steps = 1; largest > 0 && steps <= most; steps++)
        if (all_multiples(row, largest / steps, integer ? 0x1p-48 : 0x1p-22))
            return largest / steps;
    return 0;
}

/* Stored weights may have a zero point, so it is their span that must fit. One bit holds a sign,
 * and there a weight of 0 is no connection. */
static bool row_fits(struct row row, int width, bool integer)
{
    struct qv_range range = row_range(row);
    double span = range.upper - range.lower;
    if (span == 0)
        return true;
    double most = width == 1 ? 1 : (ldexp(1, width) - 0.5) * qv_range_magnitude(range) / span;
    return exact_unit(row, most, integer) > 0;
}

bool qv_weights_fit(const struct qv_node *node, int width)
{
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = &node->affine.terms[t];
        for (size_t r = 0; term->trained && r < row_count(term, node->size); r++)
            if (!row_fits(row_of(term, node->size, r), width, node->integer))
                return false;
    }
    return true;
}

static double largest_weight(int width)
{
    return qv_max(ldexp(1, width - 1) - 1, 1);
}

QV_INLINE double rounding_error(double weight, double unit, double most)
{
    double error = fabs(weight) - unit * qv_min(nearbyint(fabs(weight) / unit), most);
    return error * error;
}

QV_VECTORISED static double squared_error(const double *weight, size_t count, double unit,
                                          double most)
{
    enum { LANES = 8 };
    double part[LANES] = {0};
    size_t first = 0;
    for (; first + LANES <= count; first += LANES) {
#pragma omp simd
        for (size_t lane = 0; lane < LANES; lane++)
            part[lane] += rounding_error(weight[first + lane], unit, most);
    }
    for (; first < count; first++)
        part[first % LANES] += rounding_error(weight[first], unit, most);
    double total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += part[lane];
    return total;
}

/* Of the units that clip at k/32 of the largest weight, the one with the least squared error. */
static double closest_unit(struct row row, int width)
{
    double largest = qv_range_magnitude(row_range(row));
    double most = largest_weight(width);
    double best = 0;
    double least_error = INFINITY;
    for (int k = CLIP_CHOICES; k > 0; k--) {
        double unit = largest * k / CLIP_CHOICES / most;
        double error = squared_error(row.first, row.count, unit, most);
        best = error < least_error ? unit : best;
        least_error = qv_min(error, least_error);
    }
    return best;
}

static double mean_magnitude(struct row row)
{
    double total = 0;
    double count = 0;
    for (size_t k = 0; k < row.count; k++) {
        total += fabs(row.first[k]);
        count += row.first[k] != 0;
    }
    return total / count;
}

struct qv_term qv_term_copy(const struct qv_term *term, size_t size, struct qv_arena *arena)
{
    struct qv_term copy = *term;
    size_t count = qv_term_weight_count(term, size);
    copy.weight = qv_arena_copy(arena, term->weight, count, sizeof *term->weight);
    if (term->row_start) {
        copy.row_start = qv_arena_copy(arena, term->row_start, size + 1, sizeof *term->row_start);
        copy.column = qv_arena_copy(arena, term->column, count, sizeof *term->column);
    }
    return copy;
}

/* Elements share a unit if they share a filter. A factor per element can be repeated to suit. */
static size_t channel_count(const struct qv_node *node)
{
    size_t shared = 0;
    size_t repeated = 1;
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = &node->affine.terms[t];
        if (qv_term_is_each(term))
            repeated = qv_common_period(repeated, term->filters);
        else
            shared = qv_common_divisor(shared, row_count(term, node->size));
    }
    return shared ? shared : repeated;
}

/* The term on the source's view, with a whole number of rows for each channel. */
static struct qv_term rescaled_term(const struct qv_sum_job *job, const struct qv_term *old,
                                    size_t channels, struct qv_arena *kept)
{
    size_t size = job->node->size;
    assert(channels > 0);
    struct qv_view view = job->views[old->source];
    struct qv_term term = qv_term_copy(old, size, kept);
    bool each = qv_term_is_each(old);
    if (each) {
        size_t period = qv_common_period(old->filters, channels);
        term = qv_term_each(0, size, period, QV_NEW(kept, double, period));
        term.trained = old->trained;
    }
    if (qv_arena_failed(kept))
        return term;
    size_t count = qv_term_weight_count(&term, size);
    for (size_t k = 0; k < count; k++)
        ((double *)term.weight)[k] = old->weight[each ? k % old->filters : k] * view.scale;
    term.source = view.id;
    term.zero = (old->zero - view.offset) / view.scale;
    return term;
}

/* One channel's weights from all the terms: those that the width bounds, and where they lie. */
struct channel {
    double *weight;
    double **place;
    size_t count, fixed_from; /* the weights from there on are not bounded */
};

static void gather(const struct qv_sum_job *job, const struct qv_new_sum *sum, size_t index,
                   bool trained, struct channel *channel)
{
    size_t size = job->node->size;
    for (size_t t = 0; t < job->node->affine.term_count; t++) {
        const struct qv_term *term = &sum->terms[t];
        size_t rows = term->trained == trained ? row_count(term, size) : 0;
        for (size_t r = index; r < rows; r += sum->period) {
            struct row row = row_of(term, size, r);
            for (size_t k = 0; k < row.count; k++) {
                channel->place[channel->count] = (double *)&row.first[k * row.stride];
                channel->weight[channel->count++] = row.first[k * row.stride];
            }
        }
    }
}

static double least_unit(const struct qv_sum_job *job, const struct qv_new_sum *sum, size_t index,
                         const struct channel *channel)
{
    struct row fixed = {channel->weight + channel->fixed_from, channel->count - channel->fixed_from,
                        1};
    struct row bias = {sum->bias + index, job->node->size / sum->period, sum->period};
    return qv_max(qv_range_magnitude(row_range(fixed)) / MOST_FIXED_WEIGHT,
                  qv_range_magnitude(row_range(bias)) / MOST_BIAS);
}

/* How far a weight was rounded, in units. */
struct miss {
    double size;
    size_t index;
};

static int larger_first(const void *a, const void *b)
{
    const struct miss *p = a;
    const struct miss *q = b;
    return p->size != q->size ? (p->size < q->size ? 1 : -1) : p->index < q->index ? -1 : 1;
}

/* Keeps the `wanted` largest misses and perhaps a few more, so that there is little to sort. */
static size_t keep_largest(struct miss *misses, size_t count, double wanted)
{
    enum { BINS = 64 };
    size_t held[BINS + 1] = {0};
    for (size_t k = 0; k < count; k++)
        held[(int)qv_min(2 * BINS * misses[k].size, BINS)]++;
    size_t bin = BINS;
    for (size_t above = held[bin]; bin > 0 && (double)above < wanted;)
        above += held[--bin];
    size_t kept = 0;
    for (size_t k = 0; k < count; k++)
        if (2 * BINS * misses[k].size >= (double)bin)
            misses[kept++] = misses[k];
    return kept;
}

/* Rounding errors that share a sign add up, as activations mostly share theirs. So while they sum
 * to more than half a unit, the weight that was nearest to rounding the other way does so. */
static void balance(const struct channel *channel, double unit, double most, struct miss *misses)
{
    double total = 0;
    for (size_t k = 0; k < channel->fixed_from; k++)
        total += qv_clamp(channel->weight[k] / unit, -most - 0.5, most + 0.5) - *channel->place[k];
    double step = total > 0 ? 1 : -1;
    size_t count = 0;
    for (size_t k = 0; k < channel->fixed_from; k++) {
        double size = step * (channel->weight[k] / unit - *channel->place[k]);
        misses[count] = (struct miss){size, k};
        count += (size > 0) & (fabs(*channel->place[k] + step) <= most);
    }
    count = keep_largest(misses, count, fabs(total));
    qsort(misses, count, sizeof *misses, larger_first);
    for (size_t k = 0; k < count && fabs(total) - (double)k > 0.5; k++)
        *channel->place[misses[k].index] += step;
}

/* Returns the unit. */
static double round_channel(const struct qv_sum_job *job, const struct channel *channel,
                            double least, struct miss *misses)
{
    struct row row = {channel->weight, channel->fixed_from, 1};
    bool empty = qv_range_magnitude(row_range(row)) == 0;
    double most = largest_weight(job->width);
    double unit = exact_unit(row, most, job->node->integer);
    bool exact = unit > 0;
    if (!exact && !empty)
        unit = job->width == 1 ? mean_magnitude(row) : closest_unit(row, job->width);
    unit = qv_max(unit, least);
    if (job->whole_units)
        unit = ceil(unit - 0x1p-20);
    unit = unit >= FLT_MIN ? unit : 1;
    for (size_t k = 0; k < channel->count; k++) {
        double weight = channel->weight[k];
        double steps = nearbyint(weight / unit);
        if (k >= channel->fixed_from)
            steps = job->integer ? steps : (float)(weight / unit);
        else if (job->width == 1)
            steps = (weight > 0) - (weight < 0);
        else
            steps = qv_clamp(steps, -most, most);
        *channel->place[k] = steps + 0.0; /* not -0 */
    }
    if (!exact && job->width > 1 && qv_node_is_layer(job->node))
        balance(channel, unit, most, misses);
    return unit;
}

static bool round_weights(const struct qv_sum_job *job, struct qv_new_sum *sum,
                          struct qv_arena *scratch)
{
    size_t size = job->node->size;
    size_t room = 0;
    for (size_t t = 0; t < job->node->affine.term_count; t++)
        room += qv_term_longest_row(&sum->terms[t], size) * row_count(&sum->terms[t], size) /
                sum->period;
    struct channel channel = {QV_NEW(scratch, double, room), QV_NEW(scratch, double *, room), 0, 0};
    struct miss *misses = QV_NEW(scratch, struct miss, room);
    if (qv_arena_failed(scratch))
        return false;
    bool layer = qv_node_is_layer(job->node);
    for (size_t c = 0; c < sum->period; c++) {
        channel.count = 0;
        gather(job, sum, c, layer, &channel);
        channel.fixed_from = channel.count;
        gather(job, sum, c, !layer, &channel);
        sum->unit[c] = round_channel(job, &channel, least_unit(job, sum, c, &channel), misses);
    }
    return true;
}

/* A lone integer term keeps its very weights, as the unit takes up the scale of its source. */
static void keep_weights(const struct qv_sum_job *job, struct qv_new_sum *sum)
{
    const struct qv_affine *affine = &job->node->affine;
    bool lone = job->integer && affine->term_count == 1;
    double unit = lone ? job->views[affine->terms->source].scale : 1;
    for (size_t c = 0; c < sum->period; c++)
        sum->unit[c] = unit;
    for (size_t t = 0; t < affine->term_count; t++) {
        double *weight = (double *)sum->terms[t].weight;
        size_t count = qv_term_weight_count(&sum->terms[t], job->node->size);
        for (size_t k = 0; k < count; k++)
            weight[k] = job->integer ? nearbyint(weight[k] / unit) : (float)weight[k];
    }
}

/* A zero point that the term cannot hold goes into the bias, cell by cell where there is padding.
 */
static bool settle_zero(const struct qv_sum_job *job, struct qv_term *term, double *bias,
                        struct qv_arena *scratch)
{
    if (term->zero == 0 || (job->integer && term->zero == floor(term->zero))) {
        term->zero += 0.0; /* not -0 */
        return true;
    }
    size_t count = job->node->size;
    size_t inputs = (size_t)term->window.y.size * term->window.x.size * term->window.channels;
    for (size_t k = 0; term->row_start && k < term->row_start[count]; k++)
        inputs = term->column[k] < inputs ? inputs : term->column[k] + 1;
    double *source = QV_NEW(scratch, double, inputs);
    if (!source)
        return false;
    for (size_t i = 0; i < inputs; i++)
        source[i] = -term->zero;
    qv_term_apply(term, QV_PRODUCT_DOUBLE, source, bias, count);
    term->zero = 0;
    return true;
}

bool qv_weights_convert(const struct qv_sum_job *job, struct qv_new_sum *sum, struct qv_arena *kept,
                        struct qv_arena *scratch)
{
    const struct qv_affine *affine = &job->node->affine;
    size_t size = job->node->size;
    sum->period = channel_count(job->node);
    sum->terms = QV_NEW(kept, struct qv_term, affine->term_count);
    sum->unit = QV_NEW(scratch, double, sum->period);
    sum->bias = QV_NEW(scratch, double, size);
    for (size_t t = 0; !qv_arena_failed(kept) && t < affine->term_count; t++)
        sum->terms[t] = rescaled_term(job, &affine->terms[t], sum->period, kept);
    if (qv_arena_failed(kept) || qv_arena_failed(scratch))
        return false;
    for (size_t i = 0; affine->period && i < size; i++)
        sum->bias[i] = affine->bias[i % affine->period];
    if (!job->width)
        keep_weights(job, sum);
    else if (!round_weights(job, sum, scratch))
        return false;
    for (size_t i = 0; i < size; i++)
        sum->bias[i] /= sum->unit[i % sum->period];
    for (size_t t = 0; t < affine->term_count; t++)
        if (!settle_zero(job, &sum->terms[t], sum->bias, scratch))
            return false;
    return true;
}
