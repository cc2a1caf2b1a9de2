/* A handle: its options, its model and its samples. */
#include "api/handle.h"

#include "config.h"

#include <stdlib.h>
#include <string.h>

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

void qv_handle_forget_network(qverify *handle)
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
    qv_handle_forget_network(handle);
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

struct qv_error *qv_handle_begin(qverify *handle)
{
    handle->error.fault = QV_FAULT_NONE;
    handle->error.message[0] = 0;
    return &handle->error;
}

qverify_status qv_handle_status(const qverify *handle, bool worked)
{
    return worked                                  ? QVERIFY_OK
           : handle->error.fault == QV_FAULT_INPUT ? QVERIFY_BAD_INPUT
                                                   : QVERIFY_INTERNAL_ERROR;
}

bool qv_handle_has_model(qverify *handle)
{
    return handle->source.path || qv_fail(&handle->error, "no model is loaded");
}

qverify_status qverify_set(qverify *handle, const char *name, const char *value)
{
    struct qv_error *error = qv_handle_begin(handle);
    struct qv_option_row row;
    if (!qv_option_find(name, &row, error))
        return qv_handle_status(handle, false);
    if (row.group & (QV_GROUP_JSON | QV_GROUP_EVIDENCE | QV_GROUP_OUTPUT | QV_GROUP_RESUME |
                     QV_GROUP_LAYERS | QV_GROUP_GATE | QV_GROUP_ROOT))
        return qv_handle_status(
            handle, qv_fail(error, "the library writes no files, so it has no --%s", name));
    qv_handle_forget_network(handle);
    return qv_handle_status(handle, qv_options_set(handle->options, name, value, error));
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
    bool loaded = load(handle, path, qv_handle_begin(handle));
    if (!loaded)
        forget_model(handle);
    return qv_handle_status(handle, loaded);
}

size_t qverify_input_size(const qverify *handle)
{
    return handle->input_size;
}

size_t qverify_output_size(const qverify *handle)
{
    return handle->output_size;
}

qverify_status qverify_set_samples(qverify *handle, const double *inputs, const int32_t *labels,
                                   size_t count)
{
    struct qv_error *error = qv_handle_begin(handle);
    forget_samples(handle);
    if (!qv_handle_has_model(handle) || !count)
        return qv_handle_status(handle, handle->source.path != NULL);
    struct qv_arena *arena = &handle->samples;
    struct qv_held_samples held = {
        .values = {QV_FLOAT64,
                   {2, {count, handle->input_size}},
                   qv_arena_copy(arena, inputs, count, handle->input_size * sizeof *inputs)},
        .labels = {QV_INT32,
                   {1, {count}},
                   labels ? qv_arena_copy(arena, labels, count, sizeof *labels) : NULL}};
    if (qv_arena_failed(arena))
        return qv_handle_status(handle, qv_fail_memory(error));
    handle->held = held;
    return QVERIFY_OK;
}
