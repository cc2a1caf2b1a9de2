#include "mip/tighten.h"

#include "cut/budget.h"

#include <string.h>

/* Substituting a sum back to the inputs costs a pass over the program, so it is left out where the
 * sums behind neurons times the entries exceed this. */
static const double MOST_SUBSTITUTION = 2e7;

/* A neuron's output is slope * source + rest. */
struct chord {
    double slope;
    struct qv_range rest;
};

/* A linear form over columns, give or take a constant. */
struct form {
    size_t count;
    const int *columns;
    const double *weights;
    struct qv_range constant;
};

struct qv_tightener {
    const struct qv_encoding *encoding;
    const struct qv_program *program;
    bool *deep;     /* per column: a sum that is worth substituting back */
    double *prices; /* four per column: for each side, without and with substitution */
    struct chord *chords;

    double *gain, *cost, *dense, *weights;
    int *columns;
    struct qv_corner *corners, *hull;

    const struct qv_relaxation *relaxation;
    double gap;
    struct qv_advice *advice;
};

static struct qv_range range_of(const struct qv_tightener *tightener, int column)
{
    return (struct qv_range){tightener->advice->lower[column], tightener->advice->upper[column]};
}

/* `range` may be off by rounding, so it is widened first. A continuous column ignores small gains,
 * which would only make the relaxation degenerate. */
static void narrow(const struct qv_tightener *tightener, int column, struct qv_range range)
{
    const struct qv_column *whole = &tightener->program->columns[column];
    struct qv_range known = range_of(tightener, column);
    double error = 1e-7 * qv_range_magnitude(whole->range) + 1e-9;
    range = (struct qv_range){range.lower - error, range.upper + error};
    if (whole->domain != QV_CONTINUOUS) {
        range = (struct qv_range){ceil(range.lower), floor(range.upper)};
    } else {
        range.lower = range.lower > known.lower + 1e3 * error ? range.lower : known.lower;
        range.upper = range.upper < known.upper - 1e3 * error ? range.upper : known.upper;
    }
    range = qv_range_meet(range, known);
    tightener->advice->infeasible |= qv_range_empty(range);
    if (tightener->advice->infeasible)
        return;
    tightener->advice->lower[column] = range.lower;
    tightener->advice->upper[column] = range.upper;
}

/* The form's range over the points that the gap pays for, counted from the cheapest corner. */
static struct qv_range affordable(const struct qv_tightener *tightener, struct form form,
                                  double *prices)
{
    const double *lower = tightener->advice->lower;
    const double *upper = tightener->advice->upper;
    double corner = 0;
    for (size_t k = 0; k < form.count; k++) {
        int column = form.columns[k];
        double reduced = tightener->relaxation->reduced[column];
        double move = copysign(upper[column] - lower[column], reduced);
        corner += form.weights[k] * (lower[column] - qv_min(move, 0));
        tightener->gain[k] = form.weights[k] * move;
        tightener->cost[k] = reduced * move;
    }
    double fall =
        qv_cut_budget(form.count, tightener->gain, tightener->cost, tightener->gap, -1, &prices[0]);
    double rise =
        qv_cut_budget(form.count, tightener->gain, tightener->cost, tightener->gap, 1, &prices[1]);
    return qv_range_add(form.constant, (struct qv_range){corner - fall, corner + rise});
}

static struct form definition_of(const struct qv_program *program, int column)
{
    const struct qv_constraint *row = &program->rows.rows[program->columns[column].definition];
    return (struct form){(size_t)row->count - 1, program->rows.column + row->first,
                         program->rows.weight + row->first, qv_range_move(row->range, -1, 0)};
}

/* Rewrites a sum over the inputs, through the chord of each neuron on the way. */
static struct form substitute(const struct qv_tightener *tightener, int column)
{
    const struct qv_program *program = tightener->program;
    struct form result = {0, tightener->columns, tightener->weights, {0, 0}};
    double *dense = tightener->dense;
    dense[column] = 1;
    for (int c = column; c >= 0; c--) {
        double weight = dense[c];
        int neuron = program->columns[c].neuron;
        if (weight == 0)
            continue;
        dense[c] = 0;
        if (neuron != QV_NONE) {
            const struct chord *chord = &tightener->chords[neuron];
            dense[tightener->encoding->neurons[neuron].source] += weight * chord->slope;
            result.constant = qv_range_add(result.constant, qv_range_move(chord->rest, weight, 0));
        } else if (program->columns[c].definition != QV_NONE) {
            struct form sum = definition_of(program, c);
            for (size_t k = 0; k < sum.count; k++)
                dense[sum.columns[k]] += weight * sum.weights[k];
            result.constant = qv_range_add(result.constant, qv_range_move(sum.constant, weight, 0));
        } else {
            tightener->columns[result.count] = c;
            tightener->weights[result.count++] = weight;
        }
    }
    return result;
}

