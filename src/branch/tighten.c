/* Shrinking every sum's range from the dual gap.
 *
 * Call a variable's excess what it adds to the confirmed bound beyond its least. In a
 * counterexample the excesses, none negative, add up to at most the gap G = -bound. So for a
 * direction e = +1 or -1 and any price t >= 0, e * sum + t * own excess <= t * G + max of (e * sum
 * - t * the earlier variables' excesses). Pass any part of each earlier neuron's coefficient on to
 * its sum, down to the inputs, and the maximum splits into one per variable. This is again a bound
 * from multipliers: t times the node's, plus what was passed on. For a first sum nothing is, so the
 * triple (variable, e, t) records it.
 *
 * The sums here are in float32, with their rounding errors bounded in `narrow`. */
#include "base/simd.h"
#include "branch/search.h"

#include <string.h>

/* Float32's unit of rounding, doubled to cover higher orders. */
#define UNIT 0x1p-23

/* The share of the gap that a price aims to spend on earlier variables; the neuron needs the rest.
 */
#define AIM 0.7F
#define DEEP_AIM 0.85F

/* A deep stage that narrows by less than this share sits out some rounds. */
#define WORTHWHILE 0.005
enum { LONGEST_PAUSE = 12 };

/* QV_FLOATS sums. First sums are bounded in both directions at once. The lanes of a deep batch each
 * have one direction, which is folded into their coefficients, and use index 1 alone. */
struct batch {
    qv_vector price[2];
    qv_vector most[2];  /* the maximum above, less t * G */
    qv_vector spent[2]; /* the excess at that maximum */
    qv_vector size;     /* of all that was added up */
    size_t variable[QV_FLOATS];
    int count;
    bool deep;
    double addends;
};

/* Lane k of a deep batch goes down if k is even, and up if it is odd. */
static int side_of(const struct batch *batch, int lane, int e)
{
    return batch->deep ? lane & 1 : e;
}

/* `weight` holds a vector every QV_WIDTH floats. */
static void spend_on_inputs(const struct qv_tighten_scratch *scratch, struct batch *batch,
                            const uint32_t *column, const float *weight, size_t count)
{
    qv_vector start = {0};
    qv_vector most[2] = {{0}};
    qv_vector spent[2] = {{0}};
    qv_vector price[2] = {batch->price[0], batch->price[1]};
    for (size_t k = 0; k < count; k++) {
        qv_vector w = QV_AT(weight + k * QV_WIDTH);
        qv_vector slack = qv_all(scratch->slack[column[k]]);
        qv_vector change = w * scratch->move[column[k]];
        qv_vector down = -change - price[0] * slack;
        qv_vector up = change - price[1] * slack;
        start += w * scratch->corner[column[k]];
        qv_add_where_positive(down, &most[0], down, &spent[0], slack);
        qv_add_where_positive(up, &most[1], up, &spent[1], slack);
    }
    for (int e = 0; e < 2; e++) {
        batch->most[e] += most[e] + (e ? start : -start);
        batch->spent[e] += spent[e];
    }
    batch->addends += (double)count + 2;
}

/* Returns what the neuron passes on to its sum. A coefficient that works against the node's own
 * undoes that first, at the node's slope; the rest follows the hull at the middle of the range. */
QV_INLINE qv_vector spend_on_neuron(const struct qv_search *search, struct batch *batch, size_t v,
                                    qv_vector coefficient)
{
    const struct qv_priced *neuron = &search->tighten.neurons[v];
    qv_vector own = batch->price[1] * neuron->gain;
    qv_vector undone = qv_within(coefficient, qv_least(own, qv_all(0)), qv_most(own, qv_all(0)));
    qv_vector through = undone * neuron->slope +
                        (coefficient - undone) * qv_pick(coefficient > 0, qv_all(neuron->middle[1]),
                                                         qv_all(neuron->middle[0]));
    qv_vector most = qv_all(-FLT_MAX);
    qv_vector spent = {0};
    for (size_t k = 0; k < search->outlines[v].count; k++) {
        qv_vector value = coefficient * neuron->y[k] - through * neuron->x[k] -
                          batch->price[1] * neuron->excess[k];
        spent = qv_pick(value > most, qv_all(neuron->excess[k]), spent);
        most = qv_most(most, value);
    }
    batch->most[1] +=
        most + qv_magnitude(coefficient) * neuron->deviation + qv_magnitude(through) * neuron->band;
    batch->spent[1] += spent;
    batch->size +=
        qv_magnitude(coefficient) * neuron->value_size + qv_magnitude(through) * neuron->sum_size;
    batch->addends += 3;
    return through;
}

