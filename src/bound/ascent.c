/* A step substitutes backwards through the current lines, which shows the best corner of the input
 * box and the side of each neuron that counts. It then goes forwards from that corner along those
 * lines, to the relaxation's optimum. How far another line of a neuron lies from the current one
 * there is the gradient of the bound.
 *
 * FastC2V takes one step, and swaps in every cut that the point violates. Otherwise the slopes, the
 * cuts and their weights all move a little at each step: that is projected subgradient ascent on
 * the dual of the linear program. The gradient of a cut's shares is the point itself, so the sum of
 * the points so far serves as the keys of all cuts, and no cut is ever stored. */
#include "bound/ascent.h"

#include "base/clock.h"
#include "cut/hinge.h"

/* The first step moves a slope or a weight by this share of its range. Later ones shrink to 0. */
#define FIRST_RATE 0.3F
/* FastC2V's keys, as a multiple of its point. */
#define LEAP_RATE 2.0F
/* A point on a line can lie outside its range; beyond this it counts no more in a key. */
#define FARTHEST 2.0F

/* One vector of lanes, and the length of the current step. */
struct pass {
    const struct qv_bound_ascent *ascent;
    size_t lane;
    qv_vector *value, *coefficient;
    struct qv_cut_keys keys;
    bool leap; /* FastC2V */
    float rate;
    float novelty; /* this step's part in a running mean */
};

#define OWN(lanes) QV_AT((lanes) + pass->lane)

/* A gradient over its typical size, from a running mean of its squares. */
QV_INLINE qv_vector normalised(const struct pass *pass, qv_vector gradient, float *spread)
{
    qv_vector mean = OWN(spread);
    OWN(spread) = mean += pass->novelty * (gradient * gradient + 1e-12F - mean);
    return gradient / qv_root(mean);
}

QV_INLINE qv_vector take_coefficient(const struct pass *pass, uint32_t element)
{
    qv_vector coefficient = pass->coefficient[element];
    pass->coefficient[element] = qv_all(0);
    return coefficient;
}

QV_INLINE void pull_sums(const struct pass *pass, const struct qv_sketch_sums *sums)
{
    qv_vector g[QV_SKETCH_ROWS];
#pragma GCC unroll 8
    for (size_t r = 0; r < QV_SKETCH_ROWS; r++)
        g[r] = take_coefficient(pass, sums->row[r]);
    qv_vector *coefficient = pass->coefficient;
    const uint32_t *column = sums->column;
    const float(*weight)[QV_SKETCH_ROWS] = sums->weight;
    for (size_t k = 0, count = sums->count; k < count; k++) {
        qv_vector total = coefficient[column[k]];
#pragma GCC unroll 8
        for (size_t r = 0; r < QV_SKETCH_ROWS; r++)
            total += weight[k][r] * g[r];
        coefficient[column[k]] = total;
    }
}

QV_INLINE void push_sums(const struct pass *pass, const struct qv_sketch_sums *sums)
{
    qv_vector total[QV_SKETCH_ROWS];
#pragma GCC unroll 8
    for (size_t r = 0; r < QV_SKETCH_ROWS; r++)
        total[r] = qv_all(sums->bias[r]);
    for (size_t k = 0; k < sums->count; k++) {
        qv_vector x = pass->value[sums->column[k]];
#pragma GCC unroll 8
        for (size_t r = 0; r < QV_SKETCH_ROWS; r++)
            total[r] += sums->weight[k][r] * x;
    }
#pragma GCC unroll 8
    for (size_t r = 0; r < QV_SKETCH_ROWS; r++)
        pass->value[sums->row[r]] = total[r];
}

QV_INLINE qv_mask uses_side(qv_vector coefficient, int side)
{
    return side == QV_BELOW ? coefficient > 0 : coefficient < 0;
}

QV_INLINE void pull_bend(const struct pass *pass, const struct qv_sketch_operation *neuron)
{
    struct qv_sketch_bend *bend = neuron->bend;
    qv_vector g = OWN(bend->coefficient) = take_coefficient(pass, neuron->result);
    qv_vector slope = qv_pick(g > 0, OWN(bend->slope[QV_BELOW]), OWN(bend->slope[QV_ABOVE]));
    qv_vector part = qv_all(0);
    if (bend->choice.hinge)
        part = qv_keep(uses_side(g, bend->choice.hinge->side), g * OWN(bend->choice.weight));
    pass->coefficient[neuron->source] += (g - part) * slope + part * bend->tilt;
    if (qv_nonzero(part))
        qv_cut_hinge_pull(&bend->cut, pass->keys, OWN(bend->choice.level), part * bend->rise,
                          pass->coefficient);
}

