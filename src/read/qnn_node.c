/* The statements of a .qnn that make its graph. */
#include "read/qnn.h"
#include "read/qnn_parts.h"

/* What a statement may hold once. */
enum {
    NAME = 1 << 0,
    UNITS = 1 << 1,
    SEEN = 1 << 2,
    SHAPE = 1 << 3,
    BATCHED = 1 << 4,
    LAYOUT = 1 << 5,
    QUANTISER = 1 << 6,
    RANGE = 1 << 7,
    INTEGER = 1 << 8,
    BIAS = 1 << 9,
    ACCUMULATOR = 1 << 10,
    HEADROOM = 1 << 11,
    BAND = 1 << 12,
    ROUNDINGS = 1 << 13,
    SOFTMAX = 1 << 14,
    FEEDBACK = 1 << 15,
};

/* A node as it is being read. */
struct statement {
    struct qv_node node;
    struct qv_word label;
    size_t line;
    unsigned given;
};

static struct qv_range read_range(struct qv_scanner *scanner)
{
    struct qv_range range;
    range.lower = qv_scan_number(scanner);
    range.upper = qv_scan_number(scanner);
    if (qv_range_empty(range))
        qv_scan_fail(scanner, "the range from %g to %g is empty", range.lower, range.upper);
    return range;
}

static enum qv_type read_type(struct qv_scanner *scanner)
{
    const char *names[QV_TYPE_COUNT];
    for (size_t k = 0; k < QV_TYPE_COUNT; k++)
        names[k] = qv_type_name((enum qv_type)k);
    return (enum qv_type)qv_scan_choice(scanner, names, QV_TYPE_COUNT);
}

static struct qv_shape read_shape(struct qv_scanner *scanner)
{
    struct qv_shape shape = {0};
    while (qv_scan_at_number(scanner) && shape.rank < QV_MOST_AXES)
        shape.axis[shape.rank++] = (size_t)qv_scan_whole(scanner, 1, QV_MOST_ELEMENTS);
    if (qv_scan_at_number(scanner))
        qv_scan_fail(scanner, "a shape has at most %d axes", QV_MOST_AXES);
    return shape;
}

static bool read_port_attribute(struct qv_scanner *scanner, struct qv_port *port, unsigned *given)
{
    if (qv_scan_once(scanner, "shape", given, SHAPE)) {
        port->shape = read_shape(scanner);
    } else if (qv_scan_once(scanner, "batched", given, BATCHED)) {
        port->batched = true;
    } else if (qv_scan_once(scanner, "layout", given, LAYOUT)) {
        port->layout =
            (enum qv_layout)qv_scan_choice(scanner, qv_qnn_layouts, QV_COUNT(qv_qnn_layouts));
    } else if (qv_scan_once(scanner, "quantiser", given, QUANTISER)) {
        port->scale = qv_scan_number(scanner);
        port->zero = qv_scan_number(scanner);
        if (port->scale < 0)
            qv_scan_fail(scanner, "the scale of a quantiser cannot be negative");
    } else {
        return false;
    }
    return true;
}

static bool read_node_attribute(struct qv_scanner *scanner, struct statement *statement)
{
    struct qv_node *node = &statement->node;
    if (qv_scan_once(scanner, "name", &statement->given, NAME)) {
        node->name = qv_scan_text(scanner);
    } else if (qv_scan_once(scanner, "units", &statement->given, UNITS)) {
        node->scale = qv_scan_number(scanner);
        node->zero = qv_scan_number(scanner);
    } else if (qv_scan_once(scanner, "seen", &statement->given, SEEN)) {
        node->calibrated = true;
        node->seen = read_range(scanner);
    } else {
        return false;
    }
    return true;
}

static struct statement start_node(struct qv_qnn_reader *reader, enum qv_kind kind)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct statement statement = {
        .node.kind = kind, .label = qv_scan_peek(scanner), .line = scanner->taken_line};
    struct qv_word label = statement.label;
    if (!qv_qnn_label_valid(label) || qv_qnn_labels_find(&reader->labels, label) != QV_NO_NODE)
        qv_scan_expected(scanner, "a label that no other node has, such as 'hidden1'");
    qv_scan_word(scanner);
    if (qv_scan_ok(scanner) && label.text[0] != '%')
        statement.node.name =
            qv_scan_allocated(scanner, qv_arena_text(scanner->arena, label.text, label.length));
    return statement;
}

