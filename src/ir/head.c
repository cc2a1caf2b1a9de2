#include "ir/head.h"

#include "ir/fixed.h"

#include <assert.h>
#include <string.h>

enum { MOST_INT8_WIDTH = 4095 }; /* the sum of exponentials has 12 whole bits */

bool qv_head_prepare(struct qv_head *head, size_t size, bool integer, struct qv_range logits,
                     struct qv_arena *arena, struct qv_error *error)
{
    if (head->softmax == QV_SOFTMAX_NONE)
        return true;
    if (head->width < 1 || size % head->width != 0)
        return qv_fail(error, "a softmax over %zu values does not fit %zu logits", head->width,
                       size);
    if (head->softmax == QV_SOFTMAX_FLOAT && !(head->beta > 0 && isfinite(head->beta)))
        return qv_fail(error, "the beta of a softmax must be positive");
    if (head->softmax == QV_SOFTMAX_INT8) {
        if (!integer || logits.upper - logits.lower > 255 || head->width > MOST_INT8_WIDTH)
            return qv_fail(error, "an int8 softmax takes up to %d logits of 8 bits",
                           MOST_INT8_WIDTH);
        if (head->multiplier < 1 || head->exponent < 0 || head->exponent > 31)
            return qv_fail(error, "the scale of an int8 softmax is out of range");
    }
    if (!head->after)
        return true;
    if (!qv_table_prepare(head->after, head->softmax != QV_SOFTMAX_FLOAT, arena, error))
        return false;
    if (head->after->direction != 1 || head->after->slope)
        return qv_fail(error, "only a rising staircase may follow a softmax");
    return true;
}

static int64_t fixed_exponential(const struct qv_head *head, int64_t difference)
{
    if (difference < -((31LL << 26) >> head->exponent))
        return 0;
    int64_t scaled = qv_rule_high(difference * (1LL << head->exponent), head->multiplier);
    return qv_fixed_exponential(scaled, 26);
}

void qv_head_tabulate(const struct qv_head *head, struct qv_exponentials *exponentials)
{
    for (size_t k = 0; head->softmax == QV_SOFTMAX_INT8 && k < QV_COUNT(exponentials->below); k++)
        exponentials->below[k] = (int32_t)fixed_exponential(head, -(int64_t)k);
}

static void softmax_int8(const struct qv_head *head, const struct qv_exponentials *exponentials,
                         const double *logits, double top, double *output)
{
    int64_t sum = 0;
    for (size_t i = 0; i < head->width; i++) {
        int64_t distance = (int64_t)(top - logits[i]);
        int64_t exponential =
            exponentials ? exponentials->below[distance] : fixed_exponential(head, -distance);
        output[i] = (double)exponential;
        sum += qv_rule_shift(exponential, 12);
    }
    assert(sum > 0);
    int bits = 64 - __builtin_clzll((uint64_t)sum);
    int64_t inverse = qv_fixed_reciprocal((sum << (32 - bits)) - (1LL << 31));
    for (size_t i = 0; i < head->width; i++) {
        int64_t share = qv_rule_shift(qv_rule_high(inverse, (int64_t)output[i]), bits + 3);
        output[i] = qv_clamp((double)(share - 128), -128, 127);
    }
}

static void softmax_float(const struct qv_head *head, const double *logits, double top,
                          double *output)
{
    float sum = 0;
    for (size_t i = 0; i < head->width; i++) {
        output[i] = expf((float)(logits[i] - top) * head->beta);
        sum += (float)output[i];
    }
    for (size_t i = 0; i < head->width; i++)
        output[i] = (float)output[i] / sum;
}

void qv_head_apply(const struct qv_head *head, const double *logits, size_t size, double *output)
{
    qv_head_apply_tabulated(head, NULL, logits, size, output);
}

void qv_head_apply_tabulated(const struct qv_head *head, const struct qv_exponentials *exponentials,
                             const double *logits, size_t size, double *output)
{
    if (head->softmax == QV_SOFTMAX_NONE) {
        memmove(output, logits, size * sizeof *output);
        return;
    }
    for (size_t row = 0; row < size; row += head->width) {
        double top = -INFINITY;
        for (size_t i = 0; i < head->width; i++)
            top = qv_max(top, logits[row + i]);
        if (head->softmax == QV_SOFTMAX_INT8)
            softmax_int8(head, exponentials, logits + row, top, output + row);
        else
            softmax_float(head, logits + row, top, output + row);
    }
    for (size_t i = 0; head->after && i < size; i++)
        output[i] = qv_table_apply(head->after, output[i], true);
}

double qv_head_rate(const struct qv_head *head)
{
    return head->softmax == QV_SOFTMAX_INT8 ? ldexp(head->multiplier, head->exponent - 57)
                                            : head->beta;
}

