/* The linear relaxation of a node, by the primal-dual method of Chambolle and Pock (2011).
 *
 * Each sum has a multiplier q. Going backwards, a neuron whose value has the coefficient g adds the
 * least of g * value - q * sum over its hull, and passes q times its weights down; the inputs end
 * with coefficients too, and take their best corner. Any multipliers give a bound. The point moves
 * against the inputs' coefficients, and each multiplier takes a proximal step, which lands exactly
 * on the slope of a hull edge wherever that is best. */
#include "branch/search.h"
#include "slice/multiply.h"

#include <string.h>

/* An input crosses half its box in one step if it is worth this share of the mean. */
#define HEAT 0.2F

/* The method is stable while a step of the multipliers moves the point by less than itself, in
 * their norms. The pace keeps to this share of what that allowed in the last step. */
#define SAFETY 0.8F
#define MOST_PACE 4

/* After this many calls the sums that are kept up to date by changes are computed afresh. */
enum { MOST_AGE = 32 };

static float least_of(float a, float b)
{
    return a < b ? a : b;
}

static float most_of(float a, float b)
{
    return a > b ? a : b;
}

static float within(float value, float lower, float upper)
{
    return least_of(most_of(value, lower), upper);
}

/* One side of the hulls of QV_FLOATS neurons. */
struct chain {
    qv_vector vertex[QV_VERTICES], slope[QV_VERTICES - 1], first;
};

QV_INLINE struct chain chain_at(const struct qv_search *search, size_t v, int side)
{
    const struct qv_shape_group *shape = &search->shapes[v / QV_WIDTH];
    struct chain chain;
    chain.first = QV_AT(shape->first[side] + v % QV_WIDTH);
    for (int k = 0; k < QV_VERTICES; k++)
        chain.vertex[k] = QV_AT(shape->vertex[side][k] + v % QV_WIDTH);
    for (int k = 0; k + 1 < QV_VERTICES; k++)
        chain.slope[k] = QV_AT(shape->slope[side][k] + v % QV_WIDTH);
    return chain;
}

QV_INLINE qv_vector height(struct chain chain, qv_vector sum)
{
    qv_vector value = chain.first;
    for (int k = 0; k + 1 < QV_VERTICES; k++)
        value += chain.slope[k] *
                 (qv_within(sum, chain.vertex[k], chain.vertex[k + 1]) - chain.vertex[k]);
    return value;
}

/* Lists how `now` differs from `seen` in [begin, end), and brings `seen` up to date. */
QV_INLINE size_t list_changes(struct qv_search *search, const float *now, float *seen, size_t begin,
                              size_t end)
{
    size_t count = 0;
    for (size_t v = begin; v < end; v += QV_FLOATS) {
        count = qv_append_nonzero(QV_AT(now + v) - QV_AT(seen + v), (uint32_t)(v - begin),
                                  search->relax.change, search->relax.changed, count);
        QV_AT(seen + v) = QV_AT(now + v);
    }
    return count;
}

static void forward(struct qv_search *search, const float *point)
{
    const struct qv_slice *slice = search->slice;
    const struct qv_target *target = search->state->target;
    size_t changes = list_changes(search, point, search->value, 0, slice->inputs);
    for (size_t v = slice->inputs; v < slice->count; v += QV_FLOATS) {
        qv_vector sum = slice->dense && v < slice->stage_start[2]
                            ? QV_AT(search->sum + v) +
                                  qv_multiply_listed(&slice->forward, v, search->relax.change,
                                                     search->relax.changed, changes)
                            : qv_multiply(&slice->forward, v, search->value);
        qv_vector below = height(chain_at(search, v, 0), sum);
        qv_vector above = height(chain_at(search, v, 1), sum);
        QV_AT(search->sum + v) = sum;
        QV_AT(search->value + v) = below + QV_AT(point + v) * (above - below);
        QV_AT(search->relax.gap + v) = above - below;
    }
    for (size_t r = 0; r < target->rows; r++)
        search->row_sum[r] = qv_row_times(slice, target, r, search->value);
}

