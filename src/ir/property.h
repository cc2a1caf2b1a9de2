/* What must hold of a model's outputs, stated as the ways to break it. */
#ifndef QV_IR_PROPERTY_H
#define QV_IR_PROPERTY_H

#include "ir/graph.h"

struct qv_summand {
    bool input; /* x[index], else y[index] */
    uint32_t index;
    double weight;
};

/* The sum of the summands and the constant is at most 0; or below 0, if strict. */
struct qv_comparison {
    size_t count;
    const struct qv_summand *summands;
    double constant;
    bool strict;
};

bool qv_comparison_of_inputs_only(const struct qv_comparison *comparison);

/* All comparisons at once. */
struct qv_violation {
    size_t count;
    const struct qv_comparison *comparisons;
};

struct qv_property {
    bool logits; /* y is read before the head */

    /* Without violations: the label keeps the highest score. */
    size_t label;
    bool ties_first; /* the lowest index wins a tie; otherwise a tie breaks the property */

    /* Otherwise it is broken where any one of these holds. */
    size_t violation_count;
    const struct qv_violation *violations;
};

struct qv_judgement {
    bool broken;
    /* The label's score less the best other; or, over the violations, the least of their largest
     * comparison. Negative is broken and positive is not. */
    double margin;
};

/* Judges one input by the `size` scores that the property reads. */
struct qv_judgement qv_property_judge(const struct qv_property *property, const double *input,
                                      const double *scores, size_t size);

/* The same over a box of inputs and scores. */
struct qv_box {
    const double *lower, *upper;
};
enum qv_truth { QV_NEVER, QV_MAYBE, QV_ALWAYS };
enum qv_truth qv_property_broken(const struct qv_property *property, struct qv_box input,
                                 struct qv_box scores, size_t size);

bool qv_box_holds(struct qv_box box, const double *point, size_t size);

bool qv_property_reads_input(const struct qv_property *property);

/* The first of the highest scores. */
size_t qv_argmax(const double *scores, size_t size);

#endif
