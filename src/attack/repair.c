/* Integer repair: coordinate descent on the squared distances from the bins. A bin that stays
 * missed pushes harder, as in the method of multipliers, which also shakes the point out of local
 * minima. */
#include "attack/point.h"
#include "slice/multiply.h"

/* Bins are aimed at this many grains inside their edges. */
#define MARGIN 1.5F
/* The share of its miss by which a bin pushes harder after a sweep. */
#define PUSH 0.3F

struct repair {
    struct qv_point *point;
    float *lower, *upper; /* what is aimed at */
    float *weight, *push, *residual;
};

QV_INLINE qv_vector residual_at(const struct repair *repair, size_t v, qv_vector sum)
{
    sum += QV_AT(repair->push + v);
    return sum - qv_within(sum, QV_AT(repair->lower + v), QV_AT(repair->upper + v));
}

static float best_move(const struct repair *repair, size_t input)
{
    const struct qv_point *point = repair->point;
    qv_vector slope = {0};
    qv_vector curvature = {0};
    QV_EACH_USE(point->slice, input, v, w, {
        qv_vector residual = QV_AT(repair->residual + v);
        qv_vector weighted = w * QV_AT(repair->weight + v);
        slope += weighted * residual;
        curvature += qv_keep(residual != 0, weighted * w);
    });
    float move = -qv_total(slope) / (qv_total(curvature) + 1e-30F);
    move = point->slice->integer_inputs ? rintf(move) : move;
    return (float)qv_clamp(point->value[input] + move, point->lower[input], point->upper[input]) -
           point->value[input];
}

static bool try_input(struct repair *repair, size_t input)
{
    struct qv_point *point = repair->point;
    float move = best_move(repair, input);
    if (move == 0)
        return false;
    qv_vector change = {0};
    QV_EACH_USE(point->slice, input, v, w, {
        qv_vector before = QV_AT(repair->residual + v);
        qv_vector after = residual_at(repair, v, QV_AT(point->sum + v) + move * w);
        change += (after * after - before * before) * QV_AT(repair->weight + v);
    });
    if (!(qv_total(change) < 0))
        return false;
    point->value[input] += move;
    QV_EACH_USE(point->slice, input, v, w, {
        QV_AT(point->sum + v) += move * w;
        QV_AT(repair->residual + v) = residual_at(repair, v, QV_AT(point->sum + v));
    });
    return true;
}

static bool in_bins(const struct qv_point *point)
{
    for (size_t v = point->slice->inputs; v < point->slice->stage_start[2]; v += QV_FLOATS) {
        qv_vector sum = QV_AT(point->sum + v);
        if (qv_nonzero(sum - qv_within(sum, QV_AT(point->lower + v), QV_AT(point->upper + v))))
            return false;
    }
    return true;
}

static void push_harder(struct repair *repair, float rate)
{
    const struct qv_slice *slice = repair->point->slice;
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v += QV_FLOATS) {
        qv_vector sum = QV_AT(repair->point->sum + v);
        QV_AT(repair->push + v) += rate * (residual_at(repair, v, sum) - QV_AT(repair->push + v));
        QV_AT(repair->residual + v) = residual_at(repair, v, sum);
    }
}

bool QV_KERNEL(qv_point_repair)(struct qv_point *point, int sweeps, struct qv_random *random)
{
    const struct qv_slice *slice = point->slice;
    float *const *work = point->work;
    struct repair repair = {point, work[1], work[2], work[3], work[4], work[5]};
    for (size_t v = slice->inputs; v < slice->stage_start[2]; v += QV_FLOATS) {
        qv_vector grain = QV_AT(slice->grain + v);
        qv_vector lower = QV_AT(point->lower + v);
        qv_vector upper = QV_AT(point->upper + v);
        qv_vector margin = qv_least(MARGIN * grain, (upper - lower) / 2);
        QV_AT(repair.lower + v) = lower + margin;
        QV_AT(repair.upper + v) = upper - margin;
        QV_AT(repair.weight + v) = qv_keep(grain > 0, 1 / (grain * grain));
        QV_AT(repair.push + v) = qv_all(0);
    }
    push_harder(&repair, 0);
    for (int sweep = 0; sweep < sweeps && !in_bins(point); sweep++) {
        size_t input = qv_random_below(random, slice->inputs);
        for (size_t k = 0; k < slice->inputs;
             k++, input = input + 1 < slice->inputs ? input + 1 : 0)
            if (try_input(&repair, input) && in_bins(point))
                return true;
        push_harder(&repair, PUSH);
    }
    return in_bins(point);
}
