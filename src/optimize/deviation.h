/* How far apart two executions of one graph on one input can end, through float32 rounding. */
#ifndef QV_OPTIMIZE_DEVIATION_H
#define QV_OPTIMIZE_DEVIATION_H

#include "ir/ranges.h"

/* A bound for each score over all inputs of the ranges. NULL if a rounding error can reach a jump,
 * or memory runs out. */
const double *qv_deviation_of_scores(const struct qv_graph *graph, const struct qv_ranges *ranges,
                                     bool logits, struct qv_arena *arena);

#endif
