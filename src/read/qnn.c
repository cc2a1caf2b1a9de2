/* Reading a .qnn: the order of its statements, and what it carries beside the graph. */
#include "read/qnn.h"

#include "read/qnn_parts.h"

#include <stdlib.h>
#include <string.h>

static bool is_utf16(struct qv_bytes bytes)
{
    return bytes.size >= 4 && ((memcmp(bytes.data, "\xff\xfe", 2) == 0 && !bytes.data[3]) ||
                               (memcmp(bytes.data, "\xfe\xff", 2) == 0 && !bytes.data[2]));
}

bool qv_qnn_recognise(struct qv_bytes bytes)
{
    struct qv_scanner scanner = qv_scan_start(bytes, NULL, NULL);
    return qv_scan_accept(&scanner, "qnn") || is_utf16(bytes);
}

/* Packs the numbers that the scanner has collected. */
static struct qv_array keep_array(struct qv_scanner *scanner, enum qv_type type,
                                  struct qv_shape shape)
{
    struct qv_array array = {type, shape, NULL};
    if (qv_scan_ok(scanner))
        array.data = qv_scan_allocated(
            scanner, qv_arena_take(scanner->arena, scanner->count, qv_type_size(type)));
    if (array.data)
        qv_type_store(type, scanner->numbers, scanner->count, array.data);
    scanner->count = 0;
    return array;
}

static void read_sample(struct qv_scanner *scanner, enum qv_type type, size_t size)
{
    size_t first = scanner->count;
    size_t count = qv_scan_row(scanner);
    if (count != size)
        qv_scan_fail(scanner, "this sample has %zu values and needs %zu, on one line", count, size);
    struct qv_range range = qv_type_range(type);
    bool integer = qv_type_integer(type);
    for (size_t k = first; k < scanner->count; k++) {
        double value = scanner->numbers[k];
        if (value < range.lower || value > range.upper || (integer && value != floor(value)))
            qv_scan_fail(scanner, "%.15g is not a value of the input's type, %s", value,
                         qv_type_name(type));
    }
}

static struct qv_array read_samples(struct qv_scanner *scanner, const struct qv_port *port)
{
    size_t size = qv_shape_size(&port->shape);
    struct qv_shape shape = {2, {0, size}};
    bool real = qv_scan_accept(scanner, "real");
    enum qv_type type = real ? QV_FLOAT64 : port->type;
    if (real && !qv_port_quantises(port))
        qv_scan_fail(scanner, "real samples need an integer input with a quantiser");
    if (port->shape.rank < QV_MOST_AXES) {
        shape.rank = port->shape.rank + 1;
        memcpy(shape.axis + 1, port->shape.axis, port->shape.rank * sizeof *shape.axis);
    }
    if (!qv_scan_at_number(scanner))
        qv_scan_expected(scanner, "a sample");
    for (; qv_scan_at_number(scanner); shape.axis[0]++)
        read_sample(scanner, type, size);
    return keep_array(scanner, type, shape);
}

static struct qv_array read_labels(struct qv_scanner *scanner, const struct qv_model *model)
{
    size_t count = qv_scan_list(scanner);
    size_t samples = model->samples.shape.axis[0];
    size_t classes = qv_shape_size(&model->graph->output.shape);
    if (!samples || count != samples)
        qv_scan_fail(scanner, "there are %zu labels for the %zu samples before them", count,
                     samples);
    for (size_t k = 0; k < count; k++) {
        double label = scanner->numbers[k];
        if (!(label >= 0 && label < (double)classes && label == floor(label)))
            qv_scan_fail(scanner, "a label is a class from 0 to %zu, not %g", classes - 1, label);
    }
    return keep_array(scanner, QV_INT64, (struct qv_shape){1, {count}});
}

static void read_option(struct qv_scanner *scanner, struct qv_model *model)
{
    struct qv_carried_option option = {qv_scan_text(scanner), ""};
    if (scanner->line == scanner->taken_line && scanner->at < scanner->end)
        option.value = qv_scan_text(scanner);
    if (scanner->line == scanner->taken_line && scanner->at < scanner->end)
        qv_scan_fail(scanner, "an option has one value; put it in quotes if it holds blanks");
    model->options =
        qv_scan_append(scanner, model->options, &model->option_count, &option, sizeof option);
}

