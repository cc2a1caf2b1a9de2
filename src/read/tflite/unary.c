/* Conversions between types, and the softmax. */
#include "read/tflite/reader.h"

enum { SOFTMAX_BETA };

/* Two tables in turn, the first of which may be absent. */
struct chain {
    const struct qv_table *first, *second;
};

static double apply_chain(const void *context, double x)
{
    const struct chain *chain = context;
    return qv_table_apply(chain->second, chain->first ? qv_table_apply(chain->first, x, true) : x,
                          true);
}

/* Makes a table the last step of the softmax that gives `scores`. */
static bool extend_head(struct tflite_reader *reader, const struct qv_head *before,
                        struct qv_table *table, struct tflite_tensor *result)
{
    struct qv_arena *arena = &reader->graph->arena;
    struct qv_head *head = TFLITE_BORROW(reader, struct qv_head, 1);
    struct qv_table *after = TFLITE_KEEP(reader, struct qv_table, 1);
    bool integer = before->softmax != QV_SOFTMAX_FLOAT;
    if (!head || !after ||
        !qv_table_prepare(table, before->after ? before->after->integer : integer, arena,
                          reader->error))
        return false;
    *head = *before;
    head->after = after;
    result->head = head;
    struct chain chain = {before->after, table};
    struct qv_range domain = qv_head_results(before);
    return qv_table_from_monotone(after, apply_chain, &chain, domain, integer, arena,
                                  reader->error);
}

static bool fold_table(struct tflite_reader *reader, const struct tflite_op *op,
                       struct qv_table *table)
{
    struct tflite_tensor *input = op->inputs[0];
    const double *source = qv_tflite_values(reader, input);
    double *values = source ? TFLITE_BORROW(reader, double, input->size) : NULL;
    if (!values ||
        !qv_table_prepare(table, input->type != TFLITE_FLOAT32, &reader->scratch, reader->error))
        return false;
    for (size_t i = 0; i < input->size; i++) {
        if (!isfinite(source[i]))
            return qv_fail(reader->error, "constant '%s' is not finite", input->name);
        values[i] = qv_table_apply(table, source[i], true);
    }
    op->outputs[0]->values = values;
    return true;
}

bool qv_tflite_apply(struct tflite_reader *reader, const struct tflite_op *op,
                     struct qv_table *table)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    if (!table || !qv_tflite_set_shape(reader, result, &input->shape))
        return false;
    if (!qv_tflite_varies(input))
        return fold_table(reader, op, table);
    if (input->head)
        return extend_head(reader, input->head, table, result) &&
               qv_tflite_bind(reader, result, input->node);
    return qv_tflite_bind(reader, result, qv_tflite_map(reader, op, input->node, table, 1));
}

struct qv_table *qv_tflite_tabulate(struct tflite_reader *reader, const struct tflite_tensor *input,
                                    qv_scalar_function *function, const void *context)
{
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    bool made = table &&
                qv_table_from_values(table, function, context, qv_type_range(qv_tflite_type(input)),
                                     &reader->graph->arena, reader->error);
    return made ? table : NULL;
}

struct requantiser {
    int32_t zero;
    struct qv_rule rule;
};

static double requantise(const void *context, double x)
{
    const struct requantiser *requantiser = context;
    return qv_rule_apply(&requantiser->rule, x - requantiser->zero);
}

bool qv_tflite_requantise(struct tflite_reader *reader, const struct tflite_op *op, double factor,
                          struct qv_range clamp)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct requantiser requantiser = {.zero = input->zero};
    struct qv_rule *rule = &requantiser.rule;
    if (!qv_tflite_rule(reader, op, QV_ROUND_DOUBLE, factor, clamp, rule) ||
        !qv_tflite_check_shift(reader, input, 1, rule))
        return false;
    if (factor == 1 && input->origin == TFLITE_VARIABLE && input->zero == rule->zero)
        return qv_tflite_set_shape(reader, op->outputs[0], &input->shape) &&
               qv_tflite_bind(reader, op->outputs[0],
                              qv_tflite_clip(reader, op, input->node, clamp));
    if (factor == 1) {
        rule->zero -= input->zero;
        requantiser.zero = 0;
    }
    if (requantiser.zero != 0)
        return qv_tflite_apply(reader, op,
                               qv_tflite_tabulate(reader, input, requantise, &requantiser));
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (table)
        table->rule = *rule;
    return qv_tflite_apply(reader, op, table);
}

bool qv_tflite_quantize(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_tensor *input = op->inputs[0];
    const struct tflite_tensor *result = op->outputs[0];
    if (!qv_tflite_is(input, TFLITE_NUMBERS) || !qv_tflite_is(result, TFLITE_QUANTISED) ||
        input->scales.count > 1 || result->scales.count != 1)
        return qv_fail(reader->error, "it needs one scale, and a result of int8, uint8 or int16");
    struct qv_range clamp = qv_type_range(qv_tflite_type(result));
    if (input->type != TFLITE_FLOAT32)
        return qv_tflite_requantise(reader, op, (double)input->scale / result->scale, clamp);
    if (input->node == 0 && !input->head) {
        reader->graph->input.scale = result->scale;
        reader->graph->input.zero = result->zero;
    }
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (table)
        table->rule = (struct qv_rule){.rounding = QV_ROUND_QUANT_AWAY,
                                       .scale = result->scale,
                                       .zero = result->zero,
                                       .low = (int32_t)clamp.lower,
                                       .high = (int32_t)clamp.upper};
    return qv_tflite_apply(reader, op, table);
}

