/* From a file to a graph: the input, the walk, the output and the notes. */
#include "read/onnx.h"

#include "read/onnx/reader.h"

#include <string.h>

enum { NEWEST_OPSET = 26 };

/* What a file may claim however small it is. */
#define FREE_BYTES ((size_t)64 << 20)
#define FREE_EFFORT 1e8

static bool read_opset(struct reader *reader)
{
    reader->opset = reader->model->ir_version < 3;
    for (size_t k = 0; k < reader->model->n_opset_import; k++) {
        const Onnx__OperatorSetIdProto *set = reader->model->opset_import[k];
        if (!set->domain || !*set->domain || !strcmp(set->domain, "ai.onnx"))
            reader->opset = set->version;
    }
    if (reader->opset < 1)
        return refuse(reader, "the ONNX file names no opset; it may be truncated");
    return reader->opset <= NEWEST_OPSET ||
           refuse(reader, "opset %lld is newer than %d; export with an older one",
                  (long long)reader->opset, NEWEST_OPSET);
}

static const Onnx__ValueInfoProto *find_input(struct reader *reader)
{
    const Onnx__GraphProto *graph = reader->model->graph;
    const Onnx__ValueInfoProto *input = NULL;
    size_t count = 0;
    for (size_t k = 0; k < graph->n_input; k++) {
        const struct slot *slot = qv_onnx_slot(reader, graph->input[k]->name);
        if (slot && !slot->initializer) {
            input = graph->input[k];
            count++;
        }
    }
    if (count != 1)
        (void)refuse(reader, "the model has %zu inputs, and only one is supported", count);
    return count == 1 ? input : NULL;
}

static const Onnx__TypeProto__Tensor *tensor_type(const Onnx__ValueInfoProto *info)
{
    return info->type && info->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE
               ? info->type->tensor_type
               : NULL;
}

/* An open first axis is the batch, and holds one sample. */
static bool describe_input(struct reader *reader, const Onnx__ValueInfoProto *info,
                           struct value *value)
{
    const Onnx__TypeProto__Tensor *tensor = tensor_type(info);
    if (!tensor || !tensor->shape || tensor->shape->n_dim > QV_MOST_AXES)
        return refuse(reader, "it must be a tensor with a shape of at most %d axes", QV_MOST_AXES);
    struct qv_shape shape = {.rank = tensor->shape->n_dim};
    for (size_t k = 0; k < shape.rank; k++) {
        const Onnx__TensorShapeProto__Dimension *axis = tensor->shape->dim[k];
        bool fixed = axis->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
                     axis->dim_value > 0;
        if (!fixed && k > 0)
            return refuse(reader, "axis %zu has no fixed size; export with one", k);
        shape.axis[k] = fixed ? (size_t)axis->dim_value : 1;
    }
    *value = (struct value){.name = info->name};
    return qv_onnx_type(reader, tensor->elem_type, &value->type) &&
           qv_onnx_set_shape(&reader->lowering, value, &shape);
}

static void set_port(struct qv_port *port, const struct value *value)
{
    const struct qv_shape *shape = &value->shape;
    port->type = qv_onnx_port_type(value->type);
    port->batched = shape->rank > 1 && shape->axis[0] == 1;
    port->shape.rank = shape->rank - port->batched;
    for (size_t k = 0; k < port->shape.rank; k++)
        port->shape.axis[k] = shape->axis[k + port->batched];
}

/* `reach` limits whole numbers whose range was not given. */
static struct qv_range input_range(const struct qv_read_options *options, enum type type,
                                   double reach)
{
    const struct qv_range whole = {-0x1p40, 0x1p40};
    struct qv_range given = options->input_range;
    if (!type_float(type))
        return qv_range_meet(qv_onnx_type_range(type), whole);
    if (!options->integer_inputs)
        return qv_type_range(QV_FLOAT32);
    double lower = isfinite(given.lower) ? given.lower : qv_min(given.upper, 0) - reach;
    double upper = isfinite(given.upper) ? given.upper : qv_max(given.lower, 0) + reach;
    return qv_range_meet((struct qv_range){ceil(lower), floor(upper)}, whole);
}