QV_INLINE float *reach(struct qv_tighten_scratch *scratch, size_t v)
{
    size_t group = v / QV_WIDTH;
    if (!scratch->reached[group]) {
        scratch->reached[group] = true;
        for (size_t k = 0; k < QV_WIDTH; k++)
            QV_AT(scratch->coefficient[group * QV_WIDTH + k]) = qv_all(0);
    }
    return scratch->coefficient[v];
}

/* Replaces one group of neurons by their rests and their sums. */
static void substitute(struct qv_search *search, struct batch *batch, size_t group)
{
    struct qv_tighten_scratch *scratch = &search->tighten;
    const struct qv_tiles *tiles = &search->slice->forward;
    qv_vector through[QV_WIDTH];
    unsigned any = 0;
    for (size_t n = 0; n < QV_WIDTH; n++) {
        size_t v = group * QV_WIDTH + n;
        qv_vector coefficient = QV_AT(scratch->coefficient[v]);
        through[n] =
            qv_nonzero(coefficient) ? spend_on_neuron(search, batch, v, coefficient) : coefficient;
        any |= qv_nonzero(through[n]);
    }
    for (size_t k = tiles->start[group]; any && k < tiles->start[group + 1]; k++) {
        float *target = reach(scratch, tiles->column[k]);
        qv_vector part[2] = {QV_AT(target), {0}};
#pragma GCC unroll 16
        for (size_t n = 0; n < QV_WIDTH; n++)
            part[n % 2] += tiles->weight[k][n] * through[n];
        QV_AT(target) = part[0] + part[1];
    }
}

/* The same for all of a dense first stage at once, which can leave out the neurons that pass
 * nothing on. It ends the batch. */
static void substitute_dense(struct qv_search *search, struct batch *batch)
{
    enum { BLOCK = 8 };
    const struct qv_slice *slice = search->slice;
    struct qv_tighten_scratch *scratch = &search->tighten;
    qv_floats *through = scratch->coefficient + slice->inputs;
    uint32_t *rows = search->relax.changed;
    size_t count = 0;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v++) {
        qv_vector coefficient = QV_AT(scratch->coefficient[v]);
        if (!scratch->reached[v / QV_WIDTH] || !qv_nonzero(coefficient))
            continue;
        QV_AT(through[count]) = spend_on_neuron(search, batch, v, coefficient);
        rows[count] = (uint32_t)(v - slice->inputs);
        count += qv_nonzero(QV_AT(through[count])) != 0;
    }
    memset(scratch->reached, 0, slice->stage_start[2] / QV_WIDTH);
    for (size_t v = 0; v < slice->inputs; v += BLOCK) {
        const qv_floats *weight = slice->backward.weight + slice->backward.start[v / QV_WIDTH];
        qv_vector sum[BLOCK] = {{0}};
        for (size_t k = 0; k < count; k++) {
            const float *w = weight[rows[k]] + v % QV_WIDTH;
#pragma GCC unroll 8
            for (size_t b = 0; b < BLOCK; b++)
                sum[b] += w[b] * QV_AT(through[k]);
        }
#pragma GCC unroll 8
        for (size_t b = 0; b < BLOCK; b++)
            QV_AT(scratch->coefficient[v + b]) = sum[b];
    }
    spend_on_inputs(scratch, batch, scratch->identity, scratch->coefficient[0], slice->inputs);
}

static void spend_deep(struct qv_search *search, struct batch *batch)
{
    const struct qv_slice *slice = search->slice;
    struct qv_tighten_scratch *scratch = &search->tighten;
    const struct qv_tiles *tiles = &slice->forward;
    for (int lane = 0; lane < batch->count; lane++) {
        size_t v = batch->variable[lane];
        for (size_t k = tiles->start[v / QV_WIDTH]; k < tiles->start[v / QV_WIDTH + 1]; k++)
            if (tiles->weight[k][v % QV_WIDTH] != 0)
                reach(scratch, tiles->column[k])[lane] =
                    tiles->weight[k][v % QV_WIDTH] * (lane & 1 ? 1.0F : -1.0F);
    }
    for (size_t group = batch->variable[batch->count - 1] / QV_WIDTH; group-- > 0;) {
        if (slice->dense && group * QV_WIDTH < slice->stage_start[2]) {
            substitute_dense(search, batch);
            return;
        }
        if (!scratch->reached[group])
            continue;
        size_t end = group + 1;
        if (group * QV_WIDTH >= slice->inputs) {
            substitute(search, batch, group);
        } else {
            while (group > 0 && scratch->reached[group - 1])
                group--;
            spend_on_inputs(scratch, batch, scratch->identity + group * QV_WIDTH,
                            scratch->coefficient[group * QV_WIDTH], (end - group) * QV_WIDTH);
        }
        memset(scratch->reached + group, 0, end - group);
    }
}

