/* The extended formulation (Balas), on top of the big-M rows.
 *
 * Each piece gets its own copy of the inputs, scaled by its share, and the copies add up to the
 * inputs. A copy holds an input less the lower end of its range. */
#include "mip/encoding.h"

/* Adds a copy of a value per piece, in consecutive columns, and returns the first. */
static int copy_value(struct qv_program *program, struct qv_value value,
                      struct qv_piece_choice choice)
{
    struct qv_range range = qv_program_range(program, value);
    int first = program->count;
    for (size_t k = 0; k < choice.count; k++) {
        int copy = qv_program_column(program, qv_range_move(range, 1, -range.lower), QV_CONTINUOUS);
        qv_rows_add(&program->rows, copy, 1);
        qv_choice_add(&program->rows, choice, k, range.lower - range.upper);
        qv_program_require(program, qv_at_most(0));
    }
    for (size_t k = 0; k < choice.count; k++)
        qv_rows_add(&program->rows, first + (int)k, 1);
    qv_rows_add_value(&program->rows, value, -1);
    qv_program_require(program, qv_exactly(-range.lower));
    return first;
}

struct extension {
    struct qv_program *program;
    struct qv_piece_choice choice;
    int start;   /* the first column of this neuron's copies */
    int *copies; /* per column of the big-M program: its first copy, if that is from `start` on */
};

static struct qv_value value_of(int column)
{
    return (struct qv_value){column, 1, 0};
}

static void copy_column(const struct extension *extension, int column)
{
    if (extension->copies[column] < extension->start)
        extension->copies[column] =
            copy_value(extension->program, value_of(column), extension->choice);
}

/* Adds a value's part on one piece to the row being built. Its column has been copied. */
static void add_part(const struct extension *extension, struct qv_value value, size_t piece,
                     double weight)
{
    struct qv_program *program = extension->program;
    double least = value.offset;
    if (value.column != QV_NONE) {
        least += value.scale * program->columns[value.column].range.lower;
        qv_rows_add(&program->rows, extension->copies[value.column] + (int)piece,
                    weight * value.scale);
    }
    qv_choice_add(&program->rows, extension->choice, piece, weight * least);
}

/* Ends a row that is at least, or for `upper` at most, an end of `range` times the piece's share.
 * True if that did for both ends. */
static bool require_end(const struct extension *extension, size_t piece, struct qv_range range,
                        bool upper)
{
    bool equal = range.lower == range.upper;
    qv_choice_add(&extension->program->rows, extension->choice, piece,
                  upper ? -range.upper : -range.lower);
    qv_program_require(extension->program, equal   ? qv_exactly(0)
                                           : upper ? qv_at_most(0)
                                                   : qv_at_least(0));
    return equal;
}

/* Copies a column and the inputs of its sum, and makes each piece's copies obey that sum. Adding
 * entries may move those of the sum, so it is looked up each time. */
static void copy_sum(const struct extension *extension, int column)
{
    const struct qv_program *program = extension->program;
    if (column == QV_NONE)
        return;
    struct qv_column_sum sum = qv_encoding_sum(program, &column);
    copy_column(extension, column);
    for (size_t i = 0; i < sum.count; i++)
        copy_column(extension, qv_encoding_sum(program, &column).columns[i]);
    for (size_t k = 0; k < extension->choice.count && !program->rows.failed; k++)
        for (int upper = 0; upper < 2; upper++) {
            add_part(extension, value_of(column), k, 1);
            for (size_t i = 0; i < sum.count; i++) {
                sum = qv_encoding_sum(program, &column);
                add_part(extension, value_of(sum.columns[i]), k, -sum.scale * sum.weights[i]);
            }
            if (require_end(extension, k, sum.constant, upper))
                break;
        }
}

static void require_span(const struct extension *extension, const struct qv_neuron *neuron,
                         size_t piece, double a, double b)
{
    for (int upper = 0; upper < 2; upper++) {
        add_part(extension, value_of(neuron->source), piece, a);
        add_part(extension, value_of(neuron->output), piece, b);
        if (require_end(extension, piece, qv_mip_curve_span(&neuron->curve, piece, a, b), upper))
            break;
    }
}

static void extend_neuron(const struct extension *extension, const struct qv_neuron *neuron)
{
    if (neuron->choice.count < 2 || qv_encoding_sum(extension->program, &neuron->source).count < 2)
        return;
    copy_sum(extension, neuron->source);
    copy_column(extension, neuron->output);
    for (size_t k = 0; k < neuron->choice.count && !extension->program->rows.failed; k++) {
        require_span(extension, neuron, k, 1, 0);
        require_span(extension, neuron, k, 0, 1);
        if (neuron->curve.pieces[k].rise != 0)
            require_span(extension, neuron, k, qv_mip_curve_slope(&neuron->curve, k), -1);
    }
}

static void extend_maximum(const struct extension *extension, const struct qv_maximum *maximum)
{
    struct qv_program *program = extension->program;
    size_t count = maximum->choice.count;
    for (size_t k = 0; k < count; k++)
        copy_sum(extension, maximum->members[k].column);
    for (size_t k = 0; k < count; k++)
        for (size_t j = 0; j < count && !program->rows.failed; j++) {
            add_part(extension, maximum->members[j], k, 1);
            add_part(extension, maximum->members[k], k, -1);
            qv_program_require(program, qv_at_most(0));
        }
    for (size_t k = 0; k < count; k++)
        add_part(extension, maximum->members[k], k, 1);
    qv_rows_add_value(&program->rows, maximum->output, -1);
    qv_program_require(program, qv_exactly(0));
}

void qv_encoding_extend(struct qv_encoding *encoding)
{
    struct qv_program *program = &encoding->program;
    int *copies = QV_NEW(&encoding->arena, int, (size_t)program->count);
    for (size_t n = 0; n < encoding->neuron_count && qv_encoding_check(encoding); n++) {
        const struct qv_neuron *neuron = &encoding->neurons[n];
        extend_neuron(&(struct extension){program, neuron->choice, program->count, copies}, neuron);
    }
    for (size_t m = 0; m < encoding->maximum_count && qv_encoding_check(encoding); m++) {
        const struct qv_maximum *maximum = &encoding->maxima[m];
        extend_maximum(&(struct extension){program, maximum->choice, program->count, copies},
                       maximum);
    }
}
