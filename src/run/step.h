/* Steps: the kernels of a plan, with the constants that each needs. */
#ifndef QV_RUN_STEP_H
#define QV_RUN_STEP_H

#include "base/type.h"
#include "ir/window.h"

enum {
    QV_RULE_VECTORS = 4, /* that a rule takes at once, as their bytes fill one */
    QV_SLACK_BYTES = 64 * QV_RULE_VECTORS,
    QV_MOST_CELLS = 8,                    /* that a kernel computes at once */
    QV_CELL_GRAIN = 24,                   /* a multiple of every such number */
    QV_SKIPPING_ROWS = 2 * QV_CELL_GRAIN, /* that share a block of weights */
};

/* The values of a node for a tile of rows, one row after the other. Kernels work on whole vectors
 * and whole sets of cells, so they read and write rubbish in the slack behind the last row. */
struct qv_tensor {
    enum qv_type type;
    int32_t offset; /* a value is what is stored plus this; 0 unless the type is QV_UINT8 */
    size_t size;    /* elements of one row */
    size_t slack;   /* elements, besides QV_SLACK_BYTES */
    bool whole;     /* holds the tile, and not just the chunk in progress */
    size_t stage;   /* the first that uses it, from 1 */
    char *data;
};

/* Elements `first` to `first + count` of a step's result. `result` points at the first of them, and
 * so does `source` if the step is elementwise; otherwise it points at the start of the tile. */
struct qv_chunk {
    const char *source;
    char *result;
    size_t first, count;
};

struct qv_step;

/* False if a value overflows. */
typedef bool qv_kernel(const struct qv_step *step, struct qv_chunk chunk);

struct qv_step {
    qv_kernel *kernel;
    const void *constants;
    struct qv_tensor *source, *result;
    bool elementwise;
    size_t grain; /* chunks start at multiples of this */
};

/* How a sum multiplies. Integers wrap at 32 bits, which is exact wherever the result fits. */
enum qv_operands {
    /* Bytes for a single vector of filters, whose speed is that of its loads. A tap reads two
     * words, the first in even lanes and the second in odd ones. It has one vector of weights for
     * each lane's own filter and one for its neighbour's. */
    QV_DENSE_PAIRS,
    /* One word of the source meets a word of weights per filter. */
    QV_DENSE_BYTES,  /* four uint8 by four int8 */
    QV_DENSE_HALVES, /* two int16 by two int16 */
    QV_DENSE_WORDS,
    QV_DENSE_FLOATS,
    /* Each filter reads its own channel. */
    /* Bytes for panels of four vectors, which all meet one vector of the source. Lane l of vector v
     * has filter 4 l + v, with its int8 weight in byte v and 0 in the others. */
    QV_DEPTHWISE_QUADS,
    QV_DEPTHWISE_BYTES, /* uint8 by int16 */
    QV_DEPTHWISE_WORDS,
    QV_DEPTHWISE_FLOATS,
    QV_OPERANDS_COUNT
};

/* A window that never leaves its source: the cell's place plus a tap's place is an address. */
struct qv_slide {
    size_t filters; /* results per cell */
    size_t taps;
    const uint32_t *cell; /* per cell of the tile, and QV_MOST_CELLS more */
    const uint32_t *tap;
    const struct qv_window *window; /* that this is made from; kernels do not read it */
};

/* Filters come in panels, each laid out as [tap][filter]. A depthwise panel is one vector, or
 * four for quads. A dense one is as wide as the level allows, or what remains. */
struct qv_sum {
    struct qv_slide slide;
    const uint32_t *weight;
    const uint32_t *bias; /* per filter; added last */
    bool adds;            /* starts from what the result holds, not from 0 */
    bool skips;           /* may leave out the words of its source that are 0 */
};

/* Constants that repeat along a tensor, as [vector][field][lane]. */
struct qv_lanes {
    size_t period; /* elements; whole vectors, except for rules */
    size_t fields;
    uint32_t *word;
};

/* result = (result, if it adds) + source * weight + bias */
enum { QV_EACH_WEIGHT, QV_EACH_BIAS, QV_EACH_FIELDS };
struct qv_each {
    struct qv_lanes lanes;
    bool adds;
};

/* Rounding rules give clamp(R(x) + zero, low, high). In fixed point
 *     R(x) = ((clamp(x, -most, most) << left) * factor + addend - (x < 0 ? tilt : 0)) >> 32 >>
 * right and otherwise `factor` is the rule's float scale. */
enum {
    QV_RULE_LOW,
    QV_RULE_HIGH,
    QV_RULE_ZERO,
    QV_RULE_FACTOR,
    QV_RULE_ADDEND_LOW,
    QV_RULE_ADDEND_HIGH,
    QV_RULE_RIGHT,
    QV_RULE_TILT,
    QV_RULE_MOST,
    QV_RULE_LEFT,
    QV_RULE_FIELDS
};
enum qv_rule_form {
    QV_FIXED_PLAIN,  /* no tilt, no left shift and no clamp before it */
    QV_FIXED_TILTED, /* no left shift and no clamp before it */
    QV_FIXED_ANY,
    QV_FLOAT_TIMES,
    QV_FLOAT_OVER_EVEN,
    QV_FLOAT_OVER_AWAY,
    QV_RULE_FORM_COUNT
};

/* A piece applies where the key of x is above its edge, and no later piece does. An integer is its
 * own key, and qv_float_key orders floats. */
enum { QV_PIECE_EDGE, QV_PIECE_LEVEL, QV_PIECE_SLOPE, QV_PIECE_FIELDS };
struct qv_pieces {
    size_t count; /* of each table */
    bool sloped;
    /* To compare: the fields of every piece. To search: where the lane's table starts in `list`. */
    struct qv_lanes lanes;
    const uint32_t *list; /* [table][field][piece] */
};

/* For the bits of one float other than -0, or of a vector of them, as signed integers. */
#define QV_FLOAT_KEY(bits) ((bits) ^ (((bits) >> 31) & INT32_MAX))

/* A list of 256 words that is nearly a line, as a rescaling is. Entry 16 h + l is high[h] + low[l]
 * plus bits 2 l and 2 l + 1 of rest[h]. */
struct qv_split_list {
    uint32_t high[16], low[16], rest[16];
};

/* The kernels of one instruction set. Elementwise ones read and write uint8, int32 or float. */
struct qv_kernels {
    size_t lanes;                        /* words in a vector */
    size_t widest;                       /* vectors in a dense panel */
    size_t fewest_skipping;              /* filters for which it can pay to skip zeros */
    qv_kernel *sum[QV_OPERANDS_COUNT];   /* qv_sum; those with int8 weights may be NULL */
    qv_kernel *pool;                     /* qv_slide */
    qv_kernel *each;                     /* qv_each */
    qv_kernel *rule[QV_RULE_FORM_COUNT]; /* qv_lanes */
    qv_kernel *compare, *search;         /* qv_pieces */
    qv_kernel *look_up;                  /* a word for each value of a byte */
    qv_kernel *look_up_split;            /* qv_split_list */
};

extern const struct qv_kernels qv_kernels_portable, qv_kernels_avx2, qv_kernels_vnni;

#endif
