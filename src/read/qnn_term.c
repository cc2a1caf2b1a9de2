/* Reading the terms of a sum. The text has a row per result; the graph stores columns. */
#include "read/qnn_parts.h"

qv_id qv_qnn_source(struct qv_qnn_reader *reader)
{
    qv_id id = qv_qnn_labels_find(&reader->labels, qv_scan_peek(&reader->scanner));
    if (id == QV_NO_NODE) {
        qv_scan_expected(&reader->scanner, "the label of an earlier node");
        return 0;
    }
    qv_scan_word(&reader->scanner);
    return id;
}

static uint32_t read_extent(struct qv_scanner *scanner, int least)
{
    return (uint32_t)qv_scan_whole(scanner, least, QV_MOST_ELEMENTS);
}

static void read_both(struct qv_scanner *scanner, int least, uint32_t *y, uint32_t *x)
{
    *y = read_extent(scanner, least);
    *x = read_extent(scanner, least);
}

/* As many cells as fit with the same padding at both ends. */
static uint32_t cells_that_fit(struct qv_scanner *scanner, const struct qv_axis *axis)
{
    int64_t span = (int64_t)(axis->kernel - 1) * axis->dilation + 1;
    int64_t room = axis->size + 2 * (int64_t)axis->pad - span;
    if (room >= 0)
        return (uint32_t)(room / axis->stride + 1);
    qv_scan_fail(scanner, "the kernel is larger than the padded image");
    return 1;
}

struct qv_window qv_qnn_window(struct qv_scanner *scanner)
{
    enum { KERNEL = 1, STRIDE = 2, DILATION = 4, PAD = 8, RESULT = 16 };
    struct qv_window window = qv_window_pointwise(1, 1);
    if (!qv_scan_accept(scanner, "image"))
        qv_scan_expected(scanner, "'image HEIGHT WIDTH CHANNELS'");
    read_both(scanner, 1, &window.y.size, &window.x.size);
    window.channels = read_extent(scanner, 1);
    unsigned given = 0;
    for (;;) {
        if (qv_scan_once(scanner, "kernel", &given, KERNEL))
            read_both(scanner, 1, &window.y.kernel, &window.x.kernel);
        else if (qv_scan_once(scanner, "stride", &given, STRIDE))
            read_both(scanner, 1, &window.y.stride, &window.x.stride);
        else if (qv_scan_once(scanner, "dilation", &given, DILATION))
            read_both(scanner, 1, &window.y.dilation, &window.x.dilation);
        else if (qv_scan_once(scanner, "pad", &given, PAD))
            read_both(scanner, 0, &window.y.pad, &window.x.pad);
        else if (qv_scan_once(scanner, "result", &given, RESULT))
            read_both(scanner, 1, &window.y.count, &window.x.count);
        else
            break;
    }
    if (!(given & KERNEL))
        qv_scan_expected(scanner, "'kernel HEIGHT WIDTH'");
    if (!(given & RESULT)) {
        window.y.count = cells_that_fit(scanner, &window.y);
        window.x.count = cells_that_fit(scanner, &window.x);
    }
    return window;
}

static void expect_row(struct qv_scanner *scanner, size_t row, size_t rows)
{
    if (scanner->at == scanner->end)
        qv_scan_expected(scanner, "a row of weights");
    else if (!qv_scan_at_number(scanner))
        qv_scan_fail_at(scanner, scanner->line,
                        "the weights stop after %zu of %zu rows, one to a line", row, rows);
}

static void expect_no_row(struct qv_scanner *scanner, size_t rows)
{
    if (qv_scan_at_number(scanner))
        qv_scan_fail_at(scanner, scanner->line, "the weights go on after all %zu rows", rows);
}

const double *qv_qnn_matrix(struct qv_scanner *scanner, size_t rows, double columns)
{
    for (size_t row = 0; row < rows && qv_scan_ok(scanner); row++) {
        expect_row(scanner, row, rows);
        size_t count = qv_scan_row(scanner);
        if ((double)count != columns)
            qv_scan_fail(scanner, "this row has %zu weights and needs %.0f%s", count, columns,
                         scanner->at == scanner->end ? "; the file is cut short" : "");
    }
    expect_no_row(scanner, rows);
    double *weight = qv_scan_keep(scanner);
    for (size_t row = 0, width = weight ? (size_t)columns : 0; weight && row < rows; row++)
        for (size_t column = 0; column < width; column++)
            weight[column * rows + row] = scanner->numbers[row * width + column];
    return weight;
}

