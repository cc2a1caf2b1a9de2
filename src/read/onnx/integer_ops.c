/* onnxruntime's other QLinear operators. docs/onnx.md states their rules. */
#include "read/onnx/quantised.h"

static bool push(struct reader *reader, struct value *value, enum operation operation, double a,
                 double b)
{
    return qv_onnx_push(&reader->lowering, value,
                        (struct step){operation, list_of(a), list_of(b), .quantises = true});
}

static float shifted_zero(const struct operand *operand)
{
    return (float)(zero_of(&operand->quantised) + operand->shift);
}

static size_t last_extent(const struct value *value)
{
    return value->shape.rank ? value->shape.axis[value->shape.rank - 1] : 1;
}

/* The kernel of QLinearAdd swaps its operands where the first is the same along a run of elements,
 * and which runs there are depends on the layout that the runtime chooses. */
bool qv_onnx_pair_known(enum arithmetic kind, const struct operand *a, const struct operand *b)
{
    const struct value *p = &a->quantised.stored;
    const struct value *q = &b->quantised.stored;
    if (!per_tensor(&a->quantised) || !per_tensor(&b->quantised) || (p->data && q->data))
        return false;
    if (kind == ARITHMETIC_MULTIPLY)
        return p->data || q->data;
    return p->size == 1 ||
           (p->size >= q->size && (p->size > q->size || p->shape.rank != q->shape.rank ||
                                   last_extent(p) == last_extent(q))) ||
           (q->shape.rank != 4 && last_extent(p) > 1);
}

/* Both addends of the last step are multiples of a power of two, so in that unit it is a sum of
 * integers and one rounding. */
static bool add_activations(struct reader *reader, struct value *x, struct value *inner,
                            double shift, double slope, double grain, struct value *result)
{
    struct lowering *lowering = &reader->lowering;
    struct addend addends[2];
    if (!push(reader, inner, STEP_MULTIPLY, 1 / grain, 0) ||
        !push(reader, inner, STEP_INWARD, 0, 0) || !qv_onnx_settle_fully(lowering, inner) ||
        !qv_onnx_settle_fully(lowering, x) ||
        !qv_onnx_matching_term(reader, x, x, slope / grain, &addends[0]) ||
        !qv_onnx_matching_term(reader, inner, x, 1, &addends[1]))
        return false;
    addends[0].term.zero = -shift;
    const char *name = result->name;
    *result = *x;
    result->name = name;
    return qv_onnx_integer_sum(lowering, addends, 2, 0, result) &&
           push(reader, result, STEP_MULTIPLY, grain, 0);
}

/* fma(a, p, fma(b, q, fixed)) */
static bool add(struct reader *reader, struct operand *a, struct operand *b,
                const struct operand *target, struct value *result)
{
    struct lowering *lowering = &reader->lowering;
    struct value *x = &a->quantised.stored;
    struct value *inner = &b->quantised.stored;
    float p = (float)scale_of(&a->quantised) / (float)scale_of(&target->quantised);
    float q = (float)scale_of(&b->quantised) / (float)scale_of(&target->quantised);
    float fixed = shifted_zero(target) - fmaf(p, shifted_zero(a), q * shifted_zero(b));
    if (!x->data && !inner->data &&
        (!qv_onnx_stretch_both(reader, x, inner) || !qv_onnx_settle(lowering, inner)))
        return false;
    inner->type = TYPE_FLOAT;
    if (!push(reader, inner, STEP_ADD, b->shift, 0) || !push(reader, inner, STEP_FMA, q, fixed))
        return false;
    if (!x->data && !inner->data) {
        double grain = qv_min(qv_onnx_grain(p), qv_min(qv_onnx_grain(q), qv_onnx_grain(fixed)));
        return add_activations(reader, x, inner, a->shift, p, grain, result);
    }
    *result = x->data ? *inner : *x;
    if (!qv_onnx_stretch_both(reader, result, x->data ? x : inner))
        return false;
    if (x->data)
        return push(reader, x, STEP_ADD, a->shift, 0) && push(reader, x, STEP_MULTIPLY, p, 0) &&
               qv_onnx_push_quantising(&reader->lowering, result, STEP_ADD, x);
    return push(reader, result, STEP_ADD, a->shift, 0) &&
           qv_onnx_push_with(lowering, result,
                             (struct step){STEP_FMA, list_of(p), .quantises = true}, NULL, inner);
}