static double dequantise(const void *context, double x)
{
    const struct tflite_tensor *tensor = context;
    return tensor->scale * (float)(x - tensor->zero);
}

/* Weights are stored as float16, or with a scale for each index of one axis. */
static bool dequantise_constant(struct tflite_reader *reader, const struct tflite_op *op)
{
    struct tflite_tensor *input = op->inputs[0];
    const double *stored = qv_tflite_values(reader, input);
    op->outputs[0]->values = stored;
    if (!stored || input->type == TFLITE_FLOAT16)
        return stored && qv_tflite_stand_in(reader, "float16 weights");
    size_t count = input->scales.count;
    size_t axis = (size_t)input->quantised_axis;
    if (!qv_tflite_is(input, TFLITE_QUANTISED | 1 << TFLITE_INT4) || !count ||
        (count > 1 && (axis >= input->shape.rank || input->shape.axis[axis] != count)))
        return qv_fail(reader->error, "the type or scales of '%s' do not suit it", input->name);
    size_t run = 1;
    for (size_t k = axis + 1; count > 1 && k < input->shape.rank; k++)
        run *= input->shape.axis[k];
    double *values = TFLITE_BORROW(reader, double, input->size);
    for (size_t i = 0; values && i < input->size; i++) {
        size_t channel = i / run % count;
        double zero = (double)qv_flat_integer_at(input->zeros, channel % input->zeros.count);
        values[i] = qv_flat_float_at(input->scales, channel) * (float)(stored[i] - zero);
    }
    op->outputs[0]->values = values;
    return values != NULL;
}

bool qv_tflite_dequantize(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_tensor *input = op->inputs[0];
    if (input->type == TFLITE_FLOAT32 || op->outputs[0]->type != TFLITE_FLOAT32)
        return qv_fail(reader->error, "it needs a quantized input and a float32 result");
    if (!qv_tflite_varies(input))
        return qv_tflite_set_shape(reader, op->outputs[0], &input->shape) &&
               dequantise_constant(reader, op);
    if (op->outputs[0] == reader->outputs[0]) {
        reader->graph->output.scale = input->scale;
        reader->graph->output.zero = input->zero;
    }
    return qv_tflite_apply(reader, op, qv_tflite_tabulate(reader, input, dequantise, input));
}

static bool set_int8_rate(struct tflite_reader *reader, double rate, struct qv_head *head)
{
    double factor = qv_min(rate * 0x1p26, 0x1p31 - 1);
    if (!(rate > 0 && factor > 1))
        return qv_fail(reader->error, "beta times the input's scale must be above 2^-26");
    /* The exponent may reach 31, which no rule has. */
    struct qv_rule halved = {0};
    qv_rule_set_factor(&halved, factor / 2);
    head->softmax = QV_SOFTMAX_INT8;
    head->multiplier = halved.multiplier;
    head->exponent = halved.exponent + 1;
    return true;
}

/* A distance of 10 below the top logit becomes 65535. */
static bool set_int16_rate(struct tflite_reader *reader, const struct tflite_op *op, double rate,
                           struct qv_head *head)
{
    bool narrow = qv_tflite_narrow(reader, op, TFLITE_IN_REFERENCE);
    struct qv_rule rule = {0};
    if (!qv_rule_set_factor(&rule, (narrow ? (float)rate : rate) / (10.0 / 65535)))
        return qv_fail(reader->error, "beta times the input's scale is out of range");
    /* Without a right shift, rounding once and rounding twice are the same. */
    if (rule.exponent < 0 && qv_tflite_rounding(reader) == QV_ROUND_SINGLE)
        return qv_fail(reader->error,
                       "so fine an input scale is not supported with single rounding");
    head->softmax = qv_tflite_on_micro(reader, op) ? QV_SOFTMAX_INT16 : QV_SOFTMAX_INT16_F64;
    head->multiplier = rule.multiplier;
    head->exponent = rule.exponent;
    return true;
}

bool qv_tflite_softmax(struct tflite_reader *reader, const struct tflite_op *op)
{
    const struct tflite_tensor *input = op->inputs[0];
    struct tflite_tensor *result = op->outputs[0];
    float beta = qv_flat_float(op->options, SOFTMAX_BETA);
    struct qv_head *head = TFLITE_BORROW(reader, struct qv_head, 1);
    if (!head || !qv_tflite_set_shape(reader, result, &input->shape))
        return false;
    head->width = input->shape.rank ? input->shape.axis[input->shape.rank - 1] : 1;
    result->head = head;
    result->node = input->node;
    if (input->type == TFLITE_FLOAT32) {
        head->softmax = QV_SOFTMAX_FLOAT;
        head->beta = beta;
        return true;
    }
    double rate = (double)beta * input->scale;
    if (input->type == TFLITE_INT16)
        return set_int16_rate(reader, op, rate, head);
    if (!set_int8_rate(reader, rate, head))
        return false;
    if (input->type == TFLITE_INT8)
        return true;
    struct qv_table unsign = {
        .rule = {.rounding = QV_ROUND_DIVIDE, .multiplier = 1, .zero = 128, .high = UINT8_MAX}};
    return extend_head(reader, head, &unsign, result);
}
