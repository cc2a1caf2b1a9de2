#include "ir/head.h"

#include "base/random.h"

#include <criterion/criterion.h>

enum { MOST_WIDTH = 4 };

static struct qv_head random_head(struct qv_random *random, struct qv_table *after,
                                  struct qv_arena *arena)
{
    double rate = 0.002 * qv_random_between(random, 1, 20);
    struct qv_head head = {.softmax = qv_random_between(random, QV_SOFTMAX_FLOAT, QV_SOFTMAX_INT16),
                           .width = (size_t)qv_random_between(random, 2, MOST_WIDTH),
                           .beta = (float)rate};
    struct qv_rule rule = {0};
    qv_rule_set_factor(&rule, rate * (head.softmax == QV_SOFTMAX_INT8 ? 0x1p26 : 6553.5));
    head.multiplier = rule.multiplier;
    head.exponent = rule.exponent;
    struct qv_range results = qv_head_results(&head);
    float step = (float)(results.upper - results.lower) / (float)qv_random_between(random, 8, 200);
    *after = (struct qv_table){
        .rule = {.rounding = QV_ROUND_QUANT_EVEN, .scale = step, .low = -200, .high = 200}};
    head.after = qv_random_below(random, 4) ? after : NULL;
    struct qv_error error = {0};
    cr_assert(qv_head_prepare(&head, head.width, true, (struct qv_range){-128, 127}, arena, &error),
              "%s", error.message);
    return head;
}

Test(head, a_lead_of_the_gap_keeps_the_top_output_ahead)
{
    struct qv_random random = {0};
    int tried = 0;
    for (int round = 0; round < 300; round++) {
        struct qv_arena arena = {0};
        struct qv_table after;
        struct qv_head head = random_head(&random, &after, &arena);
        bool over_all = round % 2;
        double gap = ceil(qv_head_gap(&head, true, over_all));
        for (int k = 0; k < 50 && gap < 200; k++, tried++) {
            double logits[MOST_WIDTH] = {127, 127 - gap};
            double outputs[MOST_WIDTH];
            for (size_t j = 2; j < head.width; j++)
                logits[j] = logits[over_all] - qv_random_between(&random, 0, k);
            qv_head_apply(&head, logits, head.width, outputs);
            if (!(outputs[0] > outputs[1]))
                cr_assert_fail("round %d: a lead of %g is not enough", round, gap);
        }
        qv_arena_release(&arena);
    }
    cr_assert_gt(tried, 10000);
}
