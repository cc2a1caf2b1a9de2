/* Arithmetic, activations and batch norm. Against constants these only add steps to a chain. */
#include "read/onnx/reader.h"

bool qv_onnx_stretch(struct reader *reader, struct value *value, const struct qv_shape *shape)
{
    struct lowering *lowering = &reader->lowering;
    struct value stretched = *value;
    if (!qv_onnx_set_shape(lowering, &stretched, shape))
        return false;
    if (stretched.size == value->size) {
        *value = stretched;
        return true;
    }
    uint32_t *from = qv_onnx_broadcast_index(lowering, &value->shape, shape);
    return from && qv_onnx_gather(lowering, value, 1, from, 0, shape, value);
}

bool qv_onnx_stretch_both(struct reader *reader, struct value *a, struct value *b)
{
    struct qv_shape shape;
    return qv_onnx_broadcast(&reader->lowering, &a->shape, &b->shape, &shape) &&
           qv_onnx_stretch(reader, a, &shape) && (b->data || qv_onnx_stretch(reader, b, &shape));
}

static bool needs_float(struct reader *reader, const struct value *value)
{
    return value->data || type_float(value->type) ||
           refuse(reader, "it is supported on floats, not on integer tensors");
}

static bool push(struct reader *reader, struct value *value, struct step step)
{
    return needs_float(reader, value) && qv_onnx_push(&reader->lowering, value, step);
}

static const struct step negation = {STEP_MULTIPLY, .a = {.all = -1}};

bool qv_onnx_matching_term(struct reader *reader, const struct value *value,
                           const struct value *like, double weight, struct addend *addend)
{
    struct lowering *lowering = &reader->lowering;
    uint32_t *column = TAKE(lowering, uint32_t, value->size);
    if (!column)
        return false;
    bool same_order = true;
    for (size_t i = 0; i < value->size; i++) {
        column[place_of(like, i)] = (uint32_t)place_of(value, i);
        same_order &= place_of(like, i) == place_of(value, i);
    }
    addend->value = value;
    if (!same_order)
        return qv_onnx_picking_term(lowering, column, value->size, weight, &addend->term);
    size_t period = qv_onnx_chain_period(&value->chain, 1);
    double *weights = qv_onnx_keep(lowering, period);
    for (size_t i = 0; weights && i < period; i++)
        weights[i] = weight;
    addend->term = qv_term_each(0, value->size, period, weights);
    return weights != NULL;
}

/* A runtime may start one layer's sums from the other addend, which then meets every rounding of
 * that layer. */
static void allow_for_fusion(const struct reader *reader, const struct value *addend,
                             struct sum *sum)
{
    const struct qv_node *node = &reader->lowering.graph->nodes[addend->node];
    if (node->kind == QV_AFFINE && !sum->exact)
        sum->roundings += (uint32_t)node->affine.longest_row;
}

static bool add_activations(struct reader *reader, struct value *a, struct value *b, double sign)
{
    struct lowering *lowering = &reader->lowering;
    struct addend addends[2];
    if (!qv_onnx_settle(lowering, a) || !qv_onnx_settle(lowering, b))
        return false;
    struct value result = *a;
    if (!qv_onnx_matching_term(reader, a, a, 1, &addends[0]) ||
        !qv_onnx_matching_term(reader, b, a, sign, &addends[1]) ||
        !qv_onnx_sum(lowering, addends, 2, LAYER_OTHER, &result))
        return false;
    allow_for_fusion(reader, a, result.sum);
    allow_for_fusion(reader, b, result.sum);
    *a = result;
    return true;
}

/* Before opset 7 the second operand starts at an axis, where one is given. */
static bool second_operand(struct reader *reader, size_t k, const struct value *a, struct value *b)
{
    size_t axis;
    if (!qv_onnx_input(reader, k, b))
        return false;
    if (a->type != b->type)
        return refuse(reader, "its operands differ in type");
    if (!qv_onnx_attribute(reader, "axis"))
        return true;
    if (!qv_onnx_axis(reader, qv_onnx_int(reader, "axis", 0), a->shape.rank, &axis))
        return false;
    while (axis + b->shape.rank < a->shape.rank)
        b->shape.axis[b->shape.rank++] = 1;
    return true;
}

static void swap(struct value *a, struct value *b)
{
    struct value first = *a;
    *a = *b;
    *b = first;
    a->name = first.name;
}

/* The bias that follows MatMulInteger or ConvInteger. */
static bool add_integers(struct reader *reader, struct value *a, const struct value *b)
{
    struct list bias;
    return qv_onnx_align(&reader->lowering, b, a, &bias) &&
           qv_onnx_add_bias(&reader->lowering, a->sum, &bias);
}

static bool check_integers(struct reader *reader, const struct value *value)
{
    struct qv_range range = qv_onnx_type_range(value->type);
    for (size_t i = 0; !type_float(value->type) && i < value->size; i++)
        if (!(value->data[i] >= range.lower && value->data[i] <= range.upper))
            return refuse(reader, "a constant overflows its integer type");
    return true;
}

