#include "cli/release/layers.h"

#include "cli/print.h"
#include "cli/release/dump.h"
#include "ir/evaluate.h"
#include "read/npy.h"
#include "verify/record.h"

#include <errno.h>
#include <string.h>

/* Floats may be summed in any order. This is the part of a layer's largest value that a device's
 * may be off by. */
#define FLOAT_TOLERANCE 0x1p-14

enum { MOST_OPEN_LAYERS = 128 };

struct comparison {
    size_t rows, values; /* that differ */
    double largest;
    size_t row, element; /* the first */
    double expected, found;
};

struct layer {
    struct qv_output output;
    struct qv_dump_file device;
    struct comparison comparison;
};

struct walk {
    const struct qv_invocation *call;
    const struct qv_plan *plan;
    struct qv_error *error;
    struct qv_arena arena;

    size_t count;
    const struct qv_model_tensor *tensors;
    const char **device_paths;
    struct layer *layers;

    struct qv_sample sample;
    double **values;
    double *scores, *found, *room;
};

static enum qv_type type_of_node(const struct qv_graph *graph, const struct qv_node *node)
{
    if (node->integer && qv_type_holding(node->range) != QV_TYPE_COUNT)
        return qv_type_holding(node->range);
    return !node->integer && qv_graph_float32(graph) ? QV_FLOAT32 : QV_FLOAT64;
}

/* Where the network is not that of a .tflite file, its nodes stand in for tensors. */
static bool list_tensors(struct walk *walk)
{
    const struct qv_model *model = qv_plan_model(walk->plan);
    const struct qv_graph *graph = qv_plan_graph(walk->plan);
    walk->count = model->tensor_count;
    walk->tensors = model->tensors;
    if (model->tensor_count && graph == model->graph)
        return true;
    struct qv_model_tensor *tensors =
        QV_NEW(&walk->arena, struct qv_model_tensor, graph->count + 1);
    if (!tensors)
        return false;
    walk->tensors = tensors;
    walk->count = 0;
    for (qv_id id = 0; id < graph->count; id++) {
        const struct qv_node *node = &graph->nodes[id];
        tensors[walk->count++] = (struct qv_model_tensor){id,
                                                          node->name ? node->name : "",
                                                          "node",
                                                          type_of_node(graph, node),
                                                          {1, {node->size}},
                                                          .node = id};
    }
    if (graph->head.softmax != QV_SOFTMAX_NONE)
        tensors[walk->count++] = (struct qv_model_tensor){
            graph->count,         "output", "softmax", graph->output.type, graph->output.shape,
            qv_graph_last(graph), true};
    return true;
}

static bool prepare(struct walk *walk)
{
    const struct qv_graph *graph = qv_plan_graph(walk->plan);
    struct qv_arena *arena = &walk->arena;
    size_t widest = 0;
    for (qv_id id = 0; id < graph->count; id++)
        widest = graph->nodes[id].size > widest ? graph->nodes[id].size : widest;
    if (!list_tensors(walk))
        return qv_fail_memory(walk->error);
    walk->device_paths = QV_NEW(arena, const char *, walk->count);
    walk->layers = QV_NEW(arena, struct layer, walk->count);
    walk->values = qv_values_new(graph, arena);
    walk->scores = QV_NEW(arena, double, widest);
    walk->found = QV_NEW(arena, double, widest);
    walk->room = QV_NEW(arena, double, widest);
    const struct qv_options *options = walk->call->options;
    return (qv_sample_init(&walk->sample, walk->plan->units.size, arena) ||
            qv_fail_memory(walk->error)) &&
           (!options->against.text ||
            qv_dump_find(options->against.text, walk->tensors, walk->count, walk->device_paths,
                         arena, walk->error)) &&
           (!options->dump.text ||
            qv_output_make_folder(walk->call, "dump", options->dump.text, walk->error));
}

/* The samples take the place of a leading batch axis. */
static struct qv_shape stacked(const struct qv_shape *shape, size_t rows)
{
    struct qv_shape result = {1, {rows}};
    size_t first = shape->rank > 1 && shape->axis[0] == 1;
    if (shape->rank - first == QV_MOST_AXES)
        return (struct qv_shape){2, {rows, qv_shape_size(shape)}};
    for (size_t k = first; k < shape->rank; k++)
        result.axis[result.rank++] = shape->axis[k];
    return result;
}

