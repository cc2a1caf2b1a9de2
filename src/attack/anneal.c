/* Annealing on the inputs, with an energy that knows the bins.
 *
 * A move changes one input and follows the neurons that change, as far as they go. The energy is
 * the target's shortfall, which is flat within bins, so each neuron adds a reward for being near
 * the edge at which it would gain. The stretch that is rewarded narrows as the temperature falls,
 * until only sums that made it over their edge count. Steps are taken to be even, which is near
 * enough. */
#include "attack/point.h"
#include "base/simd.h"
#include "ir/hull.h"

#include <string.h>

/* Of the mean worth of an input: the first temperature, and the dearest move that is tried. */
#define HEAT 0.05F
#define DEAREST 0.7F
/* The share of a step that is no longer rewarded at the end. */
#define SHARPENING 0.93F

/* What a group of neurons holds. A neuron's level counts its steps in the direction that costs. */
struct holding {
    float *sum, *level, *reward;
};

struct anneal {
    struct qv_point *point;
    const struct qv_target *target;
    /* The level is sum * scale + offset within [0, top], rounded up where `cost` is not negative.
     */
    float *scale, *offset, *top;
    float *rise, *cost; /* of the value and of the energy, per level */
    struct holding now, trial;
    float steepness;
    size_t level; /* of the target */
    float shortfall;
    size_t touched_count;
    bool rows_touched;
};

static void describe(struct anneal *anneal, size_t v, float gain)
{
    const struct qv_variable *variable = &anneal->point->slice->variables[v];
    const struct qv_table *table = variable->table;
    anneal->scale[v] = anneal->offset[v] = anneal->top[v] = anneal->cost[v] = anneal->rise[v] = 0;
    if (!table)
        return;
    struct qv_corner corners[QV_MOST_CORNERS];
    size_t count = qv_hull_corners(table, variable->range, corners);
    struct qv_corner first = corners[0];
    struct qv_corner last = corners[count - 1];
    double steps = (double)(last.piece - first.piece);
    double begin = qv_table_start(table, first.piece + 1) - (variable->integer ? 0.5 : 0);
    double end = qv_table_start(table, last.piece) - (variable->integer ? 0.5 : 0);
    double width = steps > 1      ? (end - begin) / (steps - 1)
                   : table->level ? (last.x - first.x) / 4
                                  : 1 / qv_rule_slope(&table->rule);
    if (table->slope) {
        /* Lines count as one step that is not rounded, over the part where they rise. */
        begin = table->slope[first.piece] == 0 ? qv_table_start(table, first.piece + 1) : first.x;
        end = table->slope[last.piece] == 0 ? qv_table_start(table, last.piece) : last.x;
        steps = 1;
        width = end - begin;
    }
    if (!(width > 0 && steps > 0))
        return;
    double rise = (last.y - first.y) / steps;
    double direction = gain * rise > 0 ? 1 : -1;
    anneal->scale[v] = (float)(direction / width);
    anneal->offset[v] =
        (float)((variable->sum_centre - (direction > 0 ? begin : end)) * direction / width);
    anneal->top[v] = (float)steps;
    anneal->rise[v] = (float)(direction * rise);
    anneal->cost[v] = table->slope ? -1 : (float)fabs(gain * rise);
}

/* Sets the levels and rewards of a vector of neurons from their sums. */
QV_INLINE void place(const struct anneal *anneal, struct holding holding, size_t v)
{
    qv_vector position =
        qv_within(QV_AT(holding.sum + v) * QV_AT(anneal->scale + v) + QV_AT(anneal->offset + v),
                  qv_all(0), QV_AT(anneal->top + v));
    qv_vector cost = QV_AT(anneal->cost + v);
    qv_vector level = -qv_floor(-position);
    qv_vector nearness = qv_most(1 - (position - level + 1) * anneal->steepness, qv_all(0));
    QV_AT(holding.level + v) = qv_pick(cost < 0, position, level);
    QV_AT(holding.reward + v) = qv_most(cost, qv_all(0)) * nearness;
}

/* Passes a change of one value on to the trial sums and rows that read it. */
QV_INLINE void spread(struct anneal *anneal, size_t variable, float change)
{
    struct qv_point *point = anneal->point;
    const struct qv_slice *slice = point->slice;
    for (size_t use = slice->use_start[variable]; use < slice->use_start[variable + 1]; use++) {
        size_t first = slice->uses[use].first;
        uint64_t *word = &point->waiting[first / QV_WIDTH / 64];
        uint64_t bit = (uint64_t)1 << (first / QV_WIDTH % 64);
        const float *from = *word & bit ? anneal->trial.sum : anneal->now.sum;
        *word |= bit;
        for (size_t part = 0; part < QV_WIDTH; part += QV_FLOATS)
            QV_AT(anneal->trial.sum + first + part) =
                QV_AT(from + first + part) +
                change * QV_AT(slice->forward.weight[slice->uses[use].position] + part);
    }
    if (variable < anneal->target->first_read)
        return;
    anneal->rows_touched = true;
    for (size_t r = 0; r < anneal->target->rows; r++)
        point->trial_row_sum[r] += change * anneal->target->weight[r * slice->count + variable];
}

