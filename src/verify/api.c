/* The public interface, over the same plans and batches as the program's commands. */
#include "qverify.h"

#include "base/clock.h"
#include "config.h"
#include "run/runner.h"
#include "verify/aim.h"
#include "verify/audit.h"
#include "verify/batch.h"
#include "verify/flips.h"
#include "verify/record.h"

#include <stdlib.h>
#include <string.h>

struct qverify {
    struct qv_error error;
    struct qv_options *options;
    struct qv_source source; /* `path` is NULL without a model */
    size_t input_size, output_size;
    enum qv_type input_type, output_type;

    struct qv_arena samples;
    struct qv_held_samples held;

    /* For qverify_run, kept until an option or the model changes. */
    struct qv_plan *network;
    struct qv_runner *runner;
};

struct qverify_result {
    enum qv_outcome outcome;
    json_t *record;
    const double *counterexample;
    size_t point_count, input_size;
    const double *values, *points;
};

_Static_assert((int)QVERIFY_VERIFIED == QV_OUTCOME_VERIFIED &&
                   (int)QVERIFY_FALSIFIED == QV_OUTCOME_FALSIFIED &&
                   (int)QVERIFY_MISCLASSIFIED == QV_OUTCOME_MISCLASSIFIED &&
                   (int)QVERIFY_UNKNOWN == QV_OUTCOME_UNKNOWN,
               "the public verdicts are the outcomes");

const char *qverify_version(void)
{
    return PACKAGE_VERSION;
}

qverify *qverify_new(void)
{
    qverify *handle = calloc(1, sizeof *handle);
    if (handle && (handle->options = qv_options_new()))
        return handle;
    free(handle);
    return NULL;
}

static void forget_network(qverify *handle)
{
    qv_runner_free(handle->runner);
    qv_plan_free(handle->network);
    handle->runner = NULL;
    handle->network = NULL;
}

static void forget_samples(qverify *handle)
{
    qv_arena_release(&handle->samples);
    handle->held = (struct qv_held_samples){0};
}

static void forget_model(qverify *handle)
{
    forget_network(handle);
    forget_samples(handle);
    qv_file_release(&handle->source.bytes);
    free((char *)handle->source.path);
    handle->source.path = NULL;
    handle->input_size = handle->output_size = 0;
}

void qverify_free(qverify *handle)
{
    if (!handle)
        return;
    forget_model(handle);
    qv_options_free(handle->options);
    free(handle);
}

const char *qverify_error(const qverify *handle)
{
    return handle->error.message;
}

static struct qv_error *begin(qverify *handle)
{
    handle->error.fault = QV_FAULT_NONE;
    handle->error.message[0] = 0;
    return &handle->error;
}

static qverify_status status_of(const qverify *handle, bool worked)
{
    return worked                                  ? QVERIFY_OK
           : handle->error.fault == QV_FAULT_INPUT ? QVERIFY_BAD_INPUT
                                                   : QVERIFY_INTERNAL_ERROR;
}

static bool has_model(qverify *handle)
{
    return handle->source.path || qv_fail(&handle->error, "no model is loaded");
}

qverify_status qverify_set(qverify *handle, const char *name, const char *value)
{
    struct qv_error *error = begin(handle);
    struct qv_option_row row;
    if (!qv_option_find(name, &row, error))
        return status_of(handle, false);
    if (row.group & (QV_GROUP_JSON | QV_GROUP_EVIDENCE | QV_GROUP_OUTPUT | QV_GROUP_RESUME |
                     QV_GROUP_LAYERS | QV_GROUP_GATE | QV_GROUP_ROOT))
        return status_of(handle,
                         qv_fail(error, "the library writes no files, so it has no --%s", name));
    forget_network(handle);
    return status_of(handle, qv_options_set(handle->options, name, value, error));
}

static bool load(qverify *handle, const char *path, struct qv_error *error)
{
    char *copy = strdup(path);
    if (!copy)
        return qv_fail_memory(error);
    if (!qv_source_read(&handle->source, copy, error))
        return false;
    struct qv_subject subject;
    bool read = qv_subject_read(&subject, &handle->source, handle->options, QV_EVERYTHING, error);
    if (read) {
        handle->input_size = qv_shape_size(&subject.profiles[0].graph->input.shape);
        handle->output_size = qv_shape_size(&subject.profiles[0].graph->output.shape);
        handle->input_type = subject.profiles[0].graph->input.type;
        handle->output_type = subject.profiles[0].graph->output.type;
    }
    qv_subject_release(&subject);
    return read;
}

