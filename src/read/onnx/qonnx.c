/* QONNX's quantisers, as the float operations that the qonnx package's executor runs. */
#include "read/onnx/reader.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

void qv_onnx_note_quantiser(struct reader *reader, const struct value *value,
                            const struct value *scale, const struct value *zero)
{
    struct qv_port *port = &reader->lowering.graph->input;
    if (value->data || value->sum || value->node || port->scale != 0 || scale->size != 1 ||
        zero->size != 1 || qv_onnx_chain_period(&value->chain, 1) != 1)
        return;
    for (size_t k = 0; k < value->chain.count; k++)
        if (step_rounds(&value->chain.steps[k]))
            return;
    struct line line = qv_onnx_chain_line(&value->chain, 0, (struct line){.slope = 1});
    double step = scale->data[0] / line.slope;
    double origin = zero->data[0] + line.offset / scale->data[0];
    if (step > 0 && isfinite(step) && isfinite(origin)) {
        port->scale = step;
        port->zero = origin;
    }
}

static bool rounding_mode(struct reader *reader, const char *otherwise, enum operation *operation)
{
    static const struct {
        const char *name;
        enum operation operation;
    } modes[] = {
        {"ROUND", STEP_HALF_EVEN},      {"HALF_EVEN", STEP_HALF_EVEN},  {"CEIL", STEP_CEIL},
        {"FLOOR", STEP_FLOOR},          {"UP", STEP_OUTWARD},           {"DOWN", STEP_INWARD},
        {"HALF_UP", STEP_HALF_OUTWARD}, {"HALF_DOWN", STEP_HALF_INWARD}};
    const char *name = qv_onnx_text(reader, "rounding_mode", otherwise);
    for (size_t k = 0; k < QV_COUNT(modes); k++)
        if (!strcasecmp(name, modes[k].name)) {
            *operation = modes[k].operation;
            return true;
        }
    return refuse(reader, "rounding_mode=%s is not supported", name);
}

static bool bit_width(struct reader *reader, size_t k, int *bits)
{
    double given = 0;
    if (!qv_onnx_number_input(reader, k, &given))
        return false;
    if (!(given >= 1 && given <= 64 && given == floor(given)))
        return refuse(reader, "a bit width of %g is not a whole number from 1 to 64", given);
    *bits = (int)given;
    return true;
}

static struct step clip_to_bits(const struct reader *reader, int bits, int64_t narrow_otherwise)
{
    double spared = qv_onnx_int(reader, "narrow", narrow_otherwise) != 0;
    bool is_signed = qv_onnx_int(reader, "signed", 1);
    double low = is_signed ? -ldexp(1, bits - 1) + spared : 0;
    double high = is_signed ? ldexp(1, bits - 1) - 1 : ldexp(1, bits) - 1 - spared;
    return (struct step){STEP_CLIP, list_of(low), list_of(high), .quantises = true};
}

/* x / scale + zero */
static bool to_levels(struct reader *reader, struct value *value, struct value *scale,
                      struct value *zero)
{
    if (!qv_onnx_constant_input(reader, 1, scale) || !qv_onnx_constant_input(reader, 2, zero))
        return false;
    if (value->type != TYPE_FLOAT)
        return refuse(reader, "it takes float32");
    qv_onnx_note_quantiser(reader, value, scale, zero);
    return qv_onnx_push_quantising(&reader->lowering, value, STEP_DIVIDE, scale) &&
           qv_onnx_push_quantising(&reader->lowering, value, STEP_ADD, zero);
}

bool qv_onnx_from_levels(struct reader *reader, struct value *value, const struct value *scale,
                         const struct value *zero)
{
    struct lowering *lowering = &reader->lowering;
    struct value minus = *zero;
    minus.fresh = false;
    minus.type = TYPE_DOUBLE;
    return qv_onnx_push(lowering, &minus, (struct step){STEP_MULTIPLY, .a = list_of(-1)}) &&
           qv_onnx_push_with(lowering, value, (struct step){STEP_ADD, .dequantises = true}, &minus,
                             NULL) &&
           qv_onnx_push_with(lowering, value, (struct step){STEP_MULTIPLY, .dequantises = true},
                             scale, NULL);
}

bool qv_onnx_quant(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct value scale, zero;
    enum operation rounding;
    int bits;
    if (!rounding_mode(reader, "ROUND", &rounding) || !bit_width(reader, 3, &bits) ||
        !to_levels(reader, value, &scale, &zero))
        return false;
    if (bits == 1 && qv_onnx_int(reader, "signed", 1))
        rounding = STEP_BIPOLAR;
    else if (!qv_onnx_push(&reader->lowering, value, clip_to_bits(reader, bits, 1)))
        return false;
    return qv_onnx_push_quantising(&reader->lowering, value, rounding, NULL) &&
           qv_onnx_from_levels(reader, value, &scale, &zero);
}

