/* Elementwise kernels. Each takes one vector of its period at a time through the whole chunk, so
 * that the constants stay in registers. */
#ifndef QV_RUN_LEVEL_ELEMENTS_H
#define QV_RUN_LEVEL_ELEMENTS_H

HELPER words load_elements(enum qv_type type, const char *from, size_t at)
{
    return type == QV_UINT8 ? load_bytes(from + at) : load(from + at * sizeof(uint32_t));
}

HELPER void store_elements(enum qv_type type, char *to, size_t at, words vector)
{
    if (type == QV_UINT8)
        store_bytes(to + at, vector);
    else
        store(to + at * sizeof(uint32_t), vector);
}

HELPER words field(struct qv_lanes lanes, size_t column, size_t index)
{
    return load(lanes.word + column * lanes.fields + index * LANES);
}

HELPER words clamp(words x, words low, words high)
{
    return least(greatest(x, low), high);
}

HELPER void scale_each(enum qv_type type, struct qv_each constants, struct qv_chunk chunk)
{
    struct qv_lanes lanes = constants.lanes;
    for (size_t column = 0; column < lanes.period && column < chunk.count; column += LANES) {
        words weight = field(lanes, column, QV_EACH_WEIGHT);
        words bias = field(lanes, column, QV_EACH_BIAS);
        for (size_t at = column; at < chunk.count; at += lanes.period) {
            words sum = constants.adds ? load_elements(QV_INT32, chunk.result, at) : (words){0};
            words x = load_elements(type, chunk.source, at);
            if (type == QV_FLOAT32)
                sum = (words)((floats)sum + (floats)x * (floats)weight + (floats)bias);
            else
                sum += x * weight + bias;
            store_elements(QV_INT32, chunk.result, at, sum);
        }
    }
}

KERNEL bool each(const struct qv_step *step, struct qv_chunk chunk)
{
    const struct qv_each *constants = step->constants;
    if (step->source->type == QV_UINT8)
        scale_each(QV_UINT8, *constants, chunk);
    else if (step->source->type == QV_INT32)
        scale_each(QV_INT32, *constants, chunk);
    else
        scale_each(QV_FLOAT32, *constants, chunk);
    return true;
}

/* Products have 64 bits, so the lanes in the low and the high halves of pairs go separately. */
HELPER words round_fixed(enum qv_rule_form form, const words *rule, words x)
{
    if (form == QV_FIXED_ANY)
        x = clamp(x, -rule[QV_RULE_MOST], rule[QV_RULE_MOST]) << rule[QV_RULE_LEFT];
    pairs factor = (pairs)rule[QV_RULE_FACTOR];
    pairs addend_low = (pairs)rule[QV_RULE_ADDEND_LOW];
    pairs addend_high = (pairs)rule[QV_RULE_ADDEND_HIGH];
    pairs low = multiply_low((pairs)x, factor) + ((addend_low & UINT32_MAX) | addend_high << 32);
    pairs high =
        multiply_low((pairs)x >> 32, factor >> 32) + (addend_low >> 32 | addend_high >> 32 << 32);
    if (form != QV_FIXED_PLAIN) {
        /* A tilt is 0 or 2^31, the sign bit. */
        pairs tilt = (pairs)rule[QV_RULE_TILT];
        low -= (pairs)x & (tilt & UINT32_MAX);
        high -= (pairs)x >> 32 & tilt >> 32;
    }
    return (words)((integers)high_halves(low, high) >> (integers)rule[QV_RULE_RIGHT]);
}

/* Beyond 2^22 every rule is at its clamp. Below that, adding 1.5 * 2^23 rounds to even and leaves
 * the integer in the low bits; and adding the float just below a half, then truncating, rounds ties
 * away from zero. */