static bool multiply(struct reader *reader, struct operand *a, struct operand *b,
                     const struct operand *target, struct value *result)
{
    float factor = (float)scale_of(&a->quantised) * (float)scale_of(&b->quantised) /
                   (float)scale_of(&target->quantised);
    struct quantised *x = a->quantised.stored.data ? &b->quantised : &a->quantised;
    struct quantised *constant = a->quantised.stored.data ? &a->quantised : &b->quantised;
    *result = x->stored;
    return qv_onnx_stretch_both(reader, result, &constant->stored) &&
           push(reader, &constant->stored, STEP_ADD, -zero_of(constant), 0) &&
           push(reader, result, STEP_ADD, -zero_of(x), 0) &&
           qv_onnx_push_quantising(&reader->lowering, result, STEP_MULTIPLY, &constant->stored) &&
           push(reader, result, STEP_NORMALISE, factor, shifted_zero(target));
}

bool qv_onnx_integer_pair(struct reader *reader, enum arithmetic kind, struct operand a,
                          struct operand b, const struct operand *target, struct value *result)
{
    bool swapped = kind == ARITHMETIC_ADD && a.quantised.stored.size == 1;
    return (kind == ARITHMETIC_ADD ? add : multiply)(reader, swapped ? &b : &a, swapped ? &a : &b,
                                                     target, result) &&
           qv_onnx_saturate(reader, result, -target->shift, &target->quantised);
}

/* Stored values and zero points are at most this, and are rounded a few times. */
#define MOST_STORED 256

void qv_onnx_allow_for_zeros(const struct reader *reader, struct value *value, double reach)
{
    if (!value->sum || reader->lowering.ideal)
        return;
    double slope = 1; /* of the steps that follow the sum */
    size_t period = qv_onnx_chain_period(&value->chain, 1);
    for (size_t i = 0; i < period; i++)
        slope = qv_min(slope, fabs(qv_onnx_scale(value, i)));
    value->sum->exact = false;
    value->sum->band += 8 * 0x1p-24 * MOST_STORED * reach / slope;
}

bool qv_onnx_float_pair(struct reader *reader, enum arithmetic kind, struct value *a,
                        struct value *b, double reach)
{
    reader->unfused = true;
    if (!qv_onnx_combine(reader, a, b, kind))
        return false;
    if (a->data || !b->data || reader->lowering.ideal) {
        qv_onnx_allow_for_zeros(reader, a, reach);
        return true;
    }
    struct step doubt = {STEP_NORMALISE, list_of(1), .c = list_of(MOST_STORED * reach),
                         .reordered = true};
    return qv_onnx_push(&reader->lowering, a, doubt);
}

static bool read_bytes(struct reader *reader, size_t k, struct quantised *quantised)
{
    if (!qv_onnx_input(reader, k, &quantised->stored) ||
        !qv_onnx_parameters(reader, k + 1, quantised->stored.type, quantised))
        return false;
    qv_onnx_note_stored(reader, quantised);
    return (type_byte(quantised->stored.type) && quantised->stored.type == quantised->zero.type &&
            per_tensor(quantised)) ||
           refuse(reader, "it takes 8-bit integers, with one scale and zero point each");
}

static bool read_target(struct reader *reader, size_t k, enum type type, struct quantised *target)
{
    return qv_onnx_parameters(reader, k, type, target) &&
           ((per_tensor(target) && target->zero.type == type) ||
            refuse(reader, "it gives the type of its input, with one scale and zero point"));
}

bool qv_onnx_qlinear_pair(struct reader *reader, struct value *value, int variant)
{
    struct operand a = {0};
    struct operand b = {0};
    struct operand target = {0};
    struct value other;
    if (!read_bytes(reader, 0, &a.quantised) || !read_bytes(reader, 3, &b.quantised) ||
        !read_target(reader, 6, value->type, &target.quantised))
        return false;
    if (!reader->lowering.ideal && qv_onnx_pair_known(variant, &a, &b))
        return qv_onnx_integer_pair(reader, variant, a, b, &target, value);
    double reach = scale_of(&a.quantised) + scale_of(&b.quantised) + scale_of(&target.quantised);
    return qv_onnx_dequantise(reader, &a.quantised, value) &&
           qv_onnx_dequantise(reader, &b.quantised, &other) &&
           qv_onnx_float_pair(reader, variant, value, &other, reach) &&
           qv_onnx_quantise(reader, value, &target.quantised);
}

