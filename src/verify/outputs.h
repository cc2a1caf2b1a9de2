/* The exact outputs of a plan's selected samples, on all its cores. */
#ifndef QV_VERIFY_OUTPUTS_H
#define QV_VERIFY_OUTPUTS_H

#include "verify/plan.h"

struct qv_outputs {
    struct qv_array values; /* a row for each selected sample */
    qv_id *overflow;        /* per row, the first node that overflows, or QV_NO_NODE */
    size_t overflow_count;
};

/* `graph` is one of the plan's. The caller releases the outputs even on failure. */
bool qv_outputs_compute(const struct qv_plan *plan, const struct qv_graph *graph,
                        struct qv_outputs *outputs, struct qv_error *error);
void qv_outputs_release(struct qv_outputs *outputs);

/* The first of the highest scores in a row. */
size_t qv_outputs_class(const struct qv_outputs *outputs, size_t row);

/* How --bits changed the classes of the selected samples. */
struct qv_accuracy {
    size_t count;         /* 0 if nothing was requantised, or there are no classes or samples */
    size_t same;          /* class in both networks */
    size_t before, after; /* correct, if there are labels */
};

bool qv_accuracy_measure(const struct qv_plan *plan, struct qv_accuracy *accuracy,
                         struct qv_error *error);

/* The same for a caller that has the outputs of the checked network. */
bool qv_accuracy_of_outputs(const struct qv_plan *plan, const struct qv_outputs *after,
                            struct qv_accuracy *accuracy, struct qv_error *error);

#endif
