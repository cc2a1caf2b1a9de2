/* The bound of a lane, and the steps that improve its multipliers.
 *
 * As in the search, each sum a has a multiplier q, which passes q times its weights down. A first
 * sum has a second one, k >= 0. Take any reference point p = m + r * s in the inputs' box, with
 * middle m, radius r and s in [-1, 1]. Then |x - p| <= r - s * (x - m) for each input, and so
 *
 *     |a - a(p)| <= sum over inputs of |weight| * (r - s * (x - m)).
 *
 * The right side is linear, and vanishes at p where that is a corner. With this row a ReLU is exact
 * there, as with its ideal cuts (Anderson et al., 2020), but all neurons share one matrix product.
 * If an input has the coefficient c and the rows give it the pressure P = k * |weights|, it adds
 * c * m - |c + P * s| * r - P * r, which is largest for s = -c / P, clamped. A neuron whose value y
 * has the coefficient g adds the least of g * y - q * a + k * |a - a(p)| over its arms.
 *
 * All is in float32. The last step adds up the bound, and takes off what that can have rounded. */
#include "refine/lanes.h"

/* Float32's unit of rounding, and an eighth to cover the higher orders of 2^20 roundings. */
#define UNIT 0x1.2p-24

/* An input that is worth less than this share of the typical one stays off its corner. */
#define HEAT 0.05F

/* Steps of the multipliers and of the lifts, in units of the bound's scale. */
#define PACE 0.45F
#define LIFT_PACE 60

enum { ROWS = QV_FLOATS == 16 ? 16 : 8 };

struct pass {
    struct qv_bundle *bundle;
    bool last;
    float pace;
    qv_vector worth, next_worth; /* of the inputs and chords: the scale of the bound */
    qv_vector typical;           /* coefficient of an input */
    qv_vector looseness; /* the share of its most that the right side of a distance row has */
    qv_vector bound, part, size, loss; /* `part` is one group's */
    qv_vector largest;                 /* multiplier */
    float widths;                      /* of the sums */
    qv_vector score;
    qv_mask choice;
};

/* The rows of the g-th reached group times the lanes' values. */
QV_INLINE void multiply(const qv_floats *weight, const struct qv_listing *listing, size_t g,
                        const float *values, qv_vector *product)
{
    const struct qv_listed *end = listing->entries + listing->start[g + 1];
    for (size_t first = 0; first < QV_WIDTH; first += ROWS) {
        qv_vector sum[ROWS];
#pragma GCC unroll 16
        for (size_t n = 0; n < ROWS; n++)
            sum[n] = qv_all(0);
        for (const struct qv_listed *at = listing->entries + listing->start[g]; at < end; at++) {
            qv_vector value = QV_LANES(values, at->column);
            const float *row = weight[at->position] + first;
#pragma GCC unroll 16
            for (size_t n = 0; n < ROWS; n++)
                sum[n] += row[n] * value;
        }
#pragma GCC unroll 16
        for (size_t n = 0; n < ROWS; n++)
            product[first + n] = sum[n];
    }
}

/* For a first neuron: the least k, per unit of bending, that makes it exact at the reference. */
QV_INLINE qv_vector cut_strength(const struct qv_bend *bend, qv_vector reference)
{
    qv_vector end = qv_pick(reference < 0, qv_all(bend->above), qv_all(-bend->below));
    return 0.5F * end / (end + qv_magnitude(reference));
}

/* A proximal step on the multiplier, which lands on the slope of an arm or of the chord wherever
 * that is best. The bending is the gain times the change of slope. */