/* The height at x of the line on one side, and the corner that the line rests on. */
QV_INLINE qv_vector line_at(const struct qv_sketch_side *side, float sign, qv_vector slope,
                            qv_vector x, qv_vector *corner)
{
    qv_vector height = side->y[0] + slope * (x - side->x[0]);
    *corner = qv_all(side->x[0]);
    for (size_t k = 1; k < side->count; k++) {
        qv_vector other = side->y[k] + slope * (x - side->x[k]);
        qv_mask outer = sign * other < sign * height;
        height = qv_pick(outer, other, height);
        *corner = qv_pick(outer, qv_all(side->x[k]), *corner);
    }
    return height;
}

QV_INLINE qv_vector turn_line(const struct pass *pass, struct qv_sketch_bend *bend, int s,
                              qv_vector x)
{
    const struct qv_sketch_side *side = &bend->sides[s];
    float sign = s == QV_BELOW ? 1 : -1;
    qv_vector corner;
    qv_vector height = line_at(side, sign, OWN(bend->slope[s]), x, &corner);
    if (!bend->choice.slope[s])
        return height;
    qv_vector gradient = sign * (x - corner);
    qv_vector slope = OWN(bend->slope[s]) + pass->rate * (side->most - side->least) *
                                                normalised(pass, gradient, bend->spread[s]);
    OWN(bend->slope[s]) = slope = qv_within(slope, qv_all(side->least), qv_all(side->most));
    return line_at(side, sign, slope, x, &corner);
}

/* By how much the cut at the current keys is tighter than a line of that height. */
QV_INLINE qv_vector gain_of_cut(const struct pass *pass, struct qv_sketch_bend *bend, qv_vector x,
                                qv_vector height)
{
    struct qv_cut_sums sums =
        qv_cut_hinge_sums(&bend->cut, pass->keys, OWN(bend->choice.level), pass->value);
    qv_vector step = qv_within(qv_cut_hinge_step(&bend->cut, sums), qv_all(-0.5F), qv_all(0.5F));
    OWN(bend->choice.level) += step;
    return bend->offset + bend->tilt * x + bend->rise * qv_cut_hinge_value(&bend->cut, sums, step) -
           height;
}

/* Returns the height of the relaxation on the hinge's side. */
QV_INLINE qv_vector weigh_cut(const struct pass *pass, struct qv_sketch_bend *bend, qv_vector x,
                              qv_vector height)
{
    struct qv_choice *choice = &bend->choice;
    float sign = choice->hinge->side == QV_BELOW ? 1 : -1;
    qv_mask used = uses_side(OWN(bend->coefficient), choice->hinge->side);
    if (pass->leap) {
        if (!qv_nonzero(qv_keep(used, qv_all(1))))
            return height;
        OWN(choice->level) = qv_cut_hinge_level(&bend->cut, pass->keys, OWN(choice->level),
                                                FARTHEST * LEAP_RATE, used);
        qv_mask violated = sign * gain_of_cut(pass, bend, x, height) > 1e-5F;
        OWN(choice->weight) = qv_keep(used & violated, qv_all(1));
        return height;
    }
    qv_vector gain = gain_of_cut(pass, bend, x, height);
    qv_vector weight =
        OWN(choice->weight) + pass->rate * normalised(pass, sign * gain, bend->spread[2]);
    OWN(choice->weight) = weight = qv_within(weight, qv_all(0), qv_all(1));
    return height + weight * gain;
}

QV_INLINE void push_bend(const struct pass *pass, const struct qv_sketch_operation *neuron)
{
    struct qv_sketch_bend *bend = neuron->bend;
    qv_vector x = pass->value[neuron->source];
    qv_vector height[2] = {turn_line(pass, bend, QV_BELOW, x), turn_line(pass, bend, QV_ABOVE, x)};
    const struct qv_hinge *hinge = bend->choice.hinge;
    if (hinge)
        height[hinge->side] = weigh_cut(pass, bend, x, height[hinge->side]);
    pass->value[neuron->result] =
        qv_pick(OWN(bend->coefficient) < 0, height[QV_ABOVE], height[QV_BELOW]);
}

QV_INLINE void pull_maximum(const struct pass *pass, const struct qv_sketch_operation *operation)
{
    struct qv_sketch_maximum *maximum = operation->maximum;
    qv_lane_floats *const *slope = maximum->choice.slope;
    qv_vector g = OWN(maximum->coefficient) = take_coefficient(pass, operation->result);
    for (size_t k = 0; k < maximum->count; k++)
        pass->coefficient[maximum->members[k].column] +=
            g * maximum->members[k].radius *
            qv_pick(g > 0, OWN(slope[QV_BELOW][k]), OWN(slope[QV_ABOVE][k]));
}

