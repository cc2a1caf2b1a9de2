/* Reads a model in three passes: load the tables, screen the operators, lower each in turn. */
#include "read/tflite.h"

#include "read/tflite/reader.h"

#include <string.h>

/* Up to here float32 holds every whole number. */
#define MOST_WHOLE_INPUT 0x1p24

bool qv_tflite_matches(struct qv_bytes bytes)
{
    return bytes.size >= 8 && memcmp(bytes.data + 4, "TFL3", 4) == 0;
}

static bool check_quantiser(struct tflite_reader *reader, const struct tflite_tensor *tensor)
{
    if (!qv_tflite_varies(tensor))
        return true;
    if (reader->graph->runtime == QV_REAL && tensor->type != TFLITE_FLOAT32)
        return qv_fail(reader->error,
                       "the runtime 'real' is for float models, and '%s' is quantized",
                       tensor->name);
    return qv_tflite_check_units(reader, tensor);
}

/* A float port keeps the scale of the quantiser that it meets, which that operator records. */
static void describe_port(const struct tflite_tensor *tensor, struct qv_port *port)
{
    const struct qv_shape *shape = &tensor->shape;
    port->type = qv_tflite_type(tensor);
    port->batched = shape->rank > 1 && shape->axis[0] == 1;
    port->shape.rank = shape->rank - port->batched;
    memcpy(port->shape.axis, shape->axis + port->batched, port->shape.rank * sizeof *shape->axis);
    port->layout = port->batched && shape->rank == 4 ? QV_LAYOUT_HWC : QV_LAYOUT_NONE;
    if (tensor->type != TFLITE_FLOAT32) {
        port->scale = tensor->scale;
        port->zero = tensor->zero;
    }
}

static bool add_input(struct tflite_reader *reader, const struct qv_read_options *options)
{
    struct tflite_tensor *input = reader->inputs[0];
    struct qv_node node = {.kind = QV_INPUT,
                           .name = input->name,
                           .size = input->size,
                           .integer = input->type != TFLITE_FLOAT32,
                           .range = qv_type_range(qv_tflite_type(input))};
    if (!node.integer && options->integer_inputs) {
        node.integer = true;
        node.range = (struct qv_range){ceil(qv_max(options->input_range.lower, -MOST_WHOLE_INPUT)),
                                       floor(qv_min(options->input_range.upper, MOST_WHOLE_INPUT))};
    }
    describe_port(input, &reader->graph->input);
    return check_quantiser(reader, input) &&
           qv_tflite_bind(reader, input, qv_graph_add(reader->graph, &node, reader->error));
}

static bool lower(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_operator *known = qv_tflite_operator(op);
    for (size_t k = 0; k < op->output_count; k++) {
        const struct tflite_tensor *result = op->outputs[k];
        if (!check_quantiser(reader, result))
            return false;
        for (size_t i = 0; !(known->traits & TFLITE_CONVERTS) && i < op->input_count; i++)
            if (qv_tflite_varies(op->inputs[i]) && op->inputs[i]->type != result->type)
                return qv_fail(reader->error, "a result of %s from %s is not supported",
                               qv_tflite_type_name(result->type),
                               qv_tflite_type_name(op->inputs[i]->type));
    }
    const char *what = op->outputs[0]->type == TFLITE_UINT8 ? "uint8 layers" : op->name;
    return (qv_tflite_on_micro(reader, op) || qv_tflite_stand_in(reader, what)) &&
           known->lower(reader, op);
}

static bool lower_all(struct tflite_reader *reader)
{
    for (const struct tflite_op *op = reader->ops; op < reader->ops + reader->op_count; op++)
        if (!lower(reader, op))
            return qv_fail_in(reader->error, "operator %zu, %s '%s'", op->index, op->name,
                              op->outputs[0]->name);
    return true;
}

static void keep_tensor(struct tflite_reader *reader, const struct tflite_tensor *tensor,
                        const char *operation, const qv_id *places)
{
    bool scores = tensor->head != NULL;
    if (tensor->origin < TFLITE_VARIABLE || tensor->node == QV_NO_NODE ||
        (tensor->node && !places[tensor->node]) || (scores && tensor != reader->outputs[0]) ||
        reader->graph->nodes[tensor->node].size != tensor->size)
        return;
    struct qv_arena *arena = &reader->graph->arena;
    reader->model->tensors[reader->model->tensor_count++] =
        (struct qv_model_tensor){.index = (size_t)(tensor - reader->tensors),
                                 .name = qv_arena_text(arena, tensor->name, strlen(tensor->name)),
                                 .operation = qv_arena_text(arena, operation, strlen(operation)),
                                 .type = qv_tflite_type(tensor),
                                 .shape = tensor->shape,
                                 .node = places[tensor->node],
                                 .scores = scores};
}

static bool keep_tensors(struct tflite_reader *reader)
{
    const qv_id *places = qv_graph_places(reader->graph, reader->outputs[0]->node);
    reader->model->tensors = TFLITE_KEEP(reader, struct qv_model_tensor, reader->tensor_count);
    if (!places || !reader->model->tensors)
        return qv_fail_memory(reader->error);
    keep_tensor(reader, reader->inputs[0], "input", places);
    for (const struct tflite_op *op = reader->ops; op < reader->ops + reader->op_count; op++)
        for (size_t k = 0; k < op->output_count; k++)
            keep_tensor(reader, op->outputs[k], op->name, places);
    return !qv_arena_failed(&reader->graph->arena) || qv_fail_memory(reader->error);
}

static bool finish(struct tflite_reader *reader)
{
    const struct tflite_tensor *output = reader->outputs[0];
    struct qv_graph *graph = reader->graph;
    describe_port(output, &graph->output);
    if (output->head)
        graph->head = *output->head;
    return keep_tensors(reader) && qv_graph_finish(graph, output->node, reader->error);
}

bool qv_tflite_read(struct qv_bytes bytes, const struct qv_read_options *options,
                    struct qv_model *model, struct qv_error *error)
{
    enum qv_runtime runtime = options->runtime_given ? options->runtime : QV_TFLITE_MICRO;
    if (runtime == QV_ONNXRUNTIME)
        return qv_fail(error, "onnxruntime does not run TFLite models; choose another "
                              "runtime, such as tflite-micro");
    model->graph = qv_graph_new(runtime);
    if (!model->graph)
        return qv_fail_memory(error);
    struct tflite_reader reader = {.file = {.bytes = bytes},
                                   .scratch = {.limit = QV_MOST_GRAPH_BYTES},
                                   .model = model,
                                   .graph = model->graph,
                                   .error = error};
    bool read = qv_tflite_load(&reader) && qv_tflite_screen(&reader) &&
                add_input(&reader, options) && lower_all(&reader) && finish(&reader);
    qv_arena_release(&reader.scratch);
    return qv_tflite_intact(&reader) && read;
}