static bool open_layer(struct walk *walk, size_t k)
{
    const struct qv_model_tensor *tensor = &walk->tensors[k];
    const char *folder = walk->call->options->dump.text;
    struct layer *layer = &walk->layers[k];
    size_t rows = walk->plan->row_count;
    if (walk->device_paths[k] &&
        !qv_dump_open(&layer->device, walk->device_paths[k], tensor, rows, walk->error))
        return false;
    if (!folder)
        return true;
    const char *path = qv_dump_path(folder, tensor, &walk->arena);
    if (!(path ? qv_output_open(&layer->output, walk->call, path, walk->error)
               : qv_fail_memory(walk->error)))
        return false;
    qv_npy_write_header(layer->output.stream,
                        &(struct qv_array){tensor->type, stacked(&tensor->shape, rows), NULL});
    return true;
}

static void compare(struct comparison *comparison, const struct qv_model_tensor *tensor, size_t row,
                    const double *expected, const double *found)
{
    size_t size = qv_shape_size(&tensor->shape);
    double tolerance = 0;
    for (size_t i = 0; !qv_type_integer(tensor->type) && i < size; i++)
        if (isfinite(expected[i]))
            tolerance = qv_max(tolerance, FLOAT_TOLERANCE * fabs(expected[i]));
    size_t before = comparison->values;
    for (size_t i = 0; i < size; i++) {
        double difference = fabs(found[i] - expected[i]);
        if (found[i] == expected[i] || difference <= tolerance)
            continue;
        if (!comparison->values)
            *comparison = (struct comparison){
                .row = row, .element = i, .expected = expected[i], .found = found[i]};
        comparison->values++;
        comparison->largest = fmax(comparison->largest, isnan(difference) ? INFINITY : difference);
    }
    comparison->rows += comparison->values > before;
}

static bool visit_layer(struct walk *walk, size_t k, size_t position)
{
    const struct qv_model_tensor *tensor = &walk->tensors[k];
    const double *values = tensor->scores ? walk->scores : walk->values[tensor->node];
    struct layer *layer = &walk->layers[k];
    size_t size = qv_shape_size(&tensor->shape);
    if (layer->output.stream) {
        /* A row that overflows may leave its type. */
        struct qv_range range = qv_type_range(tensor->type);
        for (size_t i = 0; i < size; i++)
            walk->found[i] = qv_type_integer(tensor->type)
                                 ? qv_clamp(values[i], range.lower, range.upper)
                                 : values[i];
        qv_type_store(tensor->type, walk->found, size, walk->room);
        if (fwrite(walk->room, qv_type_size(tensor->type), size, layer->output.stream) < size)
            return qv_fail(walk->error, "%s: %s", layer->output.name, strerror(errno));
    }
    if (!layer->device.path)
        return true;
    if (!qv_dump_read(&layer->device, position, walk->found, walk->room, walk->error))
        return false;
    compare(&layer->comparison, tensor, walk->plan->rows[position], values, walk->found);
    return true;
}

/* Takes every sample through the network for some layers, whose files are all open at once. */
static bool walk_layers(struct walk *walk, size_t first, size_t end)
{
    const struct qv_plan *plan = walk->plan;
    const struct qv_graph *graph = qv_plan_graph(plan);
    bool going = true;
    for (size_t k = first; going && k < end; k++)
        going = open_layer(walk, k);
    for (size_t r = 0; going && r < plan->row_count; r++) {
        qv_inputs_load(&plan->inputs, plan->rows[r], &walk->sample);
        memcpy(walk->values[0], walk->sample.input, plan->units.size * sizeof(double));
        qv_evaluate(graph, walk->values);
        qv_head_apply(&graph->head, walk->values[qv_graph_last(graph)], qv_plan_output_size(plan),
                      walk->scores);
        for (size_t k = first; going && k < end; k++)
            going = visit_layer(walk, k, r);
        going = going && (!qv_interrupted() || qv_fail(walk->error, "interrupted"));
    }
    qv_inputs_check_unchanged(&plan->inputs, walk->error);
    for (size_t k = first; k < end; k++) {
        qv_dump_close(&walk->layers[k].device);
        qv_output_close(&walk->layers[k].output, walk->error);
    }
    return walk->error->fault == QV_FAULT_NONE;
}

