/* Splitting a node of the search in two. */
#ifndef QV_BRANCH_SPLIT_H
#define QV_BRANCH_SPLIT_H

#include "branch/search.h"

#define QV_LEVEL_SPLIT SIZE_MAX

/* A variable names its node and element of the graph, so a split is (node, index, threshold). */
struct qv_split {
    size_t variable;  /* or QV_LEVEL_SPLIT */
    double threshold; /* the right child starts here */
    bool right_first;
    float cost[2]; /* guesses at how far each child's bound rises */
    float loss;    /* and at what all the splits that are due will add */
};

enum qv_split_kind {
    QV_SPLIT_INNER,
    QV_SPLIT_LEAF, /* every neuron is fixed, so the split is of an input */
    QV_SPLIT_NONE,
};

/* After qv_search_bound. Each neuron's score is multiplied by up to 1 + noise. */
enum qv_split_kind qv_split_choose(struct qv_search *search, float noise, struct qv_split *split);

struct qv_undo {
    struct qv_state state;
    size_t variable;
    struct qv_range range;
};

struct qv_undo qv_split_apply(struct qv_search *search, const struct qv_split *split, bool right);
void qv_split_undo(struct qv_search *search, const struct qv_undo *undo);

#endif
