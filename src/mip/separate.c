#include "mip/separate.h"

#include "cut/cut.h"
#include "mip/one_hot.h"

#include <stdlib.h>

/* The distance from the point below which a cut is not worth its row, with every column measured in
 * widths of its range. */
static const double LEAST_DEPTH = 1e-5;

/* The families on lines take time and memory for every input on every piece. */
enum { MOST_LINE_PIECES = 32, MOST_VERTICES = 32 };

/* One neuron or maximum, as the separators see it. */
struct subject {
    struct qv_cut_point point;
    int *columns; /* of the inputs */
    struct qv_piece_choice choice;
    struct qv_cut cut;

    /* side * output <= weight[k] . x + bias[k] on piece k. */
    struct qv_value output;
    double *weight, *bias;
};

struct qv_separator {
    const struct qv_encoding *encoding;
    const struct qv_program *program;
    int family;
    struct qv_rows pool;
    struct qv_cut_item *depths; /* of the pool's rows */
    int *slots;                 /* per column: its place among the subject's inputs */
    size_t *group_of;           /* per column, for one-hot inputs; may be NULL */

    const double *values;
    const struct qv_advice *advice;
    struct qv_arena scratch; /* of one subject */
};

static bool enabled(const struct qv_separator *separator, int family)
{
    return separator->family == QV_FAMILY_ALL || separator->family == family;
}

/* Ends the pool's open row, which is at least 0, and keeps it if it cuts deep enough. */
static void propose(struct qv_separator *separator)
{
    struct qv_rows *pool = &separator->pool;
    int row = qv_rows_end(pool, qv_at_least(0));
    if (pool->failed)
        return;
    double norm = DBL_MIN;
    double mass = 0;
    for (int at = pool->rows[row].first; at < pool->entries; at++) {
        struct qv_range range = separator->program->columns[pool->column[at]].range;
        double reach = pool->weight[at] * (range.upper - range.lower);
        norm += reach * reach;
        mass += fabs(pool->weight[at]) * qv_range_magnitude(range);
    }
    pool->rows[row].range.lower -= 1e-11 * mass; /* the rounding of its own coefficients */
    double violation = pool->rows[row].range.lower - qv_rows_activity(pool, row, separator->values);
    separator->depths[row] = (struct qv_cut_item){violation / sqrt(norm), 1, (size_t)row};
    if (separator->depths[row].key < LEAST_DEPTH)
        qv_rows_keep(pool, row);
}

static void add_pieces(struct qv_separator *separator, const struct subject *subject)
{
    for (size_t k = 0; k < subject->choice.count; k++)
        qv_choice_add(&separator->pool, subject->choice, k, subject->cut.piece[k]);
}

static void add_form(struct qv_separator *separator, const struct subject *subject)
{
    for (size_t i = 0; i < subject->point.inputs; i++)
        qv_rows_add(&separator->pool, subject->columns[i], subject->cut.input[i]);
    add_pieces(separator, subject);
}

/* The neuron behind a column, if that has one piece per level and so is a one-hot input. */
static const struct qv_neuron *one_hot(const struct qv_separator *separator, int column)
{
    int index = separator->program->columns[column].neuron;
    const struct qv_neuron *neuron = index == QV_NONE ? NULL : &separator->encoding->neurons[index];
    size_t count = neuron ? neuron->choice.count : 0;
    return count > 2 && count <= MOST_VERTICES && neuron->curve.lattice &&
                   neuron->curve.corner_count == 2 * count
               ? neuron
               : NULL;
}

/* Writes an input's vertices and their shares. One that is not one-hot has the ends of its range.
 */
static void list_vertices(const struct qv_separator *separator, const struct subject *subject,
                          size_t i, double *levels, double *shares)
{
    const struct qv_neuron *neuron = one_hot(separator, subject->columns[i]);
    for (size_t j = 0; neuron && j < neuron->choice.count; j++)
        levels[j] = neuron->curve.corners[2 * j].y;
    if (neuron) {
        qv_choice_shares(neuron->choice, separator->values, shares);
        return;
    }
    levels[0] = subject->point.lower[i];
    levels[1] = subject->point.upper[i];
    shares[1] =
        levels[1] > levels[0] ? (subject->point.x[i] - levels[0]) / (levels[1] - levels[0]) : 0;
    shares[0] = 1 - shares[1];
}

