/* An ablation's scores, one per variant, in each of their forms. */
#ifndef QV_CLI_SCORES_H
#define QV_CLI_SCORES_H

#include "verify/ablation.h"

#include <jansson.h>
#include <stdio.h>

void qv_scores_print(const struct qv_ablation *ablation, const struct qv_score *scores,
                     FILE *stream);
void qv_scores_write_csv(const struct qv_ablation *ablation, const struct qv_score *scores,
                         FILE *stream);

/* Adds a variant's name and values to a record, which it uses up. NULL if memory runs out. */
json_t *qv_scores_label(const struct qv_ablation *ablation, size_t variant, json_t *record);
json_t *qv_scores_record(const struct qv_ablation *ablation, const struct qv_score *scores,
                         size_t variant);

#endif
