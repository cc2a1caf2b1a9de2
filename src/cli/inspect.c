/* qverify inspect. What is unsupported is listed by the reader's refusal. */
#include "cli/output.h"
#include "cli/print.h"
#include "ir/requantise.h"
#include "verify/record.h"

struct description {
    char operation[64];
    size_t weights;
    double weight_bits, value_bits; /* NaN for floats */
    bool overflows;
};

static double bits_for(struct qv_range range)
{
    return qv_max(ceil(log2(range.upper - range.lower + 1)), 1);
}

/* The bits of whole weights, of which -1 and 1 alone need just one. */
static double weight_bits(const struct qv_node *node, size_t *count)
{
    struct qv_range range = QV_NOTHING;
    bool signs = true;
    for (size_t k = 0; k < node->affine.term_count; k++) {
        const struct qv_term *term = &node->affine.terms[k];
        size_t length = term->trained ? qv_term_weight_count(term, node->size) : 0;
        for (size_t w = 0; w < length; w++) {
            range = qv_range_cover(range, term->weight[w]);
            signs &= fabs(term->weight[w]) == 1;
        }
        *count += length;
    }
    if (!*count || !node->integer)
        return NAN;
    double half = qv_max(-range.lower, range.upper + 1);
    return signs ? 1 : bits_for((struct qv_range){range.lower < 0 ? -half : 0, half - 1});
}

static void name_sum(const struct qv_node *node, char *text, size_t room)
{
    const struct qv_term *term = node->affine.terms;
    if (node->affine.term_count != 1)
        snprintf(text, room, "sum of %zu", node->affine.term_count);
    else if (node->affine.copies)
        snprintf(text, room, "copy");
    else if (term->row_start)
        snprintf(text, room, "sparse");
    else if (qv_term_is_dense(term))
        snprintf(text, room, "dense");
    else if (qv_term_is_each(term))
        snprintf(text, room, "scale");
    else
        snprintf(text, room, "%s %ux%u",
                 !term->trained      ? "window"
                 : term->groups == 1 ? "conv"
                                     : "grouped",
                 term->window.y.kernel, term->window.x.kernel);
}

static struct description describe(const struct qv_node *node)
{
    struct description description = {
        .operation = "input",
        .weight_bits = NAN,
        .value_bits = node->integer ? bits_for(node->range) : NAN,
        .overflows = node->integer && !qv_range_inside(node->range, qv_node_limit(node))};
    char *text = description.operation;
    size_t room = sizeof description.operation;
    if (node->kind == QV_AFFINE) {
        name_sum(node, text, room);
        description.weight_bits = weight_bits(node, &description.weights);
    } else if (node->kind == QV_MAX) {
        snprintf(text, room, "max %ux%u", node->pool.window.y.kernel, node->pool.window.x.kernel);
    } else if (node->kind == QV_LOOP) {
        snprintf(text, room, "fixed point");
        description.weights = node->size * node->size;
    } else if (node->kind == QV_MAP) {
        const struct qv_table *table = node->map.tables;
        snprintf(text, room, "%zu %s", table->pieces, table->slope ? "lines" : "steps");
        if (!table->slope && table->pieces == 2 && node->map.period == 1)
            description.value_bits = 1;
    }
    return description;
}

static void print_port(const char *label, const struct qv_port *port, const char *remark)
{
    static const char *const layouts[] = {
        [QV_LAYOUT_NONE] = "", [QV_LAYOUT_HWC] = ", hwc", [QV_LAYOUT_CHW] = ", chw"};
    qv_print_label(stdout, label);
    printf("%s %s%s", qv_type_name(port->type), qv_shape_tuple(&port->shape).text,
           layouts[port->layout]);
    if (port->scale > 0)
        printf(", scale %.9g, zero point %s", port->scale, qv_numeral(port->zero, 9).text);
    printf("%s\n", remark);
}

