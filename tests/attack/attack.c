#include "attack/attack.h"
#include "support/networks.h"

#include <criterion/criterion.h>

Test(attack, finds_most_counterexamples_and_no_false_ones)
{
    for (enum family family = 0; family < FAMILY_COUNT; family++) {
        size_t broken = 0;
        for (uint64_t seed = 0; seed < 40; seed++) {
            struct instance instance = instance_new(family, seed);
            broken += instance.broken;
            instance_free(&instance);
        }
        size_t found = check_engine(qv_attack_run, family, 40);
        cr_assert_geq(3 * found, 2 * broken, "family %d: %zu of %zu", family, found, broken);
    }
}
