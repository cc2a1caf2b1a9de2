#include "ir/fixed.h"
#include "base/random.h"
#include "ir/head.h"

#include <criterion/criterion.h>

/* qv_head_tolerance rests on these two bounds, in units of 2^-15. */
Test(fixed, int16_tables_stay_near_their_functions)
{
    for (int float32 = 0; float32 < 2; float32++) {
        double exponential = 0;
        double reciprocal = 0;
        for (int32_t x = INT16_MIN; x <= INT16_MAX; x++) {
            double position = (x + 0x1p15) / 0x1p16;
            exponential = qv_max(exponential, fabs(qv_fixed_exponential16(x, float32) -
                                                   0x1p15 * exp(10 * position - 10)));
            reciprocal = qv_max(reciprocal,
                                fabs(qv_fixed_reciprocal16(x, float32) - 0x1p15 / (1 + position)));
        }
        cr_expect_leq(exponential, 2.5, "%g", exponential);
        cr_expect_leq(reciprocal, 2, "%g", reciprocal);
    }
}

/* Equal rivals make their errors add up. */
Test(fixed, an_int16_softmax_lies_in_its_enclosure)
{
    enum { MOST = 64 };
    struct qv_random random = {16};
    size_t misses = 0;
    for (int trial = 0; trial < 3000; trial++) {
        struct qv_head head = {.softmax = trial % 2 ? QV_SOFTMAX_INT16 : QV_SOFTMAX_INT16_F64,
                               .width = (size_t)qv_random_between(&random, 1, trial % 5 ? 4 : MOST),
                               .multiplier = qv_random_between(&random, 1 << 30, INT32_MAX),
                               .exponent = qv_random_between(&random, -4, 3)};
        double logits[MOST];
        double output[MOST];
        double lower[MOST];
        double upper[MOST];
        for (size_t i = 0; i < head.width; i++)
            logits[i] =
                i > 1 && trial % 3 ? logits[1] : qv_random_between(&random, INT16_MIN, INT16_MAX);
        qv_head_apply(&head, logits, head.width, output);
        qv_head_enclose(&head, logits, logits, head.width, lower, upper);
        for (size_t i = 0; i < head.width; i++)
            misses += output[i] < lower[i] || output[i] > upper[i];
    }
    cr_expect_eq(misses, 0);
}
