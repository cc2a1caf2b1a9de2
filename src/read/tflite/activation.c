/* Activation functions that are operators of their own. Each is one table. */
#include "ir/fixed.h"
#include "read/tflite/reader.h"

enum { LEAKY_ALPHA };

static bool clip_to(struct tflite_reader *reader, const struct tflite_op *op, struct qv_range range)
{
    return qv_tflite_set_shape(reader, op->outputs[0], &op->inputs[0]->shape) &&
           qv_tflite_bind(reader, op->outputs[0],
                          qv_tflite_clip(reader, op, op->inputs[0]->node, range));
}

static bool lower_relu(struct tflite_reader *reader, const struct tflite_op *op,
                       struct qv_range real)
{
    const struct tflite_tensor *result = op->outputs[0];
    if (result->type == TFLITE_FLOAT32)
        return clip_to(reader, op, real);
    double factor = qv_tflite_ratio(op->inputs[0]->scale, result->scale,
                                    qv_tflite_narrow(reader, op, TFLITE_IN_BOTH));
    return qv_tflite_requantise(reader, op, factor, qv_tflite_stored_range(result, real));
}

bool qv_tflite_relu(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_relu(reader, op, (struct qv_range){0, INFINITY});
}

/* TFLite Micro clamps in the input's units, and does not rescale to those of the result. */
bool qv_tflite_relu6(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct qv_range real = {0, 6};
    if (!qv_tflite_on_micro(reader, op))
        return lower_relu(reader, op, real);
    return clip_to(reader, op, qv_tflite_stored_range(op->inputs[0], real));
}

bool qv_tflite_relu_n1_to_1(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_relu(reader, op, (struct qv_range){-1, 1});
}

bool qv_tflite_relu_0_to_1(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_relu(reader, op, (struct qv_range){0, 1});
}

bool qv_tflite_leaky_lines(struct tflite_reader *reader, double slope, struct qv_table *table)
{
    static const double zeros[2] = {0};
    double *slopes = TFLITE_KEEP(reader, double, 2);
    if (!slopes)
        return false;
    slopes[0] = slope;
    slopes[1] = 1;
    *table = (struct qv_table){.pieces = 2, .threshold = zeros, .level = zeros, .slope = slopes};
    return true;
}

struct leaky {
    int32_t zero;
    double weight;
    struct qv_rule above, below;
};

static double leak_step(const void *context, double x)
{
    const struct leaky *leaky = context;
    x -= leaky->zero;
    return x >= 0 ? qv_rule_apply(&leaky->above, x)
                  : qv_rule_apply(&leaky->below, x * leaky->weight);
}

bool qv_tflite_leaky_steps(struct tflite_reader *reader, const struct tflite_op *op,
                           struct tflite_leak leak, struct qv_table *table)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct qv_range range = qv_type_range(qv_tflite_type(input));
    struct leaky leaky = {.zero = input->zero, .weight = leak.weight};
    return qv_tflite_rule(reader, op, QV_ROUND_DOUBLE, leak.above, range, &leaky.above) &&
           qv_tflite_rule(reader, op, QV_ROUND_DOUBLE, leak.below, range, &leaky.below) &&
           qv_tflite_check_shift(reader, input, 1, &leaky.above) &&
           qv_tflite_check_shift(reader, input, leak.weight, &leaky.below) &&
           qv_table_from_values(table, leak_step, &leaky, range, &reader->graph->arena,
                                reader->error);
}

bool qv_tflite_leaky_relu(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_tensor *input = op->inputs[0];
    float alpha = qv_flat_float(op->options, LEAKY_ALPHA);
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (!table)
        return false;
    if (input->type == TFLITE_FLOAT32)
        return qv_tflite_leaky_lines(reader, alpha, table) && qv_tflite_apply(reader, op, table);
    if (!(alpha >= 0))
        return qv_fail(reader->error, "a negative slope on quantized values is not supported");
    float scale = op->outputs[0]->scale;
    bool narrow = qv_tflite_narrow(reader, op, TFLITE_IN_BOTH);
    struct tflite_leak leak = {.above = qv_tflite_ratio(input->scale, scale, narrow),
                               .below =
                                   qv_tflite_ratio((double)input->scale * alpha, scale, narrow),
                               .weight = 1};
    return qv_tflite_leaky_steps(reader, op, leak, table) && qv_tflite_apply(reader, op, table);
}

struct sigmoid {
    const struct tflite_op *op;
    bool tanh;
    struct qv_rule rule; /* to 27 fractional bits */
};

/* TFLite fills a table from the float32 function. `call` is what its expf or tanhf gave. */
static double float_entry(const struct sigmoid *sigmoid, float call)
{
    const struct tflite_tensor *result = sigmoid->op->outputs[0];
    float y = sigmoid->tanh ? call : 1 / (1 + call);
    struct qv_range range = qv_type_range(qv_tflite_type(result));
    return qv_clamp((double)roundf(y * (1 / result->scale)) + result->zero, range.lower,
                    range.upper);
}

/* C libraries differ in the last places of these functions, so an entry beside a rounding boundary
 * may go either way. It is then this machine's entry, moved DOUBT towards the other one. */
#define LIBRARY_ERROR (4 * FLT_EPSILON)
#define DOUBT (31.0 / 64)
#define DOUBT_BAND (1.0 / 16)

static double float_sigmoid(const void *context, double stored)
{
    const struct sigmoid *sigmoid = context;
    const struct tflite_tensor *input = sigmoid->op->inputs[0];
    float x = input->scale * (float)(stored - input->zero);
    double exact = sigmoid->tanh ? tanh((double)x) : exp(-(double)x);
    double own = float_entry(sigmoid, sigmoid->tanh ? tanhf(x) : expf(-x));
    for (int side = -1; side <= 1; side += 2) {
        double other = float_entry(sigmoid, (float)(exact * (1 + side * (double)LIBRARY_ERROR)));
        if (other != own)
            return own + copysign(DOUBT, other - own);
    }
    return own;
}

