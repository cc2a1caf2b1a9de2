/* The walk over a model's operators, and what each lowering may ask of it. */
#ifndef QV_READ_ONNX_READER_H
#define QV_READ_ONNX_READER_H

#include "read/onnx/value.h"

#include "onnx.pb-c.h"

#include <string.h>

/* A named tensor. */
struct slot {
    const char *name;
    const Onnx__TensorProto *initializer;
    const Onnx__NodeProto *producer;
    const Onnx__NodeProto *consumer;  /* any one of them */
    const Onnx__NodeProto *quantiser; /* any that is a QuantizeLinear */
    size_t uses;                      /* as an input of any operator */
    size_t readers;                   /* of its values, the model's output included */
    bool needed;                      /* the output depends on it */

    bool known;  /* `value` holds it */
    bool failed; /* it could not be read, and that has been reported */
    struct value value;
};

enum { MOST_HOPS = 64 };

struct reader {
    struct lowering lowering;
    const Onnx__ModelProto *model;
    const struct qv_read_options *options;
    char *external_sha256;
    int64_t opset;
    size_t slot_count;
    struct slot *slots; /* sorted by name */

    const Onnx__NodeProto *node; /* being lowered */
    bool too_far;                /* a search from it for a quantiser ran out of hops */
    bool may_narrow;             /* the walk stops if a narrower range of inputs should be tried */

    size_t first_channels; /* that a convolution or pool reads; 0 before the first */
    bool integer_products; /* there are 8-bit matrix products or convolutions */
    bool can_saturate;     /* some pair of their products can leave 16 bits */
    bool unfused;          /* a layer of a QDQ model is left in float */
};

#define refuse(reader, ...) qv_fail((reader)->lowering.error, __VA_ARGS__)

/* file.c */

/* The model lives in the arena. */
const Onnx__ModelProto *qv_onnx_unpack(struct qv_bytes bytes, struct qv_arena *arena,
                                       struct qv_error *error);

/* tensor.c */

bool qv_onnx_type(struct reader *reader, int64_t number, enum type *type);
enum qv_type qv_onnx_port_type(enum type type);
bool qv_onnx_tensor(struct reader *reader, const Onnx__TensorProto *tensor, struct value *value);

/* Makes a constant of the shape, and gives its values to be filled in. */
double *qv_onnx_constant(struct reader *reader, enum type type, const struct qv_shape *shape,
                         struct value *value);

/* node.c: names, and the inputs and attributes of reader->node. */

bool qv_onnx_index_names(struct reader *reader);
struct slot *qv_onnx_slot(const struct reader *reader, const char *name);

/* The operator that alone reads a node's result, or NULL. */
const Onnx__NodeProto *qv_onnx_sole_reader(const struct reader *reader,
                                           const Onnx__NodeProto *node);
/* The operator that computes input k of a node, or NULL. */
const Onnx__NodeProto *qv_onnx_producer(const struct reader *reader, const Onnx__NodeProto *node,
                                        size_t k);

/* Input k of any node if it is a constant of one element, and otherwise NaN. */
double qv_onnx_peek(struct reader *reader, const Onnx__NodeProto *node, size_t k);

static inline bool qv_onnx_is(const Onnx__NodeProto *node, const char *op_type)
{
    return node && node->op_type && !strcmp(node->op_type, op_type);
}

/* Gives a node's first output its value. */
bool qv_onnx_bind(struct reader *reader, const Onnx__NodeProto *node, struct value *value);

bool qv_onnx_has_input(const struct reader *reader, size_t k);
bool qv_onnx_input(struct reader *reader, size_t k, struct value *value);
bool qv_onnx_constant_input(struct reader *reader, size_t k, struct value *value);

/* A constant of one element; `number` is left alone if the input is absent. */
bool qv_onnx_number_input(struct reader *reader, size_t k, double *number);

const Onnx__AttributeProto *qv_onnx_attribute(const struct reader *reader, const char *name);
int64_t qv_onnx_int(const struct reader *reader, const char *name, int64_t otherwise);
double qv_onnx_float(const struct reader *reader, const char *name, double otherwise);
const char *qv_onnx_text(struct reader *reader, const char *name, const char *otherwise);

/* A short list of whole numbers, each limited to 2^40 in magnitude. */
struct integers {
    bool given;
    size_t count;
    int64_t at[2 * QV_MOST_AXES];
};

#define NO_INPUT SIZE_MAX

/* Reads it from input k, or else from the attribute that older opsets use; `name` may be NULL. */
bool qv_onnx_integers(struct reader *reader, const char *name, size_t k, struct integers *list);

/* Resolves an axis that may count from the end. */
bool qv_onnx_axis(struct reader *reader, int64_t given, size_t rank, size_t *axis);

/* Marks the axes of a list, which must be distinct. */
bool qv_onnx_axes(struct reader *reader, const struct integers *list, size_t rank, bool *marked);

/* A constant of one value or one per entry of an axis, shaped to broadcast along it. */
bool qv_onnx_along(struct reader *reader, struct value *constant, const struct value *value,
                   size_t axis);

