/* Kernels that slide a window: convolutions, of which a dense layer is one, and maxima.
 *
 * They store whole vectors, so the end of one cell spills into the start of the next. That is
 * harmless because what was spilt over is always written later. */
#ifndef QV_RUN_LEVEL_WINDOWS_H
#define QV_RUN_LEVEL_WINDOWS_H

HELPER words add(enum qv_operands operands, words a, words b)
{
    bool real = operands == QV_DENSE_FLOATS || operands == QV_DEPTHWISE_FLOATS;
    return real ? (words)((floats)a + (floats)b) : a + b;
}

HELPER words add_product(enum qv_operands operands, words sum, words x, words weight)
{
    switch (operands) {
#ifdef HAS_DOT_BYTES
    case QV_DENSE_BYTES:
        return dot_bytes(sum, x, weight);
#endif
    case QV_DENSE_HALVES:
    case QV_DEPTHWISE_BYTES:
        return dot_halves(sum, x, weight);
    case QV_DENSE_WORDS:
    case QV_DEPTHWISE_WORDS:
        return sum + x * weight;
    default:
        return add(operands, sum, (words)((floats)x * (floats)weight));
    }
}

HELPER words load_operand(enum qv_operands operands, const char *from)
{
    if (operands < QV_DEPTHWISE_BYTES)
        return broadcast(from);
    return operands == QV_DEPTHWISE_BYTES ? load_bytes(from) : load(from);
}

/* `cells` by `width` vectors of sums, which stay in registers. */
HELPER void sum_block(enum qv_operands operands, size_t cells, size_t width,
                      const struct qv_sum *sum, const char *source, const uint32_t *cell,
                      size_t filter, uint32_t *result)
{
    words total[QV_MOST_CELLS][WIDEST];
    const char *corner[QV_MOST_CELLS];
    size_t filters = sum->slide.filters;
    UNROLLED
    for (size_t c = 0; c < cells; c++) {
        corner[c] = source + cell[c];
        UNROLLED
        for (size_t v = 0; v < width; v++)
            total[c][v] = sum->adds ? load(result + c * filters + v * LANES) : (words){0};
    }
    const uint32_t *weight = sum->weight + filter * sum->slide.taps;
    const uint32_t *tap = sum->slide.tap;
    const uint32_t *end = tap + sum->slide.taps;
    do {
        UNROLLED
        for (size_t c = 0; c < cells; c++) {
            words x = load_operand(operands, corner[c] + *tap);
            UNROLLED
            for (size_t v = 0; v < width; v++)
                total[c][v] = add_product(operands, total[c][v], x, load(weight + v * LANES));
        }
        weight += width * LANES;
    } while (++tap < end);
    words bias[WIDEST];
    UNROLLED
    for (size_t v = 0; v < width; v++)
        bias[v] = load(sum->bias + filter + v * LANES);
    UNROLLED
    for (size_t c = 0; c < cells; c++, result += filters) {
        UNROLLED
        for (size_t v = 0; v < width; v++)
            store(result + v * LANES, add(operands, total[c][v], bias[v]));
    }
}

HELPER void sum_panel(enum qv_operands operands, size_t width, const struct qv_sum *sum,
                      struct qv_chunk chunk, size_t filter)
{
    size_t cells = width < WIDEST ? QV_MOST_CELLS : WIDEST == 4 ? 6 : 4;
    size_t filters = sum->slide.filters;
    const uint32_t *cell = sum->slide.cell + chunk.first / filters;
    const char *source = chunk.source;
    if (operands >= QV_DEPTHWISE_BYTES)
        source += filter * (operands == QV_DEPTHWISE_BYTES ? 1 : sizeof(uint32_t));
    for (size_t at = filter; at < chunk.count; at += cells * filters, cell += cells)
        sum_block(operands, cells, width, sum, source, cell, filter, (uint32_t *)chunk.result + at);
}

HELPER void sum_cells(enum qv_operands operands, const struct qv_step *step, struct qv_chunk chunk)
{
    const struct qv_sum sum = *(const struct qv_sum *)step->constants;
    size_t vectors = (sum.slide.filters + LANES - 1) / LANES;
    for (size_t end = vectors; end > 0;) {
        size_t width = operands < QV_DEPTHWISE_BYTES ? qv_panel_width(end - 1, vectors, WIDEST) : 1;
        end -= width;
        if (width == 1)
            sum_panel(operands, 1, &sum, chunk, end * LANES);
        else if (width == WIDEST)
            sum_panel(operands, WIDEST, &sum, chunk, end * LANES);
        else if (WIDEST > 2)
            sum_panel(operands, 2, &sum, chunk, end * LANES);
    }
}

/* Pools of bytes tend to have few channels, so they take short vectors. */
typedef uint8_t bytes __attribute__((vector_size(16)));

HELPER void pool_bytes(struct qv_slide slide, const char *corner, char *result)
{
    for (size_t f = 0; f < slide.filters; f += sizeof(bytes)) {
        bytes top = {0};
        for (size_t t = 0; t < slide.taps; t++) {
            bytes x;
            memcpy(&x, corner + slide.tap[t] + f, sizeof x);
            bytes above = (bytes)(x > top);
            top = (x & above) | (top & ~above);
        }
        memcpy(result + f, &top, sizeof top);
    }
}

HELPER void pool_words(struct qv_slide slide, bool real, const char *corner, char *result)
{
    for (size_t f = 0; f < slide.filters * sizeof(uint32_t); f += sizeof(words)) {
        integers top = (integers){0} + INT32_MIN;
        for (size_t t = 0; t < slide.taps; t++) {
            integers x = (integers)load(corner + slide.tap[t] + f);
            top = (integers)greatest((words)top, (words)(real ? QV_FLOAT_KEY(x) : x));
        }
        store(result + f, (words)(real ? QV_FLOAT_KEY(top) : top));
    }
}

KERNEL bool pool(const struct qv_step *step, struct qv_chunk chunk)
{
    struct qv_slide slide = *(const struct qv_slide *)step->constants;
    enum qv_type type = step->result->type;
    const uint32_t *cell = slide.cell + chunk.first / slide.filters;
    for (size_t at = 0; at < chunk.count; at += slide.filters, cell++)
        if (type == QV_UINT8)
            pool_bytes(slide, chunk.source + *cell, chunk.result + at);
        else
            pool_words(slide, type == QV_FLOAT32, chunk.source + *cell,
                       chunk.result + at * sizeof(uint32_t));
    return true;
}

#endif
