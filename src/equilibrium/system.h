/* One loop of a query as a system of equations, which has no order of evaluation:
 *
 *     v = P x + V z + p,  give or take `slop`,   z = relu(v),   -1 <= x <= 1.
 *
 * The first sums are the loop's, balanced so that they hardly read themselves (qv_loop_balance).
 * The others are the rows of one goal, which nothing reads. The x stand for the elements that vary
 * and that sums alone lead from: the model's inputs, unless a map or a maximum lies between. */
#ifndef QV_EQUILIBRIUM_SYSTEM_H
#define QV_EQUILIBRIUM_SYSTEM_H

#include "base/matrix.h"
#include "ir/query.h"

struct qv_system {
    struct qv_arena arena;
    struct qv_query *query;
    qv_id loop;
    size_t neurons, size; /* sums of the loop, and in all */
    size_t rows;          /* of the goal that it is aimed at, as far as it takes them */
    size_t inputs;
    size_t z_at;              /* the first column of V; the inputs are padded up to it */
    struct qv_matrix weights; /* [P V] */
    double *constant;
    /* Also covers the rounding of any double sum that takes this equation times a multiplier. */
    double *slop;
    double *source_mass; /* per neuron: the magnitudes that went into P x + p */
    double noise;        /* the relative error of such a sum */

    double *lower, *upper; /* of each v in the region; a goal's rows end at 0 */

    /* Per node that a sum leads from or through, and otherwise NULL. */
    struct qv_system_node {
        double *coefficient;
        uint32_t *column; /* of each element that varies */
    } * nodes;
    uint32_t *row_columns;
    double *row_weights, *input;
    struct qv_proof_factor *factors; /* room for one per sum */
};

/* NULL, after giving up, if it is too large. The query must outlive it. */
struct qv_system *qv_system_new(struct qv_query *query, qv_id loop);
void qv_system_free(struct qv_system *system);

/* Sets the neurons' slop to what holds within these ranges of their sums. */
void qv_system_reckon(struct qv_system *system, const double *lower, const double *upper);

/* Makes the last sums those of a goal of the query. */
void qv_system_aim(struct qv_system *system, const struct qv_goal *goal);

/* Narrows the query's ranges of the loop and the nodes after it. */
void qv_system_publish(const struct qv_system *system);

/* qv_query_offer, for a point of the x. */
bool qv_system_offer(const struct qv_system *system, const double *x);

/* Does some work on the system of each loop in turn, then closes the goals that the ranges rule
 * out. Gives up on a graph without a loop. */
void qv_system_visit(struct qv_query *query, void (*work)(struct qv_system *system));

#endif
