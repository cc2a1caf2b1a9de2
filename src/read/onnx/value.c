/* Shapes, views and the chain of a value. */
#include "read/onnx/value.h"

#include <stdio.h>
#include <string.h>

void qv_onnx_allow(struct lowering *lowering, size_t bytes)
{
    size_t *limits[] = {&lowering->scratch->limit, &lowering->graph->arena.limit};
    for (size_t k = 0; k < QV_COUNT(limits); k++)
        *limits[k] = (size_t)qv_min((double)*limits[k] + 128 * (double)bytes,
                                    (double)(QV_MOST_GRAPH_BYTES << (1 - k)));
    lowering->effort += 1024 * (double)bytes;
}

static void *checked(struct lowering *lowering, void *memory)
{
    if (!memory)
        qv_error_set(lowering->error, QV_FAULT_INPUT,
                     "the tensors need more memory than a file of this size may claim");
    return memory;
}

void *qv_onnx_take(struct lowering *lowering, size_t count, size_t size)
{
    return checked(lowering, qv_arena_take(lowering->scratch, count, size));
}

double *qv_onnx_keep(struct lowering *lowering, size_t count)
{
    return checked(lowering, QV_NEW(&lowering->graph->arena, double, count));
}

bool qv_onnx_spend(struct lowering *lowering, double effort)
{
    if (!(effort <= lowering->effort))
        return qv_fail(lowering->error,
                       "reading takes more work than a file of this size may claim");
    lowering->effort -= effort;
    return true;
}

struct shape_text qv_onnx_shape_text(const struct qv_shape *shape)
{
    struct shape_text out = {"["};
    for (size_t k = 0; k <= shape->rank; k++) {
        size_t used = strlen(out.text);
        if (k < shape->rank)
            snprintf(out.text + used, sizeof out.text - used, "%s%zu", k ? "," : "",
                     shape->axis[k]);
        else
            snprintf(out.text + used, sizeof out.text - used, "]");
    }
    return out;
}

bool qv_onnx_set_shape(struct lowering *lowering, struct value *value, const struct qv_shape *shape)
{
    size_t most = value->data ? QV_MOST_WEIGHTS : MOST_ACTIVATION_ELEMENTS;
    double extent = 1;
    for (size_t k = 0; k < shape->rank; k++)
        extent *= shape->axis[k] ? (double)shape->axis[k] : 1;
    if (extent > (double)most)
        return qv_fail(lowering->error,
                       "a tensor of shape %s has more than the limit of %zu values",
                       qv_onnx_shape_text(shape).text, most);
    value->shape = *shape;
    value->size = qv_shape_size(shape);
    value->origin = NULL;
    return value->data || value->size ||
           qv_fail(lowering->error, "a tensor of shape %s is empty",
                   qv_onnx_shape_text(shape).text);
}

struct value qv_onnx_scalar(const double *number)
{
    return (struct value){.type = TYPE_FLOAT, .size = 1, .data = number};
}

void qv_onnx_strides(const struct qv_shape *shape, int64_t *stride)
{
    int64_t step = 1;
    for (size_t k = shape->rank; k-- > 0; step *= (int64_t)shape->axis[k])
        stride[k] = step;
}

uint32_t *qv_onnx_strided(struct lowering *lowering, const struct qv_shape *shape,
                          const int64_t *stride, int64_t first)
{
    size_t size = qv_shape_size(shape);
    uint32_t *index = TAKE(lowering, uint32_t, size);
    if (!index || !size)
        return index;
    index[0] = (uint32_t)first;
    size_t done = 1;
    for (size_t k = shape->rank; k-- > 0; done *= shape->axis[k])
        for (size_t j = 1; j < shape->axis[k]; j++)
            for (size_t i = 0; i < done; i++)
                index[j * done + i] = index[i] + (uint32_t)((int64_t)j * stride[k]);
    return index;
}

static size_t axis_from_end(const struct qv_shape *shape, size_t k)
{
    return k < shape->rank ? shape->axis[shape->rank - 1 - k] : 1;
}

