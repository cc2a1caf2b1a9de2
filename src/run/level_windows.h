/* Kernels that slide a window: convolutions, of which a dense layer is one, and maxima.
 *
 * They store whole vectors, so the end of one cell spills into the start of the next. That is
 * harmless because what was spilt over is always written later. */
#ifndef QV_RUN_LEVEL_WINDOWS_H
#define QV_RUN_LEVEL_WINDOWS_H

/* Only one of the two is ever used. A cast between them would cost a copy in the inner loop. */
struct total {
    words whole;
    floats real;
};

HELPER bool is_real(enum qv_operands operands)
{
    return operands == QV_DENSE_FLOATS || operands == QV_DEPTHWISE_FLOATS;
}

HELPER void add_product(enum qv_operands operands, struct total *total, words x, words weight)
{
    if (is_real(operands))
        total->real += (floats)x * (floats)weight;
#ifdef HAS_DOT_BYTES
    else if (operands <= QV_DENSE_BYTES || operands == QV_DEPTHWISE_QUADS)
        total->whole = dot_bytes(total->whole, x, weight);
#endif
    else if (operands == QV_DENSE_HALVES || operands == QV_DEPTHWISE_BYTES)
        total->whole = dot_halves(total->whole, x, weight);
    else
        total->whole += x * weight;
}

HELPER words load_operand(enum qv_operands operands, const char *from)
{
    if (operands == QV_DENSE_PAIRS) {
        uint64_t pair;
        memcpy(&pair, from, sizeof pair);
        return (words)((pairs){0} + pair);
    }
    if (operands < QV_DEPTHWISE_QUADS)
        return broadcast(from);
    return operands == QV_DEPTHWISE_BYTES ? load_bytes(from) : load(from);
}

/* Brings one cell's sums into the order of its filters. */
HELPER void arrange(enum qv_operands operands, struct total *total)
{
    if (operands == QV_DENSE_PAIRS) {
        pairs neighbours = (pairs)total[1].whole;
        total[0].whole += (words)(neighbours << 32 | neighbours >> 32);
    }
#ifdef HAS_DOT_BYTES
    if (operands == QV_DEPTHWISE_QUADS) {
        words even[2];
        words odd[2];
        for (size_t half = 0; half < 2; half++) {
            even[half] = interleave(total[0].whole, total[2].whole, half);
            odd[half] = interleave(total[1].whole, total[3].whole, half);
        }
        UNROLLED
        for (size_t v = 0; v < 4; v++)
            total[v].whole = interleave(even[v / 2], odd[v / 2], v % 2);
    }
#endif
}

/* `cells` by `width` vectors of sums, which stay in registers. */
HELPER void sum_block(enum qv_operands operands, size_t cells, size_t width,
                      const struct qv_sum *sum, const char *source, const uint32_t *cell,
                      size_t filter, uint32_t *result)
{
    struct total total[QV_MOST_CELLS][WIDEST];
    const char *corner[QV_MOST_CELLS];
    size_t filters = sum->slide.filters;
    size_t results = operands == QV_DENSE_PAIRS ? 1 : width;
    UNROLLED
    for (size_t c = 0; c < cells; c++) {
        corner[c] = source + cell[c];
        UNROLLED
        for (size_t v = 0; v < width; v++) {
            words start =
                sum->adds && v < results ? load(result + c * filters + v * LANES) : (words){0};
            total[c][v] = (struct total){start, (floats)start};
        }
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
                add_product(operands, &total[c][v], x, load(weight + v * LANES));
        }
        weight += width * LANES;
    } while (++tap < end);
    words bias[WIDEST];
    UNROLLED
    for (size_t v = 0; v < results; v++)
        bias[v] = load(sum->bias + filter + v * LANES);
    UNROLLED
    for (size_t c = 0; c < cells; c++, result += filters) {
        arrange(operands, total[c]);
        UNROLLED
        for (size_t v = 0; v < results; v++)
            store(result + v * LANES, is_real(operands)
                                          ? (words)(total[c][v].real + (floats)bias[v])
                                          : total[c][v].whole + bias[v]);
    }
}

