/* Moving steps into a pending sum: exactly, or with a wider band. */
#include "read/onnx/sum.h"

static void scale_rows(const struct qv_term *term, size_t size, const struct list *slope)
{
    double *weight = weights_of(term);
    if (!slope->period && slope->all == 1)
        return;
    for (size_t i = 0; term->row_start && i < size; i++)
        for (size_t k = term->row_start[i]; k < term->row_start[i + 1]; k++)
            weight[k] *= pick(slope, i);
    size_t count = term->row_start ? 0 : qv_term_weight_count(term, size);
    size_t period = qv_onnx_list_period(slope, 1);
    const double *factor = slope->period ? slope->at : &slope->all;
    for (size_t first = 0; first < count; first += period)
        for (size_t i = 0; i < period; i++)
            weight[first + i] *= factor[i];
}

/* Follows the unit with one step that scales. NULL if memory runs out. */
static double *scaled_units(struct lowering *lowering, const struct sum *sum,
                            const struct chain *step, size_t period)
{
    double *unit = TAKE(lowering, double, period);
    for (size_t i = 0; unit && i < period; i++)
        unit[i] = qv_onnx_chain_line(step, i, (struct line){.slope = pick(&sum->unit, i)}).slope;
    return unit;
}

static bool absorb_scale(struct lowering *lowering, struct value *value, bool *absorbed)
{
    struct chain step = chain_head(value->chain, 1);
    size_t period = qv_onnx_chain_period(&step, qv_onnx_list_period(&value->sum->unit, 1));
    double *unit = scaled_units(lowering, value->sum, &step, period);
    if (!unit)
        return false;
    for (size_t i = 0; i < period; i++) {
        double factor = pick(&step.steps->a, i);
        if (fabs(factor) != qv_onnx_grain(factor) || !unit_safe(unit[i]))
            return true;
    }
    value->sum->unit = qv_onnx_list_shortest(unit, period);
    *absorbed = true;
    return true;
}

static bool refine_unit(struct lowering *lowering, struct sum *sum, double grain)
{
    struct step finer = {STEP_MULTIPLY, .a = list_of(grain)};
    size_t period = qv_onnx_list_period(&sum->unit, 1);
    double *unit = scaled_units(lowering, sum, &(struct chain){&finer, 1, false}, period);
    double *bias = TAKE(lowering, double, qv_onnx_list_period(&sum->bias, 1));
    if (!unit || !bias)
        return false;
    for (size_t i = 0; i < qv_onnx_list_period(&sum->bias, 1); i++)
        bias[i] = pick(&sum->bias, i) / grain;
    for (size_t k = 0; k < sum->term_count; k++)
        scale_rows(&sum->terms[k], sum->size, &(struct list){.all = 1 / grain});
    sum->bias = qv_onnx_list_shortest(bias, qv_onnx_list_period(&sum->bias, 1));
    sum->unit = qv_onnx_list_shortest(unit, period);
    sum->mass /= grain;
    return true;
}

/* The whole part of an exact addend goes into the bias. A fraction stays as a step of which nothing
 * is in doubt, and which is often the same for every element. */
static bool absorb_addend(struct lowering *lowering, struct value *value, bool refine,
                          bool *absorbed)
{
    struct sum *sum = value->sum;
    const struct list *addend = &value->chain.steps->a;
    size_t period = qv_onnx_list_period(addend, qv_onnx_list_period(&sum->unit, 1));
    double *whole = TAKE(lowering, double, period);
    double *fraction = TAKE(lowering, double, period);
    struct step *steps = TAKE(lowering, struct step, value->chain.count);
    if (!whole || !fraction || !steps)
        return false;
    for (size_t i = 0; i < period; i++)
        whole[i] = pick(addend, i) / pick(&sum->unit, i);
    struct list bias = {.period = period, .at = whole};
    double grain = qv_min(qv_onnx_list_grain(&bias), 1);
    double mass = sum->mass + qv_range_magnitude(qv_onnx_list_range(&bias)) + 1;
    if (grain < 0x1p-16 || mass / grain > exact_limit(lowering)) {
        if (grain >= 0x1p-8)
            qv_onnx_note_inexact(lowering, sum->terms[0].source);
        return true;
    }
    if (refine && grain < 1)
        return refine_unit(lowering, sum, grain) && absorb_addend(lowering, value, false, absorbed);
    for (size_t i = 0; i < period; i++) {
        fraction[i] = (whole[i] - floor(whole[i])) * pick(&sum->unit, i);
        whole[i] = floor(whole[i]);
    }
    for (size_t k = 0; k < value->chain.count; k++)
        steps[k] = value->chain.steps[k];
    steps[0] = (struct step){STEP_ADD, .a = qv_onnx_list_shortest(fraction, period)};
    value->chain.steps = steps;
    *absorbed = grain == 1;
    return qv_onnx_add_bias(lowering, sum, &bias);
}

