/* A circuit as clauses. Variables count from 1, and a literal is a variable or its negative. */
#ifndef QV_SAT_CNF_H
#define QV_SAT_CNF_H

#include "sat/circuit.h"

enum {
    QV_CNF_TRUE = 1, /* the variable that is always true */
    QV_CNF_MOST_CLAUSES = 1 << 23,
};

/* Takes the literals of each clause and then 0. */
typedef void qv_cnf_sink(void *context, int literal);

struct qv_cnf {
    qv_cnf_sink *sink;
    void *context;
    int variable_count;
    size_t clause_count;
};

int qv_cnf_variable(struct qv_cnf *cnf);

/* Leaves out false literals and 0, and drops the clause if a literal is true. */
void qv_cnf_clause(struct qv_cnf *cnf, int a, int b, int c, int d);

/* weight * (how many of the literals are true), where each literal implies the one before it. */
struct qv_leaf {
    const int *literals;
    int32_t count;
    int32_t weight; /* positive */
};

/* guard implies that the leaves add up to at least `least`, which they can but need not. */
struct qv_demand {
    int guard;
    int32_t least;
};

struct qv_demands {
    struct qv_leaf *leaves; /* an encoder may reorder them */
    size_t leaf_count;
    const struct qv_demand *demands;
    size_t count;
    int32_t total; /* of all leaves at their largest */
};

/* A totalizer propagates all that a counter would, but grows with the square of the sum's range.
 * Adders grow with its logarithm. Both take scratch from `arena`, and stop if that fails. */
double qv_totalizer_clauses(const struct qv_demands *demands, double limit); /* stops past it */
void qv_totalizer_encode(struct qv_cnf *cnf, const struct qv_demands *demands,
                         struct qv_arena *arena);
double qv_adder_clauses(const struct qv_demands *demands);
void qv_adder_encode(struct qv_cnf *cnf, const struct qv_demands *demands, struct qv_arena *arena);

#endif
