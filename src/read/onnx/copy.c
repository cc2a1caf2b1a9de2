/* Operators that move elements without computing: each becomes one sum of sparse terms. */
#include "read/onnx/value.h"

bool qv_onnx_picking_term(struct lowering *lowering, const uint32_t *column, size_t size,
                          double weight, struct qv_term *term)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += column[i] != NO_ELEMENT;
    double *weights = qv_onnx_keep(lowering, count);
    uint32_t *row_start = (uint32_t *)qv_onnx_keep(lowering, size / 2 + 1);
    uint32_t *columns = (uint32_t *)qv_onnx_keep(lowering, count / 2 + 1);
    if (!weights || !row_start || !columns)
        return false;
    for (size_t i = 0, used = 0; i < size; row_start[++i] = (uint32_t)used)
        if (column[i] != NO_ELEMENT) {
            weights[used] = weight;
            columns[used++] = column[i];
        }
    *term = (struct qv_term){.weight = weights, .row_start = row_start, .column = columns};
    return true;
}

struct gathering {
    struct value *values;
    size_t count;
    const uint32_t *from;
    double fill;
    struct value *result;
};

static bool gather_constants(struct lowering *lowering, const struct gathering *gathering)
{
    const struct value *values = gathering->values;
    const double *all = values->data;
    if (gathering->count > 1) {
        size_t total = 0;
        for (size_t k = 0; k < gathering->count; k++)
            total += values[k].size;
        double *joined = TAKE(lowering, double, total);
        if (!joined)
            return false;
        all = joined;
        for (size_t k = 0; k < gathering->count; k++)
            for (size_t i = 0; i < values[k].size; i++)
                *joined++ = values[k].data[i];
    }
    struct value *result = gathering->result;
    double *data = TAKE(lowering, double, result->size);
    for (size_t i = 0; data && i < result->size; i++)
        data[i] = gathering->from[i] == NO_ELEMENT ? gathering->fill : all[gathering->from[i]];
    result->data = data;
    result->fresh = true;
    return data != NULL;
}

/* Integers stay integers under their scales, unless there are reals among the results. */
static bool settle_parts(struct lowering *lowering, const struct gathering *gathering,
                         bool *integer)
{
    bool keep_scales = gathering->fill == 0;
    *integer = gathering->fill == floor(gathering->fill) && fabs(gathering->fill) <= 0x1p24;
    for (struct value *value = gathering->values; value < gathering->values + gathering->count;
         value++) {
        if (value->data) {
            struct list all = {.period = value->size, .at = value->data};
            *integer &= qv_onnx_list_grain(&all) >= 1 &&
                        qv_range_magnitude(qv_onnx_list_range(&all)) <= 0x1p24;
            continue;
        }
        if (!qv_onnx_settle(lowering, value))
            return false;
        const struct chain *chain = &value->chain;
        keep_scales &= lowering->graph->nodes[value->node].integer &&
                       (!chain->count || chain->steps[chain->count - 1].operation != STEP_DIVIDE);
    }
    keep_scales &= *integer;
    for (struct value *value = gathering->values; value < gathering->values + gathering->count;
         value++) {
        if (!value->data && !keep_scales && !qv_onnx_settle_fully(lowering, value))
            return false;
        *integer &= value->data || lowering->graph->nodes[value->node].integer;
    }
    return true;
}

/* A sum of reals in which each element has one addend: nothing to round, and nothing to look for.
 */
static bool sum_of_copies(struct lowering *lowering, const struct addend *addends, size_t count,
                          bool integer, const struct list *bias, struct value *result)
{
    if (!qv_onnx_integer_sum(lowering, addends, count, 0, result) ||
        !qv_onnx_add_bias(lowering, result->sum, bias))
        return false;
    result->sum->whole = result->sum->exact = integer;
    return qv_onnx_commit(lowering, result);
}

static bool gather_activations(struct lowering *lowering, const struct gathering *gathering)
{
    struct value *result = gathering->result;
    size_t size = result->size;
    bool integer;
    struct addend *addends = TAKE(lowering, struct addend, gathering->count);
    uint32_t *column = TAKE(lowering, uint32_t, size);
    double *bias = TAKE(lowering, double, size);
    double *scale = TAKE(lowering, double, size);
    if (!addends || !column || !bias || !scale ||
        !qv_onnx_spend(lowering, 4 * (double)size * (double)gathering->count) ||
        !settle_parts(lowering, gathering, &integer))
        return false;
    const struct value *values = gathering->values;
    for (size_t i = 0; i < size; i++) {
        bias[place_of(result, i)] = gathering->from[i] == NO_ELEMENT ? gathering->fill : 0;
        scale[i] = values->data ? 1 : qv_onnx_scale(values, i);
    }
    size_t count = 0;
    for (size_t k = 0, first = 0; k < gathering->count; first += values[k++].size) {
        for (size_t i = 0; i < size; i++) {
            size_t at = place_of(result, i);
            size_t element = gathering->from[i] - first;
            bool inside = gathering->from[i] != NO_ELEMENT && element < values[k].size;
            column[at] = inside ? (uint32_t)place_of(&values[k], element) : NO_ELEMENT;
            if (inside && values[k].data)
                bias[at] = values[k].data[element];
            if (inside)
                scale[at] = values[k].data ? 1 : qv_onnx_scale(&values[k], column[at]);
        }
        if (values[k].data)
            continue;
        addends[count].value = &values[k];
        if (!qv_onnx_picking_term(lowering, column, size, 1, &addends[count].term))
            return false;
        addends[count++].term.zero = qv_onnx_zero(&values[k]);
    }
    struct list biases = qv_onnx_list_shortest(bias, size);
    struct step scaling = {STEP_MULTIPLY, .a = qv_onnx_list_shortest(scale, size),
                           .dequantises = true};
    return sum_of_copies(lowering, addends, count, integer, &biases, result) &&
           qv_onnx_push(lowering, result, scaling);
}

