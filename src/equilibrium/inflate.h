/* First ranges for a loop that is only weakly monotone.
 *
 * The ranges from monotonicity can be so wide that the neurons' triangles keep them wide. Ranges
 * that grow from the middle of the region stop much sooner. Suppose that the fixed point of the
 * middle lies within some spans, and that every fixed point within them lies strictly inside. The
 * fixed point moves continuously with the inputs, so it can never reach their edge. */
#ifndef QV_EQUILIBRIUM_INFLATE_H
#define QV_EQUILIBRIUM_INFLATE_H

#include "equilibrium/narrow.h"

/* Narrows the system's own spans in that way, if plain rounds look slow and it succeeds. The
 * narrower must be slanted for them; true if it no longer is. A proof can only take this as its
 * first word on the loop. */
bool qv_inflate_run(struct qv_system *system, struct qv_narrower *narrower);

#endif
