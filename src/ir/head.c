#include "ir/head.h"

#include "ir/fixed.h"

#include <assert.h>
#include <string.h>

enum { MOST_INT8_WIDTH = 4095 }; /* the sum of exponentials has 12 whole bits */
enum { MOST_INT16_WIDTH = 65535, MOST_INT16_EXPONENT = 15 };

static bool is_int16(const struct qv_head *head)
{
    return head->softmax == QV_SOFTMAX_INT16 || head->softmax == QV_SOFTMAX_INT16_F64;
}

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
    if (is_int16(head)) {
        if (!integer || logits.upper - logits.lower > 65535 || head->width > MOST_INT16_WIDTH)
            return qv_fail(error, "an int16 softmax takes up to %d logits of 16 bits",
                           MOST_INT16_WIDTH);
        if (head->multiplier < 1 || head->exponent < -31 || head->exponent > MOST_INT16_EXPONENT)
            return qv_fail(error, "the scale of an int16 softmax is out of range");
    }
    if (head->logarithm && (head->softmax != QV_SOFTMAX_FLOAT || head->after))
        return qv_fail(error,
                       "only a float softmax takes a logarithm, and no table may follow that");
    if (!head->after)
        return true;
    if (!qv_table_prepare(head->after, head->softmax != QV_SOFTMAX_FLOAT, arena, error))
        return false;
    if (head->after->direction != 1 || head->after->slope)
        return qv_fail(error, "only a rising staircase may follow a softmax");
    return true;
}

struct qv_range qv_head_results(const struct qv_head *head)
{
    if (head->logarithm)
        return (struct qv_range){-INFINITY, 0};
    if (head->softmax == QV_SOFTMAX_INT8)
        return (struct qv_range){INT8_MIN, INT8_MAX};
    return (struct qv_range){0, is_int16(head) ? INT16_MAX : 1};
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
        /* Logits that have wrapped can lie further apart. */
        bool listed = exponentials && (size_t)distance < QV_COUNT(exponentials->below);
        int64_t exponential =
            listed ? exponentials->below[distance] : fixed_exponential(head, -distance);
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

static void softmax_int16(const struct qv_head *head, const double *logits, double top,
                          double *output)
{
    struct qv_rule rescale = {.rounding = QV_ROUND_DOUBLE,
                              .multiplier = head->multiplier,
                              .exponent = head->exponent,
                              .zero = INT16_MAX,
                              .low = INT16_MIN,
                              .high = INT16_MAX};
    bool float32 = head->softmax == QV_SOFTMAX_INT16;
    int64_t sum = 0;
    for (size_t i = 0; i < head->width; i++) {
        output[i] = qv_fixed_exponential16(qv_rule_apply(&rescale, logits[i] - top), float32);
        sum += (int64_t)output[i];
    }
    int bits = 64 - __builtin_clzll((uint64_t)sum);
    int64_t fraction = qv_rule_shift(sum << (31 - bits), 14) - (3 << 15);
    int64_t inverse =
        qv_fixed_reciprocal16((int32_t)(fraction < INT16_MAX ? fraction : INT16_MAX), float32);
    for (size_t i = 0; i < head->width; i++)
        output[i] =
            qv_min((double)qv_rule_shift((int64_t)output[i] * inverse, bits - 1), INT16_MAX);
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
        output[i] = head->logarithm ? (float)(logits[i] - top) * head->beta - logf(sum)
                                    : (float)output[i] / sum;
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
        else if (is_int16(head))
            softmax_int16(head, logits + row, top, output + row);
        else
            softmax_float(head, logits + row, top, output + row);
    }
    for (size_t i = 0; head->after && i < size; i++)
        output[i] = qv_table_apply(head->after, output[i], true);
}

