/* Writing a model as .qnn, in the friendliest spelling that reads back exactly. */
#include "read/qnn.h"

#include "read/qnn_number.h"
#include "read/qnn_words.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { NUMBERS_PER_LINE = 16 };

struct writer {
    FILE *stream;
    struct qv_error *error;
    struct qv_qnn_labels labels; /* of the nodes whose name serves as one */
};

/* Under the stream's lock, which is taken once for the whole model. */
static void put(struct writer *writer, const char *text)
{
    for (; *text; text++)
        putc_unlocked(*text, writer->stream);
}

static void put_decimal(struct writer *writer, const char *before, double value)
{
    char text[QV_QNN_NUMBER_ROOM] = "";
    if (isfinite(value))
        qv_qnn_number_format(value, text);
    else
        qv_fail(writer->error, "the model holds %g, and a .qnn holds finite numbers only", value);
    put(writer, before);
    put(writer, text);
}

static void put_number(struct writer *writer, double value)
{
    put_decimal(writer, " ", value);
}

static void put_pair(struct writer *writer, const char *word, double first, double second)
{
    put(writer, word);
    put_number(writer, first);
    put_number(writer, second);
}

static void put_list(struct writer *writer, const char *word, const double *values, size_t count)
{
    put(writer, word);
    for (size_t k = 0; k < count; k++) {
        bool wrap = count > NUMBERS_PER_LINE && k % NUMBERS_PER_LINE == 0;
        put_decimal(writer, wrap ? "\n    " : " ", values[k]);
    }
}

static void put_text(struct writer *writer, const char *text)
{
    put(writer, " \"");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == 0x7f)
            fprintf(writer->stream, "\\x%02x", *at);
        else
            fprintf(writer->stream, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    put(writer, "\"");
}