bool qv_onnx_broadcast(struct lowering *lowering, const struct qv_shape *a,
                       const struct qv_shape *b, struct qv_shape *both)
{
    struct qv_shape shape = {.rank = a->rank > b->rank ? a->rank : b->rank};
    for (size_t k = 0; k < shape.rank; k++) {
        size_t p = axis_from_end(a, k);
        size_t q = axis_from_end(b, k);
        if (p != q && p != 1 && q != 1)
            return qv_fail(lowering->error, "shapes %s and %s do not broadcast",
                           qv_onnx_shape_text(a).text, qv_onnx_shape_text(b).text);
        shape.axis[shape.rank - 1 - k] = p == 1 ? q : p;
    }
    *both = shape;
    return true;
}

static bool check_fit(struct lowering *lowering, const struct qv_shape *from,
                      const struct qv_shape *to)
{
    for (size_t k = 0; k < from->rank; k++)
        if (axis_from_end(from, k) != 1 && axis_from_end(from, k) != axis_from_end(to, k))
            return qv_fail(lowering->error, "shape %s does not broadcast to %s",
                           qv_onnx_shape_text(from).text, qv_onnx_shape_text(to).text);
    return true;
}

uint32_t *qv_onnx_broadcast_index(struct lowering *lowering, const struct qv_shape *from,
                                  const struct qv_shape *to)
{
    int64_t stride[QV_MOST_AXES] = {0};
    int64_t step = 1;
    if (!check_fit(lowering, from, to))
        return NULL;
    for (size_t k = 0; k < to->rank; step *= (int64_t)axis_from_end(from, k++))
        stride[to->rank - 1 - k] = axis_from_end(from, k) == 1 ? 0 : step;
    return qv_onnx_strided(lowering, to, stride, 0);
}

bool qv_onnx_transpose(struct lowering *lowering, struct value *value, const size_t *order)
{
    int64_t own[QV_MOST_AXES] = {0};
    int64_t stride[QV_MOST_AXES];
    struct qv_shape shape = {.rank = value->shape.rank};
    qv_onnx_strides(&value->shape, own);
    bool moves = false;
    for (size_t k = 0, previous = 0; k < shape.rank; k++) {
        shape.axis[k] = value->shape.axis[order[k]];
        stride[k] = own[order[k]];
        moves |= shape.axis[k] > 1 && order[k] < previous;
        previous = shape.axis[k] > 1 ? order[k] : previous;
    }
    value->shape = shape;
    value->origin = NULL;
    if (!moves)
        return true;
    uint32_t *index = qv_onnx_strided(lowering, &shape, stride, 0);
    if (!index)
        return false;
    if (value->data)
        return qv_onnx_gather(lowering, value, 1, index, 0, &shape, value);
    bool ordered = true;
    for (size_t i = 0; i < value->size; i++) {
        index[i] = (uint32_t)place_of(value, index[i]);
        ordered &= index[i] == i;
    }
    value->index = ordered ? NULL : index;
    return true;
}

bool qv_onnx_move_axis(struct lowering *lowering, struct value *value, size_t from, size_t to)
{
    size_t order[QV_MOST_AXES] = {0};
    for (size_t k = 0, next = 0; k < value->shape.rank; k++) {
        next += next == from;
        order[k] = k == to ? from : next++;
    }
    return qv_onnx_transpose(lowering, value, order);
}

bool qv_onnx_align(struct lowering *lowering, const struct value *constant,
                   const struct value *value, struct list *list)
{
    if (!constant->data)
        return qv_fail(lowering->error, "\"%s\" must be a constant", constant->name);
    if (!check_fit(lowering, &constant->shape, &value->shape) ||
        !qv_onnx_spend(lowering, (double)constant->size))
        return false;
    *list = value->size ? qv_onnx_list_shortest(constant->data, constant->size) : list_of(0);
    if (!list->period)
        return true;
    if (!qv_onnx_spend(lowering, 2 * (double)value->size))
        return false;
    struct qv_arena passing = {.limit = lowering->scratch->limit};
    struct lowering briefly = {.scratch = &passing, .error = lowering->error};
    uint32_t *from = qv_onnx_broadcast_index(&briefly, &constant->shape, &value->shape);
    double *values = TAKE(&briefly, double, value->size);
    for (size_t i = 0; from && values && i < value->size; i++)
        values[place_of(value, i)] = constant->data[from[i]];
    bool aligned = from && values;
    if (aligned) {
        *list = qv_onnx_list_shortest(values, value->size);
        list->at = checked(lowering,
                           qv_arena_copy(lowering->scratch, values, list->period, sizeof *values));
    }
    qv_arena_release(&passing);
    return aligned && list->at;
}

