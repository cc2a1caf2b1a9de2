/* Depth-first halving of the inputs' ranges, for circuits with few inputs.
 *
 * Behind dense layers a learned clause names most inputs and rules out little, while it costs as
 * much as a hundred nodes of this search, whose intervals move by a few vector instructions. */
#ifndef QV_SAT_SPLIT_H
#define QV_SAT_SPLIT_H

#include "sat/circuit.h"

struct qv_splitter;

/* For the goals that are open now. Lives in the circuit's arena. NULL if the circuit has too many
 * inputs or too wide a sum, or the arena runs out. */
struct qv_splitter *qv_splitter_new(struct qv_circuit *circuit);

/* Goes on for about `work`, in the units of the native search, and closes the goals when it ends.
 * False if it needs no further turn. */
bool qv_splitter_search(struct qv_splitter *splitter, uint64_t work);

#endif
