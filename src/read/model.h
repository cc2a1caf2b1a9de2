/* Reading a model file of any format. */
#ifndef QV_READ_MODEL_H
#define QV_READ_MODEL_H

#include "base/file.h"
#include "ir/graph.h"

#define QV_MOST_MODEL_BYTES ((size_t)1 << 29)

struct qv_read_options {
    bool runtime_given; /* otherwise the format's default */
    enum qv_runtime runtime;

    /* What the user says of a float input. Whole numbers in a known range let a reader prove float
     * sums exact and make them INTEGER. */
    bool integer_inputs;
    struct qv_range input_range; /* in the input's own units; QV_EVERYTHING if unknown */

    const char *path; /* of the model, for data in files beside it; NULL refuses such data */
};

/* Where a file keeps the integer weights of a layer. */
struct qv_stored_weights {
    const double *weight; /* of the layer's term: each is the stored value less `zero` */
    const char *name;
    struct qv_shape shape;
    bool filters_last; /* otherwise they are the first axis */
    size_t offset;     /* of the first, in the unpacked file */
    int bits;          /* of each; narrow ones fill a byte from its low end */
    bool is_signed;
    double zero;
    bool shared; /* something else reads the same bytes */
};

/* Narrows a float input to the whole numbers of a range, as far as float32 holds them all. */
static inline void qv_input_make_whole(struct qv_node *input, struct qv_range range)
{
    range = qv_range_meet(qv_range_meet(range, input->range), (struct qv_range){-0x1p24, 0x1p24});
    input->range = (struct qv_range){ceil(range.lower), floor(range.upper)};
    input->integer = true;
}

/* An option that a .qnn carries, by its name and text on the command line. */
struct qv_carried_option {
    const char *name, *value;
};

/* A tensor that the file's own runtime computes, and the node that has its values. */
struct qv_model_tensor {
    size_t index; /* in the file */
    const char *name, *operation;
    enum qv_type type;
    struct qv_shape shape;
    qv_id node;
    bool scores; /* it is what the head makes of the node */
};

/* All that it points to lives in graph->arena. */
struct qv_model {
    struct qv_graph *graph;
    const char *format;       /* "qnn", "tflite", "onnx" or "npz" */
    char sha256[65];          /* of the model's bytes, unpacked */
    char external_sha256[65]; /* of the tensors that it reads from other files; empty if none */

    /* Facts that qualify a verdict on this file, as sentences for the user. */
    size_t note_count;
    const char **notes;

    /* Of a .tflite. */
    size_t stored_count;
    struct qv_stored_weights *stored;

    /* Of a .tflite: the input, then the operators' results in the order of their execution. */
    size_t tensor_count;
    struct qv_model_tensor *tensors;

    /* Carried by a .qnn; `data` is NULL where absent. Samples have the input's own type, or
     * are float64 values for its quantiser. */
    struct qv_array samples, labels;
    size_t option_count;
    struct qv_carried_option *options;
};

/* Whether the runtime's user turns real values into this port's integers. */
static inline bool qv_port_quantises(const struct qv_port *port)
{
    return qv_type_integer(port->type) && port->scale > 0;
}

static inline bool qv_model_real_samples(const struct qv_model *model)
{
    return model->samples.type == QV_FLOAT64 && qv_port_quantises(&model->graph->input);
}

/* Tells the format from the contents. On failure the message names the path, and for unsupported
 * operators it lists them all, one to a line. */
bool qv_model_read(const char *path, const struct qv_read_options *options, struct qv_model *model,
                   struct qv_error *error);
bool qv_model_parse(struct qv_bytes bytes, const struct qv_read_options *options,
                    struct qv_model *model, struct qv_error *error);
void qv_model_release(struct qv_model *model);

/* Each format's reader has this form. It fills a zeroed model, which the caller releases even on
 * failure, and keeps no pointer into the bytes. */
typedef bool qv_model_reader(struct qv_bytes bytes, const struct qv_read_options *options,
                             struct qv_model *model, struct qv_error *error);

#endif
