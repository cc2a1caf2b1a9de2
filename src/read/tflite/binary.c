/* Operators of two operands, element by element and with broadcasting. */
#include "read/tflite/copy.h"

enum { BINARY_ACTIVATION, BINARY_POWERS_OF_TWO };

/* An operand at the size of the result: a node, or constants that repeat. */
struct operand {
    const struct tflite_tensor *tensor;
    qv_id node;
    const double *values;
    size_t period;
};

static bool broadcast_shapes(struct tflite_reader *reader, const struct tflite_op *op)
{
    bool longer = op->inputs[1]->shape.rank > op->inputs[0]->shape.rank;
    struct qv_shape shape = op->inputs[longer]->shape;
    const struct qv_shape *other = &op->inputs[!longer]->shape;
    size_t *axis = shape.axis + (shape.rank - other->rank);
    for (size_t k = 0; k < other->rank; k++) {
        if (axis[k] != 1 && other->axis[k] != 1 && axis[k] != other->axis[k])
            return qv_fail(reader->error, "the shapes of its operands do not fit together");
        axis[k] = axis[k] == 1 ? other->axis[k] : axis[k];
    }
    return qv_tflite_set_shape(reader, op->outputs[0], &shape);
}

static bool read_operand(struct tflite_reader *reader, const struct tflite_op *op,
                         struct tflite_tensor *tensor, struct operand *operand)
{
    struct tflite_tensor spread = *tensor;
    spread.name = op->outputs[0]->name;
    spread.shape = op->outputs[0]->shape;
    /* A constant repeats along the leading axes that it lacks. */
    size_t *axis = spread.shape.axis;
    size_t missing = spread.shape.rank - tensor->shape.rank;
    for (size_t k = 0; !qv_tflite_varies(tensor) && k < spread.shape.rank &&
                       (k < missing || tensor->shape.axis[k - missing] == 1);
         k++)
        axis[k] = 1;
    spread.size = qv_shape_size(&spread.shape);
    struct tflite_walk walk = qv_tflite_broadcast(tensor, &spread.shape);
    if (!qv_tflite_copy(reader, &walk, 1, 0, &spread.shape, &spread))
        return false;
    *operand = (struct operand){tensor, spread.node, spread.values, spread.size};
    return true;
}

static bool read_operands(struct tflite_reader *reader, const struct tflite_op *op,
                          struct operand *operands)
{
    if (!broadcast_shapes(reader, op))
        return false;
    for (size_t k = 0; k < 2; k++) {
        struct tflite_tensor *tensor = op->inputs[k];
        if (tensor->type != op->outputs[0]->type || tensor->scales.count > 1)
            return qv_fail(reader->error,
                           "'%s' needs the type of the result, and one scale at most",
                           tensor->name);
        if (!qv_tflite_check_units(reader, tensor) ||
            !read_operand(reader, op, tensor, &operands[k]))
            return false;
    }
    return true;
}

/* Arithmetic on constants is there to compute shapes. `sign` is 0 for a product. */
static bool fold(struct tflite_reader *reader, const struct tflite_op *op,
                 const struct operand *operands, int sign)
{
    struct tflite_tensor *result = op->outputs[0];
    if (!qv_tflite_is(result, TFLITE_INDICES) || qv_tflite_flag(op, BINARY_ACTIVATION))
        return qv_fail(reader->error,
                       "on constants alone, only plain int32 and int64 are supported");
    double *values = TFLITE_BORROW(reader, double, result->size);
    for (size_t i = 0; values && i < result->size; i++) {
        double a = operands[0].values[i % operands[0].period];
        double b = operands[1].values[i % operands[1].period];
        values[i] = sign ? a + sign * b : a * b;
        if (fabs(values[i]) > INT32_MAX)
            return qv_fail(reader->error, "its result overflows 32 bits");
    }
    result->values = values;
    return values != NULL;
}

/* CMSIS-NN leaves broadcasting to the reference kernels. */
static enum qv_rounding rounding_of(const struct tflite_reader *reader, const struct tflite_op *op)
{
    size_t size = op->outputs[0]->size;
    bool direct = op->inputs[0]->size == size && op->inputs[1]->size == size;
    return direct && qv_tflite_on_micro(reader, op) ? qv_tflite_rounding(reader) : QV_ROUND_DOUBLE;
}

/* How a quantized sum brings one operand to the common scale. */
struct aligner {
    int32_t zero;
    int shift;
    struct qv_rule rule;
};

static double align(const void *context, double x)
{
    const struct aligner *aligner = context;
    return qv_rule_apply(&aligner->rule, ldexp(x - aligner->zero, aligner->shift));
}

