#include "bound/deeppoly.h"
#include "support/networks.h"

#include <criterion/criterion.h>

Test(deeppoly, agrees_with_enumeration_and_beats_intervals)
{
    size_t by_lines = 0;
    size_t by_intervals = 0;
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        by_lines += check_engine(qv_deeppoly_run, family, 100);
        by_intervals += check_engine(qv_query_close_by_ranges, family, 100);
    }
    cr_assert_gt(by_lines, by_intervals, "%zu against %zu", by_lines, by_intervals);
}
