/* Labels, as class numbers or one-hot rows. */
#include "read/samples_forms.h"

#include <stdlib.h>

static bool read_class(const struct qv_array *array, size_t row, uint32_t *class,
                       struct qv_error *error)
{
    double value = qv_array_at(array, row);
    if (!(value >= 0 && value <= UINT32_MAX && value == floor(value)))
        return qv_fail(error, "label %zu is %g, but classes are whole numbers from 0", row, value);
    *class = (uint32_t)value;
    return true;
}

static bool read_one_hot(const struct qv_array *array, size_t row, size_t width, uint32_t *class,
                         struct qv_error *error)
{
    size_t ones = 0;
    size_t zeros = 0;
    for (size_t k = 0; k < width; k++) {
        double value = qv_array_at(array, row * width + k);
        zeros += value == 0;
        ones += value == 1;
        if (value == 1)
            *class = (uint32_t)k;
    }
    return (ones == 1 && zeros == width - 1) ||
           qv_fail(error, "row %zu has %zu values and is not one-hot: one 1 among 0s", row, width);
}

/* The number of values that make one label, or 0 if the shape does not fit. */
static size_t label_width(const struct qv_shape *shape, size_t count)
{
    size_t total = qv_shape_size(shape);
    if (shape->rank > 1 && shape->axis[0] == count && count)
        return total / count;
    return total == count && (shape->rank < 2 || shape->axis[0] == 1);
}

bool qv_labels_from_array(const struct qv_array *array, size_t sample_count,
                          struct qv_labels *labels, struct qv_error *error)
{
    *labels = (struct qv_labels){0};
    size_t width = label_width(&array->shape, sample_count);
    if (!width && array->shape.rank == 1)
        return qv_fail(error, "has %zu labels for %zu samples", array->shape.axis[0], sample_count);
    if (!width)
        return qv_fail(error, "has labels of shape %s for %zu samples",
                       qv_shape_tuple(&array->shape).text, sample_count);
    *labels = (struct qv_labels){sample_count, calloc(sample_count + 1, sizeof *labels->classes)};
    bool read = labels->classes || qv_fail_memory(error);
    for (size_t row = 0; read && row < sample_count; row++)
        read = width == 1 ? read_class(array, row, &labels->classes[row], error)
                          : read_one_hot(array, row, width, &labels->classes[row], error);
    if (!read)
        qv_labels_release(labels);
    return read;
}

static bool decode(struct qv_store *file, const char *choice, size_t count, const char **names,
                   struct qv_array *array, struct qv_error *error)
{
    if (qv_samples_is_array(file->bytes))
        return qv_samples_decode_array(file, choice, array, error);
    if (qv_npz_recognise(file->bytes))
        return qv_npz_labels(file, choice, array, error);
    return qv_csv_labels(file->bytes, choice, count, names, array, error);
}

bool qv_labels_read(const char *path, size_t sample_count, const char **names,
                    struct qv_labels *labels, struct qv_error *error)
{
    *labels = (struct qv_labels){0};
    struct qv_store file;
    const char *choice;
    if (!qv_samples_load(path, &file, &choice, error))
        return false;
    struct qv_array array = {0};
    bool read = decode(&file, choice, sample_count, names, &array, error) &&
                qv_labels_from_array(&array, sample_count, labels, error);
    qv_store_release(&file);
    qv_array_release(&array);
    return read || qv_fail_in(error, "%s", path);
}

void qv_labels_release(struct qv_labels *labels)
{
    free(labels->classes);
    *labels = (struct qv_labels){0};
}