static json_t *tensor_record(const struct walk *walk, size_t k, bool first)
{
    const struct qv_model_tensor *tensor = &walk->tensors[k];
    const struct comparison *comparison = &walk->layers[k].comparison;
    return json_pack("{sssIsosssbsIsIsosb}", "type", "tensor", "index", (json_int_t)tensor->index,
                     "name", qv_record_text(tensor->name), "operation", tensor->operation,
                     "compared", walk->device_paths[k] != NULL, "different_rows",
                     (json_int_t)comparison->rows, "different_values",
                     (json_int_t)comparison->values, "largest_difference",
                     qv_record_number(comparison->largest), "first_divergence", first);
}

static void print_layer(const struct walk *walk, size_t k, FILE *people)
{
    const struct qv_model_tensor *tensor = &walk->tensors[k];
    const struct comparison *comparison = &walk->layers[k].comparison;
    fprintf(people, "%6zu %-18s %8zu ", tensor->index, tensor->operation,
            qv_shape_size(&tensor->shape));
    if (comparison->values)
        fprintf(people, "%-8s %6zu %8zu %9s  ", "differs", comparison->rows, comparison->values,
                qv_numeral(comparison->largest, 3).text);
    else
        fprintf(people, "%-35s", walk->device_paths[k] ? "agrees" : "no file");
    qv_print_text(people, tensor->name);
    fputc('\n', people);
}

static void print_divergence(const struct walk *walk, size_t k, FILE *people)
{
    const struct qv_model_tensor *tensor = &walk->tensors[k];
    const struct comparison *comparison = &walk->layers[k].comparison;
    fprintf(people, "\nThe first layer that diverges is tensor %zu, %s '", tensor->index,
            tensor->operation);
    qv_print_text(people, tensor->name);
    fprintf(people, "'.\nIn row %zu, element %zu, the device has %s where %s gives %s.\n",
            comparison->row, comparison->element,
            isnan(comparison->found) ? "NaN" : qv_numeral(comparison->found, 9).text,
            qv_subject_runtime(&walk->plan->subject), qv_numeral(comparison->expected, 9).text);
    if (qv_type_integer(tensor->type) &&
        !qv_range_inside((struct qv_range){comparison->found, comparison->found},
                         qv_type_range(tensor->type)))
        fprintf(people, "That is no %s: check the type that the device prints.\n",
                qv_type_name(tensor->type));
    else if (k == 0)
        fputs("The inputs themselves differ: check the device's preprocessing.\n", people);
    else if (!walk->device_paths[k - 1])
        fputs("The layer before it has no file, so the cause may lie earlier.\n", people);
    else if (qv_type_integer(tensor->type) && comparison->largest == 1)
        fputs("No value is off by more than one step, as when --runtime is not the device's.\n",
              people);
}

static bool report(const struct walk *walk, struct qv_output *json, FILE *people, bool *diverges)
{
    size_t first = walk->count;
    size_t compared = 0;
    fprintf(people, "\n%6s %-18s %8s %-8s %6s %8s %9s  name\n", "tensor", "operation", "size",
            "device", "rows", "values", "by up to");
    for (size_t k = 0; k < walk->count; k++) {
        first = k < first && walk->layers[k].comparison.values ? k : first;
        compared += walk->device_paths[k] != NULL;
        print_layer(walk, k, people);
        if (!qv_output_record(json, tensor_record(walk, k, k == first), walk->error))
            return false;
    }
    *diverges = first < walk->count;
    if (*diverges)
        print_divergence(walk, first, people);
    else
        fprintf(people, "\nThe device agrees on all layers that it dumped, %zu of %zu.\n", compared,
                walk->count);
    return true;
}

bool qv_layers_run(const struct qv_invocation *call, const struct qv_plan *plan,
                   struct qv_output *json, FILE *people, bool *diverges, struct qv_error *error)
{
    struct walk walk = {.call = call, .plan = plan, .error = error};
    qv_interrupts_defer();
    bool done = prepare(&walk);
    for (size_t first = 0; done && first < walk.count; first += MOST_OPEN_LAYERS)
        done = walk_layers(&walk, first,
                           walk.count - first < MOST_OPEN_LAYERS ? walk.count
                                                                 : first + MOST_OPEN_LAYERS);
    if (done && call->options->dump.text) {
        fprintf(people, "\n%zu layers are in ", walk.count);
        qv_print_text(people, call->options->dump.text);
        fputc('\n', people);
    }
    done = done && (!call->options->against.text || report(&walk, json, people, diverges));
    qv_arena_release(&walk.arena);
    return done;
}
