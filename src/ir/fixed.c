#include "ir/fixed.h"

#include "base/arena.h"
#include "ir/rule.h"

#include <math.h>
#include <stdlib.h>

/* A Taylor series around -1/8 covers the last quarter, and each higher bit is one more factor. */
int64_t qv_fixed_exponential(int64_t x, int fractional_bits)
{
    if (x == 0)
        return INT32_MAX;
    int64_t quarter = 1 << (fractional_bits - 2);
    int64_t part = (x & (quarter - 1)) - quarter;
    int64_t u = part * (1 << (31 - fractional_bits)) + (1 << 28);
    int64_t v = qv_rule_high(u, u);
    int64_t tail = qv_rule_shift(qv_rule_high(v, v), 2) + qv_rule_high(v, u);
    int64_t w = qv_rule_shift(qv_rule_high(tail, 715827883) + v, 1);
    int64_t result = 1895147668 + qv_rule_high(u + w, 1895147668);
    /* exp(-2^k) for k from -2 to 4 */
    static const int32_t factor[] = {1672461947, 1302514674, 790015084, 290630308,
                                     39332535,   720401,     242};
    for (size_t k = 0; k < QV_COUNT(factor); k++)
        if ((part - x) & quarter << k)
            result = qv_rule_high(result, factor[k]);
    return result;
}

/* 2 / (1 + x) with 29 fractional bits, by three steps of Newton's method. */
static int64_t twice_reciprocal(int64_t x)
{
    int64_t half = (x + INT32_MAX + 1) >> 1;
    int64_t inverse = 1515870810 + qv_rule_high(half, -1010580540);
    for (int step = 0; step < 3; step++)
        inverse += 4 * qv_rule_high(inverse, (1 << 29) - qv_rule_high(half, inverse));
    return inverse;
}

static int64_t saturate(int64_t x)
{
    return x < INT32_MAX ? x : INT32_MAX;
}

int64_t qv_fixed_reciprocal(int64_t x)
{
    return saturate(2 * twice_reciprocal(x));
}

int64_t qv_fixed_logistic(int64_t x)
{
    int64_t upper = qv_fixed_reciprocal(qv_fixed_exponential(-llabs(x), 27));
    return x > 0 ? upper : x < 0 ? INT32_MAX - upper : 1 << 30;
}

/* With one fractional bit fewer, the same integer means 2x. */
int64_t qv_fixed_tanh(int64_t x)
{
    int64_t upper =
        saturate(4 * (twice_reciprocal(qv_fixed_exponential(-llabs(x), 26)) - (1 << 29)));
    return x > 0 ? upper : x < 0 ? -upper : 0;
}

enum { TABLE_STEPS = 512 };

/* A function over TABLE_STEPS steps. */
struct curve {
    double (*function)(double);
    double first, span;
    bool float32;
};

static double narrow(const struct curve *curve, double value)
{
    return curve->float32 ? (float)value : value;
}

static double sample(const struct curve *curve, double index)
{
    return narrow(curve, curve->function(curve->first + index * curve->span / TABLE_STEPS)) *
           0x1p15;
}

/* Each entry is moved against half of the error that interpolating makes midway to the next. */
static int32_t table_entry(const struct curve *curve, int32_t index)
{
    double entry = round(sample(curve, index));
    if (index < TABLE_STEPS) {
        double between = round(narrow(curve, sample(curve, index + 1) + entry) / 2);
        entry -= round((between - round(sample(curve, index + 0.5))) / 2);
    }
    return entry < INT16_MAX ? (int32_t)entry : INT16_MAX;
}

static int32_t interpolate(const struct curve *curve, int32_t x)
{
    int32_t index = TABLE_STEPS / 2 + (x >> 7);
    int32_t base = table_entry(curve, index);
    return base + (((table_entry(curve, index + 1) - base) * (x & 127) + 64) >> 7);
}

int32_t qv_fixed_exponential16(int32_t x, bool float32)
{
    return interpolate(&(struct curve){exp, -10, 10, float32}, x);
}

static double reciprocal(double x)
{
    return 1 / (1 + x);
}

int32_t qv_fixed_reciprocal16(int32_t x, bool float32)
{
    return interpolate(&(struct curve){reciprocal, 0, 1, float32}, x);
}