static bool add_input(struct reader *reader, double reach)
{
    struct lowering *lowering = &reader->lowering;
    const struct qv_read_options *options = reader->options;
    const Onnx__ValueInfoProto *info = find_input(reader);
    if (!info)
        return false;
    struct slot *slot = qv_onnx_slot(reader, info->name);
    struct value *value = &slot->value;
    if (!describe_input(reader, info, value))
        return qv_fail_in(lowering->error, "input \"%.200s\"", info->name);
    const Onnx__TypeProto__Tensor *output = tensor_type(reader->model->graph->output[0]);
    bool wide = value->type == TYPE_DOUBLE ||
                (!type_float(value->type) && output && output->elem_type == TYPE_DOUBLE);
    lowering->single = !wide && !lowering->ideal;
    slot->known = true;
    set_port(&lowering->graph->input, value);

    bool integer = !type_float(value->type) || options->integer_inputs;
    struct qv_range range = input_range(options, value->type, reach);
    return qv_onnx_add_node(lowering, value,
                            (struct qv_node){.kind = QV_INPUT, .integer = integer, .range = range});
}

static double after_softmax(const void *chain, double probability)
{
    return qv_onnx_chain_apply(chain, 0, probability);
}

static bool add_head(struct reader *reader, const struct value *value)
{
    struct qv_graph *graph = reader->lowering.graph;
    graph->head = (struct qv_head){.softmax = QV_SOFTMAX_FLOAT,
                                   .width = value->softmax,
                                   .beta = 1,
                                   .logarithm = value->logarithm};
    const struct chain *chain = &value->chain;
    if (value->logarithm && (chain->count || value->index))
        return refuse(reader, "nothing may follow the final LogSoftmax");
    bool quantised = false;
    bool plain = !value->index && qv_onnx_chain_period(chain, 1) == 1;
    for (size_t k = 0; k < chain->count; k++) {
        quantised |= chain->steps[k].operation == STEP_CLIP && chain->steps[k].quantises;
        plain &= chain->steps[k].quantises || chain->steps[k].dequantises;
    }
    if (!plain || (chain->count && !quantised))
        return refuse(reader, "only a quantiser may follow the final Softmax");
    if (!chain->count)
        return true;
    graph->head.after = QV_NEW(&graph->arena, struct qv_table, 1);
    return graph->head.after ? qv_table_from_monotone(graph->head.after, after_softmax, chain,
                                                      (struct qv_range){0, 1}, false, &graph->arena,
                                                      reader->lowering.error)
                             : qv_fail_memory(reader->lowering.error);
}

static enum qv_layout layout_of(const struct qv_shape *shape, size_t channels)
{
    if (shape->rank != 3)
        return QV_LAYOUT_NONE;
    if ((shape->axis[0] == channels) != (shape->axis[2] == channels))
        return shape->axis[0] == channels ? QV_LAYOUT_CHW : QV_LAYOUT_HWC;
    return shape->axis[0] <= shape->axis[2] ? QV_LAYOUT_CHW : QV_LAYOUT_HWC;
}

static bool add_output(struct reader *reader)
{
    struct lowering *lowering = &reader->lowering;
    struct qv_graph *graph = lowering->graph;
    struct slot *slot = qv_onnx_slot(reader, reader->model->graph->output[0]->name);
    struct value *value = &slot->value;
    if (!slot->known || value->data)
        return refuse(reader, "the output does not depend on the input");
    graph->output.scale = value->stored_scale;
    graph->output.zero = value->stored_zero;
    if (!(value->softmax ? add_head(reader, value) : qv_onnx_flush(lowering, value)))
        return qv_fail_in(lowering->error, "output \"%.200s\"", slot->name);
    set_port(&graph->output, value);
    graph->input.layout = layout_of(&graph->input.shape, reader->first_channels);
    graph->arena.limit = QV_MOST_GRAPH_BYTES;
    return qv_graph_finish(graph, value->node, lowering->error);
}

