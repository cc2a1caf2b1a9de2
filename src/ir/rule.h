/* The rounding rules of devices. Each is written once, here, as a plain scalar function.
 * docs/arithmetic.md states them. */
#ifndef QV_IR_RULE_H
#define QV_IR_RULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* R(x) for each; `away` and `even` round to nearest and name where ties go. */
enum qv_rounding {
    QV_ROUND_NONE,
    QV_ROUND_DOUBLE,     /* x * multiplier * 2^(exponent - 31), rounded twice as in gemmlowp */
    QV_ROUND_SINGLE,     /* the same product rounded once, ties up */
    QV_ROUND_DIVIDE,     /* away(x / multiplier), in integers */
    QV_ROUND_FLOAT,      /* even(f32(f32(x) * scale)) */
    QV_ROUND_QUANT_AWAY, /* away(f32(x / scale)); x may be real */
    QV_ROUND_QUANT_EVEN, /* even(f32(x / scale)); x may be real */
};

/* The nondecreasing function clamp(zero + R(x), low, high). */
struct qv_rule {
    enum qv_rounding rounding;
    int32_t multiplier; /* at least 0; at least 1 for DIVIDE */
    int32_t exponent;   /* -31 to 30 */
    float scale;        /* positive and finite */
    int32_t zero, low, high;
};

bool qv_rule_valid(const struct qv_rule *rule);
bool qv_rule_takes_reals(const struct qv_rule *rule);

/* Sets multiplier and exponent from a real factor, as TFLite does. False if it is too large. */
bool qv_rule_set_factor(struct qv_rule *rule, double factor);

/* R(x) differs from x times this by less than 1 + 2^-22 |R(x)|. */
double qv_rule_slope(const struct qv_rule *rule);

int32_t qv_rule_apply(const struct qv_rule *rule, double x);

/* The same for many values, with a rule that takes reals. */
void qv_rule_quantise(const struct qv_rule *rule, const double *x, size_t count, double *y);

/* gemmlowp's rounding doubling high product and rounding right shift. */
static inline int64_t qv_rule_high(int64_t a, int64_t multiplier)
{
    return __extension__(int64_t)(((__int128)a * multiplier + (1 << 30)) >> 31);
}

static inline int64_t qv_rule_shift(int64_t a, int bits)
{
    int64_t half = (int64_t)((1ULL << bits) >> 1);
    return a < 0 ? -((half - a) >> bits) : (a + half) >> bits;
}

#endif
