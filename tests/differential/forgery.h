/* Near misses for the checker: proofs of a property that is a hair weaker than a false one. */
#ifndef TESTS_DIFFERENTIAL_FORGERY_H
#define TESTS_DIFFERENTIAL_FORGERY_H

#include "differential/plants.h"
#include "verify/engines.h"

/* The plants must break the property, on some device. The engine gets the fresh `query` with its
 * goals moved just out of their reach, and an evaluator that finds fault with nothing. Counts its
 * proof in `forged` if it writes one, and is false if the checker takes that for the true goals. */
bool forgery_fails(const struct plants *plants, struct qv_query *query,
                   const struct qv_engine *engine, uint64_t *forged, struct qv_error *fault);

#endif
