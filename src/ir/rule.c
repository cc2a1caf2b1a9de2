#include "ir/rule.h"

#include "base/range.h"
#include "base/vector.h"

#include <assert.h>

/* Integer arguments stay below 2^53 and shifts below 31, so no product here leaves 128 bits.
 * Where a device's narrower product would overflow, the accumulator's limit says so. */
__extension__ typedef __int128 wide;

static wide round_integer(const struct qv_rule *rule, int64_t x)
{
    int exponent = rule->exponent;
    if (rule->rounding == QV_ROUND_DIVIDE)
        return (x < 0 ? x - rule->multiplier / 2 : x + rule->multiplier / 2) / rule->multiplier;
    /* With a left shift there is no second rounding. */
    if (rule->rounding == QV_ROUND_SINGLE || exponent > 0)
        return ((wide)x * rule->multiplier + ((wide)1 << (30 - exponent))) >> (31 - exponent);
    return qv_rule_shift(qv_rule_high(x, rule->multiplier), -exponent);
}

QV_INLINE float round_real(const struct qv_rule *rule, float x)
{
    if (rule->rounding == QV_ROUND_FLOAT)
        return nearbyintf(x * rule->scale);
    float ratio = x / rule->scale;
    return rule->rounding == QV_ROUND_QUANT_AWAY ? roundf(ratio) : nearbyintf(ratio);
}

QV_INLINE double apply_real(const struct qv_rule *rule, double x)
{
    return qv_clamp((double)round_real(rule, (float)x) + rule->zero, rule->low, rule->high);
}

int32_t qv_rule_apply(const struct qv_rule *rule, double x)
{
    assert(rule->rounding != QV_ROUND_NONE);
    if (rule->rounding >= QV_ROUND_FLOAT)
        return (int32_t)apply_real(rule, x);
    wide y = round_integer(rule, (int64_t)qv_clamp(x, -0x1p53, 0x1p53)) + rule->zero;
    return y < rule->low ? rule->low : y > rule->high ? rule->high : (int32_t)y;
}

QV_VECTORISED static void quantise(struct qv_rule rule, const double *x, size_t count, double *y)
{
    for (size_t i = 0; i < count; i++)
        y[i] = apply_real(&rule, qv_clamp(x[i], -FLT_MAX, FLT_MAX));
}

void qv_rule_quantise(const struct qv_rule *rule, const double *x, size_t count, double *y)
{
    assert(qv_rule_takes_reals(rule));
    quantise(*rule, x, count, y);
}

bool qv_rule_takes_reals(const struct qv_rule *rule)
{
    return rule->rounding >= QV_ROUND_QUANT_AWAY;
}

bool qv_rule_valid(const struct qv_rule *rule)
{
    enum { MOST = 1 << 20 };
    if (rule->low > rule->high || rule->low < -MOST || rule->high > MOST || rule->zero < -MOST ||
        rule->zero > MOST)
        return false;
    if (rule->rounding >= QV_ROUND_FLOAT)
        return rule->scale > 0 && isfinite(rule->scale);
    if (rule->rounding == QV_ROUND_DIVIDE)
        return rule->multiplier > 0;
    return rule->rounding != QV_ROUND_NONE && rule->multiplier >= 0 && rule->exponent >= -31 &&
           rule->exponent <= 30;
}

bool qv_rule_set_factor(struct qv_rule *rule, double factor)
{
    if (!(factor >= 0 && isfinite(factor)))
        return false;
    int exponent;
    double multiplier = round(frexp(factor, &exponent) * 0x1p31);
    if (multiplier == 0x1p31) {
        multiplier /= 2;
        exponent++;
    }
    bool vanishes = exponent < -31;
    rule->multiplier = vanishes ? 0 : (int32_t)multiplier;
    rule->exponent = vanishes ? 0 : exponent;
    return exponent <= 30;
}

double qv_rule_slope(const struct qv_rule *rule)
{
    switch (rule->rounding) {
    case QV_ROUND_DOUBLE:
    case QV_ROUND_SINGLE:
        return ldexp(rule->multiplier, rule->exponent - 31);
    case QV_ROUND_DIVIDE:
        return 1.0 / rule->multiplier;
    case QV_ROUND_FLOAT:
        return rule->scale;
    default:
        return 1.0 / rule->scale;
    }
}
