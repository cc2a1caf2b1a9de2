#include "check/claim.h"

#include "check/cursor.h"

static double read_finite(struct qv_cursor *cursor)
{
    double value = qv_cursor_double(cursor);
    return isfinite(value) ? value : qv_cursor_fail(cursor, "a number is not finite");
}

static struct qv_range read_range(struct qv_cursor *cursor)
{
    double lower = qv_cursor_double(cursor);
    return (struct qv_range){lower, qv_cursor_double(cursor)};
}

/* Room for the items that a count announces. Without it there are none. */
static void *take_items(struct qv_cursor *cursor, struct qv_arena *arena, size_t *count,
                        size_t size)
{
    *count = qv_cursor_count(cursor);
    void *items = qv_arena_take(arena, *count, size);
    if (!items)
        *count = (size_t)qv_cursor_fail(cursor, "the claim is too large");
    return items;
}

static void read_comparison(struct qv_cursor *cursor, struct qv_arena *arena,
                            struct qv_claim_part *part, struct qv_comparison *comparison)
{
    comparison->strict = qv_cursor_whole(cursor, 2);
    comparison->constant = read_finite(cursor);
    struct qv_summand *summands = take_items(cursor, arena, &comparison->count, sizeof *summands);
    for (struct qv_summand *s = summands; s && s < summands + comparison->count; s++) {
        s->input = qv_cursor_whole(cursor, 2);
        s->index = (uint32_t)qv_cursor_whole(cursor, s->input ? part->size : QV_MOST_ELEMENTS);
        s->weight = read_finite(cursor);
        if (!s->input && s->index >= part->outputs_read)
            part->outputs_read = s->index + 1;
    }
    comparison->summands = summands;
}

static void read_property(struct qv_cursor *cursor, struct qv_arena *arena,
                          struct qv_claim_part *part)
{
    struct qv_property *property = &part->property;
    property->logits = qv_cursor_whole(cursor, 2);
    struct qv_violation *violations =
        take_items(cursor, arena, &property->violation_count, sizeof *violations);
    for (size_t v = 0; v < property->violation_count; v++) {
        struct qv_comparison *all = take_items(cursor, arena, &violations[v].count, sizeof *all);
        for (size_t c = 0; c < violations[v].count; c++)
            read_comparison(cursor, arena, part, &all[c]);
        violations[v].comparisons = all;
    }
    property->violations = violations;
    if (property->violation_count)
        return;
    property->label = qv_cursor_whole(cursor, QV_MOST_ELEMENTS);
    property->ties_first = qv_cursor_whole(cursor, 2);
    part->outputs_read = property->label ? property->label + 1 : 2;
}

static const double *read_input(struct qv_cursor *cursor, struct qv_arena *arena,
                                const struct qv_claim_part *part)
{
    const uint8_t *packed = qv_cursor_bytes(cursor, part->size * qv_type_size(part->type));
    double *values = packed ? QV_NEW(arena, double, part->size) : NULL;
    if (values)
        qv_type_load(part->type, packed, part->size, values);
    else
        qv_cursor_fail(cursor, "the claim is too large");
    return values;
}

static void read_part(struct qv_cursor *cursor, struct qv_claim *claim, struct qv_claim_part *part)
{
    struct qv_arena *arena = &claim->arena;
    part->runtimes = (unsigned)qv_cursor_whole(cursor, 1U << QV_RUNTIME_COUNT);
    part->seen = take_items(cursor, arena, &part->seen_count, sizeof *part->seen);
    for (size_t k = 0; k < part->seen_count; k++)
        part->seen[k] = read_range(cursor);
    part->size = qv_cursor_whole(cursor, QV_MOST_ELEMENTS + 1);
    part->type = (enum qv_type)qv_cursor_whole(cursor, QV_TYPE_COUNT);
    part->region.lower = read_input(cursor, arena, part);
    part->region.upper = read_input(cursor, arena, part);
    if (qv_cursor_whole(cursor, 2))
        part->centre = read_input(cursor, arena, part);
    read_property(cursor, arena, part);
    if (!part->runtimes || (part->seen_count && !claim->bits[0]))
        qv_cursor_fail(cursor, "a part names no runtime, or has ranges that nothing uses");
    if (claim->kind == QV_CLAIM_BROKEN) {
        part->witness = read_input(cursor, arena, part);
        return;
    }
    part->front = (enum qv_front_kind)qv_cursor_whole(cursor, QV_FRONT_PIECES + 1);
    part->hoists = take_items(cursor, arena, &part->hoist_count, sizeof *part->hoists);
    for (size_t k = 0; k < part->hoist_count; k++)
        part->hoists[k] = (qv_id)qv_cursor_whole(cursor, QV_MOST_NODES);
    part->steps.size = qv_cursor_whole(cursor, QV_MOST_CERTIFICATE_BYTES + 1);
    part->steps.data = qv_cursor_bytes(cursor, part->steps.size);
}

