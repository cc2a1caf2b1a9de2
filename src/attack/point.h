/* One input of a slice, and the local searches that move it. They run in float32 and only guess:
 * the exact evaluator has the last word. */
#ifndef QV_ATTACK_POINT_H
#define QV_ATTACK_POINT_H

#include "slice/slice.h"

/* The arrays have a centred entry per variable. */
struct qv_point {
    const struct qv_slice *slice;
    float *sum, *value;   /* an input has a value only */
    float *lower, *upper; /* the inputs' box, then the bins that the first sums should land in */
    float *row_sum;
    double *input; /* of the model */

    /* Scratch. */
    float *work[10];
    float *trial_row_sum;
    uint64_t *waiting; /* a bit per group */
    uint32_t *touched;
};

/* Starts with the whole region as the box. False if memory runs out. */
bool qv_point_init(struct qv_point *point, const struct qv_slice *slice, struct qv_arena *arena);

/* From the first sums, computes the rest, and returns the target's shortfall. */
QV_DECLARE_KERNEL(float, qv_point_finish, struct qv_point *point, const struct qv_target *target);

/* Rounds the inputs and computes the first sums. */
QV_DECLARE_KERNEL(void, qv_point_round, struct qv_point *point);

/* Moves the rounded inputs until each first sum is in its bin. False if the sweeps run out. */
QV_DECLARE_KERNEL(bool, qv_point_repair, struct qv_point *point, int sweeps,
                  struct qv_random *random);

/* After qv_point_finish: the derivative of the target's shortfall by each value, along the ramps.
 */
QV_DECLARE_KERNEL(void, qv_point_gains, struct qv_point *point, const struct qv_target *target,
                  float *gain);

/* After qv_point_finish: moves the inputs towards the target, guided by such gains, and returns the
 * shortfall that it ends with. */
QV_DECLARE_KERNEL(float, qv_point_anneal, struct qv_point *point, const struct qv_target *target,
                  const float *gain, int sweeps, struct qv_random *random);

#endif
