/* Trees of splits, one for each of several bounds, that grow side by side in a bundle's lanes. */
#ifndef QV_REFINE_FOREST_H
#define QV_REFINE_FOREST_H

#include "base/queue.h"
#include "refine/trace.h"

struct qv_tree {
    struct qv_lane_objective objective;
    double enough;   /* a bound above this is not worth improving */
    uint64_t budget; /* nodes */
    float weight;    /* see qv_bundle_blame */

    /* If not NULL, gets a proof of the bound; for a target, only if that is enough. */
    struct qv_proof_block *block;

    /* Results. */
    double bound; /* proved for the whole region */
    float loss;   /* of the root; see struct qv_lane */
    uint64_t nodes;

    struct qv_queue leaves; /* those that are open, by bound */
    size_t busy;            /* lanes that work on it */
};

/* Grows each tree at its worst leaf until its budget is spent, it has enough, or the query expires.
 * The objectives must all be weights, or sums of one stage. Where `worth` is not NULL, each root
 * adds its blame there. False if memory runs out. */
bool qv_forest_grow(const struct qv_terrain *terrain, struct qv_tree *trees, size_t count,
                    float *worth);

#endif