QV_INLINE void set_threshold(const struct pass *pass, struct qv_sketch_maximum *maximum,
                             qv_vector threshold)
{
    threshold = qv_within(threshold, qv_all(maximum->least), qv_all(maximum->most));
    OWN(maximum->threshold) = threshold;
    for (size_t k = 0; k < maximum->count; k++) {
        struct qv_sketch_member member = maximum->members[k];
        qv_vector excess = qv_most(member.middle + member.radius - threshold, qv_all(0));
        OWN(maximum->choice.slope[QV_ABOVE][k]) =
            excess * (member.radius > 0 ? 0.5F / member.radius : 0);
    }
}

/* How fast the upper line falls at the point as its threshold rises. */
QV_INLINE qv_vector fall_at(const struct pass *pass, const struct qv_sketch_maximum *maximum,
                            qv_vector threshold)
{
    qv_vector fall = qv_all(-1);
    for (size_t k = 0; k < maximum->count; k++) {
        struct qv_sketch_member member = maximum->members[k];
        fall += qv_keep(member.middle + member.radius > threshold,
                        pass->value[member.column] / 2 + 0.5F);
    }
    return fall;
}

/* The facet of the maximum's hull that is lowest at the point, by bisection. */
QV_INLINE qv_vector best_threshold(const struct pass *pass, const struct qv_sketch_maximum *maximum)
{
    qv_vector threshold = qv_all(maximum->least);
    float stride = maximum->most - maximum->least;
    for (int round = 0; round < 10; round++) {
        stride /= 2;
        threshold += qv_keep(fall_at(pass, maximum, threshold + stride) > 0, qv_all(stride));
    }
    return threshold;
}

QV_INLINE qv_vector member_at(const struct pass *pass, struct qv_sketch_member member)
{
    return member.middle + member.radius * pass->value[member.column];
}

/* Moves the mean that lies below a maximum towards the members that are above it. */
QV_INLINE void shift_mean(const struct pass *pass, struct qv_sketch_maximum *maximum,
                          qv_vector mean)
{
    qv_lane_floats *slope = maximum->choice.slope[QV_BELOW];
    qv_vector lead = qv_all(1e-6F);
    for (size_t k = 0; k < maximum->count; k++)
        lead = qv_most(member_at(pass, maximum->members[k]) - mean, lead);
    qv_vector rate = pass->rate * normalised(pass, lead, maximum->spread[QV_BELOW]) / lead;
    qv_vector total = qv_all(1e-20F);
    for (size_t k = 0; k < maximum->count; k++) {
        qv_vector moved = OWN(slope[k]) + rate * (member_at(pass, maximum->members[k]) - mean);
        total += OWN(slope[k]) = qv_most(moved, qv_all(0));
    }
    for (size_t k = 0; k < maximum->count; k++)
        OWN(slope[k]) /= total;
}

QV_INLINE void push_maximum(const struct pass *pass, const struct qv_sketch_operation *operation)
{
    struct qv_sketch_maximum *maximum = operation->maximum;
    qv_vector threshold = OWN(maximum->threshold);
    qv_vector below = qv_all(0);
    qv_vector above = threshold;
    for (size_t k = 0; k < maximum->count; k++) {
        struct qv_sketch_member member = maximum->members[k];
        below += OWN(maximum->choice.slope[QV_BELOW][k]) * member_at(pass, member);
        above += OWN(maximum->choice.slope[QV_ABOVE][k]) * member.radius *
                 (pass->value[member.column] + 1);
    }
    pass->value[operation->result] = qv_pick(OWN(maximum->coefficient) < 0, above, below);
    if (pass->leap) {
        set_threshold(pass, maximum, best_threshold(pass, maximum));
        return;
    }
    shift_mean(pass, maximum, below);
    qv_vector gradient =
        normalised(pass, fall_at(pass, maximum, threshold), maximum->spread[QV_ABOVE]);
    set_threshold(pass, maximum, threshold + pass->rate * gradient);
}

QV_INLINE const struct qv_sketch_operation *operation_at(const struct pass *pass, size_t position)
{
    return &pass->ascent->sketch.operations[pass->ascent->cone[position]];
}

/* The elements that an operation makes. */
QV_INLINE size_t results_of(const struct qv_sketch_operation *operation, const uint32_t **results)
{
    *results = operation->kind == QV_SKETCH_SUMS ? operation->sums->row : &operation->result;
    return operation->kind == QV_SKETCH_SUMS ? QV_SKETCH_ROWS : 1;
}

