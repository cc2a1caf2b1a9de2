/* The dual simplex method finds the point where the largest row is least. It only proposes
 * multipliers: least_of makes the claims.
 *
 * The variables are each input's distance from one end of its side, in units of that side, and each
 * row's slack below the largest. All are at least 0. A distance above 1 is counted from the other
 * end, where it is negative. Row 0 of the tableau is the objective, and the last column has the
 * values. */
#include "bisect/simplex.h"

#include <string.h>

#define TOLERANCE 1e-9

void qv_bisect_cuts_init(struct qv_bisect_cuts *cuts, size_t inputs, struct qv_arena *arena)
{
    *cuts = (struct qv_bisect_cuts){.inputs = inputs};
    cuts->rows = QV_NEW(arena, double, QV_BISECT_MOST_CUTS *(inputs + 1));
    cuts->point = QV_NEW(arena, double, inputs);
    cuts->shares = QV_NEW(arena, double, QV_BISECT_MOST_CUTS);
    cuts->mix = QV_NEW(arena, double, inputs + 1);
    cuts->tableau = QV_NEW(arena, double, QV_BISECT_MOST_CUTS *qv_bisect_padded(inputs + 2));
    cuts->scale = QV_NEW(arena, double, QV_BISECT_MOST_CUTS);
    cuts->basic = QV_NEW(arena, uint32_t, QV_BISECT_MOST_CUTS);
    cuts->resting = QV_NEW(arena, uint32_t, inputs + 1);
}

/* The least value of a row over the box, and at least the magnitudes that go into any value. */
QV_INLINE double plain_least(const double *row, const struct qv_range *box, size_t inputs,
                             double *mass)
{
    double least = row[inputs];
    *mass = fabs(least);
    for (size_t i = 0; i < inputs; i++) {
        double low = row[i] * box[i].lower;
        double high = row[i] * box[i].upper;
        least += qv_min(low, high);
        *mass += fabs(low) + fabs(high);
    }
    return least;
}

/* Covers a sum in double over all inputs and cuts. */
QV_INLINE double rounding_of(double mass)
{
    return 0x1p-43 * mass + 0x1p-900;
}

struct simplex {
    struct qv_bisect_cuts *cuts;
    size_t width;                        /* of the tableau */
    bool flipped[QV_BISECT_MOST_INPUTS]; /* counted from the upper end */
};

/* Starts at the best corner of one row, with every other row's slack in the basis. */
QV_INLINE void start(struct simplex *simplex, const struct qv_range *box, size_t leader)
{
    struct qv_bisect_cuts *cuts = simplex->cuts;
    size_t n = cuts->inputs;
    double step[QV_BISECT_MOST_INPUTS];
    for (size_t i = 0; i < n; i++) {
        bool flipped = simplex->flipped[i] = cuts->rows[leader * (n + 1) + i] < 0;
        cuts->point[i] = flipped ? box[i].upper : box[i].lower;
        step[i] = flipped ? box[i].lower - box[i].upper : box[i].upper - box[i].lower;
        cuts->resting[i] = (uint32_t)i;
    }
    cuts->resting[n] = (uint32_t)(n + leader);
    for (size_t t = 0; t < cuts->count; t++) {
        size_t r = t == 0 ? leader : t == leader ? 0 : t;
        const double *row = cuts->rows + r * (n + 1);
        double *line = cuts->tableau + t * simplex->width;
        double scale = t ? -cuts->scale[r] : cuts->scale[r];
        double value = row[n];
        for (size_t i = 0; i < n; i++) {
            line[i] = (t ? cuts->tableau[i] : 0) + scale * row[i] * step[i];
            value += row[i] * cuts->point[i];
        }
        line[n] = 1;
        line[n + 1] = (t ? cuts->tableau[n + 1] : 0) + scale * value;
        cuts->basic[t] = (uint32_t)(n + r);
    }
}

/* The row of the tableau whose variable is the most negative, or 0 if none is. */
QV_INLINE size_t choose_leaving(struct simplex *simplex)
{
    struct qv_bisect_cuts *cuts = simplex->cuts;
    size_t n = cuts->inputs;
    size_t leaving = 0;
    double worst = -TOLERANCE;
    for (size_t t = 1; t < cuts->count; t++) {
        double *line = cuts->tableau + t * simplex->width;
        if (cuts->basic[t] < n && line[n + 1] > 1) {
            for (size_t j = 0; j < n + 2; j++)
                line[j] = -line[j];
            line[n + 1] += 1;
            simplex->flipped[cuts->basic[t]] ^= true;
        }
        leaving = line[n + 1] < worst ? t : leaving;
        worst = qv_min(line[n + 1], worst);
    }
    return leaving;
}