static bool fold_constant(struct lowering *lowering, struct value *value, const struct step *step)
{
    double *result = value->fresh ? (double *)value->data : TAKE(lowering, double, value->size);
    if (!result || !qv_onnx_spend(lowering, (double)value->size))
        return false;
    bool single = value->type == TYPE_FLOAT && !lowering->ideal;
    for (size_t i = 0; i < value->size; i++)
        result[i] =
            qv_onnx_step_apply(step, value->data[i], pick(&step->a, i), pick(&step->b, i), single);
    value->data = result;
    value->fresh = true;
    return true;
}

static bool list_within(const struct list *list, double most)
{
    for (size_t i = 0; i == 0 || i < list->period; i++)
        if (!(fabs(pick(list, i)) <= most))
            return false;
    return true;
}

static bool check_step(struct lowering *lowering, const struct step *step)
{
    double most = step->operation == STEP_CLIP ? INFINITY : FLT_MAX;
    if (!list_within(&step->a, most) || !list_within(&step->b, most))
        return qv_fail(lowering->error, "a constant is not finite");
    for (size_t i = 0; step->operation == STEP_DIVIDE && (i == 0 || i < step->a.period); i++)
        if (pick(&step->a, i) == 0)
            return qv_fail(lowering->error, "a divisor is 0");
    return true;
}

static bool does_nothing(const struct step *step)
{
    return step->operation <= STEP_DIVIDE && !step->a.period &&
           step->a.all == (step->operation != STEP_ADD);
}

/* onnxruntime moves any run of linear steps into a convolution. A matrix product takes sums, batch
 * norms and single factors. */
static bool may_fuse(const struct lowering *lowering, const struct value *value,
                     const struct step *step)
{
    const struct chain *chain = &value->chain;
    if (!lowering->optimising || !value->sum || value->sum->layer == LAYER_OTHER ||
        !step_linear(step) || step->quantises ||
        (chain->count && !chain->steps[chain->count - 1].fused))
        return false;
    bool scales = step->operation == STEP_MULTIPLY || step->operation == STEP_DIVIDE;
    return value->sum->layer == LAYER_CONVOLUTION || !scales || !step->a.period;
}

bool qv_onnx_push(struct lowering *lowering, struct value *value, struct step step)
{
    value->origin = NULL;
    value->stored_scale = value->stored_zero = 0;
    if (does_nothing(&step))
        return true;
    if (value->data)
        return fold_constant(lowering, value, &step);
    if (!check_step(lowering, &step))
        return false;
    struct chain *chain = &value->chain;
    if (chain->count >= MOST_STEPS)
        return qv_fail(lowering->error, "more than the limit of %d elementwise steps in a row",
                       MOST_STEPS);
    struct step *steps = TAKE(lowering, struct step, chain->count + 1);
    if (!steps)
        return false;
    for (size_t k = 0; k < chain->count; k++)
        steps[k] = chain->steps[k];
    step.fused |= may_fuse(lowering, value, &step);
    steps[chain->count] = step;
    *chain = (struct chain){steps, chain->count + 1, lowering->single};
    return true;
}

bool qv_onnx_push_with(struct lowering *lowering, struct value *value, struct step step,
                       const struct value *a, const struct value *b)
{
    return (!a || qv_onnx_align(lowering, a, value, &step.a)) &&
           (!b || qv_onnx_align(lowering, b, value, &step.b)) &&
           qv_onnx_push(lowering, value, step);
}
