/* The largest radius at which a sample's property is proved, and the smallest at which it breaks.
 */
#ifndef QV_VERIFY_RADIUS_H
#define QV_VERIFY_RADIUS_H

#include "verify/decide.h"

/* Searches around the loaded sample, up to the loaded radius. The outcome is verified once the two
 * radii meet or the largest is proved, and the counterexample is that of the broken radius. */
void qv_radius_search(struct qv_decider *decider, double deadline, struct qv_desk *desk);

#endif