bool qv_onnx_integer_mean(struct reader *reader, const struct quantised *x,
                          const struct quantised *target, struct value *result)
{
    const char *name = result->name;
    *result = x->stored;
    result->name = name;
    if (!qv_onnx_channel_totals(reader, result, zero_of(x)))
        return false;
    size_t count = x->stored.size / result->size;
    double divisor = scale_of(target) * (double)count;
    double factor =
        reader->lowering.ideal ? scale_of(x) / divisor : (float)scale_of(x) / (float)divisor;
    return push(reader, result, STEP_MULTIPLY, factor, 0) &&
           qv_onnx_saturate(reader, result, zero_of(target), target);
}

/* A window that is the whole image goes to the kernel of the global pool. The other kernel adds in
 * float32, so ties depend on the addends and not only on their total. The evaluator takes them in
 * the same order, and proofs allow for any. */
bool qv_onnx_integer_average(struct reader *reader, const struct quantised *x,
                             const struct operand *target, struct value *value)
{
    bool global;
    if (!qv_onnx_pool_is_global(reader, &value->shape, &global))
        return false;
    if (global)
        return qv_onnx_integer_mean(reader, x, &target->quantised, value);
    return qv_onnx_pool(reader, value, POOL_QUANTISED_MEAN) &&
           push(reader, value, STEP_DIVIDE, scale_of(&target->quantised), 0) &&
           push(reader, value, STEP_ADD, shifted_zero(target), 0) &&
           qv_onnx_saturate(reader, value, -target->shift, &target->quantised);
}

/* QLinearSoftmax multiplies by the whole part of the reciprocal of the scale. */
bool qv_onnx_integer_softmax(struct reader *reader, struct value *value,
                             const struct quantised *target)
{
    double factor =
        reader->lowering.ideal ? 1 / scale_of(target) : floorf(1 / (float)scale_of(target));
    return qv_onnx_softmax(reader, value, 0) && push(reader, value, STEP_MULTIPLY, factor, 0) &&
           qv_onnx_saturate(reader, value, zero_of(target), target);
}

bool qv_onnx_qlinear_unary(struct reader *reader, struct value *value, int variant)
{
    struct quantised x, target;
    if (!read_bytes(reader, 0, &x) || !read_target(reader, 3, value->type, &target))
        return false;
    if (qv_onnx_int(reader, "channels_last", 0))
        return refuse(reader, "channels_last=1 is not supported");
    if (variant == WRAPPED_GLOBAL_POOL)
        return qv_onnx_integer_mean(reader, &x, &target, value);
    if (!qv_onnx_dequantise(reader, &x, value))
        return false;
    if (variant == WRAPPED_SOFTMAX)
        return qv_onnx_integer_softmax(reader, value, &target);
    if (variant == WRAPPED_POOL)
        return qv_onnx_integer_average(reader, &x, &(struct operand){target, 0}, value);
    return (variant == WRAPPED_LEAK ? qv_onnx_leaky_relu(reader, value, 0)
                                    : qv_onnx_unary(reader, value, STEP_SIGMOID)) &&
           qv_onnx_quantise(reader, value, &target);
}

bool qv_onnx_qlinear_concat(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    size_t count = (reader->node->n_input - 2) / 3;
    struct value *parts = TAKE(&reader->lowering, struct value, count);
    struct quantised part, target;
    for (size_t k = 0; parts && k < count; k++)
        if (!read_bytes(reader, 2 + 3 * k, &part) ||
            !read_target(reader, 0, part.stored.type, &target) ||
            !qv_onnx_dequantise(reader, &part, &parts[k]) ||
            !qv_onnx_quantise(reader, &parts[k], &target))
            return false;
    return parts && qv_onnx_join(reader, parts, count, value);
}