/* Rounds the entries after a band, which takes only those in doubt across a boundary. */
static bool apply_in_doubt(struct tflite_reader *reader, const struct tflite_op *op,
                           struct qv_table *table)
{
    static const double one = 1;
    const struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    if (!qv_tflite_varies(input) || input->head)
        return qv_fail(reader->error, "an entry of its table depends on the device's C library, "
                                      "which is not supported on a constant or after a softmax");
    struct qv_table *rounding = TFLITE_KEEP(reader, struct qv_table, 1);
    if (!rounding || !qv_tflite_set_shape(reader, result, &input->shape))
        return false;
    struct qv_range range = qv_type_range(qv_tflite_type(result));
    rounding->rule = (struct qv_rule){.rounding = QV_ROUND_QUANT_EVEN,
                                      .scale = 1,
                                      .low = (int32_t)range.lower,
                                      .high = (int32_t)range.upper};
    struct qv_term term =
        qv_term_each(qv_tflite_map(reader, op, input->node, table, 1), input->size, 1, &one);
    qv_id blurred = qv_tflite_sum(
        reader, op, false, (struct qv_affine){.term_count = 1, .terms = &term, .band = DOUBT_BAND});
    return qv_tflite_bind(reader, result, qv_tflite_map(reader, op, blurred, rounding, 1));
}

/* TFLite Micro works in fixed point, and takes the usual scale of the result for granted. */
static double fixed_sigmoid(const void *context, double stored)
{
    const struct sigmoid *sigmoid = context;
    double difference = stored - sigmoid->op->inputs[0]->zero;
    if (fabs(difference) >= (15 << 27) >> sigmoid->rule.exponent)
        return difference < 0 ? INT8_MIN : INT8_MAX;
    int64_t x = qv_rule_apply(&sigmoid->rule, difference);
    int64_t y = sigmoid->tanh ? qv_rule_shift(qv_fixed_tanh(x), 24)
                              : qv_rule_shift(qv_fixed_logistic(x), 23) + INT8_MIN;
    return qv_clamp((double)y, INT8_MIN, INT8_MAX);
}

static bool lower_sigmoid(struct tflite_reader *reader, const struct tflite_op *op, bool tanh)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct sigmoid sigmoid = {
        op, tanh, {.rounding = QV_ROUND_DOUBLE, .low = INT32_MIN, .high = INT32_MAX}};
    bool fixed = qv_tflite_on_micro(reader, op);
    if (fixed &&
        !(qv_rule_set_factor(&sigmoid.rule, input->scale * 0x1p27) && input->scale >= 0x1p-28))
        return qv_fail(reader->error, "its input needs a scale from 2^-28 to below 8");
    struct qv_table *table =
        qv_tflite_tabulate(reader, input, fixed ? fixed_sigmoid : float_sigmoid, &sigmoid);
    for (size_t k = 0; table && k < table->pieces; k++)
        if (table->level[k] != floor(table->level[k]))
            return apply_in_doubt(reader, op, table);
    return qv_tflite_apply(reader, op, table);
}

bool qv_tflite_logistic(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_sigmoid(reader, op, false);
}

bool qv_tflite_tanh(struct tflite_reader *reader, const struct tflite_op *op)
{
    return lower_sigmoid(reader, op, true);
}

/* x * relu6(x + 3) / 6 in 16 bits: `line` takes x to the result's scale, `gate` takes 3 to 2^15. */
struct swish {
    int32_t zero;
    struct qv_rule line, gate;
};

static int64_t saturate(int64_t x)
{
    return x < INT16_MIN ? INT16_MIN : x > INT16_MAX ? INT16_MAX : x;
}

static double swish_step(const void *context, double stored)
{
    const struct swish *swish = context;
    int64_t x = ((int64_t)stored - swish->zero) * 128;
    int exponent = swish->gate.exponent;
    int64_t gate = exponent > 0 ? saturate(x * (1 << (exponent - 1))) : x;
    gate = qv_rule_high(gate, qv_tflite_shorten(swish->gate.multiplier));
    gate = exponent > 0 ? saturate(2 * gate) : qv_rule_shift(gate, -exponent);
    int64_t line = qv_rule_high(x, qv_tflite_shorten(swish->line.multiplier));
    int64_t product = ((gate + (1 << 15)) >> 1) * line / (1 << 15);
    return qv_clamp((double)(qv_rule_shift(product, -swish->line.exponent) + swish->line.zero),
                    swish->line.low, swish->line.high);
}

bool qv_tflite_hard_swish(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct qv_range range = qv_type_range(qv_tflite_type(input));
    struct swish swish = {.zero = input->zero};
    double fine = input->scale / 128;
    bool narrow = qv_tflite_narrow(reader, op, TFLITE_IN_BOTH);
    if (!qv_tflite_rule(reader, op, QV_ROUND_DOUBLE,
                        qv_tflite_ratio(fine, op->outputs[0]->scale, narrow), range, &swish.line) ||
        !qv_tflite_rule(reader, op, QV_ROUND_DOUBLE, qv_tflite_ratio(fine, 3.0 / 32768, narrow),
                        range, &swish.gate))
        return false;
    if (swish.line.exponent > 0 || swish.line.exponent < -15 || swish.gate.exponent < -15)
        return qv_fail(reader->error, "its scales are out of range for 16-bit arithmetic");
    return qv_tflite_apply(reader, op, qv_tflite_tabulate(reader, input, swish_step, &swish));
}