HELPER words round_float(enum qv_rule_form form, floats scale, floats x)
{
    words scaled = (words)(form == QV_FLOAT_TIMES ? x * scale : x / scale);
    words sign = scaled & 1U << 31;
    floats near = (floats)(least(scaled ^ sign, (words)((floats){0} + 0x1p22F)) | sign);
    floats even = (floats){0} + 0x1.8p23F;
    if (form != QV_FLOAT_OVER_AWAY)
        return (words)(near + even) - (words)even;
    floats half = (floats)((words)((floats){0} + 0x1.fffffep-2F) | sign);
    return (words) __builtin_convertvector(near + half, integers);
}

HELPER words round_by(enum qv_rule_form form, const words *rule, bool real, words x)
{
    if (form <= QV_FIXED_ANY)
        return round_fixed(form, rule, x);
    return round_float(form, (floats)rule[QV_RULE_FACTOR], (floats)(real ? x : to_floats(x)));
}

HELPER void apply_rule_at(enum qv_rule_form form, const struct qv_step *step, struct qv_chunk chunk,
                          size_t column)
{
    struct qv_lanes lanes = *(const struct qv_lanes *)step->constants;
    bool real = step->source->type == QV_FLOAT32;
    bool to_bytes = step->result->type == QV_UINT8;
    words rule[QV_RULE_VECTORS][QV_RULE_FIELDS];
    words low[QV_RULE_VECTORS];
    words high[QV_RULE_VECTORS];
    UNROLLED
    for (size_t v = 0; v < QV_RULE_VECTORS; v++) {
        UNROLLED
        for (size_t k = 0; k < QV_RULE_FIELDS; k++)
            rule[v][k] = field(lanes, column + v * LANES, k);
        low[v] = rule[v][QV_RULE_LOW];
        high[v] = rule[v][QV_RULE_HIGH];
    }
    for (size_t at = column; at < chunk.count; at += lanes.period) {
        words y[QV_RULE_VECTORS];
        UNROLLED
        for (size_t v = 0; v < QV_RULE_VECTORS; v++) {
            words x = load_elements(QV_INT32, chunk.source, at + v * LANES);
            y[v] = round_by(form, rule[v], real, x) + rule[v][QV_RULE_ZERO];
        }
        if (to_bytes) {
            store(chunk.result + at, clamp_bytes(narrow(y), narrow(low), narrow(high)));
            continue;
        }
        UNROLLED
        for (size_t v = 0; v < QV_RULE_VECTORS; v++)
            store_elements(QV_INT32, chunk.result, at + v * LANES, clamp(y[v], low[v], high[v]));
    }
}

HELPER void apply_rule(enum qv_rule_form form, const struct qv_step *step, struct qv_chunk chunk)
{
    size_t period = ((const struct qv_lanes *)step->constants)->period;
    /* Backwards, as the end of a period may spill into the start of the next. */
    for (size_t part = (period + sizeof(words) - 1) / sizeof(words); part-- > 0;)
        apply_rule_at(form, step, chunk, part * sizeof(words));
}

HELPER words key_of(enum qv_type type, words x)
{
    if (type != QV_FLOAT32)
        return x;
    integers bits = (integers)((floats)x + 0.0F); /* -0 becomes 0 */
    return (words)QV_FLOAT_KEY(bits);
}

HELPER words line(enum qv_type from, enum qv_type to, words x, words slope, words level)
{
    if (to != QV_FLOAT32)
        return slope * x + level;
    return (words)((floats)slope * (floats)(from == QV_FLOAT32 ? x : to_floats(x)) + (floats)level);
}

