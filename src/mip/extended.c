/* The extended formulation (Balas, 1985), on top of the big-M rows.
 *
 * Each piece gets its own copy of the inputs, scaled by its share, and the copies add up to the
 * inputs. A copy holds an input less the lower end of its range. */
#include "mip/encoding.h"

/* Adds a copy of a value per piece, in consecutive columns, and returns the first. */
static int copy_value(struct qv_program *program, struct qv_value value, struct qv_choice choice)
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

static void add_copy(struct qv_program *program, struct qv_value value, int first,
                     struct qv_choice choice, size_t piece, double weight)
{
    qv_rows_add(&program->rows, first + (int)piece, weight);
    qv_choice_add(&program->rows, choice, piece, weight * qv_program_range(program, value).lower);
}

struct piece_row {
    struct qv_program *program;
    const struct qv_neuron *neuron;
    int source, output; /* the first copies of these */
};

static void require_span(const struct piece_row *row, size_t piece, double a, double b)
{
    const struct qv_neuron *neuron = row->neuron;
    struct qv_range span = qv_curve_span(&neuron->curve, piece, a, b);
    for (int upper = 0; upper < 2; upper++) {
        add_copy(row->program, (struct qv_value){neuron->source, 1, 0}, row->source, neuron->choice,
                 piece, a);
        add_copy(row->program, (struct qv_value){neuron->output, 1, 0}, row->output, neuron->choice,
                 piece, b);
        qv_choice_add(&row->program->rows, neuron->choice, piece,
                      upper ? -span.upper : -span.lower);
        qv_program_require(row->program, upper ? qv_at_most(0) : qv_at_least(0));
    }
}

/* Ties one piece's copy of the source to its copies of the inputs, which start at `inputs`. */
static void require_sum(const struct piece_row *row, size_t piece, int inputs)
{
    struct qv_program *program = row->program;
    struct qv_choice choice = row->neuron->choice;
    for (int upper = 0; upper < 2; upper++) {
        struct qv_sum sum = qv_encoding_sum(program, &row->neuron->source);
        bool equal = sum.constant.lower == sum.constant.upper;
        add_copy(program, (struct qv_value){row->neuron->source, 1, 0}, row->source, choice, piece,
                 1);
        qv_choice_add(&program->rows, choice, piece,
                      upper ? -sum.constant.upper : -sum.constant.lower);
        for (size_t i = 0; i < sum.count; i++) {
            /* Adding entries may move the ones that `sum` points to. */
            sum = qv_encoding_sum(program, &row->neuron->source);
            add_copy(program, (struct qv_value){sum.columns[i], 1, 0},
                     inputs + (int)(i * choice.count), choice, piece, -sum.scale * sum.weights[i]);
        }
        qv_program_require(program, equal ? qv_exactly(0) : upper ? qv_at_most(0) : qv_at_least(0));
        if (equal)
            return;
    }
}

static void extend_neuron(struct qv_program *program, const struct qv_neuron *neuron)
{
    size_t count = qv_encoding_sum(program, &neuron->source).count;
    if (neuron->choice.count < 2 || count < 2)
        return;
    int inputs = program->count;
    for (size_t i = 0; i < count; i++) {
        int column = qv_encoding_sum(program, &neuron->source).columns[i];
        copy_value(program, (struct qv_value){column, 1, 0}, neuron->choice);
    }
    struct piece_row row = {program, neuron, QV_NONE, QV_NONE};
    row.source = copy_value(program, (struct qv_value){neuron->source, 1, 0}, neuron->choice);
    row.output = copy_value(program, (struct qv_value){neuron->output, 1, 0}, neuron->choice);
    for (size_t k = 0; k < neuron->choice.count && !program->rows.failed; k++) {
        const struct qv_piece *piece = &neuron->curve.pieces[k];
        require_sum(&row, k, inputs);
        require_span(&row, k, 1, 0);
        require_span(&row, k, 0, 1);
        if (piece->rise != 0)
            require_span(&row, k, piece->rise / piece->run, -1);
    }
}

static void extend_maximum(struct qv_program *program, const struct qv_maximum *maximum)
{
    struct qv_choice choice = maximum->choice;
    const struct qv_value *members = maximum->members;
    int first = program->count;
    for (size_t k = 0; k < choice.count; k++)
        copy_value(program, members[k], choice);
    for (size_t k = 0; k < choice.count; k++)
        for (size_t j = 0; j < choice.count && !program->rows.failed; j++) {
            add_copy(program, members[j], first + (int)(j * choice.count), choice, k, 1);
            add_copy(program, members[k], first + (int)(k * choice.count), choice, k, -1);
            qv_program_require(program, qv_at_most(0));
        }
    for (size_t k = 0; k < choice.count; k++)
        add_copy(program, members[k], first + (int)(k * choice.count), choice, k, 1);
    qv_rows_add_value(&program->rows, maximum->output, -1);
    qv_program_require(program, qv_exactly(0));
}

void qv_encoding_extend(struct qv_encoding *encoding)
{
    for (size_t n = 0; n < encoding->neuron_count && qv_encoding_check(encoding); n++)
        extend_neuron(&encoding->program, &encoding->neurons[n]);
    for (size_t m = 0; m < encoding->maximum_count && qv_encoding_check(encoding); m++)
        extend_maximum(&encoding->program, &encoding->maxima[m]);
}