/* Adds `sign` times an operand, aligned unless it is real. A factor that is a power of two loses no
 * bit, so it is a weight and needs no table. */
static bool add_operand(struct tflite_reader *reader, const struct tflite_op *op,
                        const struct operand *operand, int sign, const struct aligner *aligner,
                        struct qv_affine *affine, struct qv_term *terms)
{
    double *weight = TFLITE_KEEP(reader, double, operand->values ? operand->period : 1);
    if (!weight)
        return false;
    if (operand->values) {
        for (size_t i = 0; i < operand->period; i++)
            weight[i] = sign * (aligner ? align(aligner, operand->values[i]) : operand->values[i]);
        affine->period = operand->period;
        affine->bias = weight;
        return true;
    }
    struct qv_term *term = &terms[affine->term_count++];
    *term = qv_term_each(operand->node, op->outputs[0]->size, 1, weight);
    *weight = sign;
    if (!aligner)
        return true;
    int power = aligner->shift + aligner->rule.exponent - 1;
    if (aligner->rule.multiplier == 1 << 30 && power >= 0) {
        *weight = ldexp(sign, power);
        term->zero = aligner->zero;
        return true;
    }
    term->source = qv_tflite_map(reader, op, operand->node,
                                 qv_tflite_tabulate(reader, operand->tensor, align, aligner), 1);
    return term->source != QV_NO_NODE;
}

/* TFLite has a kernel of its own for these, which only hand-made models ask for. */
static bool asks_for_shifts(const struct tflite_op *op)
{
    const double scales[] = {op->inputs[0]->scale, op->inputs[1]->scale, op->outputs[0]->scale};
    for (size_t k = 0; k < QV_COUNT(scales); k++) {
        double power = log2(scales[k]);
        if (op->outputs[0]->type != TFLITE_INT16 || fabs(power - round(power)) > 2e-3)
            return false;
    }
    return qv_flat_integer(op->options, BINARY_POWERS_OF_TWO, 1, 1);
}

static qv_id quantised_sum(struct tflite_reader *reader, const struct tflite_op *op,
                           const struct operand *operands, int sign, struct qv_range clamp)
{
    /* SUB is not in CMSIS-NN. */
    enum qv_rounding rounding = sign > 0 ? rounding_of(reader, op) : QV_ROUND_DOUBLE;
    bool narrow = sign < 0 && qv_tflite_narrow(reader, op, TFLITE_IN_MICRO);
    int shift = op->outputs[0]->type == TFLITE_INT16 ? 15 : 20;
    double common = 2 * qv_max(op->inputs[0]->scale, op->inputs[1]->scale);
    double factor = qv_tflite_ratio(common, ldexp(op->outputs[0]->scale, shift), narrow);
    if (!(factor < 1) || (asks_for_shifts(op) && !qv_tflite_on_micro(reader, op))) {
        qv_fail(reader->error, factor < 1 ? "the int16 kernel for powers of two is not supported"
                                          : "the scale of its result is too fine for its operands");
        return QV_NO_NODE;
    }
    struct qv_term terms[2];
    struct qv_affine affine = {.terms = terms, .bits = 32};
    for (size_t k = 0; k < 2; k++) {
        struct aligner aligner = {op->inputs[k]->zero,
                                  shift,
                                  {.rounding = rounding, .low = INT32_MIN, .high = INT32_MAX}};
        qv_rule_set_factor(&aligner.rule, qv_tflite_ratio(op->inputs[k]->scale, common, narrow));
        if (!add_operand(reader, op, &operands[k], k ? sign : 1, &aligner, &affine, terms))
            return QV_NO_NODE;
    }
    return qv_tflite_rescale_by(reader, op, affine, rounding, factor, clamp);
}

static bool lower_sum(struct tflite_reader *reader, const struct tflite_op *op, int sign)
{
    struct operand operands[2];
    struct tflite_tensor *result = op->outputs[0];
    struct qv_range clamp;
    if (!read_operands(reader, op, operands))
        return false;
    if (!qv_tflite_varies(result))
        return fold(reader, op, operands, sign);
    if (!qv_tflite_activation(reader, op, BINARY_ACTIVATION, &clamp))
        return false;
    if (result->type != TFLITE_FLOAT32)
        return qv_tflite_bind(reader, result, quantised_sum(reader, op, operands, sign, clamp));
    struct qv_term terms[2];
    struct qv_affine affine = {.terms = terms};
    return add_operand(reader, op, &operands[0], 1, NULL, &affine, terms) &&
           add_operand(reader, op, &operands[1], sign, NULL, &affine, terms) &&
           qv_tflite_bind(
               reader, result,
               qv_tflite_clip(reader, op, qv_tflite_sum(reader, op, false, affine), clamp));
}

