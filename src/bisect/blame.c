/* Which input to split. A variable's gap costs the bound its coefficient times that gap, and grows
 * with the range of its sum. That range is due to the inputs and to earlier gaps, so the blame is
 * passed back in proportion, until it all lies with the inputs. */
#include "bisect/pass.h"

/* An input's own part in the bound counts for less: a split only moves that to one half. */
#define DIRECT_SHARE 0.2F

static void pass_blame(struct qv_bisect_bounder *bounder, const struct qv_bisect_batch *batch)
{
    const struct qv_bisect_box *box = bounder->box;
    const qv_vector *coefficients = batch->coefficients;
    qv_vector *blame = bounder->blame;
    qv_vector share = {0};
    for (size_t k = 0; k < batch->count; k++) {
        size_t v = batch->variables[k];
        const struct qv_bisect_lines *lines = &bounder->lines[v];
        if (lines->bends && box->upper[v] > box->lower[v])
            share +=
                (qv_bisect_lane(k, 0.5F) + qv_bisect_lane(k + QV_FLOATS / 2, 0.5F)) *
                (qv_total(blame[lines->position]) * lines->gap / (box->upper[v] - box->lower[v]));
    }
    for (size_t p = 0; p < bounder->live_start[batch->stage]; p++)
        blame[p] += share * qv_magnitude(coefficients[p]);
}

void QV_KERNEL(qv_bisect_blame)(struct qv_bisect_bounder *bounder, const struct qv_range *sides)
{
    const struct qv_bisect_net *net = bounder->net;
    struct qv_bisect_outlook *outlook = &bounder->outlook;
    const qv_vector *coefficients = bounder->coefficients;
    qv_vector *blame = bounder->blame; /* per live variable, for each unit of its gap or width */
    outlook->swing = 0;
    for (size_t p = 0; p < bounder->live_start[qv_bisect_row_stage(bounder)]; p++) {
        float size = p < net->inputs    ? (float)(sides[p].upper - sides[p].lower)
                     : p == net->inputs ? 0
                                        : bounder->lines[bounder->live[p]].gap;
        outlook->swing += fabsf(coefficients[p][0]) * size;
        blame[p] =
            qv_magnitude(coefficients[p]) * ((p < net->inputs ? DIRECT_SHARE : 1) / QV_FLOATS);
    }
    for (size_t b = bounder->batch_count; b-- > 0;)
        pass_blame(bounder, &bounder->batches[b]);
    /* Bands grow with every side, so the longest gets a turn when nothing else matters. */
    for (size_t i = 0; i < net->inputs; i++) {
        double whole = net->units[i].range.upper - net->units[i].range.lower;
        outlook->gain[i] = (float)((qv_total(blame[i]) + DIRECT_SHARE * outlook->noise / whole) *
                                   (sides[i].upper - sides[i].lower));
    }
}
