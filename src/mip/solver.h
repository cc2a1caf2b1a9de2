/* The solver, in the program's own columns and units. It can abort or hang, so use it only inside
 * qv_child_run. It reads the program on every call, which must outlive it. */
#ifndef QV_MIP_SOLVER_H
#define QV_MIP_SOLVER_H

#include "base/settings.h"
#include "mip/program.h"

/* A solved linear relaxation. A solution within its bounds costs at least `bound`, and
 * |reduced| more for each unit that a column lies from its cheaper end. Both are derived here from
 * the rows' prices, and are true for any prices. */
struct qv_relaxation {
    const double *value, *lower, *upper, *reduced;
    const double *prices; /* of the program's rows */
    double bound;
    bool in_tree;
    int round; /* at this node, from 0 */
};

/* Holds for the solutions below one node that cost at most the cutoff. */
struct qv_advice {
    struct qv_rows cuts;
    double *lower, *upper; /* one per column */
    double *urgency;       /* one per column: among equals, the largest is branched on */
    bool split_inputs;     /* before any other column, and even where the point has them whole */
    bool infeasible;
};

struct qv_solver_task {
    double cutoff;       /* above the cost of every wanted solution */
    int strong;          /* candidates that are tried before each branch */
    const double *start; /* per column: the value that a branch goes towards first, or NaN */
    const struct qv_advice *(*advise)(void *context, const struct qv_relaxation *relaxation);
    void *context;
};

enum qv_solver_answer { QV_ANSWER_NONE, QV_ANSWER_FOUND, QV_ANSWER_FAILED };

/* Counts nodes and iterations as they happen. */
struct qv_solver *qv_solver_new(const struct qv_program *program, struct qv_counters *counters);
void qv_solver_free(struct qv_solver *solver);

/* Solves the relaxation under the program's present costs. The result lasts until the next call;
 * NULL if there is no optimum. */
const struct qv_relaxation *qv_solver_relax(struct qv_solver *solver);

/* Adds cuts to the relaxation, and drops earlier ones that have become slack. */
void qv_solver_cut(struct qv_solver *solver, const struct qv_rows *cuts);

/* Branch and cut, up to the first solution, which is whole only to within a tolerance. */
enum qv_solver_answer qv_solver_search(struct qv_solver *solver,
                                       const struct qv_solver_task *search, double *solution);

#endif