/* Each fixed-point exponential is within 2^-20 of the real one and loses 2^-20 more when it is
 * summed, and the sum is at least 1. Float kernels err by a few units of 2^-24 per term. */
double qv_head_tolerance(const struct qv_head *head)
{
    return (double)(head->width + 8) * (head->softmax == QV_SOFTMAX_INT8 ? 0x1p-19 : 0x1p-21);
}

struct qv_range qv_head_probabilities(const struct qv_head *head, struct qv_range outputs)
{
    bool fixed = head->softmax == QV_SOFTMAX_INT8;
    struct qv_range whole = fixed ? (struct qv_range){-128, 127} : (struct qv_range){0, 1};
    struct qv_range raw = head->after ? qv_table_preimage(head->after, whole, outputs)
                                      : qv_range_meet(whole, outputs);
    if (fixed)
        raw = (struct qv_range){ceil(raw.lower), floor(raw.upper)};
    if (qv_range_empty(raw))
        return QV_NOTHING;
    if (fixed)
        raw = (struct qv_range){(raw.lower + 127.5) / 256,
                                raw.upper == 127 ? 1 : (raw.upper + 128.5) / 256};
    double tolerance = qv_head_tolerance(head);
    return (struct qv_range){qv_max(raw.lower - tolerance, 0), qv_min(raw.upper + tolerance, 1)};
}

struct qv_range qv_head_outputs(const struct qv_head *head, struct qv_range probabilities)
{
    double tolerance = qv_head_tolerance(head);
    struct qv_range raw = {qv_max(probabilities.lower - tolerance, 0),
                           qv_min(probabilities.upper + tolerance, 1)};
    if (head->softmax == QV_SOFTMAX_INT8)
        raw = (struct qv_range){qv_min(ceil(256 * raw.lower - 128.5), 127),
                                qv_min(floor(256 * raw.upper - 127.5), 127)};
    return head->after ? qv_table_image(head->after, raw) : raw;
}

void qv_head_enclose(const struct qv_head *head, const double *least, const double *most,
                     size_t size, double *lower, double *upper)
{
    double rate = qv_head_rate(head);
    for (size_t i = 0; i < size; i++) {
        size_t first = i - i % head->width;
        struct qv_range others = {0, 0};
        for (size_t j = first; j < first + head->width; j++) {
            others.lower += j == i ? 0 : exp(rate * (least[j] - most[i]));
            others.upper += j == i ? 0 : exp(rate * (most[j] - least[i]));
        }
        struct qv_range output = qv_head_outputs(
            head, (struct qv_range){1 / (1 + others.upper), 1 / (1 + others.lower)});
        lower[i] = output.lower;
        upper[i] = output.upper;
    }
}

/* The widest span of computed probabilities, below the winner's, that share one output. A loser
 * has at most a half, so only the steps that start there or lower matter. */
static double widest_step(const struct qv_head *head)
{
    bool fixed = head->softmax == QV_SOFTMAX_INT8;
    if (!head->after)
        return fixed ? 1.0 / 256 : 0;
    struct qv_range whole = fixed ? (struct qv_range){-128, 127} : (struct qv_range){0, 1};
    size_t last = qv_table_find(head->after, fixed ? 1 : 0.51);
    double widest = 0;
    for (size_t k = qv_table_find(head->after, whole.lower); k <= last; k++) {
        double level = qv_table_level(head->after, k);
        struct qv_range step =
            qv_table_preimage(head->after, whole, (struct qv_range){level, level});
        if (fixed && step.upper == 127)
            return INFINITY;
        widest =
            qv_max(widest, fixed ? (step.upper - step.lower + 1) / 256 : step.upper - step.lower);
    }
    return widest;
}

static bool exponential_monotone(const struct qv_head *head)
{
    for (int64_t difference = 0; difference > -255; difference--)
        if (fixed_exponential(head, difference - 1) > fixed_exponential(head, difference))
            return false;
    return true;
}

/* With a lead of d over a rival and e = exp(-rate * d), the top logit's probability exceeds the
 * rival's by at least (1 - e) / (n - 1 + e), and by (1 - e) / (1 + (n - 1) e) if it leads all by d.
 * Their outputs differ once that passes the widest step and both errors. The int8 result rises with
 * the logit, as all results of a row share one reciprocal. */
double qv_head_gap(const struct qv_head *head, bool strict, bool over_all)
{
    assert(head->softmax != QV_SOFTMAX_NONE);
    if (!strict && head->softmax == QV_SOFTMAX_INT8 && exponential_monotone(head))
        return 0;
    double needed = (strict ? widest_step(head) : 0) + 2 * qv_head_tolerance(head);
    double others = (double)(head->width - 1);
    double e =
        over_all ? (1 - needed) / (1 + needed * others) : (1 - needed * others) / (1 + needed);
    if (!(e > 0))
        return INFINITY;
    return -log(e) / qv_head_rate(head) * (1 + 0x1p-20);
}
