#include "ir/hull.h"
#include "base/random.h"

#include <criterion/criterion.h>

static double signed_unit(struct qv_random *random)
{
    return 2 * qv_random_unit(random) - 1;
}

Test(hull, least_matches_every_point_of_a_rule)
{
    struct qv_random random = {1};
    for (int round = 0; round < 1500; round++) {
        struct qv_arena arena = {0};
        struct qv_error error = {0};
        bool fine = round % 5 == 0;
        int most = fine ? 32767 : qv_random_between(&random, 1, 127);
        double factor = exp2(1 - 7 * qv_random_unit(&random));
        struct qv_table table = {.rule = {.rounding = QV_ROUND_DOUBLE + round % 2,
                                          .zero = qv_random_between(&random, -9, 9),
                                          .low = -most / 2,
                                          .high = most}};
        cr_assert(qv_rule_set_factor(&table.rule, factor));
        cr_assert(qv_table_prepare(&table, true, &arena, &error));
        int lower = qv_random_between(&random, -900, 900);
        int upper = lower + qv_random_between(&random, 0, 900);
        double g = signed_unit(&random);
        double q = g * factor * (round % 3 ? 1 : 2 * signed_unit(&random));
        double truth = INFINITY;
        for (int x = lower; x <= upper; x++)
            truth = qv_min(truth, g * qv_rule_apply(&table.rule, x) - q * x);
        double least = qv_hull_least(&table, (struct qv_range){lower, upper}, g, q);
        cr_assert(least <= truth && least >= truth - (fine ? 2 : 1e-9), "round %d", round);
        qv_arena_release(&arena);
    }
}

Test(hull, least_of_max_holds_at_every_point_of_a_box)
{
    struct qv_random random = {2};
    for (int round = 0; round < 3000; round++) {
        struct qv_range box[3];
        double q[3];
        for (int k = 0; k < 3; k++) {
            box[k].lower = qv_random_between(&random, -4, 3);
            box[k].upper = box[k].lower + qv_random_between(&random, 0, 5);
            q[k] = signed_unit(&random);
        }
        double g = 2 * signed_unit(&random);
        double truth = INFINITY;
        for (int a = (int)box[0].lower; a <= box[0].upper; a++)
            for (int b = (int)box[1].lower; b <= box[1].upper; b++)
                for (int c = (int)box[2].lower; c <= box[2].upper; c++)
                    truth =
                        qv_min(truth, g * qv_max(a, qv_max(b, c)) - q[0] * a - q[1] * b - q[2] * c);
        double least = qv_hull_least_of_max(box, 3, g, q);
        cr_assert(least <= truth && (g < 0 || least >= truth - 1e-9), "round %d", round);
    }
}