/* Text of these characters alone, as it will be printed. */
static const char *read_text(struct qv_cursor *cursor, struct qv_arena *arena, size_t length,
                             const char *allowed)
{
    const uint8_t *bytes = qv_cursor_bytes(cursor, length);
    const char *text = bytes ? qv_arena_text(arena, (const char *)bytes, length) : NULL;
    if (text && strspn(text, allowed) == length)
        return text;
    qv_cursor_fail(cursor, "a text has a character that does not belong in it");
    return "";
}

static void read_origin(struct qv_cursor *cursor, struct qv_claim *claim)
{
    claim->origin.data = cursor->at;
    claim->integer_inputs = qv_cursor_whole(cursor, 2);
    claim->input_range = claim->integer_inputs ? read_range(cursor) : QV_EVERYTHING;
    claim->iteration.count = qv_cursor_whole(cursor, QV_MOST_ITERATIONS + 1);
    if (claim->iteration.count) {
        claim->iteration.splitting = (enum qv_splitting)qv_cursor_whole(cursor, 2);
        claim->iteration.step = read_finite(cursor);
    }
    claim->bits = read_text(cursor, &claim->arena, qv_cursor_count(cursor), "0123456789f, ");
    claim->origin.size = (size_t)(cursor->at - claim->origin.data);
    if (claim->iteration.step < 0 || qv_range_empty(claim->input_range))
        qv_cursor_fail(cursor, "a number is out of range");
}

bool qv_claim_recognise(struct qv_bytes bytes, struct qv_error *error)
{
    size_t length = strlen(QV_CERTIFICATE_MAGIC);
    if (memcmp(bytes.data, QV_CERTIFICATE_MAGIC, bytes.size < length ? bytes.size : length) != 0)
        return qv_fail(error,
                       "this is no certificate; qverify writes them with --certificates DIR");
    return bytes.size <= length || bytes.data[length] == QV_CERTIFICATE_VERSION ||
           qv_fail(error, "the certificate has version %d, and this checker reads version %d",
                   bytes.data[length], QV_CERTIFICATE_VERSION);
}

bool qv_claim_parse(struct qv_bytes bytes, struct qv_claim *claim, struct qv_error *error)
{
    *claim = (struct qv_claim){.arena = {.limit = QV_MOST_CERTIFICATE_BYTES}};
    struct qv_cursor cursor = {bytes.data, bytes.data + bytes.size, NULL};
    if (!qv_claim_recognise(bytes, error))
        return false;
    qv_cursor_bytes(&cursor, strlen(QV_CERTIFICATE_MAGIC) + 1);
    const char *hash = read_text(&cursor, &claim->arena, 64, "0123456789abcdef");
    memcpy(claim->sha256, hash, strlen(hash));
    claim->kind = (enum qv_claim_kind)qv_cursor_whole(&cursor, 2);
    read_origin(&cursor, claim);
    claim->parts = take_items(&cursor, &claim->arena, &claim->part_count, sizeof *claim->parts);
    for (size_t p = 0; p < claim->part_count && !cursor.fault; p++)
        read_part(&cursor, claim, &claim->parts[p]);
    if (!claim->part_count || cursor.at != cursor.end)
        qv_cursor_fail(&cursor, "the parts do not fill the file");
    return !cursor.fault ||
           qv_fail(error, "byte %zu: %s", (size_t)(cursor.at - bytes.data), cursor.fault);
}
