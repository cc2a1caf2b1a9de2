/* Writing each element of a graph as a linear form over the units that vary in a region. */
#ifndef QV_SLICE_UNFOLD_H
#define QV_SLICE_UNFOLD_H

#include "slice/slice.h"

/* The element lies within `band` of the constant plus the weighted units. */
struct qv_unfolded {
    size_t count;
    const uint32_t *unit;
    const double *weight;
    double constant, band;
};

/* A variable before it has its place in the slice. */
struct qv_unfolded_unit {
    struct qv_variable variable;
    struct qv_range values;
    struct qv_unfolded sum;
};

struct qv_unfolding {
    struct qv_arena arena;
    const struct qv_query *query;
    struct qv_slice *slice;     /* takes the chains that a proof needs */
    struct qv_unfolded **forms; /* per node and element */
    double **masses;            /* of the forms */
    uint32_t *identity;         /* 0, 1, 2 and so on, for forms of one unit */
    size_t unit_count;
    struct qv_unfolded_unit *units;

    /* The form that is being added up. */
    double *total;
    bool *listed;
    uint32_t *list;
    size_t list_count;
    double constant, band, mass, addends;
};

/* Unfolds the nodes up to `last`. False if memory runs out; release the arena either way. */
bool qv_unfold(struct qv_unfolding *unfolding, const struct qv_query *query, qv_id last);

/* The form of a row's entries, without its constant. */
struct qv_unfolded qv_unfold_row(struct qv_unfolding *unfolding, const struct qv_row *row);

#endif