/* Moves a vector to the nearest point of the simplex (Michelot, 1986). */
static void project(float *p, size_t count)
{
    float shift = -INFINITY;
    for (size_t kept = 0, before = 1; kept != before;) {
        float total = 0;
        before = kept;
        kept = 0;
        for (size_t r = 0; r < count; r++) {
            total += p[r] > shift ? p[r] : 0;
            kept += p[r] > shift;
        }
        shift = kept ? most_of((total - 1) / (float)kept, shift) : shift;
        before = kept ? before : 0;
    }
    for (size_t r = 0; r < count; r++)
        p[r] = most_of(p[r] - shift, 0);
}

static float room_at(const struct qv_target *target, const float *p, size_t level)
{
    float room = 0;
    for (size_t r = 0; r < target->rows; r++)
        room += p[r] * (float)(target->scale[r] * target->room[level * target->rows + r]);
    return room;
}

/* With two rows and several levels the best level jumps from one end to the other at one weighting,
 * and the step stops there like a neuron's. */
static void step_rows(struct qv_search *search, float rate)
{
    const struct qv_target *target = search->state->target;
    const size_t ends[] = {search->state->levels.first, search->state->levels.last};
    float *p = search->row_multiplier;
    float *const *trial = search->relax.trial;
    for (size_t end = 0; end < 1 + (size_t)(ends[0] != ends[1]); end++) {
        const double *room = target->room + ends[end] * target->rows;
        for (size_t r = 0; r < target->rows; r++)
            trial[end][r] =
                p[r] + rate * (float)(target->scale[r] * (search->row_sum[r] - room[r]));
        project(trial[end], target->rows);
    }
    memcpy(p, trial[0], target->rows * sizeof *p);
    if (ends[0] == ends[1])
        return;
    double rise = target->scale[0] * (target->room[2 * ends[1]] - target->room[2 * ends[0]]);
    double fall =
        target->scale[1] * (target->room[2 * ends[0] + 1] - target->room[2 * ends[1] + 1]);
    float kink = rise + fall > 0 ? (float)(fall / (rise + fall)) : p[0];
    p[0] = within(kink, least_of(trial[0][0], trial[1][0]), most_of(trial[0][0], trial[1][0]));
    p[1] = 1 - p[0];
}

/* Sets the rows' part of the coefficients. */
static void weigh_rows(struct qv_search *search)
{
    const struct qv_target *target = search->state->target;
    size_t count = search->slice->count;
    for (size_t v = target->first_read; v < count; v += QV_FLOATS) {
        qv_vector sum = {0};
        for (size_t r = 0; r < target->rows; r++)
            sum += search->row_multiplier[r] * (float)target->scale[r] *
                   QV_AT(target->weight + r * count + v);
        QV_AT(search->relax.base + v) = sum;
    }
}

/* Sums over one backward pass. */
struct pass {
    qv_vector bound, worth;
    qv_vector effort, effect; /* the multipliers' own steps, and what they did to the point */
};

enum mode { FRESH, RESUME, STEP };

QV_INLINE void step_neurons(struct qv_search *search, size_t v, qv_vector g, float rate, float ease,
                            enum mode mode, struct pass *pass)
{
    qv_vector old = mode == STEP ? QV_AT(search->gain + v) : g;
    qv_mask upper = g < 0;
    struct chain hull = chain_at(search, v, 0);
    struct chain above = chain_at(search, v, 1);
    hull.first = qv_pick(upper, above.first, hull.first);
    for (int k = 0; k < QV_VERTICES; k++)
        hull.vertex[k] = qv_pick(upper, above.vertex[k], hull.vertex[k]);
    for (int k = 0; k + 1 < QV_VERTICES; k++)
        hull.slope[k] = qv_pick(upper, above.slope[k], hull.slope[k]);