qverify_status qverify_load(qverify *handle, const char *path)
{
    forget_model(handle);
    bool loaded = load(handle, path, begin(handle));
    if (!loaded)
        forget_model(handle);
    return status_of(handle, loaded);
}

size_t qverify_input_size(const qverify *handle)
{
    return handle->input_size;
}

size_t qverify_output_size(const qverify *handle)
{
    return handle->output_size;
}

static bool compile(qverify *handle, struct qv_error *error)
{
    if (handle->runner)
        return true;
    forget_network(handle);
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
    struct qv_error *error = begin(handle);
    struct qv_array values = {QV_FLOAT64, {2, {count, handle->input_size}}, (void *)inputs};
    if (!has_model(handle) || !compile(handle, error) ||
        !check_inputs(handle->network, &values, error))
        return status_of(handle, false);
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
            return status_of(handle, qv_fail_memory(error));
        qv_type_store(QV_FLOAT32, inputs, count * handle->input_size, rounded);
    }
    bool ran = run_batch(handle, &batch);
    free(rounded);
    return status_of(handle, ran);
}

qverify_status qverify_run_packed(qverify *handle, const void *inputs, size_t count, void *outputs)
{
    struct qv_error *error = begin(handle);
    struct qv_array values = {handle->input_type, {2, {count, handle->input_size}}, (void *)inputs};
    if (!has_model(handle) || !compile(handle, error) ||
        !check_inputs(handle->network, &values, error))
        return status_of(handle, false);
    const struct qv_graph *graph = qv_plan_graph(handle->network);
    if (graph->output.type != handle->output_type ||
        (handle->network->property.logits && graph->head.softmax != QV_SOFTMAX_NONE))
        return status_of(
            handle, qv_fail(error, "with these options the outputs are not %s; use qverify_run",
                            qv_type_name(handle->output_type)));
    struct qv_batch batch = {count, handle->input_type, inputs, .output_type = handle->output_type,
                             .outputs = outputs};
    return status_of(handle, run_batch(handle, &batch));
}

const char *qverify_input_type(const qverify *handle)
{
    return handle->input_size ? qv_type_name(handle->input_type) : NULL;
}

const char *qverify_output_type(const qverify *handle)
{
    return handle->output_size ? qv_type_name(handle->output_type) : NULL;
}

qverify_status qverify_set_samples(qverify *handle, const double *inputs, const int32_t *labels,
                                   size_t count)
{
    struct qv_error *error = begin(handle);
    forget_samples(handle);
    if (!has_model(handle) || !count)
        return status_of(handle, handle->source.path != NULL);
    struct qv_arena *arena = &handle->samples;
    struct qv_held_samples held = {
        .values = {QV_FLOAT64,
                   {2, {count, handle->input_size}},
                   qv_arena_copy(arena, inputs, count, handle->input_size * sizeof *inputs)},
        .labels = {QV_INT32,
                   {1, {count}},
                   labels ? qv_arena_copy(arena, labels, count, sizeof *labels) : NULL}};
    if (qv_arena_failed(arena))
        return status_of(handle, qv_fail_memory(error));
    handle->held = held;
    return QVERIFY_OK;
}

struct delivery {
    const struct qv_plan *plan;
    qverify_callback *callback;
    void *context;
    struct qv_error *error;
};

/* Uses up the record. */
static bool show(const struct delivery *delivery, qverify_result view)
{
    bool more = view.record ? delivery->callback(&view, delivery->context) == 0
                            : qv_fail_memory(delivery->error);
    json_decref(view.record);
    return more;
}

static bool deliver(void *context, const struct qv_result *result, const double *counterexample)
{
    const struct delivery *delivery = context;
    qverify_result view = {.outcome = result->outcome,
                           .record = qv_record_query(delivery->plan, result, NULL),
                           .counterexample = delivery->plan->aim ? NULL : counterexample,
                           .input_size = delivery->plan->units.size};
    if (delivery->plan->aim && counterexample) {
        view.point_count = result->points;
        view.values = counterexample;
        view.points = counterexample + delivery->plan->aim->wanted;
    }
    return show(delivery, view);
}

