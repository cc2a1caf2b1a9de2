/* Unpacking the protocol buffer. protobuf-c recurses once per level of nesting and trusts the
 * counts that it meets, so the nesting is measured first and its memory is limited. */
#include "read/onnx.h"
#include "read/onnx/reader.h"

enum { MOST_DEPTH = 32 };
enum wire { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_LENGTH = 2, WIRE_32_BITS = 5 };

static bool take_varint(struct qv_bytes *rest, uint64_t *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 70 && rest->size; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return true;
    }
    return false;
}

/* `body` is empty unless the field has a length. */
static bool take_field(struct qv_bytes *rest, unsigned *number, struct qv_bytes *body)
{
    uint64_t key;
    uint64_t length = 0;
    if (!take_varint(rest, &key) || key > UINT32_MAX || key < 8)
        return false;
    unsigned wire = key & 7;
    if (wire == WIRE_VARINT || wire == WIRE_LENGTH) {
        if (!take_varint(rest, &length))
            return false;
        length = wire == WIRE_LENGTH ? length : 0;
    } else if (wire == WIRE_64_BITS || wire == WIRE_32_BITS) {
        length = wire == WIRE_64_BITS ? 8 : 4;
    } else {
        return false;
    }
    if (length > rest->size)
        return false;
    *number = (unsigned)(key >> 3);
    *body = (struct qv_bytes){rest->data, wire == WIRE_LENGTH ? length : 0};
    *rest = (struct qv_bytes){rest->data + length, rest->size - length};
    return true;
}

static bool check_nesting(struct qv_bytes rest, const ProtobufCMessageDescriptor *message,
                          int depth, const uint8_t *file, struct qv_error *error)
{
    if (depth > MOST_DEPTH)
        return qv_fail(error, "byte %td: messages nest deeper than the limit of %d",
                       rest.data - file, MOST_DEPTH);
    while (rest.size) {
        const uint8_t *start = rest.data;
        unsigned number;
        struct qv_bytes body;
        if (!take_field(&rest, &number, &body))
            return qv_fail(error, "byte %td: the ONNX file is truncated or corrupt", start - file);
        const ProtobufCFieldDescriptor *field =
            body.size ? protobuf_c_message_descriptor_get_field(message, number) : NULL;
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
            !check_nesting(body, field->descriptor, depth + 1, file, error))
            return false;
    }
    return true;
}

bool qv_onnx_recognise(struct qv_bytes bytes)
{
    /* Writers put the fields in order, and the first is the version of the format. */
    return bytes.size > 2 && bytes.data[0] == 0x08 && bytes.data[1] < 0x80;
}

static void *allocate(void *arena, size_t size)
{
    return qv_arena_take(arena, size, 1);
}

static void leave(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

const Onnx__ModelProto *qv_onnx_unpack(struct qv_bytes bytes, struct qv_arena *arena,
                                       struct qv_error *error)
{
    if (!check_nesting(bytes, &onnx__model_proto__descriptor, 0, bytes.data, error))
        return NULL;
    arena->limit = ((size_t)64 << 20) + 5 * bytes.size;
    ProtobufCAllocator allocator = {allocate, leave, arena};
    const Onnx__ModelProto *model = onnx__model_proto__unpack(&allocator, bytes.size, bytes.data);
    if (qv_arena_failed(arena))
        qv_error_set(error, QV_FAULT_INPUT, "the ONNX file has too many parts for its size");
    else if (!model || !model->graph)
        qv_error_set(error, QV_FAULT_INPUT, "the ONNX file is corrupt or holds no graph");
    else
        return model;
    return NULL;
}
