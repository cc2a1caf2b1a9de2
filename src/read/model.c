#include "read/model.h"

#include "base/digest.h"
#include "read/c_array.h"
#include "read/equilibrium.h"
#include "read/onnx.h"
#include "read/qnn.h"
#include "read/samples_forms.h"
#include "read/tflite.h"

#include <stdio.h>
#include <string.h>

/* The first format that matches reads the file, so those with a signature come first. */
static const struct format {
    const char *name;
    bool (*matches)(struct qv_bytes bytes);
    qv_model_reader *read;
} formats[] = {
    {"qnn", qv_qnn_recognise, qv_qnn_read},
    {"tflite", qv_tflite_matches, qv_tflite_read},
    {"npz", qv_npz_recognise, qv_equilibrium_read},
    {"onnx", qv_onnx_recognise, qv_onnx_read},
};

/* Files that are often given in a model's place. */
static const struct {
    const char *start, *what;
} strangers[] = {
    {"version https://git-lfs", "a Git LFS pointer; fetch the file with git lfs pull"},
    {"\x89HDF", "HDF5, as Keras saves; convert it to .tflite or .onnx"},
    {"\x93NUMPY", "a NumPy array; samples go after --inputs"},
};

static bool explain_stranger(struct qv_bytes bytes, struct qv_error *error)
{
    for (size_t k = 0; k < QV_COUNT(strangers); k++) {
        size_t length = strlen(strangers[k].start);
        if (bytes.size >= length && memcmp(bytes.data, strangers[k].start, length) == 0)
            return qv_fail(error, "not a model that can be read, but %s", strangers[k].what);
    }
    return qv_fail(error, "not a model: expected .qnn (which starts with 'qnn 1'), .tflite (or its "
                          "C array), .onnx or .npz");
}

static bool read_format(struct qv_bytes bytes, const struct qv_read_options *options,
                        struct qv_model *model, struct qv_error *error)
{
    if (bytes.size == 0)
        return qv_fail(error, "the file is empty");
    for (const struct format *format = formats; format < formats + QV_COUNT(formats); format++) {
        if (!format->matches(bytes))
            continue;
        if (!format->read(bytes, options, model, error))
            return false;
        model->format = format->name;
        qv_digest_extend(model->sha256, bytes.data, bytes.size);
        return true;
    }
    return explain_stranger(bytes, error);
}

/* The digest is that of the model, so it is the same for a .tflite file and its array. */
static bool read_c_array(struct qv_bytes text, const struct qv_read_options *options,
                         struct qv_model *model, struct qv_error *error)
{
    struct qv_bytes bytes;
    bool read = qv_c_array_read(text, &bytes, error) && read_format(bytes, options, model, error);
    qv_file_release(&bytes);
    return read;
}

bool qv_model_parse(struct qv_bytes bytes, const struct qv_read_options *options,
                    struct qv_model *model, struct qv_error *error)
{
    *model = (struct qv_model){0};
    bool embedded =
        !qv_tflite_matches(bytes) && !qv_npz_recognise(bytes) && qv_c_array_matches(bytes);
    bool read = (embedded ? read_c_array : read_format)(bytes, options, model, error);
    if (!read)
        qv_model_release(model);
    return read;
}

bool qv_model_read(const char *path, const struct qv_read_options *options, struct qv_model *model,
                   struct qv_error *error)
{
    *model = (struct qv_model){0};
    struct qv_bytes bytes;
    if (!qv_file_read(path, QV_MOST_MODEL_BYTES, &bytes, error))
        return false;
    struct qv_read_options placed = *options;
    placed.path = path;
    bool read = qv_model_parse(bytes, &placed, model, error);
    qv_file_release(&bytes);
    return read || qv_fail_in(error, "%s", path);
}

void qv_model_release(struct qv_model *model)
{
    qv_graph_free(model->graph);
    *model = (struct qv_model){0};
}
