/* What the parts of the TFLite reader share. Numbers of fields and codes are those of the schema,
 * tensorflow/lite/schema/schema.fbs. */
#ifndef QV_READ_TFLITE_READER_H
#define QV_READ_TFLITE_READER_H

#include "read/flatbuffer.h"
#include "read/model.h"

enum {
    TFLITE_MOST_TENSORS = 1 << 16,
    TFLITE_MOST_OPERANDS = QV_MOST_TERMS,
    TFLITE_MOST_ELEMENTS = 1 << 22, /* of one activation */
    TFLITE_MOST_COMPUTED = 1 << 25, /* values in all results together */
};

enum tflite_type {
    TFLITE_FLOAT32 = 0,
    TFLITE_FLOAT16 = 1,
    TFLITE_INT32 = 2,
    TFLITE_UINT8 = 3,
    TFLITE_INT64 = 4,
    TFLITE_INT16 = 7,
    TFLITE_INT8 = 9,
    TFLITE_INT4 = 17,
};

/* How a tensor gets its values. Those from TFLITE_VARIABLE on depend on the model's input. */
enum tflite_origin { TFLITE_UNSET, TFLITE_CONSTANT, TFLITE_VARIABLE, TFLITE_SCORES };

struct tflite_tensor {
    const char *name;
    enum tflite_type type;
    struct qv_shape shape;
    size_t size;
    unsigned dynamic;   /* the axes whose size is known only when the model runs */
    const char *oddity; /* a way of storing it that is not supported, or NULL */

    struct qv_flat_vector scales, zeros;
    int64_t quantised_axis;
    float scale; /* the first of each, or 0 */
    int32_t zero;

    enum tflite_origin origin;
    struct qv_bytes data;       /* of a constant in the file */
    const double *values;       /* of a constant, once it is decoded or folded */
    qv_id node;                 /* of a variable; of the logits, for the scores of a softmax */
    const struct qv_head *head; /* of scores */

    /* For an image padded with its zero point, so that a convolution can read the original. */
    const struct tflite_tensor *unpadded;
    uint32_t pad_top, pad_left;
};

struct tflite_op {
    size_t index;
    int64_t code;
    const char *name;
    int64_t options_type;
    struct qv_flat_table options;
    size_t input_count, output_count;
    struct tflite_tensor **inputs; /* NULL where one is left out */
    struct tflite_tensor **outputs;
};

struct tflite_reader {
    struct qv_flatbuffer file;
    struct qv_arena scratch;
    struct qv_model *model;
    struct qv_graph *graph;
    struct qv_error *error;

    size_t computed; /* values in all results together */
    size_t tensor_count, op_count, input_count, output_count;
    struct tflite_tensor *tensors;
    struct tflite_op *ops;
    struct tflite_tensor **inputs, **outputs;
};

/* Lowers one operator that has passed the screen, and binds its outputs. */
typedef bool tflite_lowering(struct tflite_reader *reader, const struct tflite_op *op);

/* Sets of types. */
enum {
    TFLITE_FLOATS = 1 << TFLITE_FLOAT32,
    TFLITE_BYTES = 1 << TFLITE_INT8 | 1 << TFLITE_UINT8,
    TFLITE_QUANTISED = TFLITE_BYTES | 1 << TFLITE_INT16,
    TFLITE_NUMBERS = TFLITE_FLOATS | TFLITE_QUANTISED,
    TFLITE_INDICES = 1 << TFLITE_INT32 | 1 << TFLITE_INT64,
};

enum tflite_trait {
    TFLITE_WEIGHTED = 1 << 0,  /* all operands but the first are constants */
    TFLITE_PRODUCT = 1 << 1,   /* at most one operand is variable */
    TFLITE_FOLDS = 1 << 2,     /* also works on constants alone */
    TFLITE_CONVERTS = 1 << 3,  /* the result's type may differ from the operand's */
    TFLITE_FOLLOWS = 1 << 4,   /* may come after a softmax */
    TFLITE_MEASURES = 1 << 5,  /* reads only the shape of its operand */
    TFLITE_SEPARATES = 1 << 6, /* has any number of results */
    TFLITE_SCORING = 1 << 7,   /* is a softmax */
    TFLITE_NOT_MICRO = 1 << 8, /* TFLite Micro has no kernel for it */
    TFLITE_JOINS = 1 << 9,     /* has any number of operands */
};

struct tflite_operator {
    const char *name;
    tflite_lowering *lower;
    int options_type;
    size_t operands; /* that must be there */
    unsigned types, traits;
};

/* tflite_file.c */
bool qv_tflite_load(struct tflite_reader *reader);
bool qv_tflite_intact(struct tflite_reader *reader);
bool qv_tflite_check_data(struct tflite_reader *reader, const struct tflite_tensor *tensor);
/* The values of a constant, or NULL. */
const double *qv_tflite_values(struct tflite_reader *reader, struct tflite_tensor *tensor);

