/* Goals: what a counterexample must reach, as linear rows over the graph's nodes.
 *
 * Every input that breaks the property reaches some goal, so closing them all is a proof. The
 * converse can fail behind a softmax and at a tie of reals; only the evaluator says "broken". */
#ifndef QV_IR_GOAL_H
#define QV_IR_GOAL_H

#include "ir/property.h"
#include "ir/ranges.h"

struct qv_entry {
    qv_id node;
    uint32_t index;
    double weight;
};

/* The sum of the entries and the constant is at most 0. */
struct qv_row {
    size_t count;
    const struct qv_entry *entries;
    double constant;
    bool integer; /* the value is whole, so a bound above 0 means at least 1 */
};

/* A range that one element must lie in. */
struct qv_fence {
    qv_id node;
    uint32_t index;
    struct qv_range range;
};

enum { QV_MOST_FENCES = 2, QV_MOST_CASES = 3 };

struct qv_goal {
    size_t row_count; /* all rows at once; none means that any input may do */
    const struct qv_row *rows;
    size_t fence_count; /* only in the cases of a goal */
    struct qv_fence fences[QV_MOST_FENCES];

    /* For a class property the one row is label - rival + constant, over the scores. */
    size_t rival;
    bool exact; /* an input that reaches it does break the property */

    /* The engines' findings. Raise `bound` with qv_query_raise. */
    double bound; /* no input of the region has all rows below this */
    bool closed;  /* no input of the region reaches it and breaks the property */
};

/* Lowers a property. Returns NULL if memory runs out. */
struct qv_goal *qv_goals_new(const struct qv_graph *graph, const struct qv_property *property,
                             struct qv_arena *arena, size_t *count);

/* A lower bound on the property's margin, in the units of the scores it reads. */
double qv_goals_margin(const struct qv_graph *graph, const struct qv_property *property,
                       const struct qv_goal *goals, size_t count);

/* Splits a goal into cases that cover it within `ranges` and relax far better: the clamps of the
 * last staircase are fenced off, and a row on one element moves to that element's accumulator.
 * Returns how many cases there are, which may be 0, or SIZE_MAX if memory runs out. */
size_t qv_goal_split(const struct qv_graph *graph, const struct qv_ranges *ranges,
                     const struct qv_goal *goal, struct qv_arena *arena,
                     struct qv_goal cases[QV_MOST_CASES]);

/* The least value of a row over the ranges, rounded down. */
double qv_row_least(const struct qv_row *row, const struct qv_ranges *ranges);

/* Its value at evaluated nodes, in plain double arithmetic. */
double qv_row_value(const struct qv_row *row, double *const *values);

/* The same for the largest of a goal's rows. */
double qv_goal_value(const struct qv_goal *goal, double *const *values);

/* The first row with that value, or NULL if the goal has none. */
const struct qv_row *qv_goal_worst_row(const struct qv_goal *goal, double *const *values);

#endif
