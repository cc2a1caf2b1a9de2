/* Bounds on several functions of a slice at once, one in each vector lane. */
#ifndef QV_REFINE_BUNDLE_H
#define QV_REFINE_BUNDLE_H

#include "refine/terrain.h"

/* A function to bound from below: a centred sum times a sign, or weighted centred values. */
struct qv_lane_objective {
    size_t variable;
    float sign;                     /* 0 for weights */
    const struct qv_target *target; /* whose rows the weights add up */
    const float *weight;            /* per variable */
    size_t first_read;
    float mass; /* at least the sum of the magnitudes of what the weights add up */
};

/* What a bent neuron hands on from a node of a tree to its children. */
struct qv_memo {
    uint32_t variable;
    float arm;   /* -1 or 1 if it was split to the first or the second, else 0 */
    float share; /* of the second arm's slope in its multiplier */
    float push;  /* the rest of the multiplier, which keeps the sum in its range */
    float lift;  /* how far its value is from the arms towards the chord */
    float sum, reference;
};

struct qv_lane {
    const struct qv_lane_objective *objective;
    const struct qv_memo *memos; /* the parent's */
    size_t memo_count;
    size_t split; /* the variable to split, where `arm` is not 0 */
    float arm;
    float scale; /* of the bound, for step sizes: the parent's, and then its own; 0 at a root */

    /* Results. */
    double bound; /* proved */
    float loss;   /* about what splitting everything would gain at most */
    size_t next;  /* the neuron to split, or 0 for none */
};

/* How a variable takes part in a bundle. */
enum { QV_REACHED = 1, QV_SEEDED = 2 };

/* An input's side is a multiple of one over this, so that it fits a byte. */
enum { QV_SIDE_STEPS = 64 };

struct qv_bundle {
    struct qv_arena arena;
    const struct qv_terrain *terrain;
    size_t width; /* lanes */
    struct qv_lane lanes[QV_WIDTH];
    size_t count;

    /* Per variable, a vector of `width` floats. */
    float *multiplier, *distance_multiplier, *value, *base;
    float *anchor; /* the reference point: the side of each input, and each first sum there */
    struct qv_lane_neuron *neurons;
    uint32_t *bent; /* those that the bundle reaches */
    size_t bent_count;

    /* Per group, the entries of its tile that matter to the bundle. */
    struct qv_listing {
        uint32_t *start;
        struct qv_listed {
            uint32_t position, column;
        } * entries;
    } forward, backward, distances;
    uint8_t *reached; /* per variable */
    uint8_t *uses;    /* per variable: the listings that take it */
    uint32_t *groups; /* that are reached, rising */
    size_t group_count;
};

QV_DECLARE_KERNEL(bool, qv_bundle_init, struct qv_bundle *bundle, const struct qv_terrain *terrain);

/* Improves each lane's multipliers for some steps, and fills in its results. */
QV_DECLARE_KERNEL(void, qv_bundle_solve, struct qv_bundle *bundle, int steps);

/* After that: writes a lane's memos, of which there are at most `bent_count`, and counts them. */
QV_DECLARE_KERNEL(size_t, qv_bundle_memos, const struct qv_bundle *bundle, size_t lane,
                  struct qv_memo *memos);

/* After that: adds to worth[2 * v] and worth[2 * v + 1] how much the lanes' bounds, each times its
 * weight, gain as the range of v narrows from below and from above. */
QV_DECLARE_KERNEL(void, qv_bundle_blame, const struct qv_bundle *bundle, const float *weights,
                  float *worth);

#endif
