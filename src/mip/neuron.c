/* The big-M rows of MAP and MAX elements. */
#include "mip/encoding.h"

/* A ramp with a longer run than this has neighbouring steps closer than a solver's tolerance.
 * Widening its row keeps rounding errors on the side of a point that fails to replay. */
static const double LONGEST_EXACT_RUN = 1e5;

/* Keeps a x + b y within its span over the chosen piece. With a row for the normal of every edge of
 * every piece, this is exact, and ideal in the plane of x and y. */
static void require_span(struct qv_program *program, const struct qv_neuron *neuron, double a,
                         double b)
{
    const struct qv_mip_curve *curve = &neuron->curve;
    double slack = fabs(b) > LONGEST_EXACT_RUN ? 1e-6 * fabs(b) : 0;
    struct qv_range widths = QV_NOTHING;
    for (size_t k = 0; k < curve->piece_count; k++) {
        struct qv_range span = qv_mip_curve_span(curve, k, a, b);
        widths = qv_range_cover(widths, span.upper - span.lower);
    }
    bool one_row = widths.lower == widths.upper;
    for (int upper = 0; upper < (one_row ? 1 : 2); upper++) {
        qv_rows_add(&program->rows, neuron->source, a);
        qv_rows_add(&program->rows, neuron->output, b);
        for (size_t k = 0; k < curve->piece_count; k++) {
            struct qv_range span = qv_mip_curve_span(curve, k, a, b);
            qv_choice_add(&program->rows, neuron->choice, k, upper ? -span.upper : -span.lower);
        }
        qv_program_require(program, one_row ? (struct qv_range){-slack, widths.upper + slack}
                                    : upper ? qv_at_most(slack)
                                            : qv_at_least(-slack));
    }
}

static bool new_direction(const struct qv_mip_curve *curve, size_t piece)
{
    const struct qv_mip_piece *pieces = curve->pieces;
    if (pieces[piece].rise == 0)
        return false;
    for (size_t k = 0; k < piece; k++)
        if (pieces[k].rise == pieces[piece].rise && pieces[k].run == pieces[piece].run)
            return false;
    return true;
}

static void require_curve(struct qv_program *program, const struct qv_neuron *neuron)
{
    const struct qv_mip_curve *curve = &neuron->curve;
    require_span(program, neuron, 1, 0);
    require_span(program, neuron, 0, 1);
    for (size_t k = 0; k < curve->piece_count && !program->rows.failed; k++)
        if (new_direction(curve, k))
            require_span(program, neuron, curve->pieces[k].rise, -curve->pieces[k].run);
}

static enum qv_domain output_domain(const struct qv_mip_curve *curve)
{
    if (!curve->lattice)
        return QV_CONTINUOUS;
    return 2 * curve->piece_count < curve->corner_count ? QV_INTEGER : QV_WHOLE;
}

/* Two steps need one column: the output is its own indicator. */
static int add_neuron(struct qv_encoding *encoding, struct qv_neuron neuron)
{
    const struct qv_mip_curve *curve = &neuron.curve;
    struct qv_program *program = &encoding->program;
    neuron.choice = qv_choice_new(program, curve->piece_count);
    if (curve->lattice && curve->corner_count == 4)
        neuron.output = neuron.choice.first;
    else
        neuron.output =
            qv_program_column(program, qv_corners_span(curve->corners, curve->corner_count, 0, 1),
                              output_domain(curve));
    require_curve(program, &neuron);
    encoding->neurons =
        qv_arena_grow(&encoding->arena, encoding->neurons, encoding->neuron_count, sizeof neuron);
    if (!qv_encoding_check(encoding))
        return QV_NONE;
    program->columns[neuron.output].neuron = (int)encoding->neuron_count;
    encoding->neurons[encoding->neuron_count++] = neuron;
    return neuron.output;
}

/* The column that holds a value less the lower end of its range. */
static int source_column(struct qv_encoding *encoding, struct qv_value value, struct qv_range range,
                         bool whole)
{
    if (value.scale == 1 && value.offset == range.lower)
        return value.column;
    qv_rows_add_value(&encoding->program.rows, value, 1);
    return qv_encoding_define(encoding, range, 0, whole).column;
}

/* A curve of one line needs no column. */
static struct qv_value follow_line(struct qv_value source, const struct qv_mip_curve *curve)
{
    double slope = curve->pieces[0].rise;
    return (struct qv_value){slope == 0 ? QV_NONE : source.column, slope * source.scale,
                             curve->base + slope * (source.offset - curve->origin)};
}

