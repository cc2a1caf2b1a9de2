/* The state of a swarm. Every lane holds one input, so a weight costs one vector instruction for
 * many of them. Each step evaluates the circuit exactly; only the way back is softened. */
#ifndef QV_SAT_SWARM_LANES_H
#define QV_SAT_SWARM_LANES_H

#include "sat/circuit.h"
#include "sat/soft.h"

enum { QV_SWARM_LANES = 16 };
typedef float qv_swarm_lanes[QV_SWARM_LANES] __attribute__((aligned(64)));

/* The sums that gates read, in the order of their first gates. */
struct qv_swarm_stage {
    qv_swarm_lanes total;
    qv_swarm_lanes favour; /* a random factor on its pull, so that lanes recruit different gates */
    qv_swarm_lanes seed;   /* 1 in the lanes that are after its goal */
    struct qv_circuit_sum sum;
    bool deep;    /* it reads a gate */
    float spread; /* the length of its weights times their variables' ranges */
};

struct qv_swarm_rival {
    size_t goal;
    float shortfall; /* the least so far of the goal's sum */
};

struct qv_swarm {
    qv_swarm_lanes width, stride; /* each lane's own factors on the softness */
    struct qv_circuit *circuit;
    struct qv_swarm_stage *stages;
    size_t stage_count;
    uint32_t *stage_of;                          /* per sum */
    qv_swarm_lanes *value, *gradient, *momentum; /* per variable */
    qv_swarm_lanes *position;                    /* per input, before rounding */
    struct qv_swarm_rival *rivals;               /* the open goals */
    size_t rival_count;
    size_t tried; /* how many of them, from the front, have had a lane */
    int32_t *best;
    float best_shortfall;
    bool offered; /* `best` has been */
};

QV_DECLARE_KERNEL(void, qv_swarm_evaluate, struct qv_swarm *swarm);

/* One step up the softened gradient, keeping the share `memory` of the last. */
QV_DECLARE_KERNEL(void, qv_swarm_move, struct qv_swarm *swarm, struct qv_softness softness,
                  float memory);

#endif