/* tflite_names.c; the first gives NULL for a code that it does not know. */
const char *qv_tflite_code_name(int64_t code);
const char *qv_tflite_type_name(enum tflite_type type);

/* tflite_operators.c */
const struct tflite_operator *qv_tflite_operator(const struct tflite_op *op);
/* Whether the profile runs an operator with a kernel of TFLite Micro or CMSIS-NN. Where they have
 * none, TFLite's reference kernel stands in. */
bool qv_tflite_on_micro(const struct tflite_reader *reader, const struct tflite_op *op);

/* tflite_screen.c: gives every tensor its origin, and names all that is unsupported. */
bool qv_tflite_screen(struct tflite_reader *reader);
/* Adds the size of an input or a result to reader->computed, within the limits. */
bool qv_tflite_count(struct tflite_reader *reader, const struct tflite_tensor *tensor);

/* tflite_emit.c. Functions that take a node pass QV_NO_NODE on, so calls may be chained. */
enum qv_type qv_tflite_type(const struct tflite_tensor *tensor);
void *qv_tflite_take(struct tflite_reader *reader, struct qv_arena *arena, size_t count,
                     size_t size);
/* Under a profile of TFLite Micro, tells the user of something that it cannot run. */
bool qv_tflite_stand_in(struct tflite_reader *reader, const char *what);

/* Gives a result the shape that its operator computes, if the file agrees or leaves it open. */
bool qv_tflite_set_shape(struct tflite_reader *reader, struct tflite_tensor *tensor,
                         const struct qv_shape *shape);

/* These copy the terms. The nodes are named after the operator's first result, and have its size.
 */
qv_id qv_tflite_sum(struct tflite_reader *reader, const struct tflite_op *op, bool integer,
                    struct qv_affine affine);
qv_id qv_tflite_map(struct tflite_reader *reader, const struct tflite_op *op, qv_id source,
                    struct qv_table *tables, size_t period);
qv_id qv_tflite_clip(struct tflite_reader *reader, const struct tflite_op *op, qv_id source,
                     struct qv_range range);
/* A clamp of values that have the type of the operator's result. */
bool qv_tflite_clip_table(struct tflite_reader *reader, const struct tflite_op *op,
                          struct qv_range range, struct qv_table *table);
bool qv_tflite_bind(struct tflite_reader *reader, struct tflite_tensor *tensor, qv_id node);

/* tflite_rescale.c */
/* Fails if a tensor of 8 or 16 bits has a scale or zero point that no kernel takes. */
bool qv_tflite_check_units(struct tflite_reader *reader, const struct tflite_tensor *tensor);

/* The range to which the activation in a field of the options, and the type, limit the result. */
bool qv_tflite_activation(struct tflite_reader *reader, const struct tflite_op *op, int field,
                          struct qv_range *range);
struct qv_range qv_tflite_stored_range(const struct tflite_tensor *tensor, struct qv_range real);

/* How the profile rounds in the operators that CMSIS-NN implements. Others round twice. */
enum qv_rounding qv_tflite_rounding(const struct tflite_reader *reader);

/* Whether the profile forms a factor in float32, given the kernels that do. */
enum tflite_kernels { TFLITE_IN_REFERENCE = 1, TFLITE_IN_MICRO, TFLITE_IN_BOTH };
bool qv_tflite_narrow(const struct tflite_reader *reader, const struct tflite_op *op,
                      enum tflite_kernels narrow);
/* a / b in float32 or in float64. */
double qv_tflite_ratio(double a, double b, bool narrow);

/* The rule that multiplies by a factor, adds the result's zero point and clamps. */
bool qv_tflite_rule(struct tflite_reader *reader, const struct tflite_op *op,
                    enum qv_rounding rounding, double factor, struct qv_range clamp,
                    struct qv_rule *rule);

/* An integer sum of affine.bits bits, with the headroom that its tables need, and then those. */
qv_id qv_tflite_rescale(struct tflite_reader *reader, const struct tflite_op *op,
                        struct qv_affine affine, struct qv_table *tables, size_t period);
qv_id qv_tflite_rescale_by(struct tflite_reader *reader, const struct tflite_op *op,
                           struct qv_affine affine, enum qv_rounding rounding, double factor,
                           struct qv_range clamp);

/* A multiplier rounded to its high 16 bits. */
int32_t qv_tflite_shorten(int32_t multiplier);

/* Fails if a rule can overflow on a weight times a value of `input` less its zero point. */
bool qv_tflite_check_shift(struct tflite_reader *reader, const struct tflite_tensor *input,
                           double weight, const struct qv_rule *rule);

