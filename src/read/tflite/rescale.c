/* From an integer sum to a stored value: multipliers, clamps and the room that they need. */
#include "read/tflite/reader.h"

bool qv_tflite_check_units(struct tflite_reader *reader, const struct tflite_tensor *tensor)
{
    if (!qv_tflite_is(tensor, TFLITE_QUANTISED))
        return true;
    if (!(tensor->scale > 0 && isfinite(tensor->scale)))
        return qv_fail(reader->error, "tensor '%s' needs a positive scale, and has %g",
                       tensor->name, tensor->scale);
    return tensor->type != TFLITE_INT16 || tensor->zero == 0 ||
           qv_fail(reader->error, "int16 tensor '%s' needs a zero point of 0", tensor->name);
}

struct qv_range qv_tflite_stored_range(const struct tflite_tensor *tensor, struct qv_range real)
{
    if (tensor->type == TFLITE_FLOAT32)
        return real;
    struct qv_range type = qv_type_range(qv_tflite_type(tensor));
    double lower = tensor->zero + (double)roundf((float)real.lower / tensor->scale);
    double upper = tensor->zero + (double)roundf((float)real.upper / tensor->scale);
    return qv_range_meet(type, (struct qv_range){lower, upper});
}

bool qv_tflite_activation(struct tflite_reader *reader, const struct tflite_op *op, int field,
                          struct qv_range *range)
{
    /* NONE, RELU, RELU_N1_TO_1, RELU6 */
    static const struct qv_range ranges[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {-1, 1}, {0, 6}};
    int code = qv_tflite_flag(op, field);
    if ((size_t)code >= QV_COUNT(ranges))
        return qv_fail(reader->error,
                       "fused activation %d is not supported; RELU, RELU6 and "
                       "RELU_N1_TO_1 are",
                       code);
    *range = qv_tflite_stored_range(op->outputs[0], ranges[code]);
    return true;
}

enum qv_rounding qv_tflite_rounding(const struct tflite_reader *reader)
{
    return reader->graph->runtime == QV_CMSIS_NN_SINGLE ? QV_ROUND_SINGLE : QV_ROUND_DOUBLE;
}

bool qv_tflite_narrow(const struct tflite_reader *reader, const struct tflite_op *op,
                      enum tflite_kernels narrow)
{
    if (!qv_tflite_on_micro(reader, op))
        return narrow & TFLITE_IN_REFERENCE;
    return narrow & TFLITE_IN_MICRO && reader->graph->runtime != QV_TFLITE_MICRO_F64;
}

double qv_tflite_ratio(double a, double b, bool narrow)
{
    return narrow ? (float)a / (float)b : a / b;
}

bool qv_tflite_rule(struct tflite_reader *reader, const struct tflite_op *op,
                    enum qv_rounding rounding, double factor, struct qv_range clamp,
                    struct qv_rule *rule)
{
    *rule = (struct qv_rule){.rounding = rounding,
                             .zero = op->outputs[0]->zero,
                             .low = (int32_t)clamp.lower,
                             .high = (int32_t)clamp.upper};
    return qv_rule_set_factor(rule, factor) ||
           qv_fail(reader->error, "its scales give a factor of %g, which is out of range", factor);
}

/* The factor is below 2^exponent, and the rescaled sum must fit 32 bits. It needs one more where
 * CMSIS-NN keeps a bit for rounding once, or where the zero point could carry it over the edge. A
 * 64-bit sum is multiplied by 15 bits, so it has 48 at most. A factor that vanishes takes none. */
static int headroom(const struct qv_rule *rule, int bits)
{
    bool spare = rule->rounding == QV_ROUND_SINGLE || rule->multiplier > INT32_MAX - (1 << 16);
    int most = bits == 64 ? 48 : 32;
    int usable = rule->multiplier ? 32 - rule->exponent - spare : most;
    return bits - (usable < most ? usable : most);
}

qv_id qv_tflite_rescale(struct tflite_reader *reader, const struct tflite_op *op,
                        struct qv_affine affine, struct qv_table *tables, size_t period)
{
    for (size_t k = 0; k < period; k++)
        if (headroom(&tables[k].rule, affine.bits) > affine.headroom)
            affine.headroom = headroom(&tables[k].rule, affine.bits);
    return qv_tflite_map(reader, op, qv_tflite_sum(reader, op, true, affine), tables, period);
}

qv_id qv_tflite_rescale_by(struct tflite_reader *reader, const struct tflite_op *op,
                           struct qv_affine affine, enum qv_rounding rounding, double factor,
                           struct qv_range clamp)
{
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (!table || !qv_tflite_rule(reader, op, rounding, factor, clamp, &table->rule))
        return QV_NO_NODE;
    return qv_tflite_rescale(reader, op, affine, table, 1);
}

int32_t qv_tflite_shorten(int32_t multiplier)
{
    int64_t high = ((int64_t)multiplier + (1 << 15)) >> 16;
    return (int32_t)(high < INT16_MAX ? high : INT16_MAX) << 16;
}

bool qv_tflite_check_shift(struct tflite_reader *reader, const struct tflite_tensor *input,
                           double weight, const struct qv_rule *rule)
{
    double most =
        qv_range_magnitude(qv_type_range(qv_tflite_type(input))) + fabs((double)input->zero);
    return ldexp(most * fabs(weight), headroom(rule, 32)) < 0x1p31 ||
           qv_fail(reader->error, "its scales give a factor of %g, which overflows 32 bits",
                   qv_rule_slope(rule));
}