static void read_runtime(struct qv_qnn_reader *reader)
{
    const char *names[QV_RUNTIME_COUNT];
    for (size_t k = 0; k < QV_RUNTIME_COUNT; k++)
        names[k] = qv_runtime_name((enum qv_runtime)k);
    reader->graph->runtime =
        (enum qv_runtime)qv_scan_choice(&reader->scanner, names, QV_RUNTIME_COUNT);
}

static void read_header(struct qv_qnn_reader *reader, const struct qv_read_options *options)
{
    struct qv_scanner *scanner = &reader->scanner;
    if (!qv_scan_accept(scanner, "qnn"))
        qv_scan_expected(scanner, "'qnn 1'");
    int64_t version = reader->version = qv_scan_whole(scanner, 1, INT32_MAX);
    if (version > QV_QNN_VERSION)
        qv_scan_fail(scanner,
                     "the file is .qnn version %lld and this qverify reads up to version %d; "
                     "use a newer qverify",
                     (long long)version, QV_QNN_VERSION);
    if (qv_scan_accept(scanner, "runtime"))
        read_runtime(reader);
    if (!options->runtime_given)
        return;
    if (options->runtime != QV_REAL && options->runtime != reader->graph->runtime)
        qv_scan_fail(scanner,
                     "the file holds the arithmetic of %s; for %s, convert the original model "
                     "with that --runtime",
                     qv_runtime_name(reader->graph->runtime), qv_runtime_name(options->runtime));
    reader->graph->runtime = options->runtime;
}

/* Notes and options may stand between any two statements. */
static void read_remarks(struct qv_scanner *scanner, struct qv_model *model)
{
    for (;;) {
        if (qv_scan_accept(scanner, "option")) {
            read_option(scanner, model);
        } else if (qv_scan_accept(scanner, "note")) {
            const char *note = qv_scan_text(scanner);
            model->notes =
                (const char **)qv_scan_append(scanner, (void *)model->notes, &model->note_count,
                                              (const void *)&note, sizeof note);
        } else {
            return;
        }
    }
}

static bool accept_statement(struct qv_scanner *scanner, struct qv_model *model, const char *word)
{
    read_remarks(scanner, model);
    return qv_scan_accept(scanner, word);
}

static void read_graph(struct qv_qnn_reader *reader, const struct qv_read_options *options,
                       struct qv_model *model)
{
    struct qv_scanner *scanner = &reader->scanner;
    if (accept_statement(scanner, model, "input"))
        qv_qnn_input(reader, options);
    else
        qv_scan_expected(scanner, "'input'");
    while (qv_scan_ok(scanner) && !accept_statement(scanner, model, "output"))
        qv_qnn_node(reader);
    if (qv_scan_ok(scanner))
        qv_qnn_output(reader);
}

static void read_ending(struct qv_scanner *scanner, struct qv_model *model)
{
    if (accept_statement(scanner, model, "samples"))
        model->samples = read_samples(scanner, &model->graph->input);
    if (accept_statement(scanner, model, "labels"))
        model->labels = read_labels(scanner, model);
    if (!accept_statement(scanner, model, "end"))
        qv_scan_expected(scanner, "samples, labels and 'end', in that order");
    if (scanner->at < scanner->end)
        qv_scan_expected(scanner, "nothing after 'end'");
}

bool qv_qnn_read(struct qv_bytes bytes, const struct qv_read_options *options,
                 struct qv_model *model, struct qv_error *error)
{
    if (is_utf16(bytes))
        return qv_fail(error, "the file is UTF-16 text; a .qnn must be saved as UTF-8");
    model->graph = qv_graph_new(QV_TFLITE_MICRO);
    struct qv_qnn_reader *reader = model->graph ? calloc(1, sizeof *reader) : NULL;
    if (!reader)
        return qv_fail_memory(error);
    reader->graph = model->graph;
    reader->scanner = qv_scan_start(bytes, &model->graph->arena, error);
    read_header(reader, options);
    read_graph(reader, options, model);
    read_ending(&reader->scanner, model);
    qv_scan_release(&reader->scanner);
    free(reader);
    return error->fault == QV_FAULT_NONE;
}
