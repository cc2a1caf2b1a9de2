/* The safely rounded bound of a node's multipliers.
 *
 * Weigh the target's rows by p >= 0 and let each sum have a multiplier q; an input has none. With
 * coefficient = p * rows + q * weights, every input of the node satisfies, up to the bands,
 *
 *     p * rows * values = sum over variables of (coefficient * value - q * sum).
 *
 * A counterexample keeps the left side within the room of some level, and each term on the right
 * is at least its least over the variable's outline. */
#include "base/simd.h"
#include "branch/search.h"
#include "proof/proof.h"

enum { PARTS = 2 * QV_WIDTH / QV_FLOATS, PART = QV_FLOATS / 2 };

QV_INLINE void add_scaled(qv_doubles *sum, double factor, const float *weight)
{
#pragma GCC unroll 8
    for (size_t part = 0; part < PARTS; part++)
        sum[part] += factor * qv_widen(weight + part * PART);
}

static void weigh_group(struct qv_search *search, size_t v, size_t active)
{
    const struct qv_slice *slice = search->slice;
    const struct qv_target *target = search->state->target;
    const struct qv_tiles *tiles = &slice->backward;
    size_t start = tiles->start[v / QV_WIDTH];
    qv_doubles sum[PARTS] = {{0}};
    if (slice->dense && v < slice->inputs)
        for (size_t k = 0; k < active; k++)
            add_scaled(sum, search->relax.change[k],
                       tiles->weight[start + search->relax.changed[k]]);
    else
        for (size_t k = start; k < tiles->start[v / QV_WIDTH + 1]; k++)
            add_scaled(sum, search->multiplier[tiles->column[k]], tiles->weight[k]);
    for (size_t r = 0; r < target->rows; r++)
        add_scaled(sum, search->row_multiplier[r] * target->scale[r],
                   target->weight + r * slice->count + v);
    for (size_t part = 0; part < PARTS; part++)
        *(qv_doubles *)(search->coefficient + v + part * PART) = sum[part];
}

struct tally {
    double bound, magnitude;
    double deviation; /* what the bound lost to it */
};

QV_INLINE void add_inputs(const struct qv_search *search, struct tally *tally)
{
    qv_doubles middle = {0};
    qv_doubles reach = {0};
    qv_doubles magnitude = {0};
    for (size_t v = 0; v < search->slice->inputs; v += PART) {
        qv_doubles c = *(const qv_doubles *)(search->coefficient + v);
        qv_doubles lower = qv_widen(search->box[0] + v);
        qv_doubles upper = qv_widen(search->box[1] + v);
        qv_doubles at_middle = c * (lower + upper) / 2;
        middle += at_middle;
        reach += qv_doubles_magnitude(c) * (upper - lower) / 2;
        magnitude += qv_doubles_magnitude(at_middle);
    }
    for (int lane = 0; lane < PART; lane++) {
        tally->bound += middle[lane] - reach[lane];
        tally->magnitude += magnitude[lane] + reach[lane];
    }
}

QV_INLINE void add_neuron(struct qv_search *search, size_t v, struct tally *tally)
{
    const struct qv_variable *variable = &search->slice->variables[v];
    const struct qv_outline *outline = &search->outlines[v];
    double g = search->coefficient[v];
    double q = search->multiplier[v];
    double least = INFINITY;
    double magnitude = 0;
    for (size_t k = 0; k < outline->count; k++) {
        least = qv_min(least, g * outline->corner[k].y - q * outline->corner[k].x);
        magnitude =
            qv_max(magnitude, fabs(g * outline->corner[k].y) + fabs(q * outline->corner[k].x));
    }
    double loss = fabs(g) * outline->deviation + fabs(q) * variable->band;
    search->least[v] = least;
    search->outlines[v].counted = outline->deviation;
    tally->deviation += fabs(g) * outline->deviation;
    tally->bound += least - loss;
    tally->magnitude += magnitude + loss + fabs(q) * variable->mass;
}

static void add_rows(const struct qv_search *search, struct tally *tally)
{
    const struct qv_target *target = search->state->target;
    double room = -INFINITY;
    for (size_t level = search->state->levels.first; level <= search->state->levels.last; level++) {
        double own = 0;
        for (size_t r = 0; r < target->rows; r++)
            own += search->row_multiplier[r] * target->scale[r] *
                   target->room[level * target->rows + r];
        room = qv_max(room, own);
    }
    tally->bound -= room;
    for (size_t r = 0; r < target->rows; r++) {
        /* A room is at most twice the mass, and one. */
        tally->magnitude +=
            search->row_multiplier[r] * target->scale[r] * (3 * target->mass[r] + 1);
        if (!(search->row_multiplier[r] >= 0))
            tally->magnitude = INFINITY;
    }
}

/* What walking every step regains of the deviations. */
static double regain(const struct qv_search *search, struct tally *tally)
{
    double gain = 0;
    for (size_t v = search->slice->inputs; v < search->slice->count; v++) {
        const struct qv_variable *variable = &search->slice->variables[v];
        const struct qv_outline *outline = &search->outlines[v];
        double g = search->coefficient[v];
        double q = search->multiplier[v];
        if (outline->deviation == 0 || g == 0)
            continue;
        double least = qv_hull_least(variable->table, outline->range, g, q) -
                       g * variable->value_centre + q * variable->sum_centre;
        gain += qv_max(least - (search->least[v] - fabs(g) * outline->deviation), 0);
        tally->magnitude +=
            fabs(g * variable->value_centre) + fabs(q * variable->sum_centre) + fabs(least);
    }
    return gain;
}

double QV_KERNEL(qv_confirm)(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    struct tally tally = {0};
    size_t active = 0;
    for (size_t v = slice->inputs; slice->dense && v < slice->stage_start[2]; v += QV_FLOATS)
        active = qv_append_nonzero(QV_AT(search->multiplier + v), (uint32_t)(v - slice->inputs),
                                   search->relax.change, search->relax.changed, active);
    for (size_t v = 0; v < slice->count; v += QV_WIDTH)
        weigh_group(search, v, active);
    add_inputs(search, &tally);
    for (size_t v = slice->inputs; v < slice->count; v++)
        if (slice->variables[v].table)
            add_neuron(search, v, &tally);
    add_rows(search, &tally);
    double noise = slice->noise + (double)search->state->target->rows * 0x1p-50 +
                   (search->recording ? QV_PROOF_MARGIN : 0);
    double bound = tally.bound - noise * tally.magnitude - 0x1p-800;
    /* Tightening counts on the outlines, so the better bound only serves to close the node. */
    if (bound <= 0 && bound + tally.deviation > 0 && search->inset == 0) {
        double exact = tally.bound + regain(search, &tally);
        exact -= noise * tally.magnitude + 0x1p-800;
        bound = exact > 0 ? exact : bound;
    }
    return search->state->bound = isfinite(bound) ? bound : -INFINITY;
}