QV_INLINE bool pivot(struct simplex *simplex, size_t leaving)
{
    struct qv_bisect_cuts *cuts = simplex->cuts;
    size_t n = cuts->inputs;
    double *line = cuts->tableau + leaving * simplex->width;
    size_t entering = SIZE_MAX;
    double least = INFINITY;
    for (size_t j = 0; j <= n; j++) {
        double ratio = line[j] > TOLERANCE ? cuts->tableau[j] / line[j] : INFINITY;
        entering = ratio < least ? j : entering;
        least = qv_min(ratio, least);
    }
    if (entering == SIZE_MAX)
        return false;
    double inverse = 1 / line[entering];
    double change[QV_BISECT_MOST_INPUTS + QV_BISECT_LANES];
    for (size_t j = 0; j < simplex->width; j++)
        change[j] = j == entering ? inverse - 1 : line[j] * -inverse;
    for (size_t t = 0; t < cuts->count; t++) {
        double *other = cuts->tableau + t * simplex->width;
        double factor = other[entering];
        for (size_t j = 0; j < simplex->width; j += 8)
#pragma omp simd
            for (size_t k = j; k < j + 8; k++)
                other[k] += factor * change[k];
    }
    memcpy(line, change, simplex->width * sizeof *line);
    line[entering] = inverse;
    uint32_t entered = cuts->resting[entering];
    cuts->resting[entering] = cuts->basic[leaving];
    cuts->basic[leaving] = entered;
    return true;
}

QV_INLINE void read_off(const struct simplex *simplex, const struct qv_range *box)
{
    struct qv_bisect_cuts *cuts = simplex->cuts;
    size_t n = cuts->inputs;
    memset(cuts->shares, 0, cuts->count * sizeof *cuts->shares);
    for (size_t j = 0; j <= n; j++)
        if (cuts->resting[j] >= n)
            cuts->shares[cuts->resting[j] - n] =
                qv_min(qv_max(cuts->tableau[j], 0), 1) * cuts->scale[cuts->resting[j] - n];
    for (size_t i = 0; i < n; i++)
        cuts->point[i] = simplex->flipped[i] ? box[i].upper : box[i].lower;
    for (size_t t = 1; t < cuts->count; t++) {
        size_t i = cuts->basic[t];
        if (i >= n)
            continue;
        double move = qv_clamp(cuts->tableau[t * simplex->width + n + 1], 0, 1) *
                      (box[i].upper - box[i].lower);
        cuts->point[i] += simplex->flipped[i] ? -move : move;
    }
}

QV_VECTORISED static void solve(struct qv_bisect_cuts *cuts, const struct qv_range *box,
                                size_t leader)
{
    struct simplex simplex;
    simplex.cuts = cuts;
    simplex.width = (cuts->inputs + 2 + 7) / 8 * 8;
    start(&simplex, box, leader);
    for (size_t left = 2 * (cuts->inputs + cuts->count); left > 0; left--) {
        size_t leaving = choose_leaving(&simplex);
        if (!leaving || cuts->tableau[cuts->inputs + 1] > 1e-6 || !pivot(&simplex, leaving))
            break;
    }
    read_off(&simplex, box);
}

/* Rounded down. */
static double least_of(const double *row, const struct qv_range *box, size_t inputs)
{
    double mass;
    double least = plain_least(row, box, inputs, &mass);
    return least - rounding_of(mass);
}

bool qv_bisect_cuts_refute(struct qv_bisect_cuts *cuts, const struct qv_range *box)
{
    size_t n = cuts->inputs;
    double masses[QV_BISECT_MOST_CUTS];
    size_t leader = 0;
    double best = -INFINITY;
    for (size_t r = 0; r < cuts->count; r++) {
        double least = plain_least(cuts->rows + r * (n + 1), box, n, &masses[r]);
        cuts->scale[r] = 1 / (masses[r] + 0x1p-200);
        leader = least * cuts->scale[r] > best ? r : leader;
        best = qv_max(least * cuts->scale[r], best);
    }
    solve(cuts, box, leader);
    double mass = 0;
    memset(cuts->mix, 0, (n + 1) * sizeof *cuts->mix);
    for (size_t r = 0; r < cuts->count; r++) {
        if (cuts->shares[r] == 0)
            continue;
        for (size_t i = 0; i <= n; i++)
            cuts->mix[i] += cuts->shares[r] * cuts->rows[r * (n + 1) + i];
        mass += cuts->shares[r] * masses[r];
    }
    cuts->mix[n] -= rounding_of(mass);
    cuts->least = least_of(cuts->mix, box, n);
    return cuts->least > 0;
}

/* What a row is short of 0 at its best corner is all that a point can spend on leaving that. */
static void clip(const double *row, struct qv_range *box, size_t inputs)
{
    double budget = qv_max(0, -least_of(row, box, inputs));
    for (size_t i = 0; i < inputs; i++) {
        if (!(fabs(row[i]) * (box[i].upper - box[i].lower) > budget))
            continue;
        double reach = qv_above(budget / fabs(row[i]));
        if (row[i] > 0)
            box[i].upper = qv_min(qv_above(box[i].lower + reach), box[i].upper);
        else
            box[i].lower = qv_max(qv_below(box[i].upper - reach), box[i].lower);
    }
}

void qv_bisect_cuts_clip(const struct qv_bisect_cuts *cuts, struct qv_range *box)
{
    clip(cuts->mix, box, cuts->inputs);
    for (size_t r = 0; cuts->count > 1 && r < cuts->count; r++)
        clip(cuts->rows + r * (cuts->inputs + 1), box, cuts->inputs);
}