static void print_node(const struct qv_graph *graph, qv_id id, size_t layer)
{
    const struct qv_node *node = &graph->nodes[id];
    struct description description = describe(node);
    char sources[32] = "-";
    char range[2 * sizeof(struct qv_numeral) + 4] = "any";
    size_t count = qv_node_source_count(node);
    if (count)
        snprintf(sources, sizeof sources,
                 count == 1   ? "%u"
                 : count == 2 ? "%u,%u"
                              : "%u,%u..",
                 qv_node_source(node, 0), qv_node_source(node, count > 1));
    if (qv_range_magnitude(node->range) < FLT_MAX)
        snprintf(range, sizeof range, "%s .. %s", qv_numeral(node->range.lower, 4).text,
                 qv_numeral(node->range.upper, 4).text);
    printf("%4u %5s %-7s %-12s %8zu %5s", id, qv_numeral(layer ? (double)layer : NAN, 0).text,
           sources, description.operation, node->size,
           node->integer ? qv_numeral(description.value_bits, 0).text : "float");
    printf(" %8s %6s %10s %5s  %-24s ",
           qv_numeral(description.weights ? (double)description.weights : NAN, 0).text,
           description.weights && !node->integer ? "float"
                                                 : qv_numeral(description.weight_bits, 0).text,
           qv_numeral(node->scale != 0 ? node->scale : NAN, 4).text,
           qv_numeral(node->scale != 0 ? node->zero : NAN, 4).text, range);
    qv_print_text(stdout, node->name ? node->name : "");
    puts(description.overflows ? " (may overflow)" : "");
}

static void print_graph(const struct qv_graph *graph)
{
    print_port("input", &graph->input, "");
    print_port("output", &graph->output,
               graph->head.softmax != QV_SOFTMAX_NONE ? ", after a softmax" : "");
    qv_print_label(stdout, "size");
    printf("%zu layers, %zu values, %.0f operations\n", qv_layer_count(graph), graph->elements,
           graph->products);
    qv_print_label(stdout, "exact");
    puts(graph->integer ? "yes: no sum rounds" : "no: proofs allow for the rounding of floats");
    for (qv_id id = 0; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        if (node->kind != QV_LOOP)
            continue;
        qv_print_label(stdout, "loop");
        printf("node %u is strongly monotone with m = %s; its step size is %s\n", id,
               qv_numeral(node->loop.monotonicity, 3).text, qv_numeral(node->loop.step, 17).text);
    }
    printf("\n%4s %5s %-7s %-12s %8s %5s %8s %6s %10s %5s  %-24s name\n", "node", "layer", "reads",
           "operation", "size", "bits", "weights", "bits", "scale", "zero", "range");
    size_t layers = 0;
    for (qv_id id = 0; id < graph->count; id++)
        print_node(graph, id, qv_node_is_layer(&graph->nodes[id]) ? ++layers : 0);
}

static json_t *node_record(const struct qv_graph *graph, qv_id id)
{
    const struct qv_node *node = &graph->nodes[id];
    struct description description = describe(node);
    return json_pack("{sssisosssIsosIsosososo}", "type", "node", "index", (int)id, "name",
                     qv_record_text(node->name), "operation", description.operation, "size",
                     (json_int_t)node->size, "bits", qv_record_number(description.value_bits),
                     "weights", (json_int_t)description.weights, "weight_bits",
                     qv_record_number(description.weight_bits), "scale",
                     qv_record_number(node->scale != 0 ? node->scale : NAN), "zero",
                     qv_record_number(node->scale != 0 ? node->zero : NAN), "range",
                     qv_record_range(node->range));
}

enum qv_exit qv_command_inspect(const struct qv_invocation *call, struct qv_error *error)
{
    struct qv_plan *plan = qv_plan_new(&call->source, call->options, NULL, QV_PURPOSE_MODEL, error);
    struct qv_accuracy accuracy;
    struct qv_output json = {0};
    if (plan && qv_accuracy_measure(plan, &accuracy, error) &&
        qv_output_open_json(&json, call, qv_record_run(plan, call->command->name, &accuracy),
                            error)) {
        const struct qv_graph *graph = qv_plan_graph(plan);
        if (json.stream != stdout) {
            qv_print_plan(stdout, plan, &accuracy);
            print_graph(graph);
        }
        for (qv_id id = 0; json.stream && id < graph->count; id++)
            if (!qv_output_record(&json, node_record(graph, id), error))
                break;
    }
    qv_output_close(&json, error);
    qv_plan_free(plan);
    return QV_EXIT_SUCCESS;
}