static double choose_margin(const struct qv_encoding *encoding, struct qv_value source,
                            struct qv_range range, bool whole)
{
    if (!encoding->request.inner || source.column == QV_NONE)
        return 0;
    struct qv_column_sum sum = qv_encoding_sum(&encoding->program, &source.column);
    double squares = 0;
    for (size_t i = 0; i < sum.count; i++)
        squares += sum.weights[i] * sum.weights[i];
    double margin =
        whole ? 0 : 1e-4 * (range.upper - range.lower) + 1e-6 * qv_range_magnitude(range);
    if (qv_sum_reads_whole_inputs(&encoding->program, sum))
        margin += encoding->request.clearance * fabs(source.scale * sum.scale) *
                  sqrt(squares / (double)sum.count);
    return margin;
}

struct qv_value qv_encoding_map(struct qv_encoding *encoding, qv_id id, size_t index)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    return qv_encoding_curve(encoding, id, index, qv_node_table(node, index),
                             encoding->values[node->map.source][index],
                             qv_encoding_range(encoding, node->map.source, index));
}

struct qv_value qv_encoding_curve(struct qv_encoding *encoding, qv_id id, size_t index,
                                  const struct qv_table *table, struct qv_value source,
                                  struct qv_range range)
{
    const struct qv_query *query = encoding->request.query;
    if (table->integer_source)
        range = qv_range_meet(range, qv_program_range(&encoding->program, source));
    encoding->program.infeasible |= qv_range_empty(range);

    bool merged = query->settings.formulation == QV_FORMULATION_BIGM;
    struct qv_mip_curve_options options = {
        merged ? 2 : (size_t)query->settings.step_binaries,
        choose_margin(encoding, source, range, table->integer_source)};
    struct qv_mip_curve curve;
    if (qv_range_empty(range) ||
        !qv_mip_curve_make(&curve, table, range, options, &encoding->arena))
        return (struct qv_value){QV_NONE, 0, 0};
    struct qv_value value = follow_line(source, &curve);
    if (curve.corner_count > 2) {
        struct qv_neuron neuron = {.node = id, .index = index, .curve = curve};
        neuron.source = source_column(encoding, source, range, table->integer_source);
        value = (struct qv_value){add_neuron(encoding, neuron), curve.unit, curve.base};
    }
    double band =
        qv_encoding_band(encoding, id, index) + (encoding->request.inner ? 0 : curve.error);
    if (band == 0)
        return value;
    qv_rows_add_value(&encoding->program.rows, value, 1);
    return qv_encoding_define(encoding, qv_encoding_range(encoding, id, index), band, false);
}

static void require_maximum(struct qv_program *program, const struct qv_maximum *maximum)
{
    struct qv_rows *rows = &program->rows;
    for (size_t k = 0; k < maximum->choice.count; k++) {
        double least = qv_program_range(program, maximum->members[k]).lower;
        for (int upper = 0; upper < 2; upper++) {
            qv_rows_add_value(rows, maximum->output, 1);
            qv_rows_add_value(rows, maximum->members[k], -1);
            for (size_t j = 0; upper && j < maximum->choice.count; j++)
                if (j != k)
                    qv_choice_add(rows, maximum->choice, j,
                                  least - qv_program_range(program, maximum->members[j]).upper);
            qv_program_require(program, upper ? qv_at_most(0) : qv_at_least(0));
        }
    }
    qv_rows_add_value(rows, maximum->output, 1);
    for (size_t k = 0; k < maximum->choice.count; k++)
        qv_choice_add(rows, maximum->choice, k,
                      -qv_program_range(program, maximum->members[k]).upper);
    qv_program_require(program, qv_at_most(0));
}

struct qv_value qv_encoding_pool(struct qv_encoding *encoding, qv_id id, size_t index)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    struct qv_program *program = &encoding->program;
    size_t taps = qv_window_taps(&node->pool.window);
    uint32_t *elements = QV_NEW(&encoding->arena, uint32_t, taps);
    struct qv_value *members = QV_NEW(&encoding->arena, struct qv_value, taps);
    if (!elements || !members)
        return (struct qv_value){QV_NONE, 0, 0};
    size_t count = qv_encoding_contenders(encoding->request.query, id, index, elements);
    for (size_t k = 0; k < count; k++)
        members[k] = encoding->values[node->pool.source][elements[k]];
    if (count == 1)
        return members[0];

    struct qv_range range = qv_encoding_range(encoding, id, index);
    struct qv_maximum maximum = {{QV_NONE, 1, range.lower}, members, qv_choice_new(program, count)};
    maximum.output.column = qv_program_column(program, qv_range_move(range, 1, -range.lower),
                                              node->integer ? QV_WHOLE : QV_CONTINUOUS);
    require_maximum(program, &maximum);
    encoding->maxima =
        qv_arena_grow(&encoding->arena, encoding->maxima, encoding->maximum_count, sizeof maximum);
    if (encoding->maxima)
        encoding->maxima[encoding->maximum_count++] = maximum;
    return maximum.output;
}