static void spend(struct qv_search *search, struct batch *batch)
{
    const struct qv_tiles *tiles = &search->slice->forward;
    size_t v = batch->variable[0];
    const uint32_t *start = tiles->start + v / QV_WIDTH;
    batch->most[0] = batch->most[1] = batch->spent[0] = batch->spent[1] = batch->size = qv_all(0);
    batch->addends = search->tighten.longest;
    if (!batch->deep)
        spend_on_inputs(&search->tighten, batch, tiles->column + start[0],
                        (const float *)(tiles->weight + start[0]) + v % QV_WIDTH,
                        start[1] - start[0]);
    else
        spend_deep(search, batch);
}

static bool narrow(struct qv_search *search, const struct batch *batch, int lane)
{
    size_t v = batch->variable[lane];
    const struct qv_variable *variable = &search->slice->variables[v];
    if (search->outlines[v].first == search->outlines[v].last || batch->addends * UNIT > 0.25)
        return true;
    /* Every float32 result above errs by a share of the magnitudes that went into it, and by a
     * little more where it underflows. */
    double error = batch->addends * (UNIT * (batch->size[lane] + 3 * variable->mass) + 0x1p-60);
    for (int e = batch->deep; e < 2; e++) {
        double price = batch->price[e][lane];
        qv_trim(search, v, side_of(batch, lane, e) ? 1 : -1, price,
                -price * search->state->bound * (1 + UNIT) + batch->most[e][lane] + error +
                    variable->band);
    }
    return !qv_range_empty(search->range[v]);
}

/* The best price spends the gap. It is remembered as price * sqrt(gap), which stays much the
 * same as the gap shrinks. */
static bool bound_batch(struct qv_search *search, struct batch *batch)
{
    float gap = (float)qv_max(-search->state->bound, 1e-20);
    qv_vector usual = qv_all(1);
    bool known = true;
    for (int lane = 0; lane < QV_FLOATS; lane++) {
        size_t v = batch->variable[lane < batch->count ? lane : 0];
        usual[lane] = search->spread[v];
        known &= search->price[0][v] > 0;
        for (int e = 0; e < 2; e++)
            batch->price[e][lane] = search->price[side_of(batch, lane, e)][v] / sqrtf(gap);
    }
    usual *= sqrtf(0.3F / search->temperature / gap);
    for (int e = 0; e < 2; e++)
        batch->price[e] = qv_pick(batch->price[e] > 0, batch->price[e], usual);
    for (int tries = known ? 1 : 3; tries > 0; tries--) {
        spend(search, batch);
        for (int lane = 0; lane < batch->count; lane++)
            if (!narrow(search, batch, lane))
                return false;
        for (int e = 0; e < 2; e++) {
            qv_vector factor =
                qv_within(qv_root(batch->spent[e] / ((batch->deep ? DEEP_AIM : AIM) * gap)),
                          qv_all(0.25F), qv_all(2));
            batch->price[e] = qv_within(batch->price[e] * factor, usual / 65536, usual * 256);
        }
    }
    for (int e = batch->deep; e < 2; e++)
        for (int lane = 0; lane < batch->count; lane++)
            search->price[side_of(batch, lane, e)][batch->variable[lane]] =
                batch->price[e][lane] * sqrtf(gap);
    return true;
}

/* Excesses are rounded down, by more than any later float32 product rounds up. */
static void measure_inputs(struct qv_search *search)
{
    struct qv_tighten_scratch *scratch = &search->tighten;
    size_t inputs = search->slice->inputs;
    for (size_t v = 0; v < inputs; v++)
        scratch->slack[v] = (float)search->coefficient[v];
    for (size_t v = 0; v < inputs; v += QV_FLOATS) {
        qv_vector lower = QV_AT(search->box[0] + v);
        qv_vector upper = QV_AT(search->box[1] + v);
        qv_vector c = QV_AT(scratch->slack + v);
        qv_vector slack = qv_magnitude(c) * (upper - lower) * (float)(1 - 4 * UNIT);
        QV_AT(scratch->corner + v) = qv_pick(c < 0, upper, lower);
        QV_AT(scratch->move + v) = qv_pick(c < 0, lower - upper, upper - lower);
        QV_AT(scratch->slack + v) = qv_keep((qv_magnitude(c) > FLT_MIN) & (slack > FLT_MIN), slack);
    }
}

