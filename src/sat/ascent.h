/* The attack for binarized networks that have no circuit, as those with real inputs. */
#ifndef QV_SAT_ASCENT_H
#define QV_SAT_ASCENT_H

#include "ir/query.h"

/* Ascents of growing length on the graph itself, until the query is done or out of time, or
 * one would take more than `most_steps`. */
void qv_ascent_run(struct qv_query *query, size_t most_steps);

#endif