static void add_vertices(struct qv_separator *separator, int column, const double *levels,
                         const double *weights)
{
    const struct qv_neuron *neuron = one_hot(separator, column);
    for (size_t j = 0; neuron && j < neuron->choice.count; j++)
        qv_choice_add(&separator->pool, neuron->choice, j, weights[j]);
    if (neuron)
        return;
    double slope = levels[1] > levels[0] ? (weights[1] - weights[0]) / (levels[1] - levels[0]) : 0;
    qv_rows_add_value(&separator->pool,
                      (struct qv_value){column, slope, weights[0] - slope * levels[0]}, 1);
}

static void separate_simplex(struct qv_separator *separator, const struct subject *subject)
{
    struct qv_arena *arena = &separator->scratch;
    struct qv_cut_point point = subject->point;
    size_t groups = point.inputs;
    size_t *start = QV_NEW(arena, size_t, groups + 1);
    for (size_t i = 0; start && i < groups; i++) {
        const struct qv_neuron *neuron = one_hot(separator, subject->columns[i]);
        point.inputs = start[i + 1] = start[i] + (neuron ? neuron->choice.count : 2);
    }
    double *levels = QV_NEW(arena, double, point.inputs);
    double *shares = QV_NEW(arena, double, point.inputs);
    double *weight = QV_NEW(arena, double, point.inputs *point.pieces);
    struct qv_cut cut = {QV_NEW(arena, double, point.inputs), subject->cut.piece};
    struct qv_cut_item *items =
        QV_NEW(arena, struct qv_cut_item, qv_cut_simplex_scratch(MOST_VERTICES, point.pieces));
    if (!start || qv_arena_failed(arena))
        return;
    for (size_t i = 0; i < groups; i++) {
        list_vertices(separator, subject, i, levels + start[i], shares + start[i]);
        for (size_t k = 0; k < point.pieces; k++)
            for (size_t j = start[i]; j < start[i + 1]; j++)
                weight[k * point.inputs + j] = subject->weight[k * groups + i] * levels[j];
    }
    point.x = shares;
    if (qv_cut_simplex(&point, (struct qv_cut_groups){groups, start}, weight, subject->bias, items,
                       cut) >= qv_value_at(subject->output, separator->values))
        return;
    for (size_t i = 0; i < groups; i++)
        add_vertices(separator, subject->columns[i], levels + start[i], cut.input + start[i]);
    add_pieces(separator, subject);
    qv_rows_add_value(&separator->pool, subject->output, -1);
    propose(separator);
}

/* The output less the first line is a ReLU of the second line less the first. */
static double separate_relu(const struct subject *subject)
{
    size_t inputs = subject->point.inputs;
    const double *first = subject->weight;
    double *second = subject->weight + inputs;
    for (size_t i = 0; i < inputs; i++)
        second[i] -= first[i];
    qv_cut_relu(&subject->point, second, subject->bias[1] - subject->bias[0], subject->cut);
    for (size_t i = 0; i < inputs; i++)
        subject->cut.input[i] += first[i];
    subject->cut.piece[0] += subject->bias[0];
    subject->cut.piece[1] += subject->bias[0];
    return qv_cut_value(&subject->point, subject->cut);
}

/* The value of the cut that it leaves in the subject, or infinity. */
static double separate_on_box(struct qv_separator *separator, const struct subject *subject)
{
    bool simplex = separator->family == QV_FAMILY_SIMPLEX;
    for (size_t i = 0; separator->family == QV_FAMILY_ALL && i < subject->point.inputs; i++)
        simplex |= one_hot(separator, subject->columns[i]) != NULL;
    struct qv_cut_item items[MOST_LINE_PIECES];
    if (simplex)
        separate_simplex(separator, subject);
    else if (subject->point.pieces == 2 && enabled(separator, QV_FAMILY_RELU))
        return separate_relu(subject);
    else if (enabled(separator, QV_FAMILY_MAX))
        return qv_cut_max(&subject->point, subject->weight, subject->bias, items, subject->cut);
    return INFINITY;
}

/* Uses the most special family that is enabled and fits. */
static void separate_lines(struct qv_separator *separator, const struct subject *subject)
{
    double most = INFINITY;
    if (separator->group_of && enabled(separator, QV_FAMILY_SIMPLEX))
        most = qv_one_hot_cut(separator->group_of, subject->columns, &subject->point,
                              subject->weight, subject->bias, &separator->scratch, subject->cut);
    if (isinf(most))
        most = separate_on_box(separator, subject);
    if (most >= qv_value_at(subject->output, separator->values))
        return;
    add_form(separator, subject);
    qv_rows_add_value(&separator->pool, subject->output, -1);
    propose(separator);
}