static void tighten_sum(const struct qv_tightener *tightener, int column)
{
    double *prices = &tightener->prices[4 * (size_t)column];
    narrow(tightener, column,
           affordable(tightener, definition_of(tightener->program, column), prices));
    if (tightener->deep[column])
        narrow(tightener, column, affordable(tightener, substitute(tightener, column), prices + 2));
}

/* Clips one of the table's pieces to a box. A line is clipped in x alone. */
static bool clip(const struct qv_corner *ends, struct qv_range x, struct qv_range y,
                 struct qv_corner *clipped)
{
    x = qv_range_meet(x, (struct qv_range){ends[0].x, ends[1].x});
    if (qv_range_empty(x) || qv_max(ends[0].y, ends[1].y) < y.lower ||
        qv_min(ends[0].y, ends[1].y) > y.upper)
        return false;
    double slope = ends[0].y == ends[1].y ? 0 : (ends[1].y - ends[0].y) / (ends[1].x - ends[0].x);
    clipped[0] = (struct qv_corner){.x = x.lower, .y = ends[0].y + slope * (x.lower - ends[0].x)};
    clipped[1] = (struct qv_corner){.x = x.upper, .y = ends[0].y + slope * (x.upper - ends[0].x)};
    return true;
}

/* CBC's own bounds may miss a corner by its tolerance. */
static struct qv_range loose_range(const struct qv_tightener *tightener, int column)
{
    const struct qv_column *whole = &tightener->program->columns[column];
    struct qv_range range = range_of(tightener, column);
    double error = 1e-7 * qv_range_magnitude(whole->range) + 1e-9;
    range = (struct qv_range){range.lower - error, range.upper + error};
    return whole->domain == QV_CONTINUOUS
               ? range
               : (struct qv_range){ceil(range.lower), floor(range.upper)};
}

/* Lists the corners that the bounds leave, and fixes the binaries of pieces that have none. */
static size_t remaining_corners(const struct qv_tightener *tightener,
                                const struct qv_neuron *neuron)
{
    const struct qv_mip_curve *curve = &neuron->curve;
    const struct qv_advice *advice = tightener->advice;
    struct qv_range x = loose_range(tightener, neuron->source);
    struct qv_range y = loose_range(tightener, neuron->output);
    struct qv_range pieces = QV_NOTHING;
    size_t count = 0;
    for (size_t k = 0; k < curve->piece_count; k++) {
        int after = neuron->choice.first + (int)k;
        if (k > 0 && advice->upper[after - 1] < 0.5)
            break;
        if (k + 1 < curve->piece_count && advice->lower[after] > 0.5) {
            count = 0;
            pieces = QV_NOTHING;
            continue;
        }
        for (size_t c = curve->pieces[k].first; c < curve->pieces[k].end; c += 2)
            if (clip(&curve->corners[c], x, y, &tightener->corners[count])) {
                count += 2;
                pieces = qv_range_cover(pieces, (double)k);
            }
    }
    for (size_t k = 1; count && k < curve->piece_count; k++)
        narrow(tightener, neuron->choice.first + (int)k - 1,
               (struct qv_range){pieces.lower >= (double)k, pieces.upper >= (double)k});
    return count;
}

static void cut_to_hull(const struct qv_tightener *tightener, const struct qv_neuron *neuron,
                        size_t count, int side)
{
    const struct qv_corner *hull = tightener->hull;
    size_t size = qv_corners_hull(tightener->corners, count, side, tightener->hull);
    struct qv_corner point = {.x = tightener->relaxation->value[neuron->source],
                              .y = tightener->relaxation->value[neuron->output]};
    if (size < 2)
        return;
    size_t edge = 1;
    while (edge + 1 < size && hull[edge].x < point.x)
        edge++;
    double slope = (hull[edge].y - hull[edge - 1].y) / (hull[edge].x - hull[edge - 1].x);
    double width = qv_range_magnitude(tightener->program->columns[neuron->source].range);
    double height = qv_range_magnitude(tightener->program->columns[neuron->output].range);
    double most = qv_corners_span(hull, size, -side * slope, side).upper + 1e-9 * height;
    double least_violation = neuron->curve.lattice ? 0.01 : 0.002 * height;
    if (slope == 0 || fabs(slope) * width > 1e5 * height ||
        side * (point.y - slope * point.x) < most + least_violation)
        return;
    qv_rows_add(&tightener->advice->cuts, neuron->source, -side * slope);
    qv_rows_add(&tightener->advice->cuts, neuron->output, side);
    qv_rows_end(&tightener->advice->cuts, qv_at_most(most));
}

