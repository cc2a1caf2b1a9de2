/* The containers that samples and labels come in. Each reader fills a zeroed struct qv_samples,
 * which the caller releases even on failure. `choice` is the NAME of "PATH:NAME", or NULL. */
#ifndef QV_READ_SAMPLES_FORMS_H
#define QV_READ_SAMPLES_FORMS_H

#include "read/samples.h"
#include "read/word.h"

#define QV_LABEL_WORDS "label|labels|class|classes|target|targets|category|digit|class_id|y_true"

/* The values keep the file's shape. */
bool qv_csv_samples(const struct qv_store *text, const char *choice, size_t sample_size,
                    struct qv_samples *samples, struct qv_error *error);
bool qv_npz_samples(const struct qv_store *file, const char *choice, size_t sample_size,
                    struct qv_samples *samples, struct qv_error *error);
bool qv_folder_samples(const char *path, size_t sample_size, struct qv_samples *samples,
                       struct qv_error *error);

/* These give the labels as an array that is not yet checked. `names` may be NULL. */
bool qv_csv_labels(struct qv_bytes text, const char *choice, size_t count, const char **names,
                   struct qv_array *array, struct qv_error *error);
bool qv_npz_labels(const struct qv_store *file, const char *choice, struct qv_array *array,
                   struct qv_error *error);

/* Reads the arrays of a model by their names. The caller releases them even on failure. */
bool qv_npz_arrays(struct qv_bytes bytes, const char *const *names, size_t count,
                   struct qv_array *arrays, struct qv_error *error);

bool qv_npz_recognise(struct qv_bytes bytes);

/* Gives values the shape that struct qv_samples promises. A second call changes nothing. */
bool qv_samples_fit(struct qv_array *values, size_t sample_size, struct qv_error *error);

/* Takes an array that was found beside the samples as their labels, or sets `label_fault`. */
bool qv_samples_offer_labels(struct qv_samples *samples, const struct qv_array *array,
                             const char *what, struct qv_error *error);
bool qv_samples_pass_over_labels(struct qv_samples *samples, const struct qv_error *reason,
                                 struct qv_error *error);

/* A failure is remembered by the samples' arena. */
void qv_samples_note(struct qv_samples *samples, const char *format, ...) QV_PRINTF(2);

/* Splits "PATH:NAME", unless a file has that whole name, and reads the file. */
bool qv_samples_load(const char *path, struct qv_store *file, const char **choice,
                     struct qv_error *error);

/* For the formats that hold just one array: .npy and IDX. These use the file up; the second leaves
 * a large array in it where that needs no conversion. */
bool qv_samples_is_array(struct qv_bytes bytes);
bool qv_samples_decode_array(struct qv_store *file, const char *choice, struct qv_array *array,
                             struct qv_error *error);
bool qv_samples_adopt_array(struct qv_store *file, const char *choice, struct qv_samples *samples,
                            struct qv_error *error);

#endif
