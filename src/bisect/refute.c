/* Closing the aims of a box. Each pass back turns multiples of an aim's rows into cuts on the
 * inputs. Where those leave a point, a pass forward evaluates it and points around it, and turns
 * the ReLUs' lower lines to suit them for the next cuts.
 *
 * A recorded proof has steps for single passes only. There the simplex method just advises, and no
 * box is clipped. */
#include "bisect/pass.h"
#include "bisect/record.h"

#include <string.h>

static size_t first_row(const struct qv_bisect_bounder *bounder)
{
    return bounder->box->fold->stage_start[qv_bisect_row_stage(bounder)];
}

/* One lane of the last pass as a cut. If it overflowed, the cut is one that always holds. */
static void write_cut(const struct qv_bisect_bounder *bounder, const struct qv_bisect_pass *pass,
                      size_t lane, bool finite, double *cut)
{
    size_t inputs = bounder->net->inputs;
    const qv_vector *coefficients = pass->coefficients;
    for (size_t i = 0; i < inputs; i++)
        cut[i] = finite ? coefficients[i][lane] : 0;
    cut[inputs] = finite ? (double)coefficients[inputs][lane] + pass->offset[lane] -
                               pass->noise[lane] - bounder->net->underflow
                         : -1;
}

static void cut_each_row(struct qv_bisect_bounder *bounder)
{
    size_t count = qv_bisect_list_rows(bounder);
    for (size_t done = 0; done < count; done += QV_FLOATS) {
        size_t lanes = count - done < QV_FLOATS ? count - done : QV_FLOATS;
        struct qv_bisect_pass pass = {.coefficients = bounder->coefficients};
        for (size_t k = 0; k < lanes; k++)
            qv_bisect_multiply(bounder, &pass, bounder->listed[done + k], qv_bisect_lane(k, 1));
        qv_bisect_substitute(bounder, &pass, qv_bisect_row_stage(bounder), false);
        qv_vector least = qv_bisect_least(bounder, &pass);
        for (size_t k = 0; k < lanes; k++) {
            size_t row = bounder->listed[done + k] - first_row(bounder);
            bounder->row_least[row] = least[k];
            write_cut(bounder, &pass, k, least[k] > -INFINITY,
                      bounder->row_cuts + row * (bounder->net->inputs + 1));
        }
    }
}

/* Closes the aims that have a row above 0. Returns the one that is furthest from that. */
static size_t close_by_rows(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    size_t hardest = SIZE_MAX;
    float lowest = INFINITY;
    for (size_t a = 0; a < net->aim_count; a++) {
        if (!bounder->box->open[a])
            continue;
        const float *least =
            bounder->row_least + (bounder->box->fold->first_row[a] - first_row(bounder));
        size_t best = 0;
        for (size_t r = 1; r < net->aims[a].rows; r++)
            best = least[r] > least[best] ? r : best;
        if (least[best] > 0) {
            bounder->box->open[a] = false;
            if (bounder->box->block)
                qv_bisect_record_row(bounder, a, best);
        } else if (least[best] < lowest) {
            lowest = least[best];
            hardest = a;
        }
    }
    return hardest;
}

static double total_share(const struct qv_bisect_cuts *cuts)
{
    double total = DBL_MIN;
    for (size_t c = 0; c < cuts->count; c++)
        total += cuts->shares[c];
    return total;
}

/* The cuts so far are those of the aim's rows. Lane 0 takes their best mix, and the others lean to
 * one row each. */
static void spread_mixes(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_cuts *cuts = &bounder->cuts;
    double total = total_share(cuts);
    qv_vector lean = {0};
    qv_mask favoured = {0};
    for (int k = 1, r = 0; k < QV_FLOATS; k++, r = r + 1 < (int)cuts->count ? r + 1 : 0) {
        lean[k] = 0.25F * (float)k / QV_FLOATS;
        favoured[k] = r;
    }
    for (size_t r = 0; r < cuts->count; r++)
        ((qv_vector *)bounder->mixes)[r] =
            (1 - lean) * (float)(cuts->shares[r] / total) + qv_keep(favoured == (int32_t)r, lean);
}

/* Gives every lane the blend of rows and slopes that the best mix of all cuts has. */
static void blend_lanes(struct qv_bisect_bounder *bounder, size_t rows)
{
    const struct qv_bisect_cuts *cuts = &bounder->cuts;
    qv_vector *mixes = bounder->mixes;
    qv_vector *slopes = bounder->slopes;
    double total = total_share(cuts);
    qv_vector share = {0};
    for (size_t k = 0; k < QV_FLOATS; k++)
        share[k] = (float)(cuts->shares[rows + k] / total);
    for (size_t r = 0; r < rows; r++)
        mixes[r] = qv_all((float)(cuts->shares[r] / total) + qv_total(share * mixes[r]));
    for (size_t p = cuts->inputs + 1; p < bounder->live_start[qv_bisect_row_stage(bounder)]; p++) {
        size_t v = bounder->live[p];
        float usual = bounder->lines[v].low_slope;
        if (bounder->lines[v].turns)
            slopes[v] = qv_within(qv_all(usual + qv_total(share * (slopes[v] - usual))), qv_all(0),
                                  qv_all(1));
    }
}