static bool deliver_flip(void *context, const struct qv_flips *sample, const struct qv_flip *flip)
{
    return show(context, (qverify_result){.outcome = QV_OUTCOME_FALSIFIED,
                                          .record = qv_flip_record(sample, flip)});
}

static void deliver_audit(struct delivery *delivery, struct qv_audit *audit)
{
    const struct qv_plan *plan = delivery->plan;
    double deadline = qv_now() + plan->options->timeout.seconds;
    for (struct qv_audit_layer *layer = audit->layers; layer < audit->layers + audit->count;
         layer++) {
        qv_audit_search(audit, layer, deadline);
        if (!show(delivery, (qverify_result){.outcome = layer->overflow.outcome,
                                             .record = qv_audit_record(audit, layer, NULL),
                                             .counterexample = layer->input}))
            return;
    }
    for (size_t k = 0; plan->options->bit_flips.text && k < plan->row_count; k++) {
        struct qv_flips flips;
        if (!qv_flips_run(plan, plan->rows[k], deliver_flip, delivery, &flips, delivery->error))
            return;
        enum qv_outcome outcome = flips.changed                       ? QV_OUTCOME_FALSIFIED
                                  : flips.overflowed || flips.skipped ? QV_OUTCOME_UNKNOWN
                                                                      : QV_OUTCOME_VERIFIED;
        if (!show(delivery,
                  (qverify_result){.outcome = outcome, .record = qv_flips_record(&flips)}))
            return;
    }
}

qverify_status qverify_audit(qverify *handle, qverify_callback *callback, void *context)
{
    struct qv_error *error = begin(handle);
    if (!has_model(handle))
        return status_of(handle, false);
    const struct qv_held_samples *held = handle->held.values.data ? &handle->held : NULL;
    struct qv_plan *plan =
        qv_plan_new(&handle->source, handle->options, held, QV_PURPOSE_AUDIT, error);
    struct qv_audit audit = {0};
    if (plan && qv_audit_init(&audit, plan, error) &&
        (!plan->options->bit_flips.text || qv_flips_check(plan, error)))
        deliver_audit(&(struct delivery){plan, callback, context, error}, &audit);
    qv_arena_release(&audit.arena);
    qv_plan_free(plan);
    return status_of(handle, error->fault == QV_FAULT_NONE);
}

static qverify_status answer(qverify *handle, enum qv_purpose purpose, qverify_callback *callback,
                             void *context)
{
    struct qv_error *error = begin(handle);
    if (!has_model(handle))
        return status_of(handle, false);
    const struct qv_held_samples *held = handle->held.values.data ? &handle->held : NULL;
    struct qv_plan *plan = qv_plan_new(&handle->source, handle->options, held, purpose, error);
    struct delivery delivery = {plan, callback, context, error};
    struct qv_tally tally;
    bool done =
        plan && qv_batch_run(plan, &(struct qv_observer){&delivery, deliver, NULL}, &tally, error);
    qv_plan_free(plan);
    return status_of(handle, done && error->fault == QV_FAULT_NONE);
}

qverify_status qverify_verify(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_VERIFY, callback, context);
}

qverify_status qverify_radius(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_RADIUS, callback, context);
}

qverify_status qverify_optimize(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_OPTIMIZE, callback, context);
}

qverify_status qverify_compare(qverify *handle, qverify_callback *callback, void *context)
{
    return answer(handle, QV_PURPOSE_COMPARE, callback, context);
}

const double *qverify_result_point(const qverify_result *result, size_t rank, double *value)
{
    if (rank >= result->point_count)
        return NULL;
    if (value)
        *value = result->values[rank];
    return result->points + rank * result->input_size;
}

qverify_verdict qverify_result_verdict(const qverify_result *result)
{
    return (qverify_verdict)result->outcome;
}

static const json_t *field_of(const qverify_result *result, const char *field)
{
    const char *dot = strchr(field, '.');
    return dot ? json_object_get(json_object_getn(result->record, field, (size_t)(dot - field)),
                                 dot + 1)
               : json_object_get(result->record, field);
}

double qverify_result_number(const qverify_result *result, const char *field)
{
    const json_t *value = field_of(result, field);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *qverify_result_text(const qverify_result *result, const char *field)
{
    return json_string_value(field_of(result, field));
}

const double *qverify_result_counterexample(const qverify_result *result)
{
    return result->counterexample;
}