/* tflite_layer.c */
/* Completes a window from its kernel and dilation, and shapes the result. With no `filters` that
 * has the channels of the input. */
bool qv_tflite_window(struct tflite_reader *reader, const struct tflite_op *op, size_t filters,
                      struct qv_window *window);
tflite_lowering qv_tflite_fully_connected, qv_tflite_conv, qv_tflite_depthwise;

/* tflite_pool.c */
tflite_lowering qv_tflite_average_pool, qv_tflite_max_pool, qv_tflite_mean, qv_tflite_reduce_sum,
    qv_tflite_reduce_max, qv_tflite_reduce_product;

/* tflite_shape.c */
/* Reads a constant of `least` to `most` sizes or positions, each limited to 32 bits. */
bool qv_tflite_integers(struct tflite_reader *reader, struct tflite_tensor *tensor, size_t least,
                        size_t most, int64_t *integers);
/* An axis that is given as negative counts from the end. */
bool qv_tflite_axis(struct tflite_reader *reader, int64_t given, size_t rank, size_t *axis);
bool qv_tflite_insert_axis(struct tflite_reader *reader, struct qv_shape *shape, int64_t given,
                           size_t *axis);
struct qv_shape qv_tflite_drop_axes(const struct qv_shape *shape, unsigned mask);
tflite_lowering qv_tflite_reshape, qv_tflite_squeeze, qv_tflite_expand_dims, qv_tflite_shape;

/* tflite_move.c, tflite_slice.c and tflite_blocks.c */
tflite_lowering qv_tflite_transpose, qv_tflite_pad, qv_tflite_tile, qv_tflite_resize_nearest,
    qv_tflite_concatenation, qv_tflite_pack, qv_tflite_slice, qv_tflite_strided_slice,
    qv_tflite_split, qv_tflite_split_v, qv_tflite_unpack, qv_tflite_gather,
    qv_tflite_space_to_batch, qv_tflite_batch_to_space;

/* tflite_binary.c */
tflite_lowering qv_tflite_add, qv_tflite_sub, qv_tflite_mul, qv_tflite_maximum, qv_tflite_minimum,
    qv_tflite_prelu;

/* tflite_activation.c */
/* The factors on either side of the zero point. Values below it are first multiplied by `weight`.
 */
struct tflite_leak {
    double above, below, weight;
};
bool qv_tflite_leaky_steps(struct tflite_reader *reader, const struct tflite_op *op,
                           struct tflite_leak leak, struct qv_table *table);
bool qv_tflite_leaky_lines(struct tflite_reader *reader, double slope, struct qv_table *table);
tflite_lowering qv_tflite_relu, qv_tflite_relu6, qv_tflite_relu_n1_to_1, qv_tflite_relu_0_to_1,
    qv_tflite_leaky_relu, qv_tflite_logistic, qv_tflite_tanh, qv_tflite_hard_swish;

/* tflite_unary.c */
/* The table of a function on every value of a quantized tensor's type, or NULL. */
struct qv_table *qv_tflite_tabulate(struct tflite_reader *reader, const struct tflite_tensor *input,
                                    qv_scalar_function *function, const void *context);
/* These make the result a function of the first operand: a constant, an activation or scores. */
bool qv_tflite_apply(struct tflite_reader *reader, const struct tflite_op *op,
                     struct qv_table *table);
bool qv_tflite_requantise(struct tflite_reader *reader, const struct tflite_op *op, double factor,
                          struct qv_range clamp);
tflite_lowering qv_tflite_softmax, qv_tflite_quantize, qv_tflite_dequantize;

#define TFLITE_KEEP(reader, type, count) \
    ((type *)qv_tflite_take(reader, &(reader)->graph->arena, count, sizeof(type)))
#define TFLITE_BORROW(reader, type, count) \
    ((type *)qv_tflite_take(reader, &(reader)->scratch, count, sizeof(type)))

static inline bool qv_tflite_is(const struct tflite_tensor *tensor, unsigned types)
{
    return (unsigned)tensor->type < 32 && (types >> tensor->type & 1);
}

static inline bool qv_tflite_varies(const struct tflite_tensor *tensor)
{
    return tensor && tensor->origin >= TFLITE_VARIABLE;
}

static inline bool qv_tflite_same_units(const struct tflite_tensor *a,
                                        const struct tflite_tensor *b)
{
    return !qv_tflite_is(a, TFLITE_QUANTISED) || (a->scale == b->scale && a->zero == b->zero);
}

static inline int32_t qv_tflite_option(const struct tflite_op *op, int field, int32_t otherwise)
{
    return (int32_t)qv_flat_integer(op->options, field, 4, otherwise);
}

static inline int qv_tflite_flag(const struct tflite_op *op, int field)
{
    return (int)qv_flat_integer(op->options, field, 1, 0);
}

#endif
