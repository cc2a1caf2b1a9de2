/* The changes to a network that a certificate may ask for must not change what it proves. */
#include "check/claim.h"
#include "support/graphs.h"

#include <criterion/criterion.h>

/* Whether the ranges alone show that class 0 wins at one input. The levels 0, 5 and -5 rise over
 * the first two pieces, which is as far as the input's own range would reach as a piece's number.
 */
static bool keeps_class(enum qv_front_kind front, double first, double second)
{
    struct qv_model model = model_from_text("qnn 1\ninput x float32 shape 2 range 0.9 2.5\n"
                                            "map y x thresholds 1 2 levels 0 5 -5\n"
                                            "output y float32\nend\n");
    const double input[] = {first, second};
    struct qv_claim_part part = {.size = 2,
                                 .region = {input, input},
                                 .front = front,
                                 .steps = {(const uint8_t[]){QV_PROOF_END}, 1}};
    bool accepted = qv_claim_check_part(model.graph, &part, &(struct qv_error){0});
    qv_model_release(&model);
    return accepted;
}

Test(check_view, numbered_pieces_are_not_taken_for_the_inputs_values)
{
    cr_expect(keeps_class(QV_FRONT_NONE, 1.5, 2.25));
    cr_expect(keeps_class(QV_FRONT_PIECES, 1.5, 2.25));
    cr_expect_not(keeps_class(QV_FRONT_NONE, 2.25, 1.5));
    cr_expect_not(keeps_class(QV_FRONT_PIECES, 2.25, 1.5));
}
