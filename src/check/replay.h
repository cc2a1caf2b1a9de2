/* Counterexamples. */
#ifndef QV_CHECK_REPLAY_H
#define QV_CHECK_REPLAY_H

#include "ir/property.h"

/* Whether an input breaks the property without an overflow: in the documented order of float32
 * summation, or for ideal real numbers in an enclosure. Says why not. */
bool qv_replay(const struct qv_graph *graph, const struct qv_property *property,
               const double *input, struct qv_error *error);

#endif