    /* The multiplier follows its coefficient, at the slope that it had. */
    qv_vector q = QV_AT(search->multiplier + v);
    qv_vector chord = QV_AT(search->chord + v);
    qv_vector end = hull.slope[QV_VERTICES - 2];
    qv_vector followed =
        qv_within(q / old, qv_least(hull.slope[0], end), qv_most(hull.slope[0], end));
    q = mode == FRESH ? g * chord : q + qv_pick(g * old > 0, followed, chord) * (g - old);

    qv_vector variance = QV_AT(search->spread + v) * QV_AT(search->spread + v);
    qv_vector agility = mode == FRESH ? qv_all(1) : QV_AT(search->agility + v);
    qv_vector step = rate * agility / variance;
    qv_vector sum = QV_AT(search->sum + v);
    qv_vector next = q + step * (sum - hull.vertex[QV_VERTICES - 1]);
    for (int k = QV_VERTICES - 2; k >= 0; k--)
        next = qv_least(q + step * (sum - hull.vertex[k]), qv_most(g * hull.slope[k], next));
    QV_AT(search->multiplier + v) = next;
    QV_AT(search->gain + v) = g;
    pass->effort += (next - q) * (next - q) * variance / agility;
    /* A multiplier that zigzags slows down. */
    qv_vector turn = (next - q) * QV_AT(search->relax.last_step + v);
    agility = qv_pick(turn < 0, agility * 0.7F, qv_pick(turn > 0, agility * 1.15F, agility));
    QV_AT(search->agility + v) = qv_within(agility, qv_all(0.02F), qv_all(2));
    QV_AT(search->relax.last_step + v) = next - q;
    pass->bound += g * hull.first - next * hull.vertex[0];
    for (int k = 0; k + 1 < QV_VERTICES; k++)
        pass->bound +=
            qv_least(g * hull.slope[k] - next, qv_all(0)) * (hull.vertex[k + 1] - hull.vertex[k]);

    qv_vector swing = QV_AT(search->swing + v) * QV_AT(search->swing + v);
    qv_vector before = QV_AT(search->point + v);
    qv_vector share =
        before - ease * swing * g / qv_most(QV_AT(search->relax.gap + v), qv_all(1e-9F));
    share = mode == FRESH ? qv_keep(upper, qv_all(1)) : qv_within(share, qv_all(0), qv_all(1));
    pass->effect += qv_keep(share != before, (g - old) * (g - old) * swing);
    QV_AT(search->relax.ahead + v) = qv_within(2 * share - before, qv_all(0), qv_all(1));
    QV_AT(search->point + v) = share;
}

QV_INLINE void step_inputs(struct qv_search *search, size_t v, qv_vector c, float ease,
                           enum mode mode, struct pass *pass)
{
    qv_vector lower = QV_AT(search->box[0] + v);
    qv_vector upper = QV_AT(search->box[1] + v);
    qv_vector radius = (upper - lower) / 2;
    qv_vector change = (c - QV_AT(search->gain + v)) * radius;
    qv_vector before = mode == FRESH ? qv_pick(c < 0, upper, lower) : QV_AT(search->point + v);
    qv_vector next = qv_within(before - ease * radius * radius * c, lower, upper);
    pass->bound += qv_least(c * lower, c * upper);
    pass->worth += qv_magnitude(c) * radius;
    pass->effect += qv_keep(next != before, change * change);
    QV_AT(search->gain + v) = c;
    QV_AT(search->relax.ahead + v) = mode == STEP ? 2 * next - before : next;
    QV_AT(search->point + v) = next;
}

