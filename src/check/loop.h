/* The checker's view of a LOOP node, z = relu(W z + s).
 *
 * For any a > 0 that is the same as z = relu(v) with v = z - a (z - W z - s). Each z is a neuron,
 * and its helper is its v. A v cannot be substituted in its turn, since it reads every z. So it is
 * known by its range, like an input, and its equation enters a bound only through a multiplier. */
#ifndef QV_CHECK_LOOP_H
#define QV_CHECK_LOOP_H

#include "base/matrix.h"
#include "check/checker.h"

struct qv_check_loop {
    double monotonicity; /* proved here */

    /* X of v * 2^shift is the sum of the weights times X of z, and `feed` times X of s. Each of
     * those factors is less than QV_LOOP_WEIGHT_ERROR from its true value. */
    int shift;
    int32_t *weights, *feed;
    int32_t widest;
    int64_t *length; /* per row: at least the Euclidean length of its true weights */

    /* Of each v in a trial: the ends that it had before, and those that are assumed. */
    int64_t (*ends)[2][2];

    /* Scratch. */
    double *guess[6];
    int64_t *point;
    struct qv_matrix inverse;
    size_t *order;
    struct qv_check_factor *facts;
};

enum { QV_LOOP_WEIGHT_ERROR = 3 };

/* loop.c */
bool qv_check_lay_loop(struct qv_checker *checker, qv_id id);
/* Narrows a loop to what strong monotonicity makes of its source's ranges. */
bool qv_check_enclose(struct qv_checker *checker, qv_id id);
/* Adds q times the equation of a loop's neuron to the ledger. */
void qv_check_put_equation(struct qv_checker *checker, uint32_t neuron, qv_wide q);

/* loop_trial.c: assumes ranges of a loop's v, and keeps what bounds without facts make of them if
 * that is strictly narrower. Nothing else may come between the two, and the loop must have been
 * laid out just before. */
size_t qv_check_begin_trial(struct qv_checker *checker, qv_id id, struct qv_box trial);
bool qv_check_end_trial(struct qv_checker *checker, qv_id id, size_t mark);

/* monotone.c: a positive m with z'(I - W)z >= m z'z for every z, or 0. */
double qv_check_monotonicity(const struct qv_node *node, struct qv_arena *arena);

/* loop_guess.c */
/* The scale of the loop's variables. */
int qv_guess_loop_scale(const struct qv_checker *checker, qv_id id);
/* Writes a point near the fixed point of the middle of the source, each from 0 to the limit. */
void qv_guess_fixed_point(const struct qv_checker *checker, qv_id id, int64_t *point);

/* loop_step.c */
bool qv_step_enclose(struct qv_checker *checker);

#endif