QV_INLINE void step_neuron(struct pass *pass, size_t v, qv_vector gain, bool first)
{
    struct qv_bundle *bundle = pass->bundle;
    const struct qv_bend *bend = &bundle->terrain->bends[v];
    struct qv_lane_neuron *neuron = &bundle->neurons[v];
    qv_vector zero = {0};
    qv_vector bending = gain * (bend->arm[1].slope - bend->arm[0].slope);
    float width = bend->above - bend->below;
    qv_mask free = neuron->arm == 0;
    qv_mask concave = bending < 0;
    qv_vector chord =
        qv_pick(free, qv_all(bend->above / width), qv_keep(neuron->arm > 0, qv_all(1)));
    qv_vector low = qv_keep(concave, bending * chord);
    qv_vector high = qv_pick(concave, low, bending);
    qv_vector before = qv_pick(concave, low, bending * neuron->share) + neuron->push;
    /* One of thousands of neurons moves its sum at little cost, so it takes small steps. */
    qv_vector own = 6 * width * qv_magnitude(bending) + 0.002F * pass->worth;
    qv_vector scale = qv_pick(free, qv_least(own, pass->worth), pass->worth);
    qv_vector step = pass->pace / (width * width) * scale * neuron->agility;
    qv_vector moved = before + step * neuron->sum;
    qv_vector next = qv_within(moved, low, high);
    qv_vector inner = next;
    next = qv_most(next, moved - step * qv_keep(neuron->arm >= 0, qv_all(bend->above)));
    next = qv_least(next, moved - step * qv_keep(neuron->arm <= 0, qv_all(bend->below)));
    neuron->push = next - inner;
    neuron->share = qv_pick(bending > 0, inner / bending, neuron->share);
    neuron->gain = gain;

    /* A multiplier that zigzags slows down. */
    qv_vector turn = (next - before) * neuron->last_step;
    neuron->last_step = next - before;
    neuron->agility *= qv_pick(turn < 0, qv_all(0.6F), qv_pick(turn > 0, qv_all(1.2F), qv_all(1)));
    neuron->lift = qv_within(neuron->lift - LIFT_PACE * width * bending / (pass->worth + 1e-20F),
                             zero, qv_all(1));
    pass->next_worth += qv_keep(free & concave, bending) * (bend->above * bend->below / width);

    if (first) {
        qv_vector strength = cut_strength(bend, neuron->reference);
        qv_vector slope = qv_pick(neuron->reference < 0, strength, 1 - strength);
        next = qv_pick(free & concave, bending * slope, next);
        QV_LANES(bundle->distance_multiplier, v) =
            qv_pick(free & concave, -bending * strength, zero);
    }
    QV_LANES(bundle->multiplier, v) = gain * bend->arm[0].slope + next;
}

QV_INLINE void add_neuron(struct pass *pass, const struct qv_bend *bend, qv_vector least,
                          qv_vector gain, qv_vector q, qv_vector k)
{
    pass->largest = qv_most(qv_magnitude(q), pass->largest);
    pass->widths += bend->arm[1].upper - bend->arm[0].lower;
    pass->part += least - (qv_magnitude(q) + k) * bend->band;
    pass->size += qv_magnitude(gain) * bend->value_size +
                  (qv_magnitude(q) + k * pass->bundle->terrain->distance_sizes) * bend->sum_size;
}

/* Adding up by groups keeps the chains of additions short. */
QV_INLINE void end_group(struct pass *pass)
{
    pass->bound += pass->part;
    pass->part = qv_all(0);
}

/* The multiplier is the gain times the slope, and the sizes cover how that rounds. */
QV_INLINE void step_straight(struct pass *pass, size_t v, qv_vector gain)
{
    const struct qv_bend *bend = &pass->bundle->terrain->bends[v];
    qv_vector multiplier = gain * bend->arm->slope;
    QV_LANES(pass->bundle->multiplier, v) = multiplier;
    if (pass->last)
        add_neuron(pass, bend, gain * bend->arm->offset - qv_magnitude(gain) * bend->arm->deviation,
                   gain, multiplier, qv_all(0));
}

static void step_neurons(struct pass *pass, size_t g)
{
    struct qv_bundle *bundle = pass->bundle;
    const struct qv_slice *slice = bundle->terrain->slice;
    qv_vector gains[QV_WIDTH];
    multiply(slice->backward.weight, &bundle->backward, g, bundle->multiplier, gains);
    for (size_t n = 0, v = (size_t)bundle->groups[g] * QV_WIDTH; n < QV_WIDTH; n++, v++) {
        if (bundle->reached[v] != QV_REACHED)
            continue;
        qv_vector gain = gains[n] + QV_LANES(bundle->base, v);
        if (bundle->terrain->bends[v].kind == QV_BEND_BENT)
            step_neuron(pass, v, gain, bundle->terrain->bends[v].first);
        else
            step_straight(pass, v, gain);
    }
    end_group(pass);
}

