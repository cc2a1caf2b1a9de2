/* Writing the steps of a proof. */
#include "proof/block.h"

void qv_proof_put_whole(struct qv_proof_block *block, uint64_t value)
{
    if (qv_proof_reserve(block, QV_LONGEST_WHOLE))
        qv_buffer_whole(&block->steps, value);
}

void qv_proof_put_bytes(struct qv_proof_block *block, const void *bytes, size_t count)
{
    if (qv_proof_reserve(block, count))
        qv_buffer_bytes(&block->steps, bytes, count);
}

/* The checker refuses numbers that are not finite, and 0 is as good a hint. */
static float finite_hint(float value)
{
    return isfinite(value) ? value : 0;
}

void qv_proof_put_float(struct qv_proof_block *block, float value)
{
    value = finite_hint(value);
    qv_proof_put_bytes(block, &value, sizeof value);
}

void qv_proof_put_double(struct qv_proof_block *block, double value)
{
    qv_proof_put_bytes(block, &value, sizeof value);
}

/* Twice the distance from the last number of a list, less one if it lies before. */
static uint64_t stride_to(uint32_t *last, uint32_t next)
{
    uint64_t stride =
        next >= *last ? 2 * (uint64_t)(next - *last) : 2 * (uint64_t)(*last - next) - 1;
    *last = next;
    return stride;
}

void qv_proof_put_factors(struct qv_proof_block *block, const struct qv_proof_factor *factors,
                          size_t count)
{
    if (!qv_proof_reserve(block, QV_LONGEST_WHOLE * (count + 1)))
        return;
    struct qv_buffer steps = block->steps;
    qv_buffer_whole(&steps, count);
    uint32_t last = 0;
    for (size_t k = 0; k < count; k++) {
        float value = finite_hint(factors[k].value);
        qv_buffer_whole(&steps, stride_to(&last, factors[k].of));
        qv_buffer_bytes(&steps, &value, sizeof value);
    }
    block->steps = steps;
}

static void put_list(struct qv_proof_block *block, const uint32_t *numbers, size_t count)
{
    qv_proof_put_whole(block, count);
    uint32_t last = 0;
    for (size_t k = 0; block && k < count; k++)
        qv_proof_put_whole(block, stride_to(&last, numbers[k]));
}

void qv_proof_goal(struct qv_proof_block *block, size_t goal, struct qv_proof_block *draft)
{
    qv_proof_put_whole(block, QV_PROOF_GOAL);
    qv_proof_put_whole(block, goal);
    qv_proof_adopt(block, draft);
    qv_proof_put_whole(block, QV_PROOF_END);
}

struct qv_proof_block *qv_proof_split(struct qv_proof_block *block, uint32_t variable, bool below,
                                      double threshold)
{
    if (!block)
        return NULL;
    struct qv_proof_block *inner = qv_proof_draft(block->proof);
    qv_proof_put_whole(block, below ? QV_PROOF_BELOW : QV_PROOF_FROM);
    qv_proof_put_whole(block, variable);
    qv_proof_put_double(block, threshold);
    qv_proof_adopt(block, inner);
    qv_proof_put_whole(block, QV_PROOF_END);
    return inner;
}

void qv_proof_propagate(struct qv_proof_block *block)
{
    qv_proof_put_whole(block, QV_PROOF_PROPAGATE);
}

void qv_proof_narrow(struct qv_proof_block *block, qv_id node, const uint32_t *elements,
                     size_t count, qv_id stop)
{
    if (elements && !count)
        return;
    qv_proof_put_whole(block, QV_PROOF_NARROW);
    qv_proof_put_whole(block, node);
    qv_proof_put_whole(block, stop);
    put_list(block, elements, elements ? count : 0);
}

void qv_proof_slopes(struct qv_proof_block *block, const struct qv_proof_slopes *slopes,
                     size_t count)
{
    qv_proof_put_whole(block, QV_PROOF_SLOPES);
    qv_proof_put_whole(block, count);
    uint32_t last = 0;
    for (size_t k = 0; block && k < count; k++) {
        qv_proof_put_whole(block, stride_to(&last, slopes[k].variable));
        qv_proof_put_float(block, slopes[k].below);
        qv_proof_put_float(block, slopes[k].above);
    }
}