/* True if some lane closes the aim alone. Otherwise each adds a cut, if that is `wanted`. */
static bool bound_mixes(struct qv_bisect_bounder *bounder, size_t aim, bool wanted)
{
    struct qv_bisect_pass pass = {.coefficients = bounder->coefficients};
    for (size_t r = 0; r < bounder->net->aims[aim].rows; r++)
        qv_bisect_multiply(bounder, &pass, bounder->box->fold->first_row[aim] + r,
                           ((qv_vector *)bounder->mixes)[r]);
    qv_bisect_substitute(bounder, &pass, qv_bisect_row_stage(bounder), true);
    qv_vector least = qv_bisect_least(bounder, &pass);
    unsigned closing = qv_nonzero(qv_keep(least > 0, least));
    if (closing && bounder->box->block)
        qv_bisect_record_lane(bounder, aim, (size_t)__builtin_ctz(closing), QV_FLOATS);
    if (closing)
        return true;
    bounder->outlook.noise = pass.noise[0];
    for (size_t k = 0; wanted && k < QV_FLOATS; k++)
        write_cut(bounder, &pass, k, least[k] > -INFINITY, qv_bisect_cuts_add(&bounder->cuts));
    return false;
}

/* Narrows `sides` to what the aim's counterexamples need. True if there are none. The `first` aim
 * that stays open sets the outlook. The box will then be split anyway, so others get less effort.
 */
static bool refute_aim(struct qv_bisect_bounder *bounder, size_t aim, bool first,
                       struct qv_range *sides)
{
    struct qv_bisect_cuts *cuts = &bounder->cuts;
    bool recording = bounder->box->block != NULL;
    size_t width = cuts->inputs + 1;
    size_t rows = cuts->count = bounder->net->aims[aim].rows;
    if (recording && !first)
        return false;
    memcpy(cuts->rows,
           bounder->row_cuts + (bounder->box->fold->first_row[aim] - first_row(bounder)) * width,
           rows * width * sizeof *cuts->rows);
    if (qv_bisect_cuts_refute(cuts, sides) && !recording)
        return true;
    if (!recording)
        qv_bisect_cuts_clip(cuts, sides);
    if (!first)
        return false;
    QV_KERNEL(qv_bisect_sample)(bounder, sides);
    spread_mixes(bounder);
    if (bound_mixes(bounder, aim, true))
        return true;
    if (qv_bisect_cuts_refute(cuts, sides)) {
        if (!recording)
            return true;
        blend_lanes(bounder, rows);
        if (bound_mixes(bounder, aim, false))
            return true;
    }
    if (!recording)
        qv_bisect_cuts_clip(cuts, sides);
    bounder->outlook.shortfall = (float)fabs(cuts->least / total_share(cuts));
    QV_KERNEL(qv_bisect_blame)(bounder, sides);
    return false;
}

static void shrink_box(struct qv_bisect_bounder *bounder, const struct qv_range *needed)
{
    struct qv_bisect_box *box = bounder->box;
    for (size_t i = 0; i < bounder->net->inputs; i++) {
        double centre = box->fold->variables[i].sum_centre;
        struct qv_range side = {qv_below(centre + needed[i].lower),
                                qv_above(centre + needed[i].upper)};
        if (bounder->net->units[i].integer)
            side = (struct qv_range){ceil(side.lower), floor(side.upper)};
        side = qv_range_meet(side, box->sides[i]);
        if (!qv_range_empty(side))
            box->sides[i] = side;
    }
}

bool QV_KERNEL(qv_bisect_refute)(struct qv_bisect_bounder *bounder)
{
    const struct qv_bisect_net *net = bounder->net;
    struct qv_range needed[QV_BISECT_MOST_INPUTS] = {{0}};
    struct qv_range sides[QV_BISECT_MOST_INPUTS];
    bool open = false;
    bounder->outlook.promise = INFINITY;
    cut_each_row(bounder);
    size_t hardest = close_by_rows(bounder);
    for (size_t turn = 0; hardest != SIZE_MAX && turn < net->aim_count; turn++) {
        size_t aim = turn == 0 ? hardest : turn == hardest ? 0 : turn;
        if (!bounder->box->open[aim])
            continue;
        memcpy(sides, bounder->sides, net->inputs * sizeof *sides);
        if (refute_aim(bounder, aim, !open, sides)) {
            bounder->box->open[aim] = false;
            continue;
        }
        for (size_t i = 0; i < net->inputs; i++)
            needed[i] =
                open ? qv_range_cover(qv_range_cover(needed[i], sides[i].lower), sides[i].upper)
                     : sides[i];
        open = true;
    }
    if (open)
        shrink_box(bounder, needed);
    return open;
}