bool qv_onnx_bipolar_quant(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    static const double nothing = 0;
    struct value zero = qv_onnx_scalar(&nothing);
    struct value scale;
    if (value->type != TYPE_FLOAT)
        return refuse(reader, "it takes float32");
    return qv_onnx_constant_input(reader, 1, &scale) &&
           qv_onnx_push_quantising(&reader->lowering, value, STEP_BIPOLAR, NULL) &&
           qv_onnx_from_levels(reader, value, &scale, &zero);
}

/* The first version drops the bits by which two widths differ. The second, which has six inputs,
 * drops those by which two scales differ, and clips. */
bool qv_onnx_trunc(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct lowering *lowering = &reader->lowering;
    bool second = reader->node->n_input > 5;
    struct value scale, zero, after;
    enum operation rounding;
    int bits_in, bits_out;
    if (!rounding_mode(reader, "FLOOR", &rounding) || !bit_width(reader, 3, &bits_in) ||
        !bit_width(reader, 4 + second, &bits_out) || !to_levels(reader, value, &scale, &zero) ||
        !qv_onnx_push_quantising(&reader->lowering, value, STEP_HALF_EVEN, NULL))
        return false;
    struct step drop = {STEP_DIVIDE, list_of(ldexp(1, bits_in - bits_out)), .quantises = true};
    if (!second)
        return qv_onnx_push(lowering, value, drop) &&
               qv_onnx_push_quantising(&reader->lowering, value, rounding, NULL) &&
               qv_onnx_from_levels(reader, value, &scale, &zero);
    if (!qv_onnx_constant_input(reader, 4, &after))
        return false;
    if (scale.size != 1 || after.size != 1)
        return refuse(reader, "it is supported with one scale for the whole tensor");
    drop.a = list_of(exp2(rint(log2(after.data[0] / scale.data[0]))));
    return qv_onnx_push(lowering, value, drop) &&
           qv_onnx_push(lowering, value, clip_to_bits(reader, bits_out, 0)) &&
           qv_onnx_push_quantising(&reader->lowering, value, rounding, NULL) &&
           qv_onnx_push(lowering, &zero, drop) && qv_onnx_from_levels(reader, value, &after, &zero);
}

static size_t channel_axis(struct reader *reader, size_t rank)
{
    const char *layout = qv_onnx_text(reader, "data_layout", "");
    const char *channel = strchr(layout, 'C');
    return channel ? (size_t)(channel - layout) : !*layout && rank == 3 ? 2 : 1;
}

bool qv_onnx_multi_threshold(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct lowering *lowering = &reader->lowering;
    struct value thresholds;
    struct value rows = {0};
    if (!qv_onnx_constant_input(reader, 1, &thresholds))
        return false;
    if (thresholds.shape.rank != 2 || !thresholds.size || value->type != TYPE_FLOAT)
        return refuse(reader, "it takes float32, and thresholds of shape [channels, steps]");
    size_t length = thresholds.shape.axis[1];
    double *sorted = TAKE(lowering, double, thresholds.size);
    double *row = qv_onnx_constant(reader, TYPE_INT64,
                                   &(struct qv_shape){1, {thresholds.size / length}}, &rows);
    if (!sorted || !row || !qv_onnx_spend(lowering, 32 * (double)thresholds.size))
        return false;
    for (size_t i = 0; i < thresholds.size; i++)
        sorted[i] = isnan(thresholds.data[i]) ? INFINITY : thresholds.data[i];
    for (size_t i = 0; i < rows.size; i++) {
        qsort(sorted + i * length, length, sizeof *sorted, qv_compare_doubles);
        row[i] = (double)i;
    }
    struct step count = {STEP_THRESHOLDS, .thresholds = sorted, .row_length = length};
    struct step scale = {STEP_MULTIPLY, .a = list_of(qv_onnx_float(reader, "out_scale", 1))};
    struct step bias = {STEP_ADD, .a = list_of(qv_onnx_float(reader, "out_bias", 0))};
    return qv_onnx_along(reader, &rows, value, channel_axis(reader, value->shape.rank)) &&
           qv_onnx_push_with(lowering, value, count, &rows, NULL) &&
           qv_onnx_push(lowering, value, scale) && qv_onnx_push(lowering, value, bias);
}