QV_INLINE float backward(struct qv_search *search, enum mode mode)
{
    const struct qv_slice *slice = search->slice;
    struct qv_relax_scratch *scratch = &search->relax;
    struct qv_state *state = search->state;
    float heat = HEAT * search->temperature;
    float ease = mode == STEP ? 1 / heat : 0;
    float rate = mode == STEP ? state->pace * heat : 0;
    float before = search->row_multiplier[0];
    if (mode == STEP && state->target->rows > 1)
        step_rows(search, rate / search->row_variance);
    float moved = search->row_multiplier[0] - before;
    if (mode != STEP || state->target->rows > 2 || moved != 0)
        weigh_rows(search);

    struct pass pass = {0};
    for (size_t v = slice->count; v > slice->inputs;) {
        v -= QV_FLOATS;
        qv_vector g =
            QV_AT(scratch->base + v) + qv_multiply(&slice->backward, v, search->multiplier);
        step_neurons(search, v, g, rate, ease, mode, &pass);
    }
    size_t changes = slice->dense
                         ? list_changes(search, search->multiplier, scratch->seen_multiplier,
                                        slice->inputs, slice->stage_start[2])
                         : 0;
    for (size_t v = 0; v < slice->inputs; v += QV_FLOATS) {
        qv_vector pulled = slice->dense
                               ? QV_AT(scratch->pulled + v) +
                                     qv_multiply_listed(&slice->backward, v, scratch->change,
                                                        scratch->changed, changes)
                               : qv_multiply(&slice->backward, v, search->multiplier);
        QV_AT(scratch->pulled + v) = pulled;
        step_inputs(search, v, QV_AT(scratch->base + v) + pulled, ease, mode, &pass);
    }

    if (mode != STEP)
        search->temperature = most_of(qv_total(pass.worth) / (float)(slice->inputs + 1), 1e-12F);
    float effort = qv_total(pass.effort) + 4 * moved * moved * search->row_variance;
    if (mode == STEP && effort > 0) {
        float safe = SAFETY * effort / most_of(qv_total(pass.effect), 1e-30F);
        state->pace = within(safe, state->pace / 2, least_of(state->pace * 1.1F, MOST_PACE));
    }
    return qv_total(pass.bound) -
           most_of(room_at(state->target, search->row_multiplier, state->levels.first),
                   room_at(state->target, search->row_multiplier, state->levels.last));
}

/* Forgets what was kept up to date by changes, as its rounding errors add up. */
static void refresh(struct qv_search *search)
{
    const struct qv_target *target = search->state->target;
    size_t count = search->slice->count;
    float *stale[] = {search->value, search->sum, search->relax.seen_multiplier,
                      search->relax.pulled, search->relax.base};
    for (size_t k = 0; k < QV_COUNT(stale); k++)
        memset(stale[k], 0, count * sizeof(float));
    search->relax.age = 0;
    if (search->measured == target)
        return;
    search->measured = target;
    float variance = 1e-20F;
    for (size_t probe = 0; probe < QV_PROBES; probe++)
        for (size_t r = 0; r < target->rows; r++) {
            float sum =
                (float)target->scale[r] *
                qv_row_times(search->slice, target, r, search->relax.probes + probe * count);
            variance += sum * sum;
        }
    search->row_variance = variance / QV_PROBES / (float)target->rows;
}

float QV_KERNEL(qv_relax)(struct qv_search *search, int steps, float enough)
{
    const struct qv_slice *slice = search->slice;
    struct qv_relax_scratch *scratch = &search->relax;
    struct qv_state *state = search->state;
    size_t neurons = (slice->count - slice->inputs) * sizeof(float);
    size_t rows = state->target->rows * sizeof(float);
    bool fresh = state->pace == 0;
    if (fresh || search->measured != state->target || ++scratch->age > MOST_AGE)
        refresh(search);
    float best = fresh ? backward(search, FRESH) : backward(search, RESUME);
    state->pace = fresh ? 1 : state->pace;
    bool kept = false;
    for (int step = 0; step < steps && best <= enough; step++) {
        forward(search, scratch->ahead);
        if (!kept) {
            memcpy(scratch->best, search->multiplier + slice->inputs, neurons);
            memcpy(scratch->best_rows, search->row_multiplier, rows);
        }
        float bound = backward(search, STEP);
        kept = !(bound > best);
        best = kept ? best : bound;
    }
    if (kept) {
        memcpy(search->multiplier + slice->inputs, scratch->best, neurons);
        memcpy(search->row_multiplier, scratch->best_rows, rows);
    }
    forward(search, search->point);
    return best;
}
