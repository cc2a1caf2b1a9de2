/* Adding nodes on behalf of an operator. */
#include "read/tflite/reader.h"

#include "read/array.h"

#include <stdio.h>
#include <string.h>

enum qv_type qv_tflite_type(const struct tflite_tensor *tensor)
{
    switch (tensor->type) {
    case TFLITE_INT4:
    case TFLITE_INT8:
        return QV_INT8;
    case TFLITE_UINT8:
        return QV_UINT8;
    case TFLITE_INT16:
        return QV_INT16;
    case TFLITE_INT32:
        return QV_INT32;
    case TFLITE_INT64:
        return QV_INT64;
    default:
        return QV_FLOAT32;
    }
}

void *qv_tflite_take(struct tflite_reader *reader, struct qv_arena *arena, size_t count,
                     size_t size)
{
    void *memory = qv_arena_take(arena, count, size);
    if (!memory)
        qv_fail(reader->error,
                "the model needs more memory than there is, or than the limit of "
                "%zu MiB",
                arena->limit >> 20);
    return memory;
}

static bool add_note(struct tflite_reader *reader, const char *note)
{
    struct qv_model *model = reader->model;
    for (size_t k = 0; k < model->note_count; k++)
        if (strcmp(model->notes[k], note) == 0)
            return true;
    struct qv_arena *arena = &reader->graph->arena;
    const char *copy = qv_arena_text(arena, note, strlen(note));
    model->notes = qv_arena_grow(arena, model->notes, model->note_count, sizeof *model->notes);
    if (!copy || !model->notes)
        return qv_fail_memory(reader->error);
    model->notes[model->note_count++] = copy;
    return true;
}

bool qv_tflite_stand_in(struct tflite_reader *reader, const char *what)
{
    enum qv_runtime runtime = reader->graph->runtime;
    char note[200];
    snprintf(note, sizeof note,
             "TFLite Micro cannot run %s; there the model is taken as TFLite's reference kernels "
             "run it.",
             what);
    return runtime == QV_TFLITE_REFERENCE || runtime == QV_REAL || add_note(reader, note);
}

static bool grow_shape(struct tflite_reader *reader, struct tflite_tensor *tensor,
                       const struct qv_shape *shape)
{
    tensor->shape = *shape;
    tensor->size = qv_shape_size(shape);
    if (tensor->size == 0)
        return qv_fail(reader->error, "its result is empty");
    return qv_tflite_count(reader, tensor) &&
           qv_tflite_stand_in(reader, "shapes that the file leaves open");
}

/* TFLite computes each shape and TFLite Micro takes it from the file, so they must be the same. */
bool qv_tflite_set_shape(struct tflite_reader *reader, struct tflite_tensor *tensor,
                         const struct qv_shape *shape)
{
    struct qv_shape stated = qv_shape_squeeze(&tensor->shape, 0);
    struct qv_shape computed = qv_shape_squeeze(shape, 0);
    if (memcmp(&stated, &computed, sizeof stated) == 0) {
        tensor->shape = *shape;
        return true;
    }
    if (tensor->dynamic || tensor->shape.rank == 0)
        return grow_shape(reader, tensor, shape);
    return qv_fail(reader->error, "its result has shape %s, and the file says %s",
                   qv_shape_tuple(shape).text, qv_shape_tuple(&tensor->shape).text);
}

qv_id qv_tflite_sum(struct tflite_reader *reader, const struct tflite_op *op, bool integer,
                    struct qv_affine affine)
{
    struct qv_term *terms = TFLITE_KEEP(reader, struct qv_term, affine.term_count);
    if (!terms)
        return QV_NO_NODE;
    for (size_t k = 0; k < affine.term_count; k++) {
        terms[k] = affine.terms[k];
        if (terms[k].source == QV_NO_NODE)
            return QV_NO_NODE;
    }
    affine.terms = terms;
    struct qv_node node = {.kind = QV_AFFINE,
                           .name = op->outputs[0]->name,
                           .size = op->outputs[0]->size,
                           .integer = integer,
                           .affine = affine};
    return qv_graph_add(reader->graph, &node, reader->error);
}

qv_id qv_tflite_map(struct tflite_reader *reader, const struct tflite_op *op, qv_id source,
                    struct qv_table *tables, size_t period)
{
    if (source == QV_NO_NODE || !tables)
        return QV_NO_NODE;
    struct qv_node node = {.kind = QV_MAP,
                           .name = op->outputs[0]->name,
                           .size = reader->graph->nodes[source].size,
                           .map = {source, period, tables}};
    return qv_graph_add(reader->graph, &node, reader->error);
}

bool qv_tflite_clip_table(struct tflite_reader *reader, const struct tflite_op *op,
                          struct qv_range range, struct qv_table *table)
{
    if (op->outputs[0]->type == TFLITE_FLOAT32)
        return qv_table_from_clip(table, range, &reader->graph->arena, reader->error);
    range = qv_range_meet(range, qv_type_range(qv_tflite_type(op->outputs[0])));
    table->rule = (struct qv_rule){.rounding = QV_ROUND_DIVIDE,
                                   .multiplier = 1,
                                   .low = (int32_t)range.lower,
                                   .high = (int32_t)range.upper};
    return true;
}

qv_id qv_tflite_clip(struct tflite_reader *reader, const struct tflite_op *op, qv_id source,
                     struct qv_range range)
{
    if (source == QV_NO_NODE || qv_range_inside(reader->graph->nodes[source].range, range))
        return source;
    struct qv_table *table = TFLITE_KEEP(reader, struct qv_table, 1);
    if (!table || !qv_tflite_clip_table(reader, op, range, table))
        return QV_NO_NODE;
    return qv_tflite_map(reader, op, source, table, 1);
}

bool qv_tflite_bind(struct tflite_reader *reader, struct tflite_tensor *tensor, qv_id node)
{
    tensor->node = node;
    if (node == QV_NO_NODE)
        return false;
    struct qv_node *bound = &reader->graph->nodes[node];
    if (tensor->origin == TFLITE_VARIABLE && tensor->type != TFLITE_FLOAT32 && bound->scale == 0) {
        bound->scale = tensor->scale;
        bound->zero = tensor->zero;
    }
    return true;
}