bool qv_onnx_combine(struct reader *reader, struct value *a, struct value *b, enum arithmetic kind)
{
    struct lowering *lowering = &reader->lowering;
    bool reversed = a->data && !b->data;
    if (reversed && kind == ARITHMETIC_DIVIDE)
        return refuse(reader, "division by an activation is not supported");
    if (reversed)
        swap(a, b);
    if (!qv_onnx_stretch_both(reader, a, b))
        return false;
    if (kind == ARITHMETIC_ADD && a->sum && a->type == TYPE_INT32 && !a->chain.count && b->data)
        return add_integers(reader, a, b);
    if (!needs_float(reader, a))
        return false;
    if (!b->data && kind >= ARITHMETIC_MULTIPLY)
        return refuse(reader, "a product or quotient of two activations is not supported");
    if (!b->data)
        return add_activations(reader, a, b, kind == ARITHMETIC_ADD ? 1 : -1);
    if (kind == ARITHMETIC_SUBTRACT && !qv_onnx_push(lowering, reversed ? a : b, negation))
        return false;
    static const enum operation operations[] = {STEP_ADD, STEP_ADD, STEP_MULTIPLY, STEP_DIVIDE};
    if (!qv_onnx_push_with(lowering, a, (struct step){.operation = operations[kind]}, b, NULL))
        return false;
    if (!a->data || type_float(a->type))
        return true;
    return push(reader, a, (struct step){.operation = STEP_INWARD}) && check_integers(reader, a);
}

bool qv_onnx_arithmetic(struct reader *reader, struct value *value, int variant)
{
    for (size_t k = 1; k < reader->node->n_input; k++) {
        struct value other;
        if (!second_operand(reader, k, value, &other) ||
            !qv_onnx_combine(reader, value, &other, variant))
            return false;
    }
    return true;
}

bool qv_onnx_extreme(struct reader *reader, struct value *value, int variant)
{
    for (size_t k = 1; k < reader->node->n_input; k++) {
        struct value other;
        if (!second_operand(reader, k, value, &other))
            return false;
        if (!other.data)
            swap(value, &other);
        if (!other.data)
            return refuse(reader, "it is supported against constants, not between activations");
        struct step step = {STEP_CLIP, .a = list_of(-INFINITY), .b = list_of(INFINITY)};
        if (!qv_onnx_stretch_both(reader, value, &other) ||
            !qv_onnx_push_with(&reader->lowering, value, step,
                               variant == EXTREME_MAX ? &other : NULL,
                               variant == EXTREME_MAX ? NULL : &other))
            return false;
    }
    return true;
}

/* x < c is 1 - (x >= c), and x <= c is 1 - (x > c). */
bool qv_onnx_compare(struct reader *reader, struct value *value, int variant)
{
    struct lowering *lowering = &reader->lowering;
    struct value bound;
    if (!second_operand(reader, 1, value, &bound) || !needs_float(reader, value))
        return false;
    bool strict = variant == COMPARE_ABOVE || variant == COMPARE_AT_MOST;
    struct step step = {.operation = strict ? STEP_EXCEEDS : STEP_REACHES};
    if (!qv_onnx_stretch_both(reader, value, &bound) ||
        !qv_onnx_push_with(lowering, value, step, &bound, NULL))
        return false;
    value->type = TYPE_BOOL;
    return variant <= COMPARE_ABOVE ||
           (qv_onnx_push(lowering, value, negation) &&
            qv_onnx_push(lowering, value, (struct step){STEP_ADD, .a = list_of(1)}));
}

bool qv_onnx_unary(struct reader *reader, struct value *value, int variant)
{
    return push(reader, value, (struct step){.operation = variant});
}

bool qv_onnx_negate(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    return push(reader, value, negation);
}

bool qv_onnx_abs(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    return push(reader, value, (struct step){STEP_LEAK, .a = list_of(-1)});
}

bool qv_onnx_relu(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    return qv_onnx_push(&reader->lowering, value, (struct step){STEP_CLIP, .b = list_of(INFINITY)});
}

bool qv_onnx_leaky_relu(struct reader *reader, struct value *value, int variant)
{
    struct step step = {STEP_LEAK, .a = list_of(qv_onnx_float(reader, "alpha", 0.01F))};
    struct value slope;
    if (!variant)
        return push(reader, value, step);
    return needs_float(reader, value) && qv_onnx_constant_input(reader, 1, &slope) &&
           (reader->opset >= 7 || slope.shape.rank != 1 ||
            qv_onnx_along(reader, &slope, value, 1)) &&
           qv_onnx_push_with(&reader->lowering, value, step, &slope, NULL);
}

bool qv_onnx_clip(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    double low = qv_onnx_float(reader, "min", -INFINITY);
    double high = qv_onnx_float(reader, "max", INFINITY);
    return qv_onnx_number_input(reader, 1, &low) && qv_onnx_number_input(reader, 2, &high) &&
           qv_onnx_push(&reader->lowering, value,
                        (struct step){STEP_CLIP, .a = list_of(low), .b = list_of(high)});
}