static bool add_notes(struct reader *reader, struct qv_model *model)
{
    struct qv_graph *graph = model->graph;
    const char **notes = QV_NEW(&graph->arena, const char *, 4);
    if (!notes)
        return qv_fail_memory(reader->lowering.error);
    model->notes = notes;
    if (reader->lowering.ideal)
        return true;
    bool integer = true;
    for (size_t n = 0; n < graph->count; n++)
        integer &= graph->nodes[n].integer;
    if (!reader->lowering.single && !integer) {
        graph->runtime = QV_REAL;
        *notes++ = "The model computes in float64, so its sums are checked as real numbers, with "
                   "room for float64 rounding in any order.";
    }
    if (!reader->lowering.optimising)
        *notes++ = "QONNX operators are modelled as the qonnx package's executor runs them: one "
                   "operator at a time, without fusion.";
    if (reader->integer_products)
        *notes++ = reader->can_saturate
                       ? "These weights can saturate onnxruntime's 16-bit products on x86 without "
                         "VNNI; results hold there only with session.x64quantprecision=1."
                       : "These weights cannot saturate onnxruntime's 16-bit products on x86 "
                         "without VNNI.";
    if (reader->unfused)
        *notes++ = "Some quantised layers may run in float in onnxruntime. Proofs allow for either "
                   "way, and outputs can differ from the runtime's by a step.";
    model->note_count = (size_t)(notes - model->notes);
    return true;
}

struct attempt {
    const Onnx__ModelProto *file;
    size_t bytes;
    double reach;
    double effort; /* what earlier attempts have left */
    bool may_narrow, too_wide;
};

static bool read_once(struct attempt *attempt, const struct qv_read_options *options,
                      struct qv_model *model, struct qv_error *error)
{
    enum qv_runtime runtime = options->runtime_given ? options->runtime : QV_ONNXRUNTIME;
    if (runtime != QV_ONNXRUNTIME && runtime != QV_REAL)
        return qv_fail(error, "runtime %s does not run ONNX models; use onnxruntime or real",
                       qv_runtime_name(runtime));
    model->graph = qv_graph_new(runtime);
    if (!model->graph)
        return qv_fail_memory(error);
    struct qv_arena scratch = {.limit = FREE_BYTES};
    struct reader reader = {
        .lowering = {model->graph, &scratch, error, .ideal = runtime == QV_REAL,
                     .optimising = runtime != QV_REAL && !qv_onnx_is_qonnx(attempt->file->graph),
                     .effort = attempt->effort},
        .model = attempt->file,
        .options = options,
        .external_sha256 = model->external_sha256,
        .may_narrow = attempt->may_narrow};
    model->graph->arena.limit = FREE_BYTES;
    qv_onnx_allow(&reader.lowering, attempt->bytes);
    bool read = read_opset(&reader) && qv_onnx_index_names(&reader) &&
                add_input(&reader, attempt->reach) && qv_onnx_lower_all(&reader) &&
                add_output(&reader) && add_notes(&reader, model);
    attempt->effort = qv_min(attempt->effort, reader.lowering.effort);
    attempt->too_wide = reader.lowering.too_wide;
    qv_arena_release(&scratch);
    return read;
}

/* Whole inputs without a range get the widest of these that keeps the first sums exact. If none
 * does they get the widest of all, and those sums are real. */
static bool read_widest(struct attempt *attempt, const struct qv_read_options *options,
                        struct qv_model *model, struct qv_error *error)
{
    static const double reaches[] = {0x1p24, 65535, 4095, 255};
    attempt->may_narrow =
        options->integer_inputs && !isfinite(qv_range_magnitude(options->input_range));
    for (size_t k = 0; attempt->may_narrow && k < QV_COUNT(reaches); k++) {
        attempt->reach = reaches[k];
        bool read = read_once(attempt, options, model, error);
        if (!attempt->too_wide)
            return read;
        qv_graph_free(model->graph);
        model->graph = NULL;
        model->note_count = 0;
        error->fault = QV_FAULT_NONE;
    }
    attempt->may_narrow = false;
    attempt->reach = reaches[0];
    return read_once(attempt, options, model, error);
}

bool qv_onnx_read(struct qv_bytes bytes, const struct qv_read_options *options,
                  struct qv_model *model, struct qv_error *error)
{
    struct qv_arena arena = {0};
    struct attempt attempt = {qv_onnx_unpack(bytes, &arena, error), .bytes = bytes.size,
                              .effort = FREE_EFFORT};
    bool read = attempt.file && read_widest(&attempt, options, model, error);
    qv_arena_release(&arena);
    return read;
}