static void go_backwards(const struct pass *pass)
{
    const struct qv_bound_ascent *ascent = pass->ascent;
    for (size_t k = 0; k < ascent->seeded_count; k++)
        pass->coefficient[ascent->seeded[k]] = OWN(ascent->seeds[ascent->seeded[k]]);
    for (size_t k = 0; k < ascent->cone_count; k++) {
        const struct qv_sketch_operation *operation = operation_at(pass, k);
        if (operation->kind == QV_SKETCH_INPUT)
            pass->value[operation->result] =
                qv_pick(take_coefficient(pass, operation->result) < 0, qv_all(1), qv_all(-1));
        else if (operation->kind == QV_SKETCH_SUMS)
            pull_sums(pass, operation->sums);
        else if (operation->kind == QV_SKETCH_LINE)
            pass->coefficient[operation->source] +=
                operation->slope * take_coefficient(pass, operation->result);
        else if (operation->kind == QV_SKETCH_BEND)
            pull_bend(pass, operation);
        else
            pull_maximum(pass, operation);
    }
}

static void go_forwards(const struct pass *pass)
{
    for (size_t k = pass->ascent->cone_count; k-- > 0;) {
        const struct qv_sketch_operation *operation = operation_at(pass, k);
        if (operation->kind == QV_SKETCH_SUMS)
            push_sums(pass, operation->sums);
        else if (operation->kind == QV_SKETCH_LINE)
            pass->value[operation->result] =
                operation->offset + operation->slope * pass->value[operation->source];
        else if (operation->kind == QV_SKETCH_BEND)
            push_bend(pass, operation);
        else if (operation->kind == QV_SKETCH_MAXIMUM)
            push_maximum(pass, operation);
        const uint32_t *results;
        for (size_t r = operation->keyed ? results_of(operation, &results) : 0; r-- > 0;)
            OWN(pass->ascent->sketch.keys[results[r]]) +=
                pass->rate *
                qv_within(pass->value[results[r]], qv_all(-FARTHEST), qv_all(FARTHEST));
    }
}

/* Goes back to DeepPoly's lines. */
static void start(const struct pass *pass, const struct qv_sketch_operation *operation)
{
    const uint32_t *results;
    for (size_t r = operation->keyed ? results_of(operation, &results) : 0; r-- > 0;)
        OWN(pass->ascent->sketch.keys[results[r]]) = qv_all(0);
    if (operation->kind == QV_SKETCH_BEND) {
        struct qv_sketch_bend *bend = operation->bend;
        for (int side = 0; side < 2; side++)
            OWN(bend->slope[side]) = qv_all(bend->sides[side].initial);
        for (size_t k = 0; k < QV_COUNT(bend->spread); k++)
            OWN(bend->spread[k]) = qv_all(0);
        OWN(bend->choice.weight) = qv_all(0);
        OWN(bend->choice.level) = qv_all(0.5F);
    } else if (operation->kind == QV_SKETCH_MAXIMUM) {
        struct qv_sketch_maximum *maximum = operation->maximum;
        for (size_t k = 0; k < maximum->count; k++)
            OWN(maximum->choice.slope[QV_BELOW][k]) = qv_all(maximum->members[k].initial);
        OWN(maximum->spread[QV_BELOW]) = OWN(maximum->spread[QV_ABOVE]) = qv_all(0);
        set_threshold(pass, maximum, qv_all(maximum->initial));
    }
}

static void ascend(struct pass *pass)
{
    const struct qv_bound_ascent *ascent = pass->ascent;
    for (size_t k = 0; k < ascent->cone_count; k++)
        start(pass, operation_at(pass, k));
    size_t steps = pass->leap ? 1 : ascent->steps;
    for (size_t step = 0; step < steps && qv_now() < ascent->deadline; step++) {
        float left = 1 - (float)step / (float)steps;
        pass->rate = pass->leap ? LEAP_RATE : FIRST_RATE * left * left;
        pass->novelty = fmaxf(1 / (float)(step + 1), 0.1F);
        go_backwards(pass);
        go_forwards(pass);
    }
}

void QV_KERNEL(qv_bound_ascend)(const struct qv_bound_ascent *ascent)
{
    for (size_t lane = 0; lane < (size_t)ascent->lanes; lane += QV_FLOATS)
        ascend(&(struct pass){.ascent = ascent,
                              .lane = lane,
                              .value = (qv_vector *)ascent->values,
                              .coefficient = (qv_vector *)ascent->coefficients,
                              .keys = {(const float *)ascent->sketch.keys + lane, QV_LANES},
                              .leap = !ascent->sketch.slopes});
}