bool qv_tflite_add(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_sum(reader, op, 1);
}

bool qv_tflite_sub(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_sum(reader, op, -1);
}

bool qv_tflite_mul(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct operand operands[2];
    struct tflite_tensor *result = op->outputs[0];
    struct qv_range clamp;
    if (!read_operands(reader, op, operands))
        return false;
    if (!qv_tflite_varies(result))
        return fold(reader, op, operands, 0);
    const struct operand *constant = &operands[operands[1].values != NULL];
    const struct operand *variable = &operands[operands[1].values == NULL];
    double *weight = TFLITE_KEEP(reader, double, constant->period);
    if (!weight || !qv_tflite_activation(reader, op, BINARY_ACTIVATION, &clamp))
        return false;
    for (size_t i = 0; i < constant->period; i++)
        weight[i] = constant->values[i] - constant->tensor->zero;
    struct qv_term term = qv_term_each(variable->node, result->size, constant->period, weight);
    term.zero = variable->tensor->zero;
    struct qv_affine affine = {.term_count = 1, .terms = &term};
    if (result->type == TFLITE_FLOAT32)
        return qv_tflite_bind(
            reader, result,
            qv_tflite_clip(reader, op, qv_tflite_sum(reader, op, false, affine), clamp));
    double factor =
        qv_tflite_ratio((double)op->inputs[0]->scale * op->inputs[1]->scale, result->scale,
                        qv_tflite_narrow(reader, op, TFLITE_IN_REFERENCE));
    affine.bits = 32;
    return qv_tflite_bind(
        reader, result,
        qv_tflite_rescale_by(reader, op, affine, rounding_of(reader, op), factor, clamp));
}

/* Makes the table for one value of the constant operand. */
typedef bool table_maker(struct tflite_reader *reader, const struct tflite_op *op, double constant,
                         struct qv_table *table);

static bool map_by_constant(struct tflite_reader *reader, const struct tflite_op *op,
                            table_maker *make)
{
    struct operand operands[2];
    if (!read_operands(reader, op, operands))
        return false;
    const struct operand *constant = &operands[operands[1].values != NULL];
    struct qv_table *tables = TFLITE_KEEP(reader, struct qv_table, constant->period);
    /* A byte has few values, and equal ones share their table. */
    const struct qv_table *made[256] = {0};
    bool bytes = qv_tflite_is(constant->tensor, TFLITE_BYTES);
    for (size_t i = 0; tables && i < constant->period; i++) {
        size_t slot = bytes ? (uint8_t)(int)constant->values[i] : 0;
        if (bytes && made[slot])
            tables[i] = *made[slot];
        else if (!make(reader, op, constant->values[i], &tables[i]))
            return false;
        made[slot] = &tables[i];
    }
    qv_id source = operands[operands[1].values == NULL].node;
    return qv_tflite_bind(reader, op->outputs[0],
                          qv_tflite_map(reader, op, source, tables, constant->period));
}

/* These two compare stored values, whatever the scales. */
static bool make_floor(struct tflite_reader *reader, const struct tflite_op *op, double constant,
                       struct qv_table *table)
{
    return qv_tflite_clip_table(reader, op, (struct qv_range){constant, INFINITY}, table);
}

static bool make_ceiling(struct tflite_reader *reader, const struct tflite_op *op, double constant,
                         struct qv_table *table)
{
    return qv_tflite_clip_table(reader, op, (struct qv_range){-INFINITY, constant}, table);
}

bool qv_tflite_maximum(struct tflite_reader *reader, const struct tflite_op *op)
{
    return map_by_constant(reader, op, make_floor);
}

bool qv_tflite_minimum(struct tflite_reader *reader, const struct tflite_op *op)
{
    return map_by_constant(reader, op, make_ceiling);
}

static bool make_slope(struct tflite_reader *reader, const struct tflite_op *op, double constant,
                       struct qv_table *table)
{
    const struct tflite_tensor *input = op->inputs[0];
    const struct tflite_tensor *alpha = op->inputs[1];
    if (input->type == TFLITE_FLOAT32)
        return qv_tflite_leaky_lines(reader, constant, table);
    bool narrow = qv_tflite_narrow(reader, op, TFLITE_IN_REFERENCE);
    double scale = op->outputs[0]->scale;
    struct tflite_leak leak = {
        .above = qv_tflite_ratio(input->scale, scale, narrow),
        .below = qv_tflite_ratio((double)input->scale * alpha->scale, scale, narrow),
        .weight = constant - alpha->zero};
    return qv_tflite_leaky_steps(reader, op, leak, table);
}

bool qv_tflite_prelu(struct tflite_reader *reader, const struct tflite_op *op)
{
    return map_by_constant(reader, op, make_slope);
}