static void measure_neuron(struct qv_search *search, size_t v)
{
    struct qv_priced *neuron = &search->tighten.neurons[v];
    const struct qv_variable *variable = &search->slice->variables[v];
    const struct qv_outline *outline = &search->outlines[v];
    const struct qv_shape_group *shape = &search->shapes[v / QV_WIDTH];
    double g = search->coefficient[v];
    double q = search->multiplier[v];
    struct qv_corner size = {0};
    for (size_t k = 0; k < outline->count; k++) {
        struct qv_corner corner = outline->corner[k];
        /* The outline may be newer than the bound, and then a corner can lie a little below it. */
        double excess = g * corner.y - q * corner.x - search->least[v] +
                        fabs(g) * (outline->counted - outline->deviation);
        neuron->x[k] = (float)corner.x;
        neuron->y[k] = (float)corner.y;
        neuron->excess[k] = excess > FLT_MIN ? (float)(excess * (1 - 4 * UNIT))
                            : excess < 0     ? (float)(2 * excess) - FLT_MIN
                                             : 0;
        size.x = qv_max(size.x, fabs(corner.x));
        size.y = qv_max(size.y, fabs(corner.y));
    }
    neuron->deviation = (float)outline->deviation;
    neuron->band = (float)variable->band;
    neuron->value_size = (float)(2 * (size.y + outline->deviation));
    neuron->sum_size = (float)(2 * (size.x + variable->band) + 3 * variable->mass);
    size_t lane = v % QV_WIDTH;
    for (int side = 0; side < 2; side++) {
        float middle =
            (shape->vertex[side][0][lane] + shape->vertex[side][QV_VERTICES - 1][lane]) / 2;
        size_t edge = 0;
        while (edge + 2 < QV_VERTICES && shape->vertex[side][edge + 1][lane] < middle)
            edge++;
        neuron->middle[side] = shape->slope[side][edge][lane];
    }
    float first = shape->slope[g < 0][0][lane];
    float last = shape->slope[g < 0][QV_VERTICES - 2][lane];
    neuron->gain = (float)g;
    neuron->slope = g != 0 ? (float)qv_clamp(q / g, qv_min(first, last), qv_max(first, last)) : 0;
}

static bool tighten_first_stage(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    struct batch batch = {.count = QV_FLOATS};
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v += QV_FLOATS) {
        bool open = false;
        for (size_t lane = 0; lane < QV_FLOATS; lane++) {
            batch.variable[lane] = v + lane;
            open |= search->outlines[v + lane].first != search->outlines[v + lane].last;
        }
        if (open && !bound_batch(search, &batch))
            return false;
    }
    return true;
}

/* A deep sum is dear to bound, and gains from it where it straddles a clamp or a kink. */
static bool bends(const struct qv_search *search, size_t v)
{
    const struct qv_outline *outline = &search->outlines[v];
    if (outline->first == outline->last)
        return false;
    return outline->first == 0 || outline->last + 1 == search->slice->variables[v].table->pieces;
}

static double width_of_stage(const struct qv_search *search, size_t stage)
{
    double width = 0;
    for (size_t v = search->slice->stage_start[stage]; v < search->slice->stage_start[stage + 1];
         v++)
        if (bends(search, v))
            width += (search->range[v].upper - search->range[v].lower) / search->spread[v];
    return width;
}

static bool tighten_deep_stage(struct qv_search *search, size_t stage)
{
    const size_t *start = search->slice->stage_start;
    struct batch batch = {.deep = true};
    for (size_t v = start[stage]; v < start[stage + 1]; v++) {
        for (int e = 0; e < 2 && bends(search, v); e++)
            batch.variable[batch.count++] = v;
        if (batch.count == QV_FLOATS || (batch.count && v + 1 == start[stage + 1])) {
            if (qv_query_expired(search->slice->query))
                return true;
            if (!bound_batch(search, &batch))
                return false;
            batch.count = 0;
        }
    }
    return true;
}

static bool tighten_unless_paused(struct qv_search *search, size_t stage)
{
    if (!qv_shape_stage(search, stage - 1))
        return false;
    for (size_t v = search->slice->stage_start[stage - 1]; v < search->slice->stage_start[stage];
         v++)
        measure_neuron(search, v);
    struct qv_pause *pause = &search->tighten.pauses[stage];
    if (pause->left > 0 && search->state->depth > 0) {
        pause->left--;
        return true;
    }
    double before = width_of_stage(search, stage);
    if (!tighten_deep_stage(search, stage))
        return false;
    bool paid = width_of_stage(search, stage) < before * (1 - WORTHWHILE);
    pause->left = pause->length =
        paid ? pause->length / 2 : pause->length + (pause->length < LONGEST_PAUSE);
    return true;
}

bool QV_KERNEL(qv_tighten)(struct qv_search *search)
{
    if (!(search->state->bound > -0x1p60))
        return true;
    if (search->state->input_splits && !qv_trim_inputs(search))
        return false;
    measure_inputs(search);
    bool inhabited = tighten_first_stage(search);
    for (size_t stage = 2; inhabited && stage < search->slice->stage_count; stage++)
        inhabited = tighten_unless_paused(search, stage);
    return inhabited;
}
