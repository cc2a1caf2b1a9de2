/* The state of one sweep, which first narrows the ranges and then closes goals. */
#ifndef QV_BOUND_DEEPPOLY_SWEEP_H
#define QV_BOUND_DEEPPOLY_SWEEP_H

#include "bound/chooser.h"
#include "bound/deeppoly.h"
#include "bound/trace.h"

struct qv_deeppoly {
    struct qv_query *query;
    const struct qv_graph *graph;
    struct qv_ranges *ranges;
    struct qv_arena arena;
    struct qv_lines *lines;
    struct qv_backward *backward;
    struct qv_sweep sweep;
    struct qv_chooser *chooser; /* NULL for DeepPoly itself */
    bool choosing;              /* the chooser is to see the functions that are seeded */
    struct qv_trace *trace;     /* NULL unless chosen multipliers go into a proof */
    bool *wanted;
    uint32_t *targets;
    bool *recorded; /* per goal: a proof needs nothing more for it */
};

static inline void qv_deeppoly_seed(struct qv_deeppoly *deeppoly, int lane, qv_id node,
                                    size_t index, double weight)
{
    qv_backward_seed(deeppoly->backward, lane, node, index, weight);
    if (deeppoly->choosing)
        qv_chooser_seed(deeppoly->chooser, lane, node, index, weight);
}

static inline bool qv_deeppoly_traced(const struct qv_deeppoly *deeppoly)
{
    return deeppoly->choosing && deeppoly->trace;
}

static inline double qv_deeppoly_bound(struct qv_deeppoly *deeppoly, qv_id stop, size_t effort,
                                       double bounds[QV_LANES])
{
    size_t steps = effort * (size_t)deeppoly->query->settings.lp_steps;
    const struct qv_choices *choices =
        deeppoly->choosing ? qv_chooser_run(deeppoly->chooser, steps) : NULL;
    double work = qv_backward_run(deeppoly->backward, stop, choices, bounds);
    if (qv_deeppoly_traced(deeppoly))
        qv_trace_take(deeppoly->trace, choices, bounds);
    return work;
}

/* Once all lines are drawn: closes the goals that it can, and records them. */
void qv_deeppoly_close(struct qv_deeppoly *deeppoly);

/* The second try alone, with multipliers or lines that are chosen for the goals. */
void qv_deeppoly_close_again(struct qv_deeppoly *deeppoly);

#endif
