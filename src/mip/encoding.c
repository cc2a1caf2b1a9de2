/* The walk over a graph, with its inputs and sums. */
#include "mip/encoding.h"

#include "mip/one_hot.h"

static const size_t MOST_BYTES = (size_t)256 << 20;

/* Beyond this a solver's tolerances cannot tell neighbouring whole numbers apart. */
static const double WIDEST_RANGE = 0x1p31;
static const double LARGEST_INPUT = 0x1p24;
static const char TOO_WIDE[] = "a value's range is too wide for the solver's tolerances";

void qv_encoding_check_width(struct qv_encoding *encoding, struct qv_range range)
{
    if (range.upper - range.lower > WIDEST_RANGE)
        encoding->refusal = TOO_WIDE;
}

struct qv_range qv_encoding_range(const struct qv_encoding *encoding, qv_id id, size_t index)
{
    const struct qv_request *request = &encoding->request;
    struct qv_range range = qv_ranges_at(&request->query->ranges, id, index);
    for (size_t g = 0; g < request->goal_count; g++)
        for (size_t f = 0; f < request->goals[g].fence_count; f++) {
            const struct qv_fence *fence = &request->goals[g].fences[f];
            if (fence->node == id && fence->index == index)
                range = qv_range_meet(range, fence->range);
        }
    return range;
}

double qv_encoding_band(const struct qv_encoding *encoding, qv_id id, size_t index)
{
    const double *band = encoding->request.query->ranges.band[id];
    return band && !encoding->request.inner ? band[index] : 0;
}

struct qv_value qv_encoding_define(struct qv_encoding *encoding, struct qv_range range, double band,
                                   bool whole)
{
    struct qv_program *program = &encoding->program;
    struct qv_value value = {qv_program_column(program, qv_range_move(range, 1, -range.lower),
                                               whole ? QV_WHOLE : QV_CONTINUOUS),
                             1, range.lower};
    qv_rows_add_value(&program->rows, value, -1);
    int row = qv_rows_end(&program->rows, (struct qv_range){-band, band});
    if (!program->rows.failed)
        program->columns[value.column].definition = row;
    return value;
}

void qv_encoding_add_sum(struct qv_encoding *encoding, qv_id id, size_t index, double factor,
                         struct qv_row_scratch scratch)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    struct qv_rows *rows = &encoding->program.rows;
    rows->constant += factor * node->affine.constant[index];
    for (size_t t = 0; t < node->affine.term_count; t++) {
        const struct qv_term *term = &node->affine.terms[t];
        size_t count = qv_term_row(term, index, scratch.columns, scratch.weights);
        for (size_t k = 0; k < count; k++)
            qv_rows_add_value(rows, encoding->values[term->source][scratch.columns[k]],
                              factor * scratch.weights[k]);
    }
}

/* A sum of at most one column that nothing rounds needs no column of its own. */
static struct qv_value encode_sum(struct qv_encoding *encoding, qv_id id, size_t index,
                                  struct qv_row_scratch scratch)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    struct qv_rows *rows = &encoding->program.rows;
    qv_encoding_add_sum(encoding, id, index, 1, scratch);
    if (qv_node_rounds(node) || rows->entries > rows->open + 1)
        return qv_encoding_define(encoding, qv_encoding_range(encoding, id, index),
                                  qv_encoding_band(encoding, id, index), node->integer);
    struct qv_value value = {QV_NONE, 0, rows->constant};
    if (rows->entries > rows->open && rows->weight[rows->open] != 0)
        value = (struct qv_value){rows->column[rows->open], rows->weight[rows->open], value.offset};
    qv_rows_keep(rows, rows->count);
    return value;
}

static struct qv_value encode_element(struct qv_encoding *encoding, qv_id id, size_t index,
                                      struct qv_row_scratch scratch)
{
    const struct qv_node *node = &encoding->request.query->graph->nodes[id];
    struct qv_range range = qv_encoding_range(encoding, id, index);
    qv_encoding_check_width(encoding, range);
    if (node->kind == QV_INPUT && node->integer && range.lower < range.upper &&
        qv_range_magnitude(range) > LARGEST_INPUT)
        encoding->refusal = TOO_WIDE;
    encoding->program.infeasible |= qv_range_empty(range);
    if (!encoding->needed[id][index] || encoding->refusal || qv_range_empty(range))
        return (struct qv_value){QV_NONE, 0, range.lower};
    switch (node->kind) {
    case QV_INPUT:
        return (struct qv_value){
            qv_program_column(&encoding->program, range,
                              node->integer ? QV_INTEGER_INPUT : QV_CONTINUOUS),
            1, 0};
    case QV_LOOP:
        return (struct qv_value){qv_program_column(&encoding->program, range, QV_CONTINUOUS), 1, 0};
    case QV_AFFINE:
        return encode_sum(encoding, id, index, scratch);
    case QV_MAP:
        return qv_encoding_map(encoding, id, index);
    default:
        return qv_encoding_pool(encoding, id, index);
    }
}

