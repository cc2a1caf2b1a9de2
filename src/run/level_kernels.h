/* Makes the kernels of one instruction set from the primitives that its file has defined. */
#ifndef QV_RUN_LEVEL_KERNELS_H
#define QV_RUN_LEVEL_KERNELS_H

#include "run/level_elements.h"
#include "run/level_skipping.h"
#include "run/level_windows.h"

#define SPECIALISE(name, general, variant)                              \
    KERNEL bool name(const struct qv_step *step, struct qv_chunk chunk) \
    {                                                                   \
        general(variant, step, chunk);                                  \
        return true;                                                    \
    }

/* The full way is a function of its own, or the other would spoil its use of registers. */
#define SPECIALISE_SKIPPING(name, operands)                                                        \
    __attribute__((noinline)) SPECIALISE(name##_in_full, sum_cells, operands) KERNEL bool name(    \
        const struct qv_step *step, struct qv_chunk chunk)                                         \
    {                                                                                              \
        const struct qv_sum *sum = step->constants;                                                \
        return (sum->skips && sum_skipping(operands, step, chunk)) || name##_in_full(step, chunk); \
    }

#ifdef HAS_DOT_BYTES
SPECIALISE(dense_pairs, sum_cells, QV_DENSE_PAIRS)
SPECIALISE_SKIPPING(dense_bytes, QV_DENSE_BYTES)
SPECIALISE(depthwise_quads, sum_cells, QV_DEPTHWISE_QUADS)
#endif
SPECIALISE(dense_halves, sum_cells, QV_DENSE_HALVES)
SPECIALISE(dense_words, sum_cells, QV_DENSE_WORDS)
SPECIALISE_SKIPPING(dense_floats, QV_DENSE_FLOATS)
SPECIALISE(depthwise_bytes, sum_cells, QV_DEPTHWISE_BYTES)
SPECIALISE(depthwise_words, sum_cells, QV_DEPTHWISE_WORDS)
SPECIALISE(depthwise_floats, sum_cells, QV_DEPTHWISE_FLOATS)
SPECIALISE(fixed_plain, apply_rule, QV_FIXED_PLAIN)
SPECIALISE(fixed_tilted, apply_rule, QV_FIXED_TILTED)
SPECIALISE(fixed_any, apply_rule, QV_FIXED_ANY)
SPECIALISE(float_times, apply_rule, QV_FLOAT_TIMES)
SPECIALISE(float_over_even, apply_rule, QV_FLOAT_OVER_EVEN)
SPECIALISE(float_over_away, apply_rule, QV_FLOAT_OVER_AWAY)

const struct qv_kernels LEVEL = {
    .lanes = LANES,
    .widest = WIDEST,
    .fewest_skipping = WIDEST > 2 ? 2 * LANES + 1 : 256,
#ifdef HAS_DOT_BYTES
    .sum[QV_DENSE_PAIRS] = dense_pairs,
    .sum[QV_DENSE_BYTES] = dense_bytes,
    .sum[QV_DEPTHWISE_QUADS] = depthwise_quads,
#endif
    .sum[QV_DENSE_HALVES] = dense_halves,
    .sum[QV_DENSE_WORDS] = dense_words,
    .sum[QV_DENSE_FLOATS] = dense_floats,
    .sum[QV_DEPTHWISE_BYTES] = depthwise_bytes,
    .sum[QV_DEPTHWISE_WORDS] = depthwise_words,
    .sum[QV_DEPTHWISE_FLOATS] = depthwise_floats,
    .rule[QV_FIXED_PLAIN] = fixed_plain,
    .rule[QV_FIXED_TILTED] = fixed_tilted,
    .rule[QV_FIXED_ANY] = fixed_any,
    .rule[QV_FLOAT_TIMES] = float_times,
    .rule[QV_FLOAT_OVER_EVEN] = float_over_even,
    .rule[QV_FLOAT_OVER_AWAY] = float_over_away,
    .pool = pool,
    .each = each,
    .compare = compare,
    .search = search,
    .look_up = look_up,
    .look_up_split = look_up_split,
};

#endif