static void read_attributes(struct qv_scanner *scanner, struct qv_term *term, bool trained,
                            bool grouped)
{
    enum { ZERO = 1, TRAINED = 2, GROUPS = 4 };
    term->trained = trained;
    for (unsigned given = 0;;) {
        if (qv_scan_once(scanner, "zero", &given, ZERO))
            term->zero = qv_scan_number(scanner);
        else if (qv_scan_once(scanner, "trained", &given, TRAINED))
            term->trained = true;
        else if (qv_scan_once(scanner, "fixed", &given, TRAINED))
            term->trained = false;
        else if (grouped && qv_scan_once(scanner, "groups", &given, GROUPS))
            term->groups = read_extent(scanner, 1);
        else
            return;
    }
}

static struct qv_term read_dense(struct qv_qnn_reader *reader, size_t size)
{
    qv_id source = qv_qnn_source(reader);
    size_t inputs = reader->graph->nodes[source].size;
    struct qv_term term = qv_term_dense(source, inputs, size, NULL);
    read_attributes(&reader->scanner, &term, true, false);
    term.weight = qv_qnn_matrix(&reader->scanner, size, (double)inputs);
    return term;
}

static struct qv_term read_each(struct qv_qnn_reader *reader, size_t size)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct qv_term given = {.source = qv_qnn_source(reader)};
    if (reader->graph->nodes[given.source].size != size)
        qv_scan_fail(scanner, "'each' needs a source of %zu values, like the sum, not %zu", size,
                     reader->graph->nodes[given.source].size);
    read_attributes(scanner, &given, false, false);
    size_t period = qv_scan_list(scanner);
    if (!period || size % period) {
        qv_scan_fail(scanner, "%zu weights do not repeat evenly over %zu values", period, size);
        return given;
    }
    struct qv_term term = qv_term_each(given.source, size, period, qv_scan_keep(scanner));
    term.zero = given.zero;
    term.trained = given.trained;
    return term;
}

static struct qv_term read_convolution(struct qv_qnn_reader *reader, size_t size)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct qv_term term = {.source = qv_qnn_source(reader), .groups = 1};
    term.window = qv_qnn_window(scanner);
    read_attributes(scanner, &term, true, true);
    if (size % qv_window_cells(&term.window))
        qv_scan_fail(scanner, "a result of %u x %u cells does not divide the sum's %zu values",
                     term.window.y.count, term.window.x.count, size);
    if (term.window.channels % term.groups)
        qv_scan_fail(scanner, "%u groups do not divide %u channels", term.groups,
                     term.window.channels);
    term.filters = (uint32_t)(size / qv_window_cells(&term.window));
    uint32_t depth = term.window.channels / term.groups;
    term.weight =
        qv_qnn_matrix(scanner, term.filters, (double)qv_window_taps(&term.window) * depth);
    return term;
}

static void read_sparse_row(struct qv_scanner *scanner, size_t inputs)
{
    size_t first = scanner->count;
    qv_scan_pairs(scanner);
    for (size_t k = first; k < scanner->count; k += 2) {
        double column = scanner->numbers[k];
        if (!(column >= 0 && column < (double)inputs && column == floor(column)))
            qv_scan_fail(scanner, "the source has elements 0 to %zu, not %g", inputs - 1, column);
    }
}

static struct qv_term read_sparse(struct qv_qnn_reader *reader, size_t size)
{
    struct qv_scanner *scanner = &reader->scanner;
    struct qv_term term = {.source = qv_qnn_source(reader)};
    read_attributes(scanner, &term, true, false);
    uint32_t *start = qv_scan_allocated(scanner, QV_NEW(scanner->arena, uint32_t, size + 1));
    for (size_t row = 0; start && row < size && qv_scan_ok(scanner); row++) {
        if (!qv_scan_accept(scanner, "none")) {
            expect_row(scanner, row, size);
            read_sparse_row(scanner, reader->graph->nodes[term.source].size);
        }
        start[row + 1] = (uint32_t)(scanner->count / 2);
    }
    expect_no_row(scanner, size);
    size_t count = scanner->count / 2;
    uint32_t *column = qv_scan_allocated(scanner, QV_NEW(scanner->arena, uint32_t, count));
    for (size_t k = 0; column && k < count && qv_scan_ok(scanner); k++) {
        column[k] = (uint32_t)scanner->numbers[2 * k];
        scanner->numbers[k] = scanner->numbers[2 * k + 1];
    }
    scanner->count = count;
    term.weight = qv_scan_keep(scanner);
    term.row_start = start;
    term.column = column;
    return term;
}

bool qv_qnn_term(struct qv_qnn_reader *reader, size_t size, struct qv_term *term)
{
    if (qv_scan_accept(&reader->scanner, "dense"))
        *term = read_dense(reader, size);
    else if (qv_scan_accept(&reader->scanner, "each"))
        *term = read_each(reader, size);
    else if (qv_scan_accept(&reader->scanner, "conv"))
        *term = read_convolution(reader, size);
    else if (qv_scan_accept(&reader->scanner, "sparse"))
        *term = read_sparse(reader, size);
    else
        return false;
    return true;
}
