/* Tensors while a model is being read.
 *
 * A value is a constant or an activation. An activation is lazy: a node of the graph, or a sum that
 * is not yet one, then a chain of elementwise steps, seen through a permutation. Shape operators
 * only change the permutation and elementwise ones only lengthen the chain. Nodes are made when an
 * operator needs the numbers, by which time it is known what the chain can be folded into. */
#ifndef QV_READ_ONNX_VALUE_H
#define QV_READ_ONNX_VALUE_H

#include "read/model.h"
#include "read/onnx/step.h"

enum { MOST_ACTIVATION_ELEMENTS = 1 << 21, MOST_STEPS = 64 };

struct Onnx__NodeProto;

/* Element types, by their numbers in the format. */
enum type {
    TYPE_FLOAT = 1,
    TYPE_UINT8 = 2,
    TYPE_INT8 = 3,
    TYPE_UINT16 = 4,
    TYPE_INT16 = 5,
    TYPE_INT32 = 6,
    TYPE_INT64 = 7,
    TYPE_BOOL = 9,
    TYPE_DOUBLE = 11,
    TYPE_UINT32 = 12,
    TYPE_UINT64 = 13,
    TYPE_UINT4 = 21,
    TYPE_INT4 = 22,
};

static inline bool type_float(enum type type)
{
    return type == TYPE_FLOAT || type == TYPE_DOUBLE;
}

/* What a runtime may fuse with the steps that follow. */
enum layer { LAYER_OTHER, LAYER_PRODUCT, LAYER_CONVOLUTION };

/* unit * (terms + bias). It has one reader, which may change it in place. */
struct sum {
    size_t size, term_count;
    struct qv_term *terms;
    struct list bias, unit;
    enum layer layer;
    const char *name;

    bool whole;  /* whole weights and bias on integer sources */
    bool exact;  /* whole, and the runtime computes it without error in any order */
    double mass; /* if whole: bounds the magnitudes that one element adds up */

    /* As in struct qv_affine. The band is that of the result, unit included. */
    int bits;
    double band;
    uint32_t roundings;
};

struct value {
    enum type type;
    struct qv_shape shape;
    size_t size;
    const char *name;

    const double *data; /* of a constant; NULL for an activation */
    bool fresh;         /* nothing else points to `data` */

    struct sum *sum; /* NULL if it starts from `node` */
    qv_id node;
    struct chain chain;    /* its constants are in the order of the node */
    const uint32_t *index; /* element i is element index[i] of the node; NULL if that is i */
    size_t softmax;        /* the width of a softmax between the node and the chain, or 0 */
    bool logarithm;        /* it is a LogSoftmax */

    double stored_scale, stored_zero; /* of the quantiser that it has just met, or a scale of 0 */
    const struct quantised *origin;   /* if this is the result of DequantizeLinear */
};

/* Stored integers with the scale and zero point that say what they mean. */
struct quantised {
    struct value stored, scale, zero;
    int64_t axis;                       /* along which a list of scales runs */
    const struct Onnx__NodeProto *node; /* that names them */
};

/* A graph in the making. */
struct lowering {
    struct qv_graph *graph;
    struct qv_arena *scratch;
    struct qv_error *error;
    bool single;     /* activations are float32 */
    bool ideal;      /* constants are not rounded */
    bool optimising; /* the runtime rewrites the graph; QONNX's executor does not */
    double effort;   /* elementary steps that may still be spent */
    bool too_wide;   /* a narrower range of inputs might have kept a sum exact */
};

/* value.c: memory and views. */

/* Raises the limits on memory and work by what so many bytes of a model justify. */
void qv_onnx_allow(struct lowering *lowering, size_t bytes);

/* These record the failure when they give NULL or false. */
void *qv_onnx_take(struct lowering *lowering, size_t count, size_t size);
double *qv_onnx_keep(struct lowering *lowering, size_t count); /* in the graph's arena */
bool qv_onnx_spend(struct lowering *lowering, double effort);
bool qv_onnx_set_shape(struct lowering *lowering, struct value *value,
                       const struct qv_shape *shape);
#define TAKE(lowering, type, count) ((type *)qv_onnx_take(lowering, count, sizeof(type)))

struct qv_range qv_onnx_type_range(enum type type);
struct value qv_onnx_scalar(const double *number);

/* A shape for messages. */
struct shape_text {
    char text[QV_MOST_AXES * 22];
};
struct shape_text qv_onnx_shape_text(const struct qv_shape *shape);

/* first + the sum of coordinate * stride, for each element of a shape. */
uint32_t *qv_onnx_strided(struct lowering *lowering, const struct qv_shape *shape,
                          const int64_t *stride, int64_t first);
void qv_onnx_strides(const struct qv_shape *shape, int64_t *stride);

