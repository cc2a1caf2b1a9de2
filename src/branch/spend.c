#include "branch/spend.h"

#include <string.h>

/* `weight` holds a vector every QV_WIDTH floats. */
static void spend_on_inputs(const struct qv_tighten_scratch *scratch, struct qv_spend_batch *batch,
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
QV_INLINE qv_vector spend_on_neuron(const struct qv_search *search, struct qv_spend_batch *batch,
                                    size_t v, qv_vector coefficient)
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
static void substitute(struct qv_search *search, struct qv_spend_batch *batch, size_t group)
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
static void substitute_dense(struct qv_search *search, struct qv_spend_batch *batch)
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

static void spend_deep(struct qv_search *search, struct qv_spend_batch *batch)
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

void QV_KERNEL(qv_spend)(struct qv_search *search, struct qv_spend_batch *batch)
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

/* Excesses are rounded down, by more than any later float32 product rounds up. */
void QV_KERNEL(qv_spend_note_inputs)(struct qv_search *search)
{
    struct qv_tighten_scratch *scratch = &search->tighten;
    size_t inputs = search->slice->inputs;
    for (size_t v = 0; v < inputs; v++)
        scratch->slack[v] = (float)search->coefficient[v];
    for (size_t v = 0; v < inputs; v += QV_FLOATS) {
        qv_vector lower = QV_AT(search->box[0] + v);
        qv_vector upper = QV_AT(search->box[1] + v);
        qv_vector c = QV_AT(scratch->slack + v);
        qv_vector slack = qv_magnitude(c) * (upper - lower) * (float)(1 - 4 * QV_UNIT);
        QV_AT(scratch->corner + v) = qv_pick(c < 0, upper, lower);
        QV_AT(scratch->move + v) = qv_pick(c < 0, lower - upper, upper - lower);
        QV_AT(scratch->slack + v) = qv_keep((qv_magnitude(c) > FLT_MIN) & (slack > FLT_MIN), slack);
    }
}

void QV_KERNEL(qv_spend_note_neuron)(struct qv_search *search, size_t v)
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
        neuron->excess[k] = excess > FLT_MIN ? (float)(excess * (1 - 4 * QV_UNIT))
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
