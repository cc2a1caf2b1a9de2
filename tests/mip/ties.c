#include "base/clock.h"
#include "mip/mip.h"
#include "support/graphs.h"

#include <criterion/criterion.h>

/* Ideal sums are replayed by an enclosure, which cannot confirm a tie behind a softmax. */
Test(mip_ties, a_counterexample_that_cannot_be_confirmed_is_not_ruled_out)
{
    struct qv_model model = model_from_text("qnn 1\nruntime real\ninput x int8 shape 2\n"
                                            "sum s real 2 each x 0.9\n"
                                            "map y s quantise-even 1 clamp -128 127\n"
                                            "output y int16 softmax int16 1073741824 8\nend\n");
    const double lower[] = {1, 0};
    const double upper[] = {2, 1};
    const struct qv_property property = {.label = 0};
    struct qv_query *query = qv_query_new(model.graph, (struct qv_box){lower, upper}, &property);
    cr_assert_not_null(query);
    query->deadline = qv_now() + 60;
    qv_mip_run(query);
    cr_assert_neq(qv_query_verdict(query), QV_VERIFIED);
    qv_query_free(query);
    qv_model_release(&model);
}