/* Of the chord and the longest piece's own slope, the one that leaves the least over. */
static struct chord find_chord(const struct qv_mip_curve *curve, const struct qv_corner *corners,
                               size_t count)
{
    double run = corners[count - 1].x - corners[0].x;
    double slopes[2] = {run > 0 ? (corners[count - 1].y - corners[0].y) / run : 0, 0};
    for (size_t k = 0; k < curve->piece_count; k++)
        if (curve->pieces[k].rise != 0)
            slopes[1] = qv_mip_curve_slope(curve, k);
    struct chord best = {0, QV_EVERYTHING};
    for (size_t k = 0; k < QV_COUNT(slopes); k++) {
        struct qv_range rest = qv_corners_span(corners, count, -slopes[k], 1);
        if (rest.upper - rest.lower < best.rest.upper - best.rest.lower)
            best = (struct chord){slopes[k], rest};
    }
    return best;
}

static void tighten_neuron(const struct qv_tightener *tightener, int index)
{
    const struct qv_neuron *neuron = &tightener->encoding->neurons[index];
    const struct qv_corner *corners = tightener->corners;
    size_t count = remaining_corners(tightener, neuron);
    tightener->advice->infeasible |= count == 0;
    if (count == 0)
        return;
    narrow(tightener, neuron->source, (struct qv_range){corners[0].x, corners[count - 1].x});
    narrow(tightener, neuron->output, qv_corners_span(corners, count, 0, 1));
    tightener->chords[index] = find_chord(&neuron->curve, corners, count);
    cut_to_hull(tightener, neuron, count, 1);
    cut_to_hull(tightener, neuron, count, -1);
}

void qv_tightener_run(struct qv_tightener *tightener, const struct qv_relaxation *relaxation,
                      double cutoff, struct qv_advice *advice)
{
    const struct qv_program *program = tightener->program;
    tightener->relaxation = relaxation;
    tightener->advice = advice;
    tightener->gap = cutoff - relaxation->bound;
    advice->infeasible |= tightener->gap < 0;
    for (int c = 0; c < program->count && !advice->infeasible; c++) {
        if (program->columns[c].definition != QV_NONE && isfinite(cutoff))
            tighten_sum(tightener, c);
        if (program->columns[c].neuron != QV_NONE)
            tighten_neuron(tightener, program->columns[c].neuron);
    }
}

static void find_deep_sums(const struct qv_tightener *tightener)
{
    const struct qv_program *program = tightener->program;
    double count = 0;
    for (int c = 0; c < program->count; c++) {
        if (program->columns[c].definition == QV_NONE)
            continue;
        struct form sum = definition_of(program, c);
        for (size_t k = 0; k < sum.count; k++)
            tightener->deep[c] |= program->columns[sum.columns[k]].neuron != QV_NONE ||
                                  program->columns[sum.columns[k]].definition != QV_NONE;
        count += tightener->deep[c];
    }
    if (count * program->rows.entries > MOST_SUBSTITUTION)
        memset(tightener->deep, 0, (size_t)program->count * sizeof *tightener->deep);
}

struct qv_tightener *qv_tightener_new(const struct qv_encoding *encoding, struct qv_arena *arena)
{
    size_t columns = (size_t)encoding->program.count;
    size_t corners = 0;
    for (size_t n = 0; n < encoding->neuron_count; n++)
        if (encoding->neurons[n].curve.corner_count > corners)
            corners = encoding->neurons[n].curve.corner_count;
    struct qv_tightener tightener = {.encoding = encoding,
                                     .program = &encoding->program,
                                     .deep = QV_NEW(arena, bool, columns),
                                     .prices = QV_NEW(arena, double, 4 * columns),
                                     .chords = QV_NEW(arena, struct chord, encoding->neuron_count),
                                     .gain = QV_NEW(arena, double, columns),
                                     .cost = QV_NEW(arena, double, columns),
                                     .dense = QV_NEW(arena, double, columns),
                                     .weights = QV_NEW(arena, double, columns),
                                     .columns = QV_NEW(arena, int, columns),
                                     .corners = QV_NEW(arena, struct qv_corner, corners),
                                     .hull = QV_NEW(arena, struct qv_corner, corners)};
    if (qv_arena_failed(arena))
        return NULL;
    for (size_t k = 0; k < 4 * columns; k++)
        tightener.prices[k] = 1;
    find_deep_sums(&tightener);
    return qv_arena_copy(arena, &tightener, 1, sizeof tightener);
}
