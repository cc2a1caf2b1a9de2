/* Models written by hand at the edges of the arithmetic, whose answers can be read off. */
#include "base/clock.h"
#include "branch/branch.h"
#include "slice/slice.h"
#include "support/graphs.h"
#include "support/networks.h"

#include <criterion/criterion.h>

/* Decides whether y[0] stays below `limit` with both inputs in a range. */
static enum qv_verdict decide(const char *text, struct qv_range range, double limit, int branching)
{
    struct qv_model model = model_from_text(text);
    const struct qv_summand output = {false, 0, -1};
    const struct qv_comparison reaches = {1, &output, limit, false};
    const struct qv_violation violation = {1, &reaches};
    const struct qv_property property = {.violation_count = 1, .violations = &violation};
    range = qv_range_meet(range, model.graph->nodes[0].range);
    const double lower[] = {range.lower, range.lower};
    const double upper[] = {range.upper, range.upper};
    struct qv_query *query = qv_query_new(model.graph, (struct qv_box){lower, upper}, &property);
    cr_assert_not_null(query);
    query->deadline = qv_now() + 60;
    query->settings.branching = branching;
    qv_branch_run(query);
    enum qv_verdict verdict = qv_query_verdict(query);
    qv_query_free(query);
    qv_model_release(&model);
    return verdict;
}

static enum qv_verdict stays_below(const char *text, struct qv_range range, double limit)
{
    enum qv_verdict verdict = decide(text, range, limit, QV_BRANCHING_NEURONS);
    cr_assert_eq(decide(text, range, limit, QV_BRANCHING_INPUTS), verdict);
    return verdict;
}

Test(edges, a_steep_rule_skips_every_level_between_two_sums)
{
    const char *text = "qnn 1\ninput x int8 shape 2\n"
                       "map steep x rescale-double factor 9 clamp -128 127\n"
                       "sum y integer 1 dense steep\n1 -1\n"
                       "output y int32\nend\n";
    cr_assert_eq(stays_below(text, (struct qv_range){0, 1}, 9), QV_FALSIFIED);
    cr_assert_eq(stays_below(text, (struct qv_range){0, 1}, 10), QV_VERIFIED);
}

/* The search holds 2^24 + 1 as the float32 2^24, which would fall short. */
Test(edges, a_weight_beyond_24_bits_reaches_its_last_unit)
{
    const char *text = "qnn 1\ninput x int8 shape 2\n"
                       "sum y integer 1 dense x\n16777217 0\n"
                       "output y int64\nend\n";
    cr_assert_eq(stays_below(text, (struct qv_range){-100, 100}, 1677721700), QV_FALSIFIED);
    cr_assert_eq(stays_below(text, (struct qv_range){-100, 100}, 1677721701), QV_VERIFIED);
}

/* As a float32, 0.1 is 0.10000000149. */
Test(edges, a_float32_copy_rounds_what_float32_cannot_hold)
{
#define COPY_OF(source) "sum y real 2 each " source " 1\noutput y float32\nend\n"
    static const char *const texts[] = {
        "qnn 1\ninput x float32 shape 2\nmap m x thresholds 0 levels 0 0.1\n" COPY_OF("m"),
        "qnn 1\ninput x float32 shape 2\nmap c x clip -1 0.1\nmap m c relu\n"
        "max top m image 1 2 1 kernel 1 1\n" COPY_OF("top"),
        "qnn 1\ninput x float64 shape 2 range -1 0.1\n" COPY_OF("x")};
#undef COPY_OF
    for (size_t k = 0; k < QV_COUNT(texts); k++) {
        cr_assert_neq(stays_below(texts[k], (struct qv_range){-1, 1}, 0.100000001), QV_VERIFIED,
                      "model %zu", k);
        cr_assert_eq(stays_below(texts[k], (struct qv_range){-1, 1}, 0.1001), QV_VERIFIED);
    }
}

Test(edges, a_region_in_which_every_input_overflows_is_unknown)
{
    const char *text = "qnn 1\ninput x float32 shape 2\n"
                       "map huge x thresholds 0 levels 0 0 slopes 1e30 1e30\n"
                       "sum copy real 2 each huge 1\n"
                       "sum less real 2 each copy 0.5\n"
                       "map y less clip 0 1e38\n"
                       "output y float32\nend\n";
    cr_assert_eq(stays_below(text, (struct qv_range){0x1p70, 0x1p71}, 0), QV_UNKNOWN);
}

Test(edges, the_ranges_cover_every_valid_float64_input)
{
    struct qv_model model = model_from_text("qnn 1\nruntime real\ninput x float64 shape 1\n"
                                            "sum y real 1 each x 1e-10\noutput y float64\nend\n");
    const struct qv_node *nodes = model.graph->nodes;
    cr_assert_leq(1e-10 * nodes[0].range.upper, nodes[1].range.upper);
    qv_model_release(&model);
}

Test(edges, a_tabulated_softmax_takes_logits_that_have_wrapped)
{
    struct qv_model model = model_from_text("qnn 1\ninput x int16 shape 2 range 100 355\n"
                                            "sum y integer 2 each x 1 accumulator 9\n"
                                            "output y int8 softmax int8 1073741824 20\nend\n");
    const double logits[] = {255, -256};
    double plain[2];
    double tabulated[2];
    struct qv_exponentials exponentials;
    qv_head_tabulate(&model.graph->head, &exponentials);
    qv_head_apply(&model.graph->head, logits, 2, plain);
    qv_head_apply_tabulated(&model.graph->head, &exponentials, logits, 2, tabulated);
    cr_assert(plain[0] == tabulated[0] && plain[1] == tabulated[1]);
    qv_model_release(&model);
}

Test(edges, no_slice_is_laid_out_after_the_deadline)
{
    struct instance instance = instance_new(FAMILY_INT8, 0);
    struct qv_query *query = instance_query(&instance);
    query->deadline = -INFINITY;
    cr_assert_null(qv_slice_new(query));
    qv_query_free(query);
    instance_free(&instance);
}
