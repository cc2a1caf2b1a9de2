/* Stage by stage, the sums that still bend are bounded again, and their lines drawn anew. */
#include "bisect/pass.h"

#include <string.h>

enum { PAIRS = QV_FLOATS / 2 };

static struct qv_bisect_lines relu_lines(float lower, float upper, float slop)
{
    if (lower >= 0)
        return (struct qv_bisect_lines){.low_slope = 1, .high_slope = 1};
    /* Any slope will do, as the offset lifts the line above both ends. */
    float slope = upper / (upper - lower);
    float left = -slope * lower;
    float right = (1 - slope) * upper;
    float offset = (left > right ? left : right) * (1 + 2 * slop) + FLT_MIN;
    return (struct qv_bisect_lines){.low_slope = upper > -lower,
                                    .high_slope = slope,
                                    .high_offset = offset,
                                    .gap = offset,
                                    .bends = true,
                                    .turns = true};
}

static void take_up(struct qv_bisect_bounder *bounder, struct qv_bisect_box *box)
{
    size_t inputs = bounder->net->inputs;
    bounder->box = box;
    for (size_t i = 0; i < inputs; i++) {
        double centre = box->fold->variables[i].sum_centre;
        bounder->sides[i] = (struct qv_range){qv_below(box->sides[i].lower - centre),
                                              qv_above(box->sides[i].upper - centre)};
        box->lower[i] = qv_bisect_below(bounder->sides[i].lower);
        box->upper[i] = qv_bisect_above(bounder->sides[i].upper);
    }
    box->lower[inputs] = box->upper[inputs] = 1;
    for (size_t i = 0; i <= inputs; i++) {
        bounder->live[i] = (uint32_t)i;
        bounder->live_at[i] = (uint32_t)(i * box->fold->stride);
    }
    bounder->live_start[1] = (uint32_t)inputs + 1;
    bounder->outlook.bending = 0;
}

/* The first half of the lanes bound the listed sums from below, and the others from above. */
static void narrow_sums(struct qv_bisect_bounder *bounder, const struct qv_bisect_batch *batch)
{
    struct qv_bisect_box *box = bounder->box;
    struct qv_bisect_pass pass = {.coefficients = batch->coefficients};
    for (size_t k = 0; k < batch->count; k++)
        qv_bisect_multiply(bounder, &pass, batch->variables[k],
                           qv_bisect_lane(k, 1) + qv_bisect_lane(k + PAIRS, -1));
    qv_bisect_substitute(bounder, &pass, batch->stage, false);
    qv_vector least = qv_bisect_least(bounder, &pass);
    for (size_t k = 0; k < batch->count; k++) {
        size_t v = batch->variables[k];
        box->lower[v] = least[k] > box->lower[v] ? least[k] : box->lower[v];
        box->upper[v] = -least[k + PAIRS] < box->upper[v] ? -least[k + PAIRS] : box->upper[v];
    }
}

static void draw_stage(struct qv_bisect_bounder *bounder, size_t stage)
{
    const struct qv_bisect_box *box = bounder->box;
    const struct qv_bisect_fold *fold = box->fold;
    size_t live = bounder->live_start[stage];
    for (size_t v = fold->stage_start[stage]; v < fold->stage_start[stage + 1]; v++) {
        bool relu = fold->variables[v].relu;
        bounder->lines[v].bends = false;
        if (relu && box->upper[v] <= 0)
            continue;
        bounder->lines[v] = relu ? relu_lines(box->lower[v], box->upper[v], fold->slop)
                                 : qv_bisect_lines_draw(bounder->net, box, v);
        bounder->outlook.bending += bounder->lines[v].bends;
        bounder->live_at[live] = (uint32_t)(v * fold->stride);
        bounder->lines[v].position = (uint32_t)live;
        bounder->live[live++] = (uint32_t)v;
    }
    bounder->live_start[stage + 1] = (uint32_t)live;
}

void QV_KERNEL(qv_bisect_narrow)(struct qv_bisect_bounder *bounder, struct qv_bisect_box *box)
{
    const struct qv_bisect_fold *fold = box->fold;
    qv_vector *coefficients = bounder->batch_coefficients;
    bounder->batch_count = 0;
    take_up(bounder, box);
    for (size_t stage = 1; stage + 1 < fold->stage_count; stage++) {
        size_t count = 0;
        for (size_t v = fold->stage_start[stage]; v < fold->stage_start[stage + 1]; v++) {
            bounder->listed[count] = (uint32_t)v;
            count += !fold->variables[v].relu || (box->lower[v] < 0 && box->upper[v] > 0);
        }
        for (size_t k = 0; k < count; k += PAIRS) {
            struct qv_bisect_batch *batch = &bounder->batches[bounder->batch_count++];
            batch->stage = (uint32_t)stage;
            batch->count = (uint32_t)(count - k < PAIRS ? count - k : PAIRS);
            batch->coefficients = coefficients;
            memcpy(batch->variables, bounder->listed + k, sizeof batch->variables);
            narrow_sums(bounder, batch);
            coefficients += bounder->live_start[stage];
        }
        draw_stage(bounder, stage);
    }
}
