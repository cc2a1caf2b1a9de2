/* Signed gradient steps with momentum, through staircases smoothed to their ramps. */
#ifndef QV_ATTACK_GRADIENT_H
#define QV_ATTACK_GRADIENT_H

#include "ir/query.h"

struct qv_gradient_effort {
    int steps;    /* of one descent */
    int goals;    /* how many of the nearest open goals get one */
    int restarts; /* further descents for each, from random starts */
};

/* Offers every point on its way. */
void qv_gradient_attack(struct qv_query *query, struct qv_gradient_effort effort);

/* The smoothed gradient of a goal's largest row at query->values, for every node. `members` is room
 * for the taps of any pool. */
void qv_gradient_at(struct qv_query *query, const struct qv_goal *goal, double **gradient,
                    uint32_t *members);

#endif
