#include "read/onnx/step.h"

#include "base/divisor.h"

#include <stdint.h>
#include <string.h>

static double sign_of(double x)
{
    return (x > 0) - (x < 0);
}

static double count_thresholds(const struct step *step, double x, size_t row)
{
    const double *threshold = step->thresholds + row * step->row_length;
    size_t reached = 0;
    for (size_t beyond = step->row_length; reached < beyond;) {
        size_t middle = reached + (beyond - reached) / 2;
        if (x >= threshold[middle])
            reached = middle + 1;
        else
            beyond = middle;
    }
    return (double)reached;
}

/* A sum, product or quotient of float32 values that is rounded to double and then to float32 is
 * the float32 result (Figueroa, When is double rounding innocuous?, 1995). */
static inline double compute(const struct step *step, double x, double a, double b, bool single)
{
    switch (step->operation) {
    case STEP_ADD:
        return x + a;
    case STEP_MULTIPLY:
        return x * a;
    case STEP_DIVIDE:
        return x / a;
    case STEP_NORMALISE:
        return narrow(x * a, single) + b;
    case STEP_FMA:
        return single ? fmaf((float)x, (float)a, (float)b) : fma(x, a, b);
    case STEP_CLIP:
        return qv_clamp(x, a, b);
    case STEP_LEAK:
        return x < 0 ? x * a : x;
    case STEP_SIGMOID:
        return 1 / (1 + exp(-x));
    case STEP_TANH:
        return tanh(x);
    case STEP_SIGN:
        return sign_of(x);
    case STEP_BIPOLAR:
        return x >= 0 ? 1 : -1;
    case STEP_REACHES:
        return x >= a;
    case STEP_EXCEEDS:
        return x > a;
    case STEP_THRESHOLDS:
        return count_thresholds(step, x, (size_t)a);
    case STEP_FLOOR:
        return floor(x);
    case STEP_CEIL:
        return ceil(x);
    case STEP_INWARD:
        return trunc(x);
    case STEP_OUTWARD:
        return sign_of(x) * ceil(fabs(x));
    case STEP_HALF_EVEN:
        return rint(x);
    case STEP_HALF_OUTWARD:
        return sign_of(x) * floor(narrow(fabs(x) + 0.5, single));
    default:
        return sign_of(x) * ceil(narrow(fabs(x) - 0.5, single));
    }
}

double qv_onnx_step_apply(const struct step *step, double x, double a, double b, bool single)
{
    return narrow(compute(step, narrow(x, single), a, b, single), single);
}

double qv_onnx_chain_apply(const struct chain *chain, size_t element, double x)
{
    for (size_t k = 0; k < chain->count; k++) {
        const struct step *step = &chain->steps[k];
        x = qv_onnx_step_apply(step, x, pick(&step->a, element), pick(&step->b, element),
                               chain->single);
    }
    return x;
}

/* Any two ways to compute a batch norm round each part at most six times. */
static double doubt_about(const struct step *step, size_t element, double x)
{
    if (step_curved(step))
        return QV_ONNX_CURVE_ERROR;
    if (!step->reordered)
        return 0;
    return 12 * 0x1p-24 * (fabs(x * pick(&step->a, element)) + pick(&step->c, element));
}

struct qv_range qv_onnx_chain_enclose(const struct chain *chain, size_t element,
                                      struct qv_range range)
{
    for (size_t k = 0; k < chain->count; k++) {
        const struct step *step = &chain->steps[k];
        double a = pick(&step->a, element);
        double b = pick(&step->b, element);
        double first = qv_onnx_step_apply(step, range.lower, a, b, chain->single);
        double last = qv_onnx_step_apply(step, range.upper, a, b, chain->single);
        double doubt = doubt_about(step, element, qv_range_magnitude(range));
        range = (struct qv_range){qv_min(first, last) - doubt, qv_max(first, last) + doubt};
    }
    return range;
}

bool qv_onnx_chain_alike(const struct chain *chain, size_t i, size_t j)
{
    for (size_t k = 0; k < chain->count; k++) {
        const struct step *step = &chain->steps[k];
        if (pick(&step->a, i) != pick(&step->a, j) || pick(&step->b, i) != pick(&step->b, j) ||
            pick(&step->c, i) != pick(&step->c, j))
            return false;
    }
    return true;
}

size_t qv_onnx_list_period(const struct list *list, size_t period)
{
    return list->period ? qv_common_multiple(period, list->period) : period;
}

size_t qv_onnx_chain_period(const struct chain *chain, size_t period)
{
    for (size_t k = 0; k < chain->count; k++) {
        const struct step *step = &chain->steps[k];
        period = qv_onnx_list_period(&step->a, period);
        period = qv_onnx_list_period(&step->b, period);
        period = qv_onnx_list_period(&step->c, period);
    }
    return period;
}

struct line qv_onnx_chain_line(const struct chain *chain, size_t element, struct line line)
{
    for (size_t k = 0; k < chain->count; k++) {
        const struct step *step = &chain->steps[k];
        if (!step_linear(step))
            continue;
        double a = pick(&step->a, element);
        bool adds = step->operation == STEP_ADD;
        double factor = adds ? 1 : step->operation == STEP_DIVIDE ? 1 / a : a;
        double addend = adds ? a : pick(&step->b, element);
        line.slope *= factor;
        line.offset = line.offset * factor + addend;
        line.parts = line.parts * fabs(factor) + qv_max(fabs(addend), pick(&step->c, element));
        line.underflow = line.underflow * fabs(factor) + (adds ? 0 : FLT_MIN);
    }
    return line;
}

unsigned qv_onnx_chain_roundings(const struct chain *chain)
{
    unsigned roundings = 0;
    for (size_t k = 0; k < chain->count; k++)
        roundings += chain->steps[k].operation == STEP_NORMALISE ? 12
                     : chain->steps[k].operation == STEP_DIVIDE  ? 2
                                                                 : 1;
    return roundings;
}

double qv_onnx_grain(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    double without_lowest = 0;
    if (bits << 12) {
        bits &= bits - 1;
        memcpy(&without_lowest, &bits, sizeof bits);
    }
    return value == 0 ? INFINITY : fabs(value - without_lowest);
}

double qv_onnx_list_grain(const struct list *list)
{
    double grain = qv_onnx_grain(pick(list, 0));
    for (size_t i = 1; i < list->period; i++)
        grain = qv_min(grain, qv_onnx_grain(list->at[i]));
    return grain;
}

struct qv_range qv_onnx_list_range(const struct list *list)
{
    struct qv_range range = {pick(list, 0), pick(list, 0)};
    for (size_t i = 1; i < list->period; i++)
        range = qv_range_cover(range, list->at[i]);
    return range;
}

/* The periods that divide the count are the multiples of the shortest, so it is enough to try
 * dividing by each prime factor. */
struct list qv_onnx_list_shortest(const double *values, size_t count)
{
    size_t period = count;
    for (size_t factor = 2, rest = count; rest > 1; factor++) {
        if (factor * factor > rest)
            factor = rest;
        for (; rest % factor == 0; rest /= factor) {
            size_t shorter = period / factor;
            size_t i = shorter;
            while (i < period && values[i] == values[i - shorter])
                i++;
            period = i == period ? shorter : period;
        }
    }
    return period == 1 ? list_of(values[0]) : (struct list){.period = period, .at = values};
}
