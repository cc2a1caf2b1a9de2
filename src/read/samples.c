#include "read/samples.h"

#include "read/idx.h"
#include "read/npy.h"
#include "read/png.h"
#include "read/samples_forms.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void qv_samples_note(struct qv_samples *samples, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char **notes =
        qv_arena_grow(&samples->arena, samples->notes, samples->note_count, sizeof *notes);
    if (!notes)
        return;
    samples->notes = notes;
    notes[samples->note_count++] = qv_arena_text(&samples->arena, text, strlen(text));
}

bool qv_samples_pass_over_labels(struct qv_samples *samples, const struct qv_error *reason,
                                 struct qv_error *error)
{
    samples->label_fault = qv_arena_text(&samples->arena, reason->message, strlen(reason->message));
    return reason->fault == QV_FAULT_INPUT || qv_fail_memory(error);
}

bool qv_samples_offer_labels(struct qv_samples *samples, const struct qv_array *array,
                             const char *what, struct qv_error *error)
{
    struct qv_error reason = {0};
    if (qv_labels_from_array(array, samples->values.shape.axis[0], &samples->labels, &reason))
        return true;
    qv_error_locate(&reason, "%s", what);
    return qv_samples_pass_over_labels(samples, &reason, error);
}

bool qv_samples_fit(struct qv_array *values, size_t sample_size, struct qv_error *error)
{
    struct qv_shape *shape = &values->shape;
    size_t total = qv_shape_size(shape);
    if (total == 0)
        return qv_fail(error, "holds no samples: its shape is %s", qv_shape_tuple(shape).text);
    if (shape->rank && total / shape->axis[0] == sample_size) {
        if (shape->rank == 1)
            shape->axis[shape->rank++] = 1;
        return true;
    }
    if (total != sample_size)
        return qv_fail(error,
                       "has shape %s, but the model takes %zu values a sample; the first axis "
                       "should count the samples",
                       qv_shape_tuple(shape).text, sample_size);
    if (shape->rank == 0 || shape->rank == QV_MOST_AXES)
        *shape = (struct qv_shape){1, {total}};
    memmove(shape->axis + 1, shape->axis, shape->rank++ * sizeof *shape->axis);
    shape->axis[0] = 1;
    return true;
}

bool qv_samples_is_array(struct qv_bytes bytes)
{
    return qv_npy_recognise(bytes) || qv_idx_recognise(bytes);
}

static bool refuse_choice(const char *choice, struct qv_error *error)
{
    return !choice || qv_fail(error, "only a .npz or a CSV has parts to choose with ':'");
}

bool qv_samples_decode_array(struct qv_store *file, const char *choice, struct qv_array *array,
                             struct qv_error *error)
{
    struct qv_bytes bytes;
    return qv_store_take(file, &bytes, error) &&
           (qv_idx_recognise(bytes) ? qv_idx_decode(&bytes, array, error)
                                    : qv_npy_decode(&bytes, array, error)) &&
           refuse_choice(choice, error);
}

bool qv_samples_adopt_array(struct qv_store *file, const char *choice, struct qv_samples *samples,
                            struct qv_error *error)
{
    struct qv_array view;
    if (!file->on_disk || !(qv_npy_view(file->bytes, &view) || qv_idx_view(file->bytes, &view)))
        return qv_samples_decode_array(file, choice, &samples->values, error);
    samples->values = view;
    samples->store = *file;
    *file = (struct qv_store){0};
    return refuse_choice(choice, error);
}

static bool decode_image(struct qv_bytes bytes, size_t sample_size, struct qv_samples *samples,
                         struct qv_error *error)
{
    if (!qv_png_decode(bytes, sample_size, &samples->values, error))
        return false;
    const size_t *axis = samples->values.shape.axis;
    samples->values.shape = (struct qv_shape){4, {1, axis[0], axis[1], axis[2]}};
    samples->image = true;
    return true;
}

static bool decode(struct qv_store *file, const char *choice, size_t sample_size,
                   struct qv_samples *samples, struct qv_error *error)
{
    const struct qv_bytes *bytes = &file->bytes;
    if (bytes->size == 0)
        return qv_fail(error, "the file is empty");
    if (qv_samples_is_array(*bytes))
        return qv_samples_adopt_array(file, choice, samples, error);
    if (qv_npz_recognise(*bytes))
        return qv_npz_samples(file, choice, sample_size, samples, error);
    if (qv_png_recognise(*bytes))
        return refuse_choice(choice, error) && decode_image(*bytes, sample_size, samples, error);
    return qv_csv_samples(file, choice, sample_size, samples, error);
}

static bool finish(bool read, size_t sample_size, struct qv_samples *samples,
                   struct qv_error *error)
{
    read = read && qv_samples_fit(&samples->values, sample_size, error) &&
           (!qv_arena_failed(&samples->arena) || qv_fail_memory(error));
    if (!read)
        qv_samples_release(samples);
    return read;
}

static bool use_up(struct qv_store *file, const char *choice, size_t sample_size,
                   struct qv_samples *samples, struct qv_error *error)
{
    *samples = (struct qv_samples){0};
    bool decoded = decode(file, choice, sample_size, samples, error);
    qv_store_release(file);
    return finish(decoded, sample_size, samples, error);
}

bool qv_samples_decode(struct qv_bytes *bytes, const char *choice, size_t sample_size,
                       struct qv_samples *samples, struct qv_error *error)
{
    struct qv_store file = {.bytes = *bytes};
    *bytes = (struct qv_bytes){0};
    return use_up(&file, choice, sample_size, samples, error);
}

bool qv_samples_load(const char *path, struct qv_store *store, const char **choice,
                     struct qv_error *error)
{
    char file[PATH_MAX];
    *choice = NULL;
    for (const char *colon = strchr(path, ':'); colon && access(path, F_OK) != 0;
         colon = strchr(colon + 1, ':')) {
        snprintf(file, sizeof file, "%.*s", (int)(colon - path), path);
        if (access(file, F_OK) == 0) {
            *choice = colon + 1;
            break;
        }
    }
    return qv_store_open(store, *choice ? file : path, QV_MOST_ARRAY_BYTES, error);
}

bool qv_samples_read(const char *path, size_t sample_size, struct qv_samples *samples,
                     struct qv_error *error)
{
    *samples = (struct qv_samples){0};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return finish(qv_folder_samples(path, sample_size, samples, error), sample_size, samples,
                      error);
    struct qv_store file;
    const char *choice;
    return qv_samples_load(path, &file, &choice, error) &&
           (use_up(&file, choice, sample_size, samples, error) || qv_fail_in(error, "%s", path));
}

void qv_samples_release(struct qv_samples *samples)
{
    if (!samples->store.bytes.data)
        qv_array_release(&samples->values);
    qv_store_release(&samples->store);
    qv_labels_release(&samples->labels);
    qv_arena_release(&samples->arena);
    *samples = (struct qv_samples){0};
}