static void encode_node(struct qv_encoding *encoding, qv_id id)
{
    const struct qv_graph *graph = encoding->request.query->graph;
    const struct qv_node *node = &graph->nodes[id];
    const struct qv_node *sum = node->kind == QV_LOOP ? &graph->nodes[node->loop.source] : node;
    size_t longest = sum->kind == QV_AFFINE ? sum->affine.longest_row : 0;
    bool folded = qv_encoding_folds(graph, id);
    struct qv_row_scratch scratch = {QV_NEW(&encoding->arena, uint32_t, longest),
                                     QV_NEW(&encoding->arena, double, longest)};
    encoding->values[id] = QV_NEW(&encoding->arena, struct qv_value, node->size);
    for (size_t i = 0; i < node->size && qv_encoding_check(encoding); i++) {
        struct qv_value value = {QV_NONE, 0, encoding->request.query->ranges.lower[id][i]};
        encoding->values[id][i] =
            encoding->needed[id][i] && !folded ? encode_element(encoding, id, i, scratch) : value;
    }
    if (node->kind == QV_LOOP)
        qv_encoding_loop(encoding, id, scratch);
}

/* An element with a column of its own has its fence as bounds, and then this row is dropped. */
static void require_fences(struct qv_encoding *encoding, const struct qv_goal *goal)
{
    for (size_t f = 0; f < goal->fence_count; f++) {
        const struct qv_fence *fence = &goal->fences[f];
        qv_rows_add_value(&encoding->program.rows, encoding->values[fence->node][fence->index], 1);
        qv_program_require(&encoding->program, fence->range);
    }
}

bool qv_encoding_check(struct qv_encoding *encoding)
{
    if (qv_arena_failed(&encoding->arena) || encoding->program.rows.failed)
        encoding->refusal = "the program is too large for 1 GiB";
    return !encoding->refusal;
}

bool qv_encoding_make(struct qv_encoding *encoding, const struct qv_request *request)
{
    const struct qv_graph *graph = request->query->graph;
    *encoding = (struct qv_encoding){.arena.limit = MOST_BYTES, .request = *request};
    struct qv_encoding_size size;
    encoding->program.rows.failed = !qv_encoding_mark(encoding, &size);
    encoding->values = QV_NEW(&encoding->arena, struct qv_value *, graph->count);
    for (qv_id id = 0; id < graph->count && qv_encoding_check(encoding); id++)
        encode_node(encoding, id);
    for (size_t g = 0; g < request->goal_count && qv_encoding_check(encoding); g++)
        require_fences(encoding, &request->goals[g]);
    if (qv_encoding_check(encoding))
        qv_one_hot_require(encoding);
    if (qv_encoding_check(encoding))
        qv_encoding_exclude(encoding);
    if (qv_encoding_check(encoding) &&
        request->query->settings.formulation == QV_FORMULATION_EXTENDED)
        qv_encoding_extend(encoding);
    return qv_encoding_check(encoding);
}

void qv_encoding_release(struct qv_encoding *encoding)
{
    qv_program_release(&encoding->program);
    qv_arena_release(&encoding->arena);
}

void qv_encoding_input(const struct qv_encoding *encoding, const double *solution, double *input)
{
    for (size_t i = 0; i < encoding->request.query->graph->nodes[0].size; i++)
        if (encoding->values[0][i].column != QV_NONE)
            input[i] = solution[encoding->values[0][i].column];
}

void qv_encoding_solution(const struct qv_encoding *encoding, double *const *values,
                          double *solution)
{
    const struct qv_graph *graph = encoding->request.query->graph;
    for (int c = 0; c < encoding->program.count; c++)
        solution[c] = NAN;
    for (size_t i = 0; i < graph->nodes[0].size; i++)
        if (encoding->values[0][i].column != QV_NONE)
            solution[encoding->values[0][i].column] = values[0][i];
    for (size_t n = 0; n < encoding->neuron_count; n++) {
        const struct qv_neuron *neuron = &encoding->neurons[n];
        const struct qv_mip_curve *curve = &neuron->curve;
        const struct qv_node *node = &graph->nodes[neuron->node];
        double y = values[neuron->node][neuron->index];
        /* Of a loop's sum only the side is known. */
        double x = node->kind == QV_MAP ? values[node->map.source][neuron->index] - curve->origin
                   : y > 0              ? y - curve->origin
                                        : 0;
        solution[neuron->output] = (y - curve->base) / curve->unit;
        for (size_t k = 1; k < curve->piece_count; k++)
            solution[neuron->choice.first + (int)k - 1] =
                x >= curve->corners[curve->pieces[k].first].x;
    }
}

struct qv_column_sum qv_encoding_sum(const struct qv_program *program, const int *column)
{
    static const double one = 1;
    struct qv_column_sum sum = {1, column, &one, 1, {0, 0}};
    while (sum.count == 1 && program->columns[sum.columns[0]].definition != QV_NONE) {
        const struct qv_constraint *row =
            &program->rows.rows[program->columns[sum.columns[0]].definition];
        double scale = sum.scale * sum.weights[0];
        sum = (struct qv_column_sum){
            (size_t)row->count - 1, program->rows.column + row->first,
            program->rows.weight + row->first, scale,
            qv_range_add(sum.constant, qv_range_move(row->range, -scale, 0))};
    }
    return sum;
}

bool qv_sum_reads_whole_inputs(const struct qv_program *program, struct qv_column_sum sum)
{
    for (size_t i = 0; i < sum.count; i++)
        if (program->columns[sum.columns[i]].domain != QV_INTEGER_INPUT)
            return false;
    return sum.count > 0;
}