bool qv_onnx_absorb(struct lowering *lowering, struct value *value, bool refine)
{
    const struct sum *sum = value->sum;
    if (!sum || !sum->exact || sum->bits)
        return true;
    while (value->chain.count && !value->chain.steps->quantises) {
        enum operation operation = value->chain.steps->operation;
        bool absorbed = false;
        if (operation == STEP_ADD && !absorb_addend(lowering, value, refine, &absorbed))
            return false;
        if ((operation == STEP_MULTIPLY || operation == STEP_DIVIDE) &&
            !absorb_scale(lowering, value, &absorbed))
            return false;
        if (!absorbed)
            break;
        value->chain = chain_tail(value->chain, 1);
    }
    return true;
}

/* A real sum takes no zero point, so an integer node removes it first. */
static bool remove_zero(struct lowering *lowering, struct qv_term *term)
{
    struct value shifted = {.size = lowering->graph->nodes[term->source].size,
                            .node = term->source};
    if (!qv_onnx_identity_sum(lowering, &shifted, term->zero) ||
        !qv_onnx_commit(lowering, &shifted))
        return false;
    term->source = shifted.node;
    term->zero = 0;
    return true;
}

static bool can_scale_rows(const struct sum *sum, const struct list *slope)
{
    for (size_t k = 0; slope->period && k < sum->term_count; k++)
        if (!sum->terms[k].row_start && sum->terms[k].filters % slope->period)
            return false;
    return true;
}

double qv_onnx_row_length(const struct sum *sum)
{
    size_t length = 0;
    for (size_t k = 0; k < sum->term_count; k++)
        length += qv_term_longest_row(&sum->terms[k], sum->size);
    return (double)length;
}

/* Makes a node the one term of a real sum, with a weight of 1 per entry of a period. A runtime may
 * have moved the steps into the layer that made the node, so they share that layer's roundings. */
static bool reopen(struct lowering *lowering, struct value *value, struct chain steps)
{
    size_t period = qv_onnx_chain_period(&steps, 1);
    double *weight = qv_onnx_keep(lowering, period);
    struct addend addend = {value, qv_term_each(0, value->size, period, weight)};
    value->sum = weight ? qv_onnx_begin_sum(lowering, &addend, 1, value) : NULL;
    if (!value->sum)
        return false;
    for (size_t i = 0; i < period; i++)
        weight[i] = 1;
    const struct qv_node *source = &lowering->graph->nodes[value->node];
    for (size_t k = 0; source->kind == QV_AFFINE && k < steps.count; k++)
        if (steps.steps[k].fused)
            value->sum->roundings = (uint32_t)source->affine.longest_row;
    return true;
}

/* The device rounds each part of the new bias, and the graph's band counts only their total. What
 * cancels between them goes into the absolute band. */
bool qv_onnx_fold(struct lowering *lowering, struct value *value, size_t count)
{
    struct chain steps = chain_head(value->chain, count);
    if (!value->sum && !reopen(lowering, value, steps))
        return false;
    struct sum *sum = value->sum;
    size_t period = qv_onnx_list_period(&sum->bias, qv_onnx_list_period(&sum->unit, 1));
    period = qv_onnx_chain_period(&steps, period);
    double *slope = TAKE(lowering, double, period);
    double *bias = TAKE(lowering, double, period);
    if (!slope || !bias || !qv_onnx_spend(lowering, (double)period * (double)count))
        return false;
    uint32_t roundings = sum->roundings + qv_onnx_chain_roundings(&steps);
    double relative = expm1((qv_onnx_row_length(sum) + roundings + 5) * 0x1p-24);
    double band = 0;
    for (size_t i = 0; i < period; i++) {
        double unit = pick(&sum->unit, i);
        double own = unit * pick(&sum->bias, i);
        struct line line = qv_onnx_chain_line(&steps, i, (struct line){unit, own, fabs(own), 0});
        slope[i] = line.slope;
        bias[i] = line.offset;
        band = qv_max(band, fabs(line.slope / unit) * sum->band +
                                relative * (line.parts - fabs(line.offset)) +
                                (line.underflow > 4 * FLT_MIN ? line.underflow : 0));
    }
    struct list slopes = qv_onnx_list_shortest(slope, period);
    if (!can_scale_rows(sum, &slopes)) {
        size_t before = value->chain.count;
        return (sum->exact || qv_onnx_fold(lowering, value, 0)) &&
               qv_onnx_commit(lowering, value) &&
               qv_onnx_fold(lowering, value, count + value->chain.count - before);
    }
    for (size_t k = 0; k < sum->term_count; k++) {
        scale_rows(&sum->terms[k], sum->size, &slopes);
        if (sum->terms[k].zero != 0 && !remove_zero(lowering, &sum->terms[k]))
            return false;
    }
    sum->bias = qv_onnx_list_shortest(bias, period);
    sum->unit = list_of(1);
    sum->whole = sum->exact = false;
    sum->band = band;
    sum->roundings = roundings - (count > 0); /* the graph's band allows for one */
    value->chain = chain_tail(value->chain, count);
    return true;
}
