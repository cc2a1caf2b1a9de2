/* Dense layers that skip the words of their source that are 0, as half of a picture or of the
 * results of a ReLU may be. Weights are finite, so such a product changes no sum, and the others
 * keep their order.
 *
 * Rows have their zeros in different places, so each goes alone and loads every weight that it
 * needs. They take turns on a block of weights that fits the first cache. */
#ifndef QV_RUN_LEVEL_SKIPPING_H
#define QV_RUN_LEVEL_SKIPPING_H

#include "run/level_windows.h"

enum { BLOCK_TAPS = 64, BLOCK_WIDTH = 2 * WIDEST, CACHE_LINE_WORDS = 16, ROWS_AHEAD = 3 };

/* The weights of some taps, for `width` vectors of filters in one or two panels. */
struct weight_block {
    size_t width;
    const uint32_t *panel[2];
};

HELPER size_t panel_width(size_t width, size_t panel)
{
    return panel ? width - WIDEST : width < WIDEST ? width : WIDEST;
}

/* A bit for each word that is not 0, in the block that starts at `tap`. */
HELPER uint64_t live_taps(const char *row, size_t tap, size_t taps)
{
    uint64_t live = 0;
    UNROLLED
    for (size_t k = 0; k < BLOCK_TAPS; k += LANES)
        live |= (uint64_t)nonzero_lanes(load(row + (tap + k) * sizeof(uint32_t))) << k;
    return taps - tap < BLOCK_TAPS ? live & ((1ULL << (taps - tap)) - 1) : live;
}

/* Adds the first tap that is live, and gives the others. */
HELPER uint64_t add_tap(enum qv_operands operands, struct weight_block block, const char *row,
                        uint64_t live, struct total *total)
{
    size_t tap = (size_t)__builtin_ctzll(live);
    words x = broadcast(row + tap * sizeof(uint32_t));
    UNROLLED
    for (size_t p = 0; p * WIDEST < block.width; p++) {
        const uint32_t *weight = block.panel[p] + tap * panel_width(block.width, p) * LANES;
        /* Hidden from the compiler, which would else work out each vector's address anew. */
        __asm__("" : "+r"(weight));
        UNROLLED
        for (size_t v = 0; v < panel_width(block.width, p); v++)
            add_product(operands, &total[p * WIDEST + v], x, load(weight + v * LANES));
    }
    return live & (live - 1);
}

/* Takes two taps at a time. The product of bytes is slow to give its sum, so there each has sums of
 * its own. */
HELPER void add_live_taps(enum qv_operands operands, struct weight_block block, const char *row,
                          uint64_t live, bool first, words *held)
{
    struct total total[2][BLOCK_WIDTH];
    bool twice = operands == QV_DENSE_BYTES && block.width < BLOCK_WIDTH;
    UNROLLED
    for (size_t v = 0; v < block.width; v++) {
        words start = first ? (words){0} : held[v];
        total[0][v] = (struct total){start, (floats)start};
        total[1][v] = (struct total){0};
    }
    __asm__("" : "+r"(row)); /* as for the weights */
    if (__builtin_parityll(live))
        live = add_tap(operands, block, row, live, total[twice]);
    while (live) {
        live = add_tap(operands, block, row, live, total[0]);
        live = add_tap(operands, block, row, live, total[twice]);
    }
    UNROLLED
    for (size_t v = 0; v < block.width; v++)
        held[v] =
            is_real(operands) ? (words)total[0][v].real : total[0][v].whole + total[1][v].whole;
}

/* The processor cannot foresee which weights are wanted, so each row asks for its share of the next
 * block. That may lie beyond the weights, which is harmless. */
HELPER void prefetch_share(struct weight_block block, size_t row)
{
    UNROLLED
    for (size_t p = 0; p * WIDEST < block.width; p++) {
        size_t vectors = BLOCK_TAPS * panel_width(block.width, p);
        size_t share = (vectors + QV_SKIPPING_ROWS - 1) / QV_SKIPPING_ROWS;
        const uint32_t *next = block.panel[p] + (vectors + row * share) * LANES;
        UNROLLED
        for (size_t k = 0; k < share; k++)
            __builtin_prefetch(next + k * LANES, 0, 2);
    }
}

/* Some rows of a chunk. */
struct skipped_rows {
    const char *source;
    const uint32_t *cell;
    size_t count;
    uint32_t *result;
};