/* An image whose node has the channels last keeps them there, ready for the next convolution. */
static bool keep_channels_last(struct lowering *lowering, struct value *result)
{
    size_t last = result->shape.rank - 1;
    struct qv_shape shape = result->shape;
    for (size_t k = 1; k <= last; k++)
        result->shape.axis[k] = shape.axis[k == last ? 1 : k + 1];
    return qv_onnx_move_axis(lowering, result, last, 1);
}

static bool gather(struct lowering *lowering, struct gathering gathering,
                   const struct qv_shape *shape, bool any_order)
{
    struct value *target = gathering.result;
    struct value result = {.type = gathering.values->type, .name = target->name};
    bool constant = true;
    bool permuted = false;
    for (size_t k = 0; k < gathering.count; k++) {
        constant &= gathering.values[k].data != NULL;
        permuted |= gathering.values[k].index != NULL;
    }
    result.data = constant ? gathering.values->data : NULL;
    gathering.result = &result;
    if (!qv_onnx_set_shape(lowering, &result, shape))
        return false;
    if (any_order && permuted && shape->rank > 2 && !keep_channels_last(lowering, &result))
        return false;
    if (!(constant ? gather_constants : gather_activations)(lowering, &gathering))
        return false;
    *target = result;
    return true;
}

bool qv_onnx_gather(struct lowering *lowering, struct value *values, size_t count,
                    const uint32_t *from, double fill, const struct qv_shape *shape,
                    struct value *result)
{
    return gather(lowering, (struct gathering){values, count, from, fill, result}, shape, true);
}

static bool reorder_list(struct lowering *lowering, const struct value *value, struct list *list)
{
    double *values = list->period ? TAKE(lowering, double, value->size) : NULL;
    for (size_t i = 0; values && i < value->size; i++)
        values[i] = pick(list, value->index[i]);
    if (values)
        *list = qv_onnx_list_shortest(values, value->size);
    return values || !list->period;
}

static bool only_linear_on_reals(const struct lowering *lowering, const struct value *value)
{
    for (size_t k = 0; k < value->chain.count; k++)
        if (!step_linear(&value->chain.steps[k]) || value->chain.steps[k].fused)
            return false;
    return value->chain.count && !value->sum && !value->softmax &&
           !lowering->graph->nodes[value->node].integer;
}

/* One sum both normalises an image and moves its channels. */
static bool reorder_and_fold(struct lowering *lowering, struct value *value)
{
    size_t count = value->chain.count;
    struct step *steps = TAKE(lowering, struct step, count);
    struct value bare = *value;
    struct addend addend = {.value = &bare};
    bare.chain.count = 0;
    if (!steps || !qv_onnx_picking_term(lowering, value->index, value->size, 1, &addend.term))
        return false;
    for (size_t k = 0; k < count; k++) {
        steps[k] = value->chain.steps[k];
        if (!reorder_list(lowering, value, &steps[k].a) ||
            !reorder_list(lowering, value, &steps[k].b) ||
            !reorder_list(lowering, value, &steps[k].c))
            return false;
    }
    if (!qv_onnx_sum(lowering, &addend, 1, LAYER_OTHER, value))
        return false;
    value->index = NULL;
    value->chain = (struct chain){steps, count, lowering->single};
    return qv_onnx_settle(lowering, value);
}

bool qv_onnx_arrange(struct lowering *lowering, struct value *value)
{
    if (value->index && only_linear_on_reals(lowering, value))
        return reorder_and_fold(lowering, value);
    if (!qv_onnx_settle(lowering, value))
        return false;
    if (!value->index)
        return true;
    struct qv_shape flat = {1, {value->size}};
    struct qv_shape shape = value->shape;
    uint32_t *from = qv_onnx_strided(lowering, &flat, (const int64_t[]){1}, 0);
    return from && gather(lowering, (struct gathering){value, 1, from, 0, value}, &shape, false);
}

bool qv_onnx_flush(struct lowering *lowering, struct value *value)
{
    return (!value->index || qv_onnx_arrange(lowering, value)) &&
           qv_onnx_settle_fully(lowering, value);
}