double qv_head_rate(const struct qv_head *head)
{
    if (is_int16(head))
        return 10 * ldexp(head->multiplier, head->exponent - 47);
    return head->softmax == QV_SOFTMAX_INT8 ? ldexp(head->multiplier, head->exponent - 57)
                                            : head->beta;
}

/* Each fixed-point exponential is within 2^-20 of the real one and loses 2^-20 more when it is
 * summed, and the sum is at least 1. Float kernels err by a few units of 2^-24 per term. So does
 * the exponential of a computed logarithm, since p * |log p| is below 1.
 *
 * In units of 2^-15, each int16 exponential is within 2.5 of the real one, apart from a factor that
 * all share, and so moves a probability by about that. Rounding the arguments adds 2, and the
 * reciprocal 5. */
double qv_head_tolerance(const struct qv_head *head)
{
    if (is_int16(head))
        return (double)(head->width + 4) * 0x1p-13;
    return (double)(head->width + 8) * (head->softmax == QV_SOFTMAX_INT8 ? 0x1p-19 : 0x1p-21);
}

/* A fixed-point result is the least one plus this times p, rounded and clamped. */
static double steps_of(const struct qv_head *head)
{
    struct qv_range whole = qv_head_results(head);
    return whole.upper - whole.lower + 1;
}

struct qv_range qv_head_probabilities(const struct qv_head *head, struct qv_range outputs)
{
    bool fixed = head->softmax != QV_SOFTMAX_FLOAT;
    struct qv_range whole = qv_head_results(head);
    struct qv_range raw = head->after ? qv_table_preimage(head->after, whole, outputs)
                                      : qv_range_meet(whole, outputs);
    if (fixed)
        raw = (struct qv_range){ceil(raw.lower), floor(raw.upper)};
    if (qv_range_empty(raw))
        return QV_NOTHING;
    if (head->logarithm)
        raw = (struct qv_range){exp(raw.lower), exp(raw.upper)};
    double steps = steps_of(head);
    if (fixed)
        raw = (struct qv_range){(raw.lower - whole.lower - 0.5) / steps,
                                raw.upper == whole.upper ? 1
                                                         : (raw.upper - whole.lower + 0.5) / steps};
    double tolerance = qv_head_tolerance(head);
    return (struct qv_range){qv_max(raw.lower - tolerance, 0), qv_min(raw.upper + tolerance, 1)};
}

struct qv_range qv_head_outputs(const struct qv_head *head, struct qv_range probabilities)
{
    double tolerance = qv_head_tolerance(head);
    struct qv_range raw = {qv_max(probabilities.lower - tolerance, 0),
                           qv_min(probabilities.upper + tolerance, 1)};
    if (head->logarithm)
        return (struct qv_range){qv_max(log(raw.lower), -4.0 * FLT_MAX), log(raw.upper)};
    struct qv_range whole = qv_head_results(head);
    double steps = steps_of(head);
    if (head->softmax != QV_SOFTMAX_FLOAT)
        raw = (struct qv_range){qv_min(ceil(steps * raw.lower - 0.5) + whole.lower, whole.upper),
                                qv_min(floor(steps * raw.upper + 0.5) + whole.lower, whole.upper)};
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
    bool fixed = head->softmax != QV_SOFTMAX_FLOAT;
    double steps = fixed ? steps_of(head) : 1;
    if (!head->after)
        return fixed ? 1 / steps : 0;
    struct qv_range whole = qv_head_results(head);
    double half = whole.lower + steps * (0.505 + qv_head_tolerance(head));
    size_t last = qv_table_find(head->after, qv_min(half, whole.upper));
    double widest = 0;
    for (size_t k = qv_table_find(head->after, whole.lower); k <= last; k++) {
        double level = qv_table_level(head->after, k);
        struct qv_range step =
            qv_table_preimage(head->after, whole, (struct qv_range){level, level});
        if (fixed && step.upper == whole.upper)
            return INFINITY;
        widest = qv_max(widest, (step.upper - step.lower + fixed) / steps);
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
