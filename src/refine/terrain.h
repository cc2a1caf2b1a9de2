/* A slice with what a bundle needs to know of its inputs and neurons. */
#ifndef QV_REFINE_TERRAIN_H
#define QV_REFINE_TERRAIN_H

#include "refine/bend.h"

struct qv_terrain {
    struct qv_slice *slice; /* its arena holds the rest */
    struct qv_bend *bends;  /* per variable */
    float *middle, *radius; /* per input: they cover its centred range */
    qv_floats *magnitudes;  /* of the weights in the inputs' backward tiles */
    uint32_t *numbers;      /* of the neurons in a proof, if one is wanted */
    float roundings;        /* the most that an addend meets, in a coefficient and the total */
    float distance_sizes;   /* how many times a sum's size its distance row can round */
    bool safe;              /* no size has been too large for the bounds on rounding */
};

/* False if the network is too large, or has maxima while a proof is wanted. Either way, free the
 * slice. */
bool qv_terrain_init(struct qv_terrain *terrain, struct qv_query *query);

/* Fits the bends of a stage to its variables' ranges. */
void qv_terrain_fit(struct qv_terrain *terrain, size_t stage);

#endif
