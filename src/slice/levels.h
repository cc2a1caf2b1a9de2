/* A goal as rows on the last accumulators, with the room that each level leaves them. */
#ifndef QV_SLICE_LEVELS_H
#define QV_SLICE_LEVELS_H

#include "slice/slice.h"

/* Fills in all of a target but its weights and masses, and returns its rows over the graph, or NULL
 * if memory runs out. The rows' own constants are 0. */
struct qv_row *qv_levels_lower(const struct qv_query *query, struct qv_target *target,
                               struct qv_arena *arena);

#endif
