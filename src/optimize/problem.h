/* A function of a network's inputs and outputs to minimise, and the points that may be chosen. */
#ifndef QV_OPTIMIZE_PROBLEM_H
#define QV_OPTIMIZE_PROBLEM_H

#include "optimize/space.h"

struct qv_problem {
    const struct qv_graph *graph;
    bool logits; /* y is read before the head */

    /* A bound covers `space`, while points come from `witness`, which lies within it. */
    struct qv_space space;
    struct qv_box witness;

    /* The objective is the least of these forms, or else the greatest. Their constants are 0. */
    size_t form_count;
    const struct qv_comparison *forms;
    bool greatest;

    /* A point is feasible if all comparisons of some case hold. There is at least one case. */
    size_t case_count;
    const struct qv_violation *cases;

    /* If the objective is the margin of a class, that property; else NULL. */
    const struct qv_property *margin;

    size_t wanted; /* points; above 1, every free input must be whole */

    /* A value v counts as optimal within gap * max(unit, |v + offset|) of the bound. Without a gap,
     * whole values must meet the bound, and others have a default. */
    bool gap_given;
    double gap, unit, offset;
};

static inline size_t qv_problem_outputs(const struct qv_problem *problem)
{
    return qv_graph_output_size(problem->graph);
}

static inline bool qv_problem_softmax(const struct qv_problem *problem)
{
    return !problem->logits && problem->graph->head.softmax != QV_SOFTMAX_NONE;
}

/* Whether the device computes just the scores that the evaluator does. */
static inline bool qv_problem_exact(const struct qv_problem *problem)
{
    return problem->graph->integer &&
           (problem->logits || problem->graph->head.softmax != QV_SOFTMAX_FLOAT);
}

/* Whether the objective takes whole values only. */
bool qv_problem_whole(const struct qv_problem *problem);

/* In plain double arithmetic. */
static inline double qv_form_value(const struct qv_comparison *form, const double *input,
                                   const double *scores)
{
    double value = form->constant;
    for (const struct qv_summand *s = form->summands; s < form->summands + form->count; s++)
        value += s->weight * (s->input ? input : scores)[s->index];
    return value;
}

double qv_problem_value(const struct qv_problem *problem, const double *input,
                        const double *scores);

/* The least, over the cases, of the sum of what their comparisons exceed. */
double qv_problem_excess(const struct qv_problem *problem, const double *input,
                         const double *scores);

/* These decide exactly, or round down, over a box of inputs and one of scores. */
enum qv_truth qv_problem_feasible(const struct qv_problem *problem, struct qv_box input,
                                  struct qv_box scores);
double qv_problem_least(const struct qv_problem *problem, struct qv_box input,
                        struct qv_box scores);

/* Encloses the scores within some ranges. `room` holds two values for each. */
struct qv_box qv_problem_scores(const struct qv_problem *problem, const struct qv_ranges *ranges,
                                double *room);

#endif
