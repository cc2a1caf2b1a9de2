/* What the plain evaluator says of a property over a box. No engine has a part in it. */
#ifndef TESTS_DIFFERENTIAL_TRUTH_H
#define TESTS_DIFFERENTIAL_TRUTH_H

#include "base/random.h"
#include "ir/property.h"

/* Evaluates inputs, and remembers the worst. */
struct truth {
    const struct qv_graph *graph;
    const struct qv_property *property;
    double **values, *scores; /* of the last input */

    /* If set, is called for each input that does not overflow. */
    void (*visit)(void *context, const double *input, struct qv_judgement judgement);
    void *context;

    /* If set, float sums round as on some other device that proofs must cover. */
    struct qv_random *device;

    bool complete; /* every input was met, or one that gives the same values */
    bool broken, overflows;
    double margin;
    double *worst;
};

struct truth truth_new(const struct qv_graph *graph, const struct qv_property *property,
                       struct qv_arena *arena);
void truth_forget(struct truth *truth);

/* An input that overflows shows nothing: it is not broken, and its margin is infinite. */
struct qv_judgement truth_judge(struct truth *truth, const double *input);

/* Enumerates a small box. A large one gets a local search, which starts from `start` if given. */
void truth_explore(struct truth *truth, struct qv_box box, const double *start,
                   struct qv_random *random);

/* A value of input i in the box, more often than not at one of its ends. */
double truth_pick(const struct qv_graph *graph, struct qv_box box, size_t i,
                  struct qv_random *random);

#endif
