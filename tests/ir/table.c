#include "ir/table.h"
#include "base/random.h"

#include <criterion/criterion.h>

Test(table, a_preimage_spans_just_the_points_whose_values_lie_in_the_image)
{
    enum { PIECES = 12 };
    struct qv_random random = {1};
    for (int round = 0; round < 6000; round++) {
        double threshold[PIECES];
        double level[PIECES];
        for (size_t k = 0; k < PIECES; k++) {
            int rise = qv_random_between(&random, round % 3 ? 0 : -2, 2);
            threshold[k] = (k ? threshold[k - 1] : -12) + qv_random_between(&random, 1, 3);
            level[k] = (k ? level[k - 1] : 0) + (round % 2 ? rise : -rise);
        }
        struct qv_table table = {
            .pieces = 1 + qv_random_below(&random, PIECES), .threshold = threshold, .level = level};
        struct qv_error error = {0};
        cr_assert(qv_table_prepare(&table, true, NULL, &error));
        int lower = qv_random_between(&random, -15, 10);
        int upper = lower + qv_random_between(&random, 0, 25);
        double least = qv_random_between(&random, -20, 20) / 2.0;
        struct qv_range image = {round % 7 ? least : -INFINITY,
                                 round % 5 ? least + qv_random_between(&random, -1, 6) : INFINITY};
        struct qv_range truth = QV_NOTHING;
        for (int x = lower; x <= upper; x++) {
            double value = qv_table_apply(&table, x, false);
            if (value >= image.lower && value <= image.upper)
                truth = qv_range_cover(truth, x);
        }
        struct qv_range found = qv_table_preimage(&table, (struct qv_range){lower, upper}, image);
        cr_assert(found.lower == truth.lower && found.upper == truth.upper, "round %d", round);
    }
}
