/* Names, inputs and attributes. */
#include "read/onnx/reader.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct slot *)a)->name, ((const struct slot *)b)->name);
}

struct slot *qv_onnx_slot(const struct reader *reader, const char *name)
{
    struct slot key = {.name = name};
    return name && *name ? bsearch(&key, reader->slots, reader->slot_count, sizeof key, by_name)
                         : NULL;
}

static void add_slot(struct reader *reader, struct slot slot)
{
    if (slot.name && *slot.name)
        reader->slots[reader->slot_count++] = slot;
}

/* Old files list their weights among the inputs too. */
static bool merge_slots(struct reader *reader)
{
    qsort(reader->slots, reader->slot_count, sizeof *reader->slots, by_name);
    size_t count = 0;
    for (size_t k = 0; k < reader->slot_count; k++) {
        struct slot *slot = &reader->slots[k];
        struct slot *kept = count ? &reader->slots[count - 1] : NULL;
        if (!kept || by_name(slot, kept))
            reader->slots[count++] = *slot;
        else if (slot->producer || kept->producer || !slot->initializer == !kept->initializer)
            return refuse(reader, "tensor \"%.200s\" is defined twice", slot->name);
        else if (slot->initializer)
            *kept = *slot;
    }
    reader->slot_count = count;
    return true;
}

/* Operators come in an order in which they can run, so one backward pass finds what is needed. */
static bool count_readers(struct reader *reader)
{
    const Onnx__GraphProto *graph = reader->model->graph;
    if (graph->n_output != 1)
        return refuse(reader, "the model has %zu outputs, and only one is supported",
                      graph->n_output);
    struct slot *output = qv_onnx_slot(reader, graph->output[0]->name);
    if (!output)
        return refuse(reader, "nothing computes the model's output");
    output->needed = true;
    output->readers = 1;
    for (size_t n = graph->n_node; n-- > 0;) {
        const Onnx__NodeProto *node = graph->node[n];
        bool needed = false;
        for (size_t k = 0; k < node->n_output; k++) {
            const struct slot *slot = qv_onnx_slot(reader, node->output[k]);
            needed |= slot && slot->needed;
        }
        for (size_t k = 0; k < node->n_input; k++) {
            struct slot *slot = qv_onnx_slot(reader, node->input[k]);
            if (!slot)
                continue;
            slot->needed |= needed;
            slot->uses++;
            slot->readers += needed && !qv_onnx_is(node, "Shape");
            slot->consumer = node;
            slot->quantiser = qv_onnx_is(node, "QuantizeLinear") ? node : slot->quantiser;
        }
    }
    return true;
}

bool qv_onnx_index_names(struct reader *reader)
{
    const Onnx__GraphProto *graph = reader->model->graph;
    size_t count = graph->n_initializer + graph->n_input;
    for (size_t n = 0; n < graph->n_node; n++)
        count += graph->node[n]->n_output;
    reader->slots = TAKE(&reader->lowering, struct slot, count);
    if (!reader->slots)
        return false;
    for (size_t k = 0; k < graph->n_initializer; k++)
        add_slot(reader,
                 (struct slot){graph->initializer[k]->name, .initializer = graph->initializer[k]});
    for (size_t k = 0; k < graph->n_input; k++)
        add_slot(reader, (struct slot){.name = graph->input[k]->name});
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t k = 0; k < graph->node[n]->n_output; k++)
            add_slot(reader, (struct slot){graph->node[n]->output[k], .producer = graph->node[n]});
    return merge_slots(reader) && count_readers(reader);
}

static struct slot *result_of(const struct reader *reader, const Onnx__NodeProto *node)
{
    return node->n_output ? qv_onnx_slot(reader, node->output[0]) : NULL;
}

const Onnx__NodeProto *qv_onnx_sole_reader(const struct reader *reader, const Onnx__NodeProto *node)
{
    const struct slot *slot = result_of(reader, node);
    bool sole = slot && slot->readers == 1 && slot->uses == 1 &&
                slot != qv_onnx_slot(reader, reader->model->graph->output[0]->name);
    return sole ? slot->consumer : NULL;
}

const Onnx__NodeProto *qv_onnx_producer(const struct reader *reader, const Onnx__NodeProto *node,
                                        size_t k)
{
    const struct slot *slot = k < node->n_input ? qv_onnx_slot(reader, node->input[k]) : NULL;
    return slot ? slot->producer : NULL;
}

double qv_onnx_peek(struct reader *reader, const Onnx__NodeProto *node, size_t k)
{
    const Onnx__NodeProto *current = reader->node;
    struct qv_error *error = reader->lowering.error;
    struct qv_error ignored = {0};
    double number = NAN;
    reader->node = node;
    reader->lowering.error = &ignored;
    qv_onnx_number_input(reader, k, &number);
    reader->node = current;
    reader->lowering.error = error;
    return number;
}

/* What several operators read is settled here, so that they share its nodes. */
bool qv_onnx_bind(struct reader *reader, const Onnx__NodeProto *node, struct value *value)
{
    struct slot *slot = result_of(reader, node);
    if (!slot)
        return refuse(reader, "it has no output");
    value->name = slot->name;
    value->fresh = false;
    if (!value->data && slot->readers > 1 && !qv_onnx_settle(&reader->lowering, value))
        return false;
    slot->value = *value;
    slot->known = true;
    return true;
}

