/* Shrinking every sum's range from the dual gap.
 *
 * Call a variable's excess what it adds to the confirmed bound beyond its least. In a
 * counterexample the excesses, none negative, add up to at most the gap G = -bound. So for a
 * direction e = +1 or -1 and any price t >= 0,
 *
 *     e * sum + t * own excess <= t * G + max of (e * sum - t * earlier variables' excesses).
 *
 * Pass any part of each earlier neuron's coefficient on to its sum, down to the inputs, and the
 * maximum splits into one per variable. This is again a bound from multipliers: t times the node's,
 * plus what was passed on. For a first sum nothing is, so the triple (variable, e, t) records it.
 *
 * The maximum is taken in float32 by spend.c, and `narrow` adds its rounding error. */
#include "branch/spend.h"
#include "branch/trace.h"

/* The share of the gap that a price aims to spend on earlier variables; the neuron needs the rest.
 */
#define AIM 0.7F
#define DEEP_AIM 0.85F

/* A deep stage that narrows by less than this share sits out some rounds. */
#define WORTHWHILE 0.005
enum { LONGEST_PAUSE = 12 };

/* Lane k of a deep batch goes down if k is even, and up if it is odd. */
static int side_of(const struct qv_spend_batch *batch, int lane, int e)
{
    return batch->deep ? lane & 1 : e;
}

static bool narrow(struct qv_search *search, const struct qv_spend_batch *batch, int lane)
{
    size_t v = batch->variable[lane];
    const struct qv_variable *variable = &search->slice->variables[v];
    if (search->outlines[v].first == search->outlines[v].last || batch->addends * QV_UNIT > 0.25)
        return true;
    /* Every float32 result above errs by a share of the magnitudes that went into it, and by a
     * little more where it underflows. */
    double error = batch->addends * (QV_UNIT * (batch->size[lane] + 3 * variable->mass) + 0x1p-60);
    for (int e = batch->deep; e < 2; e++) {
        double price = batch->price[e][lane];
        struct qv_range before = search->range[v];
        qv_trim(search, v, side_of(batch, lane, e) ? 1 : -1, price,
                -price * search->state->bound * (1 + QV_UNIT) + batch->most[e][lane] + error +
                    variable->band);
        if (search->recording && !qv_range_inside(before, search->range[v]))
            qv_trace_price(search, v, side_of(batch, lane, e), batch->price[e][lane]);
    }
    return !qv_range_empty(search->range[v]);
}

static qv_vector as_recorded(qv_vector prices)
{
    typedef uint32_t bits __attribute__((vector_size(sizeof prices)));
    return (qv_vector)((bits)qv_within(prices, qv_all(FLT_MIN), qv_all(FLT_MAX)) & QV_PRICE_BITS);
}

/* The best price spends the gap. It is remembered as price * sqrt(gap), which stays much the
 * same as the gap shrinks. */
static bool bound_batch(struct qv_search *search, struct qv_spend_batch *batch)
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
        for (int e = 0; search->recording && e < 2; e++)
            batch->price[e] = as_recorded(batch->price[e]);
        QV_KERNEL(qv_spend)(search, batch);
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

static bool tighten_first_stage(struct qv_search *search)
{
    const struct qv_slice *slice = search->slice;
    struct qv_spend_batch batch = {.count = QV_FLOATS};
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
    struct qv_spend_batch batch = {.deep = true};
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
        QV_KERNEL(qv_spend_note_neuron)(search, v);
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
    if (search->state->input_splits && search->recording) {
        qv_trace_bound(search);
        qv_proof_clip(search->state->block);
    }
    if (search->state->input_splits && !qv_trim_inputs(search))
        return false;
    QV_KERNEL(qv_spend_note_inputs)(search);
    bool inhabited = tighten_first_stage(search);
    for (size_t stage = 2; inhabited && stage < search->slice->stage_count; stage++)
        inhabited = tighten_unless_paused(search, stage);
    return inhabited;
}
