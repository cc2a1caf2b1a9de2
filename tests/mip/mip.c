#include "mip/mip.h"

#include "support/networks.h"

#include <criterion/criterion.h>

static void unaided(struct qv_query *query)
{
    query->settings.warm_start = false;
    qv_mip_run(query);
}

Test(mip, agrees_with_enumeration)
{
    cr_assert_eq(check_engine(unaided, FAMILY_INT8, 20), 20);
}
