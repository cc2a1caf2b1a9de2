/* Constants, and the operators that exporters use on them to work out shapes. */
#include "read/onnx/reader.h"

#include <string.h>

bool qv_onnx_constant_node(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    if (reader->node->n_attribute != 1)
        return refuse(reader, "it needs exactly one value");
    const Onnx__AttributeProto *given = reader->node->attribute[0];
    if (!strcmp(given->name, "value"))
        return given->t ? qv_onnx_tensor(reader, given->t, value)
                        : refuse(reader, "its value is not a tensor");
    bool whole = strstr(given->name, "int") != NULL;
    struct qv_shape shape = {given->name[strlen(given->name) - 1] == 's',
                             {whole ? given->n_ints : given->n_floats}};
    double *data = qv_onnx_constant(reader, whole ? TYPE_INT64 : TYPE_FLOAT, &shape, value);
    for (size_t i = 0; data && i < value->size; i++)
        if (whole)
            data[i] = (double)(shape.rank ? given->ints[i] : given->i);
        else
            data[i] = shape.rank ? given->floats[i] : given->f;
    return data != NULL;
}

static size_t clamped_axis(int64_t axis, size_t rank)
{
    return (size_t)qv_clamp((double)(axis < 0 ? axis + (int64_t)rank : axis), 0, (double)rank);
}

bool qv_onnx_shape(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    struct qv_shape of = value->shape;
    size_t start = clamped_axis(qv_onnx_int(reader, "start", 0), of.rank);
    size_t end = clamped_axis(qv_onnx_int(reader, "end", QV_MOST_AXES), of.rank);
    struct qv_shape shape = {1, {end > start ? end - start : 0}};
    double *data = qv_onnx_constant(reader, TYPE_INT64, &shape, value);
    for (size_t i = 0; data && i < value->size; i++)
        data[i] = (double)of.axis[start + i];
    return data != NULL;
}

bool qv_onnx_constant_of_shape(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    static const double zero = 0;
    const Onnx__AttributeProto *given = qv_onnx_attribute(reader, "value");
    struct integers sizes;
    struct qv_shape shape;
    *value = qv_onnx_scalar(&zero);
    if (given && given->t && !qv_onnx_tensor(reader, given->t, value))
        return false;
    if (value->size != 1)
        return refuse(reader, "its value must be one number");
    value->shape.rank = 0;
    return qv_onnx_integers(reader, NULL, 0, &sizes) &&
           qv_onnx_shape_from(reader, &sizes, &shape) && qv_onnx_stretch(reader, value, &shape);
}

/* Reads all the inputs as constants of one shape, and makes room for a result. */
static double *operands(struct reader *reader, struct value *operand, size_t count,
                        struct value *result)
{
    struct qv_shape shape = {0};
    for (size_t k = 0; k < count; k++)
        if (!qv_onnx_constant_input(reader, k, &operand[k]) ||
            !qv_onnx_broadcast(&reader->lowering, &shape, &operand[k].shape, &shape))
            return NULL;
    for (size_t k = 0; k < count; k++)
        if (!qv_onnx_stretch(reader, &operand[k], &shape))
            return NULL;
    return qv_onnx_constant(reader, operand->type, &shape, result);
}

static double fold(enum folded kind, double a, double b)
{
    switch (kind) {
    case FOLDED_POWER:
        return b == 0.5 ? sqrt(a) : pow(a, b);
    case FOLDED_ROOT:
        return sqrt(a);
    case FOLDED_RECIPROCAL:
        return 1 / a;
    default:
        return a == b;
    }
}

bool qv_onnx_folded(struct reader *reader, struct value *value, int variant)
{
    struct value operand[2];
    size_t count = variant == FOLDED_POWER || variant == FOLDED_EQUAL ? 2 : 1;
    double *data = operands(reader, operand, count, value);
    if (!data || !qv_onnx_spend(&reader->lowering, 8 * (double)value->size))
        return false;
    if (variant == FOLDED_EQUAL)
        value->type = TYPE_BOOL;
    else if (!type_float(value->type))
        return refuse(reader, "it is supported on floats, not on integer tensors");
    for (size_t i = 0; i < value->size; i++) {
        double result = fold(variant, operand[0].data[i], operand[count - 1].data[i]);
        data[i] = narrow(result, value->type == TYPE_FLOAT && !reader->lowering.ideal);
    }
    return true;
}

/* A comparison that picks one of two small whole numbers, as a sign often is. */
static bool choose(struct reader *reader, struct value *condition)
{
    struct value yes, no;
    if (!qv_onnx_constant_input(reader, 1, &yes) || !qv_onnx_constant_input(reader, 2, &no))
        return false;
    if (condition->type != TYPE_BOOL || yes.type != no.type || yes.size != 1 || no.size != 1 ||
        !(fabs(yes.data[0]) + fabs(no.data[0]) <= 0x1p24) ||
        qv_min(qv_onnx_grain(yes.data[0]), qv_onnx_grain(no.data[0])) < 1)
        return refuse(reader, "on an activation it is supported between two whole numbers");
    struct step rise = {STEP_MULTIPLY, .a = list_of(yes.data[0] - no.data[0])};
    struct step base = {STEP_ADD, .a = list_of(no.data[0])};
    condition->type = yes.type;
    return qv_onnx_push(&reader->lowering, condition, rise) &&
           qv_onnx_push(&reader->lowering, condition, base);
}

bool qv_onnx_where(struct reader *reader, struct value *value, int variant)
{
    (void)variant;
    if (!value->data)
        return choose(reader, value);
    struct value operand[3];
    double *data = operands(reader, operand, 3, value);
    if (!data)
        return false;
    if (operand[1].type != operand[2].type)
        return refuse(reader, "its operands differ in type");
    value->type = operand[1].type;
    for (size_t i = 0; i < value->size; i++)
        data[i] = operand[operand[0].data[i] != 0 ? 1 : 2].data[i];
    return true;
}