static void place_inputs(struct pass *pass, size_t groups)
{
    struct qv_bundle *bundle = pass->bundle;
    const struct qv_terrain *terrain = bundle->terrain;
    qv_vector least = HEAT * pass->typical + 1e-30F;
    qv_vector worth = {0};
    qv_vector squares = {0};
    qv_vector pressed = {0};
    qv_vector pinned = {0};
    for (size_t g = 0; g < groups; g++) {
        qv_vector gains[QV_WIDTH];
        qv_vector pressures[QV_WIDTH];
        qv_vector part = {0};
        multiply(terrain->slice->backward.weight, &bundle->backward, g, bundle->multiplier, gains);
        multiply(terrain->magnitudes, &bundle->distances, g, bundle->distance_multiplier,
                 pressures);
        for (size_t n = 0, v = (size_t)bundle->groups[g] * QV_WIDTH; n < QV_WIDTH; n++, v++) {
            qv_vector gain = gains[n] + QV_LANES(bundle->base, v);
            qv_vector side = qv_within(-gain / qv_most(pressures[n], least), qv_all(-1), qv_all(1));
            side = qv_floor(side * (float)QV_SIDE_STEPS + 0.5F) / (float)QV_SIDE_STEPS;
            qv_vector pressure = pressures[n] * terrain->radius[v];
            qv_vector own = qv_magnitude(gain) * terrain->radius[v];
            QV_LANES(bundle->value, v) = terrain->middle[v] + terrain->radius[v] * side;
            worth += own;
            squares += own * qv_magnitude(gain);
            pressed += pressure;
            pinned += pressure * side * side;
            if (pass->last && terrain->numbers)
                QV_LANES(bundle->anchor, v) = side;
            if (pass->last)
                part += gain * terrain->middle[v] - pressure -
                        qv_magnitude(gain * terrain->radius[v] + pressure * side);
        }
        pass->bound += part;
    }
    pass->typical = squares / (worth + 1e-30F);
    pass->looseness = 1 - pinned / (pressed + 1e-30F);
    pass->next_worth += worth;
}

/* The least over one arm. The function is convex there, with its only kink at the reference. */
QV_INLINE qv_vector least_on_arm(const struct qv_arm *arm, qv_vector gain, qv_vector multiplier,
                                 qv_vector distance_multiplier, qv_vector reference)
{
    qv_vector slope = gain * arm->slope - multiplier;
    qv_vector at[] = {qv_all(arm->lower), qv_all(arm->upper),
                      qv_within(reference, qv_all(arm->lower), qv_all(arm->upper))};
    qv_vector least = qv_all(INFINITY);
    for (size_t k = 0; k < QV_COUNT(at); k++)
        least =
            qv_least(least, slope * at[k] + distance_multiplier * qv_magnitude(at[k] - reference));
    return least + gain * arm->offset - qv_magnitude(gain) * arm->deviation;
}

QV_INLINE void add_bent(struct pass *pass, size_t v, qv_vector sum, bool first)
{
    const struct qv_bundle *bundle = pass->bundle;
    const struct qv_bend *bend = &bundle->terrain->bends[v];
    const struct qv_lane_neuron *neuron = &bundle->neurons[v];
    qv_vector q = QV_LANES(bundle->multiplier, v);
    qv_vector k = first ? QV_LANES(bundle->distance_multiplier, v) : qv_all(0);
    qv_vector reference = first ? sum : qv_all(0);
    if (first)
        QV_LANES(bundle->anchor, v) = reference;
    qv_vector left = least_on_arm(&bend->arm[0], neuron->gain, q, k, reference);
    qv_vector right = least_on_arm(&bend->arm[1], neuron->gain, q, k, reference);
    qv_vector least =
        qv_pick(neuron->arm == 0, qv_least(left, right), qv_pick(neuron->arm < 0, left, right));
    add_neuron(pass, bend, least, neuron->gain, q, k);
}