bool qv_onnx_has_input(const struct reader *reader, size_t k)
{
    return k < reader->node->n_input && *reader->node->input[k];
}

bool qv_onnx_input(struct reader *reader, size_t k, struct value *value)
{
    if (!qv_onnx_has_input(reader, k))
        return refuse(reader, "input %zu is missing", k);
    struct slot *slot = qv_onnx_slot(reader, reader->node->input[k]);
    if (!slot || !(slot->known || slot->initializer))
        return refuse(reader, "\"%.200s\" is not computed before it is read",
                      reader->node->input[k]);
    if (!slot->known && !qv_onnx_tensor(reader, slot->initializer, &slot->value))
        return false;
    slot->known = true;
    *value = slot->value;
    return true;
}

bool qv_onnx_constant_input(struct reader *reader, size_t k, struct value *value)
{
    return qv_onnx_input(reader, k, value) &&
           (value->data || refuse(reader, "\"%.200s\" must be a constant", reader->node->input[k]));
}

bool qv_onnx_number_input(struct reader *reader, size_t k, double *number)
{
    struct value value;
    if (!qv_onnx_has_input(reader, k))
        return true;
    if (!qv_onnx_constant_input(reader, k, &value))
        return false;
    if (value.size != 1 || isnan(value.data[0]))
        return refuse(reader, "\"%.200s\" must be one number", value.name);
    *number = value.data[0];
    return true;
}

const Onnx__AttributeProto *qv_onnx_attribute(const struct reader *reader, const char *name)
{
    for (size_t k = 0; name && k < reader->node->n_attribute; k++) {
        const Onnx__AttributeProto *attribute = reader->node->attribute[k];
        if (attribute->name && !strcmp(attribute->name, name))
            return attribute;
    }
    return NULL;
}

static int64_t limited(double number)
{
    return (int64_t)qv_clamp(number, -0x1p40, 0x1p40);
}

int64_t qv_onnx_int(const struct reader *reader, const char *name, int64_t otherwise)
{
    const Onnx__AttributeProto *attribute = qv_onnx_attribute(reader, name);
    return !attribute ? otherwise : limited(attribute->has_f ? attribute->f : (double)attribute->i);
}

double qv_onnx_float(const struct reader *reader, const char *name, double otherwise)
{
    const Onnx__AttributeProto *attribute = qv_onnx_attribute(reader, name);
    return !attribute ? otherwise : attribute->has_i ? (double)attribute->i : attribute->f;
}

const char *qv_onnx_text(struct reader *reader, const char *name, const char *otherwise)
{
    const Onnx__AttributeProto *attribute = qv_onnx_attribute(reader, name);
    if (!attribute)
        return otherwise;
    const char *text = qv_arena_text(reader->lowering.scratch, (const char *)attribute->s.data,
                                     attribute->s.len < 40 ? attribute->s.len : 40);
    return text ? text : "?";
}

bool qv_onnx_integers(struct reader *reader, const char *name, size_t k, struct integers *list)
{
    const Onnx__AttributeProto *attribute = qv_onnx_attribute(reader, name);
    struct value value = {0};
    if (qv_onnx_has_input(reader, k) && !qv_onnx_constant_input(reader, k, &value))
        return false;
    *list = (struct integers){.given = value.data || attribute,
                              .count = value.data  ? value.size
                                       : attribute ? attribute->n_ints
                                                   : 0};
    if (list->count > QV_COUNT(list->at))
        return refuse(reader, "a list has %zu entries, beyond the limit of %d axes", list->count,
                      QV_MOST_AXES);
    for (size_t i = 0; i < list->count; i++)
        list->at[i] = limited(value.data ? value.data[i] : (double)attribute->ints[i]);
    return true;
}

bool qv_onnx_axis(struct reader *reader, int64_t given, size_t rank, size_t *axis)
{
    if (given < -(int64_t)rank || given >= (int64_t)rank)
        return refuse(reader, "there is no axis %lld among %zu", (long long)given, rank);
    *axis = (size_t)(given < 0 ? given + (int64_t)rank : given);
    return true;
}

bool qv_onnx_axes(struct reader *reader, const struct integers *list, size_t rank, bool *marked)
{
    for (size_t k = 0; k < list->count; k++) {
        size_t axis;
        if (!qv_onnx_axis(reader, list->at[k], rank, &axis))
            return false;
        if (marked[axis])
            return refuse(reader, "axis %zu is named twice", axis);
        marked[axis] = true;
    }
    return true;
}

bool qv_onnx_along(struct reader *reader, struct value *constant, const struct value *value,
                   size_t axis)
{
    if (constant->size == 1) {
        constant->shape.rank = 0;
        return true;
    }
    if (axis >= value->shape.rank || constant->size != value->shape.axis[axis])
        return refuse(reader, "%zu constants do not fit axis %zu of shape %s", constant->size, axis,
                      qv_onnx_shape_text(&value->shape).text);
    constant->shape.rank = value->shape.rank - axis;
    for (size_t k = 0; k < constant->shape.rank; k++)
        constant->shape.axis[k] = k ? 1 : constant->size;
    return true;
}
