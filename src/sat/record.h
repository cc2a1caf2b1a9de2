/* Recording the proofs of this folder's searches, as one step CLAUSES for each circuit.
 *
 * The step names no sum and no gate. Its clauses are over atoms, each of which says that an element
 * of the graph reaches a threshold, and the checker lowers the graph to gates for itself.
 * docs/certificates.md has the fields. Every function here does nothing with a NULL record. */
#ifndef QV_SAT_RECORD_H
#define QV_SAT_RECORD_H

#include "sat/learner.h"

/* For the goals that are open now. NULL if the query wants no proof; without memory the proof is
 * spoilt. The circuit need not have been built yet. */
struct qv_sat_record *qv_sat_record_new(const struct qv_circuit *circuit, struct qv_query *query);

/* Writes the step for those goals that have been closed since, and frees the record. */
void qv_sat_record_finish(struct qv_sat_record *record);

/* The clause that a search has just learned. */
void qv_sat_record_clause(const struct qv_learner *learner, uint32_t size);

/* The start of a reduction, and then the fate of each stored clause in turn. */
void qv_sat_record_reduction(const struct qv_learner *learner);
void qv_sat_record_fate(const struct qv_learner *learner, bool kept);

/* The goals that are still open fall to halving the inputs, widest by `mass` first. */
void qv_sat_record_halving(struct qv_sat_record *record, const int64_t *mass);

#endif