/* operators.c */

/* Lowers every operator that the output needs. On failure the message lists all that failed. */
bool qv_onnx_lower_all(struct reader *reader);

/* Whether the model has operators that only QONNX's executor runs. */
bool qv_onnx_is_qonnx(const Onnx__GraphProto *graph);

/* Each lowering gets the first input, if there is one, and turns it into the first output.
 * `variant` is from the operator's row. */
typedef bool qv_onnx_lowering(struct reader *reader, struct value *value, int variant);

/* elementwise.c */
enum arithmetic { ARITHMETIC_ADD, ARITHMETIC_SUBTRACT, ARITHMETIC_MULTIPLY, ARITHMETIC_DIVIDE };
enum comparison { COMPARE_AT_LEAST, COMPARE_ABOVE, COMPARE_AT_MOST, COMPARE_BELOW };
enum extreme { EXTREME_MAX, EXTREME_MIN };
qv_onnx_lowering qv_onnx_arithmetic, qv_onnx_extreme, qv_onnx_compare, qv_onnx_unary,
    qv_onnx_negate, qv_onnx_abs, qv_onnx_relu, qv_onnx_leaky_relu, qv_onnx_clip, qv_onnx_batch_norm,
    qv_onnx_cast, qv_onnx_softmax;

/* Makes `a` the result. `b` is used up, and is a constant afterwards if either was. */
bool qv_onnx_combine(struct reader *reader, struct value *a, struct value *b, enum arithmetic kind);

/* Repeats a value to a shape that it broadcasts to. */
bool qv_onnx_stretch(struct reader *reader, struct value *value, const struct qv_shape *shape);
bool qv_onnx_stretch_both(struct reader *reader, struct value *a, struct value *b);

/* The term that adds each element of a value, `weight` times, to the same element of `like`. */
bool qv_onnx_matching_term(struct reader *reader, const struct value *value,
                           const struct value *like, double weight, struct addend *addend);

/* constants.c */
enum folded { FOLDED_POWER, FOLDED_ROOT, FOLDED_RECIPROCAL, FOLDED_EQUAL };
qv_onnx_lowering qv_onnx_constant_node, qv_onnx_shape, qv_onnx_constant_of_shape, qv_onnx_folded,
    qv_onnx_where;

/* shapes.c */
qv_onnx_lowering qv_onnx_identity, qv_onnx_dropout, qv_onnx_reshape, qv_onnx_flatten,
    qv_onnx_squeeze, qv_onnx_unsqueeze, qv_onnx_permute, qv_onnx_concat, qv_onnx_slice,
    qv_onnx_take_along, qv_onnx_expand, qv_onnx_pad;

bool qv_onnx_shape_from(struct reader *reader, const struct integers *list, struct qv_shape *shape);

/* Concatenates along the node's axis. */
bool qv_onnx_join(struct reader *reader, struct value *parts, size_t count, struct value *result);

/* layers.c */

/* A layer whose term is laid out, but is not yet a sum. */
struct layer_parts {
    struct value source; /* settled */
    struct addend addend;
    struct value result; /* its type, shape and order */
    size_t filter_axis;  /* of the result */
};

/* `weights` is [inputs, outputs], or the other way round if `transposed`. */
bool qv_onnx_product_parts(struct reader *reader, const struct value *x,
                           const struct value *weights, bool transposed, struct layer_parts *parts);
bool qv_onnx_convolution_parts(struct reader *reader, const struct value *x,
                               const struct value *weights, struct layer_parts *parts);
qv_onnx_lowering qv_onnx_matmul, qv_onnx_gemm, qv_onnx_convolution;

/* pools.c */

/* Lays a window over an image [1, channels, ...] and settles it with the channels last. `result`
 * gets the shape and order of `filters` channels. */
bool qv_onnx_window(struct reader *reader, struct value *image, const struct integers *kernel,
                    size_t filters, struct qv_window *window, struct value *result);

/* QLinearAveragePool is known to add first and then divide; a float kernel may do otherwise. */
enum pooling { POOL_MAX, POOL_MEAN, POOL_QUANTISED_MEAN, POOL_SUM };
qv_onnx_lowering qv_onnx_pool, qv_onnx_global_pool, qv_onnx_reduce;

/* Whether the node's window is exactly the image, without padding. */
bool qv_onnx_pool_is_global(struct reader *reader, const struct qv_shape *image, bool *global);

/* Sums each channel of an image [1, channels, ...] in 32 bits, less a zero point. */
bool qv_onnx_channel_totals(struct reader *reader, struct value *value, double zero);

/* qonnx.c */
qv_onnx_lowering qv_onnx_quant, qv_onnx_bipolar_quant, qv_onnx_trunc, qv_onnx_multi_threshold;

/* (x - zero) * scale */
bool qv_onnx_from_levels(struct reader *reader, struct value *value, const struct value *scale,
                         const struct value *zero);

/* Records the quantiser that a float input meets first. */
void qv_onnx_note_quantiser(struct reader *reader, const struct value *value,
                            const struct value *scale, const struct value *zero);

#endif