static void put_word_or_text(struct writer *writer, const char *text)
{
    if (*text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789.,:/-")])
        fprintf(writer->stream, " %s", text);
    else
        put_text(writer, text);
}

static void put_label(struct writer *writer, const char *word, qv_id id)
{
    if (writer->labels.of[id].length)
        fprintf(writer->stream, "%s %s", word, writer->labels.of[id].text);
    else
        fprintf(writer->stream, "%s %%%u", word, id);
}

static void choose_label(struct writer *writer, const struct qv_node *node, qv_id id)
{
    struct qv_word name = {node->name, node->name ? strlen(node->name) : 0};
    if (node->name && qv_qnn_label_valid(name) && name.text[0] != '%' &&
        qv_qnn_labels_find(&writer->labels, name) == QV_NO_NODE)
        qv_qnn_labels_add(&writer->labels, name, id);
}

static void put_node_attributes(struct writer *writer, const struct qv_node *node, qv_id id)
{
    if (node->name && !writer->labels.of[id].length) {
        put(writer, "\n  name");
        put_text(writer, node->name);
    }
    if (node->scale != 0 || node->zero != 0)
        put_pair(writer, "\n  units", node->scale, node->zero);
    if (node->calibrated)
        put_pair(writer, "\n  seen", node->seen.lower, node->seen.upper);
}

static void put_port(struct writer *writer, const struct qv_port *port)
{
    fprintf(writer->stream, " %s shape", qv_type_name(port->type));
    for (size_t k = 0; k < port->shape.rank; k++)
        fprintf(writer->stream, " %zu", port->shape.axis[k]);
    if (port->batched)
        put(writer, " batched");
    if (port->layout != QV_LAYOUT_NONE)
        fprintf(writer->stream, " layout %s", qv_qnn_layouts[port->layout]);
    if (port->scale != 0 || port->zero != 0)
        put_pair(writer, "\n  quantiser", port->scale, port->zero);
}

static void put_window(struct writer *writer, const struct qv_window *window)
{
    const struct qv_axis *y = &window->y;
    const struct qv_axis *x = &window->x;
    fprintf(writer->stream, " image %u %u %u", y->size, x->size, window->channels);
    put_pair(writer, " kernel", y->kernel, x->kernel);
    if (y->stride != 1 || x->stride != 1)
        put_pair(writer, " stride", y->stride, x->stride);
    if (y->dilation != 1 || x->dilation != 1)
        put_pair(writer, " dilation", y->dilation, x->dilation);
    if (y->pad || x->pad)
        put_pair(writer, " pad", y->pad, x->pad);
    put_pair(writer, " result", y->count, x->count);
}

static void put_term_attributes(struct writer *writer, const struct qv_term *term,
                                bool usually_trained)
{
    if (term->zero != 0)
        put_decimal(writer, " zero ", term->zero);
    if (term->trained != usually_trained)
        put(writer, term->trained ? " trained" : " fixed");
}

static void put_sparse(struct writer *writer, const struct qv_term *term, size_t size)
{
    put_label(writer, "\n  sparse", term->source);
    put_term_attributes(writer, term, true);
    for (size_t row = 0; row < size; row++) {
        put(writer, term->row_start[row] < term->row_start[row + 1] ? "\n   " : "\n    none");
        for (size_t k = term->row_start[row]; k < term->row_start[row + 1]; k++) {
            put_number(writer, term->column[k]);
            put_decimal(writer, ":", term->weight[k]);
        }
    }
}

static bool is_row_of_cells(const struct qv_term *term, size_t cells)
{
    struct qv_window row = qv_window_pointwise(cells, term->window.channels);
    return memcmp(&row, &term->window, sizeof row) == 0;
}

static void put_matrix(struct writer *writer, const double *columns, size_t rows, size_t width)
{
    for (size_t row = 0; row < rows; row++)
        for (size_t k = 0; k < width; k++)
            put_decimal(writer, k ? " " : "\n    ", columns[k * rows + row]);
}

static void put_term(struct writer *writer, const struct qv_term *term, size_t size)
{
    if (term->row_start) {
        put_sparse(writer, term, size);
        return;
    }
    bool dense = qv_term_is_dense(term) && is_row_of_cells(term, 1);
    if (!dense && qv_term_is_each(term) && is_row_of_cells(term, size / term->filters)) {
        put_label(writer, "\n  each", term->source);
        put_term_attributes(writer, term, false);
        put_list(writer, "", term->weight, term->filters);
        return;
    }
    put_label(writer, dense ? "\n  dense" : "\n  conv", term->source);
    if (!dense)
        put_window(writer, &term->window);
    if (term->groups != 1)
        put_decimal(writer, " groups ", term->groups);
    put_term_attributes(writer, term, true);
    put_matrix(writer, term->weight, term->filters, qv_term_longest_row(term, size));
}

static void put_sum(struct writer *writer, const struct qv_node *node)
{
    const struct qv_affine *affine = &node->affine;
    if (affine->bits)
        put_decimal(writer, "\n  accumulator ", affine->bits);
    if (affine->headroom)
        put_decimal(writer, " headroom ", affine->headroom);
    if (affine->band != 0)
        put_decimal(writer, "\n  band ", affine->band);
    if (affine->roundings)
        put_decimal(writer, "\n  roundings ", affine->roundings);
    for (size_t k = 0; k < affine->term_count; k++)
        put_term(writer, &affine->terms[k], node->size);
    if (affine->period)
        put_list(writer, "\n  bias", affine->bias, affine->period);
}

static void put_rule(struct writer *writer, const struct qv_rule *rule)
{
    put(writer, qv_qnn_roundings[rule->rounding]);
    if (rule->rounding >= QV_ROUND_FLOAT)
        put_number(writer, rule->scale);
    else if (rule->rounding == QV_ROUND_DIVIDE)
        put_number(writer, rule->multiplier);
    else
        put_pair(writer, "", rule->multiplier, rule->exponent);
    if (rule->zero)
        put_decimal(writer, " zero ", rule->zero);
    put_pair(writer, " clamp", rule->low, rule->high);
}

static bool is_table(const struct qv_table *table, size_t pieces, const double *threshold,
                     const double *level, const double *slope)
{
    struct qv_table other = {
        .pieces = pieces, .threshold = threshold, .level = level, .slope = slope};
    return qv_table_same(table, &other);
}

static void put_table(struct writer *writer, const struct qv_table *table)
{
    static const double zeros[] = {0, 0};
    static const double ramp[] = {0, 1, 0};
    static const double signs[] = {-1, 1};
    const double *start = table->threshold;
    if (table->rule.rounding != QV_ROUND_NONE) {
        put_rule(writer, &table->rule);
    } else if (is_table(table, 2, zeros, zeros, ramp)) {
        put(writer, "relu");
    } else if (is_table(table, 2, zeros, signs, NULL)) {
        put(writer, "sign");
    } else if (table->pieces == 3 && start[0] > -FLT_MAX && start[1] < FLT_MAX &&
               is_table(table, 3, start, (double[]){start[0], 0, start[1]}, ramp)) {
        put_pair(writer, "clip", start[0], start[1]);
    } else {
        bool wrapped = table->pieces > NUMBERS_PER_LINE;
        put_list(writer, "thresholds", start, table->pieces - 1);
        put_list(writer, wrapped ? "\n  levels" : " levels", table->level, table->pieces);
        if (table->slope)
            put_list(writer, wrapped ? "\n  slopes" : " slopes", table->slope, table->pieces);
    }
}

static void put_input(struct writer *writer, const struct qv_port *port, const struct qv_node *node)
{
    put_port(writer, port);
    if (node->integer && !qv_type_integer(port->type))
        put(writer, "\n  integer");
    if (!qv_range_inside(qv_type_range(port->type), node->range))
        put_pair(writer, "\n  range", node->range.lower, node->range.upper);
}

static void put_node(struct writer *writer, const struct qv_graph *graph, qv_id id)
{
    static const char *const words[] = {[QV_INPUT] = "\n\ninput",
                                        [QV_AFFINE] = "\n\nsum",
                                        [QV_MAP] = "\n\nmap",
                                        [QV_MAX] = "\n\nmax",
                                        [QV_LOOP] = "\n\nloop"};
    const struct qv_node *node = &graph->nodes[id];
    choose_label(writer, node, id);
    put_label(writer, words[node->kind], id);
    if (node->kind == QV_INPUT)
        put_input(writer, &graph->input, node);
    else if (node->kind == QV_AFFINE)
        fprintf(writer->stream, " %s %zu", node->integer ? "integer" : "real", node->size);
    else
        put_label(writer, "", qv_node_source(node, 0));
    if (node->kind == QV_MAX)
        put_window(writer, &node->pool.window);
    if (node->kind == QV_LOOP)
        put(writer, " relu");
    put_node_attributes(writer, node, id);
    if (node->kind == QV_LOOP) {
        put(writer, "\n  feedback");
        put_matrix(writer, node->loop.weight, node->size, node->size);
    }
    if (node->kind == QV_AFFINE)
        put_sum(writer, node);
    for (size_t k = 0; node->kind == QV_MAP && k < node->map.period; k++) {
        put(writer, "\n  ");
        put_table(writer, &node->map.tables[k]);
    }
}

static void put_output(struct writer *writer, const struct qv_graph *graph)
{
    const struct qv_head *head = &graph->head;
    put_label(writer, "\n\noutput", qv_graph_last(graph));
    put_port(writer, &graph->output);
    if (head->softmax == QV_SOFTMAX_NONE)
        return;
    fprintf(writer->stream, "\n  softmax %s", qv_qnn_softmaxes[head->softmax]);
    if (head->softmax == QV_SOFTMAX_FLOAT)
        put_number(writer, head->beta);
    else
        put_pair(writer, "", head->multiplier, head->exponent);
    fprintf(writer->stream, "%s width %zu", head->logarithm ? " log" : "", head->width);
    if (head->after) {
        put(writer, " then ");
        put_table(writer, head->after);
    }
}

static void put_rows(struct writer *writer, const char *word, const struct qv_array *array,
                     size_t width)
{
    size_t count = array->data ? qv_shape_size(&array->shape) : 0;
    if (count)
        put(writer, word);
    for (size_t k = 0; k < count; k++) {
        double value;
        qv_type_load(array->type, (const char *)array->data + k * qv_type_size(array->type), 1,
                     &value);
        put_decimal(writer, k % width ? " " : "\n  ", value);
    }
}

static void put_model(struct writer *writer, const struct qv_model *model)
{
    const struct qv_graph *graph = model->graph;
    fprintf(writer->stream, "qnn %d\nruntime %s",
            graph->loops || graph->head.logarithm ? QV_QNN_LOOP_VERSION : 1,
            qv_runtime_name(graph->runtime));
    for (size_t k = 0; k < model->note_count; k++) {
        put(writer, "\nnote");
        put_text(writer, model->notes[k]);
    }
    for (size_t k = 0; k < model->option_count; k++) {
        const struct qv_carried_option *option = &model->options[k];
        put(writer, "\noption");
        put_word_or_text(writer, option->name);
        if (option->value && *option->value)
            put_word_or_text(writer, option->value);
    }
    for (qv_id id = 0; id < graph->count; id++)
        put_node(writer, graph, id);
    put_output(writer, graph);
    put_rows(writer, qv_model_real_samples(model) ? "\n\nsamples real" : "\n\nsamples",
             &model->samples, graph->nodes[0].size);
    put_rows(writer, "\n\nlabels", &model->labels, NUMBERS_PER_LINE);
    put(writer, "\n\nend\n");
}

bool qv_qnn_write(const struct qv_model *model, FILE *stream, struct qv_error *error)
{
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return qv_fail_memory(error);
    writer->stream = stream;
    writer->error = error;
    flockfile(stream);
    put_model(writer, model);
    funlockfile(stream);
    free(writer);
    if (fflush(stream) != 0 || ferror(stream))
        return qv_fail(error, "cannot write: %s", strerror(errno));
    return error->fault == QV_FAULT_NONE;
}