/* The value of a bent neuron in the relaxation, given its centred sum. */
QV_INLINE qv_vector follow_neuron(struct pass *pass, size_t v, qv_vector centred, bool first)
{
    const struct qv_bend *bend = &pass->bundle->terrain->bends[v];
    struct qv_lane_neuron *neuron = &pass->bundle->neurons[v];
    float change = bend->arm[1].slope - bend->arm[0].slope;
    float width = bend->above - bend->below;
    qv_vector sum = centred - bend->kink;
    qv_vector hinge = qv_most(sum, qv_all(0));
    qv_vector gap = (sum - bend->below) * (bend->above / width) - hinge;
    neuron->sum = sum;
    if (first) {
        neuron->reference += 0.6F * (sum - neuron->reference);
        gap = qv_least(gap, cut_strength(bend, sum) * pass->looseness * (width / 2));
    }
    qv_mask free = neuron->arm == 0;
    if (pass->last) {
        add_bent(pass, v, centred, first);
        qv_vector weight = qv_keep(free, qv_most(-change * neuron->gain, qv_all(0)));
        qv_vector widest =
            -bend->below * bend->above / width * (first ? pass->looseness : qv_all(1));
        qv_vector score = weight * (0.2F * qv_most(gap, qv_all(0)) + widest);
        pass->loss += weight * qv_most(gap, qv_all(0));
        pass->choice = (qv_mask)qv_pick(score > pass->score, (qv_vector)((qv_mask){0} + (int32_t)v),
                                        (qv_vector)pass->choice);
        pass->score = qv_most(score, pass->score);
    }
    qv_vector split = qv_keep(neuron->arm > 0, sum);
    qv_vector value = hinge + neuron->lift * (qv_pick(free, hinge + gap, split) - hinge);
    return bend->level + bend->arm[0].slope * sum + change * value;
}

static void follow_neurons(struct pass *pass, size_t g)
{
    struct qv_bundle *bundle = pass->bundle;
    const struct qv_slice *slice = bundle->terrain->slice;
    qv_vector sums[QV_WIDTH];
    multiply(slice->forward.weight, &bundle->forward, g, bundle->value, sums);
    for (size_t n = 0, v = (size_t)bundle->groups[g] * QV_WIDTH; n < QV_WIDTH; n++, v++) {
        const struct qv_bend *bend = &bundle->terrain->bends[v];
        if (bundle->reached[v] == QV_REACHED)
            QV_LANES(bundle->value, v) =
                bend->kind == QV_BEND_BENT
                    ? follow_neuron(pass, v, sums[n], bundle->terrain->bends[v].first)
                    : bend->arm->offset + bend->arm->slope * sums[n];
    }
    end_group(pass);
}

static void finish_lane(const struct pass *pass, size_t lane)
{
    const struct qv_terrain *terrain = pass->bundle->terrain;
    struct qv_lane *own = &pass->bundle->lanes[lane];
    const struct qv_lane_objective *objective = own->objective;
    const struct qv_bend *bend = &terrain->bends[objective->variable];
    bool sum = objective->sign != 0;
    double size = (double)pass->size[lane] + (sum ? bend->sum_size : objective->mass);
    /* The last term is for underflow: under 2^40 operations lose 2^-126 each, times a size. */
    double error = terrain->roundings * UNIT * size + 0x1p-84 * QV_MOST_BEND_SIZE;
    /* The checker holds multipliers in fixed point. */
    if (terrain->numbers)
        error += 0x1p-20 * qv_max(pass->largest[lane], sum) * pass->widths;
    double bound = pass->bound[lane] - error - (sum ? bend->band : 0);
    own->bound = terrain->safe && isfinite(bound) && size < 0x1p100 ? bound : -INFINITY;
    own->scale = pass->next_worth[lane];
    own->loss = pass->loss[lane];
    own->next = (size_t)pass->choice[lane];
}

void QV_KERNEL(qv_bundle_solve)(struct qv_bundle *bundle, int steps)
{
    QV_KERNEL(qv_bundle_load)(bundle);
    size_t inputs = 0;
    while (inputs < bundle->group_count &&
           (size_t)bundle->groups[inputs] * QV_WIDTH < bundle->terrain->slice->inputs)
        inputs++;
    struct pass pass = {.bundle = bundle};
    for (size_t lane = 0; lane < bundle->count; lane++)
        pass.next_worth[lane] = bundle->lanes[lane].scale;
    for (int step = 0; step < steps; step++) {
        pass.last = step + 1 == steps;
        pass.pace = PACE * (1 - 0.8F * (float)step / (float)steps);
        pass.worth = pass.next_worth;
        pass.bound = pass.next_worth = qv_all(0);
        for (size_t g = bundle->group_count; g-- > inputs;)
            step_neurons(&pass, g);
        place_inputs(&pass, inputs);
        for (size_t g = inputs; g < bundle->group_count; g++)
            follow_neurons(&pass, g);
    }
    for (size_t lane = 0; lane < bundle->count; lane++)
        finish_lane(&pass, lane);
}