void qv_proof_bound(struct qv_proof_block *block, const struct qv_proof_bound *bound)
{
    qv_proof_put_whole(block, QV_PROOF_BOUND);
    qv_proof_put_whole(block, bound->flags | (bound->knee_count ? QV_BOUND_KNEES : 0));
    if (bound->flags & QV_BOUND_TARGET)
        qv_proof_put_whole(block, bound->target);
    qv_proof_put_factors(block, bound->facts, bound->fact_count);
    qv_proof_put_factors(block, bound->multipliers, bound->count);
    if (!bound->knee_count)
        return;
    qv_proof_put_factors(block, bound->tilts, bound->tilt_count);
    qv_proof_put_whole(block, bound->input_tilt_count);
    qv_proof_put_bytes(block, bound->input_tilts, bound->input_tilt_count);
    qv_proof_put_whole(block, bound->knee_count);
    uint32_t last = 0;
    for (const struct qv_proof_knee *knee = bound->knees; knee < bound->knees + bound->knee_count;
         knee++) {
        qv_proof_put_whole(block, stride_to(&last, knee->neuron));
        qv_proof_put_float(block, knee->weight);
        qv_proof_put_float(block, knee->centre);
        qv_proof_put_double(block, knee->at);
    }
}

void qv_proof_tighten(struct qv_proof_block *block, uint32_t neuron, bool lower, float price)
{
    if (!qv_proof_reserve(block, QV_LONGEST_WHOLE))
        return;
    price = finite_hint(price);
    qv_buffer_whole(&block->steps, lower ? QV_PROOF_LOWER : QV_PROOF_RAISE);
    qv_buffer_whole(&block->steps, neuron);
    qv_buffer_bytes(&block->steps, (const char *)&price + 2, 2);
}

void qv_proof_passes(struct qv_proof_block *block, const struct qv_proof_pass *passes, size_t count)
{
    if (!qv_proof_reserve(block, 2 * QV_LONGEST_WHOLE * (count + 1)))
        return;
    struct qv_buffer steps = block->steps;
    qv_buffer_whole(&steps, QV_PROOF_PASSES);
    qv_buffer_whole(&steps, count);
    uint32_t last = 0;
    for (const struct qv_proof_pass *pass = passes; pass < passes + count; pass++) {
        const float slopes[] = {finite_hint(pass->below), finite_hint(pass->above),
                                finite_hint(pass->undoing)};
        qv_buffer_whole(&steps, stride_to(&last, pass->variable));
        uint8_t *forms = &steps.data[steps.size++];
        *forms = 0;
        for (int k = 0; k < 3; k++) {
            int form = slopes[k] == 0                    ? QV_SLOPE_ZERO
                       : slopes[k] == 1                  ? QV_SLOPE_ONE
                       : k && slopes[k] == slopes[k - 1] ? QV_SLOPE_SAME
                                                         : QV_SLOPE_GIVEN;
            *forms |= (uint8_t)(form << 2 * k);
            if (form == QV_SLOPE_GIVEN)
                qv_buffer_bytes(&steps, &slopes[k], sizeof *slopes);
        }
    }
    block->steps = steps;
}

void qv_proof_clip(struct qv_proof_block *block)
{
    qv_proof_put_whole(block, QV_PROOF_CLIP);
}

void qv_proof_meet(struct qv_proof_block *block, float first, float second)
{
    qv_proof_put_whole(block, QV_PROOF_MEET);
    qv_proof_put_float(block, first);
    qv_proof_put_float(block, second);
}

void qv_proof_chain(struct qv_proof_block *block, qv_id node, size_t index, const uint32_t *members,
                    size_t count)
{
    qv_proof_put_whole(block, QV_PROOF_CHAIN);
    qv_proof_put_whole(block, node);
    qv_proof_put_whole(block, index);
    put_list(block, members, count);
}

void qv_proof_points(struct qv_proof_block *block)
{
    qv_proof_put_whole(block, QV_PROOF_POINTS);
}
