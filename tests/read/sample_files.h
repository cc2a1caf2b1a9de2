/* The files that scripts/fixtures/samples.py writes, and checks on what is read from them. */
#ifndef TESTS_READ_SAMPLE_FILES_H
#define TESTS_READ_SAMPLE_FILES_H

#include "read/samples.h"
#include "support/program.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

#define SAMPLES SOURCE_DIR "/tests/data/samples/"

/* Element i of the fixtures is 5 i + 3. */
static inline void expect_fixture(const struct qv_array *array, const char *shape, const char *path)
{
    cr_assert_str_eq(qv_shape_tuple(&array->shape).text, shape, "%s has shape %s", path,
                     qv_shape_tuple(&array->shape).text);
    for (size_t i = 0; i < qv_shape_size(&array->shape); i++)
        cr_assert_eq(qv_array_at(array, i), 5.0 * (double)i + 3, "%s, element %zu", path, i);
}

static inline void expect_failure(bool succeeded, const struct qv_error *error, const char *words)
{
    cr_expect(!succeeded && error->fault == QV_FAULT_INPUT && strstr(error->message, words),
              "wanted a refusal with '%s', got: %s", words, succeeded ? "success" : error->message);
}

static inline struct qv_samples samples_from(const char *path, size_t size)
{
    struct qv_error error = {0};
    struct qv_samples samples;
    cr_assert(qv_samples_read(path, size, &samples, &error), "%s", error.message);
    return samples;
}

static inline void expect_samples_refused(const char *path, size_t size, const char *words)
{
    struct qv_error error = {0};
    struct qv_samples samples;
    expect_failure(qv_samples_read(path, size, &samples, &error), &error, words);
    qv_samples_release(&samples);
}

/* `digits` has one class for each sample, or is empty for no labels. */
static inline void expect_labels(struct qv_labels labels, const char *digits, const char *what)
{
    cr_assert_eq(labels.classes ? labels.count : 0, strlen(digits), "labels of %s", what);
    for (size_t k = 0; labels.classes && digits[k]; k++)
        cr_expect_eq(labels.classes[k], (uint32_t)(digits[k] - '0'), "label %zu of %s", k, what);
}

static inline bool has_note(const struct qv_samples *samples, const char *words)
{
    for (size_t k = 0; k < samples->note_count; k++)
        if (strstr(samples->notes[k], words))
            return true;
    return false;
}

static inline void write_bytes(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

static inline struct qv_bytes bytes_of(const char *path)
{
    struct qv_error error = {0};
    struct qv_bytes bytes;
    cr_assert(qv_file_read(path, 1 << 20, &bytes, &error), "%s", error.message);
    return bytes;
}

#endif
