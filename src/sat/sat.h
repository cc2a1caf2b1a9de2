/* The exact engines for binarized and low-bit networks. docs/sat.md describes them. */
#ifndef QV_SAT_SAT_H
#define QV_SAT_SAT_H

#include "ir/query.h"

#include <stdio.h>

/* The engine `sat`: clauses for CaDiCaL. */
void qv_sat_run(struct qv_query *query);

/* Writes the same clauses as DIMACS, satisfiable exactly if some goal can be reached. */
bool qv_sat_export(struct qv_query *query, FILE *file, struct qv_error *error);

#endif