/* False if there is nothing to separate: the point lies on one piece, or memory ran out. */
static bool begin_subject(struct qv_separator *separator, struct subject *subject,
                          struct qv_piece_choice choice, size_t most_inputs)
{
    struct qv_arena *arena = &separator->scratch;
    qv_arena_release(arena);
    double *z = QV_NEW(arena, double, choice.count);
    if (!z)
        return false;
    qv_choice_shares(choice, separator->values, z);
    for (size_t k = 0; k < choice.count; k++)
        if (z[k] > 1 - 1e-6)
            return false;
    size_t lines = choice.count <= MOST_LINE_PIECES ? choice.count : 1;
    *subject = (struct subject){
        .point = {.pieces = choice.count, .z = z},
        .columns = QV_NEW(arena, int, most_inputs),
        .choice = choice,
        .cut = {QV_NEW(arena, double, most_inputs), QV_NEW(arena, double, choice.count)},
        .weight = QV_NEW(arena, double, lines *most_inputs),
        .bias = QV_NEW(arena, double, lines)};
    return !qv_arena_failed(arena);
}

static void add_inputs(struct qv_separator *separator, struct subject *subject,
                       struct qv_column_sum sum)
{
    for (size_t i = 0; i < sum.count; i++) {
        size_t slot = (size_t)separator->slots[sum.columns[i]];
        if (slot < subject->point.inputs && subject->columns[slot] == sum.columns[i])
            continue;
        separator->slots[sum.columns[i]] = (int)subject->point.inputs;
        subject->columns[subject->point.inputs++] = sum.columns[i];
    }
}

static bool locate_inputs(struct qv_separator *separator, struct subject *subject)
{
    size_t count = subject->point.inputs;
    double *x = QV_NEW(&separator->scratch, double, 3 * count);
    if (!x)
        return false;
    double *lower = x + count;
    double *upper = lower + count;
    for (size_t i = 0; i < count; i++) {
        lower[i] = separator->advice->lower[subject->columns[i]];
        upper[i] = separator->advice->upper[subject->columns[i]];
        x[i] = qv_clamp(separator->values[subject->columns[i]], lower[i], upper[i]);
    }
    subject->point =
        (struct qv_cut_point){count, x, lower, upper, subject->point.pieces, subject->point.z};
    return count > 1;
}

/* Makes one piece's line slope * sum + intercept. */
static void set_line(const struct qv_separator *separator, const struct subject *subject,
                     size_t piece, struct qv_column_sum sum, double slope, double intercept)
{
    double *weight = subject->weight + piece * subject->point.inputs;
    for (size_t i = 0; i < sum.count; i++)
        weight[separator->slots[sum.columns[i]]] = slope * sum.scale * sum.weights[i];
    subject->bias[piece] = qv_range_move(sum.constant, slope, intercept).upper;
}

static void separate_steps(struct qv_separator *separator, const struct subject *subject,
                           const struct qv_neuron *neuron, struct qv_column_sum sum)
{
    struct qv_range *sums = QV_NEW(&separator->scratch, struct qv_range, neuron->choice.count);
    struct qv_cut_item *items = QV_NEW(&separator->scratch, struct qv_cut_item, sum.count);
    if (!sums || !items)
        return;
    struct qv_range known = {separator->advice->lower[neuron->source],
                             separator->advice->upper[neuron->source]};
    for (size_t k = 0; k < neuron->choice.count; k++) {
        const struct qv_mip_piece *piece = &neuron->curve.pieces[k];
        struct qv_range x = {neuron->curve.corners[piece->first].x,
                             neuron->curve.corners[piece->end - 1].x};
        sums[k] = qv_range_add(qv_range_meet(x, known), qv_range_move(sum.constant, -1, 0));
    }
    set_line(separator, subject, 0, sum, 1, 0);
    for (int side = -1; side <= 1; side += 2)
        if (qv_cut_step(&subject->point, subject->weight, sums, side, items, subject->cut) < 0) {
            add_form(separator, subject);
            propose(separator);
        }
}