bool qv_onnx_broadcast(struct lowering *lowering, const struct qv_shape *a,
                       const struct qv_shape *b, struct qv_shape *both);

/* For each element of `to`, the element of `from` that broadcasts to it. */
uint32_t *qv_onnx_broadcast_index(struct lowering *lowering, const struct qv_shape *from,
                                  const struct qv_shape *to);

/* Axis k of the result is axis order[k] of the value. */
bool qv_onnx_transpose(struct lowering *lowering, struct value *value, const size_t *order);
bool qv_onnx_move_axis(struct lowering *lowering, struct value *value, size_t from, size_t to);

/* A constant, broadcast to a value, in the order of that value's node. */
bool qv_onnx_align(struct lowering *lowering, const struct value *constant,
                   const struct value *value, struct list *list);

static inline size_t place_of(const struct value *value, size_t element)
{
    return value->index ? value->index[element] : element;
}

/* Applies a step whose constants have been aligned with the value. */
bool qv_onnx_push(struct lowering *lowering, struct value *value, struct step step);

/* The same with constant tensors, or NULL, for a and b. */
bool qv_onnx_push_with(struct lowering *lowering, struct value *value, struct step step,
                       const struct value *a, const struct value *b);

/* One operation of a quantiser, with a constant tensor. */
static inline bool qv_onnx_push_quantising(struct lowering *lowering, struct value *value,
                                           enum operation operation, const struct value *constant)
{
    return qv_onnx_push_with(lowering, value, (struct step){operation, .quantises = true}, constant,
                             NULL);
}

/* settle.c: turning what is pending into nodes. */

/* Leaves a node and at most a whole zero point and then a scale. */
bool qv_onnx_settle(struct lowering *lowering, struct value *value);

/* Leaves a node alone. */
bool qv_onnx_settle_fully(struct lowering *lowering, struct value *value);

/* The zero point of a settled value, and the scale of one element of its node. */
double qv_onnx_zero(const struct value *value);
double qv_onnx_scale(const struct value *value, size_t place);

/* Appends a node and makes the value start from it. */
bool qv_onnx_add_node(struct lowering *lowering, struct value *value, struct qv_node node);

/* stairs.c: a chain that ends in a quantiser becomes one map. */

/* Replaces the first `count` steps with staircases. On integers `certain` may come back false, and
 * then nothing is done: the order of float operations decides some step. */
bool qv_onnx_staircase(struct lowering *lowering, struct value *value, size_t count, bool *certain);

/* sum.c and fold.c: linear maps. */

/* One term of a sum. Its weights, in the graph's arena, apply to the value's node; the zero point
 * and scale of the settled value are still to be taken in. */
struct addend {
    const struct value *value;
    struct qv_term term;
};

/* Makes `result`, whose type and shape are set, the sum of the addends. */
bool qv_onnx_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                 enum layer layer, struct value *result);

/* The same in integers that the device holds in `bits` bits, or that cannot overflow. */
bool qv_onnx_integer_sum(struct lowering *lowering, const struct addend *addends, size_t count,
                         int bits, struct value *result);

/* Starts a sum that is the value's integer node less `zero`. It forgets the chain. */
bool qv_onnx_identity_sum(struct lowering *lowering, struct value *value, double zero);

bool qv_onnx_add_bias(struct lowering *lowering, struct sum *sum, const struct list *bias);
double qv_onnx_row_length(const struct sum *sum);

/* Moves the leading steps that are exact into the bias and unit of an exact sum. With `refine` it
 * may also make the unit smaller. */
bool qv_onnx_absorb(struct lowering *lowering, struct value *value, bool refine);

/* Makes a real sum of a value and its first `count` steps, which are linear. */
bool qv_onnx_fold(struct lowering *lowering, struct value *value, size_t count);

/* Makes the pending sum a node, leaving its unit as the first step. */
bool qv_onnx_commit(struct lowering *lowering, struct value *value);

/* Notes that a sum of whole numbers could not be kept exact. */
void qv_onnx_note_inexact(struct lowering *lowering, qv_id source);

/* copy.c: moving elements. */

#define NO_ELEMENT UINT32_MAX

/* Element i of the result is element from[i] of the values laid end to end, or else `fill`. */
bool qv_onnx_gather(struct lowering *lowering, struct value *values, size_t count,
                    const uint32_t *from, double fill, const struct qv_shape *shape,
                    struct value *result);

/* Settles a value with the elements of its node in the value's own order. */
bool qv_onnx_arrange(struct lowering *lowering, struct value *value);

/* Leaves a node that is the value, element for element. */
bool qv_onnx_flush(struct lowering *lowering, struct value *value);

/* A term that takes element column[i] of a node, or nothing, `weight` times. */
bool qv_onnx_picking_term(struct lowering *lowering, const uint32_t *column, size_t size,
                          double weight, struct qv_term *term);

#endif
