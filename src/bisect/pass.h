/* The pass back over a fold, for kernels. */
#ifndef QV_BISECT_PASS_H
#define QV_BISECT_PASS_H

#include "bisect/bound.h"
#include "bisect/pull.h"

/* Per lane, a sum of multiples of variables' sums is at least
 *     offset - noise + the coefficients of the inputs and of the 1 times their values. */
struct qv_bisect_pass {
    size_t count;            /* of multipliers */
    qv_vector *coefficients; /* per live variable */
    qv_vector offset, noise;
};

QV_INLINE void qv_bisect_multiply(struct qv_bisect_bounder *bounder, struct qv_bisect_pass *pass,
                                  size_t v, qv_vector multiplier)
{
    bounder->at[pass->count] = (uint32_t)v;
    ((qv_vector *)bounder->multipliers)[pass->count++] = multiplier;
    pass->noise += qv_magnitude(multiplier) * bounder->box->fold->band[v];
}

/* Replaces each value by the line on its side, from the stage before `stage` down to the inputs
 * (Singh et al., POPL 2019). With `turned`, each lane has lower slopes of its own.
 *
 * A coefficient errs by a small share of the products that make it, and a multiplier by a share of
 * itself. Either costs a share of some multiplier times the mass of its sum, which that sum's band
 * holds. The offsets are wide enough for the rounding of their own total. */
QV_INLINE void qv_bisect_substitute(struct qv_bisect_bounder *bounder, struct qv_bisect_pass *pass,
                                    size_t stage, bool turned)
{
    const struct qv_bisect_fold *fold = bounder->box->fold;
    for (size_t s = stage; s-- > 0;) {
        size_t count = bounder->at_start[s] = pass->count;
        size_t from =
            s && fold->last_reader[s] < stage ? bounder->at_start[fold->last_reader[s]] : 0;
        for (size_t p = bounder->live_start[s], end = bounder->live_start[s + 1]; p < end;
             p += QV_PULLED) {
            const float *rows[QV_PULLED];
            qv_vector pulled[QV_PULLED];
            qv_bisect_rows(fold->weight, fold->stride, bounder->live + p, end - p, rows);
            qv_bisect_pull(rows, bounder->at + from, (qv_vector *)bounder->multipliers + from,
                           count - from, pulled);
            for (size_t j = 0; j < QV_PULLED && p + j < end; j++) {
                size_t v = bounder->live[p + j];
                const struct qv_bisect_lines *lines = &bounder->lines[v];
                pass->coefficients[p + j] = pulled[j];
                if (s == 0)
                    continue;
                qv_mask low = pulled[j] > 0;
                qv_vector slope =
                    turned ? ((qv_vector *)bounder->slopes)[v] : qv_all(lines->low_slope);
                pass->offset +=
                    pulled[j] * qv_pick(low, qv_all(lines->low_offset), qv_all(lines->high_offset));
                qv_bisect_multiply(bounder, pass, v,
                                   pulled[j] * qv_pick(low, slope, qv_all(lines->high_slope)));
            }
        }
    }
}

/* The least value of each lane over the box. An overflow on the way gives minus infinity. */
QV_INLINE qv_vector qv_bisect_least(const struct qv_bisect_bounder *bounder,
                                    const struct qv_bisect_pass *pass)
{
    const struct qv_bisect_box *box = bounder->box;
    const qv_vector *coefficients = pass->coefficients;
    qv_vector least = pass->offset - pass->noise - qv_bisect_above(bounder->net->underflow);
    for (size_t i = 0; i <= bounder->net->inputs; i++)
        least += coefficients[i] *
                 qv_pick(coefficients[i] > 0, qv_all(box->lower[i]), qv_all(box->upper[i]));
    return qv_pick(qv_magnitude(least) <= FLT_MAX, least, qv_all(-INFINITY));
}

QV_INLINE size_t qv_bisect_row_stage(const struct qv_bisect_bounder *bounder)
{
    return bounder->box->fold->stage_count - 1;
}

/* Lists the rows of the open aims, and returns how many there are. */
QV_INLINE size_t qv_bisect_list_rows(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    size_t count = 0;
    for (size_t a = 0; a < net->aim_count; a++)
        for (size_t r = 0; bounder->box->open[a] && r < net->aims[a].rows; r++)
            bounder->listed[count++] = (uint32_t)(bounder->box->fold->first_row[a] + r);
    return count;
}

#endif