HELPER void skip_in_panels(enum qv_operands operands, size_t width, const struct qv_sum *sum,
                           struct skipped_rows rows, size_t filter)
{
    size_t taps = sum->slide.taps;
    words held[QV_SKIPPING_ROWS * BLOCK_WIDTH];
    for (size_t tap = 0; tap < taps; tap += BLOCK_TAPS) {
        struct weight_block block = {width, {0}};
        for (size_t p = 0; p * WIDEST < width; p++)
            block.panel[p] = sum->weight + (filter + p * WIDEST * LANES) * taps +
                             tap * panel_width(width, p) * LANES;
        uint64_t next = live_taps(rows.source + rows.cell[0], tap, taps);
        for (size_t r = 0; r < rows.count; r++) {
            uint64_t live = next;
            next = live_taps(rows.source + rows.cell[r + 1], tap, taps);
            for (size_t k = 0; k < BLOCK_TAPS; k += CACHE_LINE_WORDS)
                __builtin_prefetch(rows.source + rows.cell[r + ROWS_AHEAD] +
                                   (tap + k) * sizeof(uint32_t));
            if (width == BLOCK_WIDTH)
                prefetch_share(block, r);
            add_live_taps(operands, block, rows.source + rows.cell[r] + tap * sizeof(uint32_t),
                          live, tap == 0, held + r * width);
        }
    }
    for (size_t r = 0; r < rows.count; r++) {
        UNROLLED
        for (size_t v = 0; v < width; v++) {
            words bias = load(sum->bias + filter + v * LANES);
            words total = held[r * width + v];
            store(rows.result + r * sum->slide.filters + filter + v * LANES,
                  is_real(operands) ? (words)((floats)total + (floats)bias) : total + bias);
        }
    }
}

HELPER void skip_in_rows(enum qv_operands operands, const struct qv_sum *sum,
                         struct skipped_rows rows)
{
    size_t vectors = (sum->slide.filters + LANES - 1) / LANES;
    for (size_t pair = (vectors + BLOCK_WIDTH - 1) / BLOCK_WIDTH; pair-- > 0;) {
        size_t left = vectors - pair * BLOCK_WIDTH;
        size_t width = left < BLOCK_WIDTH ? left : BLOCK_WIDTH;
#define WITH_WIDTH(constant)                              \
    if ((constant) <= BLOCK_WIDTH && (constant) == width) \
    skip_in_panels(operands, constant, sum, rows, pair *BLOCK_WIDTH *LANES)
        WITH_WIDTH(1);
        WITH_WIDTH(2);
        WITH_WIDTH(3);
        WITH_WIDTH(4);
        WITH_WIDTH(5);
        WITH_WIDTH(6);
        WITH_WIDTH(7);
        WITH_WIDTH(8);
    }
}

/* Judges by a few of the rows. Going alone costs a tap about two more vectors in each block. */
HELPER bool skipping_pays(const struct qv_slide *slide, struct skipped_rows rows)
{
    size_t taps = slide->taps;
    size_t vectors = (slide->filters + LANES - 1) / LANES;
    size_t blocks = (vectors + BLOCK_WIDTH - 1) / BLOCK_WIDTH;
    size_t seen = 0;
    size_t live = 0;
    for (size_t r = 0; r < rows.count; r += 8, seen += taps)
        for (size_t tap = 0; tap < taps; tap += BLOCK_TAPS)
            live += (size_t)__builtin_popcountll(live_taps(rows.source + rows.cell[r], tap, taps));
    return live * (vectors + 2 * blocks) <= seen * vectors;
}

/* False, with nothing done, if the rows are better taken in full. */
HELPER bool sum_skipping(enum qv_operands operands, const struct qv_step *step,
                         struct qv_chunk chunk)
{
    const struct qv_sum sum = *(const struct qv_sum *)step->constants;
    size_t filters = sum.slide.filters;
    size_t count = chunk.count / filters;
    struct skipped_rows rows = {chunk.source, sum.slide.cell + chunk.first / filters, count,
                                (uint32_t *)chunk.result};
    if (!skipping_pays(&sum.slide, rows))
        return false;
    for (; count; count -= rows.count) {
        rows.count = count < QV_SKIPPING_ROWS ? count : QV_SKIPPING_ROWS;
        skip_in_rows(operands, &sum, rows);
        rows.cell += rows.count;
        rows.result += rows.count * filters;
    }
    return true;
}

#endif