HELPER void sum_panel(enum qv_operands operands, size_t width, const struct qv_sum *sum,
                      struct qv_chunk chunk, size_t filter)
{
    size_t cells = width < WIDEST ? QV_MOST_CELLS : WIDEST == 4 ? 6 : 4;
    size_t filters = sum->slide.filters;
    const uint32_t *cell = sum->slide.cell + chunk.first / filters;
    const char *source = chunk.source;
    if (operands >= QV_DEPTHWISE_QUADS)
        source += filter * (operands <= QV_DEPTHWISE_BYTES ? 1 : sizeof(uint32_t));
    for (size_t at = filter; at < chunk.count; at += cells * filters, cell += cells) {
        uint32_t *result = (uint32_t *)chunk.result + at;
        /* Hidden from the compiler, which would else keep an address for each cell's result and
         * run out of registers in the inner loop. */
        __asm__("" : "+r"(result));
        sum_block(operands, cells, width, sum, source, cell, filter, result);
    }
}

HELPER void sum_cells(enum qv_operands operands, const struct qv_step *step, struct qv_chunk chunk)
{
    const struct qv_sum sum = *(const struct qv_sum *)step->constants;
    size_t vectors = (sum.slide.filters + LANES - 1) / LANES;
    size_t widest = operands <= QV_DEPTHWISE_QUADS ? WIDEST : 1;
    for (size_t panel = (vectors + widest - 1) / widest; panel-- > 0;) {
        size_t filter = panel * widest * LANES;
        size_t left = vectors - panel * widest;
        if (operands == QV_DENSE_PAIRS)
            sum_panel(operands, 2, &sum, chunk, 0);
        else if (left >= widest || operands == QV_DEPTHWISE_QUADS)
            sum_panel(operands, widest, &sum, chunk, filter);
        else if (widest > 3 && left == 3)
            sum_panel(operands, 3, &sum, chunk, filter);
        else if (widest > 2 && left == 2)
            sum_panel(operands, 2, &sum, chunk, filter);
        else
            sum_panel(operands, 1, &sum, chunk, filter);
    }
}

/* Pools tend to have few channels, so they take short vectors and several cells at once. */
enum { POOL_BYTES = 16, POOL_CELLS = 4 };

#define POOL(name, type)                                                                   \
    HELPER void name(struct qv_slide slide, const char *source, const uint32_t *cell,      \
                     char *result)                                                         \
    {                                                                                      \
        type top[POOL_CELLS][POOL_BYTES / sizeof(type)];                                   \
        UNROLLED                                                                           \
        for (size_t c = 0; c < POOL_CELLS; c++)                                            \
            memcpy(top[c], source + cell[c], POOL_BYTES);                                  \
        for (size_t t = 1; t < slide.taps; t++) {                                          \
            UNROLLED                                                                       \
            for (size_t c = 0; c < POOL_CELLS; c++) {                                      \
                type x[POOL_BYTES / sizeof(type)];                                         \
                memcpy(x, source + cell[c] + slide.tap[t], POOL_BYTES);                    \
                _Pragma("omp simd") for (size_t i = 0; i < POOL_BYTES / sizeof(type); i++) \
                    top[c][i] = x[i] > top[c][i] ? x[i] : top[c][i];                       \
            }                                                                              \
        }                                                                                  \
        UNROLLED                                                                           \
        for (size_t c = 0; c < POOL_CELLS; c++)                                            \
            memcpy(result + c * slide.filters * sizeof(type), top[c], POOL_BYTES);         \
    }
POOL(pool_bytes, uint8_t)
POOL(pool_words, int32_t)
POOL(pool_floats, float)

KERNEL bool pool(const struct qv_step *step, struct qv_chunk chunk)
{
    struct qv_slide slide = *(const struct qv_slide *)step->constants;
    enum qv_type type = step->result->type;
    size_t element = type == QV_UINT8 ? 1 : sizeof(uint32_t);
    size_t bytes = slide.filters * element;
    for (size_t part = (bytes + POOL_BYTES - 1) / POOL_BYTES; part-- > 0;) {
        const uint32_t *cell = slide.cell + chunk.first / slide.filters;
        const char *source = chunk.source + part * POOL_BYTES;
        char *result = chunk.result + part * POOL_BYTES;
        for (size_t at = 0; at < chunk.count * element;
             at += POOL_CELLS * bytes, cell += POOL_CELLS)
            if (type == QV_UINT8)
                pool_bytes(slide, source, cell, result + at);
            else if (type == QV_INT32)
                pool_words(slide, source, cell, result + at);
            else
                pool_floats(slide, source, cell, result + at);
    }
    return true;
}

#endif
