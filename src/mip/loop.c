/* The rows of a LOOP node. Its values get their columns first, so that each sum can read them all
 * like any earlier layer, and each ReLU is then made equal to its value. */
#include "ir/loop.h"
#include "mip/encoding.h"

bool qv_encoding_folds(const struct qv_graph *graph, qv_id id)
{
    if (!graph->loops || graph->nodes[id].kind != QV_AFFINE)
        return false;
    qv_id reader = qv_graph_sole_reader(graph, id);
    return reader != QV_NO_NODE && graph->nodes[reader].kind == QV_LOOP;
}

/* Starts the row of z - a (z - W z - source), which hardly reads its own z. */
static void add_balanced_sum(struct qv_encoding *encoding, qv_id id, size_t i,
                             struct qv_row_scratch scratch)
{
    const struct qv_graph *graph = encoding->request.query->graph;
    const struct qv_node *node = &graph->nodes[id];
    struct qv_rows *rows = &encoding->program.rows;
    double balance = 1 / qv_loop_operator(node, i, i);
    if (qv_encoding_folds(graph, node->loop.source))
        qv_encoding_add_sum(encoding, node->loop.source, i, balance, scratch);
    else
        qv_rows_add_value(rows, encoding->values[node->loop.source][i], balance);
    for (size_t j = 0; j < node->size; j++)
        if (j != i && qv_loop_operator(node, i, j) != 0)
            qv_rows_add_value(rows, encoding->values[id][j],
                              -balance * qv_loop_operator(node, i, j));
}

static void require_neuron(struct qv_encoding *encoding, qv_id id, size_t i,
                           struct qv_row_scratch scratch)
{
    static const double zeros[] = {0, 0};
    static const double slopes[] = {0, 1};
    static const struct qv_table relu = {
        .pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes, .direction = 1};
    const struct qv_query *query = encoding->request.query;
    struct qv_program *program = &encoding->program;
    struct qv_range range = qv_ranges_at(&query->ranges, id, i);
    double slack = query->ranges.slack[id][i];
    add_balanced_sum(encoding, id, i, scratch);
    if (range.lower == 0 && slack > 0) {
        range.lower = -slack / qv_loop_operator(&query->graph->nodes[id], i, i);
        qv_encoding_check_width(encoding, range);
        struct qv_value sum = qv_encoding_define(encoding, range, 0, false);
        qv_rows_add_value(&program->rows, qv_encoding_curve(encoding, id, i, &relu, sum, range), 1);
    }
    qv_rows_add_value(&program->rows, encoding->values[id][i], -1);
    qv_program_require(program, qv_exactly(0));
}

/* A neuron that is 0 throughout the region needs no row: the others have one fixed point without
 * it. */
void qv_encoding_loop(struct qv_encoding *encoding, qv_id id, struct qv_row_scratch scratch)
{
    size_t size = encoding->request.query->graph->nodes[id].size;
    for (size_t i = 0; i < size && qv_encoding_check(encoding); i++)
        if (encoding->needed[id][i])
            require_neuron(encoding, id, i, scratch);
}