static void add_node(struct qv_qnn_reader *reader, const struct statement *statement)
{
    struct qv_scanner *scanner = &reader->scanner;
    if (!qv_scan_ok(scanner))
        return;
    qv_id id = qv_graph_add(reader->graph, &statement->node, scanner->error);
    if (id != QV_NO_NODE) {
        qv_qnn_labels_add(&reader->labels, statement->label, id);
        return;
    }
    qv_error_locate(scanner->error, "node %.*s", (int)statement->label.length,
                    statement->label.text);
    qv_scan_stop(scanner, statement->line);
}

void qv_qnn_input(struct qv_qnn_reader *reader, const struct qv_read_options *options)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct qv_port *port = &reader->graph->input;
    struct statement statement = start_node(reader, QV_INPUT);
    struct qv_node *node = &statement.node;
    port->type = read_type(scanner);
    node->integer = qv_type_integer(port->type);
    node->range = qv_type_range(port->type);
    for (;;) {
        if (qv_scan_once(scanner, "range", &statement.given, RANGE))
            node->range = read_range(scanner);
        else if (qv_scan_once(scanner, "integer", &statement.given, INTEGER))
            node->integer = true;
        else if (!read_port_attribute(scanner, port, &statement.given) &&
                 !read_node_attribute(scanner, &statement))
            break;
    }
    if (!(statement.given & SHAPE))
        qv_scan_expected(scanner, "the input's 'shape'");
    if (!qv_range_inside(node->range, qv_type_range(port->type)))
        qv_scan_fail_at(scanner, statement.line, "the input's range does not fit %s",
                        qv_type_name(port->type));
    if (options->integer_inputs && !node->integer)
        qv_input_make_whole(node, options->input_range);
    node->size = qv_shape_size(&port->shape);
    add_node(reader, &statement);
}

static bool read_sum_attribute(struct qv_scanner *scanner, struct qv_affine *affine,
                               unsigned *given)
{
    if (qv_scan_once(scanner, "bias", given, BIAS)) {
        affine->period = qv_scan_list(scanner);
        affine->bias = qv_scan_keep(scanner);
        if (!affine->period)
            qv_scan_expected(scanner, "a bias");
    } else if (qv_scan_once(scanner, "accumulator", given, ACCUMULATOR)) {
        affine->bits = (int)qv_scan_whole(scanner, 1, 64);
    } else if (qv_scan_once(scanner, "headroom", given, HEADROOM)) {
        affine->headroom = (int)qv_scan_whole(scanner, 0, 63);
    } else if (qv_scan_once(scanner, "band", given, BAND)) {
        affine->band = qv_scan_number(scanner);
    } else if (qv_scan_once(scanner, "roundings", given, ROUNDINGS)) {
        affine->roundings = (uint32_t)qv_scan_whole(scanner, 0, QV_MOST_WEIGHTS);
    } else {
        return false;
    }
    return true;
}

static void read_sum(struct qv_qnn_reader *reader)
{
    static const char *const arithmetic[] = {"real", "integer"};
    struct qv_scanner *scanner = &reader->scanner;
    struct statement statement = start_node(reader, QV_AFFINE);
    struct qv_node *node = &statement.node;
    node->integer = qv_scan_choice(scanner, arithmetic, QV_COUNT(arithmetic));
    node->size = (size_t)qv_scan_whole(scanner, 1, QV_MOST_ELEMENTS);
    struct qv_term *terms = NULL;
    for (struct qv_term term;;) {
        if (qv_qnn_term(reader, node->size, &term))
            terms = qv_scan_append(scanner, terms, &node->affine.term_count, &term, sizeof term);
        else if (!read_sum_attribute(scanner, &node->affine, &statement.given) &&
                 !read_node_attribute(scanner, &statement))
            break;
    }
    node->affine.terms = terms;
    add_node(reader, &statement);
}

static void expect_table(struct qv_scanner *scanner)
{
    qv_scan_expected(scanner, "a table, such as relu, sign, clip, thresholds or rescale-double");
}

static void read_map(struct qv_qnn_reader *reader)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct statement statement = start_node(reader, QV_MAP);
    struct qv_map *map = &statement.node.map;
    map->source = qv_qnn_source(reader);
    const struct qv_node *source = &reader->graph->nodes[map->source];
    statement.node.size = source->size;
    for (struct qv_table table;;) {
        if (qv_qnn_table(scanner, source->integer, &table))
            map->tables = qv_scan_append(scanner, map->tables, &map->period, &table, sizeof table);
        else if (!read_node_attribute(scanner, &statement))
            break;
    }
    if (!map->period)
        expect_table(scanner);
    add_node(reader, &statement);
}