static void separate_neuron(struct qv_separator *separator, const struct qv_neuron *neuron)
{
    const struct qv_mip_curve *curve = &neuron->curve;
    struct qv_column_sum sum = qv_encoding_sum(separator->program, &neuron->source);
    struct subject subject;
    if (!begin_subject(separator, &subject, neuron->choice, sum.count))
        return;
    add_inputs(separator, &subject, sum);
    if (!locate_inputs(separator, &subject))
        return;
    if (enabled(separator, QV_FAMILY_STEP))
        separate_steps(separator, &subject, neuron, sum);
    bool sloped = false;
    for (size_t k = 0; k < curve->piece_count; k++)
        sloped |= curve->pieces[k].rise != 0;
    for (int side = -1; sloped && curve->piece_count <= MOST_LINE_PIECES && side <= 1; side += 2) {
        for (size_t k = 0; k < curve->piece_count; k++) {
            double slope = side * qv_mip_curve_slope(curve, k);
            set_line(separator, &subject, k, sum, slope,
                     qv_mip_curve_span(curve, k, -slope, side).upper);
        }
        subject.output = (struct qv_value){neuron->output, side, 0};
        separate_lines(separator, &subject);
    }
}

static struct qv_column_sum member_sum(const struct qv_separator *separator,
                                       const struct qv_value *member)
{
    return member->column == QV_NONE ? (struct qv_column_sum){0}
                                     : qv_encoding_sum(separator->program, &member->column);
}

static void separate_maximum(struct qv_separator *separator, const struct qv_maximum *maximum)
{
    const struct qv_value *members = maximum->members;
    size_t count = maximum->choice.count;
    size_t inputs = 0;
    for (size_t k = 0; k < count; k++)
        inputs += member_sum(separator, &members[k]).count;
    struct subject subject;
    if (count > MOST_LINE_PIECES || !begin_subject(separator, &subject, maximum->choice, inputs))
        return;
    for (size_t k = 0; k < count; k++)
        add_inputs(separator, &subject, member_sum(separator, &members[k]));
    if (!locate_inputs(separator, &subject))
        return;
    for (size_t k = 0; k < count; k++)
        set_line(separator, &subject, k, member_sum(separator, &members[k]), members[k].scale,
                 members[k].offset);
    subject.output = maximum->output;
    separate_lines(separator, &subject);
}

static int select_cuts(struct qv_separator *separator, struct qv_rows *cuts)
{
    const struct qv_rows *pool = &separator->pool;
    int most = separator->encoding->request.query->settings.round_cuts;
    if (pool->failed || pool->count == 0)
        return 0;
    double least = qv_cut_quantile(separator->depths, (size_t)pool->count, most);
    int count = 0;
    for (int k = 0; k < pool->count && count < most; k++) {
        const struct qv_constraint *row = &pool->rows[separator->depths[k].index];
        if (separator->depths[k].key < least)
            continue;
        for (int at = row->first; at < row->first + row->count; at++)
            qv_rows_add(cuts, pool->column[at], pool->weight[at]);
        count += qv_rows_end(cuts, row->range) != QV_NONE;
    }
    return count;
}

int qv_separator_run(struct qv_separator *separator, const double *point, struct qv_advice *advice)
{
    const struct qv_encoding *encoding = separator->encoding;
    separator->values = point;
    separator->advice = advice;
    qv_rows_keep(&separator->pool, 0);
    for (size_t n = 0; n < encoding->neuron_count; n++)
        separate_neuron(separator, &encoding->neurons[n]);
    for (size_t m = 0; m < encoding->maximum_count; m++)
        separate_maximum(separator, &encoding->maxima[m]);
    return select_cuts(separator, &advice->cuts);
}

struct qv_separator *qv_separator_new(const struct qv_encoding *encoding)
{
    struct qv_separator *separator = malloc(sizeof *separator);
    if (!separator)
        return NULL;
    size_t most_cuts = 4 * encoding->neuron_count + encoding->maximum_count + 1;
    *separator =
        (struct qv_separator){.encoding = encoding,
                              .program = &encoding->program,
                              .group_of = qv_one_hot_of_columns(encoding),
                              .family = encoding->request.query->settings.cut_family,
                              .depths = calloc(most_cuts, sizeof *separator->depths),
                              .slots = calloc((size_t)encoding->program.count + 1, sizeof(int))};
    if (separator->depths && separator->slots)
        return separator;
    qv_separator_free(separator);
    return NULL;
}

void qv_separator_free(struct qv_separator *separator)
{
    if (!separator)
        return;
    qv_rows_release(&separator->pool);
    qv_arena_release(&separator->scratch);
    free(separator->depths);
    free(separator->slots);
    free(separator->group_of);
    free(separator);
}
