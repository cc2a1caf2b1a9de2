/* The exact outputs of a batch of inputs. */
#include "api/handle.h"

#include <stdlib.h>

static bool compile(qverify *handle, struct qv_error *error)
{
    if (handle->runner)
        return true;
    qv_handle_forget_network(handle);
    handle->network =
        qv_plan_new(&handle->source, handle->options, NULL, QV_PURPOSE_NETWORK, error);
    if (!handle->network)
        return false;
    handle->runner = qv_runner_new(qv_plan_graph(handle->network),
                                   (enum qv_simd)handle->network->settings.vectors);
    return handle->runner || qv_fail_memory(error);
}

static bool check_inputs(const struct qv_plan *network, const struct qv_array *values,
                         struct qv_error *error)
{
    const struct qv_units *units = &network->units;
    struct qv_arena arena = {0};
    struct qv_inputs inputs;
    struct qv_sample sample;
    struct qv_range defined = qv_plan_graph(network)->nodes[0].range;
    qv_inputs_borrow(&inputs, values, true, "the inputs", units);
    if (qv_range_inside(units->range, defined) && qv_inputs_valid_by_type(&inputs))
        return true;
    bool valid = (qv_sample_init(&sample, units->size, &arena) || qv_fail_memory(error)) &&
                 qv_inputs_check_rows(&inputs, NULL, inputs.count, &sample, error);
    if (valid && !qv_range_inside(units->range, defined))
        valid = qv_range_inside(qv_inputs_hull(&inputs, &sample), defined) ||
                qv_fail(error, "the model is only understood on inputs from %g to %g",
                        defined.lower, defined.upper);
    qv_arena_release(&arena);
    return valid;
}

static bool run_batch(qverify *handle, const struct qv_batch *batch)
{
    size_t overflows = qv_runner_run(handle->runner, batch);
    return !overflows ||
           qv_fail(&handle->error, "an accumulator overflows on %zu of the inputs", overflows);
}

qverify_status qverify_run(qverify *handle, const double *inputs, size_t count, double *outputs)
{
    struct qv_error *error = qv_handle_begin(handle);
    struct qv_array values = {QV_FLOAT64, {2, {count, handle->input_size}}, (void *)inputs};
    if (!qv_handle_has_model(handle) || !compile(handle, error) ||
        !check_inputs(handle->network, &values, error))
        return qv_handle_status(handle, false);
    struct qv_batch batch = {.count = count,
                             .input_type = QV_FLOAT64,
                             .inputs = inputs,
                             .logits = handle->network->property.logits,
                             .output_type = QV_FLOAT64,
                             .outputs = outputs};
    float *rounded = NULL;
    if (count && handle->network->units.port.type == QV_FLOAT32) {
        batch.input_type = QV_FLOAT32;
        batch.inputs = rounded = calloc(count, handle->input_size * sizeof *rounded);
        if (!rounded)
            return qv_handle_status(handle, qv_fail_memory(error));
        qv_type_store(QV_FLOAT32, inputs, count * handle->input_size, rounded);
    }
    bool ran = run_batch(handle, &batch);
    free(rounded);
    return qv_handle_status(handle, ran);
}

qverify_status qverify_run_packed(qverify *handle, const void *inputs, size_t count, void *outputs)
{
    struct qv_error *error = qv_handle_begin(handle);
    struct qv_array values = {handle->input_type, {2, {count, handle->input_size}}, (void *)inputs};
    if (!qv_handle_has_model(handle) || !compile(handle, error) ||
        !check_inputs(handle->network, &values, error))
        return qv_handle_status(handle, false);
    const struct qv_graph *graph = qv_plan_graph(handle->network);
    if (graph->output.type != handle->output_type ||
        (handle->network->property.logits && graph->head.softmax != QV_SOFTMAX_NONE))
        return qv_handle_status(
            handle, qv_fail(error, "with these options the outputs are not %s; use qverify_run",
                            qv_type_name(handle->output_type)));
    struct qv_batch batch = {count, handle->input_type, inputs, .output_type = handle->output_type,
                             .outputs = outputs};
    return qv_handle_status(handle, run_batch(handle, &batch));
}

const char *qverify_input_type(const qverify *handle)
{
    return handle->input_size ? qv_type_name(handle->input_type) : NULL;
}

const char *qverify_output_type(const qverify *handle)
{
    return handle->output_size ? qv_type_name(handle->output_type) : NULL;
}