static void read_maximum(struct qv_qnn_reader *reader)
{
    struct statement statement = start_node(reader, QV_MAX);
    struct qv_pool *pool = &statement.node.pool;
    pool->source = qv_qnn_source(reader);
    pool->window = qv_qnn_window(&reader->scanner);
    statement.node.size = qv_shape_size(
        &(struct qv_shape){2, {qv_window_cells(&pool->window), pool->window.channels}});
    while (read_node_attribute(&reader->scanner, &statement))
        ;
    add_node(reader, &statement);
}

static void read_loop(struct qv_qnn_reader *reader)
{
    struct qv_scanner *scanner = &reader->scanner;
    if (reader->version < QV_QNN_LOOP_VERSION)
        qv_scan_fail(scanner, "a loop needs 'qnn %d' on the first line", QV_QNN_LOOP_VERSION);
    struct statement statement = start_node(reader, QV_LOOP);
    struct qv_node *node = &statement.node;
    node->loop.source = qv_qnn_source(reader);
    node->size = reader->graph->nodes[node->loop.source].size;
    if (!qv_scan_accept(scanner, "relu"))
        qv_scan_expected(scanner, "'relu', the one activation that a loop can have");
    for (;;) {
        if (qv_scan_once(scanner, "feedback", &statement.given, FEEDBACK))
            node->loop.weight = qv_qnn_matrix(scanner, node->size, (double)node->size);
        else if (!read_node_attribute(scanner, &statement))
            break;
    }
    if (!(statement.given & FEEDBACK))
        qv_scan_expected(scanner, "'feedback' and its rows of weights");
    add_node(reader, &statement);
}

static struct qv_head read_head(struct qv_scanner *scanner, size_t size)
{
    struct qv_head head = {.width = size};
    head.softmax =
        (enum qv_softmax)qv_scan_choice(scanner, qv_qnn_softmaxes, QV_COUNT(qv_qnn_softmaxes));
    if (head.softmax == QV_SOFTMAX_FLOAT) {
        head.beta = (float)qv_scan_number(scanner);
        head.logarithm = qv_scan_accept(scanner, "log");
    } else {
        head.multiplier = (int32_t)qv_scan_whole(scanner, 1, INT32_MAX);
        head.exponent = (int32_t)qv_scan_whole(scanner, -31, 31);
    }
    if (qv_scan_accept(scanner, "width"))
        head.width = (size_t)qv_scan_whole(scanner, 1, QV_MOST_ELEMENTS);
    if (qv_scan_accept(scanner, "then")) {
        head.after = qv_scan_allocated(scanner, QV_NEW(scanner->arena, struct qv_table, 1));
        if (head.after && !qv_qnn_table(scanner, head.softmax != QV_SOFTMAX_FLOAT, head.after))
            expect_table(scanner);
    }
    return head;
}

void qv_qnn_output(struct qv_qnn_reader *reader)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct qv_graph *graph = reader->graph;
    size_t line = scanner->taken_line;
    qv_id id = qv_qnn_source(reader);
    size_t size = graph->nodes[id].size;
    graph->output = (struct qv_port){.type = read_type(scanner), .shape = {1, {size}}};
    for (unsigned given = 0;;) {
        if (qv_scan_once(scanner, "softmax", &given, SOFTMAX))
            graph->head = read_head(scanner, size);
        else if (!read_port_attribute(scanner, &graph->output, &given))
            break;
    }
    if (qv_scan_ok(scanner) && !qv_graph_finish(graph, id, scanner->error))
        qv_scan_stop(scanner, line);
}

void qv_qnn_node(struct qv_qnn_reader *reader)
{
    struct qv_scanner *scanner = &reader->scanner;
    if (qv_scan_accept(scanner, "sum"))
        read_sum(reader);
    else if (qv_scan_accept(scanner, "map"))
        read_map(reader);
    else if (qv_scan_accept(scanner, "max"))
        read_maximum(reader);
    else if (qv_scan_accept(scanner, "loop"))
        read_loop(reader);
    else
        qv_scan_expected(scanner, "more of this node, or sum, map, max, loop or output");
}
