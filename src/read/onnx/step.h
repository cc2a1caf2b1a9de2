/* Elementwise operations on one value and constants, computed as the runtime computes them. */
#ifndef QV_READ_ONNX_STEP_H
#define QV_READ_ONNX_STEP_H

#include "base/range.h"

#include <stddef.h>

/* Element i takes at[i % period]. A period of 0 stands for `all`. */
struct list {
    size_t period;
    const double *at;
    double all;
};

static inline struct list list_of(double value)
{
    return (struct list){.all = value};
}

static inline double pick(const struct list *list, size_t i)
{
    return list->period ? list->at[i % list->period] : list->all;
}

static inline double narrow(double x, bool single)
{
    return single ? (float)x : x;
}

enum operation {
    STEP_ADD,        /* x + a */
    STEP_MULTIPLY,   /* x * a */
    STEP_DIVIDE,     /* x / a */
    STEP_NORMALISE,  /* x * a + b, where c bounds the parts that b was made of */
    STEP_FMA,        /* x * a + b, rounded once */
    STEP_CLIP,       /* to [a, b] */
    STEP_LEAK,       /* x * a below 0 */
    STEP_SIGMOID,    /* known only up to the runtime's approximation */
    STEP_TANH,       /* likewise */
    STEP_SIGN,       /* 0 at 0; from here on, results are whole */
    STEP_BIPOLAR,    /* 1 at 0 */
    STEP_REACHES,    /* 1 if x >= a, else 0 */
    STEP_EXCEEDS,    /* 1 if x > a, else 0 */
    STEP_THRESHOLDS, /* how many of row a of `thresholds` x reaches */
    STEP_FLOOR,
    STEP_CEIL,
    STEP_INWARD,
    STEP_OUTWARD,
    STEP_HALF_EVEN,
    STEP_HALF_OUTWARD,
    STEP_HALF_INWARD,
};

struct step {
    enum operation operation;
    struct list a, b, c;

    const double *thresholds; /* sorted rows */
    size_t row_length;

    bool quantises;   /* part of a quantiser, so it belongs in a table and not in weights */
    bool dequantises; /* follows the stored value, so it stays out of the table */
    bool fused;       /* the runtime may move it into the sum before it */
    bool reordered;   /* the runtime has several ways to compute it */
};

static inline bool step_linear(const struct step *step)
{
    return step->operation <= STEP_FMA;
}

static inline bool step_curved(const struct step *step)
{
    return step->operation == STEP_SIGMOID || step->operation == STEP_TANH;
}

static inline bool step_rounds(const struct step *step)
{
    return step->operation >= STEP_SIGN;
}

/* Steps in a row. With `single` each is computed in float32, and otherwise in double. */
struct chain {
    const struct step *steps;
    size_t count;
    bool single;
};

static inline struct chain chain_head(struct chain chain, size_t count)
{
    return (struct chain){chain.steps, count, chain.single};
}

static inline struct chain chain_tail(struct chain chain, size_t first)
{
    return (struct chain){first ? chain.steps + first : chain.steps, chain.count - first,
                          chain.single};
}

/* One step with its constants picked. */
double qv_onnx_step_apply(const struct step *step, double x, double a, double b, bool single);

double qv_onnx_chain_apply(const struct chain *chain, size_t element, double x);

/* Covers what a monotone chain makes of a range, however the runtime computes each step. */
struct qv_range qv_onnx_chain_enclose(const struct chain *chain, size_t element,
                                      struct qv_range range);

/* Whether two elements meet the same constants. */
bool qv_onnx_chain_alike(const struct chain *chain, size_t i, size_t j);

/* The least common multiple of `period` and the periods of the chain's constants. */
size_t qv_onnx_chain_period(const struct chain *chain, size_t period);

/* x * slope + offset in real arithmetic. `parts` bounds the addends that make up the offset, and
 * `underflow` what is lost near 0. */
struct line {
    double slope, offset, parts, underflow;
};

/* Follows a line with the linear steps of a chain, passing over the others. */
struct line qv_onnx_chain_line(const struct chain *chain, size_t element, struct line line);

/* How often a value is rounded on its way through the linear steps, their constants included. */
unsigned qv_onnx_chain_roundings(const struct chain *chain);

/* The absolute error of the runtime's sigmoid and tanh. */
#define QV_ONNX_CURVE_ERROR 0x1p-20

/* The largest power of two that divides a number; infinite for 0. */
double qv_onnx_grain(double value);
double qv_onnx_list_grain(const struct list *list);
struct qv_range qv_onnx_list_range(const struct list *list);
size_t qv_onnx_list_period(const struct list *list, size_t period);

/* The shortest list that repeats to `values`, to which it points. */
struct list qv_onnx_list_shortest(const double *values, size_t count);

#endif
