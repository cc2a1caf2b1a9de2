/* Samples and labels from the files that users have: .npy, .npz, IDX, CSV and PNG, gzipped or not,
 * and folders of them. Formats are told from the contents. Values come as they are stored; turning
 * them into a model's inputs is the caller's job.
 *
 * A path may end in ":NAME" to choose an array of a .npz, or the label column of a CSV: by its
 * header, or as "first" or "last". */
#ifndef QV_READ_SAMPLES_H
#define QV_READ_SAMPLES_H

#include "base/arena.h"
#include "read/array.h"
#include "read/store.h"

struct qv_labels {
    size_t count;
    uint32_t *classes; /* NULL if there are none */
};

struct qv_samples {
    /* Axis 0 counts the samples, and there is at least one. The other axes, of which there is at
     * least one, are the file's own and hold exactly `sample_size` values. A PNG's are (height,
     * width, channels). Values may be NaN or infinite. */
    struct qv_array values;
    struct qv_store store; /* holds the values, if they are many; else empty */

    bool image; /* from PNG: uint8 or uint16, with the channels last */

    /* From CSV, which has no type of its own. If `whole`, the array has the narrowest integer type
     * that holds the values, else float64. `range` covers them. */
    bool text, whole;
    struct qv_range range;

    /* From a label column, an array beside the samples in a .npz, or class folders. */
    struct qv_labels labels;

    /* Why what seems to be the labels was not taken, as with class names or the targets of a
     * regression; else NULL. That is an error only for a caller that needs them. */
    const char *label_fault;

    const char **names; /* for a folder, each sample's file within it; else NULL */

    /* What was assumed of the file, as sentences for the user. */
    size_t note_count;
    const char **notes;

    struct qv_arena arena;
};

/* `sample_size` is the number of values that the model takes. Messages name the path. On failure
 * there is nothing to release. */
bool qv_samples_read(const char *path, size_t sample_size, struct qv_samples *samples,
                     struct qv_error *error);
void qv_samples_release(struct qv_samples *samples);

/* The same on bytes from qv_file_read, which it uses up. `choice` is the NAME, or NULL. */
bool qv_samples_decode(struct qv_bytes *bytes, const char *choice, size_t sample_size,
                       struct qv_samples *samples, struct qv_error *error);

/* Reads exactly `sample_count` labels: whole numbers from 0, or one-hot rows. The caller checks
 * them against the number of classes. If the samples have `names` and the file has a column of file
 * names, its rows are matched by name. */
bool qv_labels_read(const char *path, size_t sample_count, const char **names,
                    struct qv_labels *labels, struct qv_error *error);

/* The same from an array in memory. */
bool qv_labels_from_array(const struct qv_array *array, size_t sample_count,
                          struct qv_labels *labels, struct qv_error *error);
void qv_labels_release(struct qv_labels *labels);

#endif
