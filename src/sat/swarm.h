/* Gradient ascent on a softened circuit, for sixteen inputs at once. */
#ifndef QV_SAT_SWARM_H
#define QV_SAT_SWARM_H

#include "sat/circuit.h"

struct qv_swarm;

/* For some open goals, the most promising first. Lives in the circuit's arena; NULL if that runs
 * out. */
struct qv_swarm *qv_swarm_new(struct qv_circuit *circuit, const size_t *goals, size_t count);

/* One ascent from the middle of the region, mostly after the goals that have come nearest so far.
 * Offers the inputs that reach a goal. */
void qv_swarm_fly(struct qv_swarm *swarm, int steps);

/* Offers the input that came nearest, if it is new. */
void qv_swarm_offer_best(struct qv_swarm *swarm);

#endif
