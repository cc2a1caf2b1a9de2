/* The search for counterexamples: gradients first, then local search that knows the bins. */
#ifndef QV_ATTACK_ATTACK_H
#define QV_ATTACK_ATTACK_H

#include "ir/query.h"

/* The engine. Its effort is fixed, so the same seed finds the same inputs unless time runs out. */
void qv_attack_run(struct qv_query *query);

/* A few gradient steps, which is all that most counterexamples take. */
void qv_attack_glance(struct qv_query *query);

/* Longer descents from random starts, for when nothing else can use the time. */
void qv_attack_persist(struct qv_query *query);

#endif
