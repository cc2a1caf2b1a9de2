/* What a softmax's outputs say about its logits. This rests on the head's own statement that each
 * result lies within qv_head_tolerance of the real softmax of qv_head_rate times the logits. */
#ifndef QV_CHECK_SOFTMAX_H
#define QV_CHECK_SOFTMAX_H

#include "check/rational.h"

/* If the top logit leads a rival by this much, its output is larger; or, without `strict`, not
 * smaller. With `over_all` it must lead every other logit so far. Infinite if no lead is enough. */
double qv_softmax_gap(struct qv_rationals *pool, const struct qv_head *head, bool strict,
                      bool over_all);

/* Where a comparison holds of the one output that it reads, no other logit leads that output's by
 * more than `behind`, and it leads some other by at most `ahead`. Either may be infinite. False if
 * the comparison cannot hold. */
bool qv_softmax_leads(struct qv_rationals *pool, const struct qv_head *head,
                      const struct qv_comparison *comparison, double *behind, double *ahead);

#endif
