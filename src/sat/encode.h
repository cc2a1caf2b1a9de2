/* Encoding a circuit goal by goal, so that one solver serves them all. */
#ifndef QV_SAT_ENCODE_H
#define QV_SAT_ENCODE_H

#include "sat/cnf.h"

struct qv_encoder {
    /* Set by the caller. */
    struct qv_circuit *circuit;
    struct qv_cnf cnf; /* its sink and context */
    /* Keeps each input to the ends of its range, as one literal. That loses solutions, and with
     * them most of the clauses. */
    bool corners;

    /* Per variable of the circuit: literal k says that it is above k. */
    int **above;
    int **below;        /* literal k says that it is below most - k */
    uint8_t *wanted;    /* directions of all goals so far */
    uint8_t *encoded;   /* those that have their clauses */
    double unary_limit; /* the most clauses for one totalizer */
};

/* These are false, with the query's reason set, if the clauses would be too many. They are also
 * false once the deadline has passed. Memory comes from the circuit's arena.
 *
 * Signs are chosen so that a solver which tries true first starts from the values `start`. */
bool qv_encoder_init(struct qv_encoder *encoder, const int32_t *start);

/* After this, the literal above[goal_gate[goal]][0] can be true exactly if the goal's gate can.
 * A call that the deadline cut short is taken up by the next. */
bool qv_encoder_add_goal(struct qv_encoder *encoder, size_t goal);

#endif
