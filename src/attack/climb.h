/* A search for a counterexample among few positions: random changes, of which those are kept that
 * do no harm (Croce et al., Sparse-RS, AAAI 2022). It needs no gradient, and each try costs only
 * what an evaluator that follows changes recomputes. */
#ifndef QV_ATTACK_CLIMB_H
#define QV_ATTACK_CLIMB_H

#include "base/settings.h"
#include "ir/subset.h"

struct qv_climb {
    /* The caller sets these, and zeroes the rest. Without a window the subset has one span. */
    const struct qv_graph *graph;
    const struct qv_property *property;
    const struct qv_subset *subset;
    struct qv_box box; /* of the inputs that are freed */
    const struct qv_settings *settings;
    struct qv_random random;

    /* Of all rounds so far. */
    struct qv_judgement worst; /* its margin is infinite until there is one */
    double *worst_input;
    uint64_t evaluations;

    struct qv_arena arena;
    struct qv_tracker *tracker;
    struct qv_climber *climbers;
    struct qv_climb_site *sites;
    double *input;
};

/* Spends about so many evaluations, unless it finds an input that breaks the property, or memory
 * runs out. */
void qv_climb_round(struct qv_climb *climb, double evaluations, double deadline);
void qv_climb_release(struct qv_climb *climb);

#endif