/* Follows a move through the network. Returns by how much the rewards grow. */
static float try_move(struct anneal *anneal, size_t input, float move)
{
    struct qv_point *point = anneal->point;
    qv_vector growth = {0};
    anneal->touched_count = 0;
    anneal->rows_touched = false;
    spread(anneal, input, move);
    for (size_t word = 0; word * 64 * QV_WIDTH < point->slice->count; word++)
        while (point->waiting[word]) {
            size_t first = (word * 64 + (size_t)__builtin_ctzll(point->waiting[word])) * QV_WIDTH;
            point->waiting[word] &= point->waiting[word] - 1;
            point->touched[anneal->touched_count++] = (uint32_t)first;
            for (size_t v = first; v < first + QV_WIDTH; v += QV_FLOATS) {
                place(anneal, anneal->trial, v);
                growth += QV_AT(anneal->trial.reward + v) - QV_AT(anneal->now.reward + v);
                qv_vector change = (QV_AT(anneal->trial.level + v) - QV_AT(anneal->now.level + v)) *
                                   QV_AT(anneal->rise + v);
                for (unsigned bits = qv_nonzero(change); bits; bits &= bits - 1)
                    spread(anneal, v + (size_t)__builtin_ctz(bits), change[__builtin_ctz(bits)]);
            }
        }
    return qv_total(growth);
}

static void accept(struct anneal *anneal)
{
    for (size_t k = 0; k < anneal->touched_count; k++)
        for (size_t v = anneal->point->touched[k]; v < anneal->point->touched[k] + QV_WIDTH;
             v += QV_FLOATS) {
            QV_AT(anneal->now.sum + v) = QV_AT(anneal->trial.sum + v);
            QV_AT(anneal->now.level + v) = QV_AT(anneal->trial.level + v);
            QV_AT(anneal->now.reward + v) = QV_AT(anneal->trial.reward + v);
        }
}

static float choose_move(const struct qv_point *point, size_t input, bool far, bool coin)
{
    float down = point->lower[input] - point->value[input];
    float up = point->upper[input] - point->value[input];
    float move = up == 0 || (down != 0 && coin) ? down : up;
    if (far)
        return move;
    return point->slice->integer_inputs ? copysignf(ceilf(fabsf(move) / 8), move) : move / 8;
}

/* True as soon as the target seems reached. */
static bool sweep(struct anneal *anneal, const float *gain, float dearest, float temperature,
                  bool far, struct qv_random *random)
{
    struct qv_point *point = anneal->point;
    size_t rows = anneal->target->rows;
    for (size_t v = point->slice->inputs; v < point->slice->count; v += QV_FLOATS)
        place(anneal, anneal->now, v);
    for (size_t input = 0; input < point->slice->inputs; input++) {
        uint64_t bits = qv_random_bits(random);
        float move = choose_move(point, input, far, bits & 1);
        if (move == 0 || gain[input] * move > dearest)
            continue;
        for (size_t r = 0; r < rows; r++)
            point->trial_row_sum[r] = point->row_sum[r];
        float growth = try_move(anneal, input, move);
        size_t level = anneal->level;
        float shortfall = anneal->rows_touched
                              ? qv_target_shortfall(anneal->target, point->trial_row_sum, &level)
                              : anneal->shortfall;
        /* The position of the first set bit is exponentially distributed. */
        float allowed = temperature * 0.7F *
                        ((float)__builtin_clzll(bits | 1) + (float)(bits >> 1 & 255) / 256);
        if (!(shortfall - anneal->shortfall - growth < allowed) && shortfall > 0)
            continue;
        accept(anneal);
        point->value[input] += move;
        memcpy(point->row_sum, point->trial_row_sum, rows * sizeof(float));
        anneal->level = level;
        anneal->shortfall = shortfall;
        if (shortfall <= 0)
            return true;
    }
    return false;
}

float QV_KERNEL(qv_point_anneal)(struct qv_point *point, const struct qv_target *target,
                                 const float *gain, int sweeps, struct qv_random *random)
{
    const struct qv_slice *slice = point->slice;
    float *const *work = point->work;
    struct anneal anneal = {.point = point,
                            .target = target,
                            .scale = work[0],
                            .offset = work[1],
                            .top = work[2],
                            .rise = work[3],
                            .cost = work[4],
                            .now = {point->sum, work[5], work[6]},
                            .trial = {work[7], work[8], work[9]}};
    float worth = 0;
    for (size_t v = 0; v < slice->inputs; v++)
        worth += fabsf(gain[v]) * (point->upper[v] - point->lower[v]) / (float)slice->inputs;
    for (size_t v = slice->inputs; v < slice->count; v++)
        describe(&anneal, v, gain[v]);
    anneal.shortfall = qv_target_shortfall(target, point->row_sum, &anneal.level);
    for (int k = 0; k < sweeps && anneal.shortfall > 0 && !qv_query_expired(slice->query); k++) {
        float done = (float)k / (float)(sweeps - 1);
        anneal.steepness = 1 / (1 - SHARPENING * done);
        if (!sweep(&anneal, gain, DEAREST * worth, HEAT * worth * (1 - done), done < 0.8F, random))
            continue;
        QV_KERNEL(qv_point_round)(point);
        anneal.shortfall = QV_KERNEL(qv_point_finish)(point, target);
    }
    QV_KERNEL(qv_point_round)(point);
    return QV_KERNEL(qv_point_finish)(point, target);
}