HELPER void compare_with(struct qv_pieces pieces, enum qv_type from, enum qv_type to,
                         struct qv_chunk chunk)
{
    struct qv_lanes lanes = pieces.lanes;
    for (size_t column = 0; column < lanes.period && column < chunk.count; column += LANES) {
        words first_level = field(lanes, column, QV_PIECE_LEVEL);
        words first_slope = field(lanes, column, QV_PIECE_SLOPE);
        for (size_t at = column; at < chunk.count; at += lanes.period) {
            words x = load_elements(QV_INT32, chunk.source, at);
            words key = key_of(from, x);
            words level = first_level;
            words slope = first_slope;
            for (size_t k = QV_PIECE_FIELDS; k < pieces.count * QV_PIECE_FIELDS;
                 k += QV_PIECE_FIELDS) {
                words edge = field(lanes, column, k + QV_PIECE_EDGE);
                level = if_above(key, edge, field(lanes, column, k + QV_PIECE_LEVEL), level);
                if (pieces.sloped)
                    slope = if_above(key, edge, field(lanes, column, k + QV_PIECE_SLOPE), slope);
            }
            store_elements(to, chunk.result, at,
                           pieces.sloped ? line(from, to, x, slope, level) : level);
        }
    }
}

KERNEL bool compare(const struct qv_step *step, struct qv_chunk chunk)
{
    struct qv_pieces pieces = *(const struct qv_pieces *)step->constants;
    enum qv_type from = step->source->type;
    enum qv_type to = step->result->type;
    /* ReLU and sign get loops without branches. */
    if (pieces.count == 2 && pieces.sloped && from == QV_FLOAT32 && to == QV_FLOAT32)
        compare_with((struct qv_pieces){2, true, pieces.lanes, NULL}, QV_FLOAT32, QV_FLOAT32,
                     chunk);
    else if (pieces.count == 2 && !pieces.sloped && from == QV_INT32 && to == QV_UINT8)
        compare_with((struct qv_pieces){2, false, pieces.lanes, NULL}, QV_INT32, QV_UINT8, chunk);
    else
        compare_with(pieces, from, to, chunk);
    return true;
}

KERNEL bool search(const struct qv_step *step, struct qv_chunk chunk)
{
    struct qv_pieces pieces = *(const struct qv_pieces *)step->constants;
    struct qv_lanes lanes = pieces.lanes;
    enum qv_type from = step->source->type;
    enum qv_type to = step->result->type;
    const uint32_t *edges = pieces.list + QV_PIECE_EDGE * pieces.count;
    const uint32_t *levels = pieces.list + QV_PIECE_LEVEL * pieces.count;
    const uint32_t *slopes = pieces.list + QV_PIECE_SLOPE * pieces.count;
    for (size_t column = 0; column < lanes.period && column < chunk.count; column += LANES)
        for (size_t at = column; at < chunk.count; at += lanes.period) {
            words x = load_elements(QV_INT32, chunk.source, at);
            words key = key_of(from, x);
            words piece = field(lanes, column, 0);
            for (uint32_t count = (uint32_t)pieces.count; count > 1; count -= count / 2) {
                words middle = piece + count / 2;
                piece = if_above(key, gather(edges, middle), middle, piece);
            }
            words level = gather(levels, piece);
            store_elements(to, chunk.result, at,
                           pieces.sloped ? line(from, to, x, gather(slopes, piece), level) : level);
        }
    return true;
}

KERNEL bool look_up(const struct qv_step *step, struct qv_chunk chunk)
{
    enum qv_type type = step->result->type;
    uint32_t list[256]; /* a copy that no store can touch may live in registers */
    memcpy(list, step->constants, sizeof list);
    for (size_t at = 0; at < chunk.count; at += LANES)
        store_elements(type, chunk.result, at, look_up_byte(list, load_bytes(chunk.source + at)));
    return true;
}

KERNEL bool look_up_split(const struct qv_step *step, struct qv_chunk chunk)
{
    enum qv_type type = step->result->type;
    struct qv_split_list list = *(const struct qv_split_list *)step->constants;
    for (size_t at = 0; at < chunk.count; at += LANES) {
        words x = load_bytes(chunk.source + at);
        words rest = look_up_nibble(list.rest, x >> 4) >> ((x + x) & 31) & 3;
        store_elements(type, chunk.result, at,
                       look_up_nibble(list.high, x >> 4) + look_up_nibble(list.low, x) + rest);
    }
    return true;
}

#endif