/* onnxruntime's kernel computes x * a + b, with a and b prepared as here. Its optimiser may turn a
 * batch norm on images into a convolution, which rounds differently. */
bool qv_onnx_batch_norm(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    enum { SCALE, BIAS, MEAN, VARIANCE, PARTS };
    struct lowering *lowering = &reader->lowering;
    struct value given[PARTS];
    struct value made[3] = {0};
    double *at[3];
    if (qv_onnx_int(reader, "training_mode", 0) || !qv_onnx_int(reader, "spatial", 1))
        return refuse(reader, "training_mode=1 and spatial=0 are not supported");
    for (size_t k = 0; k < PARTS; k++) {
        if (!qv_onnx_constant_input(reader, k + 1, &given[k]))
            return false;
        if (given[k].size != given[0].size)
            return refuse(reader, "its constants differ in size");
    }
    for (size_t k = 0; k < QV_COUNT(made); k++) {
        at[k] = qv_onnx_constant(reader, value->type, &given->shape, &made[k]);
        if (!at[k] || !qv_onnx_along(reader, &made[k], value, 1))
            return false;
    }
    bool single = value->type == TYPE_FLOAT && !lowering->ideal;
    double epsilon = qv_onnx_float(reader, "epsilon", 1e-5F);
    for (size_t i = 0; i < given->size; i++) {
        double root = narrow(sqrt(narrow(given[VARIANCE].data[i] + epsilon, single)), single);
        at[0][i] = narrow(narrow(1 / root, single) * given[SCALE].data[i], single);
        double shift = narrow(given[MEAN].data[i] * at[0][i], single);
        at[1][i] = narrow(given[BIAS].data[i] - shift, single);
        at[2][i] = fabs(given[BIAS].data[i]) + fabs(shift);
    }
    struct step step = {STEP_NORMALISE,
                        .reordered = lowering->optimising && value->shape.rank == 4};
    return needs_float(reader, value) && qv_onnx_align(lowering, &made[2], value, &step.c) &&
           qv_onnx_push_with(lowering, value, step, &made[0], &made[1]);
}

static bool cast_constant(struct reader *reader, struct value *value, enum type type)
{
    double *data = TAKE(&reader->lowering, double, value->size);
    if (!data)
        return false;
    for (size_t i = 0; i < value->size; i++)
        data[i] = type == TYPE_BOOL  ? value->data[i] != 0
                  : type_float(type) ? narrow(value->data[i], type == TYPE_FLOAT)
                                     : trunc(value->data[i]);
    value->data = data;
    value->type = type;
    value->origin = NULL;
    return type == TYPE_INT64 || check_integers(reader, value);
}

/* What a cast does with values outside the type is undefined, so there must be none. */
static bool cast_to_integers(struct reader *reader, struct value *value, enum type type)
{
    struct lowering *lowering = &reader->lowering;
    if (type_float(value->type) && !push(reader, value, (struct step){.operation = STEP_INWARD}))
        return false;
    if (!qv_onnx_settle_fully(lowering, value))
        return false;
    value->type = type;
    const struct qv_node *node = &lowering->graph->nodes[value->node];
    return (type != TYPE_BOOL && qv_range_inside(node->range, qv_onnx_type_range(type))) ||
           refuse(reader, "values from %g to %g may not fit the type", node->range.lower,
                  node->range.upper);
}

bool qv_onnx_cast(struct reader *reader, struct value *value, int variant)
{
    struct value like;
    enum type type;
    if (variant ? !qv_onnx_input(reader, 1, &like)
                : !qv_onnx_type(reader, qv_onnx_int(reader, "to", 0), &like.type))
        return false;
    type = like.type;
    if (type == value->type)
        return true;
    if (value->data)
        return cast_constant(reader, value, type);
    if (!type_float(type))
        return cast_to_integers(reader, value, type);
    value->type = type;
    value->origin = NULL;
    return reader->lowering.ideal || reader->lowering.single == (type == TYPE_FLOAT) ||
           refuse(reader, "float32 and float64 activations in one model are not supported");
}

/* Variant 1 is LogSoftmax. */
bool qv_onnx_softmax(struct reader *reader, struct value *value, int variant)
{
    struct lowering *lowering = &reader->lowering;
    size_t axis;
    int64_t opset = qv_onnx_int(reader, "opset", reader->opset);
    if (value->data)
        return refuse(reader, "it is not supported on constants");
    if (!needs_float(reader, value) ||
        !qv_onnx_axis(reader, qv_onnx_int(reader, "axis", opset < 13 ? 1 : -1), value->shape.rank,
                      &axis))
        return false;
    size_t width = 1;
    for (size_t k = axis; k < value->shape.rank; k++)
        width *= value->shape.axis[k];
    if (opset >= 13 && width != value->shape.axis[axis])
        return refuse(reader, "it is supported over the last axis only");
    if (!qv_onnx_flush(lowering, value))
        return false;
    value->softmax = width;
    value->logarithm = variant == 1;
    value->origin = NULL;
    return true;
}
