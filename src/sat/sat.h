/* The exact engines for binarized and low-bit networks. docs/sat.md describes them. */
#ifndef QV_SAT_SAT_H
#define QV_SAT_SAT_H

#include "ir/query.h"

#include <stdio.h>

/* The engine `sat`: clauses for CaDiCaL. */
void qv_sat_run(struct qv_query *query);

/* Frees what `sat` left in a query's `kept_solver`, which starts as NULL. Any queries may share
 * that place, one at a time, as long as their graphs and properties' arrays outlive it unchanged.
 */
void qv_sat_solver_free(struct qv_sat_solver *solver);

/* The engine `learn`: the native search, which counts in place of adding clauses for sums. */
void qv_learn_run(struct qv_query *query);

/* Whether the hidden neurons are signs or staircases of up to 2 bits. */
bool qv_binary_suits(const struct qv_query *query);

/* The engine `binary`: attacks made for such neurons, in turns with the native search. */
void qv_binary_run(struct qv_query *query);

/* Its searches alone, for goals that are known to be out of reach. */
void qv_binary_prove(struct qv_query *query);

/* Writes the same clauses as DIMACS, satisfiable exactly if some goal can be reached. */
bool qv_sat_export(struct qv_query *query, FILE *file, struct qv_error *error);

#endif
