#include "sat/sat.h"
#include "support/networks.h"

#include <criterion/criterion.h>

Test(sat, agrees_with_enumeration)
{
    cr_expect_eq(check_engine(qv_sat_run, FAMILY_BINARY, 100), 100);
    cr_expect_eq(check_engine(qv_sat_run, FAMILY_TABLES, 30), 30);
}

Test(learn, agrees_with_enumeration)
{
    cr_expect_eq(check_engine(qv_learn_run, FAMILY_BINARY, 200), 200);
    cr_expect_eq(check_engine(qv_learn_run, FAMILY_TABLES, 100), 100);
}

Test(binary, agrees_with_enumeration)
{
    cr_expect_eq(check_engine(qv_binary_run, FAMILY_BINARY, 200), 200);
}
